"""`group`: a plain Python function of each key and all its values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fanfold.compiler.types import Layout, ScalarLayout
from fanfold.errors import ArgumentError
from fanfold.partials import sorting
from fanfold.reducers.base import Gathered, Reducer, Tally
from fanfold.reducers.collection import Collect, CollectTally, collected_rows
from fanfold.reducers.hashed import Hashed
from fanfold.reducers.hashed_tallies import HashedTally
from fanfold.reducers.ranking import rank_of
from fanfold.reducers.rows import column_for
from fanfold.reducers.values import column_of as array_of_items
from fanfold.reducers.values import conform, fitted
from fanfold.results import columns
from fanfold.results.brief import cut_repr
from fanfold.results.building import column_of
from fanfold.results.mapping import KeyedResult
from fanfold.results.typed import Value
from fanfold.structs import dataclass

# How much is held as Python objects at once, unless one key has more.
_MOST_KEYS = 4096
_MOST_VALUES = 16384


@dataclass(frozen=True, repr=False)
class Grouping(Hashed):
    function: Callable[[Any, Any], Any]
    sort: bool

    def values(
        self, gathered: Gathered, layout: Layout, keys: columns.Column
    ) -> Iterator[tuple[Any, columns.Column]]:
        offsets, row = collected_rows(gathered, layout)
        if self.sort:
            order = sorting.order_of([np.repeat(np.arange(len(keys)), np.diff(offsets)), *row])
            row = [column[order] for column in row]
        form = _own_array if isinstance(layout, ScalarLayout) else columns.as_list
        groups = columns.Ragged(offsets, column_for(layout, iter(row), offsets.item(-1)), columns.as_list)
        for start, stop in _stretches(offsets):
            stretch = groups.cut(start, stop)
            whole = form(stretch.elements)
            shares = (whole[low:high] for low, high in itertools.pairwise(stretch.offsets.tolist()))
            results = list(map(self._call, keys.cut(start, stop).items(), shares))
            kept = [row for row, result in enumerate(results, start) if result is not None]
            yield np.array(kept, np.int64), column_of([result for result in results if result is not None])

    def _call(self, key: Any, values: Any) -> Any:
        try:
            return self.function(key, values)
        except Exception as error:
            error.add_note(f"in the function of ff.group, for the key {cut_repr(key)}")
            raise

    def _call_on_tally(self, key: Any, tally: CollectTally) -> Any:
        values = tally.values()
        if self.sort:
            values.sort(key=rank_of)
        if isinstance(layout := fitted(tally.layout, values), ScalarLayout):
            return self._call(key, array_of_items(layout, values))
        return self._call(key, [conform(layout, value) for value in values])

    def tally(self) -> Tally:
        return HashedTally(self.reducer, self._call_on_tally)

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", self.function)
        return f"ff.group({name}{', sort=True' if self.sort else ''})"


def group(function: Callable[[Any, Any], Value | None], sort: bool = False) -> Reducer[KeyedResult[Value]]:
    """Calls `function(key, values)` once for each key of the (key, value) pairs, and keeps what it returns.

    The values are in record order, or sorted: an array if they are numbers, else a list. Returning None
    leaves the key out.
    """
    if not callable(function):
        raise ArgumentError(
            f"ff.group takes a function of a key and its values, not {function!r}. "
            "For a reducer, use ff.by_key."
        )
    return Grouping(Collect(), function, bool(sort))


def _own_array(column: columns.Column) -> Any:
    """The function may write in it."""
    return columns.as_array(column).copy()


def _stretches(offsets: Any) -> Iterator[tuple[int, int]]:
    """Ranges that cover the keys. Of no keys, one that is empty."""
    start, count = 0, len(offsets) - 1
    while True:
        stop = min(int(offsets.searchsorted(offsets[start] + _MOST_VALUES)), start + _MOST_KEYS, count)
        yield start, stop
        if stop == count:
            return
        start = stop
