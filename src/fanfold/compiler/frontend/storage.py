"""Where lists and local arrays live: in registers until they are large or get a run-time index."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.builder import TRUE, constant
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.limits import MAX_LOCAL_BYTES, REGISTER_ELEMENTS, SELECT_ELEMENTS
from fanfold.compiler.frontend.scalars import coerce, layout_of_scalar, promote, to_python_number
from fanfold.compiler.frontend.symbols import (
    Address,
    Array,
    Known,
    Lazy,
    Memory,
    Poison,
    Scalar,
    Symbol,
    Tuple,
    describe,
    int64,
    number_of,
)  # fmt: skip
from fanfold.compiler.frontend.trace import State, Trace
from fanfold.compiler.types import ScalarLayout, Type

# The state's key for the pairs of addresses that may be one object, having been copied where paths joined.
ALIASES = "aliases"
_UNROLLED_STORES = 8
_OPEN_ENDED = "Such a vector can be indexed, masked, sliced, looped over, reduced and used elementwise."
_MAYBE_CHANGED = Poison(
    "a use of a list or array that another variable may have changed",
    "Where a branch or a loop chooses between them, give the variable a copy(). "
    "For a list of lists, use a 2-d array.",
)


def aliases_in(state: State) -> frozenset[tuple[Address, Address]]:
    pairs = state.get(ALIASES)
    return pairs.value if isinstance(pairs, Known) else frozenset()


def write(trace: Trace, address: Address, contents: Symbol) -> None:
    if address.serial < trace.scope.born:
        raise Refusal(
            "a nested mapper that changes something outside itself",
            "Its records may run in any order. Return the value, and draw from a nested ff.trials().",
        )
    trace.state[address] = contents
    for one, other in aliases_in(trace.state):
        if one is address:
            trace.state[other] = _MAYBE_CHANGED


def length_of_contents(contents: Symbol) -> int:
    if isinstance(contents, Memory):
        return contents.local.size
    assert isinstance(contents, Tuple)
    return len(contents.items)


def element_layout(contents: Symbol) -> ScalarLayout:
    if isinstance(contents, Memory):
        return ScalarLayout(contents.local.type, contents.weak)
    assert isinstance(contents, Tuple)
    layouts: dict[ScalarLayout, None] = {}
    for item in contents.items:
        if not isinstance(item, Scalar):
            raise Refusal(f"a list that has had a run-time index and holds {describe(item)}", "Use an array.")
        layouts[layout_of_scalar(item)] = None
    return functools.reduce(promote, layouts)


def require_local_size(size: int, type: Type) -> None:
    if size * type.dtype.itemsize > MAX_LOCAL_BYTES:
        raise Refusal(
            f"a local array or list of {size:,} elements (the limit is {MAX_LOCAL_BYTES:,} bytes)",
            "Loop over the elements without keeping them, or make them the records of a job.",
        )


def memory_for(trace: Trace, owner: Hashable, layout: ScalarLayout, size: int) -> Memory:
    require_local_size(size, layout.type)
    key = owner, layout.type, trace.scope
    if key not in trace.locals or trace.locals[key].size != size:
        trace.locals[key] = ir.Local(layout.type, "local", size)
    return Memory(trace.locals[key], layout.weak)


@contextmanager
def plain_loop(trace: Trace, count: ir.Value) -> Iterator[ir.Value]:
    """A loop that only moves data, and so leaves the state alone."""
    index = ir.Value(Type.I64, "element")
    with trace.builder.into([]) as body, trace.catching(None):
        yield index
    loop = ir.Loop((), count, index, (), (), ir.Block(tuple(body), (TRUE,)), trace.builder.location)
    trace.builder.append(loop)


def table_of(values: Sequence[ir.Value]) -> ir.Table | None:
    numbers = [number_of(value) for value in values]
    return (
        None
        if None in numbers
        else ir.Table(values[0].type, "table", np.array(numbers, values[0].type.dtype))
    )


def copy_memory(trace: Trace, source: Memory, target: Memory, count: ir.Value) -> None:
    if source.local is not target.local:
        with plain_loop(trace, count) as index:
            item = Scalar(trace.builder.load(source.local, index), source.weak)
            trace.builder.store(target.local, index, coerce(trace, item, element_layout(target)).value)


def copy_contents(trace: Trace, contents: Symbol, target: Memory) -> None:
    builder, local = trace.builder, target.local
    layout = element_layout(target)
    if isinstance(contents, Memory):
        copy_memory(trace, contents, target, int64(local.size))
        return
    assert isinstance(contents, Tuple)
    converted = {
        id(item): coerce(trace, item, layout).value for item in contents.items if isinstance(item, Scalar)
    }
    values = [converted[id(item)] for item in contents.items]
    table = table_of(values)
    if len(values) > _UNROLLED_STORES and (table or len(converted) == 1):
        with plain_loop(trace, int64(local.size)) as index:
            builder.store(
                local, index, builder.load(table, index) if table and len(converted) > 1 else values[0]
            )
    else:
        for place, value in enumerate(values):
            builder.store(local, int64(place), value)


def in_memory(trace: Trace, address: Address, layout: ScalarLayout | None = None) -> Memory:
    contents = trace.contents(address)
    layout = layout or element_layout(contents)
    if isinstance(contents, Memory) and element_layout(contents) == layout:
        return contents
    memory = memory_for(trace, address, layout, length_of_contents(contents))
    copy_contents(trace, contents, memory)
    trace.state[address] = memory
    return memory


def duplicate(trace: Trace, address: Address) -> Address:
    contents = trace.contents(address)
    copy = trace.allocate(contents)
    if isinstance(contents, Memory):
        memory = trace.state[copy] = memory_for(trace, copy, element_layout(contents), contents.local.size)
        copy_contents(trace, contents, memory)
    return copy


def select_number(trace: Trace, items: Tuple, index: ir.Value) -> Scalar | None:
    """A run-time choice among numbers, if there are few or they are all constants."""
    layout = element_layout(items)
    scalars = [item for item in items.items if isinstance(item, Scalar)]
    if len(scalars) > SELECT_ELEMENTS and not all(isinstance(item.value, ir.Constant) for item in scalars):
        return None
    values = [coerce(trace, item, layout).value for item in scalars]
    if len(values) > SELECT_ELEMENTS and (table := table_of(values)):
        return Scalar(trace.builder.load(table, index), layout.weak)
    chosen = values[0]
    for place, value in enumerate(values[1:], 1):
        chosen = trace.op("select", trace.op("eq", index, int64(place)), value, chosen)
    return Scalar(chosen, layout.weak)


def load_item(trace: Trace, address: Address, index: ir.Value) -> Symbol:
    contents = trace.contents(address)
    if isinstance(contents, Tuple):
        place = number_of(index)
        if not contents.items or (place is not None and not 0 <= place < len(contents.items)):
            trace.fail(IndexError, "index out of range")  # only after a check that has failed already
        if place is not None:
            return contents.items[int(place)]
        if selected := select_number(trace, contents, index):
            return selected
    memory = in_memory(trace, address)
    return Scalar(trace.builder.load(memory.local, index), memory.weak)


def store_item(trace: Trace, address: Address, index: ir.Value, item: Symbol) -> None:
    contents = trace.contents(address)
    if isinstance(contents, Tuple) and isinstance(index, ir.Constant):
        place = int(index.number)
        write(trace, address, Tuple((*contents.items[:place], item, *contents.items[place + 1 :])))
        return
    layout = element_layout(Tuple((item,)))
    if not length_of_contents(contents):
        trace.fail(IndexError, "index out of range")
    layout = promote(element_layout(contents), layout)
    assert isinstance(item, Scalar)
    value = coerce(trace, item, layout).value
    if isinstance(contents, Tuple) and len(contents.items) <= SELECT_ELEMENTS:
        olds = [coerce(trace, old, layout).value for old in contents.items if isinstance(old, Scalar)]
        news = (trace.op("select", trace.op("eq", index, int64(i)), value, old) for i, old in enumerate(olds))
        write(trace, address, Tuple(tuple(Scalar(new, layout.weak) for new in news)))
        return
    memory = in_memory(trace, address, layout)
    write(trace, address, memory)
    trace.builder.store(memory.local, index, value)


def packed_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def array_at(address: Address, type: Type, shape: Sequence[int]) -> Array:
    strides = tuple(map(int64, packed_strides(shape)))
    return Array(address, type, int64(0), tuple(map(int64, shape)), strides, writable=True)


def array_of(trace: Trace, type: Type, shape: Sequence[int], values: Sequence[ir.Value]) -> Array:
    return array_at(trace.allocate(Tuple(tuple(Scalar(value) for value in values))), type, shape)


def unwritten_array(trace: Trace, type: Type, shape: Sequence[int]) -> tuple[Array, ir.Local]:
    address = trace.new_address()
    memory = trace.state[address] = memory_for(trace, address, ScalarLayout(type, False), math.prod(shape))
    return array_at(address, type, shape), memory.local


def offset_of(trace: Trace, array: Array, indexes: Sequence[ir.Value]) -> ir.Value:
    offset = array.offset
    for index, stride in zip(indexes, array.strides, strict=False):
        offset = trace.op("add", offset, trace.op("mul", index, stride))
    return offset


def load_element(trace: Trace, array: Array, indexes: Sequence[ir.Value]) -> Scalar:
    offset = offset_of(trace, array, indexes)
    if isinstance(array.storage, Address):
        contents = trace.contents(array.storage)
        is_empty = isinstance(contents, Tuple) and not contents.items  # then only the type is wanted
        element = Scalar(constant(array.type, 1)) if is_empty else load_item(trace, array.storage, offset)
        assert isinstance(element, Scalar)
    elif isinstance(array.storage, Lazy):
        element = array.storage.load(trace, offset, {}, *array.storage.operands)
    else:
        element = Scalar(trace.builder.load(array.storage, offset))
    return element if array.cls is np.ndarray else to_python_number(trace, element)


def static_shape(trace: Trace, array: Array) -> tuple[int, ...]:
    return tuple(
        trace.pinned_size(size, "this use of an array of a length", _OPEN_ENDED) for size in array.shape
    )


def every_index(shape: Sequence[int]) -> Iterator[list[ir.Value]]:
    places: Any = np.ndindex(*shape)
    return ([int64(index) for index in place] for place in places)


def copy_array(trace: Trace, array: Array, type: Type) -> Array:
    """A packed local copy, converted as `astype` does."""
    shape = static_shape(trace, array)
    layout = ScalarLayout(type, False)

    def element(indexes: Sequence[ir.Value]) -> ir.Value:
        return coerce(trace, load_element(trace, array, indexes), layout).value

    if math.prod(shape) <= REGISTER_ELEMENTS:
        return array_of(trace, type, shape, [element(indexes) for indexes in every_index(shape)])
    if isinstance(array.storage, Address):
        in_memory(trace, array.storage)
    copy, local = unwritten_array(trace, type, shape)

    def fill(indexes: list[ir.Value]) -> None:
        if len(indexes) == len(shape):
            trace.builder.store(local, offset_of(trace, copy, indexes), element(indexes))
        else:
            with plain_loop(trace, int64(shape[len(indexes)])) as index:
                fill([*indexes, index])

    fill([])
    return copy


def is_whole(state: State, array: Array) -> bool:
    """Whether a view is all of a local array, in order."""
    shape = [number_of(size) for size in array.shape]
    if not isinstance(array.storage, Address) or None in shape or number_of(array.offset) != 0:
        return False
    contents = state[array.storage]
    is_packed = [number_of(stride) for stride in array.strides] == packed_strides(shape)
    return is_packed and (isinstance(contents, Poison) or length_of_contents(contents) == math.prod(shape))
