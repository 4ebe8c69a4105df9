"""An Append with exactly one row for each record, which is written straight to its final place."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators.tally import Feeder, Tally
from fanfold.devices.cpu.codegen.gang import Gang, to_memory
from fanfold.devices.cpu.codegen.words import Word
from fanfold.partials.formats import Columns, Runs

# The span's first position is followed by the address of each column.
_START, _COLUMNS = 0, 1
# Less than this is quickly copied. More may be far beyond what a job that stops early will need.
_SHEET_BYTES = range(1 << 18, 1 << 30)
_PREFETCH_BYTES = 4096


def has_a_row_each(kernel: ir.Kernel, place: int) -> bool:
    rows = kernel.accumulators[place]
    if not isinstance(rows, ir.Append) or rows.texts or not rows.types or place in dict(kernel.owners):
        return False
    emits = [each for each in ir.walk(kernel.body) if isinstance(each, ir.Emit) and each.accumulator is rows]
    return len(emits) == 1 and emits[0] in kernel.body.statements


class PlacedRows(Feeder):
    def __init__(self, accumulator: ir.Append, layout: frame.Layout) -> None:
        self.types = accumulator.types
        self._slot = layout.reserve(_COLUMNS + len(self.types))

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        state = gang.routine.frame.slot(self._slot)
        row = gang.first - state.slot(_START).load("i64")
        for place, (word, type) in enumerate(zip(values, self.types, strict=True), _COLUMNS):
            word = to_memory(word, type).broadcast(gang.width)
            word = word.ne(word).select(word.like(math.nan), word) if word.is_float else word
            target, size = state.slot(place).load("ptr").at(row, word.element), word.bits // 8
            if gang.records is None:
                target.store(word)
                for line in range(gang.width * size // frame.CACHE_LINE):
                    target.at(_PREFETCH_BYTES + line * frame.CACHE_LINE).prefetch()
            else:
                _store_first(target, word, gang)

    def open(self, memory: frame.Memory) -> Tally:
        return PlacedTally(self.types, memory[self._slot : self._slot + _COLUMNS + len(self.types)])


def _store_first(target: Word, word: Word, gang: Gang) -> None:
    """Another thread may own the rows after the last record."""
    assert gang.records is not None
    code, records = gang.code, gang.records
    code.either(
        records.eq(gang.width),
        lambda: target.store(word),
        lambda: code.copy(target, gang.spill(word).address, records * (word.bits // 8)),
        likely=True,
    )


class Sheet:
    """Columns for all of a job's records, shared by its threads so that their rows need not be joined.

    No row is handed out twice: a span that is run again gets new columns. So what a run has drained is never
    written to, and lives only as long as that run holds it.
    """

    def __init__(self, types: Sequence[Type], positions: int) -> None:
        self._types, self._positions = types, positions
        self._lock = threading.Lock()
        self._columns: list[weakref.ref[NDArray[Any]]] = []
        self._taken: list[tuple[int, int]] = []

    def take(self, start: int, stop: int) -> Columns | None:
        if stop > self._positions:
            return None
        with self._lock:
            columns = [column for each in self._columns if (column := each()) is not None]
            overlaps = any(first < stop and start < last for first, last in self._taken)
            if overlaps or len(columns) < len(self._types):
                columns = [np.empty(self._positions, type.dtype) for type in self._types]
                self._columns, self._taken = list(map(weakref.ref, columns)), []
            self._taken.append((start, stop))
        return tuple([column[start:stop] for column in columns])


def sheets_for(feeders: Sequence[Feeder], positions: int | None) -> dict[int, Sheet]:
    return {
        place: Sheet(each.types, positions)
        for place, each in enumerate(feeders)
        if positions is not None and isinstance(each, PlacedRows)
        if positions * sum(type.bits // 8 for type in each.types) in _SHEET_BYTES
    }


class PlacedTally(Tally):
    def __init__(self, types: Sequence[Type], state: frame.Memory) -> None:
        self.types = types
        self._state = state
        self._columns: Columns = ()
        self._runs: list[tuple[int, Columns]] = []

    def place(self, start: int, stop: int, sheet: Sheet | None) -> None:
        """Before these positions are fed."""
        shared = None if sheet is None else sheet.take(start, stop)
        self._point_at(start, shared or tuple([np.empty(stop - start, type.dtype) for type in self.types]))

    def place_all(self, positions: int) -> None:
        """Before a whole job is fed. As slices that make up an array, the columns will not be copied."""
        self._point_at(0, tuple([np.empty(positions, type.dtype)[:] for type in self.types]))

    def _point_at(self, start: int, columns: Columns) -> None:
        self._columns = columns
        if len(columns[0]):
            self._state[:] = [start, *map(frame.address_of, columns)]

    def after_feed(self, start: int) -> None:
        self._runs.append((start, self._columns))
        self._columns = ()

    def drain(self) -> Runs:
        runs, self._runs = self._runs, []
        return Runs(tuple(runs), is_canonical=True)
