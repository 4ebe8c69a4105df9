"""Arrays: views, broadcasting, and making new ones."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.builder import constant
from fanfold.compiler.frontend import lazy_arrays, open_lists, storage
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.repetition import for_each_index, tabulate
from fanfold.compiler.frontend.scalars import as_index, as_scalar, cast, message, present, promote
from fanfold.compiler.frontend.symbols import (
    NONE,
    Address,
    Array,
    Known,
    Lazy,
    Memory,
    OpenList,
    Ref,
    Scalar,
    Slice,
    Symbol,
    Tuple,
    describe,
    int64,
    number_of,
)  # fmt: skip
from fanfold.compiler.frontend.trace import Trace
from fanfold.compiler.types import ScalarLayout, Type

_LONGEST = int64(ir.MAX_POSITIONS - 1)
_ZERO, _ONE = int64(0), int64(1)


def length_along(trace: Trace, array: Array, axis: int) -> ir.Value:
    """The mask changes nothing, but tells later passes the range."""
    return trace.op("and", array.shape[axis], _LONGEST)


def checked_index(trace: Trace, index: Symbol, length: ir.Value, what: str = "") -> ir.Value:
    value = as_index(trace, index)
    wrapped = trace.op("wrap_index", value, length)
    if number_of(value) is not None:
        wrapped = value if number_of(value) >= 0 else trace.op("add", value, length)
    text = message("index ", Scalar(value, True), f" is out of bounds for {what}size ", Scalar(length, True))
    trace.require(trace.op("le", _ZERO, wrapped), IndexError, text)
    trace.require(trace.op("lt", wrapped, length), IndexError, text)
    return wrapped


def count_steps(trace: Trace, start: ir.Value, stop: ir.Value, step: ir.Value) -> ir.Value:
    """len(range(start, stop, step)), or the largest i64 if that is less."""
    low, high = _ends(trace, start, stop, step)
    if number_of(low) == 0 and number_of(step) in (1, -1):
        return trace.op("max", high, _ZERO)
    count = count_all_steps(trace, start, stop, step)
    return trace.builder.convert(trace.op("min", count, constant(Type.U64, Type.I64.high)), Type.I64)


def _ends(trace: Trace, start: ir.Value, stop: ir.Value, step: ir.Value) -> tuple[ir.Value, ir.Value]:
    is_rising = trace.op("lt", _ZERO, step)
    return trace.op("select", is_rising, start, stop), trace.op("select", is_rising, stop, start)


def count_all_steps(trace: Trace, start: ir.Value, stop: ir.Value, step: ir.Value) -> ir.Value:
    """len(range(start, stop, step)), as a u64."""
    low, high = _ends(trace, start, stop, step)
    high = trace.op("max", high, low)
    gap, stride, one = (
        trace.builder.convert(each, Type.U64)
        for each in (trace.op("sub", high, low), trace.op("abs", step), _ONE)
    )
    count = gap
    if (size := number_of(stride)) != 1:
        rounded_up = trace.op("add", trace.op("floordiv", trace.op("sub", gap, one), stride), one)
        count = trace.op(
            "select", trace.op("lt", low, high), rounded_up, trace.builder.convert(_ZERO, Type.U64)
        )
        if size is not None:
            # The same count, in a form from which value ranges can bound the loop's variable.
            spare, most = constant(Type.U64, size - 1), constant(Type.U64, Type.U64.high - size + 1)
            direct = trace.op("floordiv", trace.op("add", gap, spare), stride)
            count = trace.op("select", trace.op("le", gap, most), direct, count)
    return count


def slice_indexes(trace: Trace, part: Slice, length: ir.Value) -> tuple[ir.Value, ir.Value, ir.Value]:
    """The first index, the step and the count of a slice."""
    step = _ONE if part.step == NONE else as_index(trace, part.step)
    trace.require(trace.op("ne", step, _ZERO), ValueError, "slice step cannot be zero")
    is_rising = trace.op("lt", _ZERO, step)
    lowest = trace.op("select", is_rising, _ZERO, int64(-1))
    highest = trace.op("add", length, lowest)

    def bound(given: Symbol, rising: ir.Value, falling: ir.Value) -> ir.Value:
        if given == NONE:
            return trace.op("select", is_rising, rising, falling)
        return trace.op(
            "min", trace.op("max", trace.op("wrap_index", as_index(trace, given), length), lowest), highest
        )

    start, stop = bound(part.start, lowest, highest), bound(part.stop, highest, lowest)
    return start, step, count_steps(trace, start, stop, step)


def view(trace: Trace, array: Array, index: Symbol) -> Array:
    """Basic indexing. With every axis indexed, the view has no dimensions."""
    parts = list(index.items) if isinstance(index, Tuple) and index.cls is not list else [index]
    whole = Slice(NONE, NONE, NONE)
    spare = len(array.shape) - sum(part not in (NONE, Known(...)) for part in parts)
    if spare < 0:
        raise Refusal(
            f"{len(array.shape) - spare} indexes into {describe(array)}", "It has fewer axes than that."
        )
    place = parts.index(Known(...)) if Known(...) in parts else len(parts)
    parts[place : place + 1] = [whole] * spare
    offset, shape, strides, axis = array.offset, [], [], 0
    for part in parts:
        if part == NONE:
            shape.append(_ONE)
            strides.append(_ZERO)
            continue
        stride = array.strides[axis]
        if part == whole:
            shape.append(array.shape[axis])
            strides.append(stride)
        else:
            length = length_along(trace, array, axis)
            if isinstance(part, Slice):
                start, step, count = slice_indexes(trace, part, length)
                shape.append(count)
                strides.append(trace.op("mul", stride, step))
            elif isinstance(part, Scalar) and part.type is Type.BOOL and array.cls is np.ndarray:
                raise Refusal("a bool as an index, which NumPy takes for a mask", "Convert it with int().")
            else:
                start = checked_index(
                    trace, part, length, f"axis {axis} with " if array.cls is np.ndarray else ""
                )
            offset = trace.op("add", offset, trace.op("mul", start, stride))
        axis += 1
    return replace(array, offset=offset, shape=tuple(shape), strides=tuple(strides))


def row(trace: Trace, array: Array, index: ir.Value) -> Symbol:
    """array[index], with no check."""
    offset = storage.offset_of(trace, array, [index])
    return element_or_view(
        trace, replace(array, offset=offset, shape=array.shape[1:], strides=array.strides[1:])
    )


def element_or_view(trace: Trace, array: Array) -> Symbol:
    return array if array.shape else storage.load_element(trace, array, [])


def get_item(trace: Trace, array: Array, index: Symbol) -> Symbol:
    if not (isinstance(index, Array) or _is_list(index)):
        return element_or_view(trace, view(trace, array, index))
    indexes = as_array(trace, index)
    assert isinstance(indexes, Array)
    if indexes.type is Type.BOOL:
        return _masked(trace, array, indexes)
    if len(array.shape) == 1 and lazy_arrays.is_open_ended(trace, indexes):
        return lazy_arrays.gathered(trace, array, indexes, functools.partial(get_item, trace))
    outer = len(indexes.shape)

    def element(place: list[ir.Value]) -> Symbol:
        chosen = view(trace, array, storage.load_element(trace, indexes, place[:outer]))
        return storage.load_element(trace, chosen, place[outer:])

    inner = storage.static_shape(trace, replace(array, shape=array.shape[1:]))
    shape = storage.static_shape(trace, indexes) + inner
    if 0 in shape[:outer]:  # there is no index to check
        return storage.array_of(trace, array.type, shape, [])
    return tabulate(trace, shape, element)


def _masked(trace: Trace, array: Array, mask: Array) -> Symbol:
    if len(array.shape) != 1 or len(mask.shape) != 1:
        raise Refusal(
            f"a mask over {describe(array)}", "Mask a vector, or use np.where or a loop with an if."
        )
    size, given = array.shape[0], mask.shape[0]
    text = message("boolean index of size ", Scalar(given, True), " did not match size ", Scalar(size, True))
    trace.require(trace.op("eq", size, given), IndexError, text)
    places = lazy_arrays.places_of(trace, mask)
    if not lazy_arrays.is_open_ended(trace, places):
        return get_item(trace, array, places)
    return lazy_arrays.gathered(
        trace, array, places, lambda whole, at: row(trace, whole, as_index(trace, at))
    )


def _is_list(symbol: Symbol) -> bool:
    return isinstance(symbol, Ref | Tuple) and symbol.cls is list


def assign(trace: Trace, target: Array, value: Symbol) -> None:
    """target[...] = value."""
    if isinstance(target.storage, Lazy):
        raise Refusal(
            "a write to an array whose length is not known until the record runs",
            "Make a new one, as in `a = a * 2` or `a = np.where(a > 0, a, 0)`.",
        )
    if not target.writable or not isinstance(target.storage, Address):
        raise Refusal(
            "a write to an array that the mapper did not make",
            "Inputs, params and globals are read-only: work on a copy(), or return the value to a reducer.",
        )
    address, source = target.storage, as_array(trace, value)
    if isinstance(source, Array):
        if source.storage is address:
            source = storage.copy_array(trace, source, source.type)
        shape = storage.static_shape(trace, target)
        source = broadcast_to(trace, source, shape)
        target = replace(target, shape=tuple(map(int64, shape)))

    def store(indexes: list[ir.Value]) -> None:
        item = storage.load_element(trace, source, indexes) if isinstance(source, Array) else source
        storage.store_item(
            trace, address, storage.offset_of(trace, target, indexes), cast(trace, item, target.type)
        )

    for_each_index(trace, target.shape, store)


def is_array_like(symbol: Symbol) -> bool:
    return isinstance(symbol, Array | Tuple) or _is_list(symbol)


def as_array(trace: Trace, symbol: Symbol, type: Type | None = None) -> Symbol:
    """What `np.asarray` gives for a sequence. A number stays as it is."""
    symbol = present(trace, symbol)
    if isinstance(symbol, Array):
        array = replace(symbol, cls=np.ndarray)
        return array if type in (None, array.type) else copied(trace, array, type or array.type)
    if not is_array_like(symbol):
        return symbol
    contents = trace.contents(symbol.address) if isinstance(symbol, Ref) else symbol
    if isinstance(contents, OpenList):
        return open_lists.as_vector(trace, contents, type)
    if isinstance(contents, Memory):
        assert isinstance(symbol, Ref)
        size = contents.local.size
        return storage.copy_array(
            trace, storage.array_at(symbol.address, contents.local.type, [size]), type or contents.local.type
        )
    assert isinstance(contents, Tuple)
    shapes, elements = set[tuple[int, ...]](), list[Scalar]()
    for item in contents.items:
        part = as_array(trace, item, type)
        shape = storage.static_shape(trace, part) if isinstance(part, Array) else ()
        shapes.add(shape)
        storage.require_local_size(len(elements) + math.prod(shape), Type.U8)
        if isinstance(part, Array):
            elements += [storage.load_element(trace, part, indexes) for indexes in storage.every_index(shape)]
        else:
            elements.append(as_scalar(trace, part))
    if len(shapes) > 1:
        raise Refusal("an array from rows of different shapes", "Give every row the same length.")
    if type is None:
        layouts = [ScalarLayout(element.type, False) for element in elements]
        type = functools.reduce(promote, layouts).type if layouts else Type.F64
    values = [cast(trace, element, type).value for element in elements]
    return storage.array_of(trace, type, (len(contents.items), *(shapes.pop() if shapes else ())), values)


def copied(trace: Trace, array: Array, type: Type) -> Array:
    if lazy_arrays.is_open_ended(trace, array):
        return lazy_arrays.mapped(trace, lambda item: cast(trace, item, type), [array])
    return storage.copy_array(trace, array, type)


def _shape_error(*shapes: Sequence[int]) -> Refusal:
    listed = " and ".join(str(tuple(shape)) for shape in shapes)
    return Refusal(f"an operation on arrays of shapes {listed}", "They do not broadcast together.")


def broadcast_to(trace: Trace, array: Array, shape: Sequence[int]) -> Array:
    """An axis whose length only the record decides has to match exactly."""
    missing = len(shape) - len(array.shape)
    lengths = [trace.pin(length) for length in array.shape]
    if missing < 0 or any(
        length not in (None, 1, size) for length, size in zip(lengths, shape[missing:], strict=True)
    ):
        raise _shape_error(storage.static_shape(trace, array), shape)
    strides: list[ir.Value] = [_ZERO] * missing
    for axis, size in enumerate(shape[missing:]):
        if lengths[axis] is None:
            actual = array.shape[axis]
            text = message(
                "operands could not be broadcast together: lengths ", Scalar(actual, True), f" and {size}"
            )
            trace.require(trace.op("eq", actual, int64(size)), ValueError, text)
        strides.append(_ZERO if lengths[axis] == 1 else array.strides[axis])
    return replace(array, shape=tuple(map(int64, shape)), strides=tuple(strides))


def _common_shape(trace: Trace, arrays: Sequence[Array]) -> tuple[int, ...]:
    shape = []
    for axis in range(-max(len(array.shape) for array in arrays), 0):
        lengths = [array.shape[axis] for array in arrays if len(array.shape) >= -axis]
        longest = max(
            (int(size) for size in map(trace.pin, lengths) if size is not None and size != 1), default=None
        )
        if longest is None:
            longest = max(
                trace.pinned_size(length, "this operation on an array of a length", "Use a loop.")
                for length in lengths
            )
        shape.append(longest)
    return tuple(shape)


def elementwise(
    trace: Trace, function: Callable[..., Symbol], *operands: Symbol, is_pure: bool = True
) -> Symbol:
    """Apply a function of numbers, with broadcasting if any operand is an array.

    One that `is_pure` has no effects, and depends on nothing but its arguments.
    """
    parts = [as_array(trace, operand) for operand in operands]
    arrays = [part for part in parts if isinstance(part, Array)]
    if not arrays:
        return function(*parts)
    if is_pure and all(len(array.shape) == 1 for array in arrays):
        if {trace.pin(array.shape[0]) for array in arrays} - {1} == {None}:
            return lazy_arrays.mapped(trace, function, parts)
    shape = _common_shape(trace, arrays)
    try:
        parts = [broadcast_to(trace, part, shape) if isinstance(part, Array) else part for part in parts]
    except Refusal:
        raise _shape_error(*(storage.static_shape(trace, array) for array in arrays)) from None

    def element(indexes: list[ir.Value]) -> Symbol:
        return function(
            *(
                storage.load_element(trace, part, indexes) if isinstance(part, Array) else part
                for part in parts
            )
        )

    return tabulate(trace, shape, element)


def transpose(array: Array, axes: Sequence[int]) -> Array:
    if sorted(axis + len(array.shape) * (axis < 0) for axis in axes) != list(range(len(array.shape))):
        raise Refusal(f"the axes {tuple(axes)} for {describe(array)}", "Name each axis once.")
    shape, strides = (tuple(part[axis] for axis in axes) for part in (array.shape, array.strides))
    return replace(array, shape=shape, strides=strides)


def reshape(trace: Trace, array: Array, shape: Sequence[int]) -> Array:
    old = storage.static_shape(trace, array)
    size, rest = math.prod(old), math.prod(length for length in shape if length != -1)
    new = [size // rest if length == -1 and rest else length for length in shape]
    if math.prod(new) != size or list(shape).count(-1) > 1 or min(new, default=0) < 0:
        raise Refusal(f"a reshape from {old} to {tuple(shape)}", "The number of elements must not change.")
    axes = [axis for axis, length in enumerate(old) if length != 1]
    unit = array.strides[axes[-1]] if axes else _ONE
    if len(axes) > 1:
        packed, last = storage.packed_strides(old), trace.pin(unit)
        if last is None or any(trace.pin(array.strides[axis]) != last * packed[axis] for axis in axes):
            # NumPy sometimes finds a view where this does not, so a write to the copy could be lost.
            array, unit = replace(storage.copy_array(trace, array, array.type), writable=False), _ONE
    strides = tuple(trace.op("mul", unit, int64(stride)) for stride in storage.packed_strides(new))
    return replace(array, shape=tuple(map(int64, new)), strides=strides)
