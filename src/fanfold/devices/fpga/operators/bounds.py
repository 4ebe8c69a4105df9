"""Turns the library's `intrinsics.bounded` into a clamp, which costs less than the range it rules out."""

from __future__ import annotations

from dataclasses import replace

from fanfold.compiler import ir
from fanfold.compiler.passes.rewriter import Rewriter, rewritten


def enforce_bounds(kernel: ir.Kernel) -> ir.Kernel:
    """For a kernel as the front end left it: the passes drop a choice of an undefined value."""
    return rewritten(kernel, _Clamping)


class _Clamping(Rewriter):
    def visit_op(self, op: ir.Op) -> None:
        self.definitions[op.result] = op
        if op.opcode == "select" and isinstance(op.operands[1], ir.Undefined):
            condition, _, value = op.operands
            test = self.definitions.get(condition)
            if test is not None and test.opcode == "lt" and value in test.operands:
                # Any value may stand for the undefined one, so the limit does.
                op = replace(op, operands=(condition, test.operands[test.operands[0] is value], value))
        self.statements.append(op)
