"""An estimate of what each of the user's lines takes of the chip, made before synthesis."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fanfold.compiler import ir
from fanfold.devices.fpga.pipeline.assembly import Pipeline
from fanfold.devices.fpga.pipeline.delays import is_in_ram
from fanfold.devices.fpga.pipeline.netlist import Cell, Kind

_ONE_TABLE_A_BIT = frozenset({Kind.AND, Kind.OR, Kind.XOR, Kind.MUX, Kind.ADD, Kind.SUB, Kind.LESS})


class Cost(NamedTuple):
    luts: int = 0
    dsps: int = 0
    ram_bits: int = 0


def costs_by_line(pipelines: Iterable[Pipeline]) -> dict[ir.Location | None, Cost]:
    totals: dict[ir.Location | None, Cost] = {}
    for pipeline in pipelines:
        for cell, cost in _costs(pipeline):
            totals[cell.location] = Cost(*map(sum, zip(cost, totals.get(cell.location, Cost()), strict=True)))
    return totals


def _costs(pipeline: Pipeline) -> Iterator[tuple[Cell, Cost]]:
    for cell, lines in pipeline.schedule.waits().items():
        for (start, stop), nets in lines.items():
            if is_in_ram(len(nets), stop - start):
                yield cell, Cost(luts=len(nets) * (3 if stop - start <= 16 else 8) // 2)
        match cell.kind:
            case Kind.OPERATOR:
                area = cell.detail.operator.area
                yield cell, Cost(area.luts, area.multipliers)
            case Kind.READ:
                yield cell, Cost(ram_bits=cell.detail.bits)
            case Kind.PORT if not cell.follows:
                yield cell, Cost(ram_bits=cell.detail.bits * pipeline.copies)
            case Kind.EQUAL:
                yield cell, Cost(luts=len(cell.inputs[0]) // 2)
            case kind if kind in _ONE_TABLE_A_BIT:
                yield cell, Cost(luts=len(cell.inputs[-1]))
