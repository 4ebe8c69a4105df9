"""Chooses the 64-bit integers that 32 bits can stand for: they fit, or nothing reads their high bits."""

from __future__ import annotations

from collections.abc import Sequence, Set

from fanfold.compiler import ir
from fanfold.compiler.passes.dead_code import reachable
from fanfold.compiler.passes.intervals import Interval
from fanfold.compiler.passes.ranges import Ranges
from fanfold.compiler.types import Type

WIDE = (Type.I64, Type.U64)
# The low bits of these operations' results depend only on the low bits of their operands.
_MODULAR = frozenset({"add", "sub", "mul", "neg", "and", "or", "xor", "not", "select"})
_LINEAR = frozenset({"add", "sub", "neg", "mul", "shl", "convert", "wrap_index"})
# How ff.product takes a position apart. A device can lay lanes along the remainder.
_SPLITTING = frozenset({"floordiv", "mod", "shr", "and"})


def fitting_type(*intervals: Interval) -> Type | None:
    for type in Type.I32, Type.U32:
        if all(interval.within(type) for interval in intervals):
            return type
    return None


def has_short_index(buffer: ir.Buffer) -> bool:
    """Whether every index that is in bounds fits an i32."""
    if not isinstance(buffer, ir.Local | ir.Table):
        return False
    return (buffer.size if isinstance(buffer, ir.Local) else buffer.data.size) <= Type.I32.high


def has_short_key(accumulator: ir.Accumulator) -> bool:
    return accumulator.keys is not None and accumulator.keys <= Type.I32.high


def linear_addresses(block: ir.Block, counters: Set[ir.Value], varying: Set[ir.Value]) -> set[object]:
    """The values by which a device can tell that lanes read neighbouring elements of an array.

    `counters` go up by one from lane to lane. Wrapping at 32 bits would hide that from the device.
    """
    sources: dict[object, Sequence[object]] = dict.fromkeys(counters, ())
    parts = set(counters)  # counters, and their quotients and remainders
    roots: list[object] = []
    for statement in ir.walk(block):
        if isinstance(statement, ir.Load) and not isinstance(statement.buffer, ir.Local | ir.Table):
            roots.append(statement.index)
        if not isinstance(statement, ir.Op) or sources.keys().isdisjoint(statement.operands):
            continue
        moving = [operand for operand in statement.operands if operand in varying]
        if statement.result.type not in WIDE or not all(operand in sources for operand in moving):
            continue
        opcode, result = statement.opcode, statement.result
        if (opcode in _SPLITTING or opcode == "convert") and len(moving) == 1 and moving[0] in parts:
            sources[result] = moving
            parts.add(result)
            if opcode in ("floordiv", "mod"):
                roots.append(result)
        elif opcode in _LINEAR and (len(moving) == 1 or opcode in ("add", "sub")):
            sources[result] = moving
    return reachable([root for root in roots if root in sources], sources)


def narrow_types(block: ir.Block, ranges: Ranges, candidates: Set[ir.Value]) -> dict[ir.Value, Type]:
    """For results of modular operations, results of Ifs and carried values: the type to compute them in."""
    demand = _Demand(ranges, candidates)
    demand.add_block(block)
    demanded = reachable([*demand.roots, *block.outputs], demand.sources)
    return demand.fitting | {value: Type.I32 for value in demand.undecided if value not in demanded}


class _Demand:
    """A graph in which the values that are read in full are those reachable from the roots."""

    def __init__(self, ranges: Ranges, candidates: Set[ir.Value]) -> None:
        self.ranges = ranges
        self.candidates = candidates
        self.roots: list[object] = []
        self.sources: dict[object, Sequence[object]] = {}
        self.fitting: dict[ir.Value, Type] = {}
        self.undecided: list[ir.Value] = []

    def add_flow(self, names: tuple[ir.Value, ...], sources: Sequence[ir.Value]) -> None:
        """A value, known by one or two names, whose low bits come from the sources' low bits."""
        value = names[0]
        if value.type not in WIDE or self.candidates.isdisjoint(names):
            self.roots += sources
        elif type := fitting_type(*map(self.ranges.of, names)):
            self.fitting[value] = type
        else:
            self.undecided.append(value)
            self.sources.update(dict.fromkeys(names, (value, *sources)))

    def add_block(self, block: ir.Block) -> None:
        for statement in block.statements:
            match statement:
                case ir.Op():
                    if statement.operands[-1].type in WIDE:
                        self.add_op(statement)
                case ir.Load():
                    if not has_short_index(statement.buffer):
                        self.roots.append(statement.index)
                case ir.Store():
                    self.roots.append(statement.value)
                    if not has_short_index(statement.buffer):
                        self.roots.append(statement.index)
                case ir.Emit() if has_short_key(statement.accumulator):
                    self.roots += statement.values
                case ir.If():
                    outputs = statement.then.outputs, statement.otherwise.outputs
                    for result, *sources in zip(statement.results, *outputs, strict=True):
                        self.add_flow((result,), sources)
                case ir.Loop():
                    self.roots.append(statement.count)
                    names = zip(statement.carried, statement.results, strict=True)
                    for slot, *sources in zip(
                        names, statement.initial, statement.body.outputs[1:], strict=True
                    ):
                        self.add_flow(slot, sources)
                case _:
                    self.roots += ir.operands_of(statement)
            if not isinstance(statement, ir.Op):
                for inner in ir.blocks_of(statement):
                    self.add_block(inner)

    def add_op(self, op: ir.Op) -> None:
        known = self.ranges.operands.get(op.result)
        if op.opcode in _MODULAR or (op.opcode == "shl" and known and known[1].within(Interval(0, 31))):
            self.add_flow((op.result,), op.operands)
        elif op.opcode == "convert" and op.result.type in WIDE:
            self.sources[op.result] = op.operands
        elif not (op.opcode == "convert" and op.result.type.is_integer):
            self.roots += op.operands
