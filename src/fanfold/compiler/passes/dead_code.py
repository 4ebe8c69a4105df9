"""Removes what cannot affect an emission, an error, or whether a record ends."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress

from fanfold.compiler import ir


def remove_dead_code(block: ir.Block) -> ir.Block:
    graph = _Needs()
    graph.add_block(block, None)
    live = reachable([*graph.roots, *block.outputs], graph.needs)
    return _sweep(block, live, [True] * len(block.outputs))


def reachable(roots: Iterable[object], edges: dict[object, Sequence[object]]) -> set[object]:
    found: set[object] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += edges.get(node, ())
    return found


class _Needs:
    """What each value, statement and local needs if it is itself needed."""

    def __init__(self) -> None:
        self.needs: dict[object, Sequence[object]] = {}
        self.roots: list[object] = []
        self.stores: defaultdict[ir.Local, list[ir.Store]] = defaultdict(list)

    def add_block(self, block: ir.Block, parent: ir.Statement | None) -> None:
        needs = self.needs
        for statement in block.statements:
            match statement:
                case ir.Op():
                    needs[statement.result] = statement.operands
                case ir.Load():
                    needs[statement.result] = statement.index, ir.local_behind(statement.buffer)
                case ir.Store():
                    needs[statement] = statement.index, statement.value, parent
                    needs[statement.buffer] = self.stores[statement.buffer]
                    self.stores[statement.buffer].append(statement)
                case ir.If():
                    self.add_if(statement, parent)
                case ir.Loop():
                    self.add_loop(statement, parent)
                case _:
                    needs[statement] = *ir.operands_of(statement), parent
                    self.roots.append(statement)
                    if isinstance(statement, ir.Spread):
                        self.add_block(statement.body, statement)

    def add_if(self, branch: ir.If, parent: ir.Statement | None) -> None:
        self.needs[branch] = branch.condition, parent
        for result, *outputs in zip(
            branch.results, branch.then.outputs, branch.otherwise.outputs, strict=True
        ):
            self.needs[result] = branch, *outputs
        self.add_block(branch.then, branch)
        self.add_block(branch.otherwise, branch)

    def add_loop(self, loop: ir.Loop, parent: ir.Statement | None) -> None:
        again, *outputs = loop.body.outputs
        self.needs[loop] = loop.count, again, parent
        if loop.count is None:
            self.roots.append(loop)
        for carried, result, *sources in zip(loop.carried, loop.results, loop.initial, outputs, strict=True):
            self.needs[carried] = loop, *sources
            self.needs[result] = (carried,)
        self.add_block(loop.body, loop)


def _sweep(block: ir.Block, live: set[object], wanted_outputs: list[bool]) -> ir.Block:
    statements: list[ir.Statement] = []
    for statement in block.statements:
        if isinstance(statement, (ir.Op, ir.Load)):
            if statement.result in live:
                statements.append(statement)
        elif statement in live:
            statements.append(_sweep_inside(statement, live))
    return ir.Block(tuple(statements), tuple(compress(block.outputs, wanted_outputs)))


def _sweep_inside(statement: ir.Statement, live: set[object]) -> ir.Statement:
    match statement:
        case ir.If():
            wanted = [result in live for result in statement.results]
            return replace(
                statement,
                results=tuple(compress(statement.results, wanted)),
                then=_sweep(statement.then, live, wanted),
                otherwise=_sweep(statement.otherwise, live, wanted),
            )
        case ir.Loop():
            wanted = [carried in live for carried in statement.carried]
            return replace(
                statement,
                results=tuple(compress(statement.results, wanted)),
                carried=tuple(compress(statement.carried, wanted)),
                initial=tuple(compress(statement.initial, wanted)),
                body=_sweep(statement.body, live, [True, *wanted]),
            )
        case ir.Spread():
            return replace(statement, body=_sweep(statement.body, live, []))
    return statement
