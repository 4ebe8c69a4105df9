"""Rows combined by the user's function.

Without keys, the records of an aligned chunk leave their rows as the leaves of a tree. A vector routine
combines neighbours level by level, and the root joins a stack of the nodes that await a sibling.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fanfold.compiler import ir, survey
from fanfold.compiler.passes.uniformity import varying_values
from fanfold.compiler.types import Number, Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators.tally import Feeder, Tally
from fanfold.devices.cpu.codegen.gang import Escape, Gang, Routine, from_memory, to_memory
from fanfold.devices.cpu.codegen.hot import usual_bits
from fanfold.devices.cpu.codegen.memory import allocate
from fanfold.devices.cpu.codegen.statements import run_block
from fanfold.devices.cpu.codegen.widths import gang_width
from fanfold.devices.cpu.codegen.words import Word, stored_element
from fanfold.partials.formats import Cells, Nodes

CHUNK = 2048
# The widest gang reads two vectors from a column's last row.
_CAPACITY = CHUNK + 128
# A span is at most two nodes of each level.
_STACK_NODES = 128
# A node's slots on the stack; whether it has a row comes first among its columns.
_LEVEL, _INDEX, _ROW = 0, 1, 2


class Pairs:
    """Columns of rows, the first saying which are present, and the routine that halves them."""

    def __init__(self, fold: ir.Fold, number: int, layout: frame.Layout) -> None:
        self.fold = fold
        self.name, self.symbol = f"pairs{number}", f"combine{number}"
        self.types = (Type.BOOL, *(value.type for value in fold.left))
        self.columns = [layout.reserve_bytes(_CAPACITY * type.bits // 8) for type in self.types]

    def address(self, routine: Routine, column: int, row: Word | int) -> Word:
        return routine.frame.slot(self.columns[column]).at(row, stored_element(self.types[column]))

    def write(self, routine: Routine, count: Word) -> None:
        """Row i, for each i below `count`, becomes the combination of rows 2i and 2i + 1."""
        code, fold = routine.code, self.fold
        varying = varying_values(fold.body, {*fold.left, *fold.right})
        width = gang_width(fold.body, varying, code.target)
        escape = Escape(0, code.label("failed"))
        storage = {local: allocate(routine, local, width) for local in survey.locals_of(fold.body)}
        with code.counting(count, width) as first:
            gang = Gang(routine, width, first, escape, storage, varying, usual_bits(fold.body, varying))
            (has_left, *left), (has_right, *right) = self._neighbours(gang)
            both = has_left & has_right
            if width > 1:
                gang.mask = both = both & gang.keep_first(count - first)
            results = [code.holding(has_left.select(a, b)) for a, b in zip(left, right, strict=True)]
            with code.when(both.any(), likely=True):
                gang.words.update(zip(fold.left + fold.right, left + right, strict=True))
                for result, word in zip(results, run_block(gang, fold.body), strict=True):
                    result.set(both.select(word, result.get()))
            row = [has_left | has_right, *(result.get() for result in results)]
            for column, (word, type) in enumerate(zip(row, self.types, strict=True)):
                self.address(routine, column, first).store(to_memory(word, type))
        code.give(frame.Status.DONE)
        code.enter(escape.label)
        code.give(frame.Status.FAILED)

    def _neighbours(self, gang: Gang) -> tuple[list[Word], list[Word]]:
        sides: tuple[list[Word], list[Word]] = [], []
        for column, type in enumerate(self.types):
            both = self.address(gang.routine, column, gang.first * 2).load(
                stored_element(type), 2 * gang.width
            )
            for side, words in enumerate(sides):
                word = both.shuffle(range(side, both.lanes, 2)) if gang.width > 1 else both.lane(side)
                words.append(from_memory(word, type))
        return sides

    def views(self, memory: frame.Memory) -> list[np.ndarray]:
        columns = zip(self.columns, self.types, strict=True)
        return [memory[slot:].view(type.dtype)[:CHUNK] for slot, type in columns]


class TreeFold(Feeder):
    def __init__(self, pairs: Pairs, layout: frame.Layout) -> None:
        self._pairs = pairs
        self._node_slots = _ROW + len(pairs.types)
        self._depth = layout.reserve(1)
        self._stack = layout.reserve(_STACK_NODES * self._node_slots)
        self._chunk_start: Word | None = None

    def begin_chunk(self, routine: Routine, start: Word, size: Word) -> None:
        self._chunk_start = start
        routine.code.clear(self._pairs.address(routine, 0, 0), size)

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        assert self._chunk_start is not None
        row = [gang.code.constant("i1", True), *values]
        for column, (word, type) in enumerate(zip(row, self._pairs.types, strict=True)):
            address = self._pairs.address(gang.routine, column, gang.first - self._chunk_start)
            word = to_memory(word, type)
            address.store(gang.masked(word, address.load(word.element, gang.width)))

    def finish_chunk(self, routine: Routine, start: Word, size: Word) -> None:
        code = routine.code
        remaining = code.holding(size >> 1)
        with code.loop("levels") as loop:
            loop.leave_unless(remaining.get().gt(0))
            self._halve(routine, remaining.get(), start + size - 1)
            remaining.set(remaining.get() >> 1)

        level = code.holding(size.intrinsic("cttz", flag=True))
        index, depth = code.holding(start >> level.get()), routine.frame.slot(self._depth)
        with code.loop("siblings") as loop:
            loop.leave_unless((index.get() & 1).ne(0) & depth.load("i64").gt(0))
            # The nodes are consecutive, so one of the same level is the left sibling.
            left = self._node(routine, depth.load("i64") - 1)
            loop.leave_unless(left.slot(_LEVEL).load("i64").eq(level.get()))
            for column, type in enumerate(self._pairs.types):
                element, root = stored_element(type), self._pairs.address(routine, column, 0)
                root.at(1, element).store(root.load(element))
                root.store(left.slot(_ROW + column).load(element))
            self._halve(routine, code.constant("i64", 1), start + size - 1)
            depth.update(lambda nodes: nodes - 1)
            level.set(level.get() + 1)
            index.set(index.get() >> 1)

        node = self._node(routine, depth.update(lambda nodes: nodes + 1) - 1)
        node.slot(_LEVEL).store(level.get())
        node.slot(_INDEX).store(index.get())
        for column, type in enumerate(self._pairs.types):
            node.slot(_ROW + column).store(self._pairs.address(routine, column, 0).load(stored_element(type)))

    def _node(self, routine: Routine, place: Word) -> Word:
        return routine.frame.slot(self._stack).slot(place * self._node_slots)

    def _halve(self, routine: Routine, count: Word, position: Word) -> None:
        code = routine.code
        status = code.call("i32", self._pairs.name, routine.frame, routine.packed, routine.cancel, count)
        with code.when(status.ne(frame.Status.DONE), likely=False):
            routine.frame.slot(frame.FAILED_POSITION).store(position)
            code.give(status)

    def open(self, memory: frame.Memory) -> Tally:
        stack = memory[self._stack : self._stack + _STACK_NODES * self._node_slots].reshape(_STACK_NODES, -1)
        return _TreeTally(self._pairs.types, memory[self._depth : self._depth + 1], stack)


class _TreeTally(Tally):
    def __init__(self, types: Sequence[Type], depth: frame.Memory, stack: frame.Memory) -> None:
        self._depth = depth
        self._columns = [stack[:, _LEVEL], stack[:, _INDEX]]
        self._columns += [frame.column(stack[:, place], type) for place, type in enumerate(types, _ROW)]
        self._nodes: dict[tuple[int, int], tuple[Number, ...] | None] = {}

    def after_feed(self, start: int) -> None:
        depth = self._depth.item()
        self._depth.fill(0)
        for level, index, present, *row in zip(
            *(column[:depth].tolist() for column in self._columns), strict=True
        ):
            self._nodes[level, index] = tuple(row) if present else None

    def drain(self) -> Nodes:
        nodes, self._nodes = self._nodes, {}
        return Nodes(nodes)


class KeyedFold(Feeder):
    """For each key a slot that says whether it has a row, then the row."""

    def __init__(self, fold: ir.Fold, layout: frame.Layout) -> None:
        assert fold.keys is not None
        self.keys, self.types = fold.keys, [value.type for value in fold.left]
        self._fold = fold
        self._slot = layout.reserve(1)

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        assert key is not None
        code, routine, fold = gang.code, gang.routine, self._fold
        table, keys = routine.frame.slot(self._slot).load("ptr"), gang.by_lane(key)
        readers = [gang.by_lane(word, type) for word, type in zip(values, self.types, strict=True)]
        storage = {local: allocate(routine, local, 1) for local in survey.locals_of(fold.body)}
        with gang.each_lane() as lane:
            single = Gang(routine, 1, gang.first + lane, gang.escape, storage)
            cell = table.slot(keys(lane).resize("i64") * (1 + len(self.types)))
            row = [read(lane) for read in readers]

            def store(words: Sequence[Word]) -> None:
                for place, (word, type) in enumerate(zip(words, self.types, strict=True), 1):
                    cell.slot(place).store(to_memory(word, type))

            def combine() -> None:
                for place, (value, type) in enumerate(zip(fold.left, self.types, strict=True), 1):
                    single.words[value] = from_memory(cell.slot(place).load(stored_element(type)), type)
                single.words.update(zip(fold.right, row, strict=True))
                store(run_block(single, fold.body))

            def start() -> None:
                cell.store(code.constant("i64", 1))
                store(row)

            code.either(cell.load("i64").ne(0), combine, start, likely=True)

    def open(self, memory: frame.Memory) -> Tally:
        return _CellTally(self, memory[self._slot : self._slot + 1])


class _CellTally(Tally):
    def __init__(self, fold: KeyedFold, pointer: frame.Memory) -> None:
        self._fold, self._cell_slots = fold, 1 + len(fold.types)
        self._pointer = pointer
        self._table: frame.Memory | None = None

    def before_feed(self) -> None:
        if self._table is None:
            self._table = frame.growing(max(self._fold.keys, 1) * self._cell_slots)
            self._pointer[0] = frame.address_of(self._table)

    def size(self, keys: int) -> int:
        return keys * self._cell_slots * frame.SLOT

    def drain(self) -> Cells:
        return self.cut(self._fold.keys)

    def cut(self, keys: int) -> Cells:
        self.before_feed()
        assert self._table is not None
        cells, self._table = self._table.reshape(-1, self._cell_slots)[:keys], None
        columns = (
            frame.column(cells[:, place], type).copy() for place, type in enumerate(self._fold.types, 1)
        )
        return Cells(cells[:, 0] != 0, tuple(columns))
