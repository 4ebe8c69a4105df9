"""A model of how long each strategy takes on any number of ranks, fitted to runs on a few.

The time is that of the strategy's schedule if messages were free, plus three costs: one for the job, one for
each task, which rank 0 pays in turn, and one for each level of each reduction's tree.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fanfold.cluster.collectives import WINDOW
from fanfold.cluster.lead.master import QUEUED_PER_RANK


def free_seconds(strategy: str, seconds: Sequence[float], ranks: int, window: int | None = None) -> float:
    """For tasks that take these times, in order."""
    if strategy == "master-worker":
        return _dealt_on_demand(seconds, ranks)
    width = 1 if strategy == "collective" else window or WINDOW
    steps = np.pad(seconds, (0, -len(seconds) % ranks)).reshape(-1, ranks)
    free_at, ends = np.zeros(ranks), [0.0] * width
    for step in steps:  # a step starts once the one that is a window before it has ended on every rank
        free_at = np.maximum(free_at, ends[-width]) + step
        ends.append(float(free_at.max()))
    return ends[-1]


def _dealt_on_demand(seconds: Sequence[float], ranks: int) -> float:
    free_at = [0.0] * ranks
    places = [(0.0, depth, rank) for depth in range(QUEUED_PER_RANK) for rank in range(ranks)]
    for task in seconds:
        _, depth, rank = heapq.heappop(places)
        free_at[rank] += task
        heapq.heappush(places, (free_at[rank], depth, rank))
    return max(free_at)


class Measurement(NamedTuple):
    ranks: int
    tasks: int
    overhead: float  # the seconds beyond `free_seconds`


@dataclass(frozen=True)
class Costs:
    strategy: str
    job: float
    task: float
    level: float

    @classmethod
    def fitted(cls, strategy: str, measured: Sequence[Measurement]) -> Costs:
        """By least squares, with no cost below zero."""
        counts = np.array([_counts(strategy, each.ranks, each.tasks) for each in measured])
        overheads = np.array([each.overhead for each in measured])
        fits = []
        for is_used in itertools.product((0, 1), repeat=3):
            costs = np.linalg.lstsq(counts * is_used, overheads)[0] * is_used
            if (costs >= 0).all():
                fits.append((float(np.square(counts @ costs - overheads).sum()), costs.tolist()))
        return cls(strategy, *min(fits)[1])

    def overhead(self, ranks: int, tasks: int) -> float:
        return float(np.dot(_counts(self.strategy, ranks, tasks), (self.job, self.task, self.level)))


def _counts(strategy: str, ranks: int, tasks: int) -> tuple[float, float, float]:
    reductions = {"master-worker": 0, "shuffle": 1}.get(strategy, math.ceil(tasks / ranks))
    return 1, tasks, reductions * math.log2(ranks)
