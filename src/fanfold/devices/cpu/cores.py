"""How many cores this process may use."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def usable_cores() -> int:
    """The cores that the affinity mask allows, or as many as the cgroup's quota pays for if that is fewer."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, _own_quota() or allowed)


@functools.cache
def _own_quota() -> int | None:
    return cgroup_quota(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))


def cgroup_quota(membership: Path, root: Path) -> int | None:
    """The tightest quota of a process's cgroups and their ancestors, in cores rounded up."""
    return min((quota for folder in _folders(membership, root) if (quota := _quota(folder))), default=None)


def _folders(membership: Path, root: Path) -> Iterator[Path]:
    for line in _read(membership).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A container sees its own group at the mount's root, whatever path the membership gives.
        path = PurePosixPath(group.lstrip("/"))
        for mount in {controllers, controllers and "cpu"}:
            yield from (root / mount / ancestor for ancestor in (path, *path.parents))


def _quota(folder: Path) -> int | None:
    version_2 = _read(folder / "cpu.max").split()
    fields = version_2 or [_read(folder / "cpu.cfs_quota_us"), _read(folder / "cpu.cfs_period_us")]
    try:
        quota, period = map(int, fields)
    except ValueError:
        return None
    return math.ceil(quota / period) if quota > 0 and period > 0 else None


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
