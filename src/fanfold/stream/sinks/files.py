"""Sinks that append to a JSON Lines or CSV file."""

from __future__ import annotations

import codecs
import contextlib
import csv
import io
import json
import os
import stat
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fanfold.errors import ArgumentError, InputError
from fanfold.stream.encoding import plain, to_json
from fanfold.stream.messages import DeadLetter
from fanfold.stream.protocol import Bolt, Collector, Context, Processor
from fanfold.stream.sinks.writing import Writer

_TAIL_BYTES = 1 << 26
_SPAN = struct.Struct("<QQ")
_NOTED_BYTES = 256
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_jsonl(path: str | os.PathLike[str]) -> Bolt:
    """Appends each tuple to a file as a line of JSON."""
    return _FileSink(_checked(path), _JsonLines)


def to_csv(path: str | os.PathLike[str], columns: Sequence[str] | None = None) -> Bolt:
    """Appends each tuple to a CSV file as a row. The header is `columns`, or the first tuple's names."""
    if isinstance(columns, str) or not isinstance(columns, Iterable | None):
        raise ArgumentError("columns= is a list of names.")
    return _FileSink(_checked(path), lambda path, collector: _Csv(path, collector, columns))


def _checked(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"a file sink needs a path, not {type(path).__name__}.")
    return Path(path).expanduser().absolute()


@dataclass(frozen=True)
class _FileSink(Bolt):
    path: Path
    writer: Callable[[Path, Collector], Processor]

    most_tasks = 1

    def open(self, context: Context, collector: Collector) -> Processor:
        return self.writer(self.path, collector)


class _Appender(Writer):
    """A note beside the file has the span and first bytes of a write for as long as it is unfinished.

    Nothing else tells half a row from a row that the user has saved with no ending.
    """

    def __init__(self, path: Path, collector: Collector) -> None:
        super().__init__(collector)
        try:
            self._file = path.open("ab", buffering=0)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}.") from None
        status = os.fstat(self._file.fileno())
        self._is_on_disk = stat.S_ISREG(status.st_mode)
        self.size = status.st_size if self._is_on_disk else 0
        real = path.resolve()
        self._note = real.parent / f".{real.name}.writing"
        if self._is_on_disk:
            self._mend_unfinished_write(path)
        if self.size:
            self._finish_last_line(path)

    def _mend_unfinished_write(self, path: Path) -> None:
        try:
            note = self._note.read_bytes()
            start, end = _SPAN.unpack_from(note)
        except (OSError, struct.error):
            return
        if start < self.size < end:
            with path.open("rb") as file:
                file.seek(start)
                written = file.read()
            if note[_SPAN.size :].startswith(written[:_NOTED_BYTES]):  # or the file has been replaced
                self.size = self._file.truncate(start + self.whole_bytes(written))
        with contextlib.suppress(OSError):
            self._note.unlink()

    def whole_bytes(self, written: bytes) -> int:
        """How many of them are in whole rows."""
        return written.rfind(b"\n") + 1

    def _finish_last_line(self, path: Path) -> None:
        with path.open("rb") as file:
            if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                raise InputError(f"cannot append to {path}: it is UTF-16, and fanfold writes UTF-8.")
            file.seek(0)
            if self.size == len(codecs.BOM_UTF8) and file.read() == codecs.BOM_UTF8:
                self.size = 0  # as an editor saves an empty file
                return
            file.seek(self.size - 1)
            if file.read(1) == b"\n":
                return
            file.seek(max(self.size - _TAIL_BYTES, 0))
            last = file.read().rpartition(b"\n")[2]
        if self.is_torn(last):
            self._file.truncate(self.size - len(last))
        else:
            self.write([b"\n"])

    def is_torn(self, line: bytes) -> bool:
        """Whether a crash has left half a line, whose tuple will be replayed."""
        return False

    def write(self, items: list[bytes]) -> None:
        data = memoryview(b"".join(items))
        if self._is_on_disk:
            start = os.fstat(self._file.fileno()).st_size
            with contextlib.suppress(OSError):  # the folder may be read-only
                self._note.write_bytes(_SPAN.pack(start, start + len(data)) + data[:_NOTED_BYTES])
        while data:
            data = data[self._file.write(data) :]
        if self._is_on_disk:
            with contextlib.suppress(OSError):
                self._note.unlink()
            os.fsync(self._file.fileno())

    def close(self, completed: bool) -> None:
        self._file.close()


class _JsonLines(_Appender):
    def format(self, value: Any) -> bytes:
        return to_json(value) + b"\n"

    def is_torn(self, line: bytes) -> bool:
        try:
            json.loads(line)
        except ValueError:
            return line.startswith((b"{", b"[", b'"'))
        return False


class _Csv(_Appender):
    """Nested NamedTuples and dicts become columns such as `value.mean`."""

    def __init__(self, path: Path, collector: Collector, columns: Sequence[str] | None) -> None:
        super().__init__(path, collector)
        self._columns = None if columns is None else list(columns)
        self._has_header = bool(self.size)
        if self.size:
            with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                header = list(map(_name, next(filter(None, csv.reader(file)), [])))
            self._has_header = bool(header)
            if header and self._columns not in (None, header):
                raise InputError(f"cannot append to {path}: its columns are {header}, not {self._columns}.")
            self._columns = header or self._columns

    def whole_bytes(self, written: bytes) -> int:
        end, quotes = len(written), written.count(b'"')
        while (newline := written.rfind(b"\n", 0, end)) >= 0:
            quotes -= written.count(b'"', newline, end)
            if quotes % 2 == 0:  # or it is inside a cell
                break
            end = newline
        return newline + 1

    def format(self, value: Any) -> bytes:
        row = plain(value)
        if isinstance(row, dict):
            cells = row if isinstance(value, DeadLetter) else dict(_flattened(row))
            columns = self._columns or list(cells)
            if unknown := [name for name in cells if name not in columns]:
                raise ValueError(f"the file has no column {unknown[0]!r}: its columns are {columns}")
            row = [cells.get(name) for name in columns]
        else:
            row = row if isinstance(row, list) else [row]
            columns = self._columns or [f"column{number}" for number in range(1, len(row) + 1)]
            if len(row) != len(columns):
                raise ValueError(f"the tuple has {len(row)} fields, but the file's columns are {columns}")
        if not columns:
            raise ValueError("the tuple has no fields to name the file's columns by")
        text = io.StringIO()
        csv.writer(text).writerows(
            list(map(_cell, each)) for each in ([row] if self._has_header else [columns, row])
        )
        self._columns, self._has_header = columns, True
        return text.getvalue().encode(errors="backslashreplace")


def _flattened(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        yield from (
            _flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
        )


def _name(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return to_json(value).decode()
    # A spreadsheet would run it as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
