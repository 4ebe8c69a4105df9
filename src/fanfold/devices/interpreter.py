"""The reference interpreter as a device, with the plainest accumulators. Tests judge other devices by it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.interpreter import CheckFailed, CopiedRow, ExactSum, Machine, Row, all_stop
from fanfold.compiler.passes import optimize
from fanfold.compiler.printer import format_kernel
from fanfold.compiler.types import Type
from fanfold.compiler.verifier import verify
from fanfold.devices.protocol import CancelFlag, Cancelled, Partial, Plan, RecordFailed, Span
from fanfold.library.subroutines import without_calls
from fanfold.partials.formats import Cells, Columns, Digits, Interned, Keyed, Nodes, Owned, Part, Rows, Runs


@dataclass(frozen=True)
class Interpreter:
    """Runs a kernel as the front end left it or, if `optimized`, after the passes."""

    optimized: bool = False

    @property
    def name(self) -> str:
        return "interpreter (optimized)" if self.optimized else "interpreter"

    def load(self, plan: Plan) -> _Program:
        verify(plan.kernel)
        kernel = optimize(plan.kernel, inspect=verify) if self.optimized else plan.kernel
        if (inlined := without_calls(kernel)) is not kernel:
            verify(inlined)
        return _Program(plan, inlined)


@dataclass(frozen=True)
class _Program:
    plan: Plan
    kernel: ir.Kernel
    workers: int = 1
    grain: int = 1

    def open(self, cancel: CancelFlag) -> _Accumulator:
        return _Accumulator(self, cancel)

    def combine(self, fold: ir.Fold, left: Columns, right: Columns) -> Columns:
        own = self.kernel.accumulators[self.plan.kernel.accumulators.index(fold)]
        assert isinstance(own, ir.Fold)
        machine = Machine(self.kernel, self.plan.arguments)
        try:
            return machine.combine_columns(own, left, right)
        except CheckFailed as failed:
            raise failed.exception from None

    def explain(self) -> str:
        return format_kernel(self.kernel)


class _Accumulator:
    def __init__(self, program: _Program, cancel: CancelFlag) -> None:
        self.kernel = program.kernel
        self.arguments = program.plan.arguments
        self.cancel = cancel
        self.empty()

    def empty(self) -> None:
        accumulators = self.kernel.accumulators
        self.numbers: dict[ir.Dictionary, dict[CopiedRow, int]] = {}
        self.states = {accumulator: _state_for(accumulator) for accumulator in accumulators}
        for owned, owner in sorted(self.kernel.owners):
            fillings = self.states[accumulators[owner]]
            assert isinstance(fillings, _Fillings)
            self.states[accumulators[owned]] = fillings.own(accumulators[owned])

    def poll(self) -> None:
        if self.cancel.value:
            raise Cancelled

    def feed(self, span: Span) -> None:
        arguments = self.arguments if span.arguments is None else span.arguments
        machine = Machine(self.kernel, arguments, self.poll)
        machine.numbers = self.numbers
        for state in self.states.values():
            state.begin(span)
        stops = all_stop(self.kernel.accumulators)
        waiting = set(self.states)
        for position in range(span.start, span.stop):
            self.poll()
            try:
                for accumulator, key, row in machine.record(position):
                    self.states[accumulator].add(machine, position, key, row)
                    waiting.discard(accumulator)
                for state in self.states.values():
                    state.end_record(machine, position)
            except CheckFailed as failed:
                raise RecordFailed(position, failed.exception, failed.location) from None
            if stops and not waiting:
                return

    def drain(self) -> Partial:
        partial = tuple(state.part() for state in self.states.values())
        self.empty()
        return partial


def _columns(rows: Sequence[CopiedRow], types: Sequence[Type], texts: Sequence[int] = ()) -> Columns:
    return tuple(
        np.frombuffer(bytearray().join(row[i] for row in rows), np.uint8)
        if i in texts
        else np.array([row[i] for row in rows], type.dtype)
        for i, type in enumerate(types)
    )


def _cell_count(accumulator: ir.Accumulator) -> int:
    return 1 if accumulator.keys is None else accumulator.keys


class _State:
    """What one accumulator has been given since the last drain."""

    def begin(self, span: Span) -> None:
        pass

    def add(self, machine: Machine, position: int, key: int, row: Row) -> None:
        raise NotImplementedError

    def end_record(self, machine: Machine, position: int) -> None:
        pass

    def part(self) -> Part:
        raise NotImplementedError


class _Sums(_State):
    def __init__(self, accumulator: ir.Sum) -> None:
        self.accumulator, self.keys = accumulator, _cell_count(accumulator)
        self.sums: defaultdict[int, ExactSum] = defaultdict(lambda: ExactSum(accumulator.type))

    def add(self, machine: Machine, position: int, key: int, row: Row) -> None:
        self.sums[key].add(*row)

    def part(self) -> Digits:
        empty, keys = ExactSum(self.accumulator.type), self.keys
        digits, specials = np.zeros((empty.length, keys), np.int64), np.zeros(keys, np.uint8)
        for key, total in self.sums.items():
            digits[:, key], specials[key] = total.digits(), total.specials
        return Digits(empty.low, digits, specials)


class _LeastRows(_State):
    def __init__(self, accumulator: ir.Least) -> None:
        self.accumulator, self.keys = accumulator, _cell_count(accumulator)
        self.kept: defaultdict[int, list[Row]] = defaultdict(list)

    def add(self, machine: Machine, position: int, key: int, row: Row) -> None:
        assert row[0] == position or not self.accumulator.stops, "a row that stops starts with its position"
        self.kept[key] = sorted([*self.kept[key], row])[: self.accumulator.keep]

    def part(self) -> Rows:
        keys, depth = self.keys, max(map(len, self.kept.values()), default=1)
        rows = np.zeros((keys, depth, len(self.accumulator.types)), np.int64)
        filled = np.zeros(keys, np.int64)
        for key, kept in self.kept.items():
            rows[key, : len(kept)], filled[key] = kept, len(kept)
        return Rows(rows, filled)


class _Appended(_State):
    def __init__(self, accumulator: ir.Append) -> None:
        self.types, self.texts = accumulator.types, accumulator.texts
        self.runs: list[tuple[int, list[Row]]] = []

    def begin(self, span: Span) -> None:
        self.runs.append((span.start, []))

    def add(self, machine: Machine, position: int, key: int, row: Row) -> None:
        self.runs[-1][1].append(row)

    def part(self) -> Runs:
        return Runs(tuple((start, _columns(rows, self.types, self.texts)) for start, rows in self.runs))


class _Tree(_State):
    def __init__(self, fold: ir.Fold) -> None:
        self.fold = fold
        self.nodes: dict[tuple[int, int], Row | None] = {}

    def add(self, machine: Machine, position: int, key: int, row: Row) -> None:
        assert (0, position) not in self.nodes, "a record emits at most one row to an unkeyed Fold"
        self.nodes[0, position] = row

    def end_record(self, machine: Machine, position: int) -> None:
        level, index = 0, position
        self.nodes.setdefault((level, index), None)
        while (level, index ^ 1) in self.nodes:
            left, right = self.nodes.pop((level, index & ~1)), self.nodes.pop((level, index | 1))
            level, index = level + 1, index >> 1
            if left is None or right is None:
                self.nodes[level, index] = right if left is None else left
            else:
                self.nodes[level, index] = machine.combine(self.fold, left, right)

    def part(self) -> Nodes:
        return Nodes(self.nodes)


class _KeyedFolds(_State):
    def __init__(self, fold: ir.Fold) -> None:
        self.fold, self.keys = fold, _cell_count(fold)
        self.cells: dict[int, Row] = {}

    def add(self, machine: Machine, position: int, key: int, row: Row) -> None:
        self.cells[key] = machine.combine(self.fold, self.cells[key], row) if key in self.cells else row

    def part(self) -> Cells:
        keys, types = range(self.keys), [value.type for value in self.fold.left]
        rows = [self.cells.get(key, (0,) * len(types)) for key in keys]
        return Cells(np.array([key in self.cells for key in keys], np.bool_), _columns(rows, types))


class _Fillings(_State):
    """A dictionary. A number that comes to mean another key shows that the machine has emptied it."""

    def __init__(self, dictionary: ir.Dictionary) -> None:
        self.dictionary = dictionary
        self.keys: list[CopiedRow] = []
        self.owned: list[_Owned] = []
        self.fillings: list[Interned] = []

    def own(self, accumulator: ir.Accumulator) -> _State:
        self.owned.append(_Owned(accumulator))
        return self.owned[-1]

    def add(self, machine: Machine, position: int, key: int, row: Row) -> None:
        if key < len(self.keys) and self.keys[key] != row:
            self.set_aside()
        if key == len(self.keys):
            self.keys.append(row)

    def set_aside(self) -> None:
        dictionary, count = self.dictionary, len(self.keys)
        parts = tuple(owned.take(count, dictionary.capacity) for owned in self.owned)
        self.fillings.append(Interned(count, _columns(self.keys, dictionary.types, dictionary.texts), parts))
        self.keys = []

    def part(self) -> Keyed:
        if self.keys:
            self.set_aside()
        return Keyed(tuple(self.fillings))


class _Owned(_State):
    def __init__(self, accumulator: ir.Accumulator) -> None:
        self.accumulator = accumulator
        self.state = _state_for(accumulator)
        self.span = Span(0, 0)

    def begin(self, span: Span) -> None:
        self.span = span
        self.state.begin(span)

    def add(self, machine: Machine, position: int, key: int, row: Row) -> None:
        self.state.add(machine, position, key, row)

    def take(self, count: int, capacity: int) -> Part:
        state, self.state = self.state, _state_for(self.accumulator)
        self.state.begin(self.span)
        if isinstance(state, _Sums | _LeastRows | _KeyedFolds):
            state.keys = state.keys // capacity * count
        return state.part()

    def part(self) -> Owned:
        return Owned()


def _state_for(accumulator: ir.Accumulator) -> _State:
    match accumulator:
        case ir.Sum():
            return _Sums(accumulator)
        case ir.Least():
            return _LeastRows(accumulator)
        case ir.Append():
            return _Appended(accumulator)
        case ir.Dictionary():
            return _Fillings(accumulator)
        case ir.Fold():
            return _Tree(accumulator) if accumulator.keys is None else _KeyedFolds(accumulator)
