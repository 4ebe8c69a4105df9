"""Which of a file's first records is its header, and which are titles above it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from fanfold.inputs.tables.csv.cells import MISSING
from fanfold.inputs.tables.csv.records import Record, Syntax, unquoted

_WIDE_TITLES = 8
_AMOUNT = re.compile(rb"(?!(?:19|20)\d\d$)[-+]?\d+(?:[.,]\d+)?")
_FIGURE = re.compile(rb"[-+]?[.,]?\d[\d.,:/ eET+-]*")  # a number, a date or a time
_REMARK = re.compile(rb"^(?:#|//|```)|:(?: |$)")  # a comment, or a label and what it labels


def texts_of(record: Record) -> list[bytes]:
    return [unquoted(field.strip()).strip() for field in record.fields]


def commonest(counts: Sequence[int]) -> int:
    return max(Counter(counts).items(), key=lambda pair: (pair[1], pair[0]))[0]


def looks_like_data(header: Record) -> bool:
    """Years and dates may name columns, and so may any numbers after the blank that pandas starts with."""
    texts = texts_of(header)
    has_amount = any(_AMOUNT.fullmatch(text) for text in texts)
    return bool(texts[0]) and (has_amount or len(_figures(header)) == header.extent)


def header_among(records: Sequence[Record], syntax: Syntax) -> int:
    """The first record that is as wide as the table, unless that is data or a title."""
    width = commonest([record.extent for record in records])
    place = next(place for place, record in enumerate(records) if record.extent >= width)
    for below in range(place + 1, len(records) - 1):
        wide = sum(record.extent >= width for record in records[place:below])
        if wide > _WIDE_TITLES or not _may_be_title(records[below - 1], width, syntax):
            break
        if _is_header(records[below], records[place:below], records[below + 1 :], width):
            return below
    first, later = records[place], records[place + 1 :]
    if place and (_figures(first) or not any(map(_figures, later))):
        above = records[place - 1]
        # A header with too few names, for which the rows will be reported.
        is_short = not _figures(above) and above.line + 1 == first.line and above.extent > 1
        return place - is_short
    if len(later) > 1 and later[0].line > first.line + 1 and later[0].extent >= width:
        is_title = not _figures(later[0]) and all(map(_figures, later[1:]))
        return place + is_title
    return place


def _may_be_title(record: Record, width: int, syntax: Syntax) -> bool:
    """Whether it has a sign that headers seldom have."""
    is_prose = not syntax.is_padded and any(field.startswith(b" ") for field in record.fields[1:])
    is_remark = any(map(_REMARK.search, texts_of(record)))
    return is_prose or is_remark or record.extent != width or bool(_figures(record))


def _is_header(record: Record, titles: Sequence[Record], rows: Sequence[Record], width: int) -> bool:
    """Whether it has words above columns of figures or, in a table with none, a blank line above it."""
    names = texts_of(record)[: record.extent]
    if _figures(record) or len(set(names)) != len(names) or len(names) != width:
        return False
    counts = Counter(place for row in rows for place in _figures(row))
    numeric = {place for place, count in counts.items() if 2 * count > len(rows) and place < width}
    if not numeric:
        return record.line > titles[-1].line + 1 and rows[0].line == record.line + 1
    patterns = [_figures(title) for title in titles if title.extent == width]
    if any(each and (each <= numeric or each >= numeric) for each in patterns):
        return False  # that is a row, or a header of years
    is_named = all(names[place].decode(errors="replace") not in MISSING for place in numeric)
    return is_named and bool(numeric & _figures(rows[0]))


def _figures(record: Record) -> set[int]:
    """The places of its numbers, dates and times."""
    return {place for place, text in enumerate(texts_of(record)) if _FIGURE.fullmatch(text)}
