"""Exact sums without keys.

A float is split without error against a running scale. Adding 1.5 * 2**k to it rounds it to a multiple of
2**(k - 52), and leaves that multiple in the sum's low bits, where integer adds can total it. What was
rounded away meets a second, finer scale. A gang with a value that does not fit goes to the wide digits.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu.accumulators.digits import DOUBLE, SINGLE, add_at_place, add_to_digit
from fanfold.devices.cpu.accumulators.tally import Feeder, Tally
from fanfold.devices.cpu.codegen.function import Function
from fanfold.devices.cpu.codegen.gang import Gang, Routine
from fanfold.devices.cpu.codegen.words import Word
from fanfold.devices.cpu.frame import Layout, Memory
from fanfold.partials.formats import Digits

# Each place that emits has slots of its own: for each level a scale and a register of totals, the sum of the
# scales, the bounds of the magnitudes that fit, and a count of the adds since the totals were flushed.
_SCALES, _BOTH_SCALES, _LEAST, _GREATEST, _ADDS, _TOTALS, _REGISTER_SLOTS = 0, 2, 3, 4, 5, 8, 8
# The scales are this many binades apart, so that their sum is exact.
_LEVEL_BITS = 51
# An add changes a total by at most 2**51, and a flush may come one gang late.
_ADDS_PER_FLUSH = 4096 - 128
# A scale holds values that are this many binades below it.
_MARGIN = 2
# A new scale leaves this many binades to spare above the largest value.
_HEADROOM = 3
# A gang that does not fit moves the scale down if it has this many more to spare.
_SLACK = 8


class FloatSum(Feeder):
    def __init__(self, accumulator: ir.Sum, layout: Layout) -> None:
        self.slots = ir.FLOAT_DIGITS + 1
        self.slot = layout.reserve(self.slots)
        self._levels = 1 if accumulator.type is Type.F32 else 2
        self._sites: list[int] = []

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        code, routine = gang.code, gang.routine
        if gang.width == 1:  # rare or heavy code, for which a scale is not worth keeping
            code.run(_add_double, routine.frame.slot(self.slot), values[0].cast("fpext", "double"))
            return
        self._sites.append(routine.layout.reserve(_TOTALS + self._levels * _REGISTER_SLOTS))
        site = routine.frame.slot(self._sites[-1])
        numbers = gang.masked(values[0])

        def add_to_totals() -> None:
            doubles = numbers.cast("fpext", "double")
            shifted = [doubles + site.slot(_SCALES).load("double")]
            if self._levels == 2:
                shifted.append(doubles + (site.slot(_BOTH_SCALES).load("double") - shifted[0]))
            for level, word in enumerate(shifted):
                part = word.bitcast("i64").fold(operator.add)
                site.slot(_TOTALS + level * _REGISTER_SLOTS).update(part.__add__, "i64", part.lanes)
            adds = site.slot(_ADDS).update(lambda adds: adds + gang.width)
            with code.when(adds.gt(_ADDS_PER_FLUSH), likely=False):
                self._flush(routine, site)

        def add_to_digits() -> None:
            spilled = gang.spill(numbers.cast("fpext", "double")).address
            count = code.constant("i64", gang.width)
            code.run(_add_misfits, routine.frame.slot(self.slot), site, spilled, count, levels=self._levels)

        code.either(_has_misfit(numbers, site), add_to_digits, add_to_totals, likely=False)

    def finish(self, routine: Routine) -> None:
        for site in self._sites:
            self._flush(routine, routine.frame.slot(site))

    def _flush(self, routine: Routine, site: Word) -> None:
        routine.code.run(_flush_totals, routine.frame.slot(self.slot), site, levels=self._levels)

    def open(self, memory: Memory) -> Tally:
        return _FloatTally(memory[self.slot : self.slot + self.slots])


def _has_misfit(numbers: Word, site: Word) -> Word:
    """Whether a number is too large for the scales, or so small that they might lose its last bit.

    Doubling its bits drops the sign, and subtracting one then puts zero above everything. A double's halves
    are compared apart, as AVX2 can: the bounds' low halves let anything pass.
    """
    bits = numbers.bitcast(f"i{numbers.bits}")
    magnitudes = bits + bits
    excess = []
    for slot, extreme, word in (_GREATEST, "umax", magnitudes), (_LEAST, "umin", magnitudes - 1):
        bound = site.slot(slot).load(bits.element).broadcast(min(bits.lanes, bits.register_lanes))
        bound = bound.reinterpret("i32")
        furthest = word.reinterpret("i32").fold(functools.partial(_apply, extreme))
        excess.append(furthest.intrinsic(extreme, bound) ^ bound)
    return (excess[0] | excess[1]).ne(0).any()


def _apply(intrinsic: str, a: Word, b: Word) -> Word:
    return a.intrinsic(intrinsic, b)


def _flush_totals(code: Function, digits: Word, site: Word, *, levels: int) -> None:
    adds = site.slot(_ADDS).load("i64")
    site.slot(_ADDS).store(adds.like(0))
    with code.when(adds.ne(0)), code.counting(levels) as level:
        totals = site.slot(_TOTALS).slot(level * _REGISTER_SLOTS)
        scale = site.slot(_SCALES).slot(level).load("i64")
        lanes = totals.load("i64", _REGISTER_SLOTS)
        totals.store(lanes.like(0))
        add_at_place(digits, lanes.reduce(operator.add) - adds * scale, DOUBLE.place(DOUBLE.field(scale)))


def _add_double(code: Function, digits: Word, number: Word) -> None:
    bits = number.bitcast("i64")
    field = DOUBLE.field(bits)
    code.either(
        field.eq(DOUBLE.special_field),
        lambda: digits.slot(ir.FLOAT_DIGITS).update(DOUBLE.flag(bits).__or__),
        lambda: add_at_place(digits, DOUBLE.mantissa(bits), DOUBLE.place(field)),
        likely=False,
    )


def _add_misfits(
    code: Function, digits: Word, site: Word, numbers: Word, count: Word, *, levels: int
) -> None:
    """Adds a gang's doubles one by one, then moves the scales if that would have helped."""
    largest = code.holding(code.constant("i64", 0))
    with code.counting(count) as lane:
        number = numbers.slot(lane).load("double")
        _add_double(code, digits, number)
        # Infinities and NaN wrap round to the least field.
        field = (DOUBLE.field(number.bitcast("i64")) + 1) & DOUBLE.special_field
        largest.set(largest.get().intrinsic("smax", field - 1))
    wanted = largest.get() + (_MARGIN + _HEADROOM)
    rise = wanted - DOUBLE.field(site.slot(_SCALES).load("i64"))
    with code.when(rise.gt(_HEADROOM) | rise.lt(-_SLACK)):
        code.run(_flush_totals, digits, site, levels=levels)
        _set_scales(site, wanted, levels)


def _set_scales(site: Word, field: Word, levels: int) -> None:
    """`field` is the first scale's exponent field. Floats need one level, and doubles two."""
    source, element = (SINGLE, "i32") if levels == 1 else (DOUBLE, "i64")
    rebias = DOUBLE.bias - source.bias
    # From the first scale's field down to that of the least number whose last bit the last scale holds.
    reach = rebias + DOUBLE.fraction_bits - source.fraction_bits + _LEVEL_BITS * (levels - 1)
    field = field.intrinsic("smax", reach + 1).intrinsic("smin", DOUBLE.special_field - 2)
    one_and_a_half = 1 << DOUBLE.fraction_bits - 1
    scales = [
        (field - level * _LEVEL_BITS) << DOUBLE.fraction_bits | one_and_a_half for level in range(levels)
    ]
    for level, scale in enumerate(scales):
        site.slot(_SCALES + level).store(scale)
    site.slot(_BOTH_SCALES).store(scales[0].bitcast("double") + scales[-1].bitcast("double"))
    least = field - reach
    too_large = (field - (rebias + _MARGIN - 1)).intrinsic("smin", source.special_field)
    shift = source.fraction_bits + 1
    site.slot(_LEAST).store(least.gt(1).select(least << shift, 0).resize(element))
    site.slot(_GREATEST).store(((too_large << shift) - 1).resize(element))


class _FloatTally(Tally):
    def __init__(self, slots: Memory) -> None:
        self._slots, self._digits, self._column = slots, slots[:-1], slots[:-1, None]
        self._specials = slots[-1:].view(np.uint8)[:1]

    def drain(self) -> Digits:
        used = self._digits.nonzero()[0].tolist()
        low, high = (used[0], used[-1] + 1) if used else (0, 0)
        part = Digits(ir.FLOAT_LOW_DIGIT + low, self._column[low:high].copy(), self._specials.copy())
        self._slots.fill(0)
        return part


class IntegerSum(Feeder):
    def __init__(self, accumulator: ir.Sum, layout: Layout) -> None:
        self.slots = ir.INTEGER_DIGITS
        self.slot = layout.reserve(self.slots)
        self._type = accumulator.type

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        (word,), digits = values, gang.routine.frame.slot(self.slot)
        if self._type is Type.BOOL or word.number == 1:
            # There is no time to count to 2**63.
            bits = gang.active_bits(word if self._type is Type.BOOL else None)
            digits.update(lambda count: count + bits.intrinsic("ctpop"))
        elif self._type.bits < 64:
            wide = gang.masked(word).resize("i32" if self._type.bits < 32 else "i64", self._type.is_signed)
            add_to_digit(digits, wide.reduce(operator.add).resize("i64"))
        else:
            # The wrapped sum and the sum of the high halves give that of the low halves.
            word, bias = gang.masked(word), 1 << 63 if self._type.is_signed else 0
            high = ((word ^ bias) >> ir.DIGIT_BITS).reduce(operator.add) - gang.width * (
                bias >> ir.DIGIT_BITS
            )
            add_to_digit(digits, word.reduce(operator.add) - (high << ir.DIGIT_BITS))
            add_to_digit(digits.slot(1), high)

    def open(self, memory: Memory) -> Tally:
        return _IntegerTally(memory[self.slot : self.slot + self.slots])


class _IntegerTally(Tally):
    def __init__(self, slots: Memory) -> None:
        self._slots = slots

    def drain(self) -> Digits:
        part = Digits(0, self._slots[:, None].copy(), np.zeros(1, np.uint8))
        self._slots.fill(0)
        return part
