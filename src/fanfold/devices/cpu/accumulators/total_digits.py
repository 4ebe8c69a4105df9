"""A table of `float_totals` as rows of digits, which is what it drains into."""

from __future__ import annotations

import functools
import operator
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
        first, count = _extent([bool(np.count_nonzero(row)) for row in rows])
        return low + first, rows[first : first + count]
    pitch, loop = -(-keys // _LANES) * _LANES, _loop(shape.cell_slots, shape.levels)
    used = loop(frame.address_of(totals), None, pitch, shift, 0, 0)
    first, count = _extent([bool(used >> row & 1) for row in range(_ROWS)])
    rows = np.empty((count, pitch), np.int64)
    loop(frame.address_of(totals), rows.ctypes.data, pitch, shift, first, count)
    return low + first, rows[:, :keys]


def _extent(used: list[bool]) -> tuple[int, int]:
    """The first row in use, and how many there are up to the last."""
    rows = [row for row, is_used in enumerate(used) if is_used]
    return (rows[0], rows[-1] + 1 - rows[0]) if rows else (0, 0)


@functools.cache
def _loop(cell_slots: int, levels: int) -> Any:
    library = jit.lasting(functools.partial(_source, cell_slots, levels), "as_digits")
    return library.function("as_digits", c_void_p, c_void_p, *[c_int64] * 4)


def _source(cell_slots: int, levels: int) -> str:
    """Writes `count` rows from the `first`, and gives a bit for each row that is not all zeros."""
    module = Module(host_target())
    parameters = {
        "totals": "ptr",
        "rows": "ptr",
    } | dict.fromkeys(("pitch", "shift", "first", "count"), "i64")
    code = module.function("as_digits", "i32", parameters)
    totals, rows, pitch, shift, first, count = code.parameters
    seen = [code.holding(code.constant("i64", 0, _LANES)) for _ in range(2 * levels)]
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
            seen[number].set(seen[number].get() | amount)
            row = first.like(number) - first
            with code.when(row.lt(count, signed=False)):
                rows.slot(pitch * row + key).store(amount)
    flags = [bits.get().ne(0).any().resize("i32", signed=False) << row for row, bits in enumerate(seen)]
    code.do(f"ret {functools.reduce(operator.or_, flags)}")
    return str(module)
