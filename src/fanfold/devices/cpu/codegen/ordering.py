"""An order of operations that keeps few values alive at once."""

from __future__ import annotations

from collections import Counter

from fanfold.compiler import ir, survey


def in_order_of_need(block: ir.Block) -> list[ir.Statement]:
    """An operation that only one later operation reads is put off until that one.

    Array expressions arrive breadth first, with every element's partial result alive at once.
    """
    uses = Counter((*survey.reads(block.statements), *block.outputs))
    ordered: list[ir.Statement] = []
    waiting: dict[ir.Value, ir.Op] = {}

    def place(op: ir.Op) -> None:
        pending = [op]
        while pending:
            needed = next((value for value in pending[-1].operands if value in waiting), None)
            if needed is None:
                ordered.append(pending.pop())
            else:
                pending.append(waiting.pop(needed))

    def place_all() -> None:
        read = {operand for op in waiting.values() for operand in op.operands}
        for root in [value for value in waiting if value not in read]:
            place(waiting.pop(root))

    for statement in block.statements:
        if not isinstance(statement, ir.Op):
            if not isinstance(statement, ir.Load) or statement.index in waiting:
                place_all()
            ordered.append(statement)
        elif uses[statement.result] == 1:
            waiting[statement.result] = statement
        else:
            place(statement)
    place_all()
    return ordered
