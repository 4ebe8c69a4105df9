"""Where a gang spends its time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Set

from fanfold.compiler import ir
from fanfold.compiler.types import Type


def hot_statements(block: ir.Block) -> Iterator[ir.Statement]:
    """Those that become the gang's own vector code."""
    for statement in block.statements:
        yield statement
        if isinstance(statement, ir.If) and statement.rare:
            yield from hot_statements(statement.otherwise)
        elif not isinstance(statement, ir.Spread):
            for inner in ir.blocks_of(statement):
                yield from hot_statements(inner)


def usual_bits(block: ir.Block, varying: Set[ir.Value]) -> int:
    """How wide the values are that the gang spends most time on."""
    counts: Counter[int] = Counter()
    _count_bits(block, varying, 1, counts)
    return max(counts, key=lambda bits: counts[bits], default=32)


def _count_bits(block: ir.Block, varying: Set[ir.Value], weight: int, counts: Counter[int]) -> None:
    for statement in block.statements:
        match statement:
            case ir.Op(result=result) | ir.Load(result=result) if result in varying:
                if result.type is not Type.BOOL:
                    # Wide integers are mostly indexes, which stay scalar.
                    counts[result.type.bits] += weight * (1 if result.type in (Type.I64, Type.U64) else 4)
            case ir.If():
                for arm in (statement.otherwise,) if statement.rare else ir.blocks_of(statement):
                    _count_bits(arm, varying, weight, counts)
            case ir.Loop():
                _count_bits(statement.body, varying, weight * 16, counts)
