"""What `ff.lines` and `ff.text` share: a pass over files, each cut into ranges or else streamed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fanfold.errors import InputError
from fanfold.inputs.files import paths
from fanfold.inputs.files.compression import GZIP, format_of
from fanfold.inputs.files.encodings import Undecodable
from fanfold.inputs.files.extents import extent
from fanfold.inputs.files.paths import File
from fanfold.inputs.files.streams import HEAD_BYTES, Reader, Stream
from fanfold.inputs.pieces import Piece, Pieces, Unreadable
from fanfold.inputs.source import Source

# A gzip file up to this size, stored and expanded, is one piece, so that many expand at once.
_SMALL_STORED, _SMALL_EXPANDED = 1 << 21, 1 << 24


class Records(ABC):
    """A way of cutting bytes into records. It travels with each piece."""

    @property
    @abstractmethod
    def piece_bytes(self) -> int: ...

    @property
    def overlap(self) -> int:
        """How many of the bytes that follow a block its records need."""
        return 0

    @abstractmethod
    def start_of(self, file: File, head: bytes) -> int | None:
        """The offset of the first record, or None if the file has to go through `converted`."""

    @abstractmethod
    def converted(self, file: File, stream: Stream) -> Stream: ...

    @abstractmethod
    def cut(self, file: File, waiting: bytearray, seen: int, *, hurried: bool) -> int:
        """Where the next block of a stream ends, or 0. That was 0 when `seen` bytes were waiting."""

    @abstractmethod
    def in_range(self, file: File, start: int, stop: int, *, opens_file: bool) -> Source:
        """The records that start in a range of a plain file."""

    @abstractmethod
    def in_block(self, data: Any, size: int) -> Source:
        """The records that start in the first `size` bytes."""

    @abstractmethod
    def place(self, number: int) -> str: ...


@dataclass(frozen=True, eq=False)
class _OfFile(Piece):
    records: Records
    file: File
    stored: int  # how many of the file's bytes it stands for
    is_first: bool

    @property
    def weight(self) -> int:
        return self.stored

    @property
    def opens_file(self) -> bool:
        return self.is_first

    def where(self, number: int) -> str:
        return f"{self.file.name}, {self.records.place(number)}"


@dataclass(frozen=True, eq=False)
class _OnDisk(_OfFile):
    @property
    def needs(self) -> File:
        return self.file

    def carried(self) -> Piece:
        source: Any
        try:
            source, fault = self.load(), None
        except Unreadable as unreadable:
            source, fault = unreadable.records, unreadable.cause
        self.check(source)
        if hasattr(source, "extent"):
            source = replace(source, extent=None)
        return _Carried(self.records, self.file, self.stored, self.is_first, source, fault)


@dataclass(frozen=True, eq=False)
class _Carried(_OfFile):
    source: Source
    fault: str | None

    def load(self) -> Source:
        if self.fault is not None:
            raise Unreadable(self.source, self.fault)
        return self.source


@dataclass(frozen=True, eq=False)
class _Range(_OnDisk):
    start: int

    def load(self) -> Source:
        return self.records.in_range(
            self.file, self.start, self.start + self.stored, opens_file=self.is_first
        )

    def check(self, loaded: Any) -> None:
        if (source := getattr(loaded, "extent", None)) is not None:
            source.check()


@dataclass(frozen=True, eq=False)
class _Block(_OfFile):
    data: bytes
    size: int
    fault: str | None = None  # of what follows

    def load(self) -> Source:
        source = self.records.in_block(self.data, self.size)
        if self.fault is not None:
            raise Unreadable(source, self.fault)
        return source


@dataclass(frozen=True, eq=False)
class _SmallArchive(_OnDisk):
    def load(self) -> Source:
        parts, fault = [], None
        try:
            for block in filter(None, _blocks(self.records, self.file)):
                parts.append(block.data[: block.size])
                fault = block.fault
        except InputError as error:
            fault = str(error)
        data = b"".join(parts)
        return _Block(self.records, self.file, self.stored, True, data, len(data), fault).load()


class FilePieces(Pieces):
    def __init__(self, files: Sequence[File], records: Records) -> None:
        self.files = files
        self._records = records
        if all(file.regular for file in files):
            self.total = sum(file.size for file in files)

    def sample(self) -> Source:
        return self._records.in_block(b"", 0)

    def fingerprint(self) -> object | None:
        files = paths.fingerprint(self.files)
        return None if files is None else [repr(self._records), self._records.piece_bytes, files]

    def listed(self, skip: int) -> Iterator[Piece | None]:
        for file in self.files:
            for piece in self._of_file(file):
                if piece is not None and skip:
                    piece, skip = None, skip - 1
                yield piece

    def _of_file(self, file: File) -> Iterator[Piece | None]:
        records = self._records
        if not file.size:
            return _blocks(records, file)
        head = bytes(extent(file, 0, HEAD_BYTES, mapped=False).buffer)
        if (format := format_of(head)) is not None:
            if format is GZIP and len(self.files) > 1 and _is_small(file):
                return iter([_SmallArchive(records, file, file.size, True)])
            return _blocks(records, file)
        if (first := records.start_of(file, head)) is None:
            return _blocks(records, file)
        return (
            _Range(records, file, min(records.piece_bytes, file.size - start), start == first, start)
            for start in range(first, file.size, records.piece_bytes)
        )


def _is_small(file: File) -> bool:
    """A gzip file ends with the size of its last member. One that is less than the file has others."""
    if not 4 <= file.size <= _SMALL_STORED:
        return False
    expanded = int.from_bytes(extent(file, file.size - 4, file.size, mapped=False).buffer, "little")
    return file.size - 100 <= expanded <= _SMALL_EXPANDED


def _blocks(records: Records, file: File) -> Iterator[_Block | None]:
    """Where they end depends on the bytes alone, unless they come from a pipe that keeps the job waiting."""
    reader = Reader(file)
    waiting = bytearray()
    weighed, is_first = 0, True

    def block(size: int, fault: str | None = None) -> _Block:
        nonlocal weighed, is_first
        data = bytes(memoryview(waiting)[: size + records.overlap])
        del waiting[:size]
        made = _Block(records, file, reader.taken - weighed, is_first, data, size, fault)
        weighed, is_first = reader.taken, False
        return made

    try:
        for chunk in records.converted(file, reader.contents()):
            seen = len(waiting)
            waiting += chunk or b""
            while size := records.cut(file, waiting, seen, hurried=chunk is None):
                yield block(size)
                seen = 0
            if chunk is None:
                yield None
    except Undecodable as error:
        yield block(records.cut(file, waiting, 0, hurried=True), str(error))
    except InputError:
        yield block(records.cut(file, waiting, 0, hurried=True))  # these may yet decide the job
        raise
    else:
        yield block(len(waiting))
