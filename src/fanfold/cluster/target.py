"""`ff.mpi`, and telling whether `on=` asks for a cluster. Nothing here loads MPI."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any, Self, TypeAlias

from fanfold.checks import positive_integer
from fanfold.cluster.strategies import check_strategy
from fanfold.devices import selection
from fanfold.devices.python import inside_mapper
from fanfold.errors import ArgumentError, DeviceError, InputError
from fanfold.structs import dataclass

MAX_RANKS = 4096
_HOST = r"(\w[\w.-]*)(?::([1-9][0-9]{0,3}))?"


@dataclass(frozen=True)
class Mpi:
    ranks: int | None = None
    hosts: tuple[tuple[str, int], ...] | None = None  # each with its slots
    on: selection.On = "cpu"
    strategy: Any = None
    window: int | None = None
    spread: bool = False

    def close(self) -> None:
        """End the ranks that were started for these `ranks` and `hosts`. A later job starts new ones."""
        from fanfold.cluster.caller.linking import close_ranks

        close_ranks(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


On: TypeAlias = selection.On | Mpi


def mpi(
    ranks: int | None = None,
    *,
    hosts: Iterable[str] | None = None,
    on: selection.On = None,
    strategy: str | None = None,
    window: int | None = None,
    spread: bool = False,
) -> Mpi:
    """MPI ranks: those of mpiexec or srun if this process is one, or else ranks that the first job starts.

    Those are kept until `close()`, the end of a `with` block, or the end of this process.

    Args:
        ranks: How many to start. By default, one for each slot of the hosts, or each core of this machine.
        hosts: Names such as "node1", or "node1:4" for four slots. Ranks are shared among the slots.
        on: Each rank's devices. By default, its share of its machine's cores.
        strategy: "master-worker", "collective", "pipelined" or "shuffle". By default it is chosen by job.
        window: How many operations "pipelined" and "shuffle" keep outstanding. By default, 5.
        spread: Leave a keyed result on the ranks, to be the next job's input or be written as Parquet.
    """
    if ranks is not None:
        ranks = positive_integer(ranks, "ranks=", MAX_RANKS)
    if _is_cluster(on) or (isinstance(on, list | tuple) and any(map(_is_cluster, on))):
        raise ArgumentError('on= of ff.mpi takes the devices of one rank, such as "cpu" or "python".')
    if spread:
        if strategy not in (None, "shuffle"):
            raise ArgumentError(f'spread=True goes with strategy="shuffle", not {strategy!r}.')
        strategy = "shuffle"
    check_strategy(strategy, window)
    return Mpi(
        ranks,
        None if hosts is None else _slots(hosts),
        "cpu" if on is None else on,
        strategy,
        window,
        bool(spread),
    )


def _slots(hosts: Iterable[str]) -> tuple[tuple[str, int], ...]:
    if isinstance(hosts, str | bytes) or not isinstance(hosts, Iterable):
        raise ArgumentError(f'hosts= takes a list of names, such as ["node1", "node2:4"], not {hosts!r}.')
    slots = []
    for host in hosts:
        if not isinstance(host, str) or (match := re.fullmatch(_HOST, host, re.ASCII)) is None:
            raise InputError(
                f'{host!r} is not a host. Give a name or an IPv4 address, as in "node1" or "node1:4".'
            )
        slots.append((match[1], int(match[2] or 1)))
    if not 0 < sum(count for _, count in slots) <= MAX_RANKS:
        raise InputError(f"hosts= must have from 1 to {MAX_RANKS} slots in all.")
    return tuple(slots)


def _is_cluster(on: object) -> bool:
    return isinstance(on, Mpi) or (isinstance(on, str) and on == "mpi")


def cluster_of(on: Any) -> Mpi | None:
    if on is None:
        is_set = os.environ.get("FANFOLD_ON", "").strip() == "mpi"
        return Mpi() if is_set and not inside_mapper.get() else None
    if isinstance(on, list | tuple) and any(map(_is_cluster, on)):
        if len(on) > 1:
            raise DeviceError(
                '"mpi" cannot share a job with another device. Give each rank several: ff.mpi(on=[...]).'
            )
        on = on[0]
    if not _is_cluster(on):
        return None
    if inside_mapper.get():
        raise DeviceError("a job inside a mapper cannot run on MPI.")
    return on if isinstance(on, Mpi) else Mpi()
