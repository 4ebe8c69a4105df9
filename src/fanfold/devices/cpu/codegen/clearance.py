"""Checks on lines, and the lines of loads, worked out once for many gangs rather than in each."""

from __future__ import annotations

from collections.abc import Mapping

from fanfold.compiler import ir
from fanfold.devices.cpu.codegen.gang import Gang
from fanfold.devices.cpu.codegen.lines import Line, derive
from fanfold.devices.cpu.codegen.words import Word

# So that a small stride times a lane's number cannot overflow.
FURTHEST = 1 << 20


def is_worth_foreseeing(body: ir.Block, position: ir.Value) -> bool:
    """Whether a check depends on the position, and on nothing that a record loads."""
    stepping = {position}
    unknown: set[ir.Value] = set()
    for each in body.statements:
        if isinstance(each, ir.Check) and each.condition in stepping:
            return True
        if not isinstance(each, ir.Op) or each.result.type.is_float or not unknown.isdisjoint(each.operands):
            unknown.update(ir.results_of(each))
        elif not stepping.isdisjoint(each.operands):
            stepping.add(each.result)
    return False


def foresee(gang: Gang, body: ir.Block, count: Word) -> tuple[Word, dict[ir.Value, Line]]:
    """Whether the lines hold and the checks pass for so many records from this gang's first, and those lines.

    They are those of the conditions and indexes of the body's own statements. The gang is used up.
    """
    known: dict[ir.Value, Line] = {}
    found: dict[ir.Value, Line] = {}
    clear = gang.code.constant("i1", True)

    def line_of(value: ir.Value) -> Line | None:
        is_given = isinstance(value, ir.Constant) or value in gang.words or value in gang.routine.arguments
        return gang.line(value) if is_given else known.get(value)

    for each in body.statements:
        match each:
            case ir.Op(result, opcode, operands) if not result.type.is_float and result not in gang.preset:
                lines = [line for operand in operands if (line := line_of(operand)) is not None]
                if len(lines) == len(operands):
                    if line := derive(opcode, operands[-1].type, result.type, lines, count - 1):
                        known[result] = line
            case ir.Check(condition) if condition in known:
                clear &= known[condition].holds & known[condition].base
                found[condition] = Line.of(clear.like(True))
            case ir.Load(index=index) if index in known:
                clear &= known[index].holds
                found[index] = known[index]
    return clear, found


def moved_on(found: Mapping[ir.Value, Line], records: Word) -> dict[ir.Value, Line]:
    """What was foreseen, for the gang that starts so many records later."""
    true = records.code.constant("i1", True)
    return {
        value: Line(line.base if line.is_flat else line.at(records), line.stride, true)
        for value, line in found.items()
    }
