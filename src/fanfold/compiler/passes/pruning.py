"""Drops the checks, branches and operations whose outcome the ranges decide."""

from __future__ import annotations

from fanfold.compiler import ir
from fanfold.compiler.builder import FALSE, constant
from fanfold.compiler.passes.intervals import deciding_operand
from fanfold.compiler.passes.ranges import Ranges
from fanfold.compiler.passes.rewriter import Rewriter


def prune(block: ir.Block, ranges: Ranges) -> ir.Block:
    return _Pruner(ranges).block(block)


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
        if operands and (deciding := deciding_operand(op.opcode, op.result.type, operands)) is not None:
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
