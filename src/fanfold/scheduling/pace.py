"""How long a span should be."""

from __future__ import annotations

import math

from fanfold.compiler import ir

SPAN_SECONDS = 0.025  # long enough to hide the scheduler, short enough for progress and early stops
FIRST_SPAN_SECONDS = 0.003  # where loops can be long, a rate remembered from other params may be far out
LAST_SPAN_SECONDS = 0.0002  # shorter spans would cost more than the balance that they gain
GROWTH = 16  # the first records may be no guide to the rest

TINY_SECONDS = 0.0004  # below this, sharing a job costs more than it saves
WORKER_SECONDS = 0.00005  # waking a worker, opening its accumulator and merging it, all with the GIL
TINY_OPERATIONS = 10**8  # whatever the rate seems to be, the caller must soon be free to see Ctrl-C
BRIEF_OPERATIONS = 10**9
GUESSED_OPERATIONS_PER_SECOND = 10**9
MAX_COST = 10**5


class Pace:
    """One worker's speed, as it goes. Records are `even` if none can take much longer than another."""

    __slots__ = ("_even", "_longest", "_shortest", "rate", "records", "seconds")

    def __init__(self, remembered_rate: float, even: bool) -> None:
        self.rate = remembered_rate  # 0 if unknown
        self.records = 0
        self.seconds = 0.0
        self._even = even
        self._longest = remembered_rate * (SPAN_SECONDS if even else FIRST_SPAN_SECONDS)
        self._shortest = 0.0

    def measure(self, records: int, seconds: float) -> None:
        seconds = max(seconds, 1e-7)
        self.records += records
        self.seconds += seconds
        self.rate = records / seconds
        self._longest = min(self.rate * SPAN_SECONDS, records * GROWTH)
        self._shortest = self.rate * LAST_SPAN_SECONDS

    def span_size(self, total: int, remaining: int, share: float) -> int:
        """For a worker with this share of the speed. Spans shrink, so that all workers end together."""
        if share == 1:
            return int(self._longest)
        if self._even:
            size = max(remaining * share * 0.75, self._shortest)
        else:
            # Cheap records say little about the next ones, so never take many for being quick.
            size = max(remaining * share * 0.5, min(self._shortest, total * share / GROWTH))
        return int(min(size, self._longest))


def is_tiny(records: int, cost: int | None, rate: float) -> bool:
    """Whether these records are best run on the calling thread, where nothing can interrupt them."""
    if cost is None or records > most_unwatched(cost):
        return False
    return records <= TINY_SECONDS * (rate or GUESSED_OPERATIONS_PER_SECOND / cost)


def is_brief(records: int, cost: int | None, rate: float) -> bool:
    """Whether these records are sure to end soon, so that the calling thread may run some."""
    return cost is not None and records <= min(rate * SPAN_SECONDS, BRIEF_OPERATIONS / cost)


def workers_worth_waking(records: int, rate: float) -> int:
    """For brief work. With n workers it takes about seconds / n + n * WORKER_SECONDS, least at this n."""
    return max(math.isqrt(int(records / rate / WORKER_SECONDS)), 2)


def most_unwatched(cost: int | None) -> int:
    """How many records are sure to end soon, whatever their rate has been."""
    return 0 if cost is None else TINY_OPERATIONS // cost


def seconds_alone(workers: int) -> float:
    """How long a job is best run on the calling thread alone. One worker on the pool would gain nothing."""
    return TINY_SECONDS if workers > 1 else 2 * SPAN_SECONDS


def cost_of(kernel: ir.Kernel) -> int | None:
    """The most operations that one record can take. None if a loop could be long."""
    folds = [each.body for each in kernel.accumulators if isinstance(each, ir.Fold)]
    cost = 1 + sum(map(_block_cost, [kernel.body, *folds]))
    return cost if cost <= MAX_COST else None


def _block_cost(block: ir.Block) -> int:
    cost = 0
    for statement in block.statements:
        if isinstance(statement, ir.Call):
            return MAX_COST
        repeats = 1
        if isinstance(statement, ir.Loop | ir.Spread):
            count = statement.count
            repeats = max(int(count.number), 0) if isinstance(count, ir.Constant) else MAX_COST
        # Even a loop with an empty body takes time.
        cost += 1 + repeats * sum(max(_block_cost(inner), 1) for inner in ir.blocks_of(statement))
    return cost
