"""Arrays over files. Reading one past the end of a file that has shrunk would kill the process."""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np

from fanfold.errors import InputError


def mapping_of(array: Any) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None


def whole(array: np.memmap[Any, Any]) -> np.memmap[Any, Any]:
    """The array itself, if its file still has all that was mapped."""
    if (pages := mapping_of(array)) is not None:
        start = array.offset - array.offset % mmap.ALLOCATIONGRANULARITY
        if pages.closed or pages.size() < start + len(pages):
            cause = "been closed" if pages.closed else "shrunk"
            raise InputError(f"{array.filename} has {cause} since it was mapped by np.memmap.")
    return array
