"""Runs both arms of a cheap branch and selects the results, which spares lanes a test and a jump."""

from __future__ import annotations

import math
from collections.abc import Set
from dataclasses import replace

from fanfold.compiler import ir
from fanfold.compiler.passes.rewriter import Rewriter

# How much both arms together may cost. Lanes that disagree run both arms anyway.
_VARYING_BUDGET = 32
_UNIFORM_BUDGET = 4
_COSTS = {"div": 6, "sqrt": 6, "floordiv": 20, "mod": 20, "mul_overflows": 8}  # anything else costs 1


def convert_ifs(block: ir.Block, varying: Set[ir.Value]) -> ir.Block:
    return _Converter(varying).block(block)


def _cost(block: ir.Block) -> float:
    cost = 0
    for statement in block.statements:
        if isinstance(statement, ir.Op):
            cost += _COSTS.get(statement.opcode, 1)
        elif isinstance(statement, ir.Check):
            cost += 2
        else:
            return math.inf
    return cost


class _Converter(Rewriter):
    def __init__(self, varying: Set[ir.Value]) -> None:
        super().__init__()
        self.varying = varying

    def visit_if(self, branch: ir.If) -> None:
        condition = self.value(branch.condition)
        then, otherwise = self.block(branch.then), self.block(branch.otherwise)
        budget = _VARYING_BUDGET if branch.condition in self.varying else _UNIFORM_BUDGET
        if branch.rare or _cost(then) + _cost(otherwise) > budget:
            self.append(replace(branch, condition=condition, then=then, otherwise=otherwise))
            return
        self.location = branch.location
        self.speculate(then, condition, True)
        self.speculate(otherwise, condition, False)
        for result, a, b in zip(branch.results, then.outputs, otherwise.outputs, strict=True):
            if isinstance(a, ir.Undefined) or isinstance(b, ir.Undefined):
                self.replacements[result] = b if isinstance(a, ir.Undefined) else a
            else:
                self.append(ir.Op(result, "select", (condition, a, b), branch.location))

    def speculate(self, arm: ir.Block, condition: ir.Value, taken_if: bool) -> None:
        for statement in arm.statements:
            if isinstance(statement, ir.Check):
                skipped = self.op("not", condition) if taken_if else condition
                statement = replace(statement, condition=self.op("or", skipped, statement.condition))
            self.append(statement)
