"""An order of operations that keeps few values alive at once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Set

from fanfold.compiler import ir, survey

_FEW_ALIVE = 6  # values, of several registers each


def in_order_of_need(block: ir.Block, varying: Set[ir.Value]) -> list[ir.Statement]:
    """An operation is put off until it is needed, or until it would be the last to read some value.

    One with several readers keeps its place while there are registers to spare, as chains of work then
    overlap. Array expressions arrive breadth first, with every element's partial result alive at once.
    """
    unread = Counter((*survey.reads(block.statements), *block.outputs))
    ordered: list[ir.Statement] = []
    waiting: dict[ir.Value, ir.Op] = {}
    readers: defaultdict[ir.Value, list[ir.Op]] = defaultdict(list)
    alive: set[ir.Value] = set()

    def frees_a_value(op: ir.Op) -> bool:
        is_ready = op.result in waiting and waiting.keys().isdisjoint(op.operands)
        return is_ready and any(each in alive and unread[each] == 1 for each in op.operands)

    def place(root: ir.Op) -> None:
        pending = [root]
        while pending:
            op = pending[-1]
            needed = next((value for value in op.operands if value in waiting), None)
            if needed is not None:
                pending.append(waiting[needed])
            elif waiting.pop(pending.pop().result, None):
                ordered.append(op)
                unread.subtract(op.operands)
                alive.difference_update([each for each in op.operands if not unread[each]])
                if op.result in varying:
                    alive.add(op.result)
                near = (op.result, *(each for each in op.operands if each in alive and unread[each] == 1))
                pending += [reader for each in near for reader in readers[each] if frees_a_value(reader)]

    def place_all() -> None:
        for op in [op for value, op in waiting.items() if value not in readers]:
            place(op)
        readers.clear()

    for statement in block.statements:
        if isinstance(statement, ir.Op):
            waiting[statement.result] = statement
            for operand in statement.operands:
                readers[operand].append(statement)
            if unread[statement.result] > 1 and len(alive) < _FEW_ALIVE:
                place(statement)
            continue
        if not isinstance(statement, ir.Load):
            place_all()
        elif statement.index in waiting:
            place(waiting[statement.index])
        ordered.append(statement)
        unread.subtract(read := list(survey.reads([statement])))
        alive.difference_update([each for each in read if not unread[each]])
    place_all()
    return ordered
