"""A round as a series of steps. "collective" and "pipelined" differ only in how many are under way."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from fanfold.cluster.collectives.flights import Exchange, Window, result_of
from fanfold.cluster.collectives.lanes import Lane, lanes_of
from fanfold.cluster.collectives.reduction import reduce
from fanfold.cluster.collectives.shuffling import shuffle
from fanfold.cluster.protocol import Rank

_PATIENCE = 20  # mapping goes on for this many times as long as a reduction takes, before the next


class _Signal(IntEnum):
    MAP = 0
    REDUCE = 1
    LAST = 2


def run_collective(rank: Rank, window: int, records: int | None) -> None:
    cadence = _Cadence(always=records is not None)

    def reduced(lane: Lane, taken: Future[Any]) -> Exchange[None]:
        partial = yield from result_of(taken)
        if records is None:
            yield from lane.barrier()  # so that waiting for a slow rank is not taken for the cost of reducing
        began = time.perf_counter()
        yield from reduce(lane, rank.wire, partial, rank.deliver)
        cadence.measure(time.perf_counter() - began)

    run_steps(rank, window, records, cadence.is_due, reduced)


def run_shuffle(rank: Rank, window: int, records: int | None) -> None:
    def reduced(lane: Lane, taken: Future[Any]) -> Exchange[None]:
        yield from shuffle(lane, rank.wire, (yield from result_of(taken)), rank.deliver)

    run_steps(rank, window, records, lambda: False, reduced)


def run_steps(
    rank: Rank,
    width: int,
    records: int | None,
    is_due: Callable[[], bool],
    reduced: Callable[[Lane, Future[Any]], Exchange[None]],
) -> None:
    """A step scatters a task to each rank, and ends when all have run theirs and, if that is due, reduced.

    Each step under way has a communicator of its own, as ranks reach the stages of two in either order.
    """
    window = Window(rank)
    first, *others = window.run(lanes_of(rank, 1 if width == 1 else 1 + width))
    is_owed = False
    for lane in itertools.cycle(others or [first]):
        window.narrow(width - 1)
        signal, tasks = _Signal.MAP, []
        if first.rank == 0:
            if (dealt := rank.deal(records)) is None:
                signal, tasks = _Signal.LAST, [np.empty(0, np.uint8)] * first.size
            else:
                signal, tasks = _Signal.REDUCE if is_due() else _Signal.MAP, dealt
        number, task = window.run(first.scatter(signal, tasks))
        if number == _Signal.LAST:
            break
        running = rank.submit(task)
        is_owed = number == _Signal.MAP
        window.start(_mapped(lane, running) if is_owed else reduced(lane, rank.take()))
    if is_owed:
        window.start(reduced(lane, rank.take()))
    window.narrow(0)


def _mapped(lane: Lane, running: Future[None]) -> Exchange[None]:
    yield from result_of(running)
    yield from lane.barrier()


@dataclass
class _Cadence:
    """A small partial is reduced after every task. A large one is combined locally over several."""

    always: bool
    due: float = 0.0

    def is_due(self) -> bool:
        if not self.always and time.perf_counter() < self.due:
            return False
        self.due = float("inf")  # until this one has been timed
        return True

    def measure(self, seconds: float) -> None:
        self.due = time.perf_counter() + _PATIENCE * seconds
