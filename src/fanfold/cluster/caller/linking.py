"""From `ff.mpi(...)` to its ranks: those that this process is one of, or else ones that it starts."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from fanfold.cluster.caller import mpiexec
from fanfold.cluster.caller.launched import end_kept, launched
from fanfold.cluster.caller.link import Link
from fanfold.cluster.target import Mpi
from fanfold.devices.cpu.cores import usable_cores
from fanfold.errors import DeviceError

if TYPE_CHECKING:
    from fanfold.cluster.caller.existing import Existing

T = TypeVar("T")

_LAUNCHERS_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMI_RANK", "PMIX_RANK")


def link_of(target: Mpi) -> Link:
    return existing_ranks(target) or launched(_layout_of(target))


def close_ranks(target: Mpi) -> None:
    end_kept(_layout_of(target))


def in_caller(target: Mpi, function: Callable[[Link], T]) -> T:
    """Under mpiexec every rank calls this, as for a job, and gets what the function gave on rank 0."""
    ranks = existing_ranks(target)
    return function(link_of(target)) if ranks is None else ranks.from_lead(function)


def existing_ranks(target: Mpi) -> Existing | None:
    """None unless mpiexec or srun has started this process."""
    if not any(name in os.environ for name in _LAUNCHERS_VARIABLES):
        return None
    mpiexec.require_mpi4py()
    if os.environ.get("OMPI_MCA_mpi_ft_enable") == "1":  # after a death, Finalize may wait for the dead
        os.environ.setdefault("OMPI_MCA_async_mpi_finalize", "1")
    from fanfold.cluster.caller.existing import existing  # starts MPI

    ranks = existing()
    if target.hosts is not None or target.ranks not in (None, ranks.workers):
        raise DeviceError(
            f"this process is one of {ranks.workers} ranks that mpiexec or srun has started, and cannot "
            'start others. Use them with on="mpi", or run the script with plain python.'
        )
    return ranks


def _layout_of(target: Mpi) -> mpiexec.Layout:
    hosts = target.hosts or (("localhost", usable_cores()),)
    return mpiexec.layout_of(target.ranks or sum(count for _, count in hosts), hosts)
