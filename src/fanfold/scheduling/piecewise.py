"""Feeding a job whose workers load its input themselves, a piece at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fanfold.devices.protocol import RecordFailed, Span
from fanfold.scheduling.pace import SPAN_SECONDS
from fanfold.scheduling.scheduler import Scheduler
from fanfold.scheduling.supply import Arrival, Live, Supply
from fanfold.scheduling.work import P, Work
from fanfold.scheduling.worker import Worker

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
        self._stop = 0
        self._listing = False

    def _enter_stretch(self, stop: int) -> None:
        """`ledger.end` falls short of `stop` if the input ends first."""
        self._stop = stop
        with self._lock:
            self._enter()

    def _run_workers(self) -> None:
        self._share(None)

    def _cut_short(self) -> None:
        with self._lock:
            self.ledger.cut_short()
            self._stop = self.ledger.end
            self.changed.notify_all()

    def _enter(self) -> None:
        """Bring the ledger up to date with the pieces placed."""
        supply, ledger = self.supply, self.ledger
        for live in supply.live:
            if ledger.end < min(live.stop, self._stop):
                ledger.extend(min(live.stop, self._stop))
        if supply.error is not None and supply.end < self._stop:
            ledger.lose(None, LoadFailed(supply.end, supply.error, None))
        self.changed.notify_all()

    def has_more(self) -> bool:
        return bool(self.ledger.waiting) or self._expects_more()

    def _remaining(self) -> int | None:
        return None if self._expects_more() else self.ledger.remaining

    def claim(self, worker: Worker[P]) -> Span | None:
        while True:
            with self._lock:
                while not self.abandoned:
                    if span := self._choose(worker):
                        return span
                    if self._may_load():
                        self._listing = True
                        break
                    if not self._expects_more():
                        return None
                    self.changed.wait()
                else:
                    return None
            self._load(worker)

    def _expects_more(self) -> bool:
        return not self.supply.exhausted and self.supply.end < min(self._stop, self.ledger.limit)

    def _may_load(self) -> bool:
        supply, ledger = self.supply, self.ledger
        pieces = supply.live
        # A team keeps those that are fed until they are drained, and bounds them itself.
        if self._team is not None:
            unclaimed = ledger.waiting[0][0] if ledger.waiting else ledger.end
            pieces = [live for live in pieces if live.stop > unclaimed]
        has_room = len(pieces) + supply.unplaced < _PIECES_PER_WORKER * self._crew_size()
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
        if not (size := min(self._span_size(worker, live.stop - live.cursor.first), live.stop - start)):
            return None
        worker.start, stop = self.ledger.claim(worker, size, worker.program.grain, start)
        worker.cancel.value = 0  # its last span may have been beyond the limit, but this one is not
        return Span(worker.start, stop, live.arguments)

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
            self.changed.notify_all()
        if (arrival := failed if piece is None else supply.load(piece)) is not None:
            with self._lock:
                supply.arrive(number, arrival, worker)
                self._enter()

    def _feed(self, worker: Worker[P], span: Span) -> bool:
        fed = super()._feed(worker, span)
        if (failure := self.input_failure(span)) is not None:
            with self._lock:
                self.ledger.overrule(failure)
                self._cancel_beyond_limit(worker)
            fed = False
        with self._lock:
            spent = self._count_fed(span) if fed else None
            self.changed.notify_all()
        if spent is not None:
            spent.piece.release(spent.source)
        return fed

    def input_failure(self, span: Span) -> RecordFailed | None:
        """Whatever the mapper made of these records, this is the cause."""
        with self._lock:
            live = next((each for each in self.supply.live if span.start < each.stop), None)
        try:
            if live is not None:  # or another worker has beaten this one to it
                live.piece.check(live.source)
        except Exception as error:
            return LoadFailed(span.start, error, None)
        return None

    def settle(self, spans: Sequence[Span], still_read: bool) -> None:
        for spent in filter(None, map(self._count_fed, spans)):
            if not still_read:
                spent.piece.release(spent.source)
        self.changed.notify_all()

    def _count_fed(self, span: Span) -> Live | None:
        """The span's piece, if that has now run whole."""
        live = self.supply.holding(span.start)
        self.supply.fed(live, span.stop - span.start)
        return None if live.unfed else live

    def _progress(self) -> int:
        if not self.supply.weighed:
            return super()._progress()
        with self._lock:
            return self.supply.progress()
