"""What the start of a file shows: its encoding, its separator and its header."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from fanfold.errors import InputError
from fanfold.inputs.tables.csv.headers import commonest, header_among, looks_like_data, texts_of
from fanfold.inputs.tables.csv.records import Record, Syntax
from fanfold.inputs.tables.table import CsvOptions

_SEPARATORS = (b"\t", b";", b"|", b",")  # the first wins a tie, as commas are the likeliest to be data
_SNIFFED_RECORDS = 64


@dataclass(frozen=True)
class Dialect:
    syntax: Syntax
    names: tuple[str, ...]
    width: int  # of most rows, which may end in empty fields that have no name
    may_be_legacy: bool  # nothing has shown that it is UTF-8
    start: int  # of the rows
    line: int  # the number of the first of them


def as_utf8(data: bytes) -> bytes:
    """Text in which most that is not ASCII is not UTF-8 either is taken for Windows-1252."""
    if data.isascii():
        return data
    valid = data.decode(errors="ignore")
    invalid = len(data) - len(valid.encode())
    if not invalid or invalid <= len(valid) - len(valid.encode("ascii", "ignore")):
        return data
    try:
        return data.decode("cp1252").encode()
    except UnicodeDecodeError:
        return data


def sniffed(head: bytes, options: CsvOptions, name: str, *, is_utf8: bool) -> Dialect:
    declared = re.match(rb'"?sep=([^\r\n])"?[,;]*\r?\n', head, re.IGNORECASE)
    start, line = (declared.end(), 2) if declared else (0, 1)
    while isinstance(options.header, int) and line < options.header:
        start, line = head.find(b"\n", start) + 1, line + 1
        if not start:
            raise InputError(f"{name} has no line {options.header} near its start, to be the header.")
    body = head[start:]
    separator = (options.separator or "").encode() or (declared[1] if declared else _separator_of(body))
    syntax = Syntax(separator, _is_padded(_filled(body, Syntax(separator))))
    records = _filled(body, syntax)
    may_be_legacy = not is_utf8 and (head.isascii() or as_utf8(head) is not head)
    if isinstance(options.header, tuple):
        return Dialect(syntax, options.header, len(options.header), may_be_legacy, start, line)
    if not records:
        return Dialect(syntax, (), 0, may_be_legacy, len(head), line)
    place = 0 if options.header else header_among(records, syntax)
    header, rows = records[place], records[place + 1 :]
    if header.has_stray_quote:
        raise InputError(f"{name}, line {line + header.line}: a quote opens here and is not closed.")
    if options.header is None and looks_like_data(header):
        raise InputError(
            f"{name}, line {line + header.line} looks like data, with no header above it. Pass the columns' "
            f"names as header=[...], or header={line + header.line} if this line has them, or separator= if "
            f"that is not {separator.decode()!r}."
        )
    used = max([header.extent, *(row.extent for row in rows)])
    names = [as_utf8(text) if may_be_legacy else text for text in texts_of(header)[:used]]
    width = max(commonest([len(row.fields) for row in rows or [header]]), len(names))
    lines = body.count(b"\n", 0, header.end)
    shown = tuple(text.decode(errors="replace") for text in names)
    return Dialect(syntax, shown, width, may_be_legacy, start + header.end, line + lines)


def _filled(data: bytes, syntax: Syntax) -> list[Record]:
    return list(itertools.islice((each for each in syntax.records(data) if each.extent), _SNIFFED_RECORDS))


def _separator_of(data: bytes) -> bytes:
    """The one that cuts the most records into the same number of fields."""
    scores = {b",": (0, 0)}
    for separator in _SEPARATORS:
        if separator not in data:
            continue
        widths = [len(record.fields) for record in _filled(data, Syntax(separator, is_padded=True))]
        table = list(itertools.dropwhile(lambda width: width == 1, widths))
        if table:
            agreeing = table.count(commonest([width for width in table if width > 1]))
            if widths[0] > 1 or 2 * agreeing > max(len(table), 2):
                scores[separator] = agreeing, -_SEPARATORS.index(separator)
    return max(scores, key=scores.__getitem__)


def _is_padded(records: Sequence[Record]) -> bool:
    """Whether nearly all separators have a space beside them."""
    beside = [
        before.endswith(b" ") or after.startswith(b" ")
        for record in records
        for before, after in itertools.pairwise(record.fields[: record.extent])
    ]
    return sum(beside) > 0.7 * len(beside)
