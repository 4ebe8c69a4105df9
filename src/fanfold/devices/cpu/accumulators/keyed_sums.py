"""Exact sums by key, in a table laid out [digit][key] of which only the rows in use are ever touched.

Vector code finds each lane's digit and amounts. A scalar loop adds them, since lanes may share a key.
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
from fanfold.devices.cpu.codegen.gang import Gang
from fanfold.devices.cpu.codegen.words import Word
from fanfold.partials.formats import Digits

# The frame's slots. The last two are registers of i32s, whose largest lanes bound the rows in use.
_TABLE, _SPECIALS, _CARRIED, _FROM_TOP, _FROM_BOTTOM, _SLOTS = 0, 1, 2, 8, 16, 24
_FORMATS = {Type.F32: digits.SINGLE, Type.F64: digits.DOUBLE}


class KeyedSum(Feeder):
    def __init__(self, accumulator: ir.Sum, layout: frame.Layout) -> None:
        assert accumulator.keys is not None
        self.keys, self.type = accumulator.keys, accumulator.type
        self.format = _FORMATS.get(self.type)
        self.rows = ir.INTEGER_DIGITS if self.format is None else self.format.digits
        # An odd number of cache lines, so that a key's digits do not compete for one set of the cache.
        self.pitch = (-(-self.keys // 8) | 1) * 8
        self._slot = layout.reserve(_SLOTS)

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        assert key is not None
        (word,), type = values, self.type
        if self.format is not None:
            self._add_floats(gang, key, word.bitcast(f"i{type.bits}"), self.format)
        elif type is Type.BOOL or word.number == 1:
            self._count(
                gang, key, word.select(gang.code.constant("i64", 1), 0) if type is Type.BOOL else word
            )
        elif type is Type.U64:
            self._add(gang, key, [word & digits.DIGIT_MASK, word >> ir.DIGIT_BITS])
        else:
            self._add(gang, key, [word.resize("i64", type.is_signed)])

    def _state(self, gang: Gang, slot: int) -> Word:
        return gang.routine.frame.slot(self._slot + slot)

    def _count(self, gang: Gang, key: Word, amount: Word) -> None:
        """There is no time to count to 2**63, so nothing carries."""
        table = self._state(gang, _TABLE).load("ptr")
        keys, amounts = gang.by_lane(key), gang.by_lane(amount)

        def add(lane: Word | int) -> None:
            table.slot(keys(lane).resize("i64", signed=False)).update(amounts(lane).resize("i64").__add__)

        gang.for_lanes(add)

    def _add(self, gang: Gang, cell: Word, amounts: Sequence[Word], condition: Word | None = None) -> None:
        table = self._state(gang, _TABLE).load("ptr")
        cells, readers = gang.by_lane(cell), [gang.by_lane(amount) for amount in amounts]

        def note_carry() -> None:
            self._state(gang, _CARRIED).store(gang.code.constant("i64", 1))

        with gang.each_lane(condition) as lane:
            digit = table.slot(cells(lane).resize("i64", signed=False))
            for above, read in enumerate(readers):
                digits.add_to_digit(digit.slot(above * self.pitch), read(lane), self.pitch, note_carry)

    def _add_floats(self, gang: Gang, key: Word, bits: Word, format: digits.FloatFormat) -> None:
        field, mantissa = format.field(bits), format.mantissa(bits)
        special = field.eq(format.special_field)
        with gang.code.when(gang.active(special).any(), likely=False):
            flags = self._state(gang, _SPECIALS).load("ptr")
            keys, patterns = gang.by_lane(key), gang.by_lane(bits)
            with gang.each_lane(special) as lane:
                flags.at(keys(lane)).update(format.flag(patterns(lane)).resize("i8").__or__, "i8")

        counts = ~special & mantissa.ne(0)
        row, shift = digits.row_and_shift(format.place(field))
        mantissa, shift = mantissa.resize("i64"), shift.resize("i64")
        amounts = [mantissa << shift] if format is digits.SINGLE else digits.straddle(mantissa, shift)
        row = row.resize("i32")
        for slot, reach in ((_FROM_TOP, row.like(self.rows) - row), (_FROM_BOTTOM, row + len(amounts))):
            reach = gang.active(counts).select(reach, 0).broadcast(gang.width).fold(_larger)
            self._state(gang, slot).update(functools.partial(_larger, reach), "i32", reach.lanes)
        index = "i32" if self.rows * self.pitch <= Type.I32.high else "i64"
        self._add(gang, row.resize(index) * self.pitch + key.resize(index), amounts, counts)

    def open(self, memory: frame.Memory) -> Tally:
        return _KeyedTally(self, memory[self._slot : self._slot + _SLOTS])


def _larger(a: Word, b: Word) -> Word:
    return a.intrinsic("smax", b)


class _KeyedTally(Tally):
    """Draining hands the table over rather than copy it."""

    def __init__(self, sum: KeyedSum, state: frame.Memory) -> None:
        self._sum = sum
        self._state = state
        self._table: frame.Memory | None = None
        self._specials = np.zeros(0, np.uint8)

    def before_feed(self) -> None:
        if self._table is None:
            self._table = frame.table(self._sum.rows, self._sum.pitch)
            self._specials = np.zeros(max(self._sum.keys, 1), np.uint8)
            self._state[_TABLE] = frame.address_of(self._table)
            self._state[_SPECIALS] = frame.address_of(self._specials)

    def drain(self) -> Digits:
        self.before_feed()
        assert self._table is not None
        sum, state = self._sum, self._state
        low, high = 0, 2 if sum.type is Type.U64 else 1
        if sum.format is not None:
            from_top, high = state[_FROM_TOP:].view(np.int32).reshape(2, -1).max(axis=1).tolist()
            low = min(sum.rows - from_top, high)
        rows = self._table[low : high + 2 * int(state[_CARRIED]), : sum.keys]
        self._table = None
        state.fill(0)
        return Digits(
            low + (0 if sum.format is None else sum.format.low_digit), rows, self._specials[: sum.keys]
        )
