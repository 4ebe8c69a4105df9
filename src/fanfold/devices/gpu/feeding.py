"""Feeds spans to a GPU, a launch at a time, and makes sense of how each ended."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fanfold.devices.gpu.codegen.status import NEVER, WORKER_BITS, Word
from fanfold.devices.gpu.codegen.storage import Home
from fanfold.devices.gpu.drivers.protocol import Function, OutOfDeviceMemory
from fanfold.devices.gpu.runtime.arguments import Chunk
from fanfold.devices.gpu.runtime.memory import Buffer
from fanfold.devices.gpu.runtime.streams import Argument
from fanfold.devices.gpu.runtime.windows import Window
from fanfold.devices.gpu.scratch import TextScratch
from fanfold.devices.gpu.sizing import scratch_budget
from fanfold.devices.gpu.tallies import Launch
from fanfold.devices.protocol import CancelFlag, Cancelled, Partial, RecordFailed, Span
from fanfold.errors import DeviceError
from fanfold.partials.formats import Owned

if TYPE_CHECKING:
    from fanfold.devices.gpu.program import GpuProgram

# How many times a record may ask whether to go on before it is given up, so that lower ones get their turn.
# If none of those ends the job, the launch is tried again with more. Most slow loops do end.
_FIRST_PATIENCE = 4
_BACKOFF = 8
_ENDLESS_PATIENCE = (1 << 32) - 1


@dataclass(frozen=True)
class _Outcome:
    """A launch's status. Positions count from its start, and are NEVER for what did not happen."""

    words: Sequence[int]

    @property
    def failed(self) -> int:
        return NEVER if self.words[Word.FAILED] == NEVER else self.words[Word.FAILED] >> WORKER_BITS

    @property
    def stopped(self) -> int:
        return max(self.words[Word.STOPS :], default=NEVER)

    @property
    def is_full(self) -> bool:
        return self.words[Word.OUT_OF_ROOM] != NEVER

    @property
    def stands(self) -> bool:
        """Whether every record that matters ran to its end, or to its failure."""
        return not (self.is_full or self.matters(Word.STALLED) or self.matters(Word.CRAMPED))

    def matters(self, word: Word) -> bool:
        """Whether a sequential loop would have come to the record that was given up for this reason."""
        return self.words[word] != NEVER and self.words[word] <= min(self.failed, self.stopped)


class GpuAccumulator:
    def __init__(self, program: GpuProgram, cancel: CancelFlag) -> None:
        self._program, self._cancel = program, cancel
        self._context, self._blueprint = context, blueprint = program.context, program.blueprint
        self._stream = context.stream(cancel)
        groups, shape = program.sizes.groups, blueprint.shape
        self._tallies = [
            sink.open(context, self._stream, groups, shape, program.combine_at, program.gatherer)
            for sink in blueprint.sinks
        ]
        self._scratch = TextScratch(blueprint, scratch_budget(context))
        self._may_undo = (
            blueprint.may_stall
            or self._scratch.may_run_out
            or any(tally.may_run_out for tally in self._tallies)
        )
        self._has_status = bool(
            self._may_undo or blueprint.polls or blueprint.stops or blueprint.reports.checks
        )
        self._status = context.allocate(8 * (Word.STOPS + blueprint.stops))
        self._tables = self._sent(blueprint.storage.table_bytes) if blueprint.storage.tables else self._status
        self._reports = self._status
        self._patience = _FIRST_PATIENCE
        self._stopped: set[int] = set()  # the status words of the accumulators that have a row in this span

    def feed(self, span: Span) -> None:
        program = self._program
        if span.stop > program.position_limit:
            raise DeviceError(
                f"a span reaches position {span.stop:,}, but its plan has {program.plan.positions:,}"
            )
        self._stopped.clear()
        with contextlib.closing(
            program.courier.chunks(span, self._stream, self._blueprint.shape.tile)
        ) as chunks:
            any(map(self._feed_chunk, chunks))

    def _feed_chunk(self, chunk: Chunk) -> bool:
        """Whether the accumulators have all stopped."""
        function, inputs, start = self._program.function(chunk.arguments), self._inputs(chunk), chunk.start
        while start < chunk.stop:
            start = self._advance(function, inputs, start, chunk.stop)
            if self._stopped and len(self._stopped) == self._blueprint.stops:
                return True
        return False

    def drain(self) -> Partial:
        parts = {place: part for tally in self._tallies for place, part in tally.drain().items()}
        return tuple(parts.get(place, Owned()) for place in range(len(self._blueprint.kernel.accumulators)))

    def _inputs(self, chunk: Chunk) -> list[Argument]:
        windows = [each for each in chunk.arguments if isinstance(each, Window)]
        packed = self._blueprint.uniforms.pack(chunk.arguments, [window.origin for window in windows])
        uniforms = packed if self._blueprint.uniforms_by_value else self._sent(packed)
        return [uniforms, *(window.buffer for window in windows)]

    def _sent(self, data: bytes) -> Buffer:
        buffer: Buffer = self._context.allocate(len(data))
        self._stream.write(buffer, np.frombuffer(data, np.uint8))
        return buffer

    def _advance(self, function: Function, inputs: Sequence[Argument], start: int, stop: int) -> int:
        """Runs one launch from `start`, as often as it takes. Gives the position that it got to."""
        sizes, most = self._program.sizes, stop - start
        while True:
            if self._cancel.value:
                raise Cancelled
            began = time.perf_counter()
            launch, outcome = self._try(function, inputs, self._cut(start, stop, most))
            if outcome.words[Word.CANCELLED] != NEVER:
                raise Cancelled
            if outcome.stands:
                break
            most = self._undo(launch, outcome)
        if outcome.failed <= outcome.stopped and outcome.failed != NEVER:
            raise self._failure(start + outcome.failed, outcome.words[Word.FAILED] % (1 << WORKER_BITS))
        for tally in self._tallies:
            tally.after(launch)
        sizes.measure(launch.stop - start, time.perf_counter() - began)
        if launch.groups < min(sizes.groups, len(launch.tiles)) or launch.stop - start < launch.shape.tile:
            self._scratch.relax()
        self._stopped.update(
            word for word in range(Word.STOPS, len(outcome.words)) if outcome.words[word] != NEVER
        )
        return launch.stop

    def _undo(self, launch: Launch, outcome: _Outcome) -> int:
        """Removes the launch's effects and its obstacles. Gives the most positions that the next may have."""
        for tally in self._tallies:
            tally.restore()
        if outcome.matters(Word.STALLED):
            self._patience = min(self._patience * _BACKOFF, _ENDLESS_PATIENCE)
        if outcome.matters(Word.CRAMPED):
            self._scratch.grow(NEVER - outcome.words[Word.NEEDED])
        count = launch.stop - launch.start
        if not outcome.is_full or sum(tally.make_room(count == 1) for tally in self._tallies):
            return count
        if count == 1:
            raise OutOfDeviceMemory(
                f'{self._context.name} has no room for all that record {launch.start:,} emits. Use on="cpu".'
            )
        return count // 2

    def _cut(self, start: int, stop: int, most: int) -> Launch:
        sizes, shape = self._program.sizes, self._blueprint.shape
        limits = (tally.most_positions() for tally in self._tallies)
        end = start + min(most, sizes.positions(), *filter(None, limits))
        if end < stop and end - end % shape.tile > start:
            end -= end % shape.tile
        tiles = Launch(start, end, 0, shape).tiles
        return Launch(start, end, min(sizes.groups, len(tiles)), shape)

    def _try(self, function: Function, inputs: Sequence[Argument], launch: Launch) -> tuple[Launch, _Outcome]:
        blueprint, stream = self._blueprint, self._stream
        launch, first_worker, text_bytes = self._scratch.fitted(launch)
        for tally in self._tallies:
            tally.before(launch)
            if self._may_undo:
                tally.save()
        if self._has_status:
            stream.fill(self._status, np.uint64(NEVER))
            for word in self._stopped:
                stream.fill(self._status, np.uint64(0), 8 * word, 8)
        workers = launch.groups * launch.shape.threads
        self._reports = self._temporary(
            workers * 8 * blueprint.reports.words * bool(blueprint.reports.checks)
        )
        arguments: list[Argument] = [
            np.int64(launch.start),
            np.int64(launch.stop),
            np.uint32(self._patience),
            np.uint32(first_worker),
            np.int64(self._scratch.room),
            self._status,
            stream.cancel_word,
            self._reports,
            self._tables,
            self._temporary(workers * blueprint.storage.bytes_at(Home.INTERLEAVED)),
            self._temporary(text_bytes),
            *inputs,
            *(argument for tally in self._tallies for argument in tally.arguments(launch)),
        ]
        stream.launch(function, launch.groups, launch.shape.threads, arguments)
        self._fetch_ahead(launch)
        if self._has_status:
            return launch, _Outcome(stream.read(self._status, np.uint64).tolist())
        stream.finish()
        return launch, _Outcome([NEVER] * Word.STOPS)

    def _fetch_ahead(self, launch: Launch) -> None:
        """A long job reads only what it turns out to need."""

    def _temporary(self, size: int) -> Buffer:
        """A kernel does not touch a buffer for which it has no need, so any will do."""
        return self._context.allocate(size) if size else self._status

    def _failure(self, position: int, worker: int) -> RecordFailed:
        reports = self._blueprint.reports
        report = self._stream.read(self._reports, np.uint64, reports.words, 8 * reports.words * worker)
        return RecordFailed(position, *reports.read(report))
