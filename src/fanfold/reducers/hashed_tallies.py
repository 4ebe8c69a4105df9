"""Hashed keys in plain Python: any that can be hashed, each with a tally of its own."""

from __future__ import annotations

import bisect
import itertools
import math
import operator
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from fanfold.errors import ArgumentError, InputError
from fanfold.partials.budget import memory_budget
from fanfold.partials.spilling import SpillFile
from fanfold.reducers.base import Reducer, Shape, Tally
from fanfold.reducers.entries import Entry, EntryRun, key_of, kind_of, merged, read, sampled, split, written
from fanfold.reducers.values import object_array, sequence
from fanfold.results import KeyedResult
from fanfold.results.building import column_of, on_disk
from fanfold.results.columns import Fields, pairs_of
from fanfold.results.mapping import as_mapping

NOT_A_PAIR = "under ff.by_key and ff.group a mapper emits (key, value) pairs: to count keys, emit (key, 1)"

_CHECKED_KEYS = 4  # whose values are tried against the laws of a user's reducer
_CHUNK = 2048  # results held as Python objects at once, from runs on disk
_SHARE = 3  # the part of the memory budget that the entries may be thought to take
_TRIFLE = 1 << 14  # bytes that are under any budget
_SAMPLING = 64  # one new key in this many is weighed
_ENTRY_BYTES = 100  # a place in a dict
_VALUE_BYTES = 110  # a kept value's position and place in a list


class HashedTally(Tally):
    def __init__(self, reducer: Reducer, finish: Callable[[Any, Any], Any] | None = None) -> None:
        """`finish(key, tally)`, if given, makes each key's value. It leaves a key out by giving None."""
        self._reducer = reducer
        self._finish = finish
        self._grows = reducer.grows
        self._checked_keys = _CHECKED_KEYS
        # These two have an item for each dense key around the hashed ones.
        self._cells: dict[int, dict[Any, Entry]] = {}
        self._runs: dict[int, list[EntryRun]] = {}
        self._entered = 0
        self._entry_bytes = 0
        self._bytes = 0  # an estimate of what is in memory
        self._limit: float = _TRIFLE

    def add(self, position: int, value: Any, key: int = 0) -> bool:
        if not isinstance(value, tuple | list) or len(value) != 2:
            raise ArgumentError(NOT_A_PAIR)
        name, item = value
        try:
            entry = self._cells[key][name]
        except (KeyError, TypeError):
            entry = None
        if entry is None:
            self._enter(self._cells.setdefault(key, {}), _plain(name), position, item)
        else:
            entry.tally.add(position, item)
            if self._grows:
                self._bytes += _VALUE_BYTES + _weight(item)
        if self._bytes > self._limit:
            self._keep_to_budget()
        return False

    def _enter(self, entries: dict[Any, Entry], key: Any, position: int, item: Any) -> None:
        try:
            entry = entries.get(key)
        except TypeError as error:
            raise ArgumentError(f"a key must be hashable ({error}): use a tuple or a frozenset") from None
        if entry is None:
            entry = entries[key] = Entry(key, (position, self._entered), self._reducer.keyed_tally())
        entry.tally.add(position, item)
        if self._entered % _SAMPLING == 0:
            self._entry_bytes = _ENTRY_BYTES + _weight(entry)
        self._entered += 1
        self._bytes += self._entry_bytes

    def _keep_to_budget(self) -> None:
        self._limit = memory_budget() // _SHARE
        if self._bytes > self._limit and not self._spill():
            self._limit = math.inf

    def _spill(self) -> bool:
        """False if some entries must stay in memory."""
        stored = (run.batches[0].file for runs in self._runs.values() for run in runs)
        file = next(filter(None, stored), None) or SpillFile()
        for cell in list(self._cells):
            if (run := written(self._cells[cell].values(), file)) is None:
                return False
            self._runs.setdefault(cell, []).append(run)
            del self._cells[cell]
        self._bytes = 0
        return True

    def merge(self, other: Self) -> None:
        for cell, runs in other._runs.items():
            self._runs.setdefault(cell, []).extend(runs)
        for cell, theirs in other._cells.items():
            entries = self._cells.setdefault(cell, {})
            shared = len(entries) + len(theirs)
            _absorb(entries, theirs.values())
            self._bytes -= (shared - len(entries)) * (0 if self._grows else other._entry_bytes)
        self._bytes += other._bytes
        if self._bytes > self._limit:
            self._keep_to_budget()

    @property
    def runs(self) -> dict[int, list[EntryRun]]:
        """What is on disk, for each dense key around the hashed ones."""
        return self._runs

    @runs.setter
    def runs(self, runs: dict[int, list[EntryRun]]) -> None:
        self._runs = runs

    @property
    def size(self) -> int:
        """Roughly its bytes, in memory and on disk."""
        runs = itertools.chain.from_iterable(self._runs.values())
        return self._bytes + sum(batch.size for run in runs for batch in run.batches)

    def weighed_keys(self, count: int) -> tuple[Hashable, list[tuple[Any, float]]]:
        """The kind of its keys, None if they may have no order; and some, with how many each stands for."""
        keys = [key for entries in self._cells.values() for key in entries]
        runs = list(itertools.chain.from_iterable(self._runs.values()))
        kinds = {*map(kind_of, keys), *(run.kind for run in runs)}
        if len(kinds) > 1 or None in kinds:
            return None, [(0, 1.0)]
        step = len(keys) // count + 1
        weighed: list[tuple[Any, float]] = [(key, step) for key in keys[::step]]
        for run in runs:
            weighed += sampled(run, count // len(runs) + 1)
        return next(iter(kinds), None), weighed

    def share_out(self, bounds: Sequence[Any], others: Sequence[HashedTally]) -> None:
        """Move the keys from each bound up to the next into one of these empty tallies."""
        if not bounds:
            return
        shares = [self, *others]
        cells, runs, self._cells, self._runs = self._cells, self._runs, {}, {}
        each_entry = self._bytes // max(sum(map(len, cells.values())), 1)
        self._bytes = 0
        for cell, entries in cells.items():
            for key, entry in entries.items():
                share = shares[bisect.bisect_right(bounds, key)]
                share._cells.setdefault(cell, {})[key] = entry
                share._bytes += each_entry
                share._entry_bytes = self._entry_bytes
        for cell, spilled in runs.items():
            for run in spilled:
                for number, cut in split(run, bounds):
                    shares[number]._runs.setdefault(cell, []).append(cut)

    def trust(self) -> None:
        self._checked_keys = 0

    def result(self, shape: Shape = ()) -> Any:
        if self._runs and not (self._spill() and all(map(_are_alike, self._runs.values()))):
            self._read_back()
        results = [self._mapping(cell) for cell in range(math.prod(shape))]
        return object_array(results, shape) if shape else results[0]

    def _read_back(self) -> None:
        while self._runs:
            cell, runs = self._runs.popitem()
            entries: dict[Any, Entry] = {}
            _absorb(entries, itertools.chain(*map(read, runs), self._cells.get(cell, {}).values()))
            self._cells[cell] = entries
        self._limit = math.inf

    def _mapping(self, cell: int) -> KeyedResult:
        if cell in self._runs:
            pairs = self._pairs(merged(self._runs[cell]))
            chunks = iter(lambda: list(itertools.islice(pairs, _CHUNK)), [])
            return as_mapping(on_disk(map(_pair_columns, itertools.chain([[]], chunks))))
        entries = list(self._cells.get(cell, {}).values())
        ordered = _sort_by_key(entries)
        if not ordered:
            entries.sort(key=operator.attrgetter("rank"))
        keys, values = _pair_columns(list(self._pairs(entries))).columns
        return KeyedResult(keys, values, ordered)

    def _pairs(self, entries: Iterable[Entry]) -> Iterator[tuple[Any, Any]]:
        for number, entry in enumerate(entries):
            if number >= self._checked_keys:
                entry.tally.trust()
            if self._finish is None:
                yield entry.key, entry.tally.result()
            elif (value := self._finish(entry.key, entry.tally)) is not None:
                yield entry.key, value


def _pair_columns(pairs: list[tuple[Any, Any]]) -> Fields:
    return pairs_of(column_of([key for key, _ in pairs]), column_of([value for _, value in pairs]))


def _absorb(entries: dict[Any, Entry], others: Iterable[Entry]) -> None:
    for entry in others:
        if (mine := entries.setdefault(entry.key, entry)) is not entry:
            mine.absorb(entry)


def _are_alike(runs: list[EntryRun]) -> bool:
    return len({run.kind for run in runs}) == 1


def _sort_by_key(entries: list[Entry]) -> bool:
    """False if some keys do not compare, as a number and a str, or have no total order, as sets."""
    try:
        entries.sort(key=key_of)
        return all(a.key < b.key for a, b in itertools.pairwise(entries))
    except TypeError:
        return False


def _weight(value: Any, depth: int = 8) -> int:
    """Roughly the bytes of a value, with what it holds in containers and tallies."""
    held: Iterable[Any] = ()
    if type(value) in (tuple, list, set, frozenset):
        held = value
    elif isinstance(value, dict):
        held = value.values()
    elif type(value) is Entry:
        held = value.key, value.rank, value.tally
    elif type(value).__module__.startswith("fanfold.reducers") and not isinstance(value, Reducer):
        held = (getattr(value, "__dict__", None),)
    return sys.getsizeof(value) + (sum([_weight(item, depth - 1) for item in held]) if depth else 0)


def _plain(key: Any) -> Any:
    """With Python's numbers and texts for NumPy's."""
    if isinstance(key, np.number | np.bool_ | np.character | np.void):
        key = key.item()
    if type(key) is tuple or (isinstance(key, tuple) and hasattr(key, "_fields")):
        return sequence(type(key), map(_plain, key))
    if isinstance(key, float) and math.isnan(key):
        raise InputError("NaN cannot be a key, as it does not equal itself")
    return key
