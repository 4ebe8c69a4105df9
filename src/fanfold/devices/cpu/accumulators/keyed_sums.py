"""Exact sums by key, in a table laid out [digit][key] of which only the rows in use are ever touched.

Gangs only queue their keys and values. For a full queue, vector code finds each value's digit and amounts,
and then a scalar loop adds them, since values may share a key. Apart, neither waits on the other's latency,
and the loop can fetch a large table's cells ahead.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators import digits
from fanfold.devices.cpu.accumulators.tally import Feeder, Tally
from fanfold.devices.cpu.codegen.function import Function
from fanfold.devices.cpu.codegen.gang import Gang, Routine
from fanfold.devices.cpu.codegen.words import Word, element_of
from fanfold.errors import DeviceError
from fanfold.partials.formats import Digits

_FORMATS = {Type.F32: digits.SINGLE, Type.F64: digits.DOUBLE}
_QUEUE_LENGTH = 256
# Room for one gang too many, for padding, and for looking ahead.
_QUEUE_CAPACITY = _QUEUE_LENGTH + 128
# The queue is padded to a multiple of this.
_STEP = 16
_AHEAD = 24
_CACHED_KEYS = 1 << 14
# What adds nothing goes to one of these cells beyond the keys, which saves a branch.
_SPARE_CELLS = 8

_TABLE, _SPECIALS, _CARRIED, _QUEUED, _ROWS_FROM_TOP, _ROWS_FROM_BOTTOM, _KEYS = 0, 1, 2, 3, 4, 5, 8
_VALUES = _KEYS + _QUEUE_CAPACITY // 2


def _rows(type: Type) -> int:
    return _FORMATS[type].digits if type.is_float else ir.INTEGER_DIGITS


def _pitch(keys: int) -> int:
    """An odd number of cache lines, so that a key's digits do not compete for one set of the cache."""
    return (-(-(keys + _SPARE_CELLS) // 8) | 1) * 8


def _spare_cells(code: Function, keys: int, lanes: int) -> Word:
    return code.sequence("i32", [keys + lane % _SPARE_CELLS for lane in range(lanes)])


class KeyedSum(Feeder):
    def __init__(self, accumulator: ir.Sum, layout: frame.Layout) -> None:
        assert accumulator.keys is not None
        self._keys, self._type = accumulator.keys, accumulator.type
        if _rows(self._type) * _pitch(self._keys) > Type.U32.high:
            raise DeviceError(f"{self._keys} keys are too many for a dense table of {self._type} sums")
        self._slot = layout.reserve(_VALUES + _QUEUE_CAPACITY * self._type.bits // 64)

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        assert key is not None
        code, state = gang.code, gang.routine.frame.slot(self._slot)
        (word,), queued = values, state.slot(_QUEUED).load("i64")
        counts = gang.active(word if self._type is Type.BOOL else code.constant("i1", True))
        keys = counts.select(key.resize("i32"), _spare_cells(code, self._keys, gang.width))
        state.slot(_KEYS).at(queued, "i32").store(keys)
        if self._type is not Type.BOOL:
            state.slot(_VALUES).at(queued, word.element).store(gang.masked(word))
        state.slot(_QUEUED).store(queued + gang.width)
        with code.when(queued.gt(_QUEUE_LENGTH - 1 - gang.width), likely=False):
            self.finish(gang.routine)

    def finish(self, routine: Routine) -> None:
        routine.code.run(_add_queued, routine.frame.slot(self._slot), type=self._type, keys=self._keys)

    def open(self, memory: frame.Memory) -> Tally:
        return _KeyedTally(self._type, self._keys, memory[self._slot : self._slot + _KEYS])


def _add_queued(code: Function, state: Word, *, type: Type, keys: int) -> None:
    queued, table = state.slot(_QUEUED).load("i64"), state.slot(_TABLE).load("ptr")
    cells, values, pitch = state.slot(_KEYS), state.slot(_VALUES), _pitch(keys)
    state.slot(_QUEUED).store(queued.like(0))
    cells.at(queued, "i32").store(_spare_cells(code, keys, _STEP))
    if type is not Type.BOOL:
        values.at(queued, element_of(type)).store(code.constant(element_of(type), 0, _STEP))
    parts = _split_floats(code, state, queued, type, keys) if type.is_float else []

    def amounts(index: Word) -> list[Word]:
        if type.is_float:
            return [part.slot(index).load("i64") for part in parts]
        integer = values.at(index, element_of(type)).load(element_of(type)).resize("i64", type.is_signed)
        return [integer & digits.DIGIT_MASK, integer >> ir.DIGIT_BITS] if type is Type.U64 else [integer]

    def cell(index: Word) -> Word:
        return table.slot(cells.at(index, "i32").load("i32").resize("i64", signed=False))

    def note_carry() -> None:
        state.slot(_CARRIED).store(code.constant("i64", 1))

    unrolled = 8 if type is Type.BOOL else 2
    with code.counting(queued, unrolled) as first:
        for index in (first + step for step in range(unrolled)):
            if keys > _CACHED_KEYS:
                later = cell(index + _AHEAD)
                for above in range(2 if type in (Type.F64, Type.U64) else 1):
                    later.slot(above * pitch).prefetch()
            digit = cell(index)
            if type is Type.BOOL:  # there is no time to count to 2**63
                digit.update(lambda count: count + 1)
                continue
            for above, amount in enumerate(amounts(index)):
                digits.add_to_digit(digit.slot(above * pitch), amount, pitch, note_carry)


def _split_floats(code: Function, state: Word, queued: Word, type: Type, keys: int) -> list[Word]:
    """Turns the queue's keys into cells, and gives the arrays of amounts for those and the digits above."""
    format, element = _FORMATS[type], f"i{type.bits}"
    lanes = min(code.target.register_bits // 32, _STEP)
    parts = [code.stack(_QUEUE_CAPACITY) for _ in range(type.bits // 32)]
    from_top, from_bottom = (code.holding(code.constant("i32", 0, lanes)) for _ in range(2))
    with code.counting(queued, lanes) as first:
        cells, values = state.slot(_KEYS).at(first, "i32"), state.slot(_VALUES).at(first, element)
        bits = values.load(element, lanes)
        special = format.field(bits).eq(format.special_field)
        with code.when(special.any(), likely=False), code.each_bit(special.lane_bits()) as lane:
            flag = format.flag(values.at(lane, element).load(element)).resize("i8")
            state.slot(_SPECIALS).load("ptr").at(cells.at(lane, "i32").load("i32")).update(flag.__or__, "i8")
            values.at(lane, element).store(code.constant(element, 0))
        bits = values.load(element, lanes)
        mantissa = format.mantissa(bits)
        row, shift = digits.row_and_shift(format.place(format.field(bits).resize("i32")))
        counts = mantissa.ne(0).as_mask(code.mask_element(32, lanes))
        mantissa, shift = mantissa.resize("i64"), shift.resize("i64", signed=False)
        amounts = [mantissa << shift] if type is Type.F32 else digits.straddle(mantissa, shift)
        for part, amount in zip(parts, amounts, strict=True):
            part.slot(first).store(amount)
        for extent, reach in (from_top, row.like(format.digits) - row), (from_bottom, row + len(parts)):
            extent.set(_larger(extent.get(), counts.select(reach, 0)))
        cells.store(
            counts.select(row * _pitch(keys) + cells.load("i32", lanes), _spare_cells(code, keys, lanes))
        )
    for slot, extent in (_ROWS_FROM_TOP, from_top), (_ROWS_FROM_BOTTOM, from_bottom):
        state.slot(slot).update(functools.partial(_larger, extent.get().reduce(_larger).resize("i64")))
    return parts


def _larger(a: Word, b: Word) -> Word:
    return a.intrinsic("smax", b)


class _KeyedTally(Tally):
    """Draining hands the table over rather than copy it."""

    def __init__(self, type: Type, keys: int, state: frame.Memory) -> None:
        self._type, self._keys = type, keys
        self._state = state
        self._table: frame.Memory | None = None
        self._specials = np.zeros(0, np.uint8)

    def before_feed(self) -> None:
        if self._table is None:
            self._table = frame.table(_rows(self._type), _pitch(self._keys))
            self._specials = np.zeros(max(self._keys, 1), np.uint8)
            self._state[_TABLE] = frame.address_of(self._table)
            self._state[_SPECIALS] = frame.address_of(self._specials)

    def drain(self) -> Digits:
        self.before_feed()
        assert self._table is not None
        state = self._state.tolist()
        lowest, low, high = 0, 0, 2 if self._type is Type.U64 else 1
        if self._type.is_float:
            lowest, high = _FORMATS[self._type].low_digit, state[_ROWS_FROM_BOTTOM]
            low = min(_rows(self._type) - state[_ROWS_FROM_TOP], high)
        rows = self._table[low : high + 2 * state[_CARRIED], : self._keys]
        self._table = None
        self._state.fill(0)
        return Digits(lowest + low, rows, self._specials[: self._keys])
