"""The statements that have no blocks, as cells."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from fanfold.compiler import ir
from fanfold.compiler.passes.intervals import FULL
from fanfold.compiler.passes.ranges import Ranges
from fanfold.compiler.types import Type
from fanfold.devices.fpga.operators import Known
from fanfold.devices.fpga.pipeline import policy
from fanfold.devices.fpga.pipeline.arithmetic import Arithmetic, Request, UnitKind, known_within
from fanfold.devices.fpga.pipeline.netlist import (
    ONE,
    ZERO,
    Cell,
    Kind,
    Net,
    Word,
    constant_word,
    narrowed,
    resized,
    width_of,
)
from fanfold.devices.fpga.pipeline.plain_operations import plain_result
from fanfold.devices.fpga.pipeline.sharing import Units
from fanfold.devices.fpga.pipeline.staging import Staged
from fanfold.devices.fpga.pipeline.storage import Ram, Storage
from fanfold.devices.fpga.pipeline.variables import Variables
from fanfold.devices.fpga.pipeline.views import View, view_of


@dataclass(frozen=True)
class Row:
    """What one statement gives to an accumulator."""

    valid: Net
    key: Word
    values: tuple[Word, ...]


class Statements(Variables):
    """Unless it `may_go_round`, every record takes one pass, as those of a reducer's function must."""

    def __init__(
        self,
        staged: Staged,
        ranges: Ranges,
        depth_of: Callable[[View], int],
        limits: Mapping[UnitKind, int],
        may_go_round: bool,
    ) -> None:
        super().__init__(ranges, staged.uniform, policy.may_flood(staged.chip))
        self.host_locals = staged.host_locals
        self.may_go_round = may_go_round
        self.units = Units(self.logic)
        self.arithmetic = Arithmetic(self.units, limits)
        self.storage = Storage(self.units, depth_of, may_go_round)
        self.definitions = {op.result: op for op in ir.walk(staged.chip) if isinstance(op, ir.Op)}
        self.written_once = policy.written_once(staged.chip)
        # A RAM whose depth bounds a loop must stay, even if nothing needs what is read from it.
        self.relied_on: set[View] = set()
        self.watched: list[Net] = []
        self.elements: dict[ir.Local, list[ir.Value]] = {}
        self.failed: Net = ZERO
        self.rows: defaultdict[ir.Accumulator, list[Row]] = defaultdict(list)
        self.columns: dict[ir.Accumulator, tuple[Known, ...]] = {}
        # For each unkeyed Fold, variables for whether the record has a row and for that row.
        self.kept: dict[ir.Accumulator, tuple[ir.Value, ...]] = {}

    def go_round(self) -> None:
        self.path = self.ring.go_round(self.path)

    def take(self, attempt: Callable[[], Cell | None]) -> Cell:
        """A unit, in this pass if it can be had and else in the next."""
        if self.path.spent:
            self.go_round()
        while (unit := attempt()) is None:
            self.go_round()
        self.path = replace(self.path, used=self.path.used | {unit})
        return unit

    def op(self, op: ir.Op) -> None:
        result, source, cells = op.result, op.operands[-1].type, len(self.logic.cells)
        word = plain_result(self.logic, op.opcode, source, result.type, self.operands(op))
        if word is not None:
            self.repeat(result, word, op.operands, any(cell.inputs for cell in self.logic.cells[cells:]))
        if op.opcode == "select" and source.is_float:
            self.knowns[result] = self.known_of_either(op.operands[1:]) or Known.of(source)
        elif word is None or (op.opcode != "select" and (source.is_float or result.type.is_float)):
            request = self.request(op)
            self.knowns[result] = known = request.operator.result
            word = word or self.operator(op, request)
            word = word if result.type.is_float else narrowed(word, int(known.low), int(known.high))
        self.define(result, word)

    def operator(self, op: ir.Op, request: Request) -> Word:
        width = width_of(op.result)
        if not request.is_large:
            return self.logic.cell(Kind.OPERATOR, self.operands(op), width, request).outputs
        return self.take(lambda: self.arithmetic.unit(self.path, request, self.operands(op), width)).outputs

    def operands(self, op: ir.Op) -> tuple[Word, ...]:
        words = tuple(map(self.read, op.operands))
        if op.operands[-1].type.is_float or op.result not in self.ranges.operands:
            return words
        pairs = zip(words, self.ranges.operands[op.result], strict=True)
        return tuple(narrowed(word, int(interval.low), int(interval.high)) for word, interval in pairs)

    def request(self, op: ir.Op) -> Request:
        here = self.ranges.operands.get(op.result) or [FULL[operand.type] for operand in op.operands]
        result = known_within(Known.of(op.result.type), self.ranges.of(op.result))
        square = op.opcode in ("mul", "fma") and op.operands[0] is op.operands[1]
        return Request(op.opcode, tuple(map(self.known, op.operands, here)), result, square)

    def load(self, load: ir.Load) -> None:
        local, width = load.buffer, width_of(load.result)
        self.logic.name = self.logic.name or local.name
        if not isinstance(local, ir.Local) or local in self.host_locals:
            view, index = view_of(load, self.definitions)
            word = self.take(lambda: self.storage.read(self.path, view, self.read(index))).outputs
            if view in self.relied_on:
                self.watched.append(word[0])
        elif elements := self.travelling(local):
            word = self.logic.pick(self.read(load.index), list(map(self.read, elements)))
        else:
            ram, signed = self.ram(local), self.ranges.contents.get(local, FULL[local.type]).low < 0
            port = self.take(lambda: self.storage.access(self.path, ram, self.read(load.index), None))
            word = resized(port.outputs, width, signed=signed)
        self.define(load.result, word)

    def store(self, store: ir.Store) -> None:
        logic, local = self.logic, store.buffer
        logic.name = local.name
        if not (elements := self.travelling(local)):
            ram = self.ram(local)
            self.take(
                lambda: self.storage.access(self.path, ram, self.read(store.index), self.read(store.value))
            )
            return
        index, new = self.read(store.index)[: (local.size - 1).bit_length()], self.read(store.value)
        for place, element in enumerate(elements):
            chosen = logic.equal(index, constant_word(place, len(index)))
            if chosen == ONE and local in self.written_once:
                self.repeat(element, new, (store.value,), is_logic=False)
            if chosen != ZERO:
                self.define(
                    element, new if chosen == ONE else logic.mux(chosen, new, self.find(element) or new)
                )

    def travelling(self, local: ir.Local) -> list[ir.Value] | None:
        """A variable for each element, unless it is in RAM."""
        if local not in self.elements and (policy.travels(local) or not self.may_go_round):
            self.elements[local] = [
                ir.Value(local.type, f"{local.name}{place}") for place in range(local.size)
            ]
            if local in self.ranges.contents:
                self.ranges.values |= dict.fromkeys(self.elements[local], self.ranges.contents[local])
        return self.elements.get(local)

    def ram(self, local: ir.Local) -> Ram:
        contents = known_within(Known.of(local.type), self.ranges.contents.get(local, FULL[local.type]))
        return Ram(local, contents.shape.width)

    def check(self, check: ir.Check) -> None:
        logic = self.logic
        logic.name = "failed"
        broken = logic.negate(self.read(check.condition)[0])
        self.failed = logic.either(self.failed, logic.both(self.path.active, broken))

    def emit(self, emit: ir.Emit) -> None:
        logic, accumulator = self.logic, emit.accumulator
        logic.name = accumulator.name
        knowns = tuple(map(self.known, emit.values))
        self.columns[accumulator] = tuple(map(Known.join, knowns, self.columns.get(accumulator, knowns)))
        if accumulator in self.kept:
            self.assign(self.kept[accumulator], (ir.Constant(Type.BOOL, number=True), *emit.values))
            return
        if accumulator in self.path.used:
            self.go_round()
        self.path = replace(self.path, used=self.path.used | {accumulator})
        active = self.path.active
        key = resized(self.read(emit.key), ((accumulator.keys or 1) - 1).bit_length()) if emit.key else ()
        self.rows[accumulator].append(Row(active, key, tuple(map(self.read, emit.values))))
