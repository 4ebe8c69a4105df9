"""Unlike devices at work on one job. They come late, run at their own speeds, and may fail or stall.

Each worker has a thread, and the caller's thread watches them. The job never waits for a worker that it can
do without: one that is compiling, has stalled, or has been beaten to its spans is left to end by itself.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable
from typing import Generic

from fanfold import pool
from fanfold.errors import CompileError, DeviceError, DeviceWarning
from fanfold.scheduling import members
from fanfold.scheduling.members import Member
from fanfold.scheduling.roster import Dealer, Roster
from fanfold.scheduling.turns import Turns
from fanfold.scheduling.work import Loaded, P, Work
from fanfold.scheduling.worker import Worker

# How long a worker may be overdue before it is given up on. Records with long loops may just be heavy.
PATIENCE_SECONDS = 2.0
_UNEVEN_PATIENCE = 5
_PATIENCE_GROWTH = 4

_SHORTEST_WAIT_SECONDS = 0.0005
_STOPPING_SECONDS = 0.3  # how long Ctrl-C, or the interpreter's exit, waits for workers
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Team(Generic[P]):
    def __init__(self, work: Work[P]) -> None:
        self.roster = Roster(work)
        self._latecomers = work.latecomers
        self._arrived = 0
        self._patience = PATIENCE_SECONDS * (_UNEVEN_PATIENCE if work.cost is None else 1)
        for loaded in work.programs:
            self.roster.enlist(loaded)

    def run(self, dealer: Dealer[P], tick: Callable[[], None]) -> None:
        """Run a stretch. Everything is drained when it ends, so that its data is no longer needed."""
        roster, changed = self.roster, dealer.changed
        if self._latecomers is not None:
            self._latecomers.on_arrival = functools.partial(_notify, changed)
        try:
            roster.in_stretch = True
            ticked = time.perf_counter()
            while roster.in_stretch:
                self._welcome(dealer)
                for member in self._watch(dealer):
                    pool.detach(Turns(roster, dealer, member).take, _STOPPING_SECONDS)
                self._warn()
                if (now := time.perf_counter()) - ticked >= pool.TICK_SECONDS:
                    ticked = now
                    tick()
        except BaseException:
            dealer.abandon()
            with changed:
                changed.wait_for(lambda: not any(each.engaged for each in roster.members), _STOPPING_SECONDS)
            raise

    def span_size(self, worker: Worker[P], remaining: int | None, least: int) -> int:
        assert isinstance(worker, Member)
        return members.span_size(worker, self.roster.members, remaining, least, time.perf_counter())

    def _welcome(self, dealer: Dealer[P]) -> None:
        latecomers, roster = self._latecomers, self.roster
        if latecomers is None or self._arrived == len(latecomers.devices):
            return
        latecomers.call()
        with dealer.changed:
            for device, outcome, _ in latecomers.arrivals[self._arrived :]:
                self._arrived += 1
                if isinstance(outcome, DeviceError | CompileError):
                    roster.retire(dealer, device, outcome)
                elif isinstance(outcome, BaseException):
                    raise outcome
                elif all(device != loaded.device for loaded in roster.programs):
                    roster.enlist(Loaded(device, outcome))

    def _watch(self, dealer: Dealer[P]) -> list[Member[P]]:
        """The idle workers that are needed now. If there are none, this waits for a change."""
        roster = self.roster
        with dealer.changed:
            if roster.error is not None:
                raise roster.error
            now = time.perf_counter()
            self._give_up_on_stalled(dealer, now)
            engaged = [each for each in roster.members if each.engaged]
            if not engaged and not dealer.has_more():
                roster.in_stretch = False
                return []
            if not roster.serving and self._arrived == len(
                self._latecomers.devices if self._latecomers else ()
            ):
                causes = "".join(f"\n  {device}: {error}" for device, error in roster.failures.items())
                raise DeviceError(f"every device has failed:{causes}")
            idle = [each for each in roster.serving if not each.has_thread]
            if needed := self._needed(dealer, idle, now):
                return needed
            # With a worker to spare, look again before another can have been late for long.
            busy_for = min([now - each.since for each in engaged if each.since is not None], default=0.0)
            wait = max(busy_for / 4, _SHORTEST_WAIT_SECONDS) if idle else pool.TICK_SECONDS
            dealer.changed.wait(min(wait, pool.TICK_SECONDS))
            return []

    def _give_up_on_stalled(self, dealer: Dealer[P], now: float) -> None:
        if stalled := members.stalled(self.roster.serving, now, self._patience):
            self._patience *= _PATIENCE_GROWTH
        for member in stalled:
            self.roster.complain(member, now)
            self.roster.oust(dealer, member)

    def _needed(self, dealer: Dealer[P], idle: list[Member[P]], now: float) -> list[Member[P]]:
        everyone, remaining = self.roster.members, dealer.ledger.remaining or None
        # One of a device's idle workers speaks for them all.
        speakers = {each.device: each for each in idle}
        if dealer.has_more():
            keen = {
                device
                for device, each in speakers.items()
                if members.span_size(each, everyone, remaining, 1, now)
            }
            needed = [each for each in idle if each.device in keen][:remaining]
        else:
            needed = [each for each in speakers.values() if members.straggler_for(each, everyone, now)]
        for member in needed:
            member.has_thread, member.engaged = True, member.accumulator is not None and not member.ousted
        return needed

    def _warn(self) -> None:
        while self.roster.warnings:
            level, frame = 1, sys._getframe()
            while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
                level, frame = level + 1, frame.f_back
            warnings.warn(self.roster.warnings.pop(0), DeviceWarning, stacklevel=level)


def _notify(changed: threading.Condition) -> None:
    with changed:
        changed.notify_all()
