"""`by_key` with keys that are not known in advance."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from fanfold.compiler.emission import Slot
from fanfold.compiler.intrinsics import StandIn, columns, static
from fanfold.compiler.types import Layout, ScalarLayout, TupleLayout
from fanfold.errors import CompileError
from fanfold.partials import sorting
from fanfold.partials.spilling import release
from fanfold.partials.texts import Integers
from fanfold.reducers.base import MAX_CELLS, Gathered, Reducer, Tally
from fanfold.reducers.hashed_tallies import NOT_A_PAIR, HashedTally
from fanfold.reducers.interning import Interning, cells_around, interned_slot
from fanfold.reducers.rows import column_for
from fanfold.reducers.values import UNROLLED_ELEMENTS, object_array
from fanfold.results.building import column_of, concatenated, on_disk
from fanfold.results.columns import Column, Constant, Fields, Numbers, Objects, Ragged, pairs_of
from fanfold.results.mapping import as_mapping
from fanfold.structs import dataclass

_CAPACITY = 1 << 21

_FLOAT_KEY = "a float cannot be a key in a compiled job: make an integer of it, as with round(100 * x)"
_NOT_A_KEY = "a key must be an integer, a bool, bytes, a str, a date, or a tuple of one or more of those"


@dataclass(frozen=True, repr=False)
class Hashed(Reducer):
    """A reducer for each key that is emitted. Its result is a KeyedResult."""

    reducer: Reducer

    def step(self, slot: Slot, value: Any) -> bool:
        if not isinstance(value, (tuple, list)) or len(value) != 2:
            raise CompileError(NOT_A_PAIR)
        key, item = value
        _check_key(key)
        cells = static(self.reducer.cells) * _most_elements(item)
        self.reducer.step(interned_slot(slot, columns(key), max(min(_CAPACITY, MAX_CELLS // cells), 1)), item)
        return False

    def finish(self, gathered: Gathered, layout: Layout | None) -> Any:
        # Under other hashed keys this is asked once for each block of those, and the work is done only once.
        finished = {} if gathered.block is None else gathered.block.nested
        if gathered.path not in finished:
            finished[gathered.path] = self._whole(gathered, layout)
        outer, pairs = finished[gathered.path].columns
        if not gathered.shape:
            return as_mapping(pairs)
        first = 0 if gathered.block is None else gathered.block.first * cells_around(gathered)
        bounds = outer.data.searchsorted(np.arange(first, first + gathered.keys + 1))
        release((outer, pairs))
        mappings = Ragged(bounds - bounds[0], pairs.cut(bounds.item(0), bounds.item(-1)), as_mapping)
        return mappings if gathered.gives_columns else object_array(mappings.items(), gathered.shape)

    def _whole(self, gathered: Gathered, layout: Layout | None) -> Column:
        """For each key in order: the number of the key around it, if any, and its (key, value) pair."""
        interning = Interning.at(gathered)
        if interning is None:
            return pairs_of(column_of([]), pairs_of(column_of([]), column_of([])))
        assert isinstance(layout, TupleLayout)
        blocks = self._blocks(interning, gathered, _plain(layout.items[0]), layout.items[1])
        whole: Column = on_disk(blocks) if interning.is_spilled else concatenated(list(blocks))
        return whole

    def _blocks(self, interning: Interning, around: Gathered, key: Layout, item: Layout) -> Iterator[Column]:
        outer = _OuterKeys(around)
        for row, gathered in interning.blocks():
            numbers = outer.numbers(row) if around.shape else None
            own = row[outer.width :]
            for kept, values in self.values(gathered, item, column_for(key, iter(own), gathered.keys)):
                pairs = pairs_of(column_for(key, (each[kept] for each in own), len(values)), values)
                beside = Constant(None, len(pairs)) if numbers is None else Numbers(numbers[kept], weak=True)
                yield pairs_of(beside, pairs)

    def values(self, gathered: Gathered, layout: Layout, keys: Column) -> Iterator[tuple[Any, Column]]:
        """Once or more, in order: which of a block's keys are in the result, and their values."""
        yield slice(None), _as_column(self.reducer.finish(gathered, layout), gathered.keys)

    def tally(self) -> Tally:
        return HashedTally(self.reducer)

    @property
    def grows(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"ff.by_key({self.reducer!r})"


def _check_key(key: Any) -> None:
    """Kernel language."""
    if isinstance(key, tuple) and len(key) > 0:
        for item in key:
            _check_key(item)
    elif isinstance(key, (float, np.floating)):
        raise CompileError(_FLOAT_KEY)
    elif not isinstance(key, (int, np.integer, np.bool_, StandIn)):
        raise CompileError(_NOT_A_KEY)


def _most_elements(value: Any) -> int:
    """Kernel language: the cells that a value's largest array takes, if reduced element by element."""
    if isinstance(value, np.ndarray):
        size: int = static(value.size)
        return size if size > UNROLLED_ELEMENTS else 1
    most = 1
    if isinstance(value, (tuple, list, dict)):
        for item in tuple(value.values()) if isinstance(value, dict) else tuple(value):
            most = max(most, _most_elements(item))
    return most


def _plain(layout: Layout) -> Layout:
    """Integer keys come back as Python's."""
    match layout:
        case ScalarLayout():
            return ScalarLayout(layout.type, weak=True)
        case TupleLayout():
            return dataclasses.replace(layout, items=tuple(map(_plain, layout.items)))
    return layout


def _as_column(result: Any, count: int) -> Column:
    """What a reducer finishes for a block of keys. A bare array of one axis holds Python's numbers."""
    match result:
        case Column():
            return result
        case np.ndarray() if type(result) is np.ndarray and result.dtype != object:
            return Numbers(np.ascontiguousarray(result), weak=result.ndim == 1)
        case np.ndarray():
            return Objects(list(result))
        case dict():
            return Fields(
                tuple(_as_column(item, count) for item in result.values()), dict, tuple(result), count
            )
    return Fields(tuple(_as_column(item, count) for item in result), type(result), None, count)


class _OuterKeys:
    """Numbers the keys around a dictionary, from the columns that `interned_slot` put first in its rows.

    Every hashed key around it is in at least one row, so counting the distinct ones finds their numbers.
    """

    def __init__(self, around: Gathered) -> None:
        self._hashed = 0 if around.block is None else around.block.width
        self._cells = cells_around(around)
        self.width = self._hashed + (self._cells > 1)
        self._last: list[Any] | None = None
        self._count = 0

    def numbers(self, row: list[Any]) -> Integers:
        """Of each key in the next block."""
        numbers = np.zeros(len(row[0]), np.int64)
        if self._hashed and len(numbers):
            prefix = row[: self._hashed]
            first, last = ([column.item(place) for column in prefix] for place in (0, len(numbers) - 1))
            numbers = sorting.distinct(prefix)[1] + (self._count - (first == self._last))
            self._last, self._count = last, numbers.item(-1) + 1
        return numbers * self._cells + row[self._hashed] if self._cells > 1 else numbers
