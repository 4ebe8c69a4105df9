"""Statistics, keyed results and a job's whole value, as they are shown."""

from __future__ import annotations

import bisect
import itertools
import math
from typing import Any

import numpy as np

from fanfold.results.brief import DIGITS, brief, counted, rounded
from fanfold.results.histogram import Histogram
from fanfold.results.mapping import KeyedResult
from fanfold.results.sheets import GAP, MOST_ROWS, Sheet, leaves, paragraph, shown_rows
from fanfold.results.stats import Stats

_RESULTS = (Stats, Histogram, KeyedResult)


def stats_sheet(stats: Stats) -> Sheet:
    """A row for each number that the mapper emits, and under `keys=` for each key."""
    counts = np.asarray(stats.count)
    names = [name for name, _ in _numbers(stats.mean)]
    fields = stats.mean, stats.stderr, stats.std, stats.min, stats.max
    columns = [[array for _, array in _numbers(field)] for field in fields]
    starts = [0, *itertools.accumulate(array.size for array in columns[0])]
    has_labels = starts[-1] != 1 or bool(names[0])

    def row(number: int) -> list[str]:
        leaf = bisect.bisect_right(starts, number) - 1
        index = tuple(map(int, np.unravel_index(number - starts[leaf], columns[0][leaf].shape)))
        mean, stderr, std, *ends = (column[leaf][index] for column in columns)
        label = [f"{names[leaf]}{list(index) or ''}"] * has_labels
        count = [str(counts[index[: counts.ndim]])] if counts.ndim else []
        digits = _digits(mean, stderr)
        extremes = [rounded(end, digits) if isinstance(end, np.floating) else brief(end) for end in ends]
        return [*label, *count, rounded(mean, digits), f"{stderr:.3g}", rounded(std), *extremes]

    header = [""] * has_labels + ["count"] * bool(counts.ndim) + ["mean", "stderr", "std", "min", "max"]
    rows = [None if number is None else row(number) for number in shown_rows(starts[-1])]
    return Sheet(f"Stats of {counted(int(counts.sum()), 'value')}", header, rows, has_labels)


def _numbers(field: Any) -> list[tuple[str, Any]]:
    """A list is taken for a tuple, so that its numbers keep their types and keys stay the first axes."""
    found = []
    for name, leaf in leaves(field):
        if isinstance(leaf, list):
            found += [(name + inner, array) for inner, array in _numbers(tuple(leaf))]
        else:
            found.append((name, np.asarray(() if isinstance(leaf, dict) else leaf)))
    return found


def _digits(mean: float, stderr: float) -> int:
    """Enough for a mean to show two digits of its error."""
    if not 0 < stderr < abs(mean) < math.inf:
        return DIGITS
    return min(max(math.ceil(math.log10(abs(mean)) - math.log10(stderr)) + 2, DIGITS), 17)


def keyed_sheet(result: KeyedResult) -> Sheet:
    numbers = shown_rows(len(result))
    present = [number for number in numbers if number is not None]
    key_names, keys = _spread([result.key_column.item(number) for number in present], "key")
    value_names, values = _spread([result.value_column.item(number) for number in present], "value")
    cells = {number: key + value for number, key, value in zip(present, keys, values, strict=True)}
    rows = [None if number is None else cells[number] for number in numbers]
    return Sheet(
        f"KeyedResult of {counted(len(result), 'key')}", key_names + value_names, rows, len(key_names)
    )


def _spread(items: list[Any], title: str) -> tuple[list[str], list[list[str]]]:
    """A column for each leaf, if all the items have the same ones."""
    rows = [list(leaves(item, whole=(Histogram,))) for item in items]
    forms = {tuple(name for name, _ in row) for row in rows}
    if len(forms) != 1:
        return [title], [[_cell(item)] for item in items]
    names = [name if name[:1] not in ("", "[") else title + name for name in forms.pop()]
    return names, [[_cell(leaf) for _, leaf in row] for row in rows]


def _cell(value: Any) -> str:
    """A text needs no quotes, unless they are all that would show where it starts and ends."""
    text = brief(value)
    is_plain = isinstance(value, str) and value and text[1:-1] == value == value.strip()
    return value if is_plain else text


def value_text(value: Any) -> str:
    return "\n".join(
        f"{name}{': ' * bool(name)}{part if isinstance(part, _RESULTS) else _plain(part)}"
        for name, part in _parts(value)
    )


def value_html(value: Any) -> str:
    blocks = []
    for name, part in _parts(value):
        if isinstance(part, _RESULTS):
            blocks += [paragraph(f"{name}:")] * bool(name) + [part._repr_html_()]
        else:
            blocks.append(paragraph(f"{name}{': ' * bool(name)}{_plain(part)}"))
    return "".join(blocks)


def _plain(value: Any) -> str:
    return GAP if value is ... else brief(value, exact=isinstance(value, float | np.floating))


def _parts(value: Any) -> list[tuple[str, Any]]:
    """What each of a tuple or dict of reducers gave."""
    parts = list(itertools.islice(leaves(value, whole=_RESULTS), MOST_ROWS + 1))
    return parts[:MOST_ROWS] + [("", ...)] * (len(parts) > MOST_ROWS)
