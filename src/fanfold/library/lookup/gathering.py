"""Plain Python: from a list of objects to their column, with no loop in Python over the common kinds."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.addresses import padded
from fanfold.compiler.defaults import default_of
from fanfold.compiler.intrinsics import StandIn
from fanfold.compiler.types import type_of_dtype
from fanfold.library import dates
from fanfold.library.lookup import columns
from fanfold.library.lookup.columns import Column, Unusable

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_DEEPEST = 16
_WIDEST = 64  # fields of a tuple or dict


def column_of(items: Sequence[Any], depth: int = 0) -> Column:
    """With no items, any column will do."""
    classes = set(map(type, items))

    def are(*bases: type) -> bool:
        return all(issubclass(cls, bases) for cls in classes)

    if depth > _DEEPEST:
        return Unusable(f"a table's items are nested more than {_DEEPEST} deep")
    if type(None) in classes:
        return _optional(items, depth) if len(classes) > 1 else columns.Nones()
    if are(*_NUMBERS) and np.timedelta64 not in classes:  # which NumPy counts as an integer
        return _numbers(items, classes)
    if are(bytes):
        return texts_of(b"".join(items), _sizes(items), bytes)
    if are(str):
        return _strings(items)
    if are(*dates.CLASSES):
        return _dates(items)
    if are(np.ndarray):
        return _arrays(items)
    if are(tuple, list):
        return _sequences(items, classes, depth + 1)
    if are(dict):
        return _dicts(items, depth + 1)
    names = " and ".join(sorted(cls.__name__ for cls in classes))
    return Unusable(
        f"a table holds {names} in one place, which must have only numbers, bytes, str, tuples, lists, "
        "dicts or arrays, and None"
    )


def numbers_of(data: NDArray[Any], weak: bool) -> Column:
    if type_of_dtype(data.dtype) is None:
        return Unusable(f"a table holds numbers of dtype {data.dtype}")
    return (columns.Floats if data.dtype.kind == "f" else columns.Integers)(data, weak)


def texts_of(data: bytes | NDArray[np.uint8], sizes: NDArray[Any], cls: type) -> columns.Texts:
    return columns.Texts(padded(np.frombuffer(data, np.uint8)), _offsets(sizes), cls)


def _sizes(items: Iterable[Any]) -> NDArray[np.int64]:
    return np.fromiter(map(len, items), np.int64)


def _offsets(sizes: NDArray[Any]) -> NDArray[np.int64]:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def _optional(items: Sequence[Any], depth: int) -> Column:
    present = np.fromiter(map(operator.is_not, items, itertools.repeat(None)), np.bool_, len(items))
    filler = items[int(present.argmax())]
    return columns.Optional(present, column_of([filler if item is None else item for item in items], depth))


def _numbers(items: Sequence[Any], classes: set[type]) -> Column:
    if any(issubclass(cls, np.generic) for cls in classes):
        if len(classes) == 1:
            return numbers_of(np.array(items), weak=False)
        items = [item.item() if isinstance(item, np.generic) else item for item in items]
        classes = set(map(type, items))
    if classes == {bool}:
        return numbers_of(np.array(items, np.bool_), weak=True)
    if all(issubclass(cls, int) for cls in classes):
        for dtype in np.int64, np.uint64:
            try:
                return numbers_of(np.array(items, dtype), weak=True)
            except OverflowError:
                pass
        return Unusable("a table holds integers that do not fit 64 bits")
    if len(classes) > 1 and any(isinstance(item, int) and abs(item) > 2**53 for item in items):
        return Unusable("a table holds floats among integers that are too large to be floats")
    return numbers_of(np.array(items, np.float64), weak=True)


def _strings(items: Sequence[str]) -> Column:
    whole = "".join(items)
    try:
        sizes = _sizes(items if whole.isascii() else map(str.encode, items))
    except UnicodeEncodeError as error:
        return Unusable(f"a table holds {error.object[:40]!r}, which is not valid Unicode")
    return texts_of(whole.encode(), sizes, str)


def _dates(items: Sequence[Any]) -> Column:
    stand_ins = list(map(dates.stand_in_for, items))
    cls, *others = set(map(type, stand_ins))
    if others or not issubclass(cls, StandIn):
        return Unusable("a table holds dates or times of several kinds in one place, or with nanoseconds")
    fields = zip(*(vars(each).values() for each in stand_ins), strict=True)
    return columns.Dates(tuple(columns.Integers(np.array(field), False) for field in fields), cls)


def _arrays(items: Sequence[NDArray[Any]]) -> Column:
    if any(type(item).__name__ == "MaskedArray" for item in items):
        return Unusable("a table holds a masked array")
    if len({(item.dtype, item.shape) for item in items}) > 1:
        return Unusable("a table holds arrays that differ in dtype or shape; lists may differ in length")
    return columns.Arrays(np.array(items))


def _sequences(items: Sequence[Any], classes: set[type], depth: int) -> Column:
    sizes = _sizes(items)
    are_tuples = all(issubclass(cls, tuple) for cls in classes)
    if are_tuples and sizes.min() == sizes.max() <= _WIDEST:
        cls = classes.pop() if len(classes) == 1 and hasattr(items[0], "_fields") else tuple
        return columns.Tuples(tuple(_field(items, place, depth) for place in range(sizes[0])), cls)
    joined = column_of(list(itertools.chain.from_iterable(items)), depth)
    return columns.Lists(joined, _offsets(sizes), tuple if are_tuples else list)


def _dicts(items: Sequence[dict[Any, Any]], depth: int) -> Column:
    names = items[0].keys()
    are_records = len(names) <= _WIDEST and all(isinstance(name, str) for name in names)
    if not are_records or any(item.keys() != names for item in items):
        return Unusable("a table holds dicts whose keys are not all the same few strings; key it by tuples")
    fields = {name: _field(items, name, depth) for name in names}
    if any(hasattr(cls, "__missing__") for cls in set(map(type, items))):
        default, *others = set(map(default_of, items))
        if isinstance(default, tuple) and not others:
            return columns.Dicts(fields, default)
    return columns.Dicts(fields)


def _field(items: Sequence[Any], key: int | str, depth: int) -> Column:
    return column_of(list(map(operator.itemgetter(key), items)), depth)
