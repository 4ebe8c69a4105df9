"""`any`, `all` and `first`: the reducers that stop a job early."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.emission import Slot, add, keep_least
from fanfold.compiler.intrinsics import columns, static
from fanfold.compiler.types import Layout, ScalarLayout
from fanfold.reducers.base import Gathered, Reducer, Shape, Tally
from fanfold.reducers.columnwise import Columnwise, integer_sums
from fanfold.reducers.rows import column_for, has_text, keep_rows, kept_rows, no_rows, sortable, unsorted
from fanfold.reducers.values import (
    PYTHON_FLOAT,
    AnyLayout,
    column_layouts,
    conform,
    joined_layout,
    map_leaves,
    per_key,
    presented,
    rebuild,
    snapshot,
    stack,
    value_of,
)
from fanfold.structs import dataclass


class _SearchCell:
    def __init__(self, sought: bool) -> None:
        self.sought = sought
        self.found = False
        self.found_at = 0

    def add(self, position: int, item: Any) -> bool:
        if not self.found and bool(item) == self.sought:
            self.found, self.found_at = True, position
        return self.found

    def merge(self, other: Self) -> None:
        if other.found and not (self.found and self.found_at < other.found_at):
            self.found, self.found_at = True, other.found_at


@dataclass(frozen=True, repr=False)
class Search(Columnwise):
    """`any` seeks a true value and `all` a false one. The result is what was sought, if that is found."""

    sought: bool

    def step_column(self, slot: Slot, number: Any) -> bool:
        found = bool(number) if static(self.sought) else not number
        if slot.keys is not None:
            add(slot, found)
            return False
        if found:
            keep_least(slot, (slot.position,), 1, True)
        return found

    def step_object(self, slot: Slot, value: Any) -> bool:
        return self.step_column(slot, value)

    def finish_column(self, gathered: Gathered, column: ScalarLayout, count: Any) -> Any:
        part = gathered.part()
        if gathered.shape:
            return (integer_sums(part, gathered.shape) > 0) == self.sought
        return (part is not None and bool(part.filled[0])) == self.sought

    def cell(self) -> _SearchCell:
        return _SearchCell(self.sought)

    def tally_column(
        self, cells: Mapping[int, _SearchCell], column: AnyLayout, counts: Mapping[int, int], shape: Shape
    ) -> Any:
        return per_key(
            {key: cell.found == self.sought for key, cell in cells.items()}, not self.sought, shape
        )

    @property
    def stops(self) -> bool:
        return True

    def __repr__(self) -> str:
        return "ff.any" if self.sought else "ff.all"


@dataclass(frozen=True, repr=False)
class First(Reducer):
    """The first value of the lowest record that emits, or None. Under keys, arrays masked where unseen."""

    def step(self, slot: Slot, value: Any) -> bool:
        row = (slot.position, slot.ordinal, *[sortable(column) for column in columns(value)])
        if not has_text(row):
            keep_least(slot, row, 1, slot.keys is None)
            return slot.keys is None
        keep_rows(slot, row)
        if slot.keys is None:
            keep_least(slot.child("found"), (slot.position,), 1, True)
        return slot.keys is None

    def finish(self, gathered: Gathered, layout: Layout | None) -> Any:
        layout = layout or PYTHON_FLOAT
        kept = kept_rows(gathered)
        found = no_rows(layout) if kept is None else unsorted(layout, kept[1][2:])
        if gathered.gives_columns:
            return column_for(layout, iter(found), gathered.keys)
        if not gathered.shape:
            return None if kept is None else copy.deepcopy(column_for(layout, iter(found), 1).item(0))
        seen = np.zeros(gathered.keys, bool) if kept is None else np.diff(kept[0]) > 0
        values = rebuild(layout, map(presented, column_layouts(layout), found), (int(seen.sum()),))
        seen = seen.reshape(gathered.shape)
        return _masked(map_leaves(functools.partial(_scattered, seen), values), seen)

    def tally(self) -> Tally:
        return _FirstTally()

    @property
    def stops(self) -> bool:
        return True

    def __repr__(self) -> str:
        return "ff.first"


def _scattered(seen: NDArray[np.bool_], rows: NDArray[Any]) -> NDArray[Any]:
    array = np.zeros(seen.shape + rows.shape[1:], rows.dtype)
    array[seen] = rows
    return array


def _masked(values: Any, seen: NDArray[np.bool_]) -> Any:
    def mask(array: NDArray[Any]) -> Any:
        unseen = np.zeros(array.shape, bool)
        unseen[~seen] = True
        return np.ma.MaskedArray(array, unseen)

    return map_leaves(mask, values)


class _FirstTally(Tally):
    def __init__(self) -> None:
        self.firsts: dict[int, tuple[int, Any]] = {}

    def add(self, position: int, value: Any, key: int = 0) -> bool:
        if key not in self.firsts or position < self.firsts[key][0]:
            self.firsts[key] = position, snapshot(value)
        return True

    def decided_at(self) -> int | None:
        return self.firsts[0][0] if self.firsts else None

    def merge(self, other: Self) -> None:
        for key, (position, value) in other.firsts.items():
            self.add(position, value, key)

    def result(self, shape: Shape = ()) -> Any:
        values = {key: value for key, (_, value) in self.firsts.items()}
        layout = joined_layout(values.values()) or PYTHON_FLOAT
        if not shape:
            return conform(layout, values[0]) if values else None
        zero = value_of(layout, [0] * len(column_layouts(layout)))
        stacked = stack(layout, [values.get(key, zero) for key in range(math.prod(shape))], shape)
        return _masked(stacked, per_key(dict.fromkeys(values, True), False, shape))
