"""`ff.lines`: each line of some files. A line belongs to the piece in which it starts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.addresses import address_of, padded
from fanfold.compiler.intrinsics import at
from fanfold.errors import InputError
from fanfold.inputs.arrays import Elements
from fanfold.inputs.files import encodings
from fanfold.inputs.files.encodings import UTF8
from fanfold.inputs.files.extents import Extent, extent
from fanfold.inputs.files.listing import FilePieces, Records
from fanfold.inputs.files.paths import File
from fanfold.inputs.files.scanning import scan, utf8_fault
from fanfold.inputs.files.streams import Stream, peeked, without_prefix
from fanfold.inputs.pieces import Pieces, Unreadable
from fanfold.inputs.source import Source
from fanfold.library.text import Bytes, Str

PIECE_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 28
_USUAL_LINE_BYTES = 1 << 12  # how far past a range's end its last line is first looked for
_CONTAINERS = {b"PK\x03\x04": "a zip archive or a spreadsheet", b"PAR1\x15": "Parquet, which ff.table reads"}


def lines_of(files: Sequence[File], encoding: str | None, *, compiled: bool) -> Pieces:
    return FilePieces(files, _Lines(encoding, compiled))


@dataclass(frozen=True, eq=False)
class IndexedLines:
    """`limits` are one more than where the lines end, so they are the next `starts` unless CRs intervene."""

    data: NDArray[np.uint8]
    starts: NDArray[np.uint32]
    limits: NDArray[np.uint32]
    view: type[Bytes] | type[Str]
    extent: Extent | None

    @property
    def length(self) -> int:
        return len(self.starts)

    @property
    def types(self) -> tuple[str, ...]:
        return ("str" if self.view is Str else "bytes",)

    def record(self, position: int) -> tuple[Any, ...]:
        start = at(self.starts, position)
        size = at(self.limits, position) - start - np.uint32(1)
        return (self.view(address_of(self.data, np.int64(start)), np.int64(size)),)


@dataclass(frozen=True)
class _Lines(Records):
    encoding: str | None
    compiled: bool

    @property
    def piece_bytes(self) -> int:
        return PIECE_BYTES

    def place(self, number: int) -> str:
        return f"line {number + 1}"

    def start_of(self, file: File, head: bytes) -> int | None:
        encoding, mark = self._encoding_of(file, head)
        return mark if encoding == UTF8 and not encodings.ends_lines_with_cr(head) else None

    def converted(self, file: File, stream: Stream) -> Stream:
        head, stream = yield from peeked(stream)
        encoding, mark = self._encoding_of(file, head)
        stream = without_prefix(stream, mark)
        if encoding != UTF8:
            head, stream = yield from peeked(encodings.transcoded(stream, encoding))
        yield from encodings.with_lf_endings(stream) if encodings.ends_lines_with_cr(head) else stream

    def _encoding_of(self, file: File, head: bytes) -> tuple[str, int]:
        for magic, kind in _CONTAINERS.items():
            if head.startswith(magic):
                raise InputError(f"{file.name} is not text: it is {kind}.")
        if head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:100]:
            raise InputError(f"{file.name} is a tar archive. Unpack it, and pass a glob of its files.")
        return encodings.encoding_of(head, self.encoding, file.name)

    def cut(self, file: File, waiting: bytearray, seen: int, *, hurried: bool) -> int:
        if hurried:
            return waiting.rfind(b"\n") + 1
        size = waiting.find(b"\n", max(seen, PIECE_BYTES - 1)) + 1
        if len(waiting) > MAX_LINE_BYTES:
            final = waiting.rfind(b"\n", 0, PIECE_BYTES - 1) + 1
            if (size - 1 if size else len(waiting)) - final > MAX_LINE_BYTES:
                del waiting[final:]
                raise encodings.Undecodable(_too_long())
        return size

    def in_range(self, file: File, start: int, stop: int, *, opens_file: bool) -> Source:
        before = start if opens_file else start - 1
        reach = _USUAL_LINE_BYTES
        while True:
            part = extent(file, before, stop + reach, mapped=self.compiled)
            buffer, last = part.buffer, stop - 1 - part.offset
            low = before - part.offset
            if not opens_file:
                low = buffer.find(b"\n", low, last) + 1
                if not low:  # no line starts here
                    part.check()
                    return self.in_block(b"", 0)
            high = buffer.find(b"\n", last) + 1
            if high or stop + reach >= file.size or reach > MAX_LINE_BYTES:
                break
            reach = min(reach * 16, MAX_LINE_BYTES + 1)
        final = max(buffer.rfind(b"\n", low, last) + 1, low)
        too_long = (high - 1 if high else len(buffer)) - final > MAX_LINE_BYTES
        try:
            if too_long:
                raise Unreadable(self._between(buffer, low, final, final, part), _too_long())
            return self._between(buffer, low, final, high or len(buffer), part)
        finally:
            part.check()

    def in_block(self, data: bytes, size: int) -> Source:
        return self._between(data, 0, data.rfind(b"\n", 0, max(size - 1, 0)) + 1, size, None)

    def _between(self, buffer: Any, low: int, final: int, high: int, part: Extent | None) -> Source:
        """The lines from `low` to `high`, of which none starts after `final`."""
        if not self.compiled:
            return self._split(buffer[low:high])
        data = padded(np.frombuffer(buffer, np.uint8)[low:high])
        starts, may_have_cr, may_be_non_ascii = scan(data[: final - low])
        if high > final:
            starts[-1] = data.size + (data[-1] != ord("\n"))
        else:
            starts = starts[:-1]
        limits = starts[1:]
        if data.size and (may_have_cr or b"\r" in buffer[max(high - 2, low) : high]):
            has_cr = data.take(limits - np.uint32(2), mode="clip") == ord("\r")
            limits = limits - (has_cr & (limits - starts[:-1] > 1))
        view = Bytes if self.encoding is None else Str
        if view is Str and (fault := utf8_fault(data if may_be_non_ascii else data[final - low :])):
            offset = fault.start + (0 if may_be_non_ascii else final - low)
            count = int(np.searchsorted(starts, offset, "right")) - 1
            sound = IndexedLines(data, starts[:count], limits[:count], view, part)
            raise Unreadable(sound, encodings.cause_of(fault, UTF8))
        return IndexedLines(data, starts[:-1], limits, view, part)

    def _split(self, data: bytes) -> Source:
        if data and not data.endswith(b"\n"):
            data += b"\n"
        data = data.replace(b"\r\n", b"\n")
        if self.encoding is None:
            return Elements(data.split(b"\n")[:-1])
        try:
            return Elements(data.decode().split("\n")[:-1])
        except UnicodeDecodeError as fault:
            sound = Elements(data[: fault.start].decode().split("\n")[:-1])
            raise Unreadable(sound, encodings.cause_of(fault, UTF8)) from None


def _too_long() -> str:
    return f"the line is longer than {MAX_LINE_BYTES >> 20} MiB. Read a file that has no lines with ff.text."
