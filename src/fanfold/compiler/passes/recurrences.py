"""Carries a result to a loop's next step, rather than work it out again there.

A `while` loop's test runs at the end of a step, and the next step often starts with the same products.
"""

from __future__ import annotations

from dataclasses import replace

from fanfold.compiler import ir
from fanfold.compiler.passes.rewriter import Rewriter


def carry_recurrences(block: ir.Block) -> ir.Block:
    if not any(isinstance(each, ir.Loop) and each.carried for each in ir.walk(block)):
        return block
    return _Carrier().block(block)


def _key(opcode: str, operands: tuple[ir.Value, ...]) -> object:
    return opcode, *(
        (each.type, repr(each.number)) if isinstance(each, ir.Constant) else each for each in operands
    )


class _Carrier(Rewriter):
    def visit_loop(self, loop: ir.Loop) -> None:
        super().visit_loop(loop)
        rewritten = self.statements.pop()
        assert isinstance(rewritten, ir.Loop)
        self.append(self._carrying(rewritten))

    def _carrying(self, loop: ir.Loop) -> ir.Loop:
        again, *outputs = loop.body.outputs
        first, following = (
            dict(zip(loop.carried, loop.initial, strict=True)),
            dict(zip(loop.carried, outputs, strict=True)),
        )
        inner = {loop.index, *(result for each in loop.body.statements for result in ir.results_of(each))}
        ops = [each for each in loop.body.statements if isinstance(each, ir.Op) and each.result.type.is_float]
        computed = {_key(op.opcode, op.operands): op.result for op in ops}
        carried: list[ir.Op] = []
        for op in ops:
            changing = [each for each in op.operands if each in following or each in inner]
            if not changing or any(
                each not in first or isinstance(first[each], ir.Undefined) for each in changing
            ):
                continue
            later = computed.get(_key(op.opcode, tuple(following.get(each, each) for each in op.operands)))
            if later is not None and later.type is op.result.type:
                initial = (first.get(each, each) for each in op.operands)
                first[op.result], following[op.result] = self.op(op.opcode, *initial, type=later.type), later
                carried.append(op)
        if not carried:
            return loop
        statements = tuple(each for each in loop.body.statements if each not in carried)
        return replace(
            loop,
            results=(*loop.results, *(ir.Value(op.result.type) for op in carried)),
            carried=tuple(first),
            initial=tuple(first.values()),
            body=ir.Block(statements, (again, *following.values())),
        )
