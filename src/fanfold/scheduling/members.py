"""The workers of a team of unlike devices, and the decisions about them that rest on time."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from fanfold.devices.protocol import Span
from fanfold.scheduling.gauge import Gauge, Prospect, records_within, seconds_to_finish
from fanfold.scheduling.pace import Pace
from fanfold.scheduling.work import Loaded, P
from fanfold.scheduling.worker import Worker

# A worker drains when that costs under this part of its time, so that a failure loses little...
_DRAINING_SHARE = 0.01
# ...and before it keeps too many spans, or pieces of a file, from being released.
_MOST_UNDRAINED_SPANS = 256
_MOST_UNDRAINED_PIECES = 8

_LATE_FACTOR, _LATE_SECONDS = 1.5, 0.001
_ALARMING_FACTOR, _ALARMING_SECONDS, _ALARMING_FIRST_SECONDS = 10, 0.1, 2.0
_STALLED_FACTOR = 20


class Member(Worker[P]):
    """The team's lock guards all of this, apart from the accumulator, which is its thread's."""

    def __init__(self, loaded: Loaded[P], gauge: Gauge) -> None:
        super().__init__(loaded, Pace(0.0, even=False))
        self.gauge = gauge
        self.pace.rate = gauge.rate
        self.has_thread = False
        self.engaged = False  # the stretch is not over while it is
        self.ousted = False  # what its accumulator holds no longer counts
        self.undrained: list[Span] = []
        self.fed: list[tuple[float, float]] = []  # when each of those that it has finished began and ended
        self.since: float | None = None  # when it went into the device
        self.expected = 0.0  # how long that should take
        self.racing: Member[P] | None = None  # the straggler whose spans it is running too
        self.drain_seconds = 0.0

    def enter(self, expected: float) -> float:
        self.since, self.expected = time.perf_counter(), expected
        return self.since

    def leave(self) -> None:
        assert self.since is not None
        self.fed.append((self.since, time.perf_counter()))
        self.since = None

    def is_late(self, now: float) -> bool:
        return self.since is not None and now - self.since > self.expected * _LATE_FACTOR + _LATE_SECONDS

    def has_stalled(self, now: float, patience: float) -> bool:
        return self.since is not None and now - self.since > self.expected * _STALLED_FACTOR + patience

    def is_alarming(self, now: float) -> bool:
        """Too late for it to be chance. A first span may be slow for many reasons."""
        least = _ALARMING_SECONDS if self.gauge.rate else _ALARMING_FIRST_SECONDS
        return self.since is not None and now - self.since > max(self.expected * _ALARMING_FACTOR, least)

    def free_in(self, now: float) -> float:
        return 0.0 if self.since is None else max(self.since + self.expected - now, 0.0)

    def seconds_for(self, spans: Sequence[Span]) -> float:
        return sum([self.gauge.seconds_for(span.stop - span.start) for span in spans]) + self.drain_seconds

    def should_drain(self) -> bool:
        fed = self.fed
        return bool(fed) and (
            (fed[-1][1] - fed[0][0]) * _DRAINING_SHARE >= self.drain_seconds
            or len(self.undrained) >= _MOST_UNDRAINED_SPANS
            or len({id(span.arguments) for span in self.undrained}) >= _MOST_UNDRAINED_PIECES
        )


def span_size(
    member: Member[P], members: Sequence[Member[P]], remaining: int | None, least: int, now: float
) -> int:
    """So that all end together. It is 0 if the others would finish before this one had run `least` records.

    `remaining` is None while the end is not in sight.
    """
    gauge = member.gauge
    if not gauge.rate:
        return least
    size = max(gauge.span_size(math.inf), least)
    if remaining is None or remaining > 2 * gauge.seconds_for(size) * sum(
        [each.gauge.rate for each in members]
    ):
        return size
    others = [
        Prospect(each.free_in(now) + each.gauge.overhead + each.drain_seconds, each.gauge.rate)
        for each in members
        if each.engaged and each.gauge.rate and each is not member and not each.is_late(now)
    ]
    itself = Prospect(gauge.overhead + member.drain_seconds, gauge.rate)
    size = gauge.span_size(seconds_to_finish(remaining, [itself, *others]) - member.drain_seconds)
    if size >= (least := min(least, remaining)):
        return size
    return least if records_within(itself.wait + least / itself.rate, others) < remaining else 0


def straggler_for(member: Member[P], members: Sequence[Member[P]], now: float) -> Member[P] | None:
    """A worker of another device that this idle one may well beat, by running all that it holds."""
    raced = [each.racing for each in members if each.device == member.device]
    for other in members:
        if other.device != member.device and other.racing is None and other not in raced:
            seconds = member.seconds_for(other.undrained)
            if other.is_late(now) or 0 < seconds * _LATE_FACTOR + _LATE_SECONDS < other.free_in(now):
                return other
    return None


def stalled(members: Sequence[Member[P]], now: float, patience: float) -> list[Member[P]]:
    """Those to give up on. If every device is slow at once, it is the records that are heavy."""
    suspects = [each for each in members if each.racing is None and each.has_stalled(now, patience)]
    if not suspects:
        return []
    able = {each.device for each in members if each.engaged or not each.has_thread}
    slow = {each.device for each in members if each.is_alarming(now)} | {each.device for each in suspects}
    return suspects if able - slow else []
