"""How many cores this process may use."""

from __future__ import annotations

import functools
import math
import os

from fanfold import cgroups


def usable_cores() -> int:
    """The cores that the affinity mask allows, or as many as the cgroup's quota pays for if that is fewer."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, _own_quota() or allowed)


@functools.cache
def _own_quota() -> int | None:
    return cgroup_quota(cgroups.OWN_MEMBERSHIP, cgroups.ROOT)


def cgroup_quota(membership: cgroups.Path, root: cgroups.Path) -> int | None:
    """The tightest quota of a process's cgroups and their ancestors, in cores rounded up."""
    return min(filter(None, map(_quota, cgroups.folders(membership, root, "cpu"))), default=None)


def _quota(folder: cgroups.Path) -> int | None:
    version_2 = cgroups.read(folder, "cpu.max").split()
    fields = version_2 or [
        cgroups.read(folder, "cpu.cfs_quota_us"),
        cgroups.read(folder, "cpu.cfs_period_us"),
    ]
    try:
        quota, period = map(int, fields)
    except ValueError:
        return None
    return math.ceil(quota / period) if quota > 0 and period > 0 else None
