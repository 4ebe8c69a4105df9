"""Loops whose steps can run side by side: those that fill an array or emit one, an element a step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Set

from fanfold.compiler import ir
from fanfold.compiler.passes.uniformity import varying_values

_FEWEST_STEPS = 16
_GUESSED_STEPS = 64  # of a loop whose count is not known


def loops_to_share(kernel: ir.Kernel) -> frozenset[ir.Loop]:
    """Its independent loops, if they are most of a record's work and each record has data of its own there.

    Lanes that each held a record would have to gather that data, or scatter it.
    """
    if not (loops := frozenset(_independent_loops(kernel.body, kernel))):
        return loops
    own, scattered = varying_values(kernel.body, {kernel.position}), set()
    for loop in loops:
        stepping = varying_values(loop.body, {loop.index})
        for each in ir.walk(loop.body):
            walks = isinstance(each, ir.Load) and isinstance(each.buffer, ir.Array) and each.index in stepping
            if isinstance(each, ir.Emit) or (isinstance(each, ir.Load) and walks and each.index in own):
                scattered.add(loop)
    # A record that is alone in its gang runs all else in one lane.
    is_most = _work(kernel.body, loops) * 8 <= _work(kernel.body, set())
    return (
        loops
        if is_most and _work(kernel.body, scattered) * 4 <= 3 * _work(kernel.body, set())
        else frozenset()
    )


def _work(block: ir.Block, left_out: Set[ir.Statement]) -> int:
    total = 0
    for each in block.statements:
        if each not in left_out:
            steps = 1
            if isinstance(each, ir.Loop | ir.Spread):
                steps = int(each.count.number) if isinstance(each.count, ir.Constant) else _GUESSED_STEPS
            total += steps * (1 + sum(_work(inner, left_out) for inner in ir.blocks_of(each)))
    return total


def _independent_loops(block: ir.Block, kernel: ir.Kernel) -> list[ir.Loop]:
    found = []
    for each in block.statements:
        if isinstance(each, ir.Loop) and _is_independent(each, kernel):
            found.append(each)
        elif not isinstance(each, ir.Spread):
            found += [loop for inner in ir.blocks_of(each) for loop in _independent_loops(inner, kernel)]
    return found


def _is_independent(loop: ir.Loop, kernel: ir.Kernel) -> bool:
    again = loop.body.outputs[0]
    if loop.carried or not (isinstance(again, ir.Constant) and again.number):
        return False
    if not isinstance(loop.count, ir.Constant) or loop.count.number < _FEWEST_STEPS:
        return False
    distinct, touched = _distinct(loop), Counter[object]()
    written: set[object] = set()
    for each in ir.walk(loop.body):
        match each:
            case ir.Store(local, index) if each in loop.body.statements and index in distinct:
                written.add(local)
                touched[local] += 1
            case ir.Emit(ir.Append(texts=()) as rows) if each in loop.body.statements and not kernel.owners:
                written.add(rows)
                touched[rows] += 1
            case ir.Load(_, ir.Array() | ir.Table() | ir.Local() as buffer):
                touched[buffer] += 1
            case (
                ir.Store()
                | ir.Emit()
                | ir.Load()
                | ir.Intern()
                | ir.Call()
                | ir.Spread()
                | ir.Loop(count=None)
            ):
                return False
    return all(touched[each] == 1 for each in written)


def _distinct(loop: ir.Loop) -> set[ir.Value]:
    """The index, and what is a fixed way from it. These differ at every step."""
    distinct, stepping = {loop.index}, varying_values(loop.body, {loop.index})
    for each in loop.body.statements:
        if isinstance(each, ir.Op) and each.result.type.is_integer and each.result.type.bits >= 32:
            moving = [operand for operand in each.operands if operand in stepping]
            if each.opcode in ("add", "sub", "convert") and len(moving) == 1 and moving[0] in distinct:
                distinct.add(each.result)
    return distinct
