"""Columns made of Python objects, and of other columns end to end. Either way, rows come back unchanged."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.ir import TEXT_PADDING
from fanfold.compiler.types import type_of_dtype
from fanfold.partials.spilling import concatenated_on_disk, moved_to_disk, release
from fanfold.partials.texts import Integers, Texts, offsets_of
from fanfold.results.columns import (
    Column,
    Constant,
    Fields,
    Numbers,
    Objects,
    Ragged,
    StandIns,
    Strings,
    as_array,
    as_list,
)
from fanfold.results.mapping import KeyedResult, as_mapping

Concatenate: TypeAlias = Callable[[Iterable[NDArray[Any]]], NDArray[Any]]

_DEEPEST = 8
_WIDEST = 64  # fields of a tuple or dict


def column_of(items: list[Any], depth: int = 0) -> Column:
    classes = set(map(type, items))
    if not classes:
        return Numbers(np.empty(0, np.int64), weak=True)
    column = (
        _column_of_class(items, classes.pop(), depth + 1) if len(classes) == 1 and depth < _DEEPEST else None
    )
    return Objects(items) if column is None else column


def _column_of_class(items: list[Any], cls: type, depth: int) -> Column | None:
    if cls is int:
        low, high = min(items), max(items)
        fits = [
            each for each in (np.int64, np.uint64) if np.iinfo(each).min <= low and high <= np.iinfo(each).max
        ]
        return Numbers(np.array(items, fits[0]), weak=True) if fits else None
    if cls in (bool, float) or (issubclass(cls, np.generic) and type_of_dtype(items[0].dtype)):
        return Numbers(np.array(items, cls), weak=cls in (bool, float))
    if cls in (bytes, str):
        try:
            return Strings(Texts.of(items if cls is bytes else list(map(str.encode, items))), cls)
        except UnicodeEncodeError:
            return None
    if cls is list:
        return _ragged(items, column_of(list(itertools.chain.from_iterable(items)), depth), as_list)
    if cls is np.ndarray:
        return _arrays(items, depth)
    if cls is KeyedResult and all(item.ordered for item in items):
        return _ragged(items, column_of([pair for item in items for pair in item.items()], depth), as_mapping)
    if cls is dict and len(items[0]) <= _WIDEST and len(shapes := set(map(tuple, items))) == 1:
        names = shapes.pop()
        return (
            _fields(items, map(dict.values, items), cls, names, depth)
            if set(map(type, names)) == {str}
            else None
        )
    if (cls is tuple or (issubclass(cls, tuple) and hasattr(cls, "_fields"))) and len(items[0]) <= _WIDEST:
        return _fields(items, items, cls, None, depth) if len(set(map(len, items))) == 1 else None
    return None


def _fields(items: list[Any], rows: Iterable[Any], cls: type, names: Any, depth: int) -> Fields:
    columns = tuple(column_of(list(field), depth) for field in zip(*rows, strict=True))
    return Fields(columns, cls, names, len(items))


def _ragged(items: list[Any], elements: Column, form: Callable[[Any], Any]) -> Ragged | None:
    if form is as_mapping and not isinstance(elements, Fields):
        return None
    return Ragged(offsets_of(np.fromiter(map(len, items), np.int64, len(items))), elements, form)


def _arrays(arrays: list[NDArray[Any]], depth: int) -> Column | None:
    first = arrays[0]
    if not first.ndim or len({(each.dtype, each.ndim, each.shape[1:]) for each in arrays}) > 1:
        return None
    if first.dtype.isnative and type_of_dtype(first.dtype):
        return _ragged(arrays, Numbers(np.concatenate(arrays), weak=False), as_array)
    if first.dtype == object and first.ndim == 1:
        elements = column_of(np.concatenate(arrays).tolist(), depth)
        return _ragged(arrays, elements, as_array) if isinstance(elements, Strings) else None
    return None


def in_memory(arrays: Iterable[NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate(list(arrays))


def on_disk(columns: Iterable[Column]) -> Any:
    """The rows of one column or more, mapped from files, with only one column in memory at a time."""
    return concatenated(moved_to_disk(columns), concatenated_on_disk)


def concatenated(columns: Sequence[Column], concatenate: Concatenate = in_memory) -> Column:
    """The rows of one column or more."""
    pieces: list[Any] = [column for column in columns if len(column)] or [columns[0]]
    first, count = pieces[0], sum(map(len, pieces))
    if len(pieces) == 1:
        return first  # type: ignore[no-any-return]
    match first if len(set(map(_kind, pieces))) == 1 else None:
        case Numbers():
            return Numbers(concatenate(each.data for each in pieces), first.weak)
        case Strings():
            padding = np.zeros(TEXT_PADDING, np.uint8)
            data = concatenate(itertools.chain((each.texts.content for each in pieces), [padding]))
            return Strings(
                Texts(data, concatenate(_following(each.texts.offsets for each in pieces))), first.cls
            )
        case Fields():
            fields = zip(*(each.columns for each in pieces), strict=True)
            columns = tuple(concatenated(each, concatenate) for each in fields)
            return (StandIns if isinstance(first, StandIns) else Fields)(
                columns, first.cls, first.names, count
            )
        case Ragged():
            elements = concatenated([each.elements for each in pieces], concatenate)
            return Ragged(concatenate(_following(each.offsets for each in pieces)), elements, first.form)
        case Constant():
            return Constant(first.value, count)
    return Objects([item for each in pieces for item in each.items()])


def _kind(column: Column) -> Hashable:
    match column:
        case Numbers():
            return column.data.dtype.name, column.data.shape[1:], column.weak
        case Strings():
            return column.cls
        case Fields():
            return column.cls, column.names, len(column.columns)
        case Ragged():
            return column.form, _kind(column.elements) if column.form is as_array else None
    return type(column)


def _following(offsets: Iterable[Integers]) -> Iterator[Integers]:
    yield np.zeros(1, np.int64)
    end = 0
    for each in offsets:
        moved = each[1:] + (end - each[0])
        release(each)
        end = moved[-1]
        yield moved
