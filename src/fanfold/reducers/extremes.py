"""`min`, `max`, `argmin` and `argmax`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.emission import Slot, keep_least
from fanfold.compiler.intrinsics import columns, static
from fanfold.compiler.types import Layout, ScalarLayout, Type
from fanfold.partials.formats import Rows
from fanfold.reducers.base import Gathered, Shape
from fanfold.reducers.columnwise import Columnwise
from fanfold.reducers.ordering import numbers_of, python_number_of, word_of
from fanfold.reducers.rows import column_for, keep_rows, kept_rows, no_rows, sortable, unsorted
from fanfold.reducers.values import OBJECT, AnyLayout, fitted, object_array, per_key, presented, scalar
from fanfold.results.columns import Numbers
from fanfold.structs import dataclass


class ExtremeCell:
    """The least or greatest of any objects that compare, with the lowest position that has it."""

    def __init__(self, greatest: bool) -> None:
        self.greatest = greatest
        self.position = -1
        self.item: Any = None

    def add(self, position: int, item: Any) -> bool:
        if isinstance(item, np.number | np.bool_):
            item = item.item()
        if self.position < 0 or self._beats(item, self.item):
            self.position, self.item = position, item
        elif position < self.position and not self._beats(self.item, item):
            self.position, self.item = position, item
        return False

    def _beats(self, item: Any, rival: Any) -> bool:
        if item != item or rival != rival:
            return bool(rival == rival)
        if item == rival == 0:
            item, rival = math.copysign(1, item), math.copysign(1, rival)
        return bool(rival < item if self.greatest else item < rival)

    def merge(self, other: Self) -> None:
        self.add(other.position, other.item)


def least_rows(part: Rows | None, keys: int, words: int) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Each key's one row, and whether it has one."""
    if part is None or not part.rows.shape[1]:
        return np.zeros((keys, words), np.int64), np.zeros(keys, bool)
    return part.rows[:, 0], part.filled > 0


@dataclass(frozen=True, repr=False)
class Extreme(Columnwise):
    """The least or the greatest value. A NaN beats all, and -0.0 is below 0.0."""

    greatest: bool
    has_identity: ClassVar[bool] = False

    def step_column(self, slot: Slot, number: Any) -> bool:
        keep_least(slot, (word_of(number, static(self.greatest)),))
        return False

    def step_object(self, slot: Slot, value: Any) -> bool:
        greatest = static(self.greatest)
        keep_rows(slot, tuple([sortable(column, greatest) for column in columns(value)]), 1, greatest)
        return False

    def is_empty(self, gathered: Gathered, count: Any) -> bool:
        part = gathered.part()
        return kept_rows(gathered) is None if part is None else not part.filled[0]

    def _finish_objects(self, gathered: Gathered, layout: Layout) -> Any:
        offsets, row = kept_rows(gathered) or (np.zeros(gathered.keys + 1, np.int64), no_rows(layout))
        found = column_for(layout, iter(unsorted(layout, row, self.greatest)), offsets.item(-1))
        if gathered.gives_columns or not gathered.shape:
            return found if gathered.shape else found.item(0)
        objects = np.full(gathered.keys, None)
        objects[np.diff(offsets) > 0] = found.items()
        return objects.reshape(gathered.shape)

    def finish_column(self, gathered: Gathered, column: Layout, count: Any) -> Any:
        if not isinstance(column, ScalarLayout):
            return self._finish_objects(gathered, column)
        if not gathered.shape:
            number = python_number_of(gathered.part().rows.item(0), column.type, self.greatest)
            return number if column.weak else column.type.dtype.type(number)
        rows, seen = least_rows(gathered.part(), gathered.keys, 1)
        numbers = numbers_of(rows[:, 0], column.type, self.greatest)
        numbers[~seen] = 0
        numbers = presented(column, numbers)
        numbers[~seen] = self._unseen(Type(numbers.dtype.name))
        return Numbers(numbers, column.weak) if gathered.gives_columns else numbers.reshape(gathered.shape)

    def _unseen(self, type: Type) -> Any:
        """The value of its type that every other beats."""
        low, high = (-math.inf, math.inf) if type.is_float else (type.low, type.high)
        return type.dtype.type(low if self.greatest else high)

    def cell(self) -> ExtremeCell:
        return ExtremeCell(self.greatest)

    def tally_column(
        self, cells: Mapping[int, ExtremeCell], column: AnyLayout, counts: Mapping[int, int], shape: Shape
    ) -> Any:
        items = {key: scalar(column, cell.item) for key, cell in cells.items()}
        if not shape:
            return items[0]
        column = fitted(column, items.values())
        if column is OBJECT:
            return object_array([items.get(key) for key in range(math.prod(shape))], shape)
        numbers = {key: column.type.dtype.type(item) for key, item in items.items()}
        return per_key(numbers, self._unseen(column.type), shape)

    def __repr__(self) -> str:
        return "ff.max" if self.greatest else "ff.min"


@dataclass(frozen=True, repr=False)
class ArgExtreme(Extreme):
    """The number of the lowest record that emitted the least or the greatest value."""

    def step_column(self, slot: Slot, number: Any) -> bool:
        keep_least(slot, (word_of(number, static(self.greatest)), slot.position))
        return False

    def step_object(self, slot: Slot, value: Any) -> bool:
        greatest = static(self.greatest)
        keep_rows(
            slot, (*[sortable(column, greatest) for column in columns(value)], slot.position), 1, greatest
        )
        return False

    def finish_column(self, gathered: Gathered, column: Layout, count: Any) -> Any:
        if not gathered.shape and isinstance(column, ScalarLayout):
            return gathered.part().rows.item(1)
        positions = np.full(gathered.keys, -1)
        if kept := kept_rows(gathered):
            positions[np.diff(kept[0]) > 0] = kept[1][-1]
        return positions.reshape(gathered.shape) if gathered.shape else positions.item()

    def tally_column(
        self, cells: Mapping[int, ExtremeCell], column: AnyLayout, counts: Mapping[int, int], shape: Shape
    ) -> Any:
        return per_key({key: cell.position for key, cell in cells.items()}, -1, shape)

    def __repr__(self) -> str:
        return "ff.argmax" if self.greatest else "ff.argmin"


MIN = Extreme(greatest=False)
MAX = Extreme(greatest=True)
