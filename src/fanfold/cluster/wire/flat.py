"""A value as chunks of bytes: its arrays as they lie in memory, after a small pickle of what holds them.

A value starts with 64-bit words: its size in all, how many sections it has, and the size of each. The first
section is the pickle. No chunk is larger than the limit, so a value of any size fits MPI's 32-bit counts.
"""

from __future__ import annotations

import copyreg
import io
import pickle
import struct
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Chunk: TypeAlias = NDArray[np.uint8]
_Bytes: TypeAlias = bytes | memoryview

CHUNK_BYTES = 1 << 24
ALIGNMENT = 16  # of each section, and of the size of each chunk

_WORD = struct.Struct("=q")
_PADDING = bytes(ALIGNMENT)


def chunks(value: Any, limit: int = CHUNK_BYTES) -> Iterator[Chunk]:
    """Large arrays are not copied, so they must not change until their chunks have been sent."""
    limit = max(limit - limit % ALIGNMENT, ALIGNMENT)
    sections, total = _sections(value)
    if total <= limit:
        yield _joined(sections)
        return
    pending: list[_Bytes] = []
    room = limit
    for section in sections:
        while len(section) >= room:
            yield _joined([*pending, section[:room]]) if pending else np.frombuffer(section[:room], np.uint8)
            section, pending, room = section[room:], [], limit
        if section:
            pending.append(section)
            room -= len(section)
    if pending:
        yield _joined(pending)


def packed(value: Any) -> Chunk:
    """All its chunks as one."""
    return _joined(_sections(value)[0])


def _joined(sections: list[_Bytes]) -> Chunk:
    return np.frombuffer(bytearray().join(sections), np.uint8)


def unpacked(data: Chunk) -> Any:
    """Its arrays are views of the data. Any bytes after the value are ignored."""
    view = data.data
    (count,) = _WORD.unpack_from(view, _WORD.size)
    sections = []
    start = (2 + count + count % 2) * _WORD.size
    for size in struct.unpack_from(f"={count}q", view, 2 * _WORD.size):
        sections.append(view[start : start + size])
        start += size + -size % ALIGNMENT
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


def _sections(value: Any) -> tuple[list[_Bytes], int]:
    """With the words before them and the padding between, and the size of all that."""
    file = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    pickler = pickle.Pickler(file, protocol=5, buffer_callback=buffers.append)
    pickler.dispatch_table = {**copyreg.dispatch_table, np.ndarray: _reduced}
    pickler.dump(value)
    bodies = [file.getbuffer(), *map(pickle.PickleBuffer.raw, buffers)]
    sizes = list(map(len, bodies))
    sections: list[_Bytes] = [_PADDING[: len(sizes) % 2 * _WORD.size]]
    for body, size in zip(bodies, sizes, strict=True):
        sections += body, _PADDING[: -size % ALIGNMENT]
    total = (2 + len(sizes)) * _WORD.size + sum(map(len, sections))
    return [struct.pack(f"={2 + len(sizes)}q", total, len(sizes), *sizes), *sections], total


def _reduced(array: NDArray[Any]) -> Any:
    """NumPy would put a strided array inside the pickle, and give each array a slower copy of its dtype."""
    if array.dtype.hasobject or not array.nbytes:
        return array.__reduce__()
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    dtype = array.dtype.str if array.dtype.kind in "biufc" else array.dtype
    return np.ndarray, (array.shape, dtype, pickle.PickleBuffer(data.data))
