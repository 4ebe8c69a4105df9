"""How many records a task should have."""

from __future__ import annotations

from fanfold.cluster.messages import Round
from fanfold.scheduling.pace import FIRST_SPAN_SECONDS, GROWTH

TASK_SECONDS = 0.06  # long enough to hide its messages, short enough for progress and early stops
_SECONDS_PER_RANK = 0.002  # among many ranks tasks are longer, or rank 0 could not keep up
_LAST_TASK_SECONDS = 0.002
_GRAIN = 64  # the widest gang of a compiled job


class Sizing:
    """What is known of the speed of one kind of job. It is kept from round to round, and from job to job."""

    def __init__(self) -> None:
        self._rates: dict[int, float] = {}  # records a second, by rank
        self._latest = 0.0
        self._job = -1
        self._proven = 0  # the largest task that this job has run

    def begin(self, round: Round, ranks: int) -> None:
        if round.job != self._job:
            self._job, self._proven = round.job, 0
        self._ranks = ranks
        self._is_even = bool(round.guessed_rate)
        self._latest = self._latest or round.guessed_rate
        self._least = 1 if round.kind is None else _GRAIN
        self.task_seconds = max(TASK_SECONDS, ranks * _SECONDS_PER_RANK)

    def measure(self, rank: int, records: int, seconds: float) -> None:
        if records:
            self._rates[rank] = self._latest = records / max(seconds, 1e-6)
            self._proven = max(self._proven, records)

    @property
    def is_known(self) -> bool:
        return bool(self._proven or (self._is_even and self._rates))

    def rate(self, rank: int | None = None) -> float:
        return self._latest if rank is None else self._rates.get(rank, self._latest)

    def size(self, rank: int | None, total: int, remaining: int) -> int:
        """For one rank, tasks shrink so that all end together. For None, every rank gets the same."""
        rate = self.rate(rank)
        if self._is_even and self.is_known:
            size = rate * self.task_seconds
        elif self._proven:
            size = min(rate * self.task_seconds, self._proven * GROWTH)
        else:
            size = rate * FIRST_SPAN_SECONDS
        size = max(size, self._least)
        if rank is None:
            size = min(size, -(-remaining // self._ranks))
        else:
            # Cheap records say little about the next ones, so never take many for being quick.
            fair = -(-total // (self._ranks * (1 if self._is_even else 4)))
            smallest = min(max(rate * _LAST_TASK_SECONDS, self._least), fair)
            size = min(size, max(remaining / (3 * self._ranks), smallest))
        records = max(int(size), 1)
        return records + -records % _GRAIN if records > 16 * _GRAIN else records
