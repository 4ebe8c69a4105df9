"""`ff.text`: a window of bytes at each offset of some files, or of bytes in memory."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.addresses import address_of, padded
from fanfold.compiler.intrinsics import static
from fanfold.inputs.files import encodings
from fanfold.inputs.files.extents import Extent, extent
from fanfold.inputs.files.listing import FilePieces, Records
from fanfold.inputs.files.paths import File
from fanfold.inputs.files.streams import Stream, peeked, without_prefix
from fanfold.inputs.pieces import Piece, Pieces
from fanfold.inputs.source import Source
from fanfold.library.text import Bytes

PIECE_BYTES = 1 << 22


def windows_of_files(files: Sequence[File], width: int, *, compiled: bool) -> Pieces:
    return FilePieces(files, _Windows(width, compiled))


def windows_of_bytes(data: Any, width: int, *, compiled: bool) -> Pieces:
    return _InMemory(_as_array(data), _Windows(width, compiled))


def _as_array(data: Any) -> NDArray[np.uint8]:
    return np.asarray(memoryview(data)).view(np.uint8)


@dataclass(frozen=True, eq=False)
class Views:
    """A window at each of the first `length` offsets of the data."""

    data: NDArray[np.uint8]
    size: np.int32
    width: int
    length: int
    extent: Extent | None
    types = ("bytes",)

    def record(self, position: int) -> tuple[Any, ...]:
        offset = np.int64(position)
        # No window is empty. Saying so lets the compiler drop checks, and often the size with them.
        size = max(min(self.size - np.int32(offset), np.int32(static(self.width))), np.int32(1))
        return (Bytes(address_of(self.data, offset), np.int64(size)),)


@dataclass(frozen=True, eq=False)
class Slices:
    """The same in plain Python."""

    data: bytes
    width: int
    length: int
    types = ("bytes",)

    def record(self, position: int) -> tuple[Any, ...]:
        return (self.data[position : position + self.width],)


@dataclass(frozen=True)
class _Windows(Records):
    width: int
    compiled: bool

    @property
    def piece_bytes(self) -> int:
        return PIECE_BYTES

    @property
    def overlap(self) -> int:
        return self.width - 1

    def place(self, number: int) -> str:
        return f"offset {number}"

    def start_of(self, file: File, head: bytes) -> int | None:
        return 0 if encodings.marked(head)[0] in (None, encodings.UTF8) else None

    def converted(self, file: File, stream: Stream) -> Stream:
        head, stream = yield from peeked(stream)
        encoding, mark = encodings.marked(head)
        if encoding is not None and encoding != encodings.UTF8:
            stream = encodings.transcoded(without_prefix(stream, mark), encoding)
        yield from stream

    def cut(self, file: File, waiting: bytearray, seen: int, *, hurried: bool) -> int:
        whole = max(len(waiting) - self.overlap, 0)
        return whole if hurried else PIECE_BYTES * (whole >= PIECE_BYTES)

    def in_range(self, file: File, start: int, stop: int, *, opens_file: bool) -> Source:
        part = extent(file, start, stop + self.overlap, mapped=self.compiled)
        return self._over(np.frombuffer(part.buffer, np.uint8)[start - part.offset :], stop - start, part)

    def in_block(self, data: Any, size: int) -> Source:
        return self._over(_as_array(data), size, None)

    def _over(self, data: NDArray[np.uint8], length: int, part: Extent | None) -> Source:
        if not self.compiled:
            return Slices(data.tobytes(), self.width, length)
        return Views(padded(data), np.int32(data.size), self.width, length, part)


@dataclass(frozen=True, eq=False)
class _Stretch(Piece):
    windows: _Windows
    data: NDArray[np.uint8]
    size: int

    @property
    def weight(self) -> int:
        return self.size

    def load(self) -> Source:
        return self.windows.in_block(self.data, self.size)


class _InMemory(Pieces):
    """In pieces too, so that padding never takes a copy of more than one."""

    def __init__(self, data: NDArray[np.uint8], windows: _Windows) -> None:
        self._data = data
        self._windows = windows
        self.length = self.total = data.size

    def sample(self) -> Source:
        return self._windows.in_block(b"", 0)

    def listed(self, skip: int) -> Iterator[Piece]:
        for start in range(skip * PIECE_BYTES, self._data.size, PIECE_BYTES):
            size = min(PIECE_BYTES, self._data.size - start)
            yield _Stretch(self._windows, self._data[start : start + size + self._windows.overlap], size)

    def fingerprint(self) -> object:
        checksum = zlib.crc32(np.ascontiguousarray(self._data).data)
        return [repr(self._windows), PIECE_BYTES, self._data.size, checksum]
