"""`collect`."""

from __future__ import annotations

import itertools
import math
from operator import itemgetter
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.emission import Slot, append
from fanfold.compiler.intrinsics import columns, static
from fanfold.compiler.types import Layout
from fanfold.partials.texts import Integers, joined
from fanfold.reducers.base import Gathered, Reducer, Shape, Tally
from fanfold.reducers.interning import cells_of
from fanfold.reducers.rows import appended_rows, column_for, no_rows, texts_of
from fanfold.reducers.values import (
    PYTHON_FLOAT,
    AnyLayout,
    column_layouts,
    join,
    layout_of,
    map_leaves,
    object_array,
    presented,
    rebuild,
    snapshot,
    stack,
)
from fanfold.reducers.wide_arrays import WIDE, append_wide, runs_of, with_wide, without_wide
from fanfold.results.columns import Column, Fields, Ragged, as_array
from fanfold.structs import dataclass


@dataclass(frozen=True, repr=False)
class Collect(Reducer):
    """Every value in record order, as an array. Under keys, an array of objects that holds each key's."""

    # With no keys, an array of more elements than this has a row for each, in an accumulator of its own.
    widest: ClassVar[int] = 4096

    def step(self, slot: Slot, value: Any) -> bool:
        if slot.interned is None and slot.keys is None:
            value = append_wide(slot.child(WIDE), value, static(self.widest))
        row = columns(value)
        if slot.interned is not None:
            # A dictionary's fillings merge in any order, so each row says where it belongs.
            append(slot, (slot.key, slot.position, np.int32(slot.ordinal), *row), cells_of(slot))
        else:
            # Even a value with no numbers needs a column, to be counted.
            append(slot, row if slot.keys is None and len(row) > 0 else (*row, slot.key))
        return False

    def finish(self, gathered: Gathered, layout: Layout | None) -> Any:
        layout = layout or PYTHON_FLOAT
        if gathered.block is not None:
            offsets, row = collected_rows(gathered, layout)
            arrays = _ragged(column_for(layout, iter(row), offsets.item(-1)), offsets)
            return arrays if gathered.gives_columns else object_array(arrays.items(), gathered.shape)
        if not gathered.shape and (narrow := without_wide(layout, self.widest)) != layout:
            return with_wide(gathered.child(WIDE), layout, self.finish(gathered, narrow), self.widest)
        runs = runs_of(gathered)
        found: list[Any] = (
            joined(runs, texts_of(gathered)) if runs else [*no_rows(layout), np.empty(0, np.int32)]
        )
        is_canonical = itertools.repeat(bool(runs) and gathered.part().is_canonical)
        values = rebuild(
            layout, map(presented, column_layouts(layout), found, is_canonical), (len(found[0]),)
        )
        return _by_key(values, found[-1], gathered.shape)

    def tally(self) -> Tally:
        return CollectTally()

    @property
    def grows(self) -> bool:
        return True

    def __repr__(self) -> str:
        return "ff.collect"


def collected_rows(gathered: Gathered, layout: Layout) -> tuple[Integers, list[Any]]:
    """Under hashed keys: where each key's values start, and their columns."""
    found = appended_rows(gathered, skip=2)
    return (np.zeros(gathered.keys + 1, np.int64), no_rows(layout)) if found is None else found


def _ragged(values: Column, offsets: Integers) -> Column:
    """Each key's values as arrays, in a result that mirrors them."""
    if type(values) is not Fields:
        return Ragged(offsets, values, as_array)
    fields = tuple(_ragged(field, offsets) for field in values.columns)
    return Fields(fields, values.cls, values.names, len(offsets) - 1)


def _by_key(values: Any, keys: NDArray[Any], shape: Shape) -> Any:
    if not shape:
        return values
    order = np.argsort(keys, kind="stable")
    ordered = map_leaves(itemgetter(order), values)
    ends = np.bincount(keys, minlength=math.prod(shape)).cumsum().tolist()
    shares = [map_leaves(itemgetter(slice(*bounds)), ordered) for bounds in itertools.pairwise([0, *ends])]
    return object_array(shares, shape)


class CollectTally(Tally):
    def __init__(self) -> None:
        self.layout: AnyLayout | None = None
        self.entries: list[tuple[int, int, Any]] = []

    def add(self, position: int, value: Any, key: int = 0) -> bool:
        self.layout = join(self.layout, layout_of(value))
        self.entries.append((position, key, snapshot(value)))
        return False

    def merge(self, other: Self) -> None:
        self.layout = join(self.layout, other.layout)
        self.entries += other.entries

    def values(self) -> list[Any]:
        self.entries.sort(key=itemgetter(0))
        return [value for *_, value in self.entries]

    def result(self, shape: Shape = ()) -> Any:
        values = stack(self.layout or PYTHON_FLOAT, self.values(), (len(self.entries),))
        return _by_key(values, np.array([key for _, key, _ in self.entries], np.int32), shape)
