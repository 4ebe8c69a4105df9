"""A job that stands for many: tasks that take a given time, each followed by a sum of a given size.

Its tasks sleep, so that a few cores can show how many ranks behave. All else is an ordinary compiled job.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fanfold.cluster import collectives
from fanfold.cluster.strategies import MasterWorker
from fanfold.cluster.target import Mpi, mpi
from fanfold.devices.cpu import Cpu
from fanfold.devices.protocol import Accumulator, CancelFlag, Partial, Plan, Program, Span
from fanfold.reducers import by_key, sum

_LIMB_BYTES = 8


@dataclass(frozen=True)
class Workload:
    tasks: int
    shortest: float  # in seconds, as is the longest
    longest: float
    reduction_bytes: int
    seed: int = 0

    @property
    def seconds(self) -> tuple[float, ...]:
        """Of each task, drawn uniformly."""
        return tuple(
            np.random.default_rng(self.seed).uniform(self.shortest, self.longest, self.tasks).tolist()
        )

    @property
    def job(self) -> tuple[Callable[[int], Any], Any]:
        """The mapper and the reducer, for range(tasks)."""
        keys = max(self.reduction_bytes // _LIMB_BYTES, 1)
        return lambda task: (task % keys, 1), by_key(sum, keys=keys)

    def on(
        self, ranks: int, strategy: str, window: int | None = None, hosts: Iterable[str] | None = None
    ) -> Mpi:
        """Each record is a task."""
        target = mpi(ranks, hosts=hosts, on=_Sleepy(self.seconds), strategy=strategy, window=window)
        if strategy == MasterWorker.name:
            return replace(target, strategy=MasterWorker(records=1))
        return replace(target, strategy=collectives.named(strategy, window, records=1))


@dataclass(frozen=True)
class _Sleepy:
    """One core, which sleeps before each record."""

    seconds: tuple[float, ...]
    name = "sleeping"

    def load(self, plan: Plan) -> Program:
        return _SleepyProgram(Cpu(threads=1).load(plan), self.seconds)


class _SleepyProgram:
    workers = grain = 1

    def __init__(self, program: Program, seconds: tuple[float, ...]) -> None:
        self._program, self._seconds = program, seconds
        self.combine, self.explain = program.combine, program.explain

    def open(self, cancel: CancelFlag) -> Accumulator[Partial]:
        return _SleepyAccumulator(self._program.open(cancel), self._seconds)


class _SleepyAccumulator:
    def __init__(self, accumulator: Accumulator[Partial], seconds: tuple[float, ...]) -> None:
        self._accumulator, self._seconds = accumulator, seconds

    def feed(self, span: Span) -> None:
        for seconds in self._seconds[span.start : span.stop]:
            time.sleep(seconds)
        self._accumulator.feed(span)

    def drain(self) -> Partial:
        return self._accumulator.drain()
