"""Where each rank sits, and its share of its machine."""

from __future__ import annotations

import os
import platform
from collections.abc import Sequence
from typing import NamedTuple

from fanfold.devices.cpu.cores import usable_cores


class Whereabouts(NamedTuple):
    host: str
    pid: int
    processors: frozenset[int]  # that it may run on
    usable: int  # fewer, under a quota


class Seat(NamedTuple):
    number: int
    host: str
    cores: int
    neighbours: int  # the ranks on its host, itself among them
    is_remote: bool  # from rank 0
    owns_process: bool  # it runs no script of the user's

    def __str__(self) -> str:
        return f"rank {self.number} ({self.host})"


def whereabouts() -> Whereabouts:
    processors = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    return Whereabouts(platform.node(), os.getpid(), frozenset(processors), usable_cores())


def seat_of(number: int, everyone: Sequence[Whereabouts], *, owns_process: bool) -> Seat:
    """Ranks that may run on the same processors divide them. One that is bound to its own keeps them."""
    own = everyone[number]
    neighbours = [rank for rank, each in enumerate(everyone) if each.host == own.host]
    has_quota = own.usable < len(own.processors)
    sharers = [rank for rank in neighbours if has_quota or everyone[rank].processors & own.processors]
    each, extra = divmod(own.usable, len(sharers))
    cores = max(each + (sharers[::-1].index(number) < extra), 1)  # rank 0 has the most else to do
    return Seat(number, own.host, cores, len(neighbours), own.host != everyone[0].host, owns_process)
