"""Choices between speed and area that depend only on the shape of the IR."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Set

from fanfold.compiler import ir
from fanfold.devices.fpga.pipeline.netlist import Cell, Kind, width_of

# A local array this small travels with its record, so it has no ports to run out of.
_TRAVELLING_ELEMENTS, _TRAVELLING_BITS = 16, 512
_UNROLLED_STATEMENTS = 96
# Roughly, in float32 adders. A rare arm that weighs less costs no more than carrying its operands round.
_RARE_WEIGHT = 6
_WEIGHTS = {"mul": 1, "fma": 2, "div": 3, "sqrt": 2, "floordiv": 3, "mod": 3, "mul_overflows": 2}


def travels(local: ir.Local) -> bool:
    return local.size <= _TRAVELLING_ELEMENTS and local.size * width_of(local) <= _TRAVELLING_BITS


def written_once(block: ir.Block) -> set[ir.Local]:
    """The locals in which only one statement can write each element."""
    indexes: defaultdict[ir.Local, list[object]] = defaultdict(list)
    for store in ir.walk(block):
        if isinstance(store, ir.Store):
            indexes[store.buffer].append(store.index.number if isinstance(store.index, ir.Constant) else None)
    return {local for local, each in indexes.items() if None not in each and len(set(each)) == len(each)}


def weight(block: ir.Block) -> int:
    total = 0
    for op in ir.walk(block):
        if isinstance(op, ir.Op):
            type = op.operands[0].type
            single = 1 if type.is_float and op.opcode in ("add", "sub") else _WEIGHTS.get(op.opcode, 0)
            total += single * (3 if type.is_float and type.bits == 64 else 1)
    return total


def needs_ports(block: ir.Block) -> bool:
    for statement in ir.walk(block):
        match statement:
            case ir.Load(buffer=ir.Local() as local) | ir.Store(buffer=local) if travels(local):
                pass
            case ir.Load() | ir.Store() | ir.Emit():
                return True
    return False


def takes_its_own_passes(branch: ir.If) -> bool:
    """Whether the few records that take it should go round, so that it can borrow the others' operators."""
    return branch.rare and weight(branch.then) >= _RARE_WEIGHT


def starts_a_pass(loop: ir.Loop, used: Set[object]) -> bool:
    """Whether its first step waits for the next pass, given what this one has used.

    A `while` loop is often short, so it does only if it would lack ports. A counted one starts afresh, which
    lets it share units with what comes before, and keeps the ring short.
    """
    if loop.count:
        return bool(used)
    has_only_operators = all(isinstance(each, Cell) and each.kind is Kind.OPERATOR for each in used)
    return not has_only_operators and needs_ports(loop.body)


def is_worth_unrolling(loop: ir.Loop) -> bool:
    """Whether a copy of the body for each step is about as small as the means to go round."""
    if not isinstance(loop.count, ir.Constant) or weight(loop.body) or needs_ports(loop.body):
        return False
    statements = list(ir.walk(loop.body))
    is_flat = not any(isinstance(statement, ir.Loop) for statement in statements)
    return is_flat and loop.count.number * max(len(statements), 1) <= _UNROLLED_STATEMENTS


def may_flood(block: ir.Block) -> bool:
    """Whether one record can give several rows to an accumulator that may have no room."""
    rows: Counter[ir.Accumulator] = Counter()
    for statement in ir.walk(block):
        match statement:
            case ir.Emit(accumulator):
                rows[accumulator] += 1
            case ir.Loop(body=body):
                rows.update(each.accumulator for each in ir.walk(body) if isinstance(each, ir.Emit))
    queued = (
        each for each in rows if isinstance(each, ir.Append) or (isinstance(each, ir.Fold) and each.keys)
    )
    return any(rows[accumulator] > 1 for accumulator in queued)
