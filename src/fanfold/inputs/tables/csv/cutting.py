"""One pass over a CSV file, cutting it into blocks of whole records."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fanfold.errors import InputError
from fanfold.inputs.files import encodings
from fanfold.inputs.files.compression import format_of
from fanfold.inputs.files.encodings import UTF8
from fanfold.inputs.files.extents import extent
from fanfold.inputs.files.paths import File
from fanfold.inputs.files.streams import HEAD_BYTES, Reader, Stream, peeked, without_prefix
from fanfold.inputs.tables.csv.blocks import Block
from fanfold.inputs.tables.csv.dialect import sniffed
from fanfold.inputs.tables.table import CsvOptions

FIRST_BYTES, BLOCK_BYTES = 1 << 20, 1 << 21
MAX_RECORD_BYTES = 1 << 26
_SNIFFED_BYTES = 1 << 18
_PROBES, _PROBE_BYTES = 16, 1 << 14
_WAITS = 20  # for a slow pipe to send enough to judge it by
_END = "end"  # of a stream, whose last line may lack its ending
_NOT_CSV = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet. Save it as CSV",
    b"PAR1\x15": "Parquet, which cannot be read from a pipe or an archive",
    b"ARROW1\0": "an Arrow file. Pass pyarrow.feather.read_table(path)",
    b'{"': "JSON. Pass pyarrow.json.read_json(path)",
}


class Cutter:
    def __init__(self, file: File, options: CsvOptions) -> None:
        self.file = file
        self._reader = Reader(file)
        self._is_converted = self._is_utf8 = False
        self._mark = 0  # the bytes of its byte order mark
        self._stream = self._in_utf8(options.encoding)
        self._head = self._read_head()
        sniffed_end = self._head.find(b"\n", _SNIFFED_BYTES) + 1 or len(self._head)
        self.dialect = sniffed(self._head[:sniffed_end], options, file.name, is_utf8=self._is_utf8)

    def _in_utf8(self, given: str | None) -> Stream:
        name = self.file.name
        head, stream = yield from peeked(self._reader.contents())
        for magic, kind in _NOT_CSV.items():
            if head.startswith(magic):
                raise InputError(f"{name} is {kind}.")
        wide = encodings.wide_encoding(head[:256]) if given is None else None
        encoding, mark = encodings.encoding_of(head, given or wide, name)
        self._is_utf8 = bool(mark or given or wide)
        stream, self._mark = without_prefix(stream, mark), mark
        if encoding != UTF8:
            head, stream = yield from peeked(encodings.transcoded(stream, encoding))
        if head.count(b"\0", 0, 1024) > 3 or b"\0" in head.partition(b"\n")[0]:
            raise InputError(f"{name} is neither CSV nor Parquet: it has zero bytes, as no text does.")
        has_cr = encodings.ends_lines_with_cr(head)
        self._is_converted = has_cr or encoding != UTF8
        yield from encodings.with_lf_endings(stream) if has_cr else stream

    def _read_head(self) -> bytes:
        head, waits = bytearray(), 0
        try:
            for chunk in self._stream:
                head += chunk or b""
                waits += chunk is None and head.count(b"\n") > 1
                if len(head) >= FIRST_BYTES or waits > _WAITS:
                    return bytes(head)
        except encodings.Undecodable as error:
            line = _lines_in(bytes(head), len(head)) + 1
            raise InputError(f"{self.file.name}, line {line}: {error}") from None
        return bytes(head) + b"\n" * (not head.endswith(b"\n"))

    def _block(self, data: bytes, line: int, weight: int = 0, opens_file: bool = False) -> Block:
        """Of the whole records that the data starts with."""
        size, is_regular = self.dialect.syntax.last_end(data)
        return Block(self.file.name, weight, opens_file, self.dialect, data, size, line, is_regular)

    def sample(self) -> list[Block]:
        """The first rows, and those at places spread over the rest of a plain file, its end among them."""
        file, blocks = self.file, [self._block(self._head[self.dialect.start :], self.dialect.line)]
        is_plain = len(self._head) + 3 >= self._reader.taken >= len(self._head) and not self._is_converted
        if is_plain and file.size > self._reader.taken:
            for start in np.linspace(len(self._head), file.size - _PROBE_BYTES, _PROBES, dtype=int).tolist():
                data = bytes(extent(file, max(start, 0), start + _PROBE_BYTES, mapped=False).buffer)
                ending = b"\n" * (start + _PROBE_BYTES >= file.size)
                blocks.append(self._block(data.partition(b"\n")[2] + ending, 0))
        return blocks

    def blocks(self) -> Iterator[Block | None]:
        """Where they end depends on the bytes alone, unless a pipe keeps the job waiting."""
        line, weighed, is_first = self.dialect.line, 0, True
        parts: list[bytes] = []
        waiting, enough = 0, BLOCK_BYTES
        file, offset = self.file, self._mark + self.dialect.start
        is_plain = file.size > 0 and not self._is_converted
        is_plain = is_plain and format_of(bytes(extent(file, 0, HEAD_BYTES, mapped=False).buffer)) is None
        try:
            for chunk in itertools.chain([self._head[self.dialect.start :]], self._stream, [_END]):
                parts.append(b"\n" if isinstance(chunk, str) else chunk or b"")
                waiting += len(parts[-1])
                if waiting >= enough or not isinstance(chunk, bytes):
                    block = self._block(b"".join(parts), line, self._reader.taken - weighed, is_first)
                    parts, waiting = [block.data[block.size :]], waiting - block.size
                    enough = max(BLOCK_BYTES, 2 * waiting)
                    if block.size:
                        yield (
                            replace(block, stored=(file, offset))
                            if is_plain and offset < file.size
                            else block
                        )
                        offset += block.size
                        line += _lines_in(block.data, block.size)
                        weighed, is_first = self._reader.taken, False
                    if waiting > MAX_RECORD_BYTES:
                        raise encodings.Undecodable(
                            f"this row is over {MAX_RECORD_BYTES >> 20} MiB, or has an unclosed quote."
                        )
                if chunk is None:
                    yield None
            if waiting:
                raise encodings.Undecodable("a quote opens in this row and is not closed.")
        except encodings.Undecodable as error:
            line += _lines_in(b"".join(parts), self.dialect.syntax.last_end(b"".join(parts))[0])
            raise InputError(f"{self.file.name}, line {line}: {error}") from None


def _lines_in(data: bytes, size: int) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8, size) == ord("\n")))
