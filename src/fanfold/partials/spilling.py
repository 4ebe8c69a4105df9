"""Arrays set aside in temporary files. The files have no names, so none can be left behind."""

from __future__ import annotations

import contextlib
import mmap
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fanfold.errors import SpillError
from fanfold.structs import dataclass

T = TypeVar("T")

_ALIGNMENT = 64


class _Pages(mmap.mmap):
    """A mapping of one of these files, whose pages can be dropped at any time."""


@dataclass(frozen=True, slots=True)
class _Extent:
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class SpillFile:
    """Written by any thread, and only at its end. It is gone once nothing refers to it or maps it."""

    def __init__(self) -> None:
        import tempfile  # slow to load, and seldom needed

        self._folder = os.environ.get("TMPDIR") or None
        with self._reporting():
            self._file = tempfile.TemporaryFile(buffering=0, prefix="fanfold-", dir=self._folder)
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._size = 0

    def store(self, data: bytes) -> Stored:
        return Stored(self, self._write(memoryview(data)), len(data))

    def read(self, offset: int, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        with self._lock, self._reporting():
            self._file.seek(offset)
            while rest:
                if not (count := self._file.readinto(rest)):
                    raise OSError("the file has been cut short")
                rest = rest[count:]
        return data

    def _write(self, data: memoryview, alignment: int = 1) -> int:
        with self._lock, self._reporting():
            offset = self._file.seek(self._size + -self._size % alignment)
            rest = data
            while rest:
                rest = rest[self._file.write(rest) :]
            self._size = offset + len(data)
        return offset

    def _write_array(self, array: NDArray[Any], alignment: int = _ALIGNMENT) -> Any:
        if array.dtype.hasobject or not array.size:
            return array.copy()
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        return _Extent(self._write(data, alignment), array.dtype, array.shape)

    def _pages(self) -> NDArray[np.uint8]:
        if not self._size:
            return np.empty(0, np.uint8)
        with self._reporting():
            return np.frombuffer(_Pages(self._file.fileno(), self._size, access=mmap.ACCESS_READ), np.uint8)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            import tempfile

            raise SpillError(
                f"the job's keys are past its memory budget, and cannot be kept in "
                f"{self._folder or tempfile.gettempdir()}: {error.strerror or error}. "
                "Free some space, set TMPDIR to another folder, or raise FANFOLD_MEMORY."
            ) from None


@dataclass(frozen=True, eq=False, slots=True)
class Stored:
    """Bytes in a file or, once this has been pickled, in memory again."""

    place: SpillFile | bytearray
    offset: int
    size: int

    @property
    def file(self) -> SpillFile | None:
        return self.place if isinstance(self.place, SpillFile) else None

    def load(self) -> bytearray:
        return self.place.read(self.offset, self.size) if isinstance(self.place, SpillFile) else self.place

    def __reduce__(self) -> tuple[Any, ...]:
        return Stored, (self.load(), 0, self.size)


def moved_to_disk(values: Iterable[T]) -> list[T]:
    """Nested tuples and dataclasses whose arrays are mapped from one file, and take no memory until read."""
    file = SpillFile()
    skeletons = [_replacing(np.ndarray, file._write_array, value) for value in values]
    pages = file._pages()

    def view(extent: _Extent) -> NDArray[Any]:
        return np.ndarray(extent.shape, extent.dtype, pages, extent.offset)

    return [_replacing(_Extent, view, skeleton) for skeleton in skeletons]


def concatenated_on_disk(arrays: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Like np.concatenate, for one array or more of one type, holding only one at a time."""
    file, rows = SpillFile(), 0
    for array in arrays:
        file._write_array(array, alignment=1)
        rows += len(array)
        release(array)
    return np.ndarray((rows, *array.shape[1:]), array.dtype, file._pages())


def release(value: Any) -> None:
    """Give back the memory that reading has taken, for the mapped arrays in nested tuples and dataclasses."""
    if hasattr(mmap, "MADV_DONTNEED"):
        for pages in _mappings_in(value):
            pages.madvise(mmap.MADV_DONTNEED)


def is_mapped(value: Any) -> bool:
    return next(_mappings_in(value), None) is not None


def _mappings_in(value: Any) -> Iterator[_Pages]:
    owner: Any
    for owner in arrays_in(value):
        while isinstance(owner, np.ndarray | memoryview):
            owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
        if isinstance(owner, _Pages):
            yield owner


def arrays_in(value: Any) -> list[NDArray[Any]]:
    """Those in nested tuples, dicts and dataclasses."""
    arrays, waiting = [], [value]
    while waiting:
        item = waiting.pop()
        if type(item) is tuple:
            waiting += reversed(item)
        elif isinstance(item, np.ndarray):
            arrays.append(item)
        elif type(item) is dict or _is_record(item):
            waiting += reversed((item if type(item) is dict else vars(item)).values())
    return arrays


def size_of(value: Any) -> int:
    return sum([array.nbytes for array in arrays_in(value)])


def _is_record(value: Any) -> bool:
    return type(value) not in (int, bool) and hasattr(type(value), "__dataclass_fields__")


def _replacing(cls: type, function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, cls):
        return function(value)
    if type(value) is tuple:
        return tuple([_replacing(cls, function, item) for item in value])
    if _is_record(value):
        return type(value)(**{name: _replacing(cls, function, item) for name, item in vars(value).items()})
    return value
