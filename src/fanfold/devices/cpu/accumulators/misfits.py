"""Floats that do not fit a sum's running scales wait in a queue, to be added together.

A pass over the queue takes the 51 bits below its largest magnitude off every number. Passes go on until
nothing is left, so the cost grows with the range that the numbers cover, and gaps in that cost nothing.
"""

from __future__ import annotations

import operator

from fanfold.compiler import ir
from fanfold.devices.cpu.accumulators.digits import DIGIT_MASK, DOUBLE, add_at_place
from fanfold.devices.cpu.codegen.function import Function
from fanfold.devices.cpu.codegen.words import Word

# A queue is emptied once it has this many doubles. It has room for another gang, and a step of padding.
FULL, STEP = 256, 8
SLOTS = FULL + 64 + STEP
# A scale holds values that are this many binades below it.
MARGIN = 2
GREATEST_SCALE = DOUBLE.special_field - 2


def scale_at(field: Word) -> Word:
    """The bits of 1.5 times the power of two that has this exponent field."""
    return field << DOUBLE.fraction_bits | 1 << DOUBLE.fraction_bits - 1


def pad(queue: Word, count: Word) -> None:
    queue.slot(count).store(queue.code.constant("i64", 0, STEP))


def add_queue(code: Function, digits: Word, queue: Word, count: Word, largest: Word) -> None:
    """Empties a padded queue. `largest` gets the greatest exponent field that a scale held, or -1."""
    largest.store(count.like(-1))
    with code.loop("pass") as passes:
        field = _largest_field(queue, count)
        passes.leave_unless(field.gt(-1))

        def ordinary() -> None:
            largest.update(lambda old: old.intrinsic("smax", field))
            _take_top_bits(digits, queue, count, field)

        is_ordinary = (field - 1).lt(GREATEST_SCALE - MARGIN, signed=False)
        code.either(is_ordinary, ordinary, lambda: _take_singly(digits, queue, count, field), likely=True)


def _largest_field(queue: Word, count: Word) -> Word:
    """-1 if all are zero. Only the high halves of the doubles need be compared, as AVX2 can."""
    code = queue.code
    largest = code.holding(code.constant("i32", 0, 2 * STEP))
    with code.counting(count, STEP) as first:
        bits = queue.slot(first).load("i64", STEP)
        largest.set(largest.get().intrinsic("umax", (bits + bits).reinterpret("i32")))
    halves = largest.get().furthest("umax", 2)
    doubled = halves.reinterpret("i64").lane(0)
    return doubled.eq(0).select(doubled.like(-1), doubled >> DOUBLE.fraction_bits + 1)


def _take_top_bits(digits: Word, queue: Word, count: Word, largest: Word) -> None:
    code = digits.code
    field = largest + MARGIN
    scale = scale_at(field).broadcast(STEP)
    totals = code.holding(scale.like(0))
    with code.counting(count, STEP) as first:
        numbers = queue.slot(first).load("double", STEP)
        shifted = numbers + scale.bitcast("double")
        queue.slot(first).store(numbers - (shifted - scale.bitcast("double")))
        totals.set(totals.get() + (shifted.bitcast("i64") - scale))
    code.run(add_multiple, digits, totals.get().reduce(operator.add), DOUBLE.place(field))


def _take_singly(digits: Word, queue: Word, count: Word, field: Word) -> None:
    """Those with an exponent field that no scale holds: subnormals, the very largest, infinities and NaN."""
    code = digits.code
    with code.counting(count, STEP) as first:
        fields = DOUBLE.field(queue.slot(first).load("i64", STEP))
        with code.each_bit(fields.eq(field).lane_bits()) as lane:
            number = queue.slot(first + lane)
            code.run(add_double, digits, number.load("double"))
            number.store(code.constant("i64", 0))


def add_double(code: Function, digits: Word, number: Word) -> None:
    bits = number.bitcast("i64")
    field = DOUBLE.field(bits)
    code.either(
        field.eq(DOUBLE.special_field),
        lambda: digits.slot(ir.FLOAT_DIGITS).update(DOUBLE.flag(bits).__or__),
        lambda: code.run(add_multiple, digits, DOUBLE.mantissa(bits), DOUBLE.place(field)),
        likely=False,
    )


def add_multiple(code: Function, digits: Word, integer: Word, place: Word) -> None:
    add_at_place(digits, integer, place)


def add_lanes(code: Function, digits: Word, integers: Word, place: Word) -> None:
    """A vector of i64, whose sum need not fit one."""
    for half, shift in (integers & DIGIT_MASK, 0), (integers.ashr(ir.DIGIT_BITS), ir.DIGIT_BITS):
        code.run(add_multiple, digits, half.reduce(operator.add), place + shift)
