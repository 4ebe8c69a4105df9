"""`top`."""

from __future__ import annotations

import math
from collections import defaultdict
from operator import itemgetter
from typing import Any, Self

import numpy as np

from fanfold.checks import positive_integer
from fanfold.compiler.emission import Slot
from fanfold.compiler.intrinsics import columns, static
from fanfold.compiler.types import Layout
from fanfold.errors import CompileError
from fanfold.reducers.base import Gathered, Reducer, Shape, Tally
from fanfold.reducers.ordering import is_float
from fanfold.reducers.rows import column_for, keep_rows, kept_rows, no_rows, sortable, unsorted
from fanfold.reducers.values import (
    PYTHON_FLOAT,
    AnyLayout,
    conform,
    join,
    layout_of,
    object_array,
    snapshot,
)
from fanfold.results.columns import Ragged, as_list
from fanfold.structs import dataclass

MAX_KEPT = 1 << 20
MAX_COLUMNS = 63  # the signs of zeros are the bits of one word


@dataclass(frozen=True, repr=False)
class Top(Reducer[list[Any]]):
    """A list of the k largest values, largest first. Under keys, an array of objects holds the lists."""

    k: int

    def step(self, slot: Slot, value: Any) -> bool:
        numbers = columns(value)
        if not 1 <= len(numbers) <= MAX_COLUMNS:
            raise CompileError(f"ff.top orders values of 1 to {MAX_COLUMNS} numbers or texts")
        words = []
        signs = np.int64(0)
        has_floats = False
        for place, number in enumerate(numbers):
            if is_float(number):
                # Python holds the two zeros equal, so the sign must stay out of the comparison.
                has_floats = True
                signs |= np.int64((number == 0) & np.signbit(number)) << place
                number = abs(number) if number == 0 else number
            words.append(sortable(number, True))
        # Equal rows of integers cannot be told apart; those with floats keep their order.
        row = (*words, slot.position, slot.ordinal, signs) if has_floats else tuple(words)
        keep_rows(slot, row, static(self.k), True)
        return False

    def finish(self, gathered: Gathered, layout: Layout | None) -> Any:
        layout = layout or PYTHON_FLOAT
        kept = kept_rows(gathered, self.k)
        offsets, found = np.zeros(gathered.keys + 1, np.int64), no_rows(layout)
        if kept is not None:
            offsets, found = kept[0], unsorted(layout, kept[1], descending=True)
            signs: Any = kept[1][-1]
            for place, column in enumerate(found):
                if isinstance(column, np.ndarray) and column.dtype.kind == "f":
                    column[signs >> place & 1 == 1] = -0.0
        lists = Ragged(offsets, column_for(layout, iter(found), offsets.item(-1)), as_list)
        return lists if gathered.gives_columns else _lists(lists.items(), gathered.shape)

    def tally(self) -> Tally:
        return _TopTally(self.k)

    @property
    def cells(self) -> int:
        return self.k

    def __repr__(self) -> str:
        return f"ff.top({self.k})"


def top(k: int) -> Top:
    """The k largest values as a list, largest first. Tuples order as in Python, and NaN is above all."""
    return Top(positive_integer(k, "the k of ff.top", MAX_KEPT))


def _lists(lists: list[list[Any]], shape: Shape) -> Any:
    return object_array(lists, shape) if shape else lists[0]


def rank_of(value: Any) -> tuple[Any, ...]:
    """A key that sorts any emitted values as Python sorts tuples, with NaN above all."""
    if isinstance(value, np.ndarray | np.number | np.bool_ | np.void):
        value = value.tolist()
    if isinstance(value, dict):
        value = list(value.values())
    if type(value) is list or isinstance(value, tuple):
        return 0, tuple(map(rank_of, value))
    return (1,) if isinstance(value, float) and math.isnan(value) else (0, value)


class _TopTally(Tally):
    def __init__(self, k: int) -> None:
        self.k = k
        self.layout: AnyLayout | None = None
        self.entries: defaultdict[int, list[tuple[Any, int, Any]]] = defaultdict(list)

    def add(self, position: int, value: Any, key: int = 0) -> bool:
        self.layout = join(self.layout, layout_of(value))
        entries = self.entries[key]
        entries.append((rank_of(value), position, snapshot(value)))
        if len(entries) > 2 * self.k + 16:
            self._prune(entries)
        return False

    def _prune(self, entries: list[tuple[Any, int, Any]]) -> None:
        entries.sort(key=itemgetter(1))
        entries.sort(key=itemgetter(0), reverse=True)
        del entries[self.k :]

    def merge(self, other: Self) -> None:
        self.layout = join(self.layout, other.layout)
        for key, entries in other.entries.items():
            self.entries[key] += entries
            self._prune(self.entries[key])

    def result(self, shape: Shape = ()) -> Any:
        lists: list[list[Any]] = [[] for _ in range(math.prod(shape))]
        for key, entries in self.entries.items():
            self._prune(entries)
            lists[key] = [conform(self.layout, value) for *_, value in entries]
        return _lists(lists, shape)
