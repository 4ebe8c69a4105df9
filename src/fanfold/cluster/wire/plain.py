"""The tallies of a job in plain Python, sent and split. They can hold any object, and so are pickled."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from fanfold.cluster.wire.flat import CHUNK_BYTES, Chunk
from fanfold.cluster.wire.protocol import Inbox, chunks_of_slices
from fanfold.cluster.wire.ranges import SAMPLED_KEYS, Bounds, Keys, Sample, thinned
from fanfold.devices.python import Tallied
from fanfold.devices.python.shipping import Shared
from fanfold.errors import ArgumentError
from fanfold.partials.spilling import SpillFile
from fanfold.reducers import Reducer
from fanfold.reducers.entries import EntryRun
from fanfold.reducers.hashed_tallies import HashedTally


class PlainWire:
    def __init__(self, reducer: Reducer, shared: Shared) -> None:
        """`shared` has the job's functions, classes and reducers, by which every rank knows them."""
        self.reducer = reducer
        self.shared = shared
        self.is_keyed = bool(_tables(Tallied(reducer.tally())))

    def chunks(self, partial: Tallied, limit: int = CHUNK_BYTES) -> Iterator[Chunk]:
        return chunks_of_slices(self._slices(partial), limit)

    def _slices(self, partial: Tallied) -> Iterator[tuple[str, Chunk]]:
        """The batches of its runs on disk, as they lie there, and last the tally without those runs."""
        tables = _tables(partial)
        spilled = [table.runs for table in tables]
        for number, cells in enumerate(spilled):
            for cell, runs in cells.items():
                for run in runs:
                    yield "run", self._pickled((number, cell, run._replace(batches=[])))
                    yield from (("batch", np.frombuffer(batch.load(), np.uint8)) for batch in run.batches)
        try:
            for table in tables:
                table.runs = {}
            rest = self._pickled(partial)
        finally:
            for table, cells in zip(tables, spilled, strict=True):
                table.runs = cells
        yield "tally", rest

    def _pickled(self, value: Any) -> Chunk:
        try:
            return np.frombuffer(self.shared.dumps_reply(value), np.uint8)
        except Exception as error:
            raise ArgumentError(f"what the mapper emitted cannot be sent to another rank: {error}.") from None

    def inbox(self, senders: int = 1) -> Inbox[Tallied]:
        return Inbox(_Collector(self))

    def keyed_bytes(self, partial: Tallied) -> int:
        return sum(table.size for table in _tables(partial))

    def compact(self, partial: Tallied) -> Tallied:
        return partial

    def sample(self, partial: Tallied) -> Sample:
        sample = {}
        for number, table in enumerate(_tables(partial)):
            kind, weighed = table.weighed_keys(4 * SAMPLED_KEYS)
            sample[number] = Keys(kind, thinned(weighed))
        return sample

    def split(self, partial: Tallied, bounds: Bounds, count: int) -> list[Tallied]:
        later = [Tallied(self.reducer.tally()) for _ in range(count - 1)]
        for number, (table, *others) in enumerate(zip(*map(_tables, [partial, *later]), strict=True)):
            table.share_out(bounds[number], others)
        return [partial, *later]


def _tables(partial: Tallied) -> list[HashedTally]:
    return [tally for tally in partial.tally.outermost() if isinstance(tally, HashedTally)]


class _Collector:
    def __init__(self, wire: PlainWire) -> None:
        self._wire = wire
        self._total: Tallied | None = None
        self._runs: list[tuple[int, int, EntryRun]] = []
        self._open_runs: dict[int, EntryRun] = {}  # by sender
        self._file: SpillFile | None = None

    def add(self, piece: tuple[str, Chunk], sender: int) -> None:
        kind, data = piece[0], piece[1].tobytes()
        if kind == "batch":
            self._file = self._file or SpillFile()
            self._open_runs[sender].batches.append(self._file.store(data))
        elif kind == "run":
            self._runs.append(self._wire.shared.loads_reply(data))
            self._open_runs[sender] = self._runs[-1][2]
        else:
            self.keep(self._wire.shared.loads_reply(data))

    def keep(self, partial: Tallied) -> None:
        self._total = partial if self._total is None else self._total.absorb(partial)

    def take(self) -> Tallied:
        total = self._total or Tallied(self._wire.reducer.tally())
        tables = _tables(total)
        for number, cell, run in self._runs:
            tables[number].runs.setdefault(cell, []).append(run)
        return total
