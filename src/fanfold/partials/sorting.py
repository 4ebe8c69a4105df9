"""Rows of numbers and texts in the order of Python's tuples.

NumPy sorts plain 64-bit words with SIMD, many times faster than it sorts indirectly. So each row's number is
packed under as many bits of its key as fit, and only the rows that this leaves out of order are sorted again.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fanfold.partials.gathering import gather
from fanfold.partials.texts import Column, Integers, Texts, windows

Words: TypeAlias = NDArray[np.uint64]
Flags: TypeAlias = NDArray[np.bool_]
Places: TypeAlias = Integers | slice

_SIGN = np.uint64(1 << 63)
_ALL = slice(None)
# A word holds seven bytes of a text, then how many were left, up to eight: so a NUL differs from the end.
_STEP = 7
_MASKS = np.array([2**64 - 2 ** (64 - 8 * min(left, _STEP)) for left in range(_STEP + 2)], np.uint64)
# Python compares whole texts sooner than NumPy when they are few, or alike for long.
_FEW_TEXTS = 128
_FEW_NUMBERS = 2048  # that are sorted sooner indirectly, in one call
_LONG_PREFIX = 16 * _STEP
_SPARSEST = 4  # possible integers for each row, if they are to be ranked by a table


def order_of(columns: Sequence[Column], *, keep: int = 0, descending: bool = False) -> Integers:
    """The rows' numbers in a stable order. NaN is greatest, and `descending` reverses texts alone.

    With `keep`, only that many rows of each value of the first column.
    """
    sorter = _Sorter(len(columns[0]), descending)
    sorter.sort_by(columns[0])
    if keep:
        sorter.limit(keep)
    for column in columns[1:]:
        sorter.sort_by(column)
    return sorter.order[sorter.ranks < keep] if keep else sorter.order


def ordered(columns: Sequence[Column]) -> tuple[list[Column], Integers]:
    """Rows that all differ, in order, and the number that each had."""
    first = columns[0]
    if len(columns) > 1 or isinstance(first, Texts):
        order = order_of(columns)
    elif len(first) <= _FEW_NUMBERS:
        order = first.argsort()
    elif first.dtype != np.int64:
        order = order_of(columns)
    else:
        order, numbers = _permutation(first, None)
        return [numbers], order
    return [column[order] for column in columns], order


def distinct(columns: Sequence[Column]) -> tuple[list[Column], Integers]:
    """The distinct rows in order, and each row's place among those."""
    first, count = columns[0], len(columns[0])
    if len(columns) == 1 and count and isinstance(first, np.ndarray) and first.dtype.kind == "i":
        low, high = int(first.min()), int(first.max())
        if high - low < _SPARSEST * count:
            return _distinct_by_table(first, low, high)
    sorter = _Sorter(count, descending=False)
    for column in columns:
        sorter.sort_by(column)
    places = np.empty(count, np.int64)
    places[sorter.order] = _groups(sorter.opens)
    rows = sorter.order.compress(sorter.opens)
    return [column[rows] for column in columns], places


def _distinct_by_table(numbers: NDArray[Any], low: int, high: int) -> tuple[list[Column], Integers]:
    cells = np.subtract(numbers, low, dtype=np.int64)
    seen = np.zeros(high - low + 1, np.bool_)
    seen[cells] = True
    keys = (np.flatnonzero(seen) + low).astype(numbers.dtype, copy=False)
    return [keys], cells if len(keys) == len(seen) else _groups(seen).take(cells)


class _Sorter:
    """`order` is sorted by the columns so far, and `opens` marks where each group of equal rows starts."""

    def __init__(self, count: int, descending: bool) -> None:
        self.order = np.arange(count)
        self.opens = np.zeros(count, np.bool_)
        self.opens[:1] = True
        self.ranks = self.order[:0]
        self._descending = descending
        self._keep = 0
        self._moved = False

    def limit(self, keep: int) -> None:
        """From now on, forget rows that cannot be among the first `keep` of the group that they are in."""
        self._keep = keep
        self.ranks = np.arange(len(self.order)) - _starts(self.opens)

    def sort_by(self, column: Column) -> None:
        if self.opens.all():
            return
        if isinstance(column, Texts):
            self._sort_by_text(column)
        else:
            self._refine(_ALL, _words(column.take(self.order) if self._moved else column))
            self._forget()

    def _sort_by_text(self, texts: Texts) -> None:
        loads = windows(texts.data, "<u8")
        places: Places = _ALL
        for depth in itertools.count(0, _STEP):
            rows = self.order[places]
            if len(rows) <= _FEW_TEXTS or depth >= _LONG_PREFIX:
                self._refine(places, _ranks([texts.item(row) for row in rows.tolist()], self._descending))
                return
            starts = texts.offsets.take(rows) + depth
            left = np.minimum(texts.offsets[1:].take(rows) - starts, _STEP + 1)
            words = loads[starts].byteswap(inplace=True)
            words &= _MASKS.take(left)
            words |= left.view(np.uint64)
            del rows, starts, left
            words = self._refine(places, ~words if self._descending else words)
            longer = words.astype(np.uint8) == (~(_STEP + 1) & 0xFF if self._descending else _STEP + 1)
            if isinstance(places, slice):
                places = np.flatnonzero(longer[self._forget()] & _tied(self.opens))
            else:
                places = places.compress(longer & _tied(self.opens[places]))

    def _refine(self, places: Places, words: Words) -> Words:
        """Sort the whole groups at these places by their words, and give the words as they then lie."""
        opens = self.opens[places]
        if (moves := _moves(opens, words)) is not None:
            targets, sources, moved = moves
            if self._moved or places is not _ALL:
                sources = self.order[places].take(sources)
            self.order[targets if isinstance(places, slice) else places[targets]] = sources
            if targets is _ALL:
                words = moved
            else:
                words = words.copy()
                words[targets] = moved
            self._moved = True
        self.opens[places] = opens | _changes(words)
        return words

    def _forget(self) -> Places:
        """Gives the places that remain."""
        if not self._keep:
            return _ALL
        kept = np.flatnonzero(self.ranks.take(_starts(self.opens)) < self._keep)
        self.order, self.opens, self.ranks = self.order[kept], self.opens[kept], self.ranks[kept]
        self._moved = True
        return kept


def _moves(opens: Flags, words: Words) -> tuple[Places, Integers, Words] | None:
    """To sort each group stably: some places, where their rows come from, and those rows' words."""
    falls = (words[1:] < words[:-1]) & ~opens[1:]
    if not falls.any():
        return None
    if not opens[1:].any():
        return _ALL, *_permutation(words, None)
    groups = _groups(opens)
    unsorted = np.zeros(groups[-1] + 1, np.bool_)
    unsorted[groups[1:].compress(falls)] = True
    places = np.flatnonzero(unsorted.take(groups))
    del groups
    rows, words = _permutation(words.take(places), _groups(opens.take(places)))
    return places, places.take(rows), words


def _permutation(words: NDArray[Any], groups: Integers | None) -> tuple[Integers, NDArray[Any]]:
    """Of 64-bit integers, signed or not."""
    low, row_bits = words.min(), (len(words) - 1).bit_length()
    group_bits = 0 if groups is None else int(groups[-1]).bit_length()
    dropped = max((int(words.max()) - int(low)).bit_length() + row_bits + group_bits - 64, 0)
    keys = (words - low).view(np.uint64)
    keys >>= dropped
    keys <<= row_bits
    keys |= np.arange(len(words), dtype=np.uint64)
    if groups is not None and group_bits:
        keys |= groups.view(np.uint64) << 64 - group_bits
    keys.sort()
    rows: Integers = (keys & (1 << row_bits) - 1).view(np.int64)
    words = gather(words, rows)
    if dropped and (words[1:] < words[:-1]).any():
        rest = (words - low).view(np.uint64) & (1 << dropped) - 1
        if (moves := _moves(_changes(keys >> row_bits), rest)) is not None:
            places, sources, _ = moves
            rows[places], words[places] = rows.take(sources), words.take(sources)
    return rows, words


def _words(numbers: NDArray[Any]) -> Words:
    if numbers.dtype.kind == "f":
        bits = np.where(np.isnan(numbers), np.nan, numbers + 0.0).astype(np.float64).view(np.int64)
        numbers = bits ^ (bits >> 63 & 2**63 - 1)
    if numbers.dtype.kind != "i":
        return numbers.astype(np.uint64, copy=False)
    return numbers.astype(np.int64, copy=False).view(np.uint64) ^ _SIGN


def _ranks(texts: list[bytes], descending: bool) -> Words:
    ranks = {text: rank for rank, text in enumerate(sorted(set(texts), reverse=descending))}
    return np.fromiter(map(ranks.get, texts), np.uint64, len(texts))


def _changes(words: Words) -> Flags:
    changes = np.ones(len(words), np.bool_)
    np.not_equal(words[1:], words[:-1], out=changes[1:])
    return changes


def _groups(opens: Flags) -> Integers:
    groups = opens.astype(np.int64)
    groups[:1] = 0
    return np.cumsum(groups, out=groups)


def _starts(opens: Flags) -> Integers:
    return np.flatnonzero(opens).take(_groups(opens))


def _tied(opens: Flags) -> Flags:
    tied: Flags = ~(opens & np.append(opens[1:], True))
    return tied
