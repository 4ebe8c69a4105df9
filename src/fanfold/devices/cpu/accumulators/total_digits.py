"""A table of `float_totals` as rows of digits, which is what it drains into."""

from __future__ import annotations

import functools
from ctypes import c_int64, c_void_p
from typing import Any

import numpy as np

from fanfold.compiler import ir
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators import digits
from fanfold.devices.cpu.accumulators.digits import DOUBLE
from fanfold.devices.cpu.accumulators.float_totals import LEVEL_BITS, Shape
from fanfold.devices.cpu.codegen.function import Module
from fanfold.devices.cpu.targets import host_target
from fanfold.native import jit
from fanfold.partials.rounding import LEAST_KEYS

_LANES = 8
_ROWS = 4  # that two levels can reach


def as_digits(totals: frame.Memory, keys: int, field: int, shape: Shape) -> tuple[int, frame.Memory]:
    """The lowest digit and the rows, as few as can be. `totals` starts at one sum's first, and is padded."""
    last_bit = field - (shape.levels - 1) * LEVEL_BITS - DOUBLE.bias - DOUBLE.fraction_bits
    low, shift = divmod(last_bit, ir.DIGIT_BITS)
    if keys < LEAST_KEYS:
        rows = np.zeros((_ROWS, keys), np.int64)
        for level in range(shape.levels):
            column = totals[shape.levels - 1 - level :: shape.cell_slots][:keys]
            row, bits = divmod(shift + level * LEVEL_BITS, ir.DIGIT_BITS)
            rows[row] += (column << bits) & digits.DIGIT_MASK
            rows[row + 1] += column >> ir.DIGIT_BITS - bits
        used = [row for row in range(_ROWS) if np.count_nonzero(rows[row])]
    else:
        pitch = -(-keys // _LANES) * _LANES
        rows = frame.growing(_ROWS * pitch).reshape(_ROWS, pitch)
        loop = _loop(shape.cell_slots, shape.levels)
        written = loop(frame.address_of(totals), frame.address_of(rows), pitch, shift)
        used = [row for row in range(_ROWS) if written >> row & 1]
    return (low + used[0], rows[used[0] : used[-1] + 1, :keys]) if used else (0, rows[:0, :keys])


@functools.cache
def _loop(cell_slots: int, levels: int) -> Any:
    library = jit.lasting(functools.partial(_source, cell_slots, levels), "as_digits")
    return library.function("as_digits", c_void_p, c_void_p, c_int64, c_int64)


def _source(cell_slots: int, levels: int) -> str:
    """Gives a bit for each row that it wrote. Zeros are not written, so an unused row takes no memory."""
    module = Module(host_target())
    parameters = {"totals": "ptr", "rows": "ptr", "pitch": "i64", "shift": "i64"}
    code = module.function("as_digits", "i32", parameters)
    totals, rows, pitch, shift = code.parameters
    written = code.holding(code.constant("i32", 0))
    with code.counting(pitch, _LANES) as key:
        cells = totals.slot(key * cell_slots).load("i64", _LANES * cell_slots)
        finest, *others = (cells.shuffle(range(at, cells.lanes, cell_slots)) for at in range(levels)[::-1])
        amounts = list(digits.straddle(finest, shift))
        for coarse in others:
            row, bits = digits.row_and_shift(shift + LEVEL_BITS)
            (lower, upper), zero, is_near = digits.straddle(coarse, bits), coarse.like(0), row.eq(1)
            amounts[1] += is_near.select(lower, zero)
            amounts += is_near.select(upper, lower), is_near.select(zero, upper)
        for number, amount in enumerate(amounts):
            with code.when(amount.ne(0).any()):
                rows.slot(pitch * number + key).store(amount)
                written.set(written.get() | 1 << number)
    code.do(f"ret {written.get()}")
    return str(module)
