"""The least rows. Vector compares turn away the many rows that change nothing."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

from fanfold.compiler import ir
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators.tally import Feeder, Tally
from fanfold.devices.cpu.codegen.function import Function
from fanfold.devices.cpu.codegen.gang import Gang, Routine
from fanfold.devices.cpu.codegen.words import Word, element_of, transposed
from fanfold.partials.formats import Rows


def _precedes(row: Sequence[Word], other: Sequence[Word]) -> Word:
    *leading, (a, b) = zip(row, other, strict=True)
    less = a.lt(b)
    for a, b in reversed(leading):
        less = a.lt(b) | (a.eq(b) & less)
    return less


def _load_row(address: Word, words: int) -> list[Word]:
    return [address.slot(place).load("i64") for place in range(words)]


def _store_row(address: Word, row: Sequence[Word]) -> None:
    for place, word in enumerate(row):
        address.slot(place).store(word.resize("i64"))


class LeastRow(Feeder):
    """One row and no keys. Each lane keeps its own best until the end, starting from the greatest row."""

    def __init__(self, accumulator: ir.Least, layout: frame.Layout) -> None:
        self.stops = accumulator.stops
        self.slots = len(accumulator.types) + 1  # the row, then whether there is one
        self.slot = layout.reserve(self.slots)
        self._types = accumulator.types
        self._width = 0
        self._columns: list[int] = []

    def _present(self, routine: Routine) -> Word:
        return routine.frame.slot(self.slot + len(self._types))

    def _best(self, routine: Routine, lanes: int, first: Word | int = 0) -> list[Word]:
        return [
            routine.frame.slot(column).at(first, element_of(type)).load(element_of(type), lanes)
            for column, type in zip(self._columns, self._types, strict=True)
        ]

    def begin(self, routine: Routine, width: int) -> None:
        self._width = width
        self._columns = [routine.layout.reserve_bytes(width * type.bits // 8) for type in self._types]
        present = self._present(routine).load("i64").ne(0)
        result = routine.frame.slot(self.slot)
        found = zip(_load_row(result, len(self._types)), self._types, strict=True)
        row = [present.select(word, type.high) for word, type in found]
        _store_row(result, row)  # in case the span is abandoned before `finish`
        for column, type, word in zip(self._columns, self._types, row, strict=True):
            routine.frame.slot(column).store(word.resize(element_of(type)).broadcast(width))

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        code, routine = gang.code, gang.routine
        self._present(routine).store(code.constant("i64", 1))
        if len(values) == 1 and gang.width > 1 and code.target.mask_registers:
            word = gang.masked(values[0], self._types[0].high).furthest("smin")
            lanes = routine.frame.slot(self._columns[0])
            lanes.update(lambda old: old.intrinsic("smin", word), word.element, word.lanes)
            return
        best = self._best(routine, gang.width)
        close = values[0].lt(best[0]) if len(values) == 1 else values[0].le(best[0])
        with code.when(gang.active(close).any(), likely=False):
            better = gang.active(_precedes(values, best))
            for column, new, old in zip(self._columns, values, best, strict=True):
                routine.frame.slot(column).store(better.select(new, old))

    def finish(self, routine: Routine) -> None:
        code, result = routine.code, routine.frame.slot(self.slot)
        _store_row(result, self._best(routine, 0))
        with code.counting(self._width) as lane:
            row = [word.resize("i64") for word in self._best(routine, 0, lane)]
            with code.when(_precedes(row, _load_row(result, len(row)))):
                _store_row(result, row)

    def has_row_before(self, routine: Routine, position: Word) -> Word:
        return routine.code.choose(
            self._present(routine).load("i64").ne(0),
            lambda: self._best(routine, self._width)[0].resize("i64").lt(position).any(),
            lambda: routine.code.constant("i1", False),
            likely=False,
        )

    def open(self, memory: frame.Memory) -> Tally:
        return _RowTally(memory[self.slot : self.slot + self.slots])


def stopper(routine: Routine, sinks: Sequence[object]) -> Callable[[Word], Word] | None:
    """A test of whether records from a position on can change nothing, if the accumulators all stop."""
    rows = [sink for sink in sinks if isinstance(sink, LeastRow) and sink.stops]
    if not rows or len(rows) < len(sinks):
        return None
    return lambda position: functools.reduce(
        operator.and_, (row.has_row_before(routine, position) for row in rows)
    )


class _RowTally(Tally):
    def __init__(self, slots: frame.Memory) -> None:
        self._slots = slots

    def drain(self) -> Rows:
        slots = self._slots.copy()
        self._slots.fill(0)
        return Rows(slots[None, None, :-1], slots[-1:])


class LeastHeaps(Feeder):
    """For each key a count, then a heap with the worst row first."""

    def __init__(self, accumulator: ir.Least, layout: frame.Layout) -> None:
        self.keys = 1 if accumulator.keys is None else accumulator.keys
        self.keep, self.words = accumulator.keep, len(accumulator.types)
        self.cell_slots = 1 + self.keep * self.words
        self._slot = layout.reserve(1)

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        code = gang.code
        table = gang.routine.frame.slot(self._slot).load("ptr")
        if key is not None:
            self._offer_each(gang, table, key, values, self._may_enter(gang, table, key, values[0]))
            return
        has_room = table.load("i64").lt(self.keep)
        worst = [word.resize(value.element) for word, value in zip(self._worst(table), values, strict=True)]
        with code.when(has_room | gang.active(values[0].le(worst[0])).any(), likely=False):
            wanted = has_room | _precedes(values, worst)
            with code.when(gang.active(wanted).any()):
                self._offer_each(gang, table, code.constant("i64", 0), values, wanted)

    def _may_enter(self, gang: Gang, table: Word, key: Word, leading: Word) -> Word | None:
        """By a row's first column. A cell only gets harder to enter, so the lanes can look together."""
        if gang.width == 1:
            return None
        offsets = gang.by_lane(gang.masked(key).resize("i64") * self.cell_slots)
        counts, worst = transposed([table.slot(offsets(lane)).load("i64", 2) for lane in range(gang.width)])
        leading = leading.resize("i64")
        return counts.lt(self.keep) | (leading.lt(worst) if self.words == 1 else leading.le(worst))

    def _worst(self, cell: Word) -> list[Word]:
        return _load_row(cell.slot(1), self.words)

    def _offer_each(
        self, gang: Gang, table: Word, key: Word, values: Sequence[Word], wanted: Word | None
    ) -> None:
        code = gang.code
        keys, readers = gang.by_lane(key), [gang.by_lane(word) for word in values]
        with gang.each_lane(wanted) as lane:
            cell = table.slot(keys(lane).resize("i64") * self.cell_slots)
            row = [read(lane).resize("i64") for read in readers]
            with code.when(cell.load("i64").lt(self.keep) | _precedes(row, self._worst(cell)), likely=False):
                if self.keep == 1:
                    _store_row(cell, [code.constant("i64", 1), *row])
                else:
                    offered = gang.routine.scratch(self.words * frame.SLOT)
                    _store_row(offered, row)
                    code.run(_insert, cell, offered, keep=self.keep, words=self.words)

    def open(self, memory: frame.Memory) -> Tally:
        return _HeapTally(self, memory[self._slot : self._slot + 1])


def _insert(code: Function, cell: Word, offered: Word, *, keep: int, words: int) -> None:
    """Adds a row to a heap, in place of its worst if it is full."""
    row, filled = _load_row(offered, words), cell.load("i64")
    hole = code.variable("i64")

    def address(index: Word) -> Word:
        return cell.slot(index * words + 1)

    def sift_up() -> None:
        cell.store(filled + 1)
        hole.set(filled)
        with code.loop("up") as loop:
            loop.leave_unless(hole.get().gt(0))
            parent = (hole.get() - 1) >> 1
            above = _load_row(address(parent), words)
            loop.leave_unless(_precedes(above, row))
            _store_row(address(hole.get()), above)
            hole.set(parent)

    def sift_down() -> None:
        hole.set(filled.like(0))
        with code.loop("down") as loop:
            left = hole.get() * 2 + 1
            loop.leave_unless(left.lt(keep))
            right = (left + 1).intrinsic("smin", keep - 1)
            child = _precedes(_load_row(address(left), words), _load_row(address(right), words)).select(
                right, left
            )
            below = _load_row(address(child), words)
            loop.leave_unless(_precedes(row, below))
            _store_row(address(hole.get()), below)
            hole.set(child)

    code.either(filled.lt(keep), sift_up, sift_down)
    _store_row(address(hole.get()), row)


class _HeapTally(Tally):
    def __init__(self, heaps: LeastHeaps, pointer: frame.Memory) -> None:
        self._heaps = heaps
        self._pointer = pointer
        self._table: frame.Memory | None = None

    def before_feed(self) -> None:
        if self._table is None:
            slots = max(self._heaps.keys, 1) * self._heaps.cell_slots
            self._table = frame.growing(slots) if self._heaps.keep == 1 else frame.zeros(slots)
            self._pointer[0] = frame.address_of(self._table)

    def size(self, keys: int) -> int:
        return keys * self._heaps.cell_slots * frame.SLOT

    def cut(self, keys: int) -> Rows:
        views = self._take(keys)
        return Rows(views.rows.copy(), views.filled.copy())

    def drain(self) -> Rows:
        return self._take(self._heaps.keys)

    def _take(self, keys: int) -> Rows:
        self.before_feed()
        assert self._table is not None
        heaps = self._heaps
        cells, self._table = self._table.reshape(-1, heaps.cell_slots)[:keys], None
        depth = int(cells[:, 0].max(initial=1))
        return Rows(cells[:, 1 : 1 + depth * heaps.words].reshape(keys, depth, heaps.words), cells[:, 0])
