"""Large `np.memmap` inputs: read in place, with their pages dropped behind the job."""

from __future__ import annotations

import contextlib
import mmap
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fanfold.compiler.memmaps import mapping_of, whole
from fanfold.errors import InputError
from fanfold.inputs.arrays import Elements
from fanfold.inputs.files.guard import Guard, new_guard
from fanfold.inputs.files.paths import File
from fanfold.inputs.pieces import Piece, Pieces
from fanfold.inputs.source import Source
from fanfold.structs import dataclass

PIECE_BYTES = 1 << 24  # a smaller array is left alone, and stays resident for the next job


def large_memmaps(inputs: Sequence[Any]) -> list[np.memmap[Any, Any]]:
    return [
        each
        for each in inputs
        if isinstance(each, np.memmap) and each.nbytes > PIECE_BYTES and mapping_of(each) is not None
    ]


class FileMapping(NamedTuple):
    """The addresses from `low` up to `high` show a file from `offset`."""

    file: File
    low: int
    high: int
    offset: int


def file_mapping_of(array: Any) -> FileMapping | None:
    """If it is a read-only `np.memmap` whose file is still the one at that path. Only Linux can tell."""
    if not isinstance(array, np.memmap) or array.mode != "r" or mapping_of(array) is None:
        return None
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        status, path = os.stat(array.filename or ""), os.path.realpath(array.filename or "")
        for line in maps:
            addresses, _, offset, _, inode, *_ = line.split()
            low, high = (int(address, 16) for address in addresses.split(b"-"))
            if low <= array.ctypes.data < high and int(inode) == status.st_ino:
                file = File(path, path, status.st_size, status.st_mtime_ns, status.st_ino, True)
                if status.st_size < int(offset, 16) + byte_bounds(array)[1] - low:
                    raise InputError(f"{path} has shrunk since it was mapped by np.memmap.")
                return FileMapping(file, low, high, int(offset, 16))
    return None


class _Mapping:
    """The file behind one array."""

    def __init__(self, array: np.memmap[Any, Any]) -> None:
        pages = mapping_of(array)
        assert pages is not None
        self.array = array
        self._pages = pages
        self._address = np.frombuffer(pages, np.uint8).ctypes.data
        # Changes to a copy-on-write array are in its pages and nowhere else.
        self._droppable = array.mode != "c" and hasattr(mmap, "MADV_DONTNEED")
        self._guard: Guard | None = None

    def guard(self) -> None:
        self._guard = new_guard()
        if self._guard is not None:
            self._guard.cover(self._address, len(self._pages))

    def unguard(self) -> None:
        if self._guard is not None:
            self._guard.close()

    def check(self) -> None:
        whole(self.array)
        if self._guard is not None and self._guard.faulted:
            raise InputError(f"{self.array.filename} has shrunk since it was mapped by np.memmap.")

    def drop(self, start: int, stop: int) -> None:
        if not self._droppable:
            return
        rows = np.asarray(self.array)[start:stop]
        # In a column-major array, each column's rows are a stretch of their own.
        apart = rows.ndim == 2 and abs(rows.strides[1]) > abs(rows.strides[0]) * len(rows)
        for part in rows.T if apart else [rows]:
            low, high = (bound - self._address for bound in byte_bounds(part))
            low -= low % mmap.PAGESIZE
            self._pages.madvise(mmap.MADV_DONTNEED, low, high - low)


@dataclass(frozen=True, eq=False)
class _Rows(Piece):
    start: int
    stop: int
    mappings: tuple[_Mapping, ...]

    def load(self) -> Source:
        self.check(None)
        return Elements(range(self.start, self.stop))

    def check(self, loaded: Any) -> None:
        for mapping in self.mappings:
            mapping.check()

    def release(self, loaded: Any) -> None:
        for mapping in self.mappings:
            mapping.drop(self.start, self.stop)


def rows_in_turn(array: np.memmap[Any, Any]) -> Iterator[Any]:
    """A large array a part at a time, each dropped from memory when the next is asked for."""
    mapping = _Mapping(array)
    step = max(PIECE_BYTES * len(array) // array.nbytes, 1)
    for start in range(0, len(array), step):
        mapping.check()
        yield array[start : start + step]
        mapping.drop(start, start + step)


class MappedRows(Pieces):
    def __init__(self, source: Source, memmaps: Sequence[np.memmap[Any, Any]]) -> None:
        self._source = source
        self._mappings = tuple(map(_Mapping, memmaps))
        self._count = self.length = len(memmaps[0])
        self._step = max(PIECE_BYTES * self._count // sum(each.nbytes for each in memmaps), 1)
        self._step = 1 << self._step.bit_length() - 1

    def sample(self) -> Source:
        return self._source

    def listed(self, skip: int) -> Iterator[Piece]:
        for mapping in self._mappings:
            mapping.guard()
        for start in range(skip * self._step, self._count, self._step):
            yield _Rows(start, min(start + self._step, self._count), self._mappings)

    def close(self) -> None:
        for mapping in self._mappings:
            mapping.unguard()
