"""Finds an interval for every value.

Loops are analysed by guessing and proving. The guess is that a carried integer which starts at zero or
above stays there, that it stays below the limit of a `while` loop, and that a local holds only what has
been stored so far. A guess that one more step could break is widened, and the loop analysed again.
Once all hold, a few more rounds tighten them.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import field
from typing import NamedTuple

from fanfold.compiler import ir
from fanfold.compiler.passes import drift, intervals
from fanfold.compiler.passes.facts import Facts
from fanfold.compiler.passes.intervals import FALSE, FULL, TRUE, Interval, join
from fanfold.compiler.types import Type
from fanfold.structs import dataclass

# No loop lives to take more steps than this, so a counter in a `while` loop needs no overflow check.
_MAX_STEPS = 1 << 62
_HOPEFUL_ROUNDS = 5
_TIGHTENING_ROUNDS = 2
_CHECKABLE = frozenset({"add", "sub", "mul"})


@dataclass
class Ranges:
    values: dict[ir.Value, Interval]  # as they are defined
    # By the result of an operation or load, or the index of a loop: what is known there of its operands.
    operands: dict[ir.Value, tuple[Interval, ...]] = field(default_factory=dict)
    # Of the branches and checks whose condition is known where they are.
    conditions: dict[ir.If | ir.Check, Interval] = field(default_factory=dict)
    contents: dict[ir.Local, Interval] = field(default_factory=dict)  # of integer locals

    def of(self, value: ir.Value) -> Interval:
        return self.values.get(value) or FULL[value.type]


def find_ranges(block: ir.Block, bounds: Mapping[ir.Value, tuple[int, int]]) -> Ranges:
    analysis = _Analysis()
    for value, (low, high) in bounds.items():
        analysis.facts.define(value, Interval(low, high))
    analysis.block(block)
    return analysis.ranges


def _widened(interval: Interval, type: Type) -> Interval:
    return Interval(0, type.high) if interval.low >= 0 else FULL[type]


class _Order(NamedTuple):
    """At the start of every step, a carried value is below a limit or, unless `strict`, at it."""

    slot: int
    limit: ir.Value
    strict: bool


def _possible_orders(loop: ir.Loop) -> list[_Order]:
    """A `while` loop tests its condition at the end of the step before, so look at what it compares."""
    if loop.count is not None:
        return []
    inside = {loop.index, *loop.carried}
    limits: dict[tuple[ir.Value, bool], None] = {}
    for statement in ir.walk(loop.body):
        inside.update(ir.results_of(statement))
        if isinstance(statement, ir.Loop | ir.Spread):
            inside.update([statement.index, *getattr(statement, "carried", ())])
        elif isinstance(statement, ir.Op) and statement.opcode in ("lt", "le"):
            limit = statement.operands[1]
            if limit.type.is_signed and type(limit) is ir.Value and limit not in inside:
                limits[limit, statement.opcode == "lt"] = None
    slots = enumerate(loop.carried)
    return [
        _Order(slot, *limit) for slot, carried in slots for limit in limits if carried.type is limit[0].type
    ]


class _Analysis:
    def __init__(self) -> None:
        self.facts = Facts()
        self.ranges = Ranges(self.facts.at_definition)
        self.drifts: dict[ir.Value, drift.Drifts] = {}
        self.tables: dict[ir.Table, Interval] = {}
        # The state of the outermost loop's rounds.
        self.in_loop = False
        self.guesses: dict[ir.Value, Interval] = {}
        self.tighter: dict[ir.Value, Interval] = {}
        self.orders: dict[ir.Loop, list[_Order]] = {}
        self.loaded: set[ir.Local] = set()
        self.refuted = False
        self.proved = False

    def block(self, block: ir.Block) -> bool:
        """Returns whether control can reach the end."""
        for statement in block.statements:
            match statement:
                case ir.Op():
                    self.op(statement)
                case ir.Load():
                    self.load(statement)
                case ir.Store():
                    self.store(statement.buffer, self.facts.interval(statement.value))
                case ir.Intern():
                    self.facts.define(statement.result, Interval(0, statement.dictionary.capacity - 1))
                case ir.Call():
                    for result in statement.results:
                        self.facts.define(result, FULL[result.type])
                case ir.Check():
                    if self.condition(statement) == FALSE:
                        return False
                    self.facts.assume(statement.condition, True)
                case ir.If():
                    self.branch(statement)
                case ir.Loop():
                    self.loop(statement) if self.in_loop else self.outermost_loop(statement)
                case ir.Spread():
                    self.spread(statement)
        return True

    def condition(self, statement: ir.If | ir.Check) -> Interval:
        self.ranges.conditions[statement] = interval = self.facts.interval(statement.condition)
        return interval

    def outputs(self, values: tuple[ir.Value, ...]) -> list[Interval | None]:
        return [None if isinstance(value, ir.Undefined) else self.facts.interval(value) for value in values]

    # Operations

    def op(self, op: ir.Op) -> None:
        facts, result, opcode = self.facts, op.result, op.opcode
        type = result.type
        operands = tuple(map(facts.interval, op.operands))
        facts.definitions[result] = op
        interval: Interval | None
        if opcode == "select":
            operands = self.refined_arms(op, operands)
            interval = operands[1].join(operands[2])
        elif opcode == "convert":
            interval = intervals.converted(operands[0], type)
        elif opcode == "bitcast":
            interval = None
        elif type.is_float:
            interval = intervals.float_result(opcode, type, operands)
        elif type.is_integer:
            operands = self.refined_index(op, operands) if opcode == "wrap_index" else operands
            interval = self.arithmetic(op, operands)
        else:
            interval = intervals.truth(opcode, op.operands[0].type, operands) or self.comparison(op, operands)
        self.ranges.operands[result] = operands
        if type.is_integer:
            self.define_integer(op, operands, interval)
        else:
            facts.define(result, interval or FULL[type])

    def refined_arms(self, select: ir.Op, operands: tuple[Interval, ...]) -> tuple[Interval, ...]:
        """A select that compares its own arms is a clamp."""
        condition, a, b = select.operands
        test = self.facts.definitions.get(condition)
        if test is None or not (a in test.operands or b in test.operands):
            return operands
        arms = []
        for arm, truth in (a, True), (b, False):
            with self.facts.scope():
                self.facts.assume(condition, truth)
                arms.append(self.facts.interval(arm))
        return operands[0], *arms

    def refined_index(self, op: ir.Op, operands: tuple[Interval, ...]) -> tuple[Interval, ...]:
        index, length = operands
        if index.low < 0 and self.facts.proves_order(ir.Constant(Type.I64), op.operands[0], strict=False):
            return index.meet(Interval(0, index.high)), length
        return operands

    def arithmetic(self, op: ir.Op, operands: tuple[Interval, ...]) -> Interval | None:
        type = op.result.type
        interval = intervals.integer_result(op.opcode, type, operands)
        if interval and op.opcode == "sub" and self.facts.minuend_if_positive(op):
            return interval.meet(Interval(0, interval.high))
        if interval is None and type.is_signed and op.opcode in _CHECKABLE:
            key = op.opcode, *op.operands
            if key in self.facts.checked:
                return FULL[type].meet(intervals.EXACT[op.opcode](*operands) or FULL[type])
            self.facts.learn(self.facts.arithmetic, key, op.result)
        return interval

    def comparison(self, op: ir.Op, operands: tuple[Interval, ...]) -> Interval | None:
        a, b = op.operands[0], op.operands[-1]
        if a is b and op.opcode in ("eq", "ne") and not operands[0].nan:
            return TRUE if op.opcode == "eq" else FALSE
        if a.type.is_signed and op.opcode in ("lt", "le"):
            return TRUE if self.facts.proves_order(a, b, strict=op.opcode == "lt") else None
        return None

    def define_integer(self, op: ir.Op, operands: tuple[Interval, ...], interval: Interval | None) -> None:
        facts, result, opcode = self.facts, op.result, op.opcode
        first, last = op.operands[0], op.operands[-1]
        facts.exact[result] = exact = interval is not None
        if interval is None:
            facts.define(result, FULL[result.type])
        elif opcode == "add" and isinstance(last, ir.Constant):
            facts.define_as_offset(result, interval, first, int(last.number))
        elif opcode == "convert" and first.type.is_integer:
            facts.define_as_offset(result, interval, first, 0)
        elif (deciding := intervals.deciding_operand(opcode, result.type, operands)) is not None:
            facts.define_as_offset(result, interval, op.operands[deciding], 0)
        else:
            facts.define(result, interval)
        if self.in_loop and not self.drifts.keys().isdisjoint(op.operands):
            drifts = [self.drifts.get(operand, {}) for operand in op.operands]
            self.set_drifts(result, drift.after_op(opcode, drifts, operands, exact))

    def set_drifts(self, value: ir.Value, drifts: drift.Drifts) -> None:
        if drifts:
            self.drifts[value] = drifts

    # Memory

    def load(self, load: ir.Load) -> None:
        buffer, interval = load.buffer, None
        if isinstance(buffer, ir.Local):
            self.loaded.add(buffer)
            interval = self.ranges.contents.get(buffer)
        elif isinstance(buffer, ir.Table) and buffer.type.is_integer and buffer.data.size:
            if buffer not in self.tables:
                self.tables[buffer] = Interval(int(buffer.data.min()), int(buffer.data.max()))
            interval = self.tables[buffer]
        self.ranges.operands[load.result] = (self.facts.interval(load.index),)
        self.facts.define(load.result, interval or FULL[buffer.type])

    def store(self, local: ir.Local, interval: Interval) -> None:
        old = self.ranges.contents.get(local)
        if not local.type.is_integer or (self.in_loop and self.proved) or (old and interval.within(old)):
            return
        interval = interval.join(old)
        if self.in_loop and local in self.loaded:
            self.refuted = True
            interval = _widened(interval, local.type)
        self.ranges.contents[local] = interval

    # Control flow

    def branch(self, branch: ir.If) -> None:
        facts, condition = self.facts, self.condition(branch)
        # For each arm that can end: its outputs' intervals and drifts.
        ends: dict[bool, tuple[list[Interval | None], list[drift.Drifts]]] = {}
        for truth, arm in (True, branch.then), (False, branch.otherwise):
            if condition.low <= truth <= condition.high:
                with facts.scope():
                    facts.assume(branch.condition, truth)
                    if self.block(arm):
                        ends[truth] = self.outputs(arm.outputs), [self.drifts.get(v, {}) for v in arm.outputs]
        if len(ends) == 1:
            facts.assume(branch.condition, True in ends)
        nothing: tuple[list[Interval | None], list[drift.Drifts]]
        nothing = [None] * len(branch.results), [{}] * len(branch.results)
        (a, a_drifts), (b, b_drifts) = ends.get(True, nothing), ends.get(False, nothing)
        for i, result in enumerate(branch.results):
            interval = join(a[i], b[i]) or FULL[result.type]
            if result.type.is_integer and (a[i] is None) != (b[i] is None):
                # Wherever the result matters, it is the one output that is defined.
                only = (branch.then if a[i] else branch.otherwise).outputs[i]
                facts.define_as_offset(result, interval, only, 0)
            else:
                facts.define(result, interval)
            self.set_drifts(result, drift.either(a_drifts[i], a[i], b_drifts[i], b[i]))
            if result.type is Type.BOOL and len(ends) == 2:
                facts.choices[result] = branch.condition, branch.then.outputs[i], branch.otherwise.outputs[i]
            else:
                facts.choices.pop(result, None)

    def enter_loop(self, index: ir.Value, count: ir.Value | None) -> int:
        """Learn what holds in the body, and return how many steps there can be."""
        if count is None:
            steps = min(_MAX_STEPS, index.type.high)
        else:
            self.ranges.operands[index] = (self.facts.interval(count),)
            steps = max(self.facts.interval(count).high, 1)
        self.facts.define(index, Interval(0, steps - 1))
        if count is not None:
            self.facts.order(index, count, strict=True, compared=True)
        return steps

    def spread(self, spread: ir.Spread) -> None:
        if not self.in_loop:
            self.outermost_loop(spread)
            return
        with self.facts.scope():
            self.enter_loop(spread.index, spread.count)
            self.block(spread.body)
        for total in spread.totals:
            self.store(total, FULL[total.type])

    def outermost_loop(self, loop: ir.Loop | ir.Spread) -> None:
        self.in_loop, self.proved = True, False
        rounds_left = _TIGHTENING_ROUNDS
        self.guesses, self.orders = {}, {}
        for round in itertools.count():
            if round == _HOPEFUL_ROUNDS and not self.proved:
                self.guesses = {carried: FULL[carried.type] for carried in self.guesses}
            self.refuted, self.tighter, self.loaded, self.drifts = False, {}, set(), {}
            self.loop(loop) if isinstance(loop, ir.Loop) else self.spread(loop)
            if self.refuted:
                continue
            if not self.tighter or not rounds_left:
                break
            self.guesses |= self.tighter
            self.proved = True
            rounds_left -= 1
        self.in_loop = False

    def loop(self, loop: ir.Loop) -> None:
        facts = self.facts
        again, outputs = loop.body.outputs[0], loop.body.outputs[1:]
        initial = self.outputs(loop.initial)
        runs = loop.count is None or facts.interval(loop.count).low > 0
        for carried, first in zip(loop.carried, initial, strict=True):
            facts.define(carried, self.guess(carried, first))
            if carried.type.is_integer:
                self.drifts[carried] = {carried: drift.UNMOVED}
        with facts.scope():
            steps = self.enter_loop(loop.index, loop.count)
            for order in self.guessed_orders(loop):
                facts.order(loop.carried[order.slot], order.limit, strict=order.strict, compared=True)
            ends = self.block(loop.body)
            last = self.outputs(outputs) if ends else [None] * len(outputs)
            if ends:
                facts.assume(again, True)
                self.review_orders(loop)
            going_round = self.outputs(outputs) if ends else last
        for i, (carried, result) in enumerate(zip(loop.carried, loop.results, strict=True)):
            type = carried.type
            inside = join(initial[i], going_round[i]) or FULL[type]
            after = join(None if runs else initial[i], last[i]) or FULL[type]
            if ends and (step := self.drifts.get(outputs[i], {}).get(carried)) and initial[i]:
                inside = inside.meet(drift.UNMOVED.then(step, steps - 1).bound(initial[i], type))
                after = after.meet(drift.UNMOVED.then(step, steps).bound(initial[i], type))
                before = self.drifts.get(loop.initial[i], {})
                self.set_drifts(result, {base: start.then(step, steps) for base, start in before.items()})
            facts.define(result, after)
            if type.is_integer:
                self.review_guess(carried, inside)

    def guess(self, carried: ir.Value, first: Interval | None) -> Interval:
        if carried not in self.guesses:
            hopeful = first is not None and carried.type.is_integer and not self.proved
            self.guesses[carried] = _widened(first, carried.type) if first and hopeful else FULL[carried.type]
        return self.guesses[carried]

    def guessed_orders(self, loop: ir.Loop) -> list[_Order]:
        if loop not in self.orders:
            self.orders[loop] = [] if self.proved else _possible_orders(loop)
        if not self.proved:
            self.orders[loop] = [order for order in self.orders[loop] if self.holds(order, loop.initial)]
        return self.orders[loop]

    def review_orders(self, loop: ir.Loop) -> None:
        if not self.proved:
            kept = [order for order in self.orders[loop] if self.holds(order, loop.body.outputs[1:])]
            self.refuted |= kept != self.orders[loop]
            self.orders[loop] = kept

    def holds(self, order: _Order, slots: tuple[ir.Value, ...]) -> bool:
        return self.facts.proves_order(slots[order.slot], order.limit, strict=order.strict)

    def review_guess(self, carried: ir.Value, found: Interval) -> None:
        guess = self.guesses[carried]
        if not self.proved and not found.within(guess):
            self.refuted = True
            self.guesses[carried] = FULL[carried.type]
        elif guess.meet(found) != guess:
            self.tighter[carried] = guess.meet(found)
