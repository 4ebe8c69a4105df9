"""When a batch is full, and how long it may wait."""

from __future__ import annotations

from dataclasses import dataclass

from fanfold.scheduling.gauge import Gauge

MOST_TUPLES = 1 << 24
# A tuple may wait for the batch that is running and the one that is packed, before its own runs.
_BATCHES_IN_LATENCY = 3
_FIRST_SIZE, _GROWTH = 64, 4


@dataclass(frozen=True)
class Limits:
    count: int | None  # None to meet the latency
    bytes: int
    deadline: float
    latency: float


class Sizer:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._gauge = Gauge(0.0, None, even=True)
        self._has_compiled = self._has_shrunk = False
        self.count = limits.count or _FIRST_SIZE

    def measure(self, tuples: int, seconds: float) -> None:
        if self._limits.count is not None or not self._has_compiled:
            self._has_compiled = True
            return
        gauge, budget = self._gauge, self._limits.latency / _BATCHES_IN_LATENCY
        gauge.measure(tuples, seconds)
        if gauge.knows_overhead:
            # If a batch's fixed cost alone is over the budget, smaller batches would only fall behind.
            wanted = gauge.rate * max(budget - gauge.overhead, gauge.overhead)
        elif tuples >= self.count:
            # Sizes on both sides are tried, until it shows how much of the time is fixed.
            may_grow = seconds < budget or tuples == 1 or self._has_shrunk
            wanted = tuples * _GROWTH if may_grow else tuples / _GROWTH
            self._has_shrunk |= not may_grow
        else:
            return
        # Time goes up in steps, a gang or a wave at a time, so a small batch makes a kernel seem slow. And
        # one batch may be slow by chance.
        least = self.count if seconds <= budget else self.count / _GROWTH
        self.count = int(max(min(wanted, self.count * _GROWTH, MOST_TUPLES), least, 1))
