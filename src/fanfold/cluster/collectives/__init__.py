"""The strategies that are made of collective operations. Only running one loads MPI."""

from __future__ import annotations

from dataclasses import dataclass

from fanfold.checks import positive_integer
from fanfold.cluster.protocol import Rank, Strategy
from fanfold.errors import ArgumentError

NAMES = ("collective", "pipelined", "shuffle")
WINDOW = 5
_WIDEST = 64  # each place in the window is a communicator


@dataclass(frozen=True)
class Collective:
    """With `records`, each task has that many, and each is followed by a reduction."""

    window: int = 1
    records: int | None = None

    @property
    def name(self) -> str:
        return "collective" if self.window == 1 else "pipelined"

    def run(self, rank: Rank) -> None:
        from fanfold.cluster.collectives.steps import run_collective

        run_collective(rank, self.window, self.records)


@dataclass(frozen=True)
class Shuffle:
    window: int = WINDOW
    records: int | None = None

    @property
    def name(self) -> str:
        return "shuffle"

    def run(self, rank: Rank) -> None:
        from fanfold.cluster.collectives.steps import run_shuffle

        run_shuffle(rank, self.window, self.records)


def named(name: str, window: int | None = None, records: int | None = None) -> Strategy:
    """One of NAMES."""
    if name == "collective":
        if window is not None:
            raise ArgumentError('the "collective" strategy has no window: use strategy="pipelined".')
        return Collective(1, records)
    window = WINDOW if window is None else positive_integer(window, "window=", _WIDEST)
    return Shuffle(window, records) if name == "shuffle" else Collective(window, records)
