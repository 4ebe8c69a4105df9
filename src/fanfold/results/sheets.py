"""Small tables for people to read, as text and as HTML."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

MOST_ROWS = 20
GAP = "..."
_MOST_COLUMNS = 16
_LAST_ROWS = 5


@dataclass(frozen=True)
class Sheet:
    """Its texts may be a user's, and are escaped here. The first columns are `labels`, aligned left."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str] | None]  # None where rows are left out
    labels: int

    def text(self) -> str:
        lines = self._lines()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligners = [str.ljust if place < self.labels else str.rjust for place in range(len(widths))]
        cells = (zip(aligners, line, widths, strict=True) for line in lines)
        shown = ["  ".join(align(cell, width) for align, cell, width in line).rstrip() for line in cells]
        return "\n".join([self.title, *filter(None, shown)])

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            sides = ["left" if place < self.labels else "right" for place in range(len(cells))]
            tagged = (
                f'<{tag} style="text-align:{side};white-space:nowrap">{_escaped(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )
            return f"<tr>{''.join(tagged)}</tr>"

        if not self.rows:
            return paragraph(self.title)
        header, *rows = self._lines()
        body = "".join(row(each, "td") for each in rows)
        return (
            f"{paragraph(self.title)}<table><thead>{row(header, 'th')}</thead><tbody>{body}</tbody></table>"
        )

    def _lines(self) -> list[list[str]]:
        lines = [self.header, *(row or [GAP] * len(self.header) for row in self.rows)] if self.rows else []
        return [[*line[:_MOST_COLUMNS], *[GAP] * (len(line) > _MOST_COLUMNS)] for line in lines]


def paragraph(text: str) -> str:
    return f'<div style="margin:0.4em 0">{_escaped(text)}</div>'


def _escaped(text: str) -> str:
    """Alone in an element, a dollar sign cannot pair with another to make a notebook typeset a formula."""
    return escape(text).replace("$", "<span>$</span>")


def shown_rows(count: int) -> list[int | None]:
    """The numbers of the first rows and the last, with None between them."""
    if count <= MOST_ROWS:
        return list(range(count))
    return [*range(MOST_ROWS // 2), None, *range(count - _LAST_ROWS, count)]


def leaves(value: Any, name: str = "", whole: tuple[type, ...] = ()) -> Iterator[tuple[str, Any]]:
    """What nested tuples and dicts hold, under names such as `delta`, `of.mean` and `[0]`."""
    if type(value) is dict and value:
        members: Any = value.items()
    elif isinstance(value, tuple) and value and not isinstance(value, whole):
        members = zip(getattr(value, "_fields", range(len(value))), value, strict=True)
    else:
        yield name, value
        return
    for key, member in members:
        is_word = isinstance(key, str) and key.isprintable()
        yield from leaves(
            member, f"{name}{'.' * bool(name)}{key:.60}" if is_word else f"{name}[{key!r:.60}]", whole
        )
