"""Questions about blocks of IR that steer the code written for them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from fanfold.compiler import ir

UNBOUNDED = 1 << 40


def reads(statements: Iterable[ir.Statement]) -> Iterator[ir.Value]:
    for statement in statements:
        yield from ir.operands_of(statement)
        for block in ir.blocks_of(statement):
            yield from reads(block.statements)
            yield from block.outputs


def bodies_of(kernel: ir.Kernel) -> list[ir.Block]:
    """Its body, and those of its folds."""
    return [kernel.body, *(each.body for each in kernel.accumulators if isinstance(each, ir.Fold))]


def free_values(block: ir.Block) -> list[ir.Value]:
    """What the block reads but does not define, in order."""
    defined: set[ir.Value] = set()
    for statement in ir.walk(block):
        defined.update(ir.results_of(statement))
        if isinstance(statement, ir.Loop):
            defined.update(statement.carried)
        if isinstance(statement, ir.Loop | ir.Spread):
            defined.add(statement.index)
    read = dict.fromkeys((*reads(block.statements), *block.outputs))
    return [
        value for value in read if value not in defined and not isinstance(value, ir.Constant | ir.Undefined)
    ]


def work(statements: Iterable[ir.Statement]) -> int:
    """About how many statements a record may run: UNBOUNDED if that is not known while compiling."""
    total = 0
    for statement in statements:
        steps = UNBOUNDED if isinstance(statement, ir.Call) else 1
        if isinstance(statement, ir.Loop | ir.Spread):
            steps = (
                max(int(statement.count.number), 0) if isinstance(statement.count, ir.Constant) else UNBOUNDED
            )
        total += steps * (1 + sum(work(block.statements) for block in ir.blocks_of(statement)))
    return min(total, UNBOUNDED)


def locals_of(block: ir.Block) -> list[ir.Local]:
    """The locals that belong to the block's own lanes: all but those that a Spread in it writes."""
    found: dict[ir.Local, None] = {}
    private: set[ir.Local] = set()
    for statement in ir.walk(block):
        if isinstance(statement, ir.Load | ir.Store) and (local := ir.local_behind(statement.buffer)):
            found[local] = None
        elif isinstance(statement, ir.Spread):
            found.update(dict.fromkeys(statement.totals))
            private |= written_locals(statement.body)
    return [local for local in found if local not in private]


def written_locals(block: ir.Block) -> set[ir.Local]:
    written: set[ir.Local] = set()
    for statement in ir.walk(block):
        if isinstance(statement, ir.Store):
            written.add(statement.buffer)
        elif isinstance(statement, ir.Spread):
            written.update(statement.totals)
    return written
