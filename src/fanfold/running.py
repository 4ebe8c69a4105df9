"""One run of a job: its inputs read, its work planned, and its stretches scheduled one after another."""

from __future__ import annotations

import functools
import linecache
import os
import time
import weakref
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from fanfold.compiler.ir import MAX_POSITIONS
from fanfold.devices.protocol import Device, RecordFailed
from fanfold.devices.python import Python
from fanfold.devices.selection import On, select
from fanfold.errors import ArgumentError, CompileError, InputError
from fanfold.float_mode import in_default_mode
from fanfold.inputs.pieces import Cursor, Piece
from fanfold.inputs.reading import PiecewiseReading, Reading, read
from fanfold.inputs.source import UNKNOWN, Source
from fanfold.planning.call import Call
from fanfold.planning.plain import PlainWork
from fanfold.reducers import NoValueError
from fanfold.scheduling.ledger import Ledger
from fanfold.scheduling.moments import next_asked, next_watched
from fanfold.scheduling.piecewise import LoadFailed, PiecewiseScheduler
from fanfold.scheduling.progress import Progress
from fanfold.scheduling.report import DeviceReport, Report
from fanfold.scheduling.scheduler import Scheduler
from fanfold.scheduling.supply import Supply
from fanfold.scheduling.timeline import Timeline
from fanfold.scheduling.work import Work

if TYPE_CHECKING:
    from fanfold.checkpoints.checkpoint import Checkpoint
    from fanfold.planning.compiled import CompiledWork

Until = Callable[[Any], object]
Path = str | os.PathLike[str]


class Stretches(Protocol):
    """What runs a job's stretches: a Scheduler on this machine, or its like for a cluster."""

    @property
    def ledger(self) -> Ledger[Any]: ...

    def advance(self, stop: int, arguments: Any = None) -> None: ...

    def resume(self, position: int, partial: Any) -> None: ...

    def cut_short(self) -> None: ...

    def partial(self) -> Any: ...

    def devices(self) -> dict[str, DeviceReport]: ...

    def timeline(self, began: float, compile_seconds: float, seconds: float) -> Timeline: ...


class Runnable(Protocol):
    def to_end(self) -> Any: ...

    def watch(self) -> Generator[Any, None, None]: ...

    def explain(self) -> str: ...

    def report(self) -> Report: ...


class Run:
    """Making one checks the call. Then use one of `to_end`, `watch` and `explain`, once."""

    def __init__(
        self,
        call: Call,
        inputs: Sequence[Any],
        on: On,
        until: Until | None,
        progress: bool | None,
        checkpoint: Path | None,
    ) -> None:
        self._began = time.perf_counter()
        if until is not None and not callable(until):
            raise ArgumentError(f"until must be a function of the running value, not {type(until).__name__}.")
        self._call = call
        self._until = until
        self._devices = self._select(on)
        self._checkpoint = None if checkpoint is None else _new_checkpoint(checkpoint, inputs)
        self._reading = self._read(inputs, compiled=not isinstance(self._devices, Python))
        self._pieces = self._reading.pieces if isinstance(self._reading, PiecewiseReading) else None
        if self._pieces is None or self._pieces.total is None:
            self._progress = Progress(progress, self._reading.length)
        else:
            self._progress = Progress(progress, self._pieces.total, self._pieces.unit)
        self._supply: Supply | None = None
        self._work: CompiledWork | PlainWork | None = None  # stays None for no records of no known type
        self._scheduler: Stretches | None = None
        self._compile_seconds = 0.0
        self._position = 0  # every record before this has run
        self._resumed = 0
        self._source_end = 0
        self._arguments: Any = None  # for the spans of a batch after the first
        self._stopped = False
        self.failed_at: int | None = None  # the record whose exception `to_end` raised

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
            return self._final_value()
        except RecordFailed as failed:
            failure, place, self.failed_at = failed, self._where(failed.position), failed.position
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
                yield self._final_value()
            elif self._checkpoint is not None:
                self._checkpoint.remove()
            return
        except RecordFailed as failed:
            failure, place = failed, self._where(failed.position)
        finally:
            self._close()
        _raise(failure, place)

    @in_default_mode
    def explain(self) -> str:
        try:
            source = self._reading.first()
            if source is None:
                raise InputError("ff.batches yielded nothing, so the types of its records are not known.")
            return self._explanation(self._plan(source))
        finally:
            self._reading.put_back()

    @property
    def compiled_work(self) -> CompiledWork | None:
        return None if isinstance(self._work, PlainWork) else self._work

    def report(self) -> Report:
        seconds = time.perf_counter() - self._began
        devices, timeline = {}, Timeline()
        if self._scheduler is not None:
            devices = self._scheduler.devices()
            timeline = self._scheduler.timeline(self._began, self._compile_seconds, seconds)
        shares = {name: device.share for name, device in devices.items()}
        return Report(
            self._position,
            seconds,
            self._compile_seconds,
            shares,
            self._stopped,
            self._resumed,
            devices,
            timeline,
        )

    @in_default_mode
    def _start(self) -> None:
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
        cursor = partial = None
        if self._checkpoint is not None:
            cursor, partial = self._checkpoint.resume(self._call, self._work, self._pieces)
            self._position = self._resumed = cursor.position
        if self._pieces is None:
            self._source_end = MAX_POSITIONS if source.length is None else source.length
        else:
            self._supply = Supply(self._pieces, self._arguments_of_piece, cursor)
            self._source_end = MAX_POSITIONS
        self._scheduler = self._new_scheduler(source)
        if partial is not None:
            self._scheduler.resume(self._position, partial)
        self._progress.start(self._done())

    def _explanation(self, work: CompiledWork | PlainWork) -> str:
        return work.explain()

    def _select(self, on: On) -> Python | tuple[Device, ...]:
        return select(on)

    def _read(self, inputs: Sequence[Any], *, compiled: bool) -> Reading:
        return read(inputs, compiled=compiled)

    def _new_scheduler(self, source: Source) -> Stretches:
        assert self._work is not None
        work: Work[Any] = self._work
        if self._supply is None:
            return Scheduler(work, self._tick_function())
        return PiecewiseScheduler(work, self._tick_function(), self._supply)

    def _arguments_of_batch(self, source: Source) -> Any:
        assert self._work is not None
        return self._work.arguments_for(source)

    def _tick_function(self) -> Callable[[int], None]:
        if self._checkpoint is None:
            return self._progress.update
        run = weakref.proxy(self)  # a cycle would keep the job's arrays alive

        def tick(done: int) -> None:
            run._progress.update(done)
            if run._checkpoint.is_due:
                run._scheduler.cut_short()

        return tick

    def _done(self) -> int:
        return self._supply.progress() if self._supply and self._supply.weighed else self._position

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
        in_pieces = self._pieces is not None
        return _compiled_work()(self._call, source, self._devices, self._reading.length, in_pieces)

    def _has_more(self) -> bool:
        """Whether a record is left to run, asking for the next batch if need be."""
        if self._stopped or self._work is None:
            return False
        while self._position >= self._source_end:  # a job that resumes passes over whole batches
            source = self._reading.after(self._source_end)
            if source is None:
                return False
            assert source.length is not None
            self._source_end = source.length
            self._arguments = self._arguments_of_batch(source)
        return True

    @in_default_mode
    def _advance(self, moment: int) -> None:
        """Run up to the moment or the end of the batch, whichever is first, saving on the way."""
        if (checkpoint := self._checkpoint) is None:
            return self._run_stretch(moment)
        while not self._stopped and self._position < min(moment, self._source_end):
            with checkpoint.holding_ctrl_c():
                self._run_stretch(moment)
            # A job that has stopped is not saved, since a run that resumed would go on.
            is_over = self._stopped or self._position == self._reading.length
            if checkpoint.is_due and not is_over:
                self._save(checkpoint)
            if checkpoint.interrupted:
                raise KeyboardInterrupt

    def _save(self, checkpoint: Checkpoint) -> None:
        assert self._scheduler is not None
        cursor = Cursor(self._position) if self._supply is None else self._supply.cursor(self._position)
        checkpoint.save(cursor, self._scheduler.partial)

    def _run_stretch(self, moment: int) -> None:
        """It ends short of the moment where the batch does, or when a checkpoint is due."""
        scheduler = self._scheduler
        assert scheduler is not None
        start, stop = self._position, min(moment, self._source_end)
        try:
            scheduler.advance(stop, self._arguments)
        finally:
            self._reading.check()  # a file that has shrunk is the cause, whatever the mapper made of it
        if scheduler.ledger.end < stop:
            stop = scheduler.ledger.end
            if self._supply is not None and self._supply.has_ended_at(stop):
                self._source_end = stop
        decided_at = scheduler.ledger.decided_at
        self._stopped = decided_at is not None
        self._position = stop if decided_at is None else decided_at + 1
        self._progress.update(self._done())
        if self._until is not None and not self._stopped and stop == next_asked(start):
            try:
                value = self._value()
            except NoValueError:
                return
            self._stopped = bool(self._until(value))

    def _final_value(self) -> Any:
        value = self._value()
        if self._checkpoint is not None:
            self._checkpoint.remove()
        return value

    @in_default_mode
    def _value(self) -> Any:
        if self._work is None or self._scheduler is None:
            return self._call.reducer.tally().result()
        return self._work.finish(self._scheduler.partial())


def _new_checkpoint(path: Path, inputs: Sequence[Any]) -> Checkpoint:
    from fanfold.checkpoints.checkpoint import Checkpoint  # most jobs have none

    return Checkpoint(path, inputs)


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
