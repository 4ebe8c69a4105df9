"""Splits a kernel between the host and the chip.

The host computes, once for a run, all that is the same for every record. It also gathers the array
elements whose index is linear in the position, and streams them in with each record.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from fanfold.compiler import ir
from fanfold.compiler.passes.dead_code import remove_dead_code
from fanfold.compiler.passes.demand import WIDE
from fanfold.compiler.passes.rewriter import written_locals
from fanfold.compiler.survey import free_values
from fanfold.compiler.types import Type

# A run never crosses a multiple of 2 ** POSITION_BITS, so the rest of the position is the host's too.
POSITION_BITS = 32
# The host may run a loop that no record would reach, if it is this short.
_HARMLESS_STEPS = 1024


@dataclass(frozen=True)
class Staged:
    chip: ir.Block
    host: tuple[ir.Statement, ...]
    uniform: frozenset[ir.Value]  # what the host knows for a whole run
    linear: tuple[ir.Op, ...]  # the host's operations that move with the position
    streamed: tuple[ir.Load, ...]
    host_locals: frozenset[ir.Local]  # the host fills these, and the chip only reads them
    passed: ir.Value  # whether the host's checks held; if not, every record fails
    high: ir.Value  # the position's bits above POSITION_BITS


def stage(block: ir.Block, arguments: Iterable[ir.Value], position: ir.Value | None) -> Staged:
    arguments, host_locals = tuple(arguments), written_locals(block)
    while True:
        stager = _Stager(arguments, position, host_locals)
        chip = stager.block(block, always=True)
        if not stager.changed_on_chip & host_locals:
            break
        host_locals = host_locals - stager.changed_on_chip
    passed, high = ir.Value(Type.BOOL, "checks_passed"), ir.Value(Type.U32, "position_high")
    host = tuple(stager.host)
    if any(isinstance(statement, ir.Check) for statement in ir.walk(ir.Block(host))):
        chip = replace(chip, statements=(ir.Check(passed, ir.Failure(AssertionError, ())), *chip.statements))
    chip = remove_dead_code(chip)
    uniform = frozenset({*stager.uniform, passed})
    linear, streamed = tuple(stager.linear_ops), tuple(stager.streamed)
    return Staged(chip, host, uniform, linear, streamed, frozenset(host_locals), passed, high)


class _Stager:
    def __init__(
        self, arguments: Iterable[ir.Value], position: ir.Value | None, locals: set[ir.Local]
    ) -> None:
        self.uniform = set(arguments)
        self.positions = {position} if position else set()  # the position, signed or not
        self.linear = set(self.positions)
        self.host_locals = locals
        self.host: list[ir.Statement] = []
        self.linear_ops: list[ir.Op] = []
        self.streamed: list[ir.Load] = []
        self.read_on_chip: set[ir.Buffer] = set()
        self.changed_on_chip: set[ir.Local] = set()

    def is_uniform(self, value: ir.Value) -> bool:
        return value in self.uniform or isinstance(value, ir.Constant | ir.Undefined)

    def block(self, block: ir.Block, always: bool = False) -> ir.Block:
        """`always` says that every record runs it, once."""
        kept = []
        for statement in block.statements:
            if self.is_for_host(statement, always):
                self.host.append(statement)
                self.uniform.update(ir.results_of(statement))
            elif isinstance(statement, ir.Load) and self.is_streamed(statement):
                self.streamed.append(statement)
            else:
                kept.append(self.on_chip(statement))
        return ir.Block(tuple(kept), block.outputs)

    def is_streamed(self, load: ir.Load) -> bool:
        return isinstance(load.buffer, ir.Array) and load.index in self.linear

    def on_chip(self, statement: ir.Statement) -> ir.Statement:
        match statement:
            case ir.Op(result, opcode, operands) if self.is_linear(statement):
                self.host.append(statement)
                self.linear_ops.append(statement)
                self.linear.add(result)
                if opcode == "convert" and operands[0] in self.positions:
                    self.positions.add(result)
            case ir.Load():
                self.read_on_chip.add(statement.buffer)
            case ir.Store():
                self.changed_on_chip.add(statement.buffer)
            case ir.Check():
                # The host replays a failed record, which gives it the operands.
                return replace(statement, operands=())
            case ir.If():
                return replace(
                    statement, then=self.block(statement.then), otherwise=self.block(statement.otherwise)
                )
            case ir.Loop():
                return replace(statement, body=self.block(statement.body))
        return statement

    def is_linear(self, op: ir.Op) -> bool:
        moving = [operand for operand in op.operands if not self.is_uniform(operand)]
        if op.result.type not in WIDE or not self.linear.issuperset(moving):
            return False
        if op.opcode in ("mul", "shl"):
            return len(moving) == 1 and (op.opcode == "mul" or isinstance(op.operands[1], ir.Constant))
        return op.opcode in ("add", "sub", "neg", "convert")

    def is_for_host(self, statement: ir.Statement, always: bool) -> bool:
        match statement:
            case ir.Op(_, "shr", (value, ir.Constant(number=amount))) if value in self.positions:
                return amount >= POSITION_BITS
        alone = ir.Block((statement,))
        is_suitable = all(self.suits_host(each, always) for each in ir.walk(alone))
        return is_suitable and self.uniform.issuperset(free_values(alone))

    def suits_host(self, statement: ir.Statement, always: bool) -> bool:
        match statement:
            case ir.Op() | ir.If():
                return True
            case ir.Load(buffer=buffer):
                local = ir.local_behind(buffer)
                return local is None or local in self.host_locals
            case ir.Store(buffer=local):
                return always and local in self.host_locals and local not in self.read_on_chip
            case ir.Check():
                return always
            case ir.Loop(count=count):
                return always or (isinstance(count, ir.Constant) and count.number <= _HARMLESS_STEPS)
        return False
