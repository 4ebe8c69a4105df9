"""Reading the limits that Linux's control groups put on this process. pathlib would be slow to load."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TypeAlias

Path: TypeAlias = str | os.PathLike[str]

OWN_MEMBERSHIP, ROOT = "/proc/self/cgroup", "/sys/fs/cgroup"


def folders(membership: Path, root: Path, controller: str) -> Iterator[str]:
    """Of a process's groups and their ancestors, for one controller, in either version of cgroups."""
    for line in read(membership).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and controller not in controllers.split(","):
            continue
        # A container sees its own group at the mount's root, whatever path the membership gives.
        parts = [part for part in group.split("/") if part]
        for mount in {controllers, controllers and controller}:
            yield from (os.path.join(root, mount, *parts[:depth]) for depth in range(len(parts) + 1))


def read(path: Path, *below: str) -> str:
    """Empty if the file cannot be read."""
    try:
        with open(os.path.join(path, *below), errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""
