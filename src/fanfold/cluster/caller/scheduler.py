"""The caller's side of a job's rounds. It holds all that has been counted, so any rank may be lost."""

from __future__ import annotations

import collections
import copy
import time
from collections.abc import Callable
from typing import Any

from fanfold.cluster import messages as said
from fanfold.cluster.caller.link import Link, Lost
from fanfold.cluster.caller.listing import Listing
from fanfold.cluster.caller.shipment import Shipment
from fanfold.cluster.lead.roster import patience
from fanfold.cluster.strategies import MasterWorker
from fanfold.cluster.wire import Inbox
from fanfold.devices.protocol import RecordFailed
from fanfold.errors import DeviceError
from fanfold.inputs.source import Source
from fanfold.scheduling.ledger import Ledger
from fanfold.scheduling.piecewise import LoadFailed
from fanfold.scheduling.report import DeviceReport
from fanfold.scheduling.timeline import Log, Period, Timeline
from fanfold.scheduling.work import Work

ROUND_SECONDS = 5.0  # which bounds the work that a fault can undo
_WORK_PER_CLOSING = 25  # but a round is at least this many times as long as the last one took to end
_MOST_LOSSES = 3  # of rank 0 in one round


class ClusterScheduler:
    def __init__(
        self,
        link: Link,
        work: Work[Any],
        shipment: Shipment,
        source: Source,
        listing: Listing | None,
        strategy: Any,
        tick: Callable[[int], None],
    ) -> None:
        self.ledger = Ledger(work)
        self._link, self._work, self._shipment, self._listing = link, work, shipment, listing
        self._strategy, self._on_tick = strategy, tick
        self._job = next(link.numbers)
        self._source, self._is_shown = source, False
        self._seconds = ROUND_SECONDS
        self._round: said.Round | None = None
        self._lots: dict[said.Lot, Inbox[Any]] = {}
        self._findings: Any = None  # for a job that stops early: the total, with this round's lots so far
        self._is_cut = False
        self._records: collections.Counter[int] = collections.Counter()
        self._busy: dict[int, float] = collections.defaultdict(float)
        self._troubles: dict[int, str] = {}
        self._log = Log()

    def advance(self, stop: int, arguments: Source | None = None) -> None:
        """A batch's arguments are its source."""
        if arguments is not None and arguments is not self._source:
            self._source, self._is_shown = arguments, False
        self._is_cut = False
        ledger, listing = self.ledger, self._listing
        while ledger.end < stop and ledger.decided_at is None and not self._is_cut:
            with self._link.lock:
                try:
                    ended = self._surviving(stop)
                    self._count(ended)
                finally:
                    self._round, self._findings, self._lots = None, None, {}
            if listing is not None and listing.is_at_end(ledger.end, stop, ledger.decided_at):
                return

    def _surviving(self, stop: int) -> said.Ended:
        strategy, losses = self._strategy, 0
        while True:
            began = time.perf_counter()
            try:
                ended = self._attempt(stop, strategy)
            except Lost as lost:
                losses += 1
                self._troubles[0] = "restarted"
                if losses == _MOST_LOSSES:
                    raise DeviceError(
                        f"rank 0 was lost {losses} times at record {self.ledger.end:,} or later ({lost}). "
                        "A mapper may be ending its process, or memory running out."
                    ) from None
                continue
            self._note(ended, began)
            if not ended.again:
                return ended
            strategy = MasterWorker(getattr(strategy, "records", None), by_key=False)

    def _attempt(self, stop: int, strategy: Any) -> said.Ended:
        link, shipment, brief = self._link, self._shipment, None
        seconds_of_silence = patience()  # which may raise, so before the ranks count as briefed
        link.prepare(is_new_job=self._job not in link.briefed)
        is_briefed = self._job in link.briefed
        has_scene = not (self._is_shown and is_briefed)
        if has_scene:
            shipment.show(self._source, self.ledger.end)
        if not is_briefed:
            needed = shipment.packer.needed
            brief = said.Brief(self._job, shipment.setup, list(needed), *link.residents.news(needed))
            link.briefed.add(self._job)
        self._is_shown = shipment.packer.is_briefed = True
        self._lots, self._findings = {}, copy.deepcopy(self.ledger.total) if self._work.stops else None
        self._round = said.Round(
            number=next(link.numbers),
            job=self._job,
            brief=brief,
            scene=shipment.scene if has_scene else None,
            start=self.ledger.end,
            stop=stop,
            seconds=0.0 if self._is_cut else self._seconds,
            patience=seconds_of_silence,
            strategy=strategy,
            kind=shipment.kind,
            guessed_rate=shipment.guessed_rate,
            stops=self._work.stops,
            lead_works=link.lead_works,
            files=len(shipment.files),
            windowed=shipment.windowed,
            pieced=None if self._listing is None else self._listing.state(),
        )
        return link.run(self._round, self._handle)

    def _handle(self, message: Any) -> None:
        match message:
            case said.Several(messages):
                for each in messages:
                    self._handle(each)
            case said.WantWindow(number, start, stop, carried):
                self._link.send(said.Answer(number, self._shipment.window(start, stop, carried)))
            case said.WantPiece(number, piece, carried):
                assert self._listing is not None
                self._link.send(said.Answer(number, self._listing.listed(piece, carried)))
            case said.Handed(number, lot, chunk):
                if lot not in self._lots:
                    self._lots[lot] = self._shipment.wire.inbox(1 if lot == ("all",) else self._link.workers)
                if chunk is not None:
                    self._lots[lot].add(chunk)
                elif self._work.stops:
                    self._look_at(number, self._lots[lot].take())
            case said.Progress(_, records, weight):
                supply = None if self._listing is None else self._listing.supply
                is_weighed = supply is not None and supply.weighed
                self._on_tick(
                    int(supply.progress() + weight) if supply and is_weighed else self.ledger.end + records
                )

    def _look_at(self, number: int, partial: Any) -> None:
        """Records on several ranks may decide a job together. Such a reducer can see one twice."""
        self._findings = partial if self._findings is None else self._work.merge(self._findings, partial)
        if (position := self._work.decided_at(self._findings)) is not None:
            self._link.send(said.Limit(number, position + 1))

    def _note(self, ended: said.Ended, began: float) -> None:
        self._troubles |= dict.fromkeys(ended.stalled, "stalled") | dict.fromkeys(ended.dead, "died")
        for rank, start, seconds, records in ended.efforts:
            is_lost = ended.again or rank in ended.dead
            self._records[rank] += 0 if is_lost else records
            self._busy[rank] += 0 if is_lost else seconds
            times = began + start, began + start + seconds
            self._log.periods.append(Period(f"rank {rank}", "lost" if is_lost else "running", *times, 1.0))
        self._log.compact()

    def _count(self, ended: said.Ended) -> None:
        ledger, began = self.ledger, time.perf_counter()
        if ended.error is not None:
            raise self._exception(ended.error.exception, ended.error.place, of_mapper=False)
        if self._work.stops:
            ledger.total, partials = None, [] if self._findings is None else [self._findings]
        else:
            partials = [self._lots.pop(lot).take() for lot in ended.lots if lot in self._lots]
        for partial in partials if ended.failure is None or self._work.stops else ():
            ledger.commit(None, partial)
        failure = ended.failure
        if failure is not None and ledger.decided_at is not None and ledger.decided_at < failure.position:
            failure = None
        if self._listing is not None:
            self._listing.place(ended.measured, None if failure else ended.end)
        if failure is not None:
            exception = self._exception(failure.exception, failure.place, of_mapper=not failure.of_input)
            raise (LoadFailed if failure.of_input else RecordFailed)(
                failure.position, exception, failure.location
            )
        ledger.end = ended.end
        self._seconds = max(ROUND_SECONDS, _WORK_PER_CLOSING * (ended.closing + time.perf_counter() - began))

    def _exception(self, data: bytes, place: str, *, of_mapper: bool) -> BaseException:
        exception = self._shipment.exception_from(data)
        if of_mapper and self._shipment.kind is not None:
            exception.__cause__ = None  # compiled code has no traceback: the record's note gives its line
        exception.add_note(f"on {place}")
        return exception

    def resume(self, position: int, partial: Any) -> None:
        self.ledger.end = position
        self.ledger.commit(None, partial)

    def cut_short(self) -> None:
        if not self._is_cut and self._round is not None:
            self._is_cut = True
            self._link.send(said.Cut(self._round.number))

    def partial(self) -> Any:
        return self._shipment.wire.inbox().take() if self.ledger.total is None else self.ledger.total

    def devices(self) -> dict[str, DeviceReport]:
        first = 0 if self._link.lead_works else 1
        ranks = sorted({*range(first, first + self._link.workers), *self._records})
        total = self._records.total()
        return {
            f"rank {rank}": DeviceReport(
                self._records[rank] / total if total else 1 / len(ranks),
                self._records[rank] / (self._busy[rank] or 1),
                trouble=self._troubles.get(rank),
            )
            for rank in ranks
        }

    def timeline(self, began: float, compile_seconds: float, seconds: float) -> Timeline:
        ranks = self.devices()
        compiling = [Period(rank, "compiling", began, began + compile_seconds, 1.0) for rank in ranks]
        return Timeline.of(ranks, [*compiling, *self._log.periods], began, seconds)

    def close(self) -> None:
        self._link.close_job(self._job)
