"""The partials of a compiled job, sent and split."""

from __future__ import annotations

import bisect
import functools
import itertools
import pickle
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fanfold import partials
from fanfold.cluster.wire.flat import CHUNK_BYTES, Chunk
from fanfold.cluster.wire.protocol import Inbox, chunks_of_slices
from fanfold.cluster.wire.ranges import SAMPLED_KEYS, Bounds, Keys, Sample, thinned
from fanfold.compiler import ir
from fanfold.devices.protocol import Partial
from fanfold.partials.fillings import Key, Ordered, Ownership, merged
from fanfold.partials.formats import Combine, Interned, Keyed, Owned, Part, Run, Runs
from fanfold.partials.keyed import Gatherer
from fanfold.partials.merging import merge_parts
from fanfold.partials.spilling import SpillFile, Stored, size_of
from fanfold.reducers import Outline


class _Block(NamedTuple):
    """Of a run on disk. It goes from one file to another without being read."""

    opens_run: bool
    first: Key
    data: Chunk


class CompiledWire:
    def __init__(self, outline: Outline, combine: Combine) -> None:
        self.outline = outline
        self.combine = combine
        self.dictionaries = {
            place: Ownership.of(outline.accumulators, outline.owners, place, combine)
            for place, accumulator in enumerate(outline.accumulators)
            if isinstance(accumulator, ir.Dictionary)
        }
        self.appends = {
            place for place, each in enumerate(outline.accumulators) if isinstance(each, ir.Append)
        }
        self.is_keyed = bool(self.dictionaries)

    def partial_of(self, parts: Mapping[int, Part]) -> Partial:
        """With these parts, and the rest empty."""
        return tuple(parts.get(place, empty) for place, empty in enumerate(self.empty))

    @functools.cached_property
    def empty(self) -> Partial:
        """A partial that has one of these very parts does not send it."""
        return partials.merge(self.outline.accumulators, (), self.combine, self.outline.owners)

    @functools.cached_property
    def outermost(self) -> dict[int, int]:
        """For each dictionary, the outermost one around it or else itself. Its keys start with that one's."""
        paths = {place: path for path, place in self.outline.numbers.items() if place in self.dictionaries}

        def encloses(outer: int, inner: int) -> bool:
            within = ("keyed", *paths[outer], "values")
            return paths[inner][: len(within)] == within

        def outermost(place: int) -> int:
            return next((outermost(outer) for outer in paths if encloses(outer, place)), place)

        return {place: outermost(place) for place in paths}

    def chunks(self, partial: Partial, limit: int = CHUNK_BYTES) -> Iterator[Chunk]:
        return chunks_of_slices(self._slices(partial, limit), limit)

    def _slices(self, partial: Partial, limit: int) -> Iterator[list[tuple[int, Any]]]:
        items: list[tuple[int, Any]] = []
        held = 0
        for place, part in enumerate(partial):
            for item in () if part is self.empty[place] else _items(part):
                size = len(item.data) if isinstance(item, _Block) else size_of(item)
                if items and held + size > limit * 3 // 4:
                    yield items
                    items, held = [], 0
                items.append((place, item))
                held += size
        yield items

    def inbox(self, senders: int = 1) -> Inbox[Partial]:
        return Inbox(_Collector(self, senders))

    def keyed_bytes(self, partial: Partial) -> int:
        parts = [part for part in partial if isinstance(part, Keyed)]
        spilled = sum(stored.size for part in parts for run in part.runs for _, stored in run)
        return spilled + sum(size_of(part.fillings) for part in parts)

    def compact(self, partial: Partial) -> Partial:
        return tuple(
            Keyed((merged(self.dictionaries[place], part.fillings),), part.runs)
            if isinstance(part, Keyed) and part.fillings
            else part
            for place, part in enumerate(partial)
        )

    def sample(self, partial: Partial) -> Sample:
        weighed: dict[int, list[tuple[Any, float]]] = {}
        for place, part in enumerate(self.compact(partial)):
            if isinstance(part, Keyed):
                outer = self.outermost[place]
                dictionary = self.dictionaries[outer].dictionary
                width = len(dictionary.types) - len(dictionary.texts)
                pairs = _weighed(self.dictionaries[place], part)
                weighed.setdefault(outer, []).extend((key[:width], size) for key, size in pairs)
        return {place: Keys(tuple, thinned(pairs)) for place, pairs in weighed.items()}

    def split(self, partial: Partial, bounds: Bounds, count: int) -> list[Partial]:
        shares = [list(partial), *(list(self.empty) for _ in range(count - 1))]
        for place, part in enumerate(self.compact(partial)):
            if isinstance(part, Keyed):
                cuts = _split(self.dictionaries[place], part, bounds[self.outermost[place]])
                for share, cut in zip(shares, cuts, strict=False):
                    share[place] = cut
        return list(map(tuple, shares))


def _items(part: Part) -> Iterator[Part | Interned | _Block]:
    match part:
        case Keyed():
            yield from (filling for filling in part.fillings if filling.count)
            for run in part.runs:
                for number, (first, stored) in enumerate(run):
                    yield _Block(not number, first, np.frombuffer(stored.load(), np.uint8))
        case Runs():
            yield from (Runs((run,)) for run in part.runs)
        case Owned():
            pass
        case _:
            yield part


def _weighed(ownership: Ownership, part: Keyed) -> Iterator[tuple[Key, int]]:
    for filling in part.fillings:
        if filling.count:
            size = size_of(filling) // SAMPLED_KEYS + 1
            yield from Ordered(ownership, filling).weighed(size)
    yield from ((first, stored.size) for run in part.runs for first, stored in run)


def _split(ownership: Ownership, part: Keyed, bounds: Sequence[Key]) -> list[Keyed]:
    """Of the runs on disk, only the blocks that straddle a bound are read."""
    fillings: list[list[Interned]] = [[] for _ in range(len(bounds) + 1)]
    runs: list[list[Run]] = [[] for _ in fillings]
    for filling in part.fillings:
        for share, _, cut in _cuts(ownership, filling, bounds):
            fillings[share].append(cut)
    for run in part.runs:
        straddling = {bisect.bisect_left(run, bound, key=itemgetter(0)) - 1 for bound in bounds}
        blocks: list[tuple[int, Key, Stored]] = []
        for number, (first, stored) in enumerate(run):
            if number not in straddling:
                blocks.append((bisect.bisect_right(bounds, first), first, stored))
                continue
            file = stored.file or SpillFile()
            for share, least, cut in _cuts(ownership, pickle.loads(stored.load()), bounds):
                blocks.append((share, least, file.store(pickle.dumps(cut, pickle.HIGHEST_PROTOCOL))))
        for share, together in itertools.groupby(blocks, itemgetter(0)):
            runs[share].append(tuple((first, stored) for _, first, stored in together))
    return [Keyed(tuple(held), tuple(spilled)) for held, spilled in zip(fillings, runs, strict=True)]


def _cuts(
    ownership: Ownership, filling: Interned, bounds: Sequence[Key]
) -> Iterator[tuple[int, Key, Interned]]:
    """For each share that has keys in an ordered filling: its number, its least key, and its keys."""
    ordered = Ordered(ownership, filling)
    rows = [0, *map(ordered.count_below, bounds), filling.count]
    for share, (start, stop) in enumerate(itertools.pairwise(rows)):
        if start < stop:
            yield share, ordered.key(start), ordered.cut(start, stop)


class _Collector:
    def __init__(self, wire: CompiledWire, senders: int) -> None:
        self._wire = wire
        accumulators, owners = wire.outline.accumulators, wire.outline.owners
        self._gatherers = {
            place: Gatherer(accumulators, owners, place, wire.combine, senders) for place in wire.dictionaries
        }
        self._runs: dict[int, list[list[tuple[Key, Stored]]]] = {place: [] for place in wire.dictionaries}
        self._open_runs: dict[int, list[tuple[Key, Stored]]] = {}  # by sender
        self._parts: dict[int, list[Part]] = {}
        self._file: SpillFile | None = None

    def add(self, piece: list[tuple[int, Any]], sender: int) -> None:
        for place, item in piece:
            if isinstance(item, _Block):
                if item.opens_run:
                    self._open_runs[sender] = []
                    self._runs[place].append(self._open_runs[sender])
                self._file = self._file or SpillFile()
                self._open_runs[sender].append((item.first, self._file.store(item.data.tobytes())))
            elif isinstance(item, Interned):
                self._gatherers[place].add(item)
            else:
                self._add_part(place, item)

    def keep(self, partial: Partial) -> None:
        for place, part in enumerate(partial):
            if isinstance(part, Keyed):
                self._runs[place] += map(list, part.runs)
                for filling in part.fillings:
                    self._gatherers[place].add(filling)
            elif not isinstance(part, Owned) and part is not self._wire.empty[place]:
                self._add_part(place, part)

    def _add_part(self, place: int, part: Part) -> None:
        parts = self._parts.setdefault(place, [])
        parts.append(part)
        if len(parts) > 1 and not isinstance(part, Runs):
            parts[:] = [self._merged(place)]

    def _merged(self, place: int) -> Part:
        return merge_parts(self._wire.outline.accumulators[place], self._parts[place], self._wire.combine)

    def take(self) -> Partial:
        partial = list(self._wire.empty)
        for place, parts in self._parts.items():
            partial[place] = parts[0] if len(parts) == 1 else self._merged(place)
        for place, gatherer in self._gatherers.items():
            held = gatherer.take()
            partial[place] = Keyed(held.fillings, (*held.runs, *map(tuple, self._runs[place])))
        return tuple(partial)
