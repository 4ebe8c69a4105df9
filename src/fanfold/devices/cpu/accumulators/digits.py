"""Adding to the wide digits in which every exact sum ends up."""

from __future__ import annotations

from collections.abc import Callable

from fanfold.compiler import ir
from fanfold.devices.cpu.codegen.function import Function
from fanfold.devices.cpu.codegen.words import Word
from fanfold.structs import dataclass

DIGIT_MASK = (1 << ir.DIGIT_BITS) - 1
_DIGIT_SHIFT = ir.DIGIT_BITS.bit_length() - 1


@dataclass(frozen=True)
class FloatFormat:
    fraction_bits: int
    bias: int
    low_digit: int
    digits: int  # enough for any sum, with its carries

    @property
    def special_field(self) -> int:
        return 2 * self.bias + 1

    def place(self, field: Word) -> Word:
        """Which bit of the digits is the last of a float with this exponent field."""
        return field.intrinsic("smax", 1) - (self.bias + self.fraction_bits + self.low_digit * ir.DIGIT_BITS)

    def field(self, bits: Word) -> Word:
        return (bits >> self.fraction_bits) & self.special_field

    def mantissa(self, bits: Word) -> Word:
        """With its sign."""
        fraction = bits & ((1 << self.fraction_bits) - 1)
        magnitude = self.field(bits).eq(0).select(fraction, fraction | (1 << self.fraction_bits))
        return bits.lt(0).select(-magnitude, magnitude)

    def flag(self, bits: Word) -> Word:
        """The `ir.SAW_` flag of a float that is not finite."""
        infinity = bits.lt(0).select(bits.like(ir.SAW_NEGATIVE_INFINITY), ir.SAW_POSITIVE_INFINITY)
        return (bits & ((1 << self.fraction_bits) - 1)).eq(0).select(infinity, ir.SAW_NAN)


SINGLE = FloatFormat(23, 127, -5, 11)
DOUBLE = FloatFormat(52, 1023, ir.FLOAT_LOW_DIGIT, ir.FLOAT_DIGITS)


def row_and_shift(place: Word) -> tuple[Word, Word]:
    return place >> _DIGIT_SHIFT, place & (ir.DIGIT_BITS - 1)


def straddle(integer: Word, shift: Word) -> tuple[Word, Word]:
    """An i64 shifted left, as the amounts for a digit and for the next."""
    return (integer << shift) & DIGIT_MASK, integer.ashr(shift.like(ir.DIGIT_BITS) - shift)


def add_to_digit(
    digit: Word, amount: Word, pitch: int = 1, on_carry: Callable[[], None] | None = None
) -> None:
    """`pitch` is the slots from a digit to the next."""
    code = digit.code
    total, wrapped = digit.load("i64").with_overflow("add", amount)
    digit.store(total)
    with code.when(wrapped, likely=False):
        _carry(code, digit, pitch)
        if on_carry is not None:
            on_carry()


def _carry(code: Function, digit: Word, pitch: int) -> None:
    """A digit that has wrapped is out by 2**64, which is one unit of the digit two above."""
    current = code.holding(digit)
    unit = digit.load("i64", volatile=True).lt(0).select(code.constant("i64", 1), -1)
    with code.loop("carry") as loop:
        above = current.get().slot(2 * pitch)
        total, wrapped = above.load("i64").with_overflow("add", unit)
        above.store(total)
        current.set(above)
        loop.leave_unless(wrapped)


def add_at_place(digits: Word, integer: Word, place: Word) -> None:
    row, shift = row_and_shift(place)
    for above, amount in enumerate(straddle(integer, shift)):
        add_to_digit(digits.slot(row).slot(above), amount)
