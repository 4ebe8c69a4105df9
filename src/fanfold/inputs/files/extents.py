"""Stretches of a plain file in memory: mapped under a guard, or else read."""

from __future__ import annotations

import mmap
import os
from typing import NamedTuple

import numpy as np

from fanfold.errors import InputError
from fanfold.inputs.files.guard import Guard, new_guard
from fanfold.inputs.files.paths import File

_LEAST_MAPPED = 1 << 18  # less than this is quicker to copy


class _Pages(mmap.mmap):
    """Unmapped when the last array over it goes."""

    guard: Guard | None = None

    def __del__(self) -> None:
        if self.guard is not None:
            self.guard.close()


class Extent(NamedTuple):
    """The bytes of a file from `offset`, which may be before those that were asked for."""

    file: File
    buffer: bytes | _Pages
    offset: int

    def check(self) -> None:
        """Raises if any of the bytes read so far may not have been the file's."""
        if isinstance(self.buffer, _Pages):
            if self.buffer.size() < self.file.size:
                raise self.file.shrank()
            if self.buffer.guard is not None and self.buffer.guard.faulted:
                raise InputError(f"{self.file.name} shrank during the job, or its disk failed.")


def extent(file: File, start: int, stop: int, *, mapped: bool) -> Extent:
    """At least the bytes from `start` up to `stop` or the file's end."""
    stop = min(stop, file.size)
    descriptor = file.open()
    try:
        if mapped and stop - start >= _LEAST_MAPPED:
            offset = start - start % mmap.ALLOCATIONGRANULARITY
            if (pages := _map(descriptor, offset, stop - offset)) is not None:
                return Extent(file, pages, offset)
        with open(descriptor, "rb", closefd=False) as opened:
            opened.seek(start)
            data = opened.read(stop - start)
    except OSError as error:
        raise InputError(f"cannot read {file.name}: {error.strerror}.") from None
    finally:
        os.close(descriptor)
    if len(data) < stop - start:
        raise file.shrank()
    return Extent(file, data, start)


def _map(descriptor: int, offset: int, size: int) -> _Pages | None:
    if (guard := new_guard()) is None:
        return None
    try:
        # One call for all the pages costs much less than a fault for every few.
        pages = _Pages(descriptor, size, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ, offset=offset)
    except (OSError, ValueError):  # reading may still work, and otherwise says why not
        guard.close()
        return None
    pages.guard = guard
    guard.cover(np.frombuffer(pages, np.uint8).ctypes.data, size)
    return pages
