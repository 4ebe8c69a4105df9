"""Which values are the same in all lanes, when lanes run a block in lockstep.

A value is uniform if it is equal in all the lanes that are active where it is defined, leaving out lanes
in which it is undefined. So a loop's index is uniform even if lanes leave the loop at different times.
"""

from __future__ import annotations

from collections.abc import Set

from fanfold.compiler import ir


def varying_values(
    block: ir.Block, seeds: Set[ir.Value], uniform: Set[ir.Value] = frozenset()
) -> set[ir.Value]:
    """The seeds, and the block's values that may differ between lanes.

    `uniform` are values that the caller knows to be the same in all lanes despite their operands.
    A Spread is taken for a loop, unless its index is among the seeds.
    """
    varying = set(seeds)
    _mark_block(block, varying, uniform)
    return varying


def is_divergent(loop: ir.Loop, varying: Set[ir.Value]) -> bool:
    """Whether lanes may leave the loop at different times."""
    return loop.count in varying or loop.body.outputs[0] in varying


def _mark_block(block: ir.Block, varying: set[ir.Value], uniform: Set[ir.Value]) -> None:
    for statement in block.statements:
        match statement:
            case ir.Op():
                if not varying.isdisjoint(statement.operands) and statement.result not in uniform:
                    varying.add(statement.result)
            case ir.Load():
                differs = statement.index in varying or ir.local_behind(statement.buffer) is not None
                if differs and statement.result not in uniform:
                    varying.add(statement.result)
            case ir.Intern():
                varying.add(statement.result)
            case ir.Call():
                if not varying.isdisjoint(statement.operands):
                    varying.update(statement.results)
            case ir.If():
                _mark_if(statement, varying, uniform)
            case ir.Loop():
                _mark_loop(statement, varying, uniform)
            case ir.Spread():
                _mark_block(statement.body, varying, uniform)


def _mark_if(branch: ir.If, varying: set[ir.Value], uniform: Set[ir.Value]) -> None:
    _mark_block(branch.then, varying, uniform)
    _mark_block(branch.otherwise, varying, uniform)
    divergent = branch.condition in varying
    for result, a, b in zip(branch.results, branch.then.outputs, branch.otherwise.outputs, strict=True):
        chooses = a is not b and not isinstance(a, ir.Undefined) and not isinstance(b, ir.Undefined)
        if (a in varying or b in varying or (divergent and chooses)) and result not in uniform:
            varying.add(result)


def _mark_loop(loop: ir.Loop, varying: set[ir.Value], uniform: Set[ir.Value]) -> None:
    def mark(targets: tuple[ir.Value, ...], sources: tuple[ir.Value, ...]) -> bool:
        pairs = zip(targets, sources, strict=True)
        new = {target for target, source in pairs if source in varying} - varying - uniform
        varying.update(new)
        return bool(new)

    outputs = loop.body.outputs[1:]
    mark(loop.carried, loop.initial)
    _mark_block(loop.body, varying, uniform)
    while mark(loop.carried, outputs):
        _mark_block(loop.body, varying, uniform)
    if is_divergent(loop, varying):
        varying.update(result for result in loop.results if result not in uniform)
    else:
        mark(loop.results, loop.initial)
        mark(loop.results, outputs)
