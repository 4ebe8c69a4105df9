"""One run of a job: its inputs read, its work planned, and its stretches scheduled one after another."""

from __future__ import annotations

import functools
import linecache
import time
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from fanfold.compiler.ir import MAX_POSITIONS
from fanfold.devices.protocol import RecordFailed
from fanfold.devices.python import Python
from fanfold.devices.selection import On, select
from fanfold.errors import ArgumentError, CompileError, InputError
from fanfold.inputs.pieces import Cursor, Piece
from fanfold.inputs.reading import PiecewiseReading, read
from fanfold.inputs.source import UNKNOWN, Source
from fanfold.planning.call import Call
from fanfold.planning.plain import PlainWork
from fanfold.reducers import NoValueError
from fanfold.scheduling.moments import next_asked, next_watched
from fanfold.scheduling.piecewise import LoadFailed, PiecewiseScheduler
from fanfold.scheduling.progress import Progress
from fanfold.scheduling.report import Report
from fanfold.scheduling.scheduler import Scheduler
from fanfold.scheduling.supply import Supply

if TYPE_CHECKING:
    from fanfold.planning.compiled import CompiledWork

Until = Callable[[Any], object]


class Run:
    """Making one checks the call. Then use one of `to_end`, `watch` and `explain`, once."""

    def __init__(
        self, call: Call, inputs: Sequence[Any], on: On, until: Until | None, progress: bool | None
    ) -> None:
        self._began = time.perf_counter()
        if until is not None and not callable(until):
            raise ArgumentError(f"until must be a function of the running value, not {type(until).__name__}.")
        self._call = call
        self._until = until
        self._devices = select(on)
        self._reading = read(inputs, compiled=not isinstance(self._devices, Python))
        self._pieces = self._reading.pieces if isinstance(self._reading, PiecewiseReading) else None
        if self._pieces is None or self._pieces.total is None:
            self._progress = Progress(progress, self._reading.length)
        else:
            self._progress = Progress(progress, self._pieces.total, self._pieces.unit)
        self._supply: Supply | None = None
        self._work: CompiledWork | PlainWork | None = None  # stays None for no records of no known type
        self._scheduler: Scheduler[Any] | None = None
        self._compile_seconds = 0.0
        self._position = 0  # every record before this has run
        self._source_end = 0
        self._arguments: Any = None  # for the spans of a batch after the first
        self._stopped = False

    def to_end(self) -> Any:
        if self._reading.endless and self._until is None and not self._call.reducer.stops:
            raise InputError(
                "the input is endless, and nothing would stop this job. Give ff.trials a count, "
                "pass until=, or use Job.watch."
            )
        try:
            self._start()
            while self._has_more():
                self._advance(MAX_POSITIONS if self._until is None else next_asked(self._position))
            return self._value()
        except RecordFailed as failed:
            failure, place = failed, self._where(failed.position)
        finally:
            self._close()
        _raise(failure, place)

    def watch(self) -> Generator[Any, None, None]:
        shown = None
        try:
            self._start()
            while self._has_more():
                self._advance(next_watched(self._position))
                if shown == self._position:  # the last piece ended just where the last stretch did
                    continue
                try:
                    value = self._value()
                except NoValueError:
                    continue
                shown = self._position
                yield value
            if shown != self._position:
                yield self._value()
            return
        except RecordFailed as failed:
            failure, place = failed, self._where(failed.position)
        finally:
            self._close()
        _raise(failure, place)

    def explain(self) -> str:
        try:
            source = self._reading.first()
            if source is None:
                raise InputError("ff.batches yielded nothing, so the types of its records are not known.")
            return self._plan(source).explain()
        finally:
            self._reading.put_back()

    def report(self) -> Report:
        shares = {} if self._scheduler is None else self._scheduler.shares()
        seconds = time.perf_counter() - self._began
        return Report(self._position, seconds, self._compile_seconds, shares, self._stopped)

    def _start(self, cursor: Cursor | None = None) -> None:
        """An input in pieces is taken up at the cursor, if there is one."""
        source = self._reading.first()
        if source is None:
            return
        began = time.perf_counter()
        try:
            self._work = self._plan(source)
        except CompileError:
            # An empty list was taken for one of ints, which need not be what the mapper expects.
            if UNKNOWN in source.types:
                return
            raise
        self._compile_seconds = time.perf_counter() - began
        self._progress.start()
        if self._pieces is None:
            self._scheduler = Scheduler(self._work, self._progress.update)
            self._source_end = MAX_POSITIONS if source.length is None else source.length
        else:
            self._supply = Supply(self._pieces, self._arguments_of_piece, cursor)
            self._scheduler = PiecewiseScheduler(self._work, self._progress.update, self._supply)
            self._position, self._source_end = self._supply.start, MAX_POSITIONS

    def _arguments_of_piece(self, piece: Piece, loaded: Source, first: int) -> Any:
        assert self._work is not None and isinstance(self._reading, PiecewiseReading)
        return self._work.arguments_for(self._reading.source_of(piece, loaded, first))

    def _where(self, position: int) -> str | None:
        return (self._supply or self._reading).where(position)

    def _close(self) -> None:
        self._progress.close()
        if isinstance(self._work, PlainWork):
            self._work.close()
        if self._supply is not None:
            self._supply.close()
            self._supply = None
        if self._pieces is not None:
            self._pieces.close()

    def _plan(self, source: Source) -> CompiledWork | PlainWork:
        if isinstance(self._devices, Python):
            return PlainWork(self._call, source, self._devices)
        return _compiled_work()(self._call, source, self._devices, self._reading.length)

    def _has_more(self) -> bool:
        """Whether a record is left to run, asking for the next batch if need be."""
        if self._stopped or self._work is None:
            return False
        if self._position < self._source_end:
            return True
        source = self._reading.after(self._position)
        if source is None:
            return False
        assert source.length is not None
        self._source_end = source.length
        self._arguments = self._work.arguments_for(source)
        return True

    def _advance(self, moment: int) -> None:
        """Run up to the moment or the end of the batch, whichever is first, and see if that is enough."""
        assert self._scheduler is not None
        start, stop = self._position, min(moment, self._source_end)
        try:
            self._scheduler.advance(stop, self._arguments)
        finally:
            self._reading.check()  # a file that has shrunk is the cause, whatever the mapper made of it
        if self._supply is not None and self._scheduler.ledger.end < stop:
            stop = self._source_end = self._scheduler.ledger.end
        decided_at = self._scheduler.ledger.decided_at
        self._stopped = decided_at is not None
        self._position = stop if decided_at is None else decided_at + 1
        self._progress.update(
            self._supply.progress() if self._supply and self._supply.weighed else self._position
        )
        if self._until is not None and not self._stopped and stop == next_asked(start):
            try:
                value = self._value()
            except NoValueError:
                return
            self._stopped = bool(self._until(value))

    def _value(self) -> Any:
        if self._work is None or self._scheduler is None:
            return self._call.reducer.tally().result()
        return self._work.finish(self._scheduler.partial())


@functools.cache
def _compiled_work() -> type[CompiledWork]:
    from fanfold.planning.compiled import CompiledWork  # loads the compiler

    return CompiledWork


def _raise(failure: RecordFailed, place: str | None) -> NoReturn:
    """Raise the mapper's own exception. Call this outside any handler, or that would become its context."""
    if isinstance(failure, LoadFailed):
        raise failure.exception
    note = f"in record {failure.position}" + (f" ({place})" if place else "")
    if (location := failure.location) is not None:
        note += f", at {location.file}:{location.line} in {location.function}()"
        if text := linecache.getline(location.file, location.line).strip():
            note += f"\n    {text}"
    failure.exception.add_note(note)
    raise failure.exception
