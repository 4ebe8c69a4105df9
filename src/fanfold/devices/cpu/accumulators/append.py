"""Every row, in growing columns that the host empties after each span."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators.tally import Feeder, Tally
from fanfold.devices.cpu.codegen.gang import Gang, to_memory
from fanfold.devices.cpu.codegen.lines import Line
from fanfold.devices.cpu.codegen.words import Word
from fanfold.partials.formats import Columns, Runs

_COUNT, _CAPACITY, _COLUMNS = 0, 1, 2
_FIRST_CAPACITY = 1024


class AppendRows(Feeder):
    def __init__(self, accumulator: ir.Append, body: ir.Block, layout: frame.Layout) -> None:
        # Lanes advance together, so a record's second row comes after the next record's first.
        self.sorts = _most_rows(accumulator, body) > 1
        self.types = (*accumulator.types, Type.I64) if self.sorts else accumulator.types
        self._slot = layout.reserve(_COLUMNS + len(self.types))

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        code, state = gang.code, gang.routine.frame.slot(self._slot)
        if self.sorts:
            values = [*values, Line.of(gang.first, 1).vector(gang.width)]
        words = [to_memory(word, type) for word, type in zip(values, self.types, strict=True)]
        count = state.slot(_COUNT).load("i64")
        with code.when((count + gang.width).gt(state.slot(_CAPACITY).load("i64")), likely=False):
            self._grow(gang, state)
        columns = [state.slot(_COLUMNS + place).load("ptr") for place in range(len(words))]

        def whole() -> Word:
            for column, word in zip(columns, words, strict=True):
                column.at(count, word.element).store(word.broadcast(gang.width))
            return count + gang.width

        def compressed() -> Word:
            readers, end = [gang.by_lane(word) for word in words], code.holding(count)
            with gang.each_lane() as lane:
                for column, word, read in zip(columns, words, readers, strict=True):
                    column.at(end.get(), word.element).store(read(lane))
                end.set(end.get() + 1)
            return end.get()

        state.slot(_COUNT).store(
            whole() if gang.mask is None else code.choose((~gang.mask).any(), compressed, whole)
        )

    def _grow(self, gang: Gang, state: Word) -> None:
        code = gang.code
        capacity = state.slot(_CAPACITY).update(lambda old: (old * 2).intrinsic("smax", _FIRST_CAPACITY))
        for place, type in enumerate(self.types, _COLUMNS):
            moved = code.call("ptr", "realloc", state.slot(place).load("ptr"), capacity * (type.bits // 8))
            with code.when(moved.cast("ptrtoint", "i64").eq(0), likely=False):
                code.give(frame.Status.OUT_OF_MEMORY)
            state.slot(place).store(moved)

    def open(self, memory: frame.Memory) -> Tally:
        return _AppendTally(self, memory[self._slot : self._slot + _COLUMNS + len(self.types)])


def _most_rows(accumulator: ir.Append, block: ir.Block) -> int:
    """How many places emit, counting one in a loop as two."""
    total = 0
    for statement in block.statements:
        total += isinstance(statement, ir.Emit) and statement.accumulator is accumulator
        inner = sum(_most_rows(accumulator, each) for each in ir.blocks_of(statement))
        total += 2 * inner if isinstance(statement, ir.Loop) else inner
    return total


class _AppendTally(Tally):
    def __init__(self, rows: AppendRows, state: frame.Memory) -> None:
        self._rows = rows
        self._state = state
        self._runs: list[tuple[int, Columns]] = []
        # At exit a thread may still be writing.
        weakref.finalize(self, _release, state[_COLUMNS:]).atexit = False

    def after_feed(self, start: int) -> None:
        count, _, *addresses = self._state.tolist()
        self._state[_COUNT] = 0
        columns = [np.empty(count, type.dtype) for type in self._rows.types]
        for column, address in zip(columns, addresses if count else (), strict=False):
            ctypes.memmove(frame.address_of(column), address, column.nbytes)
        if self._rows.sorts:
            order = columns.pop().argsort(kind="stable")
            columns = [column[order] for column in columns]
        self._runs.append((start, tuple(columns)))

    def drain(self) -> Runs:
        runs, self._runs = self._runs, []
        return Runs(tuple(runs))


def _release(addresses: frame.Memory) -> None:
    for address in addresses.tolist():
        _libc().free(ctypes.c_void_p(address))


@functools.cache
def _libc() -> Any:
    return ctypes.CDLL(None)
