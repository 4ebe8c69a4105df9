"""From the IR's statements to a netlist. `ring.py` says how control flow works."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from fanfold.compiler import ir
from fanfold.compiler.passes.intervals import FULL, Interval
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
from fanfold.devices.fpga.pipeline.ring import Path
from fanfold.devices.fpga.pipeline.sharing import Units
from fanfold.devices.fpga.pipeline.staging import Staged
from fanfold.devices.fpga.pipeline.storage import Ram, Storage
from fanfold.devices.fpga.pipeline.variables import Variables
from fanfold.devices.fpga.pipeline.views import View, view_of
from fanfold.devices.fpga.refusals import refusal

_MOST_UNROLLED_STEPS = 64


@dataclass(frozen=True)
class Row:
    """What one statement gives to an accumulator."""

    valid: Net
    key: Word
    values: tuple[Word, ...]


class Lowering(Variables):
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

    def block(self, block: ir.Block) -> None:
        logic = self.logic
        for statement in block.statements:
            results = ir.results_of(statement)
            logic.name, logic.location = results[0].name if results else "", statement.location
            match statement:
                case ir.Op():
                    self.op(statement)
                case ir.Load():
                    self.load(statement)
                case ir.Store():
                    self.store(statement)
                case ir.Check():
                    broken = logic.negate(self.read(statement.condition)[0])
                    self.failed = logic.either(self.failed, logic.both(self.path.active, broken))
                case ir.Emit():
                    self.emit(statement)
                case ir.If():
                    self.branch(statement)
                case ir.Loop():
                    self.loop(statement)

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
        result, source, width = op.result, op.operands[-1].type, width_of(op.result)
        cells = len(self.logic.cells)
        word = plain_result(self.logic, op.opcode, source, result.type, self.operands(op))
        if word is not None:
            self.repeat(result, word, op.operands, any(cell.inputs for cell in self.logic.cells[cells:]))
        if op.opcode == "select" and source.is_float:
            self.knowns[result] = self.known_of_either(op.operands[1:]) or Known.of(source)
        elif word is None or (op.opcode != "select" and (source.is_float or result.type.is_float)):
            request = self.request(op)
            self.knowns[result] = known = request.operator.result
            if word is None and request.is_large:
                word = self.take(
                    lambda: self.arithmetic.unit(self.path, request, self.operands(op), width)
                ).outputs
            elif word is None:
                word = self.logic.cell(Kind.OPERATOR, self.operands(op), width, request).outputs
            word = word if result.type.is_float else narrowed(word, int(known.low), int(known.high))
        self.define(result, word)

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
            self.watched += word[: view in self.relied_on]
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

    def branch(self, branch: ir.If) -> None:
        before, entries = self.path, len(self.ring.entries)
        (condition,) = self.read(branch.condition)
        ends, knowns = [], []
        for arm, start in zip(
            (branch.then, branch.otherwise), self.ring.split(before, condition), strict=True
        ):
            self.path = start
            if condition != (ZERO if arm is branch.then else ONE):
                detour = arm is branch.then and self.may_go_round and policy.takes_its_own_passes(branch)
                self.arm(arm, branch.results, detour)
                knowns.append(arm.outputs)
            ends.append(self.path)
        self.logic.location = branch.location
        went_round = len(self.ring.entries) > entries
        self.path = self.ring.join(*ends) if went_round else self.ring.join(*ends, condition, before.active)
        for result, *outputs in zip(branch.results, *knowns, strict=True):
            if result.type.is_float:
                self.knowns[result] = self.known_of_either(outputs) or Known.of(result.type)

    def arm(self, arm: ir.Block, results: tuple[ir.Value, ...], detour: bool) -> None:
        was_rare = self.arithmetic.is_rare
        if detour:
            self.arithmetic.is_rare = True
            self.go_round()
        self.block(arm)
        self.assign(results, arm.outputs)
        if detour:
            self.arithmetic.is_rare = was_rare
            self.go_round()

    def loop(self, loop: ir.Loop) -> None:
        before, logic, ring = self.path, self.logic, self.ring
        if policy.is_worth_unrolling(loop) or not self.may_go_round:
            self.unroll(loop)
            return
        skipping = None
        if loop.count and self.ranges.operands.get(loop.index, [FULL[loop.count.type]])[0].low <= 0:
            count = self.read(loop.count)
            running, self.path = ring.split(before, logic.less((ZERO,) * len(count), count, signed=True))
            self.assign(loop.results, loop.initial)
            skipping, self.path = self.path, running

        self.bound_index(loop)
        self.assign((loop.index, *loop.carried), (ir.Constant(loop.index.type), *loop.initial))
        entry, resumed = ring.entry()
        # A `while` loop is often short, so its first step shares the pass before it. A counted one starts
        # afresh, which lets it share units with what comes before and after, and keeps the ring short.
        holds_ports = any(not (isinstance(each, Cell) and each.kind is Kind.OPERATOR) for each in before.used)
        if before.used if loop.count else holds_ports and policy.needs_ports(loop.body):
            entry.exits.append(self.path)
            self.path = resumed
        else:
            self.path = ring.join(self.path, resumed)
        self.block(loop.body)

        logic.name, logic.location = loop.index.name, loop.location
        (again,), index = self.read(loop.body.outputs[0]), self.read(loop.index)
        following = logic.add(index, constant_word(1, len(index)))
        if isinstance(loop.count, ir.Constant):
            last = constant_word(int(loop.count.number) - 1, len(index))
            again = logic.both(again, logic.negate(logic.equal(index, last)))
        elif loop.count:
            again = logic.both(again, logic.negate(logic.equal(following, self.read(loop.count))))
        self.path, leaving = ring.split(self.path, again)
        self.assign(loop.carried, loop.body.outputs[1:])
        self.define(loop.index, following)
        entry.exits.append(self.path)
        self.path = replace(leaving, spent=leaving.spent or bool(loop.count and leaving.used))
        self.assign(loop.results, loop.body.outputs[1:])
        self.path = ring.join(self.path, skipping) if skipping else self.path

    def bound_index(self, loop: ir.Loop) -> None:
        """A loop whose every step reads the next word of a RAM ends, or fails, before it passes the RAM's end."""
        for load in loop.body.statements:
            if isinstance(load, ir.Load) and isinstance(load.buffer, ir.Array):
                view, word = view_of(load, self.definitions)
                if word is loop.index:
                    inside = Interval(0, self.storage.rom(view).depth)
                    self.ranges.values[word] = self.ranges.of(word).meet(inside)
                    self.relied_on.add(view)

    def unroll(self, loop: ir.Loop) -> None:
        if not isinstance(loop.count, ir.Constant) or (
            not self.may_go_round and loop.count.number > _MOST_UNROLLED_STEPS
        ):
            why = f"It must take a fixed time, so loop over at most range({_MOST_UNROLLED_STEPS})."
            raise refusal("this loop in a reducer's function", why, loop.location)
        active, entries = self.path.active, len(self.ring.entries)
        self.assign(loop.carried, loop.initial)
        leavers: list[Path] = []
        for step in range(int(loop.count.number)):
            self.define(loop.index, constant_word(step, width_of(loop.index)))
            self.block(loop.body)
            (again,) = self.read(loop.body.outputs[0])
            self.assign(loop.carried, loop.body.outputs[1:])
            if again != ONE:
                self.path, leaving = self.ring.split(self.path, again)
                leavers.append(leaving)
        for leaving in reversed(leavers):
            self.path = self.ring.join(leaving, self.path)
        self.assign(loop.results, loop.carried)
        if len(self.ring.entries) == entries:
            self.path = replace(self.path, active=active)
