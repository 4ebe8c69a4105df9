"""What each task has done, as figures that add up over tasks and subtract over time."""

from __future__ import annotations

import math
import threading
from collections import Counter
from dataclasses import dataclass, field

# Bucket k holds latencies up to 2 ** (k / BUCKETS_PER_DOUBLING) seconds, so a percentile is at most 9% high.
BUCKETS_PER_DOUBLING = 8


@dataclass(frozen=True)
class Metrics:
    """Counts are of tuples. A spout's latency runs from reading a tuple until all its results are out, and a
    bolt's from the tuple's arrival until the bolt is done with it.
    """

    emitted: int = 0
    acked: int = 0
    failed: int = 0  # sent to the dead letters
    replayed: int = 0
    batches: int = 0
    batched: int = 0  # the tuples in those batches
    latency_seconds: float = 0.0  # summed over the tuples acked
    latencies: dict[int, int] = field(default_factory=dict, repr=False)

    @property
    def batch_size(self) -> float:
        return self.batched / self.batches if self.batches else 0.0

    def latency(self, percentile: float) -> float:
        """In seconds, or NaN if nothing was acked."""
        wanted = sum(self.latencies.values()) * percentile / 100
        for bucket in sorted(self.latencies):
            if (wanted := wanted - self.latencies[bucket]) <= 0:
                return float(2 ** (bucket / BUCKETS_PER_DOUBLING))
        return math.nan

    def __add__(self, other: Metrics) -> Metrics:
        return self._combined(other, 1)

    def __sub__(self, earlier: Metrics) -> Metrics:
        return self._combined(earlier, -1)

    def _combined(self, other: Metrics, sign: int) -> Metrics:
        latencies = Counter(self.latencies)
        latencies.update({bucket: sign * count for bucket, count in other.latencies.items()})
        totals = {
            name: total + sign * vars(other)[name]
            for name, total in vars(self).items()
            if name != "latencies"
        }
        return Metrics(**totals, latencies=dict(+latencies))


class Meter:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals: Counter[str] = Counter()
        self._latency_seconds = 0.0
        self._latencies: Counter[int] = Counter()

    def count(self, **amounts: int) -> None:
        with self._lock:
            for name, amount in amounts.items():
                self._totals[name] += amount

    def ack(self, tuples: int, seconds: float) -> None:
        with self._lock:
            self._totals["acked"] += tuples
            self._latency_seconds += tuples * seconds
            self._latencies[math.ceil(math.log2(max(seconds, 1e-6)) * BUCKETS_PER_DOUBLING)] += tuples

    def read(self) -> Metrics:
        with self._lock:
            return Metrics(
                **self._totals, latency_seconds=self._latency_seconds, latencies=dict(self._latencies)
            )
