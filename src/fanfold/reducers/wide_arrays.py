"""Collected arrays that are too wide to have a column for each element. Their elements are rows."""

from __future__ import annotations

import math
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from fanfold.compiler.emission import Slot, append
from fanfold.compiler.intrinsics import at, static
from fanfold.compiler.types import ArrayLayout, DictLayout, Layout, TupleLayout
from fanfold.partials.formats import Columns
from fanfold.reducers.base import Gathered
from fanfold.reducers.values import canonical, sequence

WIDE = "elements"
_MOST_FIELDS = 256  # of a tuple in which wide arrays are looked for


def append_wide(slot: Slot, value: Any, widest: int) -> Any:
    """Kernel language: appends the elements of the value's wide arrays, and gives the rest of it."""
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, (tuple, list)) and len(value) <= static(_MOST_FIELDS):
        return tuple([append_wide(slot.child(place), item, widest) for place, item in enumerate(value)])
    if isinstance(value, np.ndarray) and static(value.size) > widest:
        _append_elements(slot, value)
        return ()
    return value


def _append_elements(slot: Slot, array: Any) -> None:
    for index in range(static(len(array))):
        if array.ndim == 1:
            append(slot, (at(array, index),))
        else:
            _append_elements(slot, at(array, index))


def without_wide(layout: Layout, widest: int) -> Layout:
    """The layout of what `append_wide` gives."""
    match layout:
        case TupleLayout(items) | DictLayout(_, items) if len(items) <= _MOST_FIELDS:
            return replace(layout, items=tuple(without_wide(item, widest) for item in items))
        case ArrayLayout(_, shape) if math.prod(shape) > widest:
            return TupleLayout(())
    return layout


def with_wide(gathered: Gathered, layout: Layout, rest: Any, widest: int) -> Any:
    """A collected result, from that of the rest."""
    if without_wide(layout, widest) == layout:
        return rest
    if isinstance(layout, ArrayLayout):
        parts = [np.empty(0, layout.type.dtype), *(elements for (elements,) in runs_of(gathered))]
        return canonical(np.concatenate(parts)).reshape(-1, *layout.shape)
    assert isinstance(layout, TupleLayout | DictLayout)
    pairs = zip(layout.items, rest.values() if isinstance(layout, DictLayout) else rest, strict=True)
    items = [with_wide(gathered.child(place), *pair, widest) for place, pair in enumerate(pairs)]
    return (
        dict(zip(rest, items, strict=True)) if isinstance(layout, DictLayout) else sequence(layout.cls, items)
    )


def runs_of(gathered: Gathered) -> list[Columns]:
    """An Append's rows, in order."""
    part = gathered.part()
    return [run for _, run in sorted(part.runs, key=itemgetter(0))] if part else []
