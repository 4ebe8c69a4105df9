"""What is known at one point of a kernel: each value's interval, and inequalities between integers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeAlias

from fanfold.compiler import ir
from fanfold.compiler.passes.algebra import next_float
from fanfold.compiler.passes.intervals import EXACT, FALSE, FULL, TRUE, Interval, exactly

# A sum of multiples of values, on unbounded integers. The key None has the constant term.
_Sum: TypeAlias = dict[ir.Value | None, int]

# Limits on the search for a proof, which keep its time small.
_EXPANSION_DEPTH = 5
_PROOF_DEPTH = 4
_PROOF_STEPS = 24
_INEQUALITIES_PER_VALUE = 4


class Facts:
    def __init__(self) -> None:
        self.definitions: dict[ir.Value, ir.Op] = {}
        # For a bool that an If gives: its condition, and the two outputs.
        self.choices: dict[ir.Value, tuple[ir.Value, ir.Value, ir.Value]] = {}
        self.at_definition: dict[ir.Value, Interval] = {}
        self.intervals: dict[ir.Value, Interval] = {}
        # A value that is another plus a constant has no entry in `intervals`: they learn together.
        self.offsets: dict[ir.Value, tuple[ir.Value, int]] = {}
        self.exact: dict[ir.Value, bool] = {}  # whether the operation that gave it did not wrap
        self.arithmetic: dict[tuple[object, ...], ir.Value] = {}  # results, by opcode and operands
        self.checked: dict[tuple[object, ...], bool] = {}  # the same keys, if known not to overflow
        self.inequalities: dict[ir.Value, tuple[_Sum, ...]] = {}  # sums with this value that are not negative
        self.trail: list[tuple[dict[Any, Any], object, object]] = []

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is learnt inside is forgotten after."""
        mark = len(self.trail)
        yield
        while len(self.trail) > mark:
            table, key, old = self.trail.pop()
            if old is None:
                table.pop(key, None)
            else:
                table[key] = old

    def learn(self, table: dict[Any, Any], key: object, fact: object) -> None:
        self.trail.append((table, key, table.get(key)))
        table[key] = fact

    def define(self, value: ir.Value, interval: Interval) -> None:
        self.at_definition[value] = self.intervals[value] = interval

    def define_as_offset(self, value: ir.Value, interval: Interval, base: ir.Value, offset: int) -> None:
        if base not in self.intervals:
            base, inner = self.offsets[base]
            offset += inner
        self.at_definition[value] = interval
        self.offsets[value] = base, offset
        self.intervals.pop(value, None)

    def interval(self, value: ir.Value) -> Interval:
        if found := self.intervals.get(value):
            return found
        if value in self.offsets:
            base, offset = self.offsets[value]
            low, high, _ = self.intervals[base]
            return self.at_definition[value].meet(Interval(low + offset, high + offset))
        found = exactly(value.number, value.type) if isinstance(value, ir.Constant) else FULL[value.type]
        self.intervals[value] = found
        return found

    def refine(self, value: ir.Value, interval: Interval) -> None:
        old = self.interval(value)
        if (new := old.meet(interval)) == old:
            return
        if value not in self.intervals:
            base, offset = self.offsets[value]
            self.refine(base, Interval(new.low - offset, new.high - offset))
            return
        self.learn(self.intervals, value, new)
        match self.definitions.get(value):
            case ir.Op(opcode="abs", operands=(a,)) if value.type.is_float or new.low >= 0:
                self.refine(a, Interval(-new.high, new.high, new.nan))
            case ir.Op() as op if divisor := _constant_divisor(op):
                self.refine(op.operands[0], Interval(new.low * divisor, (new.high + 1) * divisor - 1))

    # Learning from conditions

    def assume(self, condition: ir.Value, truth: bool) -> None:
        pending = [(condition, truth)]
        while pending:
            condition, truth = pending.pop()
            if self.interval(condition) != FULL[condition.type]:
                continue
            if not isinstance(condition, ir.Undefined):
                self.learn(self.intervals, condition, TRUE if truth else FALSE)
                pending += self.consequences(condition, truth)

    def consequences(self, condition: ir.Value, truth: bool) -> list[tuple[ir.Value, bool]]:
        """Learn what the condition says of numbers, and return what it says of other conditions."""
        if choice := self.choices.get(condition):
            test, *outputs = choice
            for taken, (output, other) in (True, outputs), (False, outputs[::-1]):
                if isinstance(other, ir.Constant) and other.number != truth:
                    return [(test, taken), (output, truth)]
        if (op := self.definitions.get(condition)) is None:
            return []
        a, b = op.operands[0], op.operands[-1]
        match op.opcode, truth:
            case "not", _:
                return [(a, not truth)]
            case ("and", True) | ("or", False):
                return [(a, truth), (b, truth)]
            case ("lt" | "le", True):
                self.order(a, b, strict=op.opcode == "lt", compared=True)
            case ("lt" | "le", False):
                self.order(b, a, strict=op.opcode == "le", compared=False)
            case ("eq", True) | ("ne", False):
                self.order(a, b, strict=False, compared=True)
                self.order(b, a, strict=False, compared=True)
            case ("eq" | "ne", _) if a.type.is_integer:
                self.exclude(a, self.interval(b))
            case ("add_overflows" | "sub_overflows" | "mul_overflows", False):
                self.rule_out_overflow(op.opcode.removesuffix("_overflows"), a, b)
        return []

    def order(self, a: ir.Value, b: ir.Value, *, strict: bool, compared: bool) -> None:
        """Learn that a < b or a <= b. Unless they `compared` so, either may instead be NaN."""
        type, left, right = a.type, self.interval(a), self.interval(b)
        below, above = right.high, left.low
        if strict and type.is_float:
            below, above = next_float(below, -math.inf, type), next_float(above, math.inf, type)
        elif strict:
            below, above = below - 1, above + 1
        if compared or not right.nan:
            self.refine(a, Interval(-math.inf, below, not compared))
        if compared or not left.nan:
            self.refine(b, Interval(above, math.inf, not compared))
        if type.is_signed and not isinstance(a, ir.Constant) and not isinstance(b, ir.Constant):
            inequality = self.difference(b, a, strict)
            for value in filter(None, inequality):
                recent = self.inequalities.get(value, ())[: _INEQUALITIES_PER_VALUE - 1]
                self.learn(self.inequalities, value, (inequality, *recent))

    def exclude(self, value: ir.Value, excluded: Interval) -> None:
        low, high, _ = self.interval(value)
        if excluded.low == excluded.high:
            self.refine(value, Interval(low + (low == excluded.low), high - (high == excluded.low)))

    def rule_out_overflow(self, opcode: str, a: ir.Value, b: ir.Value) -> None:
        """The operation itself may come before its check or after."""
        for key in [(opcode, a, b)] if opcode == "sub" else [(opcode, a, b), (opcode, b, a)]:
            self.learn(self.checked, key, True)
            if result := self.arithmetic.get(key):
                self.learn(self.exact, result, True)
                self.refine(result, EXACT[opcode](self.interval(a), self.interval(b)) or FULL[a.type])

    # Proving inequalities

    def proves_order(self, a: ir.Value, b: ir.Value, *, strict: bool) -> bool:
        """Whether a < b, or a <= b, follows for these integers.

        The search cancels values against sums that are not negative, until intervals settle what is left.
        """
        goals = [(self.difference(b, a, strict), 0)]
        for goal, depth in islice(goals, _PROOF_STEPS):
            terms = [(value, factor) for value, factor in goal.items() if value is not None and factor]
            if goal[None] + sum(factor * self.interval(value)[factor < 0] for value, factor in terms) >= 0:
                return True
            if depth < _PROOF_DEPTH and len(goals) < _PROOF_STEPS:
                goals += [(rest, depth + 1) for value, _ in terms for rest in self.cancelled(goal, value)]
        return False

    def difference(self, b: ir.Value, a: ir.Value, less: int, times: int = 1) -> _Sum:
        """b - times * a - less"""
        total: _Sum = {None: -less}
        self.expand(b, 1, total, _EXPANSION_DEPTH)
        self.expand(a, -times, total, _EXPANSION_DEPTH)
        return {value: factor for value, factor in total.items() if factor or value is None}

    def expand(self, value: ir.Value, factor: int, total: _Sum, depth: int) -> None:
        if isinstance(value, ir.Constant):
            total[None] += factor * int(value.number)
            return
        if value in self.offsets and value not in self.intervals:
            value, offset = self.offsets[value]
            total[None] += factor * offset
        match self.definitions[value] if depth and self.exact.get(value) else None:
            case ir.Op(opcode="add", operands=(a, b)):
                self.expand(a, factor, total, depth - 1)
                self.expand(b, factor, total, depth - 1)
            case ir.Op(opcode="sub", operands=(a, b)) as op:
                if self.interval(value).low > 0:
                    a = self.minuend_if_positive(op) or a
                self.expand(a, factor, total, depth - 1)
                self.expand(b, -factor, total, depth - 1)
            case ir.Op(opcode="mul", operands=(a, ir.Constant(number=number))):
                self.expand(a, factor * int(number), total, depth - 1)
            case ir.Op(opcode="neg", operands=(a,)):
                self.expand(a, -factor, total, depth - 1)
            case _:
                total[value] = total.get(value, 0) + factor

    def minuend_if_positive(self, subtraction: ir.Op) -> ir.Value | None:
        """`stop`, if this is a range's length max(stop, start) - start."""
        greater, start = subtraction.operands
        match self.definitions.get(greater):
            case ir.Op(opcode="max", operands=(a, b)) if start in (a, b):
                return a if b is start else b
        return None

    def cancelled(self, goal: _Sum, value: ir.Value) -> Iterator[_Sum]:
        """Sums without the value, that the goal is no less than."""
        for known in (*self.inequalities.get(value, ()), *self.upper_bounds(value)):
            times, remainder = divmod(goal[value], known[value]) if value in known else (0, 0)
            if times > 0 and remainder == 0:
                yield {term: goal.get(term, 0) - times * known.get(term, 0) for term in goal | known}

    def upper_bounds(self, value: ir.Value) -> list[_Sum]:
        """Sums that the value's own definition keeps from being negative."""
        match self.definitions.get(value):
            case ir.Op(opcode="min", operands=operands):
                return [self.difference(operand, value, 0) for operand in operands]
            case ir.Op(opcode="max", operands=(a, b)) if self.interval(value).low > self.interval(b).high:
                return [self.difference(a, value, 0)]
            case ir.Op(opcode="mod", operands=(_, divisor)) if self.interval(divisor).low > 0:
                return [self.difference(divisor, value, 1)]
            case ir.Op() as op if step := _constant_divisor(op):
                return [self.difference(op.operands[0], value, 0, step)]
        return []


def _constant_divisor(op: ir.Op) -> int | None:
    """The positive constant that the operation divides by, rounding down."""
    match op.opcode, op.operands[-1]:
        case "floordiv", ir.Constant(number=divisor) if divisor > 0:
            return int(divisor)
        case "shr", ir.Constant(number=places) if 0 <= places < op.result.type.bits:
            return 1 << int(places)
    return None
