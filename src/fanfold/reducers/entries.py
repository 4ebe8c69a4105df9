"""The keys of a job in plain Python, each with its tally, and sorted runs of those on disk."""

from __future__ import annotations

import bisect
import datetime
import functools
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
_SAMPLED_BATCHES = 32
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
    kind: Hashable
    batches: list[Stored]
    reducers: dict[int, Reducer]  # these stay in memory, as they may hold functions that do not pickle


def written(entries: Collection[Entry], file: SpillFile) -> EntryRun | None:
    """None if the keys may have no order, or something does not pickle."""
    kinds = {kind_of(entry.key) for entry in entries}
    if len(kinds) != 1 or None in kinds:
        return None
    run = EntryRun(kinds.pop(), [], {})
    ordered, size = sorted(entries, key=key_of), len(entries) // _BATCHES + 1
    for start in range(0, len(ordered), size):
        try:
            _append(run, ordered[start : start + size], file)
        except (pickle.PicklingError, TypeError, AttributeError):
            return None
    return run


def _append(run: EntryRun, entries: list[Entry], file: SpillFile) -> None:
    buffer = io.BytesIO()
    _Pickler(buffer, run.reducers).dump(entries)
    run.batches.append(file.store(buffer.getvalue()))


def read(run: EntryRun) -> Iterator[Entry]:
    for batch in run.batches:
        yield from _loaded(run, batch)


def _loaded(run: EntryRun, batch: Stored) -> list[Entry]:
    entries: list[Entry] = _Unpickler(io.BytesIO(batch.load()), run.reducers).load()
    return entries


def sampled(run: EntryRun, count: int) -> list[tuple[Any, float]]:
    """Up to `count` keys, evenly spaced, each with roughly how many there are from it to the next."""
    step = len(run.batches) // min(count, _SAMPLED_BATCHES) + 1
    batches = (_loaded(run, batch) for batch in run.batches[::step])
    return [(entries[0].key, len(entries) * step) for entries in batches]


def split(run: EntryRun, bounds: Sequence[Any]) -> Iterator[tuple[int, EntryRun]]:
    """Its keys in the ranges between the bounds, for each range that has any, with that range's number."""
    cuts: dict[int, EntryRun] = {}

    def cut(number: int) -> EntryRun:
        return cuts.setdefault(number, EntryRun(run.kind, [], dict(run.reducers)))

    def range_of(entry: Entry) -> int:
        return bisect.bisect_right(bounds, entry.key)

    @functools.cache
    def first_range(place: int) -> int:
        return range_of(_loaded(run, run.batches[place])[0])

    start, count = 0, len(run.batches)
    while start < count:
        # Of the batches that start in one range, only the last can reach into others.
        stop = bisect.bisect_right(range(count), first_range(start), start, key=first_range)
        cut(first_range(start)).batches.extend(run.batches[start : stop - 1])
        last = run.batches[stop - 1]
        for number, entries in itertools.groupby(_loaded(run, last), range_of):
            _append(cut(number), list(entries), last.file or SpillFile())
        start = stop
    yield from cuts.items()


def merged(runs: Sequence[EntryRun]) -> Iterator[Entry]:
    """Each key's one entry, in key order, from runs of one kind."""
    for _, entries in itertools.groupby(heapq.merge(*map(read, runs), key=key_of), key_of):
        first = next(entries)
        for entry in entries:  # noqa: B031
            first.absorb(entry)
        yield first


def kind_of(key: Any) -> Hashable:
    """Keys of one kind have a total order. None for those that may have none."""
    if not isinstance(key, tuple):
        return _KINDS.get(type(key))
    kinds = tuple(map(kind_of, key))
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
