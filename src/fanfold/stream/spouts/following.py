"""`stream.follow`: the lines of a file as it grows, through rotation and truncation."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fanfold.errors import ArgumentError, InputError, MissingFileError
from fanfold.inputs.files import encodings, streams
from fanfold.stream.encoding import Parse, checked_function, parsed_chunk
from fanfold.stream.protocol import CHUNK_BYTES, Chunk, Context, Reader, Spout
from fanfold.stream.spouts.floor import Floor
from fanfold.stream.state import Store

MAX_LINE_BYTES = 1 << 26
# An offset is a byte's place in its file, under the number of files that have had the name before.
_GENERATION_SHIFT = 44
_HEAD_BYTES = 256
_POLL_SECONDS = 0.01
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ\0", b"PK\x03\x04")


def follow(
    path: str | os.PathLike[str], *, encoding: str | None = "utf-8", parse: Parse | None = None
) -> Spout:
    """Each line of a file, from its start and then as lines are added, like `tail -F`.

    A tuple is the line without its ending, as `bytes` if the encoding is None. With `parse`, such as
    `json.loads`, it is what that makes of the line, and blank lines are passed over.
    """
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"stream.follow needs a path, not {type(path).__name__}.")
    encoding = None if encoding is None else encodings.checked_encoding(encoding)
    return _Followed(Path(path).expanduser().absolute(), encoding, parse and checked_function(parse, "parse"))


@dataclass(frozen=True)
class _Followed(Spout):
    path: Path
    encoding: str | None
    parse: Parse | None

    def open(self, context: Context) -> Reader:
        if not self.path.parent.is_dir():
            raise MissingFileError(f"cannot follow {self.path}: there is no folder {self.path.parent}.")
        return _Follower(self, context)


@dataclass(frozen=True)
class _Place:
    """Which file, known by its inode and first bytes, and how far it is acked."""

    generation: int = 0
    inode: int | None = None
    head_size: int = 0
    head_digest: int = 0
    position: int = 0


class _Follower(Reader):
    def __init__(self, spout: _Followed, context: Context) -> None:
        self._spout, self._path = spout, spout.path
        self._store = (
            Store(context, {"kind": "file", "path": str(spout.path)}, durable=False)
            if context.state
            else None
        )
        self._place = _Place(**((self._store and self._store.get("place")) or {}))
        self._position, self._floor = self._place.position, Floor(self._place.position)
        self._descriptor: int | None = None
        self._lane = f"{context.component}:{spout.path.name}"
        self._line_bytes = 128  # on average
        self._is_mid_line = False

    def read(self, most: int, timeout: float) -> Chunk | None:
        if self._descriptor is None:
            self._open()
        if self._descriptor is not None:
            # Asked first: a writer may add a last line just before the file is renamed.
            is_whole, is_rotated = self._is_whole(self._descriptor), self._is_rotated()
            if is_whole and (chunk := self._lines(self._descriptor, most, is_rotated)) is not None:
                return chunk
            if (is_rotated or not is_whole) and self._floor.value == self._position:
                self._begin_anew()
                return None
        time.sleep(min(timeout, _POLL_SECONDS))
        return None

    def ack(self, chunks: Sequence[Chunk]) -> None:
        for chunk in chunks:
            self._floor.ack(*chunk.handle)
        self._save(position=self._floor.value)

    def floors(self) -> Mapping[str, int]:
        return {self._lane: self._base + self._floor.value}

    def close(self, completed: bool) -> None:
        if self._is_mid_line:
            print(
                f"fanfold: the last line of {self._path} has no ending, so it was not read.", file=sys.stderr
            )
        if self._descriptor is not None:
            os.close(self._descriptor)
        if self._store is not None:
            self._store.close(remove=False)

    @property
    def _base(self) -> int:
        return self._place.generation << _GENERATION_SHIFT

    def _save(self, **changes: Any) -> None:
        self._place = replace(self._place, **changes)
        if self._store is not None:
            self._store.put("place", asdict(self._place))

    def _open(self) -> None:
        path = self._path
        if self._place.inode is not None:  # it may have been renamed since the last run
            renamed = [entry.path for entry in os.scandir(path.parent) if self._may_be(entry)]
            path = Path(renamed[0]) if renamed else path
        try:
            descriptor = os.open(
                path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
            )
        except FileNotFoundError:
            return
        except OSError as error:
            raise InputError(f"cannot follow {path}: {error.strerror}.") from None
        self._descriptor, status = descriptor, os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise InputError(
                f"cannot follow {path}: it is not a file. For a pipe, give the spout open(path)."
            )
        self._save(inode=status.st_ino)

    def _may_be(self, entry: os.DirEntry[str]) -> bool:
        """A deleted file's inode is used again. With no first bytes to know it by, there is only its name."""
        return (
            entry.inode() == self._place.inode
            and entry.is_file(follow_symlinks=False)
            and (self._place.head_size > 0 or entry.name.startswith(self._path.stem))
        )

    def _is_whole(self, descriptor: int) -> bool:
        """Whether it is still the file that was read so far, rather than one truncated or written anew."""
        place = self._place
        head = os.pread(descriptor, place.head_size, 0)
        return os.fstat(descriptor).st_size >= self._position and zlib.crc32(head) == place.head_digest

    def _is_rotated(self) -> bool:
        """Only once its successor has something in it has the writer let go."""
        with contextlib.suppress(OSError):
            status = self._path.stat()
            return status.st_ino != self._place.inode and status.st_size > 0
        return False

    def _begin_anew(self) -> None:
        assert self._descriptor is not None
        os.close(self._descriptor)
        self._descriptor, self._position, self._floor = None, 0, Floor(0)
        self._place = _Place(self._place.generation + 1)
        self._save()

    def _lines(self, descriptor: int, most: int, is_final: bool) -> Chunk | None:
        head = os.pread(descriptor, _HEAD_BYTES, 0)
        if head.startswith(_COMPRESSED):
            raise InputError(f"cannot follow {self._path}: it is compressed. ff.lines reads such files.")
        encoding, mark = encodings.encoding_of(head, self._spout.encoding, str(self._path))
        newline = ("\r" if _ends_lines_with_cr(descriptor, head, encoding) else "\n").encode(encoding)
        first = max(self._position, mark)
        lines = self._whole_lines(descriptor, first, newline, most, is_final)
        if not lines:
            return None
        if len(head) > self._place.head_size:
            self._save(head_size=len(head), head_digest=zlib.crc32(head))
        ends = first + np.cumsum([len(line) + len(newline) for line in lines])
        offsets = self._base + np.append(first, ends[:-1])
        start, self._position = self._position, min(int(ends[-1]), os.fstat(descriptor).st_size)
        self._line_bytes = (self._position - start) // len(lines) + 1
        return self._chunk(lines, offsets, encoding, (start, self._position))

    def _whole_lines(
        self, descriptor: int, first: int, newline: bytes, most: int, is_final: bool
    ) -> list[bytes]:
        size = min(2 * most * self._line_bytes, CHUNK_BYTES)
        while True:
            *lines, rest = _split(data := os.pread(descriptor, size, first), newline)
            if lines or len(data) < size:
                self._is_mid_line = bool(rest) and not lines and not is_final
                return lines[:most] or ([rest] if rest and is_final else [])
            if size > MAX_LINE_BYTES:
                raise InputError(
                    f"{self._path} has a line of over {MAX_LINE_BYTES >> 20} MiB at byte {first:,}."
                )
            size = min(4 * size, MAX_LINE_BYTES + len(newline))

    def _chunk(self, lines: list[bytes], offsets: Any, encoding: str, handle: tuple[int, int]) -> Chunk:
        parse, as_text = self._spout.parse, self._spout.encoding is not None
        if parse is not None:
            filled = [place for place, line in enumerate(lines) if line.strip(b" \t\r\0")]
            lines, offsets = [lines[place] for place in filled], offsets[filled]

        def convert(line: bytes) -> Any:
            item: str | bytes
            if as_text:
                item = line.decode(encoding).removesuffix("\r")
            else:
                item = (line if encoding == encodings.UTF8 else line.decode(encoding).encode()).removesuffix(
                    b"\r"
                )
            return item if parse is None else parse(item)

        return parsed_chunk(lines, convert, self._lane, offsets, handle)


def _ends_lines_with_cr(descriptor: int, head: bytes, encoding: str) -> bool:
    """A CR at the very end may be half of a CRLF."""
    if "\n" in head.decode(encoding, "replace"):
        return False
    text = os.pread(descriptor, streams.HEAD_BYTES, 0).decode(encoding, "ignore")
    return encodings.ends_lines_with_cr(text.encode(errors="surrogatepass"))


def _split(data: bytes, newline: bytes) -> list[bytes]:
    """In UTF-16 or UTF-32, a newline's bytes can also lie across two other characters."""
    if (width := len(newline)) == 1:
        return data.split(newline)
    units = np.frombuffer(data, f"u{width}", len(data) // width)
    ends = (np.flatnonzero(units == np.frombuffer(newline, units.dtype)) * width).tolist()
    return [
        data[start:end]
        for start, end in zip([0, *(end + width for end in ends)], [*ends, len(data)], strict=True)
    ]
