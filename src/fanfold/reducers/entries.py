"""The keys of a job in plain Python, each with its tally, and sorted runs of those on disk."""

from __future__ import annotations

import datetime
import heapq
import io
import itertools
import operator
import pickle
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from fanfold.partials.spilling import SpillFile, Stored
from fanfold.reducers.base import Reducer, Tally

_BATCHES = 256  # in a run; merging holds one of each run
_KINDS = {int: int, bool: int, float: int, str: str, bytes: bytes, datetime.date: datetime.date}

key_of = operator.attrgetter("key")


class Entry:
    __slots__ = ("key", "rank", "tally")

    def __init__(self, key: Any, rank: tuple[int, int], tally: Tally) -> None:
        self.key = key  # of those that are equal, such as 1 and 1.0, the first emitted
        self.rank = rank  # sorts keys by when they were first emitted
        self.tally = tally

    def __reduce__(self) -> tuple[Any, ...]:
        return Entry, (self.key, self.rank, self.tally)

    def absorb(self, other: Entry) -> None:
        self.tally.merge(other.tally)
        if other.rank < self.rank:
            self.key, self.rank = other.key, other.rank


class EntryRun(NamedTuple):
    kind: Hashable  # keys of one kind have a total order
    batches: list[Stored]
    reducers: dict[int, Reducer]  # these stay in memory, as they may hold functions that do not pickle


def written(entries: Collection[Entry], file: SpillFile) -> EntryRun | None:
    """None if the keys may have no order, or something does not pickle."""
    kinds = {_kind_of(entry.key) for entry in entries}
    if len(kinds) != 1 or None in kinds:
        return None
    run = EntryRun(kinds.pop(), [], {})
    ordered, size = sorted(entries, key=key_of), len(entries) // _BATCHES + 1
    for start in range(0, len(ordered), size):
        buffer = io.BytesIO()
        try:
            _Pickler(buffer, run.reducers).dump(ordered[start : start + size])
        except (pickle.PicklingError, TypeError, AttributeError):
            return None
        run.batches.append(file.store(buffer.getvalue()))
    return run


def read(run: EntryRun) -> Iterator[Entry]:
    for batch in run.batches:
        yield from _Unpickler(io.BytesIO(batch.load()), run.reducers).load()


def merged(runs: Sequence[EntryRun]) -> Iterator[Entry]:
    """Each key's one entry, in key order, from runs of one kind."""
    for _, entries in itertools.groupby(heapq.merge(*map(read, runs), key=key_of), key_of):
        first = next(entries)
        for entry in entries:  # noqa: B031
            first.absorb(entry)
        yield first


def _kind_of(key: Any) -> Hashable:
    if not isinstance(key, tuple):
        return _KINDS.get(type(key))
    kinds = tuple(map(_kind_of, key))
    return None if None in kinds else kinds


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, reducers: dict[int, Reducer]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._reducers = reducers

    def persistent_id(self, value: Any) -> int | None:
        if Reducer not in type(value).__mro__:  # several times quicker than isinstance, for an ABC
            return None
        self._reducers[id(value)] = value
        return id(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, reducers: dict[int, Reducer]) -> None:
        super().__init__(file)
        self._reducers = reducers

    def persistent_load(self, number: int) -> Reducer:
        return self._reducers[number]
