"""From the IR's statements to a netlist. `ring.py` says how control flow works."""

from __future__ import annotations

from dataclasses import replace

from fanfold.compiler import ir
from fanfold.compiler.passes.intervals import FULL, Interval
from fanfold.devices.fpga.operators import Known
from fanfold.devices.fpga.pipeline import policy
from fanfold.devices.fpga.pipeline.netlist import (
    ONE,
    ZERO,
    Net,
    Word,
    constant_word,
    width_of,
)
from fanfold.devices.fpga.pipeline.ring import Path
from fanfold.devices.fpga.pipeline.statements import Statements
from fanfold.devices.fpga.pipeline.views import view_of
from fanfold.devices.fpga.refusals import refusal

_MOST_UNROLLED_STEPS = 64


class Lowering(Statements):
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
                    self.check(statement)
                case ir.Emit():
                    self.emit(statement)
                case ir.If():
                    self.branch(statement)
                case ir.Loop():
                    self.loop(statement)
                case _:
                    raise AssertionError(f"{type(statement).__name__} has no hardware")

    def branch(self, branch: ir.If) -> None:
        before, entries = self.path, len(self.ring.entries)
        (condition,) = self.read(branch.condition)
        then, otherwise = self.ring.split(before, condition)
        outputs = []
        if condition != ZERO:
            then = self.arm(
                then, branch, branch.then, self.may_go_round and policy.takes_its_own_passes(branch)
            )
            outputs.append(branch.then.outputs)
        if condition != ONE:
            otherwise = self.arm(otherwise, branch, branch.otherwise, detour=False)
            outputs.append(branch.otherwise.outputs)
        self.logic.location = branch.location
        if len(self.ring.entries) > entries:
            self.path = self.ring.join(then, otherwise)
        else:
            self.path = self.ring.join(then, otherwise, condition, before.active)
        for result, *arms in zip(branch.results, *outputs, strict=True):
            if result.type.is_float:
                self.knowns[result] = self.known_of_either(arms) or Known.of(result.type)

    def arm(self, start: Path, branch: ir.If, arm: ir.Block, detour: bool) -> Path:
        """A detour has passes of its own."""
        self.path, was_rare = start, self.arithmetic.is_rare
        if detour:
            self.arithmetic.is_rare = True
            self.go_round()
        self.block(arm)
        self.assign(branch.results, arm.outputs)
        if detour:
            self.arithmetic.is_rare = was_rare
            self.go_round()
        return self.path

    def loop(self, loop: ir.Loop) -> None:
        before, logic, ring = self.path, self.logic, self.ring
        if policy.is_worth_unrolling(loop) or not self.may_go_round:
            self.unroll(loop)
            return
        skipping, logic.name = None, ""
        if loop.count and self.ranges.operands.get(loop.index, [FULL[loop.count.type]])[0].low <= 0:
            count = self.read(loop.count)
            running, self.path = ring.split(before, logic.less((ZERO,) * len(count), count, signed=True))
            self.assign(loop.results, loop.initial)
            skipping, self.path = self.path, running

        self.bound_index(loop)
        self.assign((loop.index, *loop.carried), (ir.Constant(loop.index.type), *loop.initial))
        entry, resumed = ring.entry()
        if policy.starts_a_pass(loop, before.used):
            entry.exits.append(self.path)
            self.path = resumed
        else:
            self.path = ring.join(self.path, resumed)
        self.block(loop.body)

        following, again = self.step(loop)
        self.path, leaving = ring.split(self.path, again)
        self.assign(loop.carried, loop.body.outputs[1:])
        self.define(loop.index, following)
        entry.exits.append(self.path)
        self.path = replace(leaving, spent=leaving.spent or bool(loop.count and leaving.used))
        self.assign(loop.results, loop.body.outputs[1:])
        self.path = ring.join(self.path, skipping) if skipping else self.path

    def step(self, loop: ir.Loop) -> tuple[Word, Net]:
        """The next index, and whether there is a step for it."""
        logic = self.logic
        logic.name, logic.location = loop.index.name, loop.location
        (again,), index = self.read(loop.body.outputs[0]), self.read(loop.index)
        following, is_last = logic.add(index, constant_word(1, len(index))), ZERO
        if isinstance(loop.count, ir.Constant):
            is_last = logic.equal(index, constant_word(int(loop.count.number) - 1, len(index)))
        elif loop.count:
            is_last = logic.equal(following, self.read(loop.count))
        return following, logic.both(again, logic.negate(is_last))

    def bound_index(self, loop: ir.Loop) -> None:
        """A loop whose every step reads the next word of a RAM ends, or fails, by the RAM's end."""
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
