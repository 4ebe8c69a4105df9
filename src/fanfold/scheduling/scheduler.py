"""Feeding a job's positions to its workers."""

from __future__ import annotations

import ctypes
import functools
import threading
import time
from collections.abc import Callable
from typing import Any, Generic

from fanfold.devices.protocol import Accumulator, Cancelled, RecordFailed, Span
from fanfold.scheduling import pool
from fanfold.scheduling.ledger import Ledger
from fanfold.scheduling.pace import Pace, is_tiny
from fanfold.scheduling.work import Loaded, P, Work

# A worker drains once it holds this many separate stretches, which bounds what is kept about them.
_MOST_HELD = 256


class Worker(Generic[P]):
    __slots__ = ("accumulator", "cancel", "device", "pace", "program", "start")

    def __init__(self, loaded: Loaded[P], pace: Pace) -> None:
        self.device, self.program = loaded
        self.pace = pace
        self.cancel = ctypes.c_int32()
        self.accumulator: Accumulator[P] | None = None
        self.start = 0  # of its latest span

    def opened(self) -> Accumulator[P]:
        if self.accumulator is None:
            self.accumulator = self.program.open(self.cancel)
        return self.accumulator


class Scheduler(Generic[P]):
    """Runs a job a stretch at a time. Between stretches no worker is running, so the caller can look at
    the value so far, stop, or replace the data, and nothing beyond that point has been touched.
    """

    def __init__(self, work: Work[P], tick: Callable[[int], None]) -> None:
        """`tick` is called now and then on the calling thread, with the number of records run so far."""
        self._work = work
        self._on_tick = tick
        self.ledger = Ledger(work)
        self._lock = threading.Lock()
        self._abandoned = False
        self._arguments: Any = None
        self._stretch = 0
        self._resumed = 0
        # The rest are made when a stretch is worth sharing.
        self._workers = [self._new_worker(work.programs[0])]
        self._complete = False

    def advance(self, stop: int, arguments: Any = None) -> None:
        """Run the positions up to `stop`, or until the job is decided. Raises the lowest RecordFailed."""
        self._stretch = stop - self.ledger.end
        self._arguments = arguments
        self.ledger.extend(stop)
        first = self._workers[0]
        if self._work.sequential:
            while span := self._claim(first):
                self._feed(first, span)
                self._tick()
        elif is_tiny(self._stretch, self._work.cost, first.pace.rate):
            while remaining := self.ledger.remaining:
                self._feed(first, Span(*self.ledger.claim(first, remaining, 1), arguments))
        elif self._stretch:
            drivers = [functools.partial(self._drive, worker) for worker in self._all_workers()]
            pool.share(drivers[: self._stretch], self._abandon, self._tick)
        self._arguments = None
        if (failure := self.ledger.failure) is not None:
            raise failure

    def resume(self, position: int, partial: P) -> None:
        """Before the first stretch: the records up to this position have run already."""
        self.ledger.end = self._resumed = position
        self.ledger.commit(None, partial)

    def cut_short(self) -> None:
        """From `tick`: end the stretch at the first point that leaves no gap, which `ledger.end` then is."""
        with self._lock:
            self.ledger.cut_short()

    def partial(self) -> P:
        """The partial of every position so far."""
        for worker in self._workers:
            if self.ledger.held_by(worker):
                self.ledger.commit(worker, worker.opened().drain())
        if self.ledger.total is None:
            return self._workers[0].opened().drain()
        return self.ledger.total

    def shares(self) -> dict[str, float]:
        """The fraction of the records that each device ran."""
        records = {loaded.device: 0 for loaded in self._work.programs}
        for worker in self._workers:
            records[worker.device] += worker.pace.records
        total = sum(records.values())
        return {device: count / total if total else 1 / len(records) for device, count in records.items()}

    def _new_worker(self, loaded: Loaded[P]) -> Worker[P]:
        return Worker(
            loaded, Pace(self._work.rates.get(loaded.device, 0.0), even=self._work.cost is not None)
        )

    def _all_workers(self) -> list[Worker[P]]:
        if not self._complete:
            places = [loaded for loaded in self._work.programs for _ in range(loaded.program.workers)]
            self._workers += map(self._new_worker, places[1:])
            self._complete = True
        return self._workers

    def _drive(self, worker: Worker[P]) -> None:
        while span := self._claim(worker):
            self._feed(worker, span)

    def _claim(self, worker: Worker[P]) -> Span | None:
        with self._lock:
            remaining = self.ledger.remaining
            if not remaining or self._abandoned:
                return None
            grain = worker.program.grain
            size = worker.pace.span_size(self._stretch, remaining, self._share_of(worker))
            # A few heavy records are better shared out than kept in one whole grain.
            size = max(size, min(grain, -(-self._stretch // len(self._workers))))
            worker.start, stop = self.ledger.claim(worker, size, grain)
        return Span(worker.start, stop, self._arguments)

    def _share_of(self, worker: Worker[P]) -> float:
        """Its part of the total speed. One device's workers count as equals: their records differ."""
        if len(self._work.programs) > 1:
            rates = [each.pace.rate for each in self._workers]
            if all(rates):
                return worker.pace.rate / sum(rates)
        return 1 / len(self._workers)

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

    def _abandon(self) -> None:
        with self._lock:
            self._abandoned = True
            for worker in self._workers:
                worker.cancel.value = 1

    def _tick(self) -> None:
        self._on_tick(self._resumed + sum([worker.pace.records for worker in self._workers]))
