"""What is known of a value before the hardware runs. The more is known, the less hardware it needs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from amaranth.hdl import Shape

from fanfold.compiler.operations import evaluate, fit
from fanfold.compiler.types import Number, Type
from fanfold.devices.fpga.operators.wires import ones, width_of

_ANY_GRAIN = -1074


@dataclass(frozen=True)
class Format:
    """An IEEE 754 binary format."""

    bits: int
    precision: int  # with the hidden bit

    @property
    def fraction_bits(self) -> int:
        return self.precision - 1

    @property
    def special_field(self) -> int:
        """The exponent field of infinities and NaN."""
        return ones(self.bits - self.precision)

    @property
    def bias(self) -> int:
        return self.special_field >> 1

    @property
    def least_grain(self) -> int:
        """The least subnormal is 2 to this power."""
        return 1 - self.bias - self.fraction_bits

    @property
    def least_normal(self) -> float:
        return math.ldexp(1, 1 - self.bias)

    @property
    def greatest(self) -> float:
        return math.ldexp(ones(self.precision), self.bias - self.fraction_bits)


FORMATS = {Type.F32: Format(32, 24), Type.F64: Format(64, 53)}


def binade(size: float) -> int:
    """The exponent of the power of two at or below a positive number."""
    return math.frexp(size)[1] - 1


def bits_of(number: Number, type: Type) -> int:
    return int(np.array(number, type.dtype).view(f"u{type.dtype.itemsize}"))


@dataclass(frozen=True)
class Known:
    """`low` and `high` bound all values but NaN. The other fields are for floats."""

    type: Type
    low: Any
    high: Any
    least: float = 0.0  # no value but zero is smaller in size
    nan: bool = False
    grain: int = _ANY_GRAIN  # every finite value is a multiple of 2 ** grain
    minus_zero: bool = True

    @classmethod
    def of(cls, type: Type) -> Known:
        return cls(type, -math.inf, math.inf, nan=True) if type.is_float else cls(type, type.low, type.high)

    @classmethod
    def constant(cls, type: Type, number: Number) -> Known:
        if not type.is_float:
            return cls(type, int(number), int(number))
        if number != number:
            return cls.of(type)
        if number == 0 or math.isinf(number):
            return cls(type, number, number, math.inf, False, 1024, math.copysign(1, number) < 0)
        top, bottom = number.as_integer_ratio()
        return cls(type, number, number, grain=(top & -top).bit_length() - bottom.bit_length())

    def join(self, other: Known) -> Known:
        low, high = min(self.low, other.low), max(self.high, other.high)
        if not self.type.is_float:
            return Known(self.type, low, high)
        least, grain = min(self.smallest, other.smallest), min(self.finest, other.finest)
        minus_zero = self.may_be_minus_zero or other.may_be_minus_zero
        return Known(self.type, low, high, least, self.nan or other.nan, grain, minus_zero)

    @property
    def shape(self) -> Shape:
        """A float is its IEEE bits."""
        if self.type.is_float:
            return Shape(self.type.bits)
        return Shape(max(width_of(int(self.low), int(self.high)), 1), signed=self.low < 0)

    @property
    def format(self) -> Format:
        return FORMATS[self.type]

    @property
    def largest(self) -> float:
        """No finite value is larger in size."""
        return float(min(max(-self.low, self.high), self.format.greatest))

    @property
    def smallest(self) -> float:
        """No value but zero is smaller in size."""
        grain = math.ldexp(1, min(max(self.grain, self.format.least_grain), self.format.bias))
        return float(min(max(self.least, self.low, -self.high, grain), self.format.greatest))

    @property
    def finest(self) -> int:
        """The grain, or the spacing of the floats at the smallest value if that is more."""
        return max(self.grain, binade(self.smallest) - self.format.fraction_bits, self.format.least_grain)

    @property
    def may_be_zero(self) -> bool:
        return bool(self.low <= 0 <= self.high)

    @property
    def may_be_minus_zero(self) -> bool:
        return self.may_be_zero and self.minus_zero

    @property
    def may_be_subnormal(self) -> bool:
        return self.smallest < self.format.least_normal

    @property
    def may_be_infinite(self) -> bool:
        return math.isinf(self.low) or math.isinf(self.high)

    @property
    def sign(self) -> int | None:
        """The sign bit, if all values but NaN have the same."""
        if self.high < 0:
            return 1
        return 0 if self.low >= 0 and not self.may_be_minus_zero else None

    @property
    def is_constant(self) -> bool:
        return self.low == self.high and not (self.type.is_float and (self.nan or self.sign is None))

    def negated(self) -> Known:
        return replace(self, low=-self.high, high=-self.low, minus_zero=True)

    def absolute(self) -> Known:
        low, high = max(self.low, -self.high, 0.0), max(-self.low, self.high)
        return replace(self, low=low, high=high, minus_zero=False)


def _is_finite(*operands: Known) -> bool:
    return not any(operand.may_be_infinite for operand in operands)


def _at_corners(opcode: str, operands: Sequence[Known]) -> tuple[Any, Any]:
    """Rounding keeps order, so the extremes are at the corners."""
    type = operands[0].type
    corners = itertools.product(*((float(operand.low), float(operand.high)) for operand in operands))
    results = [evaluate(opcode, type, type, corner) for corner in corners]
    return (-math.inf, math.inf) if any(map(math.isnan, results)) else (min(results), max(results))


def product(a: Known, b: Known, *, square: bool) -> Known:
    if square:
        a = b = a.absolute()
    is_positive = a.sign == b.sign == 0
    low, high = _at_corners("mul", (a, b))
    makes_nan = not square and any(x.may_be_zero and y.may_be_infinite for x, y in ((a, b), (b, a)))
    least, nan = float(fit(a.smallest * b.smallest, a.type)), a.nan or b.nan or makes_nan
    low = max(low, 0.0) if is_positive else low
    return Known(a.type, low, high, least, nan, a.finest + b.finest, not is_positive)


def _after_cancelling(term: Known, other_bits: int) -> float:
    """Only a term of nearly its size can cancel much of this one, and that term has only so many bits."""
    bits = max(other_bits, term.format.precision)
    return 0.0 if term.may_be_zero else math.ldexp(1, binade(term.smallest) - bits)


def total(a: Known, b: Known) -> Known:
    precision = a.format.precision
    least = max(_after_cancelling(a, precision), _after_cancelling(b, precision))
    if a.sign is not None and a.sign == b.sign:
        least = max(least, min(a.smallest, b.smallest))
    makes_nan = any(x.high == math.inf and y.low == -math.inf for x, y in ((a, b), (b, a)))
    nan, minus_zero = a.nan or b.nan or makes_nan, a.may_be_minus_zero and b.may_be_minus_zero
    return Known(a.type, *_at_corners("add", (a, b)), least, nan, min(a.finest, b.finest), minus_zero)


def fused(a: Known, b: Known, c: Known) -> Known:
    low, high = _at_corners("fma", (a, b, c)) if _is_finite(a, b) else (-math.inf, math.inf)
    least, nan = _after_cancelling(c, 2 * a.format.precision), a.nan or b.nan or c.nan or not _is_finite(a, b)
    grain, minus_zero = min(a.finest + b.finest, c.finest), not a.sign == b.sign == c.sign == 0
    return Known(a.type, low, high, least, nan, grain, minus_zero)


def quotient(a: Known, b: Known) -> Known:
    is_positive = a.sign == b.sign == 0
    low, high = (-math.inf, math.inf) if b.may_be_zero else _at_corners("div", (a, b))
    makes_nan = (a.may_be_zero and b.may_be_zero) or (a.may_be_infinite and b.may_be_infinite)
    least = float(fit(a.smallest / b.largest, a.type)) if b.largest else 0.0
    low = max(low, 0.0) if is_positive else low
    return Known(a.type, low, high, least, a.nan or b.nan or makes_nan, minus_zero=not is_positive)


def root(a: Known) -> Known:
    low, high, least = (fit(math.sqrt(max(x, 0)), a.type) for x in (a.low, a.high, a.smallest))
    return Known(a.type, low, high, least, a.nan or a.low < 0, minus_zero=a.may_be_minus_zero)


def whole(opcode: str, a: Known) -> Known:
    return Known(a.type, *_at_corners(opcode, (a,)), 1.0, a.nan, max(a.finest, 0), a.sign != 0)


def with_sign(a: Known, b: Known) -> Known:
    size = a.absolute()
    if b.sign is None or b.nan:
        return size.join(size.negated())
    return size.negated() if b.sign else size


def as_float(a: Known, type: Type) -> Known:
    low, high = fit(a.low, type), fit(a.high, type)
    if not a.type.is_float:
        return Known(type, low, high, grain=0, minus_zero=False)
    return Known(type, low, high, fit(a.smallest, type), a.nan, a.finest, a.sign != 0)


def reinterpreted(a: Known, type: Type) -> Known:
    """Positive floats and their bits are in the same order."""
    if not type.is_float:
        is_ordered = a.sign == 0 and not a.nan
        first, last = (bits_of(abs(end), a.type) for end in (a.low, a.high))
        return Known(type, first, last) if is_ordered else Known.of(type)
    if a.low < 0 or a.high > bits_of(math.inf, type):
        return Known.of(type)
    low, high = (evaluate("bitcast", a.type, type, [end]) for end in (a.low, a.high))
    return Known(type, low, high, minus_zero=False)
