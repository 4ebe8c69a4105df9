"""A value as chunks of bytes: its arrays as they lie in memory, after a small pickle of what holds them.

A value starts with 64-bit words: its size in all, how many sections it has, and the size of each. The first
section is the pickle. No chunk is larger than the limit, so a value of any size fits MPI's 32-bit counts.
"""

from __future__ import annotations

import io
import pickle
import struct
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Chunk: TypeAlias = NDArray[np.uint8]

CHUNK_BYTES = 1 << 24
ALIGNMENT = 16  # of each section, and of the size of each chunk

_WORD = struct.Struct("=q")
_PADDING = np.zeros(ALIGNMENT, np.uint8)


def chunks(value: Any, limit: int = CHUNK_BYTES) -> Iterator[Chunk]:
    """Large arrays are not copied, so they must not change until their chunks have been sent."""
    limit = max(limit - limit % ALIGNMENT, ALIGNMENT)
    pending: list[Chunk] = []
    room = limit
    for section in _sections(value):
        while len(section) >= room:
            yield np.concatenate([*pending, section[:room]]) if pending else section[:room]
            section, pending, room = section[room:], [], limit
        if len(section):
            pending.append(section)
            room -= len(section)
    if pending:
        yield np.concatenate(pending)


def packed(value: Any) -> Chunk:
    """All its chunks as one."""
    return np.concatenate(_sections(value))


def unpacked(data: Chunk) -> Any:
    """Its arrays are views of the data. Any bytes after the value are ignored."""
    (count,) = _WORD.unpack_from(data.data, _WORD.size)
    sections = []
    start = _aligned((2 + count) * _WORD.size)
    for size in struct.unpack_from(f"={count}q", data.data, 2 * _WORD.size):
        sections.append(data[start : start + size].data)
        start += _aligned(size)
    return pickle.loads(sections[0], buffers=sections[1:])


def size_of(first: Chunk) -> int:
    """The bytes in all the chunks of the value that starts with this one."""
    size: int = _WORD.unpack_from(first.data)[0]
    return size


class Assembler:
    """Takes the chunks of one value after another, in order."""

    def __init__(self) -> None:
        self._data: Chunk | None = None
        self._filled = 0

    def add(self, chunk: Chunk) -> tuple[Any] | None:
        """The value in a tuple, if this chunk completes it. The chunk must not be written in again."""
        if self._data is None:
            if size_of(chunk) == len(chunk):
                return (unpacked(chunk),)
            self._data, self._filled = np.empty(size_of(chunk), np.uint8), 0
        self._data[self._filled : self._filled + len(chunk)] = chunk
        self._filled += len(chunk)
        if self._filled < len(self._data):
            return None
        data, self._data = self._data, None
        return (unpacked(data),)


def _sections(value: Any) -> list[Chunk]:
    """With the words before them and the padding between."""
    file = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    _Pickler(file, protocol=5, buffer_callback=buffers.append).dump(value)
    bodies = [np.frombuffer(each, np.uint8) for each in (file.getbuffer(), *(each.raw() for each in buffers))]
    sizes = [len(body) for body in bodies]
    total = _aligned((2 + len(sizes)) * _WORD.size) + sum(map(_aligned, sizes))
    words = np.array([total, len(sizes), *sizes], np.int64).view(np.uint8)
    return [each for body in (words, *bodies) for each in (body, _PADDING[: -len(body) % ALIGNMENT])]


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT


class _Pickler(pickle.Pickler):
    """NumPy would put a strided array inside the pickle, and give each array a slower copy of its dtype."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not np.ndarray or value.dtype.hasobject or not value.nbytes:
            return NotImplemented
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        dtype = value.dtype.str if value.dtype.kind in "biufc" else value.dtype
        return np.ndarray, (value.shape, dtype, pickle.PickleBuffer(data.data))
