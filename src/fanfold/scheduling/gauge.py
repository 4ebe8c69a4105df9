"""How long a device takes over a span, and how much of what is left is its due."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from fanfold.scheduling.pace import FIRST_SPAN_SECONDS, GROWTH, LAST_SPAN_SECONDS, SPAN_SECONDS

_SPAN_IN_OVERHEADS = 100
_LAST_SPAN_IN_OVERHEADS = 4
_LONGEST_SPAN_SECONDS = 1.0
_SLOW_GROWTH = 4
_TRUSTED_SECONDS = 0.005  # a shorter span is mostly noise, and moves the rate less


class Gauge:
    """One worker's seconds for a span, as `overhead + records / rate`. The rate is 0 until it is known.

    The overhead is where a line through the quickest span and a much longer one meets zero records. Until
    there has been a longer one, spans grow, or a device with a high overhead would only ever seem slow.
    """

    def __init__(self, rate: float, overhead: float | None, even: bool) -> None:
        self.rate = rate
        self.overhead = overhead or 0.0
        self.knows_overhead = overhead is not None
        self._even = even
        self._records, self._working = 0, 0.0
        self._quickest: tuple[float, int] | None = None
        self._longest = rate * (self.span_seconds if even else max(FIRST_SPAN_SECONDS, self.overhead))

    @property
    def span_seconds(self) -> float:
        return min(max(SPAN_SECONDS, self.overhead * _SPAN_IN_OVERHEADS), _LONGEST_SPAN_SECONDS)

    @property
    def mean_rate(self) -> float:
        """A better guide to the next job than `rate`, which ends on short spans."""
        return self._records / self._working if self._working else self.rate

    def seconds_for(self, records: int) -> float:
        """0 if that is not known."""
        return self.overhead + records / self.rate if self.rate else 0.0

    def measure(self, records: int, seconds: float) -> None:
        seconds = max(seconds, 1e-7)
        self._measure_overhead(records, seconds)
        working = max(seconds - self.overhead, seconds / GROWTH)
        self._records += records
        self._working += working
        weight = min(working / max(_TRUSTED_SECONDS, self.overhead), 1.0)
        if not self.rate or not self.knows_overhead:
            self.rate = records / working
        elif records / working > self.rate:
            self.rate += (records / working - self.rate) * max(weight, 0.5)
        else:
            self.rate = 1 / (weight * working / records + (1 - weight) / self.rate)
        if self.knows_overhead:
            self._longest = min(self.rate * self.span_seconds, max(records * GROWTH, self._longest))
        else:
            # If more records have not taken longer, there is room for many more.
            is_flat = self._quickest is not None and records > self._quickest[1]
            self._longest = records * (GROWTH if seconds < SPAN_SECONDS or is_flat else _SLOW_GROWTH)

    def measure_unfinished(self, records: int, seconds: float) -> None:
        """The span was cancelled after this long, so the worker is no faster than that."""
        if not self.rate or seconds > self.seconds_for(records):
            self.rate = records / max(seconds - self.overhead, 1e-7)
            self._longest = min(self._longest, self.rate * self.span_seconds)

    def _measure_overhead(self, records: int, seconds: float) -> None:
        least, few = self._quickest or (seconds, records)
        least, few = self._quickest = min(least, seconds), min(few, records)
        if records >= 2 * few and seconds >= 2 * least:
            fitted = max(least - few * (seconds - least) / (records - few), 0.0)
            # If the rate has changed since the quickest span, the line gives too much.
            self.overhead = min(fitted, self.overhead) if self.knows_overhead else fitted
            self.knows_overhead = True
        self.overhead = min(self.overhead, least)

    def span_size(self, seconds: float) -> int:
        """With this long to go. Spans shrink, for as long as the balance is worth another overhead."""
        working = seconds - self.overhead
        if working > max(self.overhead * _LAST_SPAN_IN_OVERHEADS, LAST_SPAN_SECONDS):
            working *= 0.75 if self._even else 0.5
        return int(min(max(working, 0.0) * self.rate, self._longest))


class Prospect(NamedTuple):
    """A worker that could start on records so many seconds from now, at this rate."""

    wait: float
    rate: float


def seconds_to_finish(records: int, workers: Sequence[Prospect]) -> float:
    """If they all end together. Those whose wait is longer than that take no part."""
    seconds, rate, owed = math.inf, 0.0, float(records)
    for worker in sorted(workers):
        if worker.wait >= seconds:
            break
        rate += worker.rate
        owed += worker.rate * worker.wait
        seconds = owed / rate
    return seconds


def records_within(seconds: float, workers: Sequence[Prospect]) -> int:
    """How many whole records they finish in less than this time."""
    return sum([max(math.ceil((seconds - worker.wait) * worker.rate - 1e-6) - 1, 0) for worker in workers])
