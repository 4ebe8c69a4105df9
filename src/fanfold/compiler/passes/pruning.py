"""Drops the checks, branches and operations whose outcome the ranges decide."""

from __future__ import annotations

from fanfold.compiler import ir
from fanfold.compiler.builder import FALSE, constant
from fanfold.compiler.passes.intervals import Interval
from fanfold.compiler.passes.ranges import Ranges
from fanfold.compiler.passes.rewriter import Rewriter


def prune(block: ir.Block, ranges: Ranges) -> ir.Block:
    return _Pruner(ranges).block(block)


def _deciding_operand(op: ir.Op, operands: tuple[Interval, ...]) -> int | None:
    """Which operand the result always is, if any."""
    a, b = operands[0], operands[-1]
    match op.opcode:
        case "select" if a.low == a.high:
            return 1 if a.low else 2
        case "wrap_index" | "abs" if a.low >= 0 and op.result.type.is_integer:
            return 0
        case "mod" if a.low >= 0 and a.high < b.low:
            return 0
        case "min" | "max" if a.high <= b.low or b.high <= a.low:
            return 0 if (a.high <= b.low) == (op.opcode == "min") else 1
    return None


class _Pruner(Rewriter):
    def __init__(self, ranges: Ranges) -> None:
        super().__init__()
        self.ranges = ranges

    def replace_if_constant(self, value: ir.Value) -> bool:
        low, high, _ = self.ranges.of(value)
        if low != high or value.type.is_float:
            return False
        self.replacements[value] = constant(value.type, low)
        return True

    def visit_op(self, op: ir.Op) -> None:
        if self.replace_if_constant(op.result):
            return
        operands = self.ranges.operands.get(op.result)
        if operands and (deciding := _deciding_operand(op, operands)) is not None:
            self.replacements[op.result] = self.value(op.operands[deciding])
        else:
            super().visit_op(op)

    def visit_check(self, check: ir.Check) -> None:
        condition = self.ranges.conditions.get(check)
        if condition is None or condition.low != condition.high:
            super().visit_check(check)
        elif not condition.low:
            self.append(ir.Check(FALSE, check.failure, self.values(check.operands), check.location))

    def visit_if(self, branch: ir.If) -> None:
        condition = self.ranges.conditions.get(branch)
        if condition is not None and condition.low == condition.high:
            self.replace(branch.results, self.inline(branch.then if condition.low else branch.otherwise))
            return
        super().visit_if(branch)
        for result in branch.results:
            self.replace_if_constant(result)

    def visit_loop(self, loop: ir.Loop) -> None:
        for carried in loop.carried:
            self.replace_if_constant(carried)
        super().visit_loop(loop)
        for result in loop.results:
            self.replace_if_constant(result)
