"""Parsing a block of whole records. Arrow is tried first; Python finds what it stumbled on, and where."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.csv

from fanfold.errors import InputError
from fanfold.inputs.files.extents import extent
from fanfold.inputs.files.paths import File
from fanfold.inputs.tables import buffers
from fanfold.inputs.tables.csv.cells import Misfit, trimmed
from fanfold.inputs.tables.csv.dialect import Dialect, as_utf8
from fanfold.inputs.tables.csv.records import Record
from fanfold.inputs.tables.csv.spelling import Spelling, is_native, parsed
from fanfold.inputs.tables.protocol import Array, Batch, Chunk, DataType, Kinds


class Wanted(NamedTuple):
    place: int  # in this file
    spelling: Spelling


class _Tidied(NamedTuple):
    data: bytes
    lines: list[int]
    fault: InputError | None


@dataclass(frozen=True, eq=False)
class Block(Chunk):
    dialect: Dialect
    data: bytes = field(repr=False)
    size: int
    line: int
    is_regular: bool  # in its quotes
    # By place in the store. A text says why this file lacks the column, in case it is asked for.
    wanted: Mapping[int, Wanted | str] = field(default_factory=dict)
    stored: tuple[File, int] | None = None  # where its bytes are, if a file has them just so

    def described(self) -> Chunk:
        if self.stored is None:
            return self
        return _StoredBlock(self.file, self.weight, self.opens_file, replace(self, data=b""), *self.stored)

    def _located(self, place: int) -> Wanted:
        if isinstance(wanted := self.wanted[place], str):
            raise InputError(wanted)
        return wanted

    def read(self, kinds: Kinds) -> Batch:
        wanted = {place: self._located(place) for place in kinds}
        marks = [each.spelling.decimal for each in wanted.values()]
        decimal = "," if marks.count(",") > marks.count(".") else "."
        native = {
            own: kinds[place].type
            for place, (own, spelling) in wanted.items()
            if is_native(kinds[place].type, spelling, decimal)
        }
        texts = self.texts([own for own, _ in wanted.values()], native, decimal)
        length, fault, arrays = texts.length, texts.fault, {}
        for place, (own, spelling) in wanted.items():
            array, name = texts.arrays[own], self.dialect.names[own]
            while array.type == pa.string():
                try:
                    array = parsed(array[:length], kinds[place].type, spelling, name)
                    break
                except Misfit as misfit:  # the rows before it still run
                    length, value = misfit.row, array[misfit.row].as_py()
                    line = self._tidied([]).lines[length]
                    cause = f"{value[:80]!r} in the column {name!r} {misfit.cause}"
                    if line == self.dialect.line and not re.search(r"\d", value):
                        cause += f" If this line is the header, pass header={line}."
                    fault = self._fault(line, cause)
            arrays[place] = array
        return Batch(length, {place: array[:length] for place, array in arrays.items()}, fault)

    def texts(
        self, places: list[int], native: Mapping[int, DataType] | None = None, decimal: str = "."
    ) -> Batch:
        """By place in this file. Columns in `native` have those types instead, if Arrow manages them all."""
        dialect, as_texts = self.dialect, dict.fromkeys(places, pa.string())
        as_bytes = {place: type for place, type in (native or {}).items() if type == pa.binary()}
        data = self._text()
        # Unnamed columns must be empty. With no column at all, one is needed to count the rows.
        unnamed = dict.fromkeys(range(len(dialect.names), dialect.width), pa.binary())
        others = unnamed if places else {0: pa.binary(), **unnamed}
        for types in ([native] if native else []) + [as_bytes] if self.is_regular else []:
            try:
                length, arrays = self._parse(data, {**others, **as_texts, **types}, dialect.width, decimal)
            except pa.ArrowInvalid:
                continue
            if all(arrays[place].null_count == length for place in unnamed):
                if not self._may_have_empty_rows(data, arrays):
                    return Batch(length, arrays)
            break
        tidied = self._tidied([place for place in places if place not in as_bytes])
        length, arrays = self._parse(tidied.data, as_texts | as_bytes, len(dialect.names), decimal)
        return Batch(len(tidied.lines), arrays, tidied.fault)

    def _text(self) -> Any:
        if self.dialect.may_be_legacy and not self.data.isascii():
            return as_utf8(self.data[: self.size])
        return memoryview(self.data)[: self.size]

    def _parse(
        self, data: Any, types: Mapping[int, DataType], width: int, decimal: str
    ) -> tuple[int, dict[int, Array]]:
        if not len(data) or not types:
            return 0, {place: pa.nulls(0, type) for place, type in types.items()}
        if bytes(data[:3]) == b"\xef\xbb\xbf" or data[-1] != ord("\n"):  # Arrow would take it for a mark
            data = b"\n" + data + b"\n"
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=[str(n) for n in range(width)]
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.syntax.separator.decode(), newlines_in_values=True
            ),
            pyarrow.csv.ConvertOptions(
                column_types={str(place): type for place, type in types.items()},
                include_columns=[str(place) for place in types],
                null_values=[""],
                strings_can_be_null=True,
                decimal_point=decimal,
            ),
        )
        arrays = {place: buffers.whole(table.column(str(place))) for place in types}
        for place, array in arrays.items():
            if self.dialect.syntax.is_padded and array.type == pa.string():
                arrays[place] = trimmed(array, as_text=True)
        return table.num_rows, arrays

    def _may_have_empty_rows(self, data: Any, arrays: Mapping[int, Array]) -> bool:
        """Arrow skips blank lines, but takes one of separators and spaces for a row."""
        if any(not array.null_count and not buffers.is_text(array.type) for array in arrays.values()):
            return False
        filler = rb'[%s \t"\x1a]+\r?(?:\n|\Z)' % re.escape(self.dialect.syntax.separator)
        return bool(re.match(filler, data) or re.search(b"\n" + filler, data))

    def _tidied(self, texts: list[int]) -> _Tidied:
        """The rows up to the first faulty one, each with one field for every name."""
        syntax, width = self.dialect.syntax, len(self.dialect.names)
        rows, lines, fault = [], [], None
        for record in syntax.records(bytes(self._text())):
            if not record.extent and not record.has_stray_quote:
                continue
            if cause := self._fault_of(record, texts):
                fault = self._fault(self.line + record.line, cause)
                break
            rows.append(syntax.separator.join(record.fields[:width]) + b"\n")
            lines.append(self.line + record.line)
        return _Tidied(b"".join(rows), lines, fault)

    def _fault_of(self, record: Record, texts: list[int]) -> str | None:
        width, separator = len(self.dialect.names), self.dialect.syntax.separator.decode()
        if record.has_stray_quote:
            return "a quote opens here and is not closed. Inside quotes, a quote is written twice."
        if not record.extent <= width <= len(record.fields):
            count = len(record.fields)
            return (
                f"this row has {count} field{'s' * (count != 1)} and the header has {width}, going by the "
                f"separator {separator!r}. Correct it, or pass separator= or header= if those are mistaken."
            )
        try:
            for place in texts:
                record.fields[place].decode()
        except UnicodeDecodeError as error:
            return f'byte 0x{error.object[error.start]:02x} is not UTF-8. Pass an encoding, such as "cp1250".'
        return None

    def _fault(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.file}, line {line}: {cause}")


@dataclass(frozen=True, eq=False)
class _StoredBlock(Chunk):
    emptied: Block
    source: File
    offset: int

    @property
    def needs(self) -> File:
        return self.source

    def carried(self, kinds: Kinds) -> Block:
        data = extent(self.source, self.offset, self.offset + self.emptied.size, mapped=False).buffer
        # The last block ends with line endings that the file does not have.
        return replace(self.emptied, data=bytes(data).ljust(self.emptied.size, b"\n"))

    def read(self, kinds: Kinds) -> Batch:
        return self.carried(kinds).read(kinds)
