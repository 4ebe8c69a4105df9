"""Moves work out of the loops in which it does not change.

The device's loop over positions counts as one: operations on arguments alone go to the top of the kernel.
Nothing leaves a rare arm.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Set
from dataclasses import field, replace

from fanfold.compiler import ir
from fanfold.compiler.builder import constant
from fanfold.compiler.passes.rewriter import always_runs, written_locals
from fanfold.compiler.types import Type
from fanfold.structs import dataclass


class _Kind(enum.Enum):
    ARM = enum.auto()
    RARE_ARM = enum.auto()
    LOOP = enum.auto()
    SPREAD = enum.auto()  # and the kernel's body: only operations leave these


@dataclass
class _Frame:
    """A block under construction."""

    kind: _Kind
    written: Set[ir.Local] = frozenset()
    statements: list[ir.Statement] = field(default_factory=list)
    # Whether control gets from the start to here whatever happens, with no check on the way.
    straight: bool = True


def hoist(block: ir.Block, parameters: Iterable[ir.Value]) -> ir.Block:
    """`parameters` are the values that change from one run of the block to the next."""
    hoister = _Hoister()
    body = hoister.block(block, _Frame(_Kind.SPREAD), parameters)
    return ir.Block((*hoister.frames[0].statements, *body.statements), body.outputs)


class _Hoister:
    def __init__(self) -> None:
        self.frames = [_Frame(_Kind.ARM)]
        self.depths: dict[ir.Value, int] = {}  # the frame of each value's definition, if not the first

    def block(self, block: ir.Block, frame: _Frame, parameters: Iterable[ir.Value] = ()) -> ir.Block:
        self.depths.update(dict.fromkeys(parameters, len(self.frames)))
        self.frames.append(frame)
        destinations = self.destinations()
        depths = self.depths
        for statement in block.statements:
            if isinstance(statement, ir.Op):
                depth = destinations[max([depths.get(operand, 0) for operand in statement.operands])]
                self.frames[depth].statements.append(statement)
                depths[statement.result] = depth
            else:
                self.statement(statement)
        self.frames.pop()
        if not frame.straight:
            self.frames[-1].straight = False
        return ir.Block(tuple(frame.statements), block.outputs)

    def destinations(self) -> list[int]:
        """By its deepest operand's depth, where an operation goes: just outside the loops it can leave."""
        best = len(self.frames) - 1
        destinations = [best]
        blocked = False
        for depth in range(best, 0, -1):
            kind = self.frames[depth].kind
            blocked |= kind is _Kind.RARE_ARM
            if kind in (_Kind.LOOP, _Kind.SPREAD) and not blocked:
                best = depth - 1
            destinations.append(best)
        return destinations[::-1]

    def statement(self, statement: ir.Statement) -> None:
        depth = len(self.frames) - 1
        match statement:
            case ir.Load() | ir.Check():
                while self.can_leave(statement, depth):
                    depth -= 1
                if isinstance(statement, ir.Check):
                    self.frames[depth].straight = False
            case ir.If():
                then = self.block(statement.then, _Frame(_Kind.RARE_ARM if statement.rare else _Kind.ARM))
                statement = replace(
                    statement, then=then, otherwise=self.block(statement.otherwise, _Frame(_Kind.ARM))
                )
            case ir.Loop():
                statement = self.loop(statement) if always_runs(statement) else self.guarded_loop(statement)
            case ir.Spread():
                body = self.block(statement.body, _Frame(_Kind.SPREAD), [statement.index])
                statement = replace(statement, body=body)
        self.frames[depth].statements.append(statement)
        self.depths.update(dict.fromkeys(ir.results_of(statement), depth))

    def can_leave(self, statement: ir.Load | ir.Check, depth: int) -> bool:
        """Whether every step of the loop does this alike, before anything else can fail."""
        frame = self.frames[depth]
        if frame.kind is not _Kind.LOOP or not frame.straight:
            return False
        if isinstance(statement, ir.Load) and ir.local_behind(statement.buffer) in frame.written:
            return False
        return all(self.depths.get(operand, 0) < depth for operand in ir.operands_of(statement))

    def loop(self, loop: ir.Loop) -> ir.Loop:
        frame = _Frame(_Kind.LOOP, written_locals(loop.body))
        body = self.block(loop.body, frame, (loop.index, *loop.carried))
        if loop.count is None:
            self.frames[-1].straight = False  # it may never end
        return replace(loop, body=body)

    def guarded_loop(self, loop: ir.Loop) -> ir.Loop | ir.If:
        """Loads and checks leave a loop that may not run only under a test that it does."""
        assert loop.count is not None
        guard = _Frame(_Kind.ARM)
        self.frames.append(guard)
        loop = self.loop(loop)
        self.frames.pop()
        outer, depth = self.frames[-1], len(self.frames) - 1
        outer.straight &= guard.straight
        if all(isinstance(statement, ir.Op) for statement in guard.statements):
            outer.statements += guard.statements
            self.depths.update((ir.results_of(statement)[0], depth) for statement in guard.statements)
            return loop
        runs = ir.Value(Type.BOOL)
        assert loop.count is not None
        outer.statements.append(ir.Op(runs, "lt", (constant(loop.count.type, 0), loop.count), loop.location))
        results = tuple(ir.Value(result.type, result.name) for result in loop.results)
        then = ir.Block((*guard.statements, replace(loop, results=results)), results)
        return ir.If(loop.results, runs, then, ir.Block((), loop.initial), False, loop.location)
