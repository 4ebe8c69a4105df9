"""Parts merged exactly: in any order and any grouping, they finish to the same value."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.types import Number
from fanfold.partials import adding, crew, tree
from fanfold.partials.formats import Cells, Columns, Combine, Digits, Nodes, Part, Rows, Runs

Row: TypeAlias = tuple[Number, ...]


def row_combiner(fold: ir.Fold, combine: Combine) -> tree.CombinePairs[Row]:
    """A fold's function, for rows of Python numbers."""

    def columns(rows: Sequence[Row]) -> Columns:
        by_column = zip(fold.left, zip(*rows, strict=True), strict=True)
        return tuple(np.array(numbers, value.type.dtype) for value, numbers in by_column)

    def combine_rows(lefts: Sequence[Row], rights: Sequence[Row]) -> Sequence[Row]:
        if not fold.left:
            return lefts
        combined = combine(fold, columns(lefts), columns(rights))
        return list(zip(*(column.tolist() for column in combined), strict=True))

    return combine_rows


def sorted_rows(part: Rows, keep: int) -> Rows:
    """Each key's `keep` least rows, in order."""
    order = np.lexsort((*part.rows.transpose(2, 0, 1)[::-1], _vacant(part)))[:, :keep]
    return Rows(np.take_along_axis(part.rows, order[:, :, None], axis=1), np.minimum(part.filled, keep))


def _vacant(part: Rows) -> Any:
    return np.arange(part.rows.shape[1]) >= part.filled[:, None]


def merge_parts(accumulator: ir.Accumulator, parts: list[Any], combine: Combine) -> Part:
    keys = accumulator.keys or 1
    match accumulator:
        case ir.Sum():
            return merge_digits(parts, keys)
        case ir.Least():
            return merge_rows(accumulator, parts, keys)
        case ir.Append():
            runs = tuple(run for part in parts for run in part.runs)
            return Runs(runs, all(part.is_canonical or not part.runs for part in parts))
        case ir.Fold(keys=None):
            nodes = itertools.chain.from_iterable(part.nodes.items() for part in parts)
            return Nodes(tree.coalesce(nodes, row_combiner(accumulator, combine)))
        case ir.Fold():
            return merge_cells(accumulator, parts, keys, combine)
    raise AssertionError("a dictionary is merged with all that it owns")


def merge_digits(parts: list[Digits], keys: int, places: Sequence[NDArray[np.int64] | None] = ()) -> Digits:
    """If there are `places`, they say where each part's keys go."""
    if keys == 1 and not places and (merged := _merged_as_integers(parts)) is not None:
        return merged
    specials = np.zeros(keys, np.uint8)
    moves = list(itertools.zip_longest(parts, places))
    for part, where in moves:
        if np.count_nonzero(part.specials):
            specials[slice(None) if where is None else where] |= part.specials
    moves = [(part if where is None else trimmed(part), where) for part, where in moves]
    moves = [(part, where) for part, where in moves if len(part.digits)]
    parts = [part for part, _ in moves]
    low = min((part.low for part in parts), default=0)
    rows = max((part.low + len(part.digits) - low for part in parts), default=0)
    is_plain = keys >= adding.LEAST_KEYS and all(where is None for _, where in moves)
    if is_plain and (sums := adding.added(parts, low, rows, keys)) is not None:
        return Digits(low, sums, specials)
    # Digits are split to make room only when they might overflow, so repeated merging does not add rows.
    largest = sum(max(int(part.digits.max()), -int(part.digits.min())) for part in parts)
    crowded = largest >= 1 << 63
    digits = np.zeros((rows + crowded, keys), np.int64)
    for part, where in moves:
        start, stop = part.low - low, part.low - low + len(part.digits)
        if crowded:
            halves = part.digits.astype(np.int32)  # signed, so that a small negative digit carries nothing
            _add(digits[start:stop], where, halves.astype(np.int64))
            _add(digits[start + 1 : stop + 1], where, (part.digits >> ir.DIGIT_BITS) + (halves < 0))
        else:
            _add(digits[start:stop], where, part.digits)
    return Digits(low, digits[:-1] if crowded and not digits[-1].any() else digits, specials)


def _merged_as_integers(parts: list[Digits]) -> Digits | None:
    """For one key, Python is several times quicker than NumPy. None if a digit would overflow."""
    sums: dict[int, int] = {}
    specials = 0
    for part in parts:
        specials |= part.specials.item(0)
        for place, (digit,) in enumerate(part.digits.tolist(), part.low):
            sums[place] = sums.get(place, 0) + digit
    rows = range(min(sums, default=0), max(sums, default=-1) + 1)
    try:
        digits = np.array([sums.get(row, 0) for row in rows], np.int64)
    except OverflowError:
        return None
    return Digits(rows.start, digits[:, None], np.array([specials], np.uint8))


def trimmed(part: Digits) -> Digits:
    start, stop = 0, len(part.digits)
    while start < stop and _is_zero(part.digits[start]):
        start += 1
    while start < stop and _is_zero(part.digits[stop - 1]):
        stop -= 1
    return Digits(part.low + start, part.digits[start:stop], part.specials)


def _is_zero(row: NDArray[np.int64]) -> bool:
    """A row that is in use nearly always shows it at once."""
    return not (np.count_nonzero(row[:64]) or np.count_nonzero(row))


def _add(totals: NDArray[np.int64], places: NDArray[np.int64] | None, digits: NDArray[np.int64]) -> None:
    if places is None:
        totals += digits
        return
    # An unpickled array's dtype is a copy, for which NumPy would take a path twenty times slower.
    for total, row in zip(totals, digits.view(np.int64), strict=True):
        np.add.at(total, places, row)


def merge_rows(least: ir.Least, parts: list[Rows], keys: int) -> Rows:
    parts = [part for part in parts if part.filled.any()]
    if not parts:
        return Rows(np.zeros((keys, 0, len(least.types)), np.int64), np.zeros(keys, np.int64))
    if least.keep == keys == 1:
        return min(parts, key=lambda part: part.rows[0, 0].tolist())
    if least.keep == 1:
        return parts[0] if len(parts) == 1 else _least(parts, keys)
    rows = np.concatenate([part.rows for part in parts], axis=1)
    vacant = np.concatenate([_vacant(part) for part in parts], axis=1)
    filled = np.minimum(sum(part.filled for part in parts), least.keep)
    order = np.lexsort((*rows.transpose(2, 0, 1)[::-1], vacant))[:, : filled.max()]
    return Rows(np.take_along_axis(rows, order[:, :, None], axis=1), filled)


def _least(parts: list[Rows], keys: int) -> Rows:
    least = Rows(np.empty((keys, 1, parts[0].rows.shape[2]), np.int64), np.empty(keys, np.int64))

    def find(chunk: slice) -> None:
        found = functools.reduce(_lesser, (part.cut(chunk) for part in parts))
        least.rows[chunk], least.filled[chunk] = found.rows, found.filled

    crew.each_range(find, keys)
    return least


def _lesser(a: Rows, b: Rows) -> Rows:
    """For each key, the lesser of at most one row from each."""
    b_is_less = np.zeros(len(a.filled), bool)
    for word in reversed(range(a.rows.shape[2])):
        ours, theirs = a.rows[:, 0, word], b.rows[:, 0, word]
        b_is_less = (theirs < ours) | ((theirs == ours) & b_is_less)
    take_b = (b.filled > 0) & (b_is_less | (a.filled == 0))
    return Rows(np.where(take_b[:, None, None], b.rows, a.rows), a.filled | b.filled)


def merge_cells(fold: ir.Fold, parts: list[Cells], keys: int, combine: Combine) -> Cells:
    present = np.zeros(keys, bool)
    columns = tuple(np.zeros(keys, value.type.dtype) for value in fold.left)
    for part in parts:
        both, new = present & part.present, part.present & ~present
        if both.any():
            ours, theirs = (tuple(column[both] for column in side) for side in (columns, part.columns))
            for column, combined in zip(columns, combine(fold, ours, theirs), strict=True):
                column[both] = combined
        for column, other in zip(columns, part.columns, strict=True):
            np.copyto(column, other, where=new)
        present |= new
    return Cells(present, columns)
