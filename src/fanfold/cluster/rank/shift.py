"""One rank's tasks in one round. They run in order on a thread of their own, while the main thread polls."""

from __future__ import annotations

import ctypes
import functools
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from fanfold import pool
from fanfold.children import flush_output
from fanfold.cluster.messages import Broken, Done, Failure, Handed, Lot, Measured, Ready, Round, Several, Task
from fanfold.cluster.parcels import Parcel
from fanfold.cluster.rank.hosted import Hosted
from fanfold.cluster.rank.seats import Seat
from fanfold.compiler.ir import MAX_POSITIONS
from fanfold.devices.protocol import RecordFailed
from fanfold.inputs.pieces import Piece, Unreadable
from fanfold.inputs.source import Source
from fanfold.scheduling.piecewise import LoadFailed
from fanfold.scheduling.scheduler import Scheduler
from fanfold.scheduling.supply import Supply

T = TypeVar("T")
# From any thread: queues messages for a rank.
Send = Callable[[int, Iterator[Any]], None]

_KEPT_PIECES = 2


class _Dropped(BaseException):
    """The task no longer matters."""


class _Loaded(NamedTuple):
    piece: Piece | None
    source: Source | None
    measured: Measured


class _Line:
    """Threads that take calls in order. Unlike an executor's, they never hold up the interpreter's exit."""

    def __init__(self, most: int, wake: Callable[[], None]) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._most, self._started = most, 0
        self._wake = wake

    def add(self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._calls.put((future, function))
        if self._started < self._most:
            self._started += 1
            pool.detach(self._serve, grace=0)
        return future

    def _serve(self) -> None:
        while (call := self._calls.get()) is not None:
            try:
                call[0].set_result(call[1]())
            except BaseException as error:
                call[0].set_exception(error)
            del call
            self._wake()

    def end(self) -> None:
        for _ in range(self._started):
            self._calls.put(None)


class Shift:
    def __init__(self, round: Round, job: Hosted, seat: Seat, send: Send, wake: Callable[[], None]) -> None:
        self.number, self.strategy, self.job = round.number, round.strategy, job
        self._stops = round.stops
        self._seat, self._send = seat, send
        self._runner, self._loaders = _Line(1, wake), _Line(seat.cores, wake)
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._limit = MAX_POSITIONS
        self._firsts: dict[int, int] = {}
        self._loading: Future[_Loaded] | None = None  # the piece of the latest task
        self._scheduler: Scheduler[Any] | None = None
        self._running = 0  # the start of the span that is
        self._mapping_thread: int | None = None
        self.is_over = False
        self._latest: Future[Any]
        self.ready = self.later(self._prepare)

    @property
    def is_busy(self) -> bool:
        return not self._latest.done()

    def offload(self, function: Callable[[], T]) -> Future[T]:
        self._latest = future = self._runner.add(function)
        return future

    def later(self, function: Callable[[], object]) -> Future[None]:
        """As `offload`, but an exception ends the job."""

        def call() -> None:
            try:
                if not self.is_over:
                    function()
            except BaseException as error:
                self.give_up(error)
            finally:
                flush_output()

        return self.offload(call)

    def give_up(self, error: BaseException) -> None:
        if not self.is_over:
            self.report(Broken(self.number, self.job.packed(error), str(self._seat)))

    def report(self, message: Any) -> None:
        self._send(0, iter([message]))

    def stream(self, rank: int, partial: Any, wrap: Callable[[Any], Any]) -> None:
        """Send each of a partial's chunks, and then None."""

        def messages() -> Iterator[Any]:
            try:
                chunks = self.job.wire.chunks(partial)
                chunk = next(chunks)
                for following in chunks:
                    if self.is_over:
                        return
                    yield wrap(chunk)
                    chunk = following
            except Exception as error:
                return self.give_up(error)
            yield Several([wrap(chunk), wrap(None)])

        self._send(rank, messages())

    def hand_in(self, lot: Lot, partial: Any) -> None:
        self.stream(0, partial, functools.partial(Handed, self.number, lot))

    def _prepare(self) -> None:
        self.job.load()
        self.report(Ready(self.number, self.job.lacks))

    def submit(self, task: Task) -> Future[None]:
        if task.piece is not None and task.data is not None:
            self._loading = self.measure(task.piece, task.data, is_kept=task.first is not None)
        return self.later(functools.partial(self._run, task, self._loading))

    def drain(self) -> Any:
        """On the tasks' thread: the partial of those since the last drain that were not run alone."""
        scheduler, self._scheduler = self._scheduler, None
        return self.job.wire.inbox().take() if scheduler is None else scheduler.partial()

    def measure(self, number: int, data: Parcel, is_kept: bool = True) -> Future[_Loaded]:
        return self._loaders.add(functools.partial(self._load, number, data, is_kept))

    def _load(self, number: int, data: Parcel, is_kept: bool) -> _Loaded:
        self.ready.result()
        if (loaded := self.job.pieces.get(number)) is None:
            began = time.perf_counter()
            try:
                piece, source, error = Supply.load(self.job.opened(data))
            except Exception as unopened:
                piece, source, error = None, None, unopened
            fault = (error.cause, error.is_placed) if isinstance(error, Unreadable) else None
            packed = None if error is None or fault else self.job.packed(error)
            length = 0 if source is None else source.length or 0
            loaded = _Loaded(
                piece, source, Measured(0, number, length, time.perf_counter() - began, packed, fault)
            )
        if is_kept:
            with self._changed:
                self.job.pieces[number] = loaded
                for older in list(self.job.pieces)[:-_KEPT_PIECES]:
                    del self.job.pieces[older]
        self.report(loaded.measured._replace(round=self.number))
        return loaded

    def place(self, piece: int, first: int) -> None:
        with self._changed:
            self._firsts[piece] = first
            self._changed.notify_all()

    def limit(self, position: int) -> None:
        with self._changed:
            self._limit = min(self._limit, position)
            self._changed.notify_all()
            if self._mapping_thread is not None and self._running >= self._limit:
                _interrupt(self._mapping_thread, _Dropped)
                self._mapping_thread = None

    def end(self) -> None:
        self.is_over = True
        self.limit(0)
        self._runner.end()
        self._loaders.end()

    def _run(self, task: Task, loading: Future[_Loaded] | None) -> None:
        try:
            if loading is None:
                self._run_span(task, task.start, task.stop, lambda: self.job.arguments_of_span(task.data))
            else:
                self._run_piece(task, loading.result())
        except _Dropped:
            if not task.alone:
                self._scheduler = None  # only a failure drops a task that shares it, and then it has no use
            self.report(Done(self.number, task.number, skipped=True))

    def _run_piece(self, task: Task, loaded: _Loaded) -> None:
        number, (piece, source, measured) = task.piece, loaded
        assert number is not None
        with self._changed:
            self._changed.wait_for(lambda: task.first is not None or number in self._firsts or self.is_over)
            first = self._firsts.get(number, MAX_POSITIONS) if task.first is None else task.first
        start = max(first, task.start)
        stop = max(min(first + measured.length, task.stop), start)

        def arguments() -> Any:
            assert piece is not None and source is not None
            return self.job.arguments_of_piece(piece, source, first)

        self._run_span(task, start, stop, arguments, lambda: None if piece is None else piece.check(source))

    def _run_span(
        self, task: Task, start: int, stop: int, arguments: Callable[[], Any], check: Any = lambda: None
    ) -> None:
        began = time.perf_counter()
        if task.alone or self._scheduler is None:
            scheduler = Scheduler(self.job.work, self._tick)
        else:
            scheduler = self._scheduler
        failed = None
        if start < stop:
            self._running = start
            self._tick(0)
            bound = arguments()
            failed = self._advance(scheduler, start, stop, bound)
            try:
                check()
            except Exception as error:
                failed = LoadFailed(start, error, None)
            if failed is not None and self._stops:  # the records before it may have decided the job
                scheduler = Scheduler(self.job.work, self._tick)
                self._advance(scheduler, start, failed.position, bound)
        if not task.alone:
            self._scheduler = None if failed else scheduler
        elif failed is None or self._stops:
            self.hand_in(("task", task.number, self._seat.number), scheduler.partial())
        decided_at = scheduler.ledger.decided_at
        records = stop - start if decided_at is None else decided_at + 1 - start
        seconds = time.perf_counter() - began
        self.report(Done(self.number, task.number, records, seconds, self._failure(failed), decided_at))

    def _advance(
        self, scheduler: Scheduler[Any], start: int, stop: int, arguments: Any
    ) -> RecordFailed | None:
        scheduler.ledger.end = start
        thread = threading.get_ident()
        try:
            # Plain Python on this thread sees no flag, so it is interrupted as by Ctrl-C.
            self._mapping_thread = thread if self.job.work.sequential else None
            self._tick(0)
            scheduler.advance(stop, arguments)
        except RecordFailed as failed:
            return failed
        finally:
            with self._lock:  # a Condition's own Python code could be interrupted with the lock held
                self._mapping_thread = None
            _take_interrupt()
        return None

    def _tick(self, _: int) -> None:
        if self._running >= self._limit:
            raise _Dropped

    def _failure(self, failed: RecordFailed | None) -> Failure | None:
        if failed is None:
            return None
        exception = self.job.packed(failed.exception)
        return Failure(
            failed.position, exception, failed.location, isinstance(failed, LoadFailed), str(self._seat)
        )


def _interrupt(thread: int, exception: type[BaseException]) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(exception))


def _take_interrupt() -> None:
    """Any call raises one that is pending. Withdrawing it would leave Python 3.11 looking for it for ever,
    which slows all code and hangs a profiler or a debugger.
    """
