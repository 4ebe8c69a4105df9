"""How much memory a job's keys may take before they go to disk."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import sys

from fanfold import cgroups
from fanfold.errors import InputError

_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*(?:([kmgt])i?)?b?\s*", re.IGNORECASE)
_LEAST = 1 << 16
_LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")
_ASSUMED = 4 << 30  # on a system that does not say what it has


def memory_budget() -> int:
    """FANFOLD_MEMORY in bytes or, if that is not set, half of what this process may use."""
    return size_setting("FANFOLD_MEMORY") or _usable_memory() // 2


def size_setting(name: str) -> int | None:
    """An environment variable that is a number of bytes, if it is set."""
    setting = os.environ.get(name)
    if not setting:
        return None
    match = _SIZE.fullmatch(setting)
    if match is None:
        raise InputError(f"{name} must be a size such as 512M or 2GiB, not {setting!r}.")
    size = int(float(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower()))
    if size < _LEAST:
        raise InputError(f"{name} must be at least 64K, and {setting!r} is {size} bytes.")
    return size


def return_freed_memory() -> None:
    """glibc keeps what each thread has freed for that thread alone, and it counts against the process."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))


@functools.cache
def _usable_memory() -> int:
    try:
        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        physical = _ASSUMED
    return min(physical, cgroup_limit(cgroups.OWN_MEMBERSHIP, cgroups.ROOT) or physical)


def cgroup_limit(membership: cgroups.Path, root: cgroups.Path) -> int | None:
    """The tightest memory limit of a process's cgroups and their ancestors."""
    folders = cgroups.folders(membership, root, "memory")
    texts = (cgroups.read(folder, name) for folder in folders for name in _LIMIT_FILES)
    return min((int(text) for text in texts if text.isdigit()), default=None)
