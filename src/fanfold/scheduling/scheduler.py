"""Feeding a job's positions to its workers."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic

from fanfold import pool
from fanfold.devices.protocol import Cancelled, RecordFailed, Reporting, Span
from fanfold.scheduling.ledger import Ledger
from fanfold.scheduling.pace import Pace, is_brief, is_tiny, workers_worth_waking
from fanfold.scheduling.report import DeviceReport
from fanfold.scheduling.timeline import Log, Period, Timeline
from fanfold.scheduling.work import Loaded, P, Work
from fanfold.scheduling.worker import Worker

if TYPE_CHECKING:
    from fanfold.scheduling.team import Team

# A worker drains once it holds this many separate stretches, which bounds what is kept about them.
_MOST_HELD = 256
# After a stretch this long there may be large tables to drain, and waking the threads for it costs little.
_SHARED_DRAIN_SECONDS = 0.005
# Devices in reserve cost about this long to start, so they are called once a kernel is sure to take as long,
# over all its jobs; and then only for a stretch that is worth a launch.
_RESERVE_KERNEL_SECONDS = 1.0
_RESERVE_STRETCH_SECONDS = 0.005


class Scheduler(Generic[P]):
    """Runs a job a stretch at a time. Between stretches no worker is running, so the caller can look at
    the value so far, stop, or replace the data, and nothing beyond that point has been touched.

    One device's workers are run from here. Several devices are a `Team`, to which this deals the spans.
    """

    def __init__(self, work: Work[P], tick: Callable[[int], None]) -> None:
        """`tick` is called now and then on the calling thread, with the number of records run so far."""
        self._work = work
        self._on_tick = tick
        self.ledger = Ledger(work)
        self.log = Log()
        self._lock = threading.Lock()
        self.changed = threading.Condition(self._lock)
        self.abandoned = False
        self._was_cut_short = False
        self._began = 0.0  # the stretch
        self._team: Team[P] | None = None
        self._arguments: Any = None
        self._stretch = 0
        self._resumed = 0
        # The rest are made when a stretch is worth sharing.
        self._workers = [self._new_worker(work.programs[0])]

    def advance(self, stop: int, arguments: Any = None) -> None:
        """Run the positions up to `stop`, or until the job is decided. Raises the lowest RecordFailed."""
        self._was_cut_short = False
        self._run_stretch(stop, arguments)
        # Calling up the reserves cuts a stretch short, since the workers must drain before they join a team.
        if (
            self._team is None
            and self._has_company()
            and not self._was_cut_short
            and self.ledger.limit > self.ledger.end
        ):
            self._run_stretch(stop, arguments)

    def _run_stretch(self, stop: int, arguments: Any) -> None:
        self._began, self._arguments = time.perf_counter(), arguments
        self._enter_stretch(stop)
        self._consider_reserves()
        if self._team is None and self._has_company():
            self._form_team()
        if self._team is not None:
            self._team.run(self, self._tick)
        elif self._work.sequential:
            while span := self.claim(self._workers[0]):
                self._feed(self._workers[0], span)
                self._tick()
        else:
            self._run_workers()
        self._arguments = None
        self.log.compact()
        if (latecomers := self._work.latecomers) is not None:
            latecomers.usage.seconds += time.perf_counter() - self._began
        if (failure := self.ledger.failure) is not None:
            raise failure

    def _enter_stretch(self, stop: int) -> None:
        self._stretch = stop - self.ledger.end
        self.ledger.extend(stop)

    def _run_workers(self) -> None:
        first = self._workers[0]
        if is_tiny(self._stretch, self._work.cost, first.pace.rate):
            while remaining := self.ledger.remaining:
                self._feed(first, Span(*self.ledger.claim(first, remaining, 1), self._arguments))
        elif self._stretch and is_brief(self._stretch, self._work.cost, first.pace.rate):
            most_workers = min(self._stretch, workers_worth_waking(self._stretch, first.pace.rate))
            self._share(most_workers, caller_helps=True)
        elif self._stretch:
            self._share(self._stretch)

    def _share(self, most_workers: int | None, *, caller_helps: bool = False) -> None:
        drivers = [functools.partial(self._drive, worker) for worker in self._all_workers(most_workers)]
        pool.share(drivers[:most_workers], self.abandon, self._tick, caller_helps=caller_helps)

    def _has_company(self) -> bool:
        latecomers = self._work.latecomers
        return len(self._work.programs) > 1 or (latecomers is not None and bool(latecomers.devices))

    def _consider_reserves(self) -> bool:
        """Whether they have just been called, and there are some."""
        latecomers = self._work.latecomers
        if latecomers is None or latecomers.called_at is not None:
            return False
        elapsed = time.perf_counter() - self._began
        device, program = self._work.programs[0]
        rate, remaining = self._work.rates.get(device, 0.0) * program.workers, self._remaining()
        # A first few records say little about the rest, and a job that stops may do so at any time.
        is_foreseen = rate and remaining is not None and not self._work.stops
        is_foreseen = is_foreseen and elapsed + latecomers.usage.seconds >= pool.TICK_SECONDS
        to_come = remaining / rate if is_foreseen and remaining is not None else elapsed
        in_all = latecomers.usage.seconds + elapsed + to_come
        if to_come >= _RESERVE_STRETCH_SECONDS and in_all >= _RESERVE_KERNEL_SECONDS:
            latecomers.call()
        return bool(latecomers.devices)

    def _form_team(self) -> None:
        from fanfold.scheduling.team import Team  # most jobs have one device

        self._drain()
        for worker in self._workers:
            worker.accumulator = None
        self._team = Team(self._work)

    def resume(self, position: int, partial: P) -> None:
        """Before the first stretch: the records up to this position have run already."""
        self.ledger.end = self._resumed = position
        self.ledger.commit(None, partial)

    def cut_short(self) -> None:
        """From `tick`: end the stretch at the first point that leaves no gap, which `ledger.end` then is."""
        self._was_cut_short = True
        self._cut_short()

    def _cut_short(self) -> None:
        with self._lock:
            self.ledger.cut_short()

    def partial(self) -> P:
        """The partial of every position so far."""
        self._drain()
        if self.ledger.total is None:
            return self._workers[0].opened().drain()
        return self.ledger.total

    def _drain(self) -> None:
        holders = [worker for worker in self._workers if self.ledger.held_by(worker)]
        threads = len(holders) if time.perf_counter() - self._began >= _SHARED_DRAIN_SECONDS else 1
        if partials := pool.each(lambda worker: worker.opened().drain(), holders, threads, self.abandon):
            self.ledger.commit_all(dict(zip(holders, partials, strict=True)))

    def devices(self) -> dict[str, DeviceReport]:
        """Each device that was asked to run the job."""
        work, roster = self._work, self._team and self._team.roster
        programs = dict(roster.programs if roster else work.programs)
        awaited = work.latecomers.devices if work.latecomers else ()
        records = dict.fromkeys([*(device for device in programs if device not in awaited), *awaited], 0)
        for worker in self._everyone():
            records[worker.device] += worker.pace.records
        total = sum(records.values())
        return {
            device: DeviceReport(
                count / total if total else 1 / len(records),
                work.rates.get(device, 0.0) * program.workers if (program := programs.get(device)) else 0.0,
                work.overheads.get(device),
                program.facts() if isinstance(program, Reporting) else {},
                (roster.troubles.get(device) if roster else None) or (None if program else "still compiling"),
            )
            for device, count in records.items()
        }

    def timeline(self, began: float, compile_seconds: float, seconds: float) -> Timeline:
        """For a job that began then, and had its first device ready after `compile_seconds`."""
        compiling = {loaded.device: (began, began + compile_seconds) for loaded in self._work.programs}
        if (latecomers := self._work.latecomers) is not None and latecomers.called_at is not None:
            ready = {arrival.device: arrival.time for arrival in latecomers.arrivals}
            compiling |= {
                device: (latecomers.called_at, ready.get(device, began + seconds))
                for device in latecomers.devices
            }
        periods = [Period(device, "compiling", *times, 1.0) for device, times in compiling.items()]
        return Timeline.of(self.devices(), [*periods, *self.log.periods], began, seconds)

    def _everyone(self) -> Sequence[Worker[P]]:
        return self._workers if self._team is None else [*self._workers, *self._team.roster.members]

    def _new_worker(self, loaded: Loaded[P]) -> Worker[P]:
        return Worker(
            loaded, Pace(self._work.rates.get(loaded.device, 0.0), even=self._work.cost is not None)
        )

    def _all_workers(self, most: int | None) -> list[Worker[P]]:
        loaded = self._work.programs[0]
        count = loaded.program.workers if most is None else min(most, loaded.program.workers)
        self._workers += [self._new_worker(loaded) for _ in range(len(self._workers), count)]
        return self._workers

    def _crew_size(self) -> int:
        return len(self._workers if self._team is None else self._team.roster.members)

    def _drive(self, worker: Worker[P]) -> None:
        while span := self.claim(worker):
            self._feed(worker, span)

    def has_more(self) -> bool:
        return bool(self.ledger.waiting)

    def _remaining(self) -> int | None:
        """None while the end is not in sight."""
        return self.ledger.remaining

    def claim(self, worker: Worker[P]) -> Span | None:
        with self._lock:
            if not self.ledger.waiting or self.abandoned:
                return None
            if not (size := self._span_size(worker, self._stretch)):
                return None
            worker.start, stop = self.ledger.claim(worker, size, worker.program.grain)
            return Span(worker.start, stop, self._arguments)

    def _span_size(self, worker: Worker[P], length: int) -> int:
        """For a stretch or a piece of this length. In a team it is 0 for a worker that would only be slow."""
        workers, remaining = self._crew_size(), self._remaining()
        # A few heavy records are better shared out than kept in one whole grain.
        least = min(worker.program.grain, -(-length // workers))
        if self._team is not None:
            return self._team.span_size(worker, remaining, least)
        if remaining is None:
            remaining = self.ledger.remaining + 2 * length * workers
        return max(worker.pace.span_size(length, remaining, 1 / workers), least)

    def input_failure(self, span: Span) -> RecordFailed | None:
        return None

    def settle(self, spans: Sequence[Span], still_read: bool) -> None:
        pass

    def _feed(self, worker: Worker[P], span: Span) -> bool:
        """False if the span was lost."""
        ledger = self.ledger
        accumulator = worker.opened()
        try:
            began = time.perf_counter()
            accumulator.feed(span)
            seconds = time.perf_counter() - began
            # Only a drained partial can show that the job is decided.
            drains = self._work.stops or ledger.held_by(worker) >= _MOST_HELD
            partial = accumulator.drain() if drains else None
        except (RecordFailed, Cancelled) as reason:
            worker.accumulator = None
            with self._lock:
                ledger.lose(worker, reason if isinstance(reason, RecordFailed) else None)
                self._cancel_beyond_limit(worker)
            return False
        if partial is not None:
            with self._lock:
                ledger.commit(worker, partial)
                self._cancel_beyond_limit(worker)
        pace = worker.pace
        self.log.periods.append(
            Period(worker.device, "running", began, began + seconds, 1 / worker.program.workers)
        )
        pace.measure(max(min(span.stop, ledger.limit) - span.start, 0), seconds)
        if pace.records:
            self._work.rates[worker.device] = pace.records / pace.seconds
        return True

    def _cancel_beyond_limit(self, free: Worker[P]) -> None:
        """Stop spans that no longer matter, which might otherwise never end."""
        for worker in self._workers:
            if worker.start >= self.ledger.limit:
                worker.cancel.value = 1
        # This worker may yet be needed for lower positions.
        free.start = 0
        free.cancel.value = 0

    def abandon(self) -> None:
        with self._lock:
            self.abandoned = True
            for worker in self._everyone():
                worker.cancel.value = 1
            self.changed.notify_all()

    def _tick(self) -> None:
        self.log.compact()
        if self._team is None and self._consider_reserves():
            self._cut_short()
        self._on_tick(self._progress())

    def _progress(self) -> int:
        return self._resumed + sum([worker.pace.records for worker in self._everyone()])
