"""Reading the limits that Linux's control groups put on this process."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

OWN_MEMBERSHIP, ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def folders(membership: Path, root: Path, controller: str) -> Iterator[Path]:
    """Of a process's groups and their ancestors, for one controller, in either version of cgroups."""
    for line in read(membership).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and controller not in controllers.split(","):
            continue
        # A container sees its own group at the mount's root, whatever path the membership gives.
        path = PurePosixPath(group.lstrip("/"))
        for mount in {controllers, controllers and controller}:
            yield from (root / mount / ancestor for ancestor in (path, *path.parents))


def read(path: Path) -> str:
    """Empty if the file cannot be read."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
