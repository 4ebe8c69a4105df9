"""What a worker of a team does on its thread: it feeds spans, drains them, and races stragglers."""

from __future__ import annotations

import time
from typing import Generic

from fanfold.devices.protocol import Accumulator, Cancelled, RecordFailed, Span
from fanfold.errors import DeviceError
from fanfold.scheduling.members import Member, straggler_for
from fanfold.scheduling.roster import Dealer, Roster
from fanfold.scheduling.work import P


class Turns(Generic[P]):
    """The worker may be ousted whenever the lock is not held, so it looks each time that it takes it."""

    def __init__(self, roster: Roster[P], dealer: Dealer[P], member: Member[P]) -> None:
        self._roster, self._dealer, self._member = roster, dealer, member
        self._lock = dealer.changed

    def take(self) -> None:
        """Until there is nothing for it to do."""
        roster, member = self._roster, self._member
        try:
            while self._take_one():
                pass
        except BaseException as error:
            with self._lock:
                if isinstance(error, DeviceError):
                    roster.retire(self._dealer, member.device, error)
                elif not member.ousted:
                    roster.error = roster.error or error
            member.accumulator = None
        finally:
            with self._lock:
                member.has_thread = member.engaged = False
                self._lock.notify_all()

    def _take_one(self) -> bool:
        roster, member = self._roster, self._member
        if member.ousted:
            member.accumulator, member.ousted = None, False
        with self._lock:
            if not self._is_needed():
                return False
            member.cancel.value = 0  # or it would cancel the opening too
        accumulator = member.opened()
        with self._lock:
            if not self._is_needed():
                return False
            member.engaged = True
        try:
            if (span := self._dealer.claim(member)) is not None:
                if self._feed(accumulator, span) and (roster.work.stops or member.should_drain()):
                    self._drain(accumulator)
            elif member.undrained and not self._dealer.abandoned:
                self._drain(accumulator)
            else:
                return self._race(accumulator)
        except (RecordFailed, Cancelled) as reason:
            with self._lock:
                if not member.ousted:
                    roster.fail(self._dealer, member, reason if isinstance(reason, RecordFailed) else None)
        return True

    def _is_needed(self) -> bool:
        roster = self._roster
        return roster.in_stretch and not self._dealer.abandoned and self._member.device not in roster.failures

    def _feed(self, accumulator: Accumulator[P], span: Span) -> bool:
        member, dealer, records = self._member, self._dealer, span.stop - span.start
        with self._lock:
            if member.ousted or dealer.abandoned or span.start >= dealer.ledger.limit:
                self._roster.oust(dealer, member)
                return False
            member.undrained.append(span)
            member.cancel.value = 0
            began = member.enter(member.gauge.seconds_for(records))
        self._run(accumulator, span, began)
        with self._lock:
            if member.ousted:
                return False
            member.leave()
            member.pace.records += records
            self._roster.end_races(dealer, member)
        return True

    def _run(self, accumulator: Accumulator[P], span: Span, began: float) -> None:
        member, work = self._member, self._roster.work
        try:
            accumulator.feed(span)
        except Cancelled:
            member.gauge.measure_unfinished(span.stop - span.start, time.perf_counter() - began)
            raise
        except RecordFailed:
            self._check_input(span)
            raise
        seconds = time.perf_counter() - began
        member.gauge.measure(max(min(span.stop, self._dealer.ledger.limit) - span.start, 1), seconds)
        if member.gauge.knows_overhead:
            work.overheads[member.device] = member.gauge.overhead
        work.rates[member.device] = member.pace.rate = member.gauge.mean_rate
        self._check_input(span)

    def _check_input(self, span: Span) -> None:
        if not self._member.ousted and (failure := self._dealer.input_failure(span)) is not None:
            with self._lock:
                self._dealer.ledger.overrule(failure)
            raise failure

    def _drain(self, accumulator: Accumulator[P]) -> None:
        member = self._member
        with self._lock:
            if member.ousted:
                return
            began = member.enter(member.drain_seconds)
        partial = accumulator.drain()
        with self._lock:
            if not member.ousted:
                member.leave()
                self._roster.end_races(self._dealer, member)
                self._roster.commit(self._dealer, member, partial)
        member.drain_seconds = time.perf_counter() - began

    def _race(self, accumulator: Accumulator[P]) -> bool:
        """Run all that a straggler holds. Whichever of the two ends first counts."""
        member = self._member
        with self._lock:
            straggler = straggler_for(member, self._roster.members, time.perf_counter())
            if straggler is None or member.ousted or self._dealer.abandoned:
                return False
            spans = member.undrained = list(straggler.undrained)
            member.racing, member.cancel.value = straggler, 0
            member.enter(member.seconds_for(spans))
        for span in spans:
            self._run(accumulator, span, time.perf_counter())
            if member.ousted:
                return True
        partial = accumulator.drain()
        with self._lock:
            if not member.ousted:
                member.leave()
                self._roster.commit(self._dealer, member, partial)
        return True
