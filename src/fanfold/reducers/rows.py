"""Rows that may hold text, for the reducers that keep values rather than add them up."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.addresses import View
from fanfold.compiler.emission import Slot, append, keep_least
from fanfold.compiler.intrinsics import StandIn
from fanfold.compiler.types import ArrayLayout, DictLayout, Layout, ScalarLayout, StandInLayout, TextLayout
from fanfold.partials.formats import Rows, Runs
from fanfold.partials.merging import sorted_rows
from fanfold.partials.texts import Column, Integers, Texts, joined, offsets_of
from fanfold.reducers.base import Gathered
from fanfold.reducers.interning import Interning, cells_of, interned_slot
from fanfold.reducers.ordering import numbers_of, word_of
from fanfold.reducers.values import column_layouts, presented, rebuild
from fanfold.results import columns

_CAPACITY = 2  # of a dictionary with one key, which is never full


def is_object(value: Any) -> bool:
    """Kernel language: whether an emitted value is or holds a text, a date or the like."""
    if isinstance(value, dict):
        value = tuple(value.values())
    if not isinstance(value, (tuple, list)):
        return isinstance(value, StandIn)
    return any([is_object(item) for item in value])  # noqa: C419


def has_text(row: tuple[Any, ...]) -> bool:
    """Kernel language."""
    return any([isinstance(column, View) for column in row])  # noqa: C419


def sortable(column: Any, descending: bool = False) -> Any:
    """Kernel language: a number's word, or a text as it is."""
    return column if isinstance(column, View) else word_of(column, descending)


def keep_rows(slot: Slot, row: tuple[Any, ...], keep: int = 1, descending: bool = False) -> None:
    """Kernel language: `keep_least` for words and texts. `descending` is for the texts.

    Rows with text are appended, and the host prunes them whenever their dictionary is set aside. So outside
    hashed keys they get a dictionary of their own, with one key.
    """
    if not has_text(row):
        keep_least(slot, row, keep)
    elif slot.interned is not None:
        append(slot, (slot.key, *row), cells_of(slot), keep, descending)
    else:
        owned = interned_slot(
            Slot(slot.path, None, 0, slot.position, slot.ordinal), (np.int32(0),), _CAPACITY
        )
        append(owned, (np.int32(slot.key), *row), cells_of(slot), keep, descending)


def kept_rows(gathered: Gathered, keep: int = 1) -> tuple[Integers, list[Column]] | None:
    """Where each key's rows start, and the rows that `keep_rows` kept, in order. None if there are none."""
    part = gathered.part()
    if isinstance(part, Rows):
        part = sorted_rows(part, keep) if keep > 1 else part
        rows = part.rows[np.arange(part.rows.shape[1]) < part.filled[:, None]]
        return (offsets_of(part.filled), list(rows.T)) if len(rows) else None
    if part is None and (interning := Interning.at(gathered)):
        _, inner = next(interning.blocks())
        gathered = inner._replace(shape=gathered.shape)
    found = appended_rows(gathered)
    return found if found and found[0][-1] else None


def appended_rows(gathered: Gathered, skip: int = 0) -> tuple[Integers, list[Column]] | None:
    """Where each key's rows start in an owned Append, and the rows less the key and `skip` more columns."""
    part = gathered.part()
    if part is None:
        return None
    assert isinstance(part, Runs)
    ((_, (keys, *table)),) = part.runs
    rows = joined([tuple(table[skip:])], [place - 1 - skip for place in texts_of(gathered)])
    return offsets_of(np.bincount(keys, minlength=gathered.keys)), rows


def texts_of(gathered: Gathered) -> tuple[int, ...]:
    accumulator = gathered.outline.accumulators[gathered.outline.numbers[gathered.path]]
    assert isinstance(accumulator, ir.Append)
    return accumulator.texts


def unsorted(layout: Layout, row: list[Column], descending: bool = False) -> list[Any]:
    """Undoes `sortable`, for the columns at the start of a row."""
    return [
        each
        if isinstance(each, Texts)
        else numbers_of(each.astype(np.int64, copy=False), column.type, descending)
        for column, each in zip(column_layouts(layout), row, strict=False)
    ]


def no_rows(layout: Layout) -> list[Any]:
    return [
        Texts.of([]) if isinstance(column, TextLayout) else np.empty(0, column.type.dtype)
        for column in column_layouts(layout)
    ]


def column_for(layout: Layout, arrays: Iterator[Any], count: int) -> columns.Column:
    """Values of a layout as a keyed result holds them, from their own columns. NaNs are set in place."""
    match layout:
        case ScalarLayout():
            return columns.Numbers(presented(layout, next(arrays)), layout.weak)
        case TextLayout():
            return columns.Strings(next(arrays), layout.cls)
        case ArrayLayout():
            elements = map(presented, column_layouts(layout), arrays)
            return columns.Numbers(rebuild(layout, elements, (count,)), weak=False)
    items = tuple(column_for(item, arrays, count) for item in layout.items)
    if isinstance(layout, DictLayout):
        return columns.Fields(items, dict, layout.keys, count)
    return (columns.StandIns if isinstance(layout, StandInLayout) else columns.Fields)(
        items, layout.cls, None, count
    )
