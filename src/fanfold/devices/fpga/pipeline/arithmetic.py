"""Operations that need one of the operators, which statements share where that saves area."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from fanfold.compiler.passes.intervals import Interval
from fanfold.compiler.types import Type
from fanfold.devices.fpga import chip
from fanfold.devices.fpga.operators import Known, Operator, operator_for
from fanfold.devices.fpga.pipeline.netlist import ZERO, Cell, Kind, Word, trimmed, unsigned_bounds
from fanfold.devices.fpga.pipeline.ring import Path
from fanfold.devices.fpga.pipeline.sharing import Units

UnitKind: TypeAlias = tuple[str, Type, Type]  # the opcode, and the types of the operands and the result

# In look-up tables. A smaller operator is not worth its multiplexers.
_WORTH_SHARING = 200
# What the chip has for its cores, and what each needs beside its pipeline.
_ROUTABLE_LUTS, _LANE_LUTS = 66_000, 1_000


@dataclass(frozen=True)
class Request:
    """What an operator is built from."""

    opcode: str
    operands: tuple[Known, ...]
    result: Known
    square: bool
    thrifty: bool = False  # with multipliers

    @property
    def operator(self) -> Operator:
        operator = operator_for(
            self.opcode, self.operands, self.result, square=self.square, thrifty=self.thrifty
        )
        assert operator, f"{self.opcode} has no operator"
        return operator

    @property
    def kind(self) -> UnitKind:
        return self.opcode, self.operands[0].type, self.result.type

    @property
    def is_large(self) -> bool:
        return self.operator.area.cost >= _WORTH_SHARING

    def join(self, other: Request) -> Request:
        operands = tuple(map(Known.join, self.operands, other.operands))
        return Request(self.opcode, operands, self.result.join(other.result), self.square and other.square)


class Arithmetic:
    """`limits` has the most units that there may be of each kind."""

    def __init__(self, units: Units, limits: Mapping[UnitKind, int]) -> None:
        self.units = units
        self.limits = limits
        self.pools: defaultdict[UnitKind, list[Cell]] = defaultdict(list)
        self.is_rare = False  # whether to make do with the units that there are

    def unit(self, path: Path, request: Request, inputs: tuple[Word, ...], width: int) -> Cell | None:
        """One that is free in this pass, or else a new one, if that is allowed."""
        logic, latency = self.units.logic, request.operator.latency
        if request.opcode == "sub":
            (a, b), (a_known, b_known) = inputs, request.operands
            inputs = a, (*b[:-1], logic.negate(b[-1]))
            request = replace(request, opcode="add", operands=(a_known, b_known.negated()), square=False)
        pool = self.pools[request.kind]
        may_grow = len(pool) < (1 if self.is_rare else self.limits.get(request.kind, math.inf))
        if free := self.units.free(pool, path.used, path.active, inputs):
            # A unit that starts before the inputs are ready would have to be moved, and all that follows it.
            wanted = logic.behind(inputs)[1] + latency
            unit = min(free, key=lambda unit: (unit.level < wanted, abs(unit.level - wanted)))
            if not may_grow or _is_smaller_together(request, unit.detail):
                self.units.share(unit, path.active, inputs)
                unit.detail, unit.level = request.join(unit.detail), max(unit.level, wanted)
                return unit
        if not may_grow:
            return None
        pool.append(self.units.new(Kind.OPERATOR, inputs, width, request, latency))
        return pool[-1]


def _is_smaller_together(a: Request, b: Request) -> bool:
    joined = a.join(b)
    multiplexers = sum(operand.shape.width for operand in joined.operands)
    return joined.operator.area.cost + multiplexers < a.operator.area.cost + b.operator.area.cost


def balance(cells: Sequence[Cell]) -> None:
    """Spends logic to save multipliers, if more copies of these cells would then fit the chip."""
    operators = [cell for cell in cells if cell.kind is Kind.OPERATOR]

    def copies(thrifty: bool) -> float:
        areas = [replace(cell.detail, thrifty=thrifty).operator.area for cell in operators]
        luts = sum(area.luts for area in areas) + sum(len(cell.outputs) for cell in cells) // 2
        multipliers = sum(area.multipliers for area in areas)
        room = min(_ROUTABLE_LUTS / (luts + _LANE_LUTS), chip.MULTIPLIERS / max(multipliers, 1))
        return room if room < 1 else int(room)

    if copies(True) > copies(False):
        for cell in operators:
            cell.detail = replace(cell.detail, thrifty=True)


def trim_operands(cell: Cell) -> None:
    """Once no more statements can share an operator, drops the inputs that it does not read."""
    request: Request = cell.detail
    pairs = zip(cell.inputs, request.operands, strict=True)
    cell.inputs = tuple((ZERO,) if known.is_constant else word[: known.shape.width] for word, known in pairs)


def known_within(known: Known, interval: Interval) -> Known:
    low, high, nan = Interval(known.low, known.high, known.nan).meet(interval)
    return replace(known, low=low, high=high, nan=nan)


def known_of_integer(word: Word, type: Type) -> Known:
    if not type.is_signed or word[-1] == ZERO:
        return Known(type, *unsigned_bounds(word))
    *rest, sign = trimmed(word)
    low, high = unsigned_bounds(tuple(rest))
    return Known(type, low - (1 << len(rest)), high - (1 << len(rest)) * (sign == 1))
