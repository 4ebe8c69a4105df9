"""Where records and fields begin and end. As in Arrow, a quote counts only at the start of a field."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_QUOTE, _LF = ord('"'), ord("\n")
_INSIDE = rb'(?:[^"]++|"")*+'


class Record(NamedTuple):
    line: int  # from 0
    end: int
    fields: list[bytes]  # with their quotes
    has_stray_quote: bool

    @property
    def extent(self) -> int:
        """How many fields there are, but for empty ones at the end."""
        count = len(self.fields)
        while count and not self.fields[count - 1].strip(b' \t"\x1a'):
            count -= 1
        return count


def unquoted(field: bytes) -> bytes:
    match = re.fullmatch(rb'"(%s)"(.*)' % _INSIDE, field, re.DOTALL)
    return field if match is None else match[1].replace(b'""', b'"') + match[2]


@dataclass(frozen=True)
class Syntax:
    separator: bytes
    is_padded: bool = False  # with spaces around its fields

    @property
    def _padding(self) -> bytes:
        return rb" *+" if self.is_padded else b""

    def records(self, data: bytes) -> Iterator[Record]:
        """One at a time, in Python: for the head of a file, and for blocks that Arrow refuses."""
        separator = re.escape(self.separator)
        rest_of_line = re.compile(rb"([^\r\n]*)(?:\r\n?|\n)?")
        field = re.compile(rb'%s(("%s"?)?([^%s\r\n]*))(%s?)' % (self._padding, _INSIDE, separator, separator))
        start = line = 0
        while start < len(data):
            plain = rest_of_line.match(data, start)
            assert plain is not None
            if b'"' not in plain[1]:
                yield Record(line, plain.end(), plain[1].split(self.separator), False)
                start, line = plain.end(), line + 1
                continue
            fields, end, is_stray, has_more = [], start, False, True
            while has_more and (match := field.match(data, end)):
                fields.append(match[1])
                end, has_more = match.end(), bool(match[4])
                is_stray |= match[2] is not None and _is_stray(match[2], match[3])
            end += 2 if data.startswith(b"\r\n", end) else end < len(data)
            yield Record(line, end, fields, is_stray)
            start, line = end, line + max(data.count(b"\n", start, end), 1)

    def _regular_quotes(self, data: bytes) -> NDArray[np.intp] | None:
        """Their places, if they open and close by turns."""
        text = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(text == _QUOTE)
        opening = quotes[::2]
        before = text[opening[opening > 0] - 1]
        is_regular = ((before == self.separator[0]) | (before == _LF) | (before == _QUOTE)).all()
        return quotes if is_regular else None

    def last_end(self, data: bytes) -> tuple[int, bool]:
        """Where the last whole record ends, or 0; and whether the quotes up to there are surely regular."""
        end = data.rfind(b"\n") + 1
        if b'"' not in data:
            return end, True
        if (quotes := self._regular_quotes(data)) is not None:
            while (count := int(quotes.searchsorted(end))) % 2:
                end = data.rfind(b"\n", 0, quotes[count - 1]) + 1
            return end, True
        separator = re.escape(self.separator)
        field = rb'%s(?:"%s"|(?!"))[^%s\r\n]*+' % (self._padding, _INSIDE, separator)
        whole = re.match(rb"(?:%s(?:[%s\r]%s)*+\n)*+" % (field, separator, field), data)
        return whole.end() if whole else 0, False


def _is_stray(quoted: bytes, after: bytes) -> bool:
    """It is never closed, or runs over lines to what looks like the opening of another field."""
    return quoted.count(b'"') % 2 == 1 or (b"\n" in quoted and bool(after.strip()))
