"""A job on worker processes. Each of the scheduler's threads feeds one, and replaces it if it dies."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from fanfold.devices.protocol import CancelFlag, Cancelled, RecordFailed, Span
from fanfold.devices.python import processes
from fanfold.devices.python.briefing import WAY_OUT, briefing_of
from fanfold.devices.python.exceptions import unpacked_exception
from fanfold.devices.python.plain import PythonProgram, Tallied
from fanfold.devices.python.processes import Died, Process
from fanfold.devices.python.shipping import Shared, first_unpicklable
from fanfold.devices.python.worker import Done, Failed, Feed
from fanfold.errors import ArgumentError, DeviceError
from fanfold.inputs.pieces import Placed
from fanfold.inputs.source import SideBySide, Source
from fanfold.inputs.windows import window

# A worker's tally is fetched this often, which bounds the work and the records kept in case it dies.
_KEPT_SECONDS = 1.0
_KEPT_BYTES = 1 << 25
_WORK_PER_FETCH = 20  # times as long as merging the last one took
_DEATHS_AT_ONE_PLACE = 3
_DEATHS_IN_ONE_SPAN = 32


class RemoteProgram:
    grain = 1

    def __init__(self, program: PythonProgram, workers: int) -> None:
        self.plain = program
        self.workers = workers
        self.shared = Shared()
        self.briefing = briefing_of(program, self.shared)
        self.taken: set[Process] = set()

    def open(self, cancel: CancelFlag) -> _Accumulator:
        return _Accumulator(self, cancel)

    def close(self) -> None:
        while self.taken:
            self.taken.pop().release()


class _Packed(NamedTuple):
    """A span with its records, which their input may have let go of by the time it runs again."""

    start: int
    stop: int
    parts: tuple[bytes, ...]


class _Accumulator:
    def __init__(self, program: RemoteProgram, cancel: CancelFlag) -> None:
        self._program = program
        self._cancel = cancel
        self._process: Process | None = None
        self._sent: tuple[bytes, ...] = ()  # the parts that the process still has
        self._pieces: dict[int, tuple[Placed, bytes]] = {}  # the latest of each input
        self._total: Tallied | None = None
        self._kept: list[_Packed] = []  # those whose tally is still in the process
        self._kept_bytes = 0
        self._fetch_due = time.perf_counter() + _KEPT_SECONDS

    def feed(self, span: Span) -> None:
        source = span.arguments or self._program.plain.source
        try:
            try:
                packed = self._pack(source, span.start, span.stop)
            except Exception as error:
                failure = unpicklable(source, span, error)
                if failure.position > span.start:  # one of these may fail first
                    self._run(self._pack(source, span.start, failure.position), fetch=False)
                raise failure from None
            is_due = time.perf_counter() >= self._fetch_due or self._kept_bytes > _KEPT_BYTES
            self._run(packed, fetch=is_due or self._program.plain.reducer.stops)
        except BaseException:
            self._let_go()
            raise

    def drain(self) -> Tallied:
        if self._kept:
            self._run(_Packed(self._kept[-1].stop, self._kept[-1].stop, ()), fetch=True)
        total, self._total = self._total, None
        return total or Tallied(self._program.plain.reducer.tally())

    def _pack(self, source: Source, start: int, stop: int) -> _Packed:
        dumps = self._program.shared.dumps
        parts = []
        for number, part in enumerate(source.sources if isinstance(source, SideBySide) else (source,)):
            if not isinstance(part, Placed):
                parts.append(dumps(window(part, start, stop)))
                self._kept_bytes += len(parts[-1])
                continue
            if number not in self._pieces or self._pieces[number][0] is not part:
                self._pieces[number] = part, dumps(part)
                self._kept_bytes += len(self._pieces[number][1])
            parts.append(self._pieces[number][1])
        return _Packed(start, stop, tuple(parts))

    def _run(self, packed: _Packed, *, fetch: bool) -> None:
        """If the process dies, another runs all that was lost with it."""
        waiting = [packed]
        deaths: Counter[tuple[int, int | None]] = Counter()  # by span and record
        while waiting:
            span, position = waiting[-1], None
            in_span = sum(count for (start, _), count in deaths.items() if start == span.start)
            try:
                for position in self._ask(span, announces=in_span > 0, drains=fetch or bool(deaths)):  # noqa: B007
                    pass
                waiting.pop()
            except Died as died:
                self._let_go()
                deaths[span.start, position] += 1
                if deaths[span.start, position] >= _DEATHS_AT_ONE_PLACE or in_span >= _DEATHS_IN_ONE_SPAN:
                    raise _fatal(span, None if in_span >= _DEATHS_IN_ONE_SPAN else position, died) from None
                waiting += reversed(self._kept)
                self._kept = []

    def _ask(self, span: _Packed, *, announces: bool, drains: bool) -> Iterator[int]:
        """Run a span, yielding the positions that are announced."""
        process = self._process or self._briefed()
        had = dict(enumerate(self._sent))
        parts = tuple(None if had.get(number) is part else part for number, part in enumerate(span.parts))
        process.send(Feed(span.start, span.stop, parts, announces, drains))
        self._sent = span.parts or self._sent
        while isinstance(reply := process.receive(self._cancel), int):
            yield reply
        tally = self._checked(reply).tally
        if not drains:
            self._kept.append(span)
            return
        began = time.perf_counter()
        if tally is not None:
            tallied = self._program.shared.loads_reply(tally)
            self._total = tallied if self._total is None else self._total.absorb(tallied)
        now = time.perf_counter()
        self._kept, self._kept_bytes = [], 0
        self._fetch_due = now + max(_KEPT_SECONDS, _WORK_PER_FETCH * (now - began))

    def _briefed(self) -> Process:
        if self._cancel.value:
            raise Cancelled
        briefing = self._program.briefing
        process = self._process = processes.take(briefing.versions)
        self._program.taken.add(process)
        # Nothing is sent until the process is waiting for it, since sending cannot be cancelled.
        if process.busy:
            process.receive(self._cancel)
        process.send(briefing)
        try:
            self._checked(process.receive(self._cancel))
        except (Died, Cancelled):
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise ArgumentError(f"a worker process cannot unpickle the job: {cause}. {WAY_OUT}") from error
        return process

    def _checked(self, reply: Done | Failed) -> Done:
        if isinstance(reply, Done):
            return reply
        error = unpacked_exception(reply.exception, self._program.shared)
        if reply.position is not None:
            raise RecordFailed(reply.position, error, reply.location)
        raise error.with_traceback(None)

    def _let_go(self) -> None:
        process, self._process, self._sent = self._process, None, ()
        if process is not None:
            self._program.taken.discard(process)
            process.release()


def unpicklable(source: Source, span: Span, error: Exception) -> RecordFailed:
    way_out = 'Pass plain data, or run in one process with on="python".'
    for position in range(span.start, span.stop):
        if cause := first_unpicklable([("a record", source.record(position))]):
            return RecordFailed(position, ArgumentError(f"{cause}. {way_out}"), None)
    cause = f"the input cannot be sent to another process: {error}"
    return RecordFailed(span.start, ArgumentError(f"{cause}. {way_out}"), None)


def _fatal(span: _Packed, position: int | None, died: Died) -> RecordFailed:
    if position is not None:
        message = f"record {position} ends its worker process every time ({died})."
    else:
        records = f"records {span.start} to {max(span.stop - 1, span.start)}"
        message = f"the worker process keeps dying ({died}) when it is given {records}."
    return RecordFailed(span.start if position is None else position, DeviceError(message), None)
