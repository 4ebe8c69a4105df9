"""New vectors whose length only the record decides, such as `row.prices * 2` and `a[a > 0]`.

No memory could be set aside for them, so an element is computed each time that it is read. That cannot be
told from computing them at once: their operands are frozen, and what can raise does so when they are made.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fanfold.compiler import intrinsics, ir
from fanfold.compiler.frontend import storage
from fanfold.compiler.frontend.repetition import for_each_index, tabulate
from fanfold.compiler.frontend.scalars import as_index, as_scalar, coerce, message
from fanfold.compiler.frontend.symbols import (
    Address,
    Array,
    Known,
    Lazy,
    Memory,
    Ref,
    Scalar,
    Symbol,
    Tuple,
    int64,
    number_of,
)
from fanfold.compiler.frontend.trace import Trace, usable
from fanfold.compiler.types import ScalarLayout, Type

_START = Tuple((Scalar(int64(-1)),) * 2)  # of a cursor


def is_open_ended(trace: Trace, array: Array) -> bool:
    return len(array.shape) == 1 and trace.pin(array.shape[0]) is None


def mapped(trace: Trace, function: Callable[..., Symbol], operands: Sequence[Symbol]) -> Array:
    """A function with no effects, of the elements of some vectors. One of them is open-ended."""
    vectors = [each for each in operands if isinstance(each, Array) and is_open_ended(trace, each)]
    length = vectors[0].shape[0]
    for vector in vectors[1:]:
        other = vector.shape[0]
        text = message(
            "operands could not be broadcast together: lengths ",
            Scalar(length, True),
            " and ",
            Scalar(other, True),
        )
        trace.require(trace.op("eq", length, other), ValueError, text)
    spread = [_spread(trace, each, length) if isinstance(each, Array) else each for each in operands]
    frozen = [_frozen(trace, each) for each in spread]

    def element(index: ir.Value, memo: dict[Any, Scalar], *operands: Symbol) -> Symbol:
        return function(*(_load(trace, each, index, memo) for each in operands))

    with trace.aside() as statements, trace.catching(None):
        anything = [Scalar(ir.Value(each.type)) if isinstance(each, Array) else each for each in frozen]
        type = as_scalar(trace, function(*anything)).type
    if any(isinstance(each, ir.Check) for each in ir.walk(ir.Block(tuple(statements)))):
        for_each_index(trace, [length], lambda indexes: element(indexes[0], {}, *frozen))
    return _vector(element, frozen, type, length)


def gathered(trace: Trace, array: Array, indexes: Array, pick: Callable[[Array, Symbol], Symbol]) -> Array:
    """A vector's elements at these open-ended indexes, each found by `pick`."""

    def function(holder: Symbol, index: Symbol) -> Symbol:
        assert isinstance(holder, Tuple)
        whole = usable(holder.items[0])
        assert isinstance(whole, Array)
        return pick(whole, index)

    return mapped(trace, function, [Tuple((_frozen(trace, array),)), indexes])


def places_of(trace: Trace, mask: Array) -> Array:
    """`np.flatnonzero` of a vector. Reading its elements in order takes one scan of that."""

    def element(rank: ir.Value, _: object, mask: Symbol, cursor: Symbol) -> Symbol:
        assert isinstance(cursor, Ref)
        if cursor.address.serial < trace.scope.born:  # a nested mapper may not move it
            cursor = Ref(trace.allocate(_START), list)
        return trace.call(Known(_place_of_rank), mask, cursor, Scalar(rank))

    count = as_index(trace, trace.call_overload(np.count_nonzero, mask))
    places = _vector(element, [_frozen(trace, mask), Ref(trace.allocate(_START), list)], Type.I64, count)
    size = trace.pin(count)
    if size is None:
        return places
    return tabulate(trace, [int(size)], lambda indexes: storage.load_element(trace, places, indexes))


def _place_of_rank(mask: Any, cursor: list[Any], rank: Any) -> Any:
    """Kernel language. The cursor has the rank and the place that were last found."""
    seen, place = cursor
    if seen > rank:
        seen = place = np.int64(-1)
    while seen < rank:
        place += 1
        seen += np.int64(intrinsics.at(mask, place) != 0)
    cursor[0], cursor[1] = seen, place
    return place


def _spread(trace: Trace, vector: Array, length: ir.Value) -> Array:
    strides = vector.strides if is_open_ended(trace, vector) else (int64(0),)
    return replace(vector, shape=(length,), strides=strides)


def _frozen(trace: Trace, symbol: Symbol) -> Symbol:
    """A copy of a local vector, which the mapper may go on to change."""
    if not (isinstance(symbol, Array) and isinstance(symbol.storage, Address)):
        return symbol
    contents = trace.contents(symbol.storage)
    if isinstance(contents, Memory) and (number_of(symbol.offset), number_of(symbol.strides[0])) == (0, 1):
        address = trace.new_address()  # it may fill little of its memory
        copy = storage.memory_for(trace, address, storage.element_layout(contents), contents.local.size)
        trace.state[address] = copy
        storage.copy_memory(trace, contents, copy, symbol.shape[0])
    else:
        address = storage.duplicate(trace, symbol.storage)
    return replace(symbol, storage=address, writable=False)


def _vector(
    element: Callable[..., Symbol], operands: Sequence[Symbol], type: Type, length: ir.Value
) -> Array:
    def load(trace: Trace, index: ir.Value, memo: dict[Any, Scalar], *operands: Symbol) -> Scalar:
        with trace.catching(None):  # nothing fails that has not done so already
            found = as_scalar(trace, element(index, memo, *map(usable, operands)))
            return coerce(trace, found, ScalarLayout(type, False))

    return Array(Lazy(load, tuple(operands)), type, int64(0), (length,), (int64(1),))


def _load(trace: Trace, operand: Symbol, index: ir.Value, memo: dict[Any, Scalar]) -> Symbol:
    """Without the memo, the work would double with each `x = x * x`."""
    if not isinstance(operand, Array):
        return operand
    if not isinstance(lazy := operand.storage, Lazy):
        return storage.load_element(trace, operand, [index])
    is_whole = (number_of(operand.offset), number_of(operand.strides[0])) == (0, 1)
    place = index if is_whole else storage.offset_of(trace, operand, [index])
    key = id(lazy), place
    if key not in memo:
        memo[key] = lazy.load(trace, place, memo, *lazy.operands)
    return memo[key]
