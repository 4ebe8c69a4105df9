"""The strategies by name, and the choice among them."""

from __future__ import annotations

from typing import Any

from fanfold.errors import ArgumentError, InputError
from fanfold.structs import dataclass

NAMES = ("master-worker", "collective", "pipelined", "shuffle")


@dataclass(frozen=True)
class MasterWorker:
    """Rank 0 runs it over its own messages, so that it can do without any other rank."""

    records: int | None = None  # in a task, if that is not to be chosen by speed
    by_key: bool = True  # whether many keys are merged on the ranks
    name = "master-worker"


def check_strategy(strategy: Any, window: int | None) -> None:
    if window is not None:
        if strategy not in ("pipelined", "shuffle"):
            raise ArgumentError('window= goes with strategy="pipelined" or "shuffle".')
        from fanfold.cluster import collectives

        collectives.named(strategy, window)
    if isinstance(strategy, str):
        if strategy not in NAMES:
            raise InputError(f"unknown strategy {strategy!r}. Choose from {', '.join(map(repr, NAMES))}.")
    elif not (strategy is None or isinstance(strategy, MasterWorker) or hasattr(strategy, "run")):
        raise ArgumentError(f'strategy= takes a name, such as "collective", not {strategy!r}.')


@dataclass(frozen=True)
class Traits:
    """Of a job, for the choice."""

    ranks: int
    stops: bool
    is_even: bool  # no record takes much longer than another
    has_hashed_keys: bool
    is_pieced: bool


# Up to this many, one rank keeps up with dealing to all the others and with passing on their partials.
_FEW_RANKS = 32


def chosen(strategy: Any, window: int | None, traits: Traits) -> Any:
    """A job that stops early has no use for a reduction: each task's finding is wanted at once."""
    if traits.stops and not isinstance(strategy, MasterWorker):
        return MasterWorker()
    name = _automatic(traits) if strategy is None else strategy
    if not isinstance(name, str):
        return strategy
    if name == MasterWorker.name:
        return MasterWorker()
    from fanfold.cluster import collectives

    return collectives.named(name, window)


def _automatic(traits: Traits) -> str:
    if traits.ranks <= _FEW_RANKS or traits.is_pieced or not traits.is_even:
        return MasterWorker.name
    return "shuffle" if traits.has_hashed_keys else "pipelined"
