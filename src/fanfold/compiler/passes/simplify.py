"""Folds constants, applies identities, reuses what was computed before, and tidies branches and loops."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import field, replace
from typing import TypeAlias

from fanfold.compiler import ir
from fanfold.compiler.operations import OPERATIONS, evaluate, fit
from fanfold.compiler.passes.algebra import RULES
from fanfold.compiler.passes.memory import Memory
from fanfold.compiler.passes.rewriter import Rewriter, always_runs, written_locals
from fanfold.compiler.types import Number, Type
from fanfold.structs import dataclass

_COMMUTATIVE = {name for name, row in OPERATIONS.items() if row.commutative} | {
    "add_overflows",
    "mul_overflows",
}
# An arm that raises becomes a plain check if its message takes no more operations than this.
_MESSAGE_OPS = 6


_Key: TypeAlias = tuple[object, ...]  # the same for two operations or loads that give the same value


@dataclass
class Memo:
    """Lets a later run skip the operations that an earlier one could not improve."""

    constants: dict[tuple[Type, object], ir.Constant] = field(default_factory=dict)
    settled: dict[ir.Op, _Key] = field(default_factory=dict)


def simplify(block: ir.Block, memo: Memo | None = None) -> ir.Block:
    return _Simplifier(memo or Memo()).block(block)


def _defined_in(block: ir.Block) -> set[ir.Value]:
    return {result for statement in block.statements for result in ir.results_of(statement)}


def _may_be(value: ir.Value, other: ir.Value) -> bool:
    return value is other or isinstance(value, ir.Undefined)


def _always_fails(block: ir.Block) -> bool:
    last = block.statements[-1] if block.statements else None
    return (
        isinstance(last, ir.Check) and isinstance(last.condition, ir.Constant) and not last.condition.number
    )


class _Simplifier(Rewriter):
    def __init__(self, memo: Memo) -> None:
        super().__init__()
        self.constants, self.settled = memo.constants, memo.settled
        self.interned: set[ir.Value] = set(memo.constants.values())
        self.redefined: set[ir.Value] = set()  # since the last run
        self.name = ""  # the user's name for what is being rewritten
        self.failed = False  # control cannot get here
        self.memory = Memory()
        # These two hold in the present block. They only grow, so leaving a block pops their last items.
        self.available: dict[_Key, ir.Value] = {}
        self.known: dict[ir.Value, ir.Constant] = {}

    def constant(self, type: Type, number: Number) -> ir.Constant:
        return self.intern(type, fit(number, type))

    def intern(self, type: Type, number: Number) -> ir.Constant:
        key = type, struct.pack("d", number) if type.is_float else number
        if key not in self.constants:
            self.constants[key] = constant = ir.Constant(type, number=number)
            self.interned.add(constant)
        return self.constants[key]

    def value(self, value: ir.Value) -> ir.Value:
        found = self.replacements.get(value)
        if found is None:
            found = value
            if isinstance(value, ir.Constant) and value not in self.interned:
                found = self.replacements[value] = self.intern(value.type, value.number)
        return self.known.get(found, found)

    def operand(self, value: ir.Value) -> ir.Value:
        """As `value`, but never Undefined."""
        value = self.value(value)
        return self.constant(value.type, 0) if isinstance(value, ir.Undefined) else value

    def assume(self, condition: ir.Value, truth: bool) -> None:
        pending = [(condition, truth)]
        while pending:
            condition, truth = pending.pop()
            if condition in self.known or isinstance(condition, ir.Constant):
                continue
            self.known[condition] = self.constant(Type.BOOL, truth)
            if negation := self.available.get(("not", Type.BOOL, (condition,))):
                pending.append((negation, not truth))
            if definition := self.definitions.get(condition):
                if definition.opcode == "not":
                    pending.append((definition.operands[0], not truth))
                elif definition.opcode == ("and" if truth else "or"):
                    pending.extend((operand, truth) for operand in definition.operands)

    @contextmanager
    def scope(self) -> Iterator[None]:
        available, known, memory = len(self.available), len(self.known), self.memory
        self.memory = memory.copy()
        yield
        while len(self.available) > available:
            self.available.popitem()
        while len(self.known) > known:
            self.known.popitem()
        self.memory, self.failed = memory, False

    def inline(self, block: ir.Block) -> tuple[ir.Value, ...]:
        visitors = self.visitors
        for statement in block.statements:
            if self.failed:
                break
            self.location = statement.location
            visitors[type(statement)](statement)
        if self.failed:
            return tuple(ir.Undefined(output.type) for output in block.outputs)
        return self.values(block.outputs)

    # Operations

    def op(self, opcode: str, *operands: ir.Value, type: Type | None = None) -> ir.Value:
        if type is None:
            type = Type.BOOL if OPERATIONS[opcode].result == "bool" else operands[-1].type
        return self.compute(opcode, operands, type, None)

    def visit_op(self, op: ir.Op) -> None:
        key = self.settled.get(op)
        if key is not None and key not in self.available and self.are_untouched(op.operands):
            self.keep(op, key)
            return
        operands = tuple(map(self.value, op.operands))
        for operand in operands:
            if type(operand) is ir.Undefined:
                if op.opcode == "select" and operand is not operands[0]:
                    self.replacements[op.result] = operands[2 if operand is operands[1] else 1]
                    return
                operands = tuple(map(self.operand, operands))
        self.name = op.result.name
        result = self.compute(op.opcode, operands, op.result.type, op)
        if result is not op.result:
            self.replacements[op.result] = result

    def are_untouched(self, operands: tuple[ir.Value, ...]) -> bool:
        return (
            self.replacements.keys().isdisjoint(operands)
            and self.known.keys().isdisjoint(operands)
            and self.redefined.isdisjoint(operands)
        )

    def keep(self, op: ir.Op, key: _Key) -> None:
        self.statements.append(op)
        self.definitions[op.result] = op
        self.available[key] = op.result

    def compute(self, opcode: str, operands: tuple[ir.Value, ...], type: Type, op: ir.Op | None) -> ir.Value:
        """The operation's result. If it has to be computed here, `op` is the statement to adapt."""
        commutes = opcode in _COMMUTATIVE
        if isinstance(operands[0], ir.Constant):
            numbers = [operand.number for operand in operands if isinstance(operand, ir.Constant)]
            if len(numbers) == len(operands):
                return self.intern(type, evaluate(opcode, operands[-1].type, type, numbers))
            if commutes:
                operands = operands[::-1]
        key = opcode, type, frozenset(operands) if commutes else operands
        result = self.available.get(key)
        if result is None and (rule := RULES.get(opcode)):
            result = rule(self, type, *operands)
        if result is not None:
            return self.known.get(result, result)
        if op is None or op.operands != operands:
            op = ir.Op(op.result if op else ir.Value(type, self.name), opcode, operands, self.location)
        if op not in self.settled:
            self.settled[op] = key
            self.redefined.add(op.result)
        self.keep(op, key)
        return op.result

    # Memory and effects

    def visit_load(self, load: ir.Load) -> None:
        buffer, index = load.buffer, self.operand(load.index)
        if isinstance(buffer, ir.Local):
            result = self.memory.get(buffer, index)
        elif isinstance(buffer, ir.Table) and isinstance(index, ir.Constant):
            result = self.value(self.load(buffer, index))
        elif ir.local_behind(buffer):
            result = None  # what is read through the address depends on the stores before it
        elif isinstance(buffer, ir.AddressOf) and index is not self.constant(Type.I64, 0):
            # As a sum, an address joins in the algebra, and its first term leaves every loop.
            start, self.location = ir.Value(Type.I64, buffer.target.name), load.location
            self.visit_load(ir.Load(start, buffer, self.constant(Type.I64, 0), load.location))
            result = self.op("add", self.value(start), self.convert(index, Type.I64))
        else:
            result = self.available.get((buffer, index))
        if result is not None:
            self.replacements[load.result] = result
            return
        self.append(ir.Load(load.result, buffer, index, load.location))
        if isinstance(buffer, ir.Local):
            self.memory.loaded(buffer, index, load.result)
        else:
            self.available[buffer, index] = load.result

    def visit_store(self, store: ir.Store) -> None:
        index, value = self.operand(store.index), self.value(store.value)
        if not isinstance(value, ir.Undefined) and self.memory.get(store.buffer, index) is not value:
            self.store(store.buffer, index, value)
            self.memory.stored(store.buffer, index, value)

    def visit_check(self, check: ir.Check) -> None:
        condition = self.value(check.condition)
        if not isinstance(condition, ir.Undefined):
            self.check(condition, check.failure, *map(self.operand, check.operands))
            self.failed = isinstance(condition, ir.Constant) and not condition.number
            self.assume(condition, True)

    def visit_emit(self, emit: ir.Emit) -> None:
        key = emit.key and self.operand(emit.key)
        self.append(ir.Emit(emit.accumulator, key, tuple(map(self.operand, emit.values)), emit.location))

    def visit_intern(self, intern: ir.Intern) -> None:
        self.append(replace(intern, values=tuple(map(self.operand, intern.values))))

    def visit_call(self, call: ir.Call) -> None:
        self.append(replace(call, operands=tuple(map(self.operand, call.operands))))

    # Branches

    def visit_if(self, branch: ir.If) -> None:
        condition, then, otherwise = self.operand(branch.condition), branch.then, branch.otherwise
        if isinstance(condition, ir.Constant):
            self.replace(branch.results, self.inline(then if condition.number else otherwise))
            return
        definition = self.definitions.get(condition)
        if definition and definition.opcode == "not" and not branch.rare:
            condition, then, otherwise = definition.operands[0], otherwise, then
        if _always_fails(then):
            self.flatten_raise(branch, self.arm(then, condition, True), otherwise, condition)
            return
        if _always_fails(otherwise):
            self.flatten_raise(branch, self.arm(otherwise, condition, False), then, self.op("not", condition))
            return
        # What both arms pass on unchanged is noted first, as each may know something else about it.
        outputs = zip(branch.results, then.outputs, otherwise.outputs, strict=True)
        unchanged = {result: a for result, a, b in outputs if a is b}
        then, otherwise = self.arm(then, condition, True), self.arm(otherwise, condition, False)
        self.location = branch.location
        branch = ir.If(branch.results, condition, then, otherwise, branch.rare, branch.location)
        if _always_fails(then) or _always_fails(otherwise):
            self.visit_if(branch)
            return
        if self.memory.cells:
            self.memory.forget(written_locals(then) | written_locals(otherwise))
        self.append_if(branch)
        self.replace(unchanged, self.values(unchanged.values()))

    def arm(self, block: ir.Block, condition: ir.Value, truth: bool) -> ir.Block:
        with self.scope():
            self.assume(condition, truth)
            return self.block(block)

    def flatten_raise(self, branch: ir.If, failing: ir.Block, other: ir.Block, fails: ir.Value) -> None:
        """One arm always fails, so the other need not be under the branch at all."""
        self.location = branch.location
        *message, check = failing.statements
        assert isinstance(check, ir.Check)
        if len(message) <= _MESSAGE_OPS and all(isinstance(statement, ir.Op) for statement in message):
            self.inline(ir.Block((*message, replace(check, condition=self.op("not", fails)))))
        else:
            self.append(ir.If((), fails, ir.Block(failing.statements), ir.Block(()), True, branch.location))
            self.assume(fails, False)
        self.replace(branch.results, self.inline(other))

    def append_if(self, branch: ir.If) -> None:
        """Append a branch with simplified arms, without the results that can be had more simply."""
        then, otherwise = branch.then, branch.otherwise
        inside = _defined_in(then) | _defined_in(otherwise) if branch.results else set()
        kept: dict[tuple[ir.Value, ir.Value], ir.Value] = {}
        for result, a, b in zip(branch.results, then.outputs, otherwise.outputs, strict=True):
            self.name = result.name
            if a in inside or b in inside:
                simpler = kept.setdefault((a, b), result)
            elif isinstance(a, ir.Undefined) or isinstance(b, ir.Undefined):
                simpler = b if isinstance(a, ir.Undefined) else a
            elif a is b or result.type is Type.BOOL or not (then.statements or otherwise.statements):
                simpler = self.op("select", branch.condition, a, b)
            else:
                simpler = kept.setdefault((a, b), result)
            if simpler is not result:
                self.replacements[result] = simpler
        if then.statements or otherwise.statements:
            then = ir.Block(then.statements, tuple(a for a, _ in kept))
            otherwise = ir.Block(otherwise.statements, tuple(b for _, b in kept))
            self.append(replace(branch, results=tuple(kept.values()), then=then, otherwise=otherwise))

    # Loops

    def visit_spread(self, spread: ir.Spread) -> None:
        self.memory.forget(written_locals(spread.body).union(spread.totals))
        with self.scope():
            body = self.block(spread.body)
        self.append(replace(spread, count=self.operand(spread.count), body=body))

    def visit_loop(self, loop: ir.Loop) -> None:
        loop = replace(loop, count=loop.count and self.operand(loop.count), initial=self.values(loop.initial))
        if isinstance(loop.count, ir.Constant) and loop.count.number <= 0:
            self.replace(loop.results, loop.initial)
            return
        if isinstance(loop.count, ir.Constant) and loop.count.number == 1:
            self.single_step(loop)
            return
        if self.memory.cells:
            self.memory.forget(written_locals(loop.body))
        results = loop.results
        stale = True
        while stale:
            with self.scope():
                loop = replace(loop, body=self.block(loop.body))
            again = loop.body.outputs[0]
            if isinstance(again, ir.Undefined) or again is self.constant(Type.BOOL, False):
                self.single_step(loop)
                break
            loop, stale = self.without_needless_slots(loop)
        else:
            self.append(loop)
            self.learn_from_exit(loop)
        self.resolve(results)

    def resolve(self, values: tuple[ir.Value, ...]) -> None:
        """Follow replacements that were themselves replaced when their statement was visited again."""
        for value in values:
            while (found := self.replacements.get(value)) and (final := self.value(found)) is not found:
                self.replacements[value] = final

    def single_step(self, loop: ir.Loop) -> None:
        zero = self.constant(loop.index.type, 0)
        self.replace((loop.index, *loop.carried), (zero, *loop.initial))
        self.location = loop.location
        runs = self.constant(Type.BOOL, True) if loop.count is None else self.op("lt", zero, loop.count)
        step = ir.Block(loop.body.statements, loop.body.outputs[1:])
        self.visit_if(ir.If(loop.results, runs, step, ir.Block((), loop.initial), False, loop.location))

    def without_needless_slots(self, loop: ir.Loop) -> tuple[ir.Loop, bool]:
        """Drop what never changes or is carried twice. Also says whether there was any such."""
        again, *outputs = loop.body.outputs
        inside = _defined_in(loop.body).union(loop.carried, [loop.index])
        slots = list(zip(loop.carried, loop.initial, outputs, loop.results, strict=True))
        kept: dict[ir.Value, tuple[ir.Value, ir.Value, ir.Value, ir.Value]] = {}
        dropped: set[ir.Value] = set()
        # Slots that start undefined come last, so that they can join any other with the same output.
        for slot in sorted(slots, key=lambda slot: isinstance(slot[1], ir.Undefined)):
            carried, first, output, result = slot
            if output is carried or isinstance(output, ir.Undefined):
                self.replace((carried, result), (first, first))
            elif output not in inside and _may_be(first, output):
                self.replace((carried, result), (output, output))
            elif twin := next((s for s in kept.values() if s[2] is output and _may_be(first, s[1])), None):
                self.replace((carried, result), (twin[0], twin[3]))
            else:
                kept[carried] = slot
                continue
            dropped.add(carried)
        if not dropped:
            return loop, False
        slots = [slot for slot in slots if slot[0] in kept]
        carried_values, initial, kept_outputs, results = zip(*slots, strict=True) if slots else ((),) * 4
        body = ir.Block(loop.body.statements, (again, *kept_outputs))
        return replace(loop, results=results, carried=carried_values, initial=initial, body=body), True

    def learn_from_exit(self, loop: ir.Loop) -> None:
        again, *outputs = loop.body.outputs
        if not always_runs(loop):
            return
        with self.scope():
            if loop.count is None:
                self.assume(again, False)
            for result, output in zip(loop.results, self.values(outputs), strict=True):
                if isinstance(output, ir.Constant):
                    self.replacements[result] = output
