"""Feeding a job whose workers load its input themselves, a piece at a time."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable

from fanfold.devices.protocol import RecordFailed, Span
from fanfold.scheduling import pool
from fanfold.scheduling.pace import SPAN_SECONDS
from fanfold.scheduling.scheduler import Scheduler, Worker
from fanfold.scheduling.supply import Arrival, Live, Supply
from fanfold.scheduling.work import P, Work

# Enough that a slow load holds nobody up, and few enough that memory stays flat.
_PIECES_PER_WORKER = 2
# A piece with more work left than this gains nothing from a cache, and is shared before another is loaded.
_HEAVY_SECONDS = 2 * SPAN_SECONDS


class LoadFailed(RecordFailed):
    """The input failed at this position, rather than the mapper."""


class PiecewiseScheduler(Scheduler[P]):
    """A worker runs the piece that it loaded, then loads another, and otherwise helps with the lowest.

    There is no barrier between pieces. Those loaded beyond the end of a stretch wait for the next one.
    """

    def __init__(self, work: Work[P], tick: Callable[[int], None], supply: Supply) -> None:
        """`tick` is given the weight of the pieces run so far, if their total is known."""
        super().__init__(work, tick)
        self.supply = supply
        self.ledger.end = supply.start
        self._changed = threading.Condition(self._lock)
        self._stop = 0
        self._listing = False

    def advance(self, stop: int, arguments: object = None) -> None:
        """As for any scheduler, but `ledger.end` falls short of `stop` if the input ends first."""
        self._stop = stop
        with self._lock:
            self._enter()
        if self._work.sequential:
            while span := self._claim(self._workers[0]):
                self._feed(self._workers[0], span)
                self._tick()
        else:
            drivers = [functools.partial(self._drive, worker) for worker in self._all_workers()]
            pool.share(drivers, self._abandon, self._tick)
        if (failure := self.ledger.failure) is not None:
            raise failure

    def cut_short(self) -> None:
        with self._lock:
            self.ledger.cut_short()
            self._stop = self.ledger.end
            self._changed.notify_all()

    @property
    def has_ended(self) -> bool:
        """Whether every piece has been placed, and all their records entered."""
        return self.supply.exhausted and self.supply.error is None and self.ledger.end >= self.supply.end

    def _enter(self) -> None:
        """Bring the ledger up to date with the pieces placed."""
        supply, ledger = self.supply, self.ledger
        for live in supply.live:
            if ledger.end < min(live.stop, self._stop):
                ledger.extend(min(live.stop, self._stop))
        if supply.error is not None and supply.end < self._stop:
            ledger.lose(None, LoadFailed(supply.end, supply.error, None))
        self._changed.notify_all()

    def _claim(self, worker: Worker[P]) -> Span | None:
        while True:
            with self._lock:
                while not self._abandoned:
                    if span := self._choose(worker):
                        return span
                    if self._may_load():
                        self._listing = True
                        break
                    if not self._expects_more():
                        return None
                    self._changed.wait()
                else:
                    return None
            self._load(worker)

    def _expects_more(self) -> bool:
        return not self.supply.exhausted and self.supply.end < min(self._stop, self.ledger.limit)

    def _may_load(self) -> bool:
        supply = self.supply
        has_room = len(supply.live) + supply.unplaced < _PIECES_PER_WORKER * len(self._workers)
        return has_room and not self._listing and not supply.all_listed and self._expects_more()

    def _choose(self, worker: Worker[P]) -> Span | None:
        """Waiting positions, unless there are none or the worker had better load a piece."""
        waiting = [(self.supply.holding(start), start, stop) for start, stop in self.ledger.waiting]
        if not waiting:
            return None
        live, start, stop = waiting[0]
        if stop - start <= worker.pace.rate * _HEAVY_SECONDS or not worker.pace.rate:
            if own := [each for each in waiting if each[0].loader is worker]:
                live, start, stop = own[0]
            elif worker.pace.rate and self._may_load():
                return None
        size = min(self._span_size(worker, live), live.stop - start)
        worker.start, stop = self.ledger.claim(worker, size, worker.program.grain, start)
        worker.cancel.value = 0  # its last span may have been beyond the limit, but this one is not
        return Span(worker.start, stop, live.arguments)

    def _span_size(self, worker: Worker[P], live: Live) -> int:
        length = live.stop - live.cursor.first
        # Spans shrink towards the end, which is not in sight while there are pieces to come.
        to_come = 2 * length * len(self._workers) if self._expects_more() else 0
        size = worker.pace.span_size(length, self.ledger.remaining + to_come, self._share_of(worker))
        return max(size, min(worker.program.grain, -(-length // len(self._workers))))

    def _load(self, worker: Worker[P]) -> None:
        supply = self.supply
        piece, failed, ended = None, None, False
        try:
            piece = supply.next_piece()
        except StopIteration:
            ended = True
        except Exception as error:
            failed, ended = Arrival(None, None, error), True
        with self._lock:
            number = supply.count
            supply.count += piece is not None or failed is not None
            supply.all_listed = ended
            self._listing = False
            self._changed.notify_all()
        if (arrival := failed if piece is None else supply.load(piece)) is not None:
            with self._lock:
                supply.arrive(number, arrival, worker)
                self._enter()

    def _feed(self, worker: Worker[P], span: Span) -> bool:
        with self._lock:
            live = self.supply.holding(span.start)
        fed = super()._feed(worker, span)
        try:
            live.piece.check(live.source)
        except Exception as error:
            with self._lock:
                # Whatever the mapper made of these records, this is the cause.
                self.ledger.overrule(LoadFailed(span.start, error, None))
                self._cancel_beyond_limit(worker)
            fed = False
        with self._lock:
            if fed:
                self.supply.fed(live, span.stop - span.start)
            spent = fed and not live.unfed
            self._changed.notify_all()
        if spent:
            live.piece.release(live.source)
        return fed

    def _abandon(self) -> None:
        super()._abandon()
        with self._lock:
            self._changed.notify_all()

    def _tick(self) -> None:
        if not self.supply.weighed:
            return super()._tick()
        with self._lock:
            weight = self.supply.progress()
        self._on_tick(weight)
