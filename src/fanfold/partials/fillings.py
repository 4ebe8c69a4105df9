"""Fillings of a dictionary merged into one whose keys are in order, and that cut up again."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.partials import crew, merging, sorting, unions
from fanfold.partials.formats import Cells, Combine, Digits, Interned, Part, Rows, Runs
from fanfold.partials.gathering import gather
from fanfold.partials.spilling import size_of
from fanfold.partials.texts import Column, Integers, Texts, joined, packed, viewed
from fanfold.structs import dataclass

# A key's columns, as Python compares them.
Key: TypeAlias = tuple[int | bytes, ...]


@dataclass(frozen=True)
class Ownership:
    """A dictionary, and the accumulators that it owns with their places in the kernel."""

    dictionary: ir.Dictionary
    owned: dict[int, ir.Accumulator]
    combine: Combine
    dictionaries: int  # in the kernel, which share the memory budget

    @classmethod
    def of(
        cls,
        accumulators: Sequence[ir.Accumulator],
        owners: Sequence[tuple[int, int]],
        place: int,
        combine: Combine,
    ) -> Ownership:
        dictionary = accumulators[place]
        assert isinstance(dictionary, ir.Dictionary)
        owned = {each: accumulators[each] for each, owner in sorted(owners) if owner == place}
        return cls(dictionary, owned, combine, sum(isinstance(each, ir.Dictionary) for each in accumulators))

    @property
    def merges_in_order(self) -> bool:
        """Whether ordered fillings are merged without sorting anything again."""
        types = self.dictionary.types
        return len(types) == 1 and np.can_cast(types[0].dtype, np.int64) and not self.has_rows

    @property
    def has_rows(self) -> bool:
        return any(isinstance(each, ir.Append) for each in self.owned.values())

    def cells_of(self, accumulator: ir.Accumulator) -> int:
        if isinstance(accumulator, ir.Append):
            return accumulator.cells
        assert accumulator.keys is not None
        return accumulator.keys // self.dictionary.capacity


def merged(ownership: Ownership, fillings: Sequence[Interned]) -> Interned:
    """Its keys are in order, and so are the rows of an Append, in one run."""
    if len(fillings) == 1 and fillings[0].ordered:
        return fillings[0]
    dictionary = ownership.dictionary
    if len(fillings) == 1 and fillings[0].count and dictionary.types and not ownership.has_rows:
        return _ordered(ownership, fillings[0])
    if ownership.merges_in_order and any(
        each.ordered and each.count >= unions.LEAST_KEYS for each in fillings
    ):
        return _united(ownership, [merged(ownership, [each]) for each in fillings if each.count])
    tables = [each.keys for each in fillings] or [_no_rows(dictionary)]
    keys, places = sorting.distinct(joined(tables, dictionary.texts))
    count = len(keys[0])
    return Interned(count, packed(keys), merged_parts(ownership, fillings, places, count), ordered=True)


def _united(ownership: Ownership, fillings: Sequence[Interned]) -> Interned:
    while len(fillings) > 3 and crew.has_company():
        pairs = [fillings[first : first + 2] for first in range(0, len(fillings), 2)]
        fillings = crew.each(functools.partial(merged, ownership), pairs)
    union, places = unions.united([each.keys[0].astype(np.int64, copy=False) for each in fillings])
    keys = (union.astype(ownership.dictionary.types[0].dtype, copy=False),)
    return Interned(len(union), keys, _moved_parts(ownership, fillings, places, len(union)), ordered=True)


def _ordered(ownership: Ownership, filling: Interned) -> Interned:
    texts = ownership.dictionary.texts
    keys, order = sorting.ordered(joined([filling.keys], texts) if texts else filling.keys)
    pairs = zip(filling.parts, ownership.owned.values(), strict=True)
    parts = tuple(_taken(part, _cells_at(order, ownership.cells_of(each))) for part, each in pairs)
    return Interned(filling.count, packed(keys), parts, ordered=True)


def _taken(part: Part, keys: Integers) -> Part:
    match part:
        case Digits():
            specials = part.specials.take(keys) if np.count_nonzero(part.specials) else part.specials
            digits = np.empty((len(part.digits), len(keys)), np.int64)
            for row, target in zip(part.digits, digits, strict=True):
                gather(row, keys, target)
            return Digits(part.low, digits, specials)
        case Rows():
            return Rows(part.rows.take(keys, axis=0), part.filled.take(keys))
    assert isinstance(part, Cells)
    return Cells(part.present.take(keys), tuple(column.take(keys) for column in part.columns))


def merged_parts(
    ownership: Ownership, fillings: Sequence[Interned], places: Integers, count: int
) -> tuple[Part, ...]:
    """What the fillings own, under `count` keys. `places` has the new number of each key of each in turn."""
    bounds = itertools.pairwise(itertools.accumulate((each.count for each in fillings), initial=0))
    return _moved_parts(ownership, fillings, [places[start:stop] for start, stop in bounds], count)


def _moved_parts(
    ownership: Ownership, fillings: Sequence[Interned], places: Sequence[Integers | None], count: int
) -> tuple[Part, ...]:
    """A filling with no places has all the keys, in order."""
    parts = []
    for number, accumulator in enumerate(ownership.owned.values()):
        cells = ownership.cells_of(accumulator)
        moves = [
            (each.parts[number], None if where is None else _cells_at(where, cells))
            for each, where in zip(fillings, places, strict=True)
            if each.count
        ]
        parts.append(_merged_part(accumulator, moves, count * cells, ownership.combine))
    return tuple(parts)


def _no_rows(table: ir.Dictionary | ir.Append) -> tuple[NDArray[Any], ...]:
    dtypes = (np.uint8 if place in table.texts else type.dtype for place, type in enumerate(table.types))
    return tuple(np.empty(0, dtype) for dtype in dtypes)


def _cells_at(places: Integers, cells: int) -> Integers:
    return places if cells == 1 else (places[:, None] * cells + np.arange(cells)).ravel()


def _merged_part(
    accumulator: ir.Accumulator, moved: list[tuple[Any, Integers | None]], keys: int, combine: Combine
) -> Part:
    """Each part comes with the new place of each of its keys, unless those stay where they are."""
    if isinstance(accumulator, ir.Sum):
        return merging.merge_digits([part for part, _ in moved], keys, [places for _, places in moved])
    moves = [(part, np.arange(keys) if places is None else places) for part, places in moved]
    match accumulator:
        case ir.Least():
            return _merged_rows(accumulator, moves, keys)
        case ir.Fold():
            return _merged_cells(accumulator, moves, keys, combine)
    assert isinstance(accumulator, ir.Append)
    return _merged_runs(accumulator, moves, keys)


def _merged_rows(least: ir.Least, moves: list[tuple[Rows, Integers]], keys: int) -> Rows:
    moves = [(part, places) for part, places in moves if part.filled.any()]
    filled = np.zeros(keys, np.int64)
    for part, places in moves if least.keep > 1 else ():
        filled[places] += part.filled
    depth = min(max(filled.max(initial=0), 1), least.keep)
    rows = np.zeros((keys, depth, len(least.types)), np.int64)
    filled[:] = 0
    for number, (part, places) in enumerate(moves):
        if number:
            earlier = Rows(rows.take(places, axis=0), filled.take(places))
            part = merging.merge_rows(least, [earlier, part], len(places))
        kept = part.rows[:, :depth]
        rows[places, : kept.shape[1]], filled[places] = kept, part.filled
    return Rows(rows, filled)


def _merged_cells(fold: ir.Fold, moves: list[tuple[Cells, Integers]], keys: int, combine: Combine) -> Cells:
    total = merging.merge_cells(fold, [], keys, combine)
    for number, (part, places) in enumerate(moves):
        if number:
            earlier = Cells(total.present[places], tuple(column[places] for column in total.columns))
            part = merging.merge_cells(fold, [earlier, part], len(places), combine)
        for ours, theirs in zip((total.present, *total.columns), (part.present, *part.columns), strict=True):
            ours[places] = theirs
    return total


def _merged_runs(append: ir.Append, moves: list[tuple[Runs, Integers]], keys: int) -> Runs:
    runs = []
    for part, places in moves:
        narrow = places.astype(np.int32 if keys < 2**31 else np.int64)
        runs += [(start, (narrow.take(table[0]), *table[1:])) for start, table in part.runs]
    runs.sort(key=lambda run: run[0])  # which often leaves only the keys to be sorted
    columns = joined([table for _, table in runs] or [_no_rows(append)], append.texts)
    del runs
    order = sorting.order_of(columns, keep=append.keep, descending=append.descending)
    for place, column in enumerate(columns):
        columns[place] = column[order]
    return Runs(((0, packed(columns)),))


class Ordered:
    """A merged filling, to be searched and cut."""

    def __init__(self, ownership: Ownership, filling: Interned) -> None:
        self._filling = filling
        self._keys = viewed(filling.keys, ownership.dictionary.texts)
        self._parts: list[tuple[Any, int]] = [
            (
                viewed(part.runs[0][1], accumulator.texts)
                if isinstance(part, Runs) and isinstance(accumulator, ir.Append)
                else part,
                ownership.cells_of(accumulator),
            )
            for part, accumulator in zip(filling.parts, ownership.owned.values(), strict=True)
        ]

    def key(self, row: int) -> Key:
        return tuple([column.item(row) for column in self._keys])

    def count_below(self, key: Key) -> int:
        return bisect.bisect_left(range(self._filling.count), key, key=self.key)

    def cut(self, start: int, stop: int) -> Interned:
        if stop - start == self._filling.count:
            return self._filling
        parts = tuple(_cut(part, start * cells, stop * cells) for part, cells in self._parts)
        return Interned(stop - start, packed(column[start:stop] for column in self._keys), parts, True)

    def blocks(self, size: int) -> Iterator[tuple[Key, Interned]]:
        """Blocks of about `size` bytes, or of one key that is larger. Each comes with its first key."""
        for start, stop, _ in self._stretches(size):
            yield self.key(start), self.cut(start, stop)

    def weighed(self, size: int) -> Iterator[tuple[Key, int]]:
        """The first key and the bytes of each of those blocks."""
        return ((self.key(start), weight) for start, _, weight in self._stretches(size))

    def _stretches(self, size: int) -> Iterator[tuple[int, int, int]]:
        count = self._filling.count
        rows = np.arange(count + 1)
        fixed = size_of(tuple(part for part, _ in self._parts)) // count
        before = fixed * rows + _bytes_before(self._keys, rows)
        for table, cells in self._parts:
            if isinstance(table, list):
                before += _bytes_before(table, table[0].searchsorted((rows * cells).astype(table[0].dtype)))
        start = 0
        while start < count:
            stop = min(int(before.searchsorted(before[start] + size)), count)
            yield start, stop, int(before[stop] - before[start])
            start = stop


def _rows_before(table: list[Any], key: int) -> int:
    return int(table[0].searchsorted(table[0].dtype.type(key)))


def _bytes_before(table: list[Column], rows: Integers) -> Any:
    texts = [column.offsets for column in table if isinstance(column, Texts)]
    width = sum(8 if isinstance(column, Texts) else column.itemsize for column in table)
    return sum((offsets.take(rows) for offsets in texts), width * rows)


def _cut(part: Any, start: int, stop: int) -> Part:
    keys = slice(start, stop)
    match part:
        case Digits() | Rows():
            return part.cut(keys)
        case Cells():
            return Cells(part.present[keys], tuple(column[keys] for column in part.columns))
    rows = slice(_rows_before(part, start), _rows_before(part, stop))
    return Runs(((0, (part[0][rows] - start, *packed(column[rows] for column in part[1:]))),))
