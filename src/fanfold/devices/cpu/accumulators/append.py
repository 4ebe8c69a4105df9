"""Every row, in growing columns that the host empties after each span."""

from __future__ import annotations

import weakref
from collections.abc import Sequence

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators import heap
from fanfold.devices.cpu.accumulators.tally import Feeder, Owner, Tally
from fanfold.devices.cpu.codegen.gang import Gang, to_memory
from fanfold.devices.cpu.codegen.lines import Line
from fanfold.devices.cpu.codegen.text import pointer_to
from fanfold.devices.cpu.codegen.words import Word
from fanfold.partials.formats import Columns, Runs

# The columns' addresses are followed by an arena for each text.
_COUNT, _CAPACITY, _COLUMNS = 0, 1, 2
_FIRST_CAPACITY = 1024


class AppendRows(Feeder):
    def __init__(
        self,
        accumulator: ir.Append,
        sorts: bool,
        owner: Owner | None,
        layout: frame.Layout,
        strips: Sequence[range] = (),
    ) -> None:
        """If it `sorts`, rows arrive out of order, and are put right by their positions.

        Each of the `strips` is kept as one column, with all of its elements for a row together.
        """
        assert not (sorts and accumulator.texts)
        self.sorts, self.texts, self._owner = sorts, accumulator.texts, owner
        left_out = {*self.texts, *(place for strip in strips for place in strip[1:])}
        self._places = [place for place in range(len(accumulator.types)) if place not in left_out]
        lengths = {strip[0]: len(strip) for strip in strips}
        self.types = [accumulator.types[place] for place in self._places] + [Type.I64] * sorts
        self.lengths = [lengths.get(place, 1) for place in self._places] + [1] * sorts
        self._sizes = [type.bits // 8 * length for type, length in zip(self.types, self.lengths, strict=True)]
        self.row_bytes = sum(self._sizes)
        self.arenas = _COLUMNS + len(self.types)
        self._slots = self.arenas + len(self.texts) * heap.ARENA_SLOTS
        self._slot = layout.reserve(self._slots)

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        code, state = gang.code, gang.routine.frame.slot(self._slot)
        for number, place in enumerate(self.texts):
            self._copy_texts(gang, state.slot(self.arenas + number * heap.ARENA_SLOTS), *values[place:][:2])
        steps = {
            number: values[place + 1] for number, place in enumerate(self._places) if self.lengths[number] > 1
        }
        values = [values[place] for place in self._places]
        if self.sorts:
            values.append(Line.of(gang.first, 1).vector(gang.width))
        words = [
            word if number in steps else to_memory(word, self.types[number])
            for number, word in enumerate(values)
        ]
        count = state.slot(_COUNT).load("i64")
        with code.when((count + gang.width).gt(state.slot(_CAPACITY).load("i64")), likely=False):
            self._grow(state)
        columns = [state.slot(_COLUMNS + place).load("ptr") for place in range(len(words))]

        def whole() -> Word:
            for column, word in zip(columns, words, strict=True):
                column.at(count, word.element).store(word.broadcast(gang.width))
            return count + gang.width

        def packed() -> Word:
            """AVX-512 moves the active lanes of a register to its start. The rest will be written over."""
            assert gang.mask is not None
            for column, word in zip(columns, words, strict=True):
                word, end = word.broadcast(gang.width), count
                for first in range(0, gang.width, word.register_lanes):
                    lanes = range(first, min(first + word.register_lanes, gang.width))
                    mask = gang.mask.shuffle(lanes)
                    column.at(end, word.element).store(_compress(word.shuffle(lanes), mask))
                    end += mask.lane_bits().intrinsic("ctpop")
            return end

        def compressed() -> Word:
            readers, end = [gang.by_lane(word) for word in words], code.holding(count)
            with gang.each_lane() as lane:
                for number, (column, read) in enumerate(zip(columns, readers, strict=True)):
                    target = column.at(end.get() * self._sizes[number])
                    if number in steps:
                        _copy_strip(
                            target, read(lane), steps[number], self.types[number], self.lengths[number]
                        )
                    else:
                        target.store(read(lane))
                end.set(end.get() + 1)
            return end.get()

        if steps:
            end = compressed()
        elif gang.mask is None:
            end = whole()
        elif code.target.mask_registers and gang.width >= 8 and all(word.bits >= 32 for word in words):
            end = packed()
        else:
            end = code.choose((~gang.mask).any(), compressed, whole)
        state.slot(_COUNT).store(end)
        if self._owner:
            self._owner.charge(gang.routine.frame, (end - count) * self.row_bytes)

    def _copy_texts(self, gang: Gang, arena: Word, address: Word, size: Word) -> None:
        addresses, sizes = gang.by_lane(address), gang.by_lane(size)
        with gang.each_lane() as lane:
            size = sizes(lane)
            heap.append_text(arena, addresses(lane), size, frame.Status.OUT_OF_MEMORY)
            if self._owner:
                self._owner.charge(gang.routine.frame, size)

    def _grow(self, state: Word) -> None:
        capacity = state.slot(_CAPACITY).update(lambda old: (old * 2).intrinsic("smax", _FIRST_CAPACITY))
        for place, size in enumerate(self._sizes, _COLUMNS):
            heap.resize(state.slot(place), capacity * size, frame.Status.OUT_OF_MEMORY)

    def open(self, memory: frame.Memory) -> Tally:
        return _AppendTally(self, memory[self._slot : self._slot + self._slots])


def _copy_strip(target: Word, address: Word, step: Word, type: Type, length: int) -> None:
    element, source = f"i{type.bits}", pointer_to(address)
    with target.code.counting(length) as index:
        target.at(index, element).store(source.at(index * step).load(element, aligned=False))


def _compress(word: Word, mask: Word) -> Word:
    code = word.code
    name = f"llvm.experimental.vector.compress.v{word.lanes}{'f' if word.is_float else 'i'}{word.bits}"
    # Zen waits for the register that is written, unless that is one of the operands.
    return code.value(word.element, word.lanes, code.module.call(word.type, name, [word, mask, word]))


def is_interleaved(kernel: ir.Kernel, place: int) -> bool:
    """Lanes advance together, so a record's second row would come after the next record's first."""
    return place not in dict(kernel.owners) and _most_rows(kernel.accumulators[place], kernel.body) > 1


def _most_rows(accumulator: ir.Accumulator, block: ir.Block) -> int:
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
        self._arenas = state[rows.arenas :].reshape(-1, heap.ARENA_SLOTS)
        self._addresses = state[_COLUMNS : rows.arenas], self._arenas[:, heap.ARENA_ADDRESS]
        self._runs: list[tuple[int, Columns]] = []
        self._run_bytes = 0
        for addresses in self._addresses:
            # At exit a thread may still be writing.
            weakref.finalize(self, heap.release, addresses).atexit = False

    def after_feed(self, start: int) -> None:
        count, _, *addresses = self._state[: self._rows.arenas].tolist()
        self._state[_COUNT] = 0
        columns = [
            heap.copy_of(address, count, type.dtype if length == 1 else (type.dtype, length))
            for address, type, length in zip(addresses, self._rows.types, self._rows.lengths, strict=True)
        ]
        if self._rows.sorts:
            order = columns.pop().argsort(kind="stable")
            columns = [column[order] for column in columns]
        columns = [each for column in columns for each in (column.T.copy() if column.ndim > 1 else [column])]
        for place, arena in zip(self._rows.texts, self._arenas, strict=True):
            columns.insert(place, heap.take_texts(arena))
        self._runs.append((start, tuple(columns)))
        self._run_bytes += sum(column.nbytes for column in columns)

    def size(self, keys: int) -> int:
        pending = self._state[_COUNT] * self._rows.row_bytes + self._arenas[:, heap.ARENA_USED].sum()
        return self._run_bytes + int(pending)

    def cut(self, keys: int) -> Runs:
        if self._state[_COUNT]:
            self.after_feed(0)
        for addresses in self._addresses:
            heap.release(addresses)
        self._state.fill(0)
        return self.drain()

    def drain(self) -> Runs:
        runs, self._runs, self._run_bytes = self._runs, [], 0
        return Runs(tuple(runs))
