"""How long cells take on an ECP5 of the slowest grade, in nanoseconds, with the routes to their inputs."""

from __future__ import annotations

from typing import NamedTuple

from fanfold.devices.fpga.pipeline.netlist import Cell, Kind

# What is left of 12.5 ns after the registers themselves, and a margin for the long routes of a full chip.
BUDGET = 8.5
_LUT = 1.1
_BLOCK_RAM_OUTPUT = 6.0
_LUT_RAM_DEPTH = 32


class Timing(NamedTuple):
    delay: float  # from its inputs to its outputs, or to its first register
    latency: int = 0
    settling: float = 0.0  # with a latency, how long after the clock its outputs are ready


def timing_of(cell: Cell) -> Timing:
    width = max(map(len, cell.inputs), default=0)
    match cell.kind:
        case Kind.INPUT:
            return Timing(2 * _LUT if len(cell.outputs) == 1 else 0.0)  # a handshake is decided in this stage
        case Kind.AND | Kind.OR | Kind.XOR:
            return Timing(_LUT if width > 1 else _LUT / 2)  # single gates share a table with their neighbours
        case Kind.MUX:
            return Timing(_LUT + 0.4 * (width > 8))  # the chooser has far to go
        case Kind.ADD | Kind.SUB | Kind.LESS:
            return Timing(_LUT if width <= 2 else 1.9 + 0.036 * width)
        case Kind.EQUAL:
            nets = len(list(cell.input_nets()))
            return Timing(_LUT * (((nets - 1).bit_length() + 1) // 2))
        case Kind.OPERATOR:
            operator = cell.detail.operator
            return Timing(BUDGET - _LUT, operator.latency) if operator.latency else Timing(operator.delay)
        case Kind.READ | Kind.PORT:
            is_small = cell.kind is Kind.READ and cell.detail.depth <= _LUT_RAM_DEPTH
            return Timing(2 * _LUT, 1, 0.0 if is_small else _BLOCK_RAM_OUTPUT)
    return Timing(0.0)
