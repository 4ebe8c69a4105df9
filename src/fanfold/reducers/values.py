"""Emitted values on the host: their layouts, their columns, and how results come to mirror them."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.types import (
    ArrayLayout,
    DictLayout,
    ScalarLayout,
    StandInLayout,
    TextLayout,
    TupleLayout,
    Type,
    type_of_dtype,
)
from fanfold.reducers.base import Shape

# Plain Python can emit anything, so here a layout, or any part of one, may also be OBJECT.
AnyLayout: TypeAlias = Any


class _Unknown(enum.Enum):
    OBJECT = "object"


OBJECT = _Unknown.OBJECT  # which is still itself once a tally has been pickled

# An emitted array with more elements than this shares accumulators, with the element's number as a key.
UNROLLED_ELEMENTS = 8

_SCALARS: dict[type, ScalarLayout] = {
    bool: ScalarLayout(Type.BOOL, weak=True),
    int: ScalarLayout(Type.I64, weak=True),
    float: ScalarLayout(Type.F64, weak=True),
    **{type.dtype.type: ScalarLayout(type, weak=False) for type in Type},
    np.longlong: ScalarLayout(Type.I64, weak=False),
    np.ulonglong: ScalarLayout(Type.U64, weak=False),
}
PYTHON_FLOAT = _SCALARS[float]
PYTHON_INT = _SCALARS[int]
PYTHON_LARGE_INT = ScalarLayout(Type.U64, weak=True)  # as a 64-bit mask leaves in a compiled mapper


def layout_of(value: Any) -> AnyLayout:
    cls = type(value)
    if cls in _SCALARS:
        return OBJECT if cls is int and not Type.I64.low <= value <= Type.I64.high else _SCALARS[cls]
    if cls is dict:
        return DictLayout(tuple(value), tuple(map(layout_of, value.values())))
    if _is_sequence(value):
        return TupleLayout(tuple(map(layout_of, value)), cls)
    if issubclass(cls, np.void) and len(value):  # a structured record
        return TupleLayout(tuple(map(layout_of, value)))
    if isinstance(value, np.ndarray) and (element := type_of_dtype(value.dtype)):
        return ArrayLayout(element, value.shape)
    return OBJECT


def _is_sequence(value: Any) -> bool:
    return type(value) in (tuple, list) or (isinstance(value, tuple) and hasattr(value, "_fields"))


def join(a: AnyLayout | None, b: AnyLayout | None) -> AnyLayout | None:
    """The layout that holds values of both, as where paths join in a compiled mapper."""
    if a is None or a is b or a == b:
        return b
    match a, b:
        case _, None:
            return a
        case ScalarLayout(), ScalarLayout():
            return ScalarLayout(_promoted(scalar(a, 0), scalar(b, 0)), a.weak and b.weak)
        case ArrayLayout(), ArrayLayout() if a.shape == b.shape:
            return ArrayLayout(_promoted(a.type.dtype, b.type.dtype), a.shape)
        case TupleLayout(), TupleLayout() if sequences_join(a, b):
            cls = b.cls if a.cls is tuple else a.cls
            return TupleLayout(tuple(map(join, a.items, b.items)), cls)  # type: ignore[arg-type]
        case DictLayout(), DictLayout() if set(a.keys) == set(b.keys):
            others = dict(zip(b.keys, b.items, strict=True))
            return DictLayout(a.keys, tuple(map(join, a.items, map(others.get, a.keys))))  # type: ignore[arg-type]
    return OBJECT


def sequences_join(a: TupleLayout, b: TupleLayout) -> bool:
    return len(a.items) == len(b.items) and (issubclass(a.cls, b.cls) or issubclass(b.cls, a.cls))


def joined_layout(values: Iterable[Any]) -> AnyLayout | None:
    return functools.reduce(join, map(layout_of, values), None)


def _promoted(a: Any, b: Any) -> Type:
    return Type(np.result_type(a, b).name)


def column_layouts(layout: AnyLayout) -> list[AnyLayout]:
    match layout:
        case TupleLayout() | DictLayout() | StandInLayout():
            return [column for item in layout.items for column in column_layouts(item)]
        case ArrayLayout():
            return [ScalarLayout(layout.type, weak=False)] * math.prod(layout.shape)
    return [layout]


def flatten(layout: AnyLayout, value: Any) -> list[Any]:
    """The columns of a value that the layout holds."""
    match layout:
        case TupleLayout():
            items = value
        case DictLayout():
            items = [value[key] for key in layout.keys]
        case ArrayLayout():
            return list(value.flat)
        case _:
            return [value]
    return [column for pair in zip(layout.items, items, strict=True) for column in flatten(*pair)]


def rebuild(layout: AnyLayout, columns: Iterator[Any], shape: Shape = (), *, whole: bool = False) -> Any:
    """A value made of columns of this shape. If `whole`, large arrays and stand-ins come ready made."""
    match layout:
        case StandInLayout() if not whole:
            fields = [np.ravel(rebuild(item, columns, shape)) for item in layout.items]
            objects = layout.cls.restored(*fields).tolist()  # type: ignore[attr-defined]
            return object_array(objects, shape) if shape else objects[0]
        case TupleLayout():
            return sequence(layout.cls, [rebuild(item, columns, shape, whole=whole) for item in layout.items])
        case DictLayout():
            items = [rebuild(item, columns, shape, whole=whole) for item in layout.items]
            return dict(zip(layout.keys, items, strict=True))
        case ArrayLayout():
            size = math.prod(layout.shape)
            if size == 0:
                return np.empty(shape + layout.shape, layout.type.dtype)
            if not whole or size <= UNROLLED_ELEMENTS:
                elements = [next(columns) for _ in range(size)]
                stacked = np.stack(elements, axis=-1) if shape else array_of(elements)
                return stacked.reshape(shape + layout.shape)
    return next(columns)


def sequence(cls: type, items: Iterable[Any]) -> Any:
    return cls(items) if cls in (tuple, list) else cls(*items)


def array_of(numbers: Sequence[Any]) -> NDArray[Any]:
    """An array of numbers of one type. NumPy alone would turn large Python integers into floats."""
    try:
        return np.array(numbers, np.int64 if type(numbers[0]) is int else None)
    except OverflowError:
        raise OverflowError("an integer sum does not fit in the int64 array of results") from None


def object_array(items: Sequence[Any], shape: Shape) -> NDArray[Any]:
    return np.fromiter(items, object, len(items)).reshape(shape)


def fitted(layout: AnyLayout, items: Collection[Any]) -> AnyLayout:
    """The layout for an array of these items. Python integers take int64, or else uint64, if they all fit."""
    if layout is OBJECT and items and all(type(item) is int for item in items):
        low, high = min(items), max(items)
        for candidate in PYTHON_INT, PYTHON_LARGE_INT:
            if candidate.type.low <= low and high <= candidate.type.high:
                return candidate
    return _widened(layout, items)


def _widened(layout: AnyLayout, items: Collection[Any]) -> AnyLayout:
    """A Python int that a narrow integer type cannot hold widens it, as a constant does in a compiled job."""
    if isinstance(layout, ScalarLayout) and layout.type.is_integer and layout.type.dtype.itemsize < 8:
        low, high = layout.type.low, layout.type.high
        if not all(low <= int(item) <= high for item in items):
            return _SCALARS[np.int64]
    return layout


def presented(layout: ScalarLayout | TextLayout, array: Any, is_canonical: bool = False) -> NDArray[Any]:
    """A device's column as results show it, in place: NaN is canonical, and integers are as `fitted`."""
    if isinstance(layout, TextLayout):
        return object_array(array.tolist(layout.cls), (len(array),))
    if layout == PYTHON_LARGE_INT and array.max(initial=0) <= Type.I64.high:
        array = array.view(np.int64)
    return array if is_canonical else canonical(array)


def column_of(layout: AnyLayout, items: Sequence[Any]) -> NDArray[Any]:
    layout = fitted(layout, items)
    if layout is OBJECT:
        return object_array(items, (len(items),))
    return canonical(np.array(items, layout.type.dtype))


def stack(layout: AnyLayout, values: Sequence[Any], shape: Shape) -> Any:
    """Many values as one, whose numbers are arrays of this shape."""
    rows = [flatten(layout, value) for value in values]
    columns = (
        column_of(column, [row[number] for row in rows]).reshape(shape)
        for number, column in enumerate(column_layouts(layout))
    )
    return rebuild(layout, columns, shape)


def unstack(layout: AnyLayout, stacked: Any, count: int) -> list[Any]:
    """Undoes `stack`, for machine numbers and a shape of (count,)."""
    match layout:
        case TupleLayout():
            items = [unstack(*pair, count) for pair in zip(layout.items, stacked, strict=True)]
            return [sequence(layout.cls, [item[row] for item in items]) for row in range(count)]
        case DictLayout():
            values = unstack(TupleLayout(layout.items), stacked.values(), count)
            return [dict(zip(layout.keys, value, strict=True)) for value in values]
        case ScalarLayout(weak=True):
            return stacked.tolist()  # type: ignore[no-any-return]
    return list(stacked)


def per_key(results: Mapping[int, Any], unseen: Any, shape: Shape) -> Any:
    """One number for each key, of the type of `unseen`. With no keys, the number itself."""
    if not shape:
        return results.get(0, unseen)
    numbers = array_of([unseen, *results.values()])
    array = np.full(math.prod(shape), numbers[0])
    array[list(results)] = numbers[1:]
    return array.reshape(shape)


def scalar(layout: AnyLayout, number: Any) -> Any:
    """A number as a mapper would hold it."""
    if isinstance(number, float | np.floating) and number != number:
        number = math.nan
    if layout is OBJECT:
        return number
    held = _widened(layout, (number,)).type.dtype.type(number)
    return held.item() if layout.weak else held


def value_of(layout: AnyLayout, row: Iterable[Any]) -> Any:
    return rebuild(layout, map(scalar, column_layouts(layout), row))


def holds(layout: AnyLayout, value: Any) -> bool:
    """Whether `conform` would widen none of its integers."""
    pairs = zip(column_layouts(layout), flatten(layout, value), strict=True)
    return all(_widened(column, (number,)) is column for column, number in pairs)


def conform(layout: AnyLayout, value: Any) -> Any:
    """A value with the types of a layout that holds it."""
    return value_of(layout, flatten(layout, value))


def canonical(array: NDArray[Any]) -> NDArray[Any]:
    """Gives every NaN the same bits, in place."""
    if array.dtype.kind == "f" and array.size and math.isnan(array.min()):
        array[np.isnan(array)] = math.nan
    return array


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: map_leaves(function, item) for key, item in value.items()}
    if _is_sequence(value):
        return sequence(type(value), [map_leaves(function, item) for item in value])
    return function(value)


def snapshot(value: Any) -> Any:
    """A value that will not change if the mapper goes on to write in the lists and arrays it emitted."""
    return map_leaves(lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf, value)
