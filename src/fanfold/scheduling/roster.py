"""Who is in a team, what became of the spans that each holds, and what has gone wrong."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from typing import Generic, Protocol

from fanfold.devices.protocol import RecordFailed, Span
from fanfold.scheduling.gauge import Gauge
from fanfold.scheduling.ledger import Ledger
from fanfold.scheduling.members import Member
from fanfold.scheduling.timeline import Activity, Log, Period, duration
from fanfold.scheduling.work import Loaded, P, Work
from fanfold.scheduling.worker import Worker


class Dealer(Protocol[P]):
    """Where a team's spans come from."""

    ledger: Ledger[P]
    log: Log
    changed: threading.Condition
    abandoned: bool

    def claim(self, worker: Worker[P]) -> Span | None:
        """Takes the lock, and may wait for input."""

    def has_more(self) -> bool:
        """Whether positions of this stretch are waiting, or are still to be read."""

    def input_failure(self, span: Span) -> RecordFailed | None:
        """Asked after the span is fed, without the lock."""

    def settle(self, spans: Sequence[Span], still_read: bool) -> None:
        """These spans are committed. If `still_read`, an ousted worker may be looking at their data."""

    def abandon(self) -> None: ...


class Roster(Generic[P]):
    """The caller holds the dealer's lock."""

    def __init__(self, work: Work[P]) -> None:
        self.work = work
        self.members: list[Member[P]] = []
        self.programs: list[Loaded[P]] = []
        self.failures: dict[str, BaseException] = {}
        self.troubles: dict[str, str] = {}
        self.warnings: list[str] = []  # to be issued on the caller's thread
        self.error: BaseException | None = None  # one that ends the job
        self.in_stretch = False

    @property
    def serving(self) -> list[Member[P]]:
        return [each for each in self.members if each.device not in self.failures]

    def enlist(self, loaded: Loaded[P]) -> None:
        known = self.work.rates.get(loaded.device, 0.0), self.work.overheads.get(loaded.device)
        even = self.work.cost is not None
        self.programs.append(loaded)
        self.members += [Member(loaded, Gauge(*known, even)) for _ in range(loaded.program.workers)]

    def retire(self, dealer: Dealer[P], device: str, error: BaseException) -> None:
        if device not in self.failures:
            self.failures[device] = error
            self.troubles[device] = f"failed: {error}"
            self.warnings.append(f"{device} failed, so the other devices run its records: {error}")
            for member in self.members:
                if member.device == device:
                    self.oust(dealer, member)

    def complain(self, member: Member[P], now: float) -> None:
        if member.device not in self.troubles and member.since is not None:
            silence = f"no answer after {duration(now - member.since)}"
            self.troubles[member.device] = f"stalled: {silence}"
            self.warnings.append(f"{member.device} stalled ({silence}), so other devices ran its records.")

    def commit(self, dealer: Dealer[P], member: Member[P], partial: P) -> None:
        """Count what the worker drained: its own spans, or those of the straggler that it has beaten."""
        straggler, spans = member.racing, member.undrained
        self._close(dealer, member, "running")
        member.pace.records += sum([span.stop - span.start for span in spans]) if straggler else 0
        try:
            dealer.ledger.commit(straggler or member, partial)
        except BaseException as error:
            self.error = self.error or error  # the total is lost, whichever device is to blame
            raise
        if straggler is not None:
            if straggler.is_alarming(now := time.perf_counter()):
                self.complain(straggler, now)
            self.oust(dealer, straggler)
        dealer.settle(spans, still_read=any(each.ousted and each.has_thread for each in self.members))
        self._oust_beyond_limit(dealer)

    def fail(self, dealer: Dealer[P], member: Member[P], failure: RecordFailed | None) -> None:
        """A record failed, or the feed was cancelled. Its accumulator is gone."""
        straggler = member.racing if failure else None
        dealer.ledger.lose(straggler or member, failure)
        for loser in filter(None, (member, straggler)):
            self.oust(dealer, loser)
        self._oust_beyond_limit(dealer)

    def oust(self, dealer: Dealer[P], member: Member[P]) -> None:
        """Take back all that the worker holds, and wait for it no more."""
        dealer.ledger.release(member)
        if member.racing is None:
            member.pace.records -= sum(
                [span.stop - span.start for span in member.undrained[: len(member.fed)]]
            )
        if member.since is not None:
            member.fed.append((member.since, time.perf_counter()))
        self._close(dealer, member, "lost")
        member.ousted, member.engaged, member.cancel.value = True, False, 1
        self.end_races(dealer, member)
        dealer.changed.notify_all()

    def end_races(self, dealer: Dealer[P], straggler: Member[P]) -> None:
        for rival in [each for each in self.members if each.racing is straggler]:
            self.oust(dealer, rival)

    def _oust_beyond_limit(self, dealer: Dealer[P]) -> None:
        """Spans that no longer matter might never end."""
        if dealer.ledger.limit < dealer.ledger.end:
            for member in self.members:
                if member.since is not None and member.racing is None and member.start >= dealer.ledger.limit:
                    dealer.ledger.lose(member)
                    self.oust(dealer, member)

    def _close(self, dealer: Dealer[P], member: Member[P], activity: Activity) -> None:
        part = 1 / member.program.workers
        dealer.log.periods += [Period(member.device, activity, *times, part) for times in member.fed]
        member.undrained, member.fed, member.since, member.racing = [], [], None, None
