"""The float nearest to a decimal, with ties to even, by the first of three ways that is sure.

1. If the digits and the power of ten are both floats, one operation rounds correctly (Clinger, 1990).
2. A product with the power's first 128 bits settles all but near ties (Eisel and Lemire, 2021).
3. The digits are compared with the exact decimal expansion of the tie.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.intrinsics import at, leading_zeros, rarely, truncate
from fanfold.library.text.numerals import ZERO, is_digit
from fanfold.library.text.scanning import ONE, byte_at, low_bits

_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])
_LEAST_SCALE, _MOST_SCALE = -343, 309  # beyond these, 19 digits give zero or infinity just as they do here
_LEAST_UNIT = -1074
_INFINITY = np.uint64(0x7FF << 52)
_TIE_DIGITS = 800  # a tie between two floats has at most 768
_LOW_HALF = np.uint64(0xFFFFFFFF)


class Decimal(NamedTuple):
    start: Any  # the addresses between which its digits lie, with any point and underscores
    stop: Any
    count: Any  # of digits
    exponent: Any  # the power of ten of the last digit
    significand: Any  # as many of the leading digits as fit in 64 bits
    dropped: Any  # how many did not


def _binary_exponent(scale: Any) -> Any:
    """floor(log2(10**scale))."""
    return 217706 * scale >> 16


class _Powers:
    @cached_property
    def leading_bits(self) -> NDArray[np.uint64]:
        """Of each power of ten, rounded down: a high word and a low one."""
        words: list[int] = []
        for scale in range(_LEAST_SCALE, _MOST_SCALE + 1):
            shift = 127 - _binary_exponent(scale)
            bits = (10 ** max(scale, 0) << max(shift, 0)) // (10 ** max(-scale, 0) << max(-shift, 0))
            words += divmod(bits, 1 << 64)
        return np.array(words, np.uint64)


_POWERS = _Powers()


def nearest(decimal: Decimal) -> float:
    significand, scale = decimal.significand, decimal.exponent + decimal.dropped
    if (significand <= 2**53) & (abs(scale) < len(_EXACT_POWERS)) | (significand == 0):
        digits, power = (
            float(np.int64(significand)),
            at(_EXACT_POWERS, min(abs(scale), len(_EXACT_POWERS) - 1)),
        )
        return float(digits / power if scale < 0 else digits * power)

    scale = min(max(scale, _LEAST_SCALE), _MOST_SCALE)
    zeros, row = leading_zeros(significand), 2 * (scale - _LEAST_SCALE)
    normal = significand << zeros
    upper, lower = at(_POWERS.leading_bits, row), at(_POWERS.leading_bits, row + 1)
    low = normal * upper + _high_product(normal, lower)
    high = _high_product(normal, upper) + (low < normal * upper)

    # The value is high * 2**exponent, and less than 2 more in `low`'s last place if no digit was dropped.
    exponent = _binary_exponent(scale) + 1 - np.int64(zeros)
    unit = max(exponent + 10 + np.int64(high >> 63), _LEAST_UNIT)
    shift = np.uint64(unit - exponent)
    if rarely(shift > 64):
        return 0.0
    below, rest, half = high >> shift, high & low_bits(shift), ONE << (shift - ONE)
    rounds_up = rest >= half
    slack = (ONE << zeros) + ONE if decimal.dropped != 0 else np.uint64(low >= ~ONE)
    if rarely((half - rest <= slack) & ((rest != half) | (low == 0))):
        order = _order(decimal, below + below + ONE, unit - 1)
        rounds_up = order + np.int64(below & ONE) > 0
    bits = (np.uint64(min(unit - _LEAST_UNIT, 0x7FF)) << 52) + below + rounds_up
    return float(min(bits, _INFINITY).view(np.float64))


def _high_product(a: Any, b: Any) -> Any:
    a_high, a_low, b_high, b_low = a >> 32, a & _LOW_HALF, b >> 32, b & _LOW_HALF
    middle = a_high * b_low + (a_low * b_low >> 32)
    return a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & _LOW_HALF) >> 32)


def _order(decimal: Decimal, odd: Any, exponent: Any) -> Any:
    """A number that compares with zero as the decimal does with odd * 2**exponent."""
    # That is odd * 5**-exponent with the point moved, if the exponent is negative. Last digit first.
    tie, length = np.zeros(_TIE_DIGITS, np.uint8), np.int64(0)
    left, carry, factor = abs(exponent), odd, ONE
    while factor != 0:
        index = np.int64(0)
        while (index < length) | (carry != 0):
            carry = carry + at(tie, index) * factor
            tie[min(max(int(index), 0), _TIE_DIGITS - 1)] = np.uint8(carry % 10)
            carry, index = carry // 10, index + 1
        step = min(left, 18)
        power_of_five = np.uint64(truncate(at(_EXACT_POWERS, step), np.int64) >> step)
        factor = power_of_five if exponent < 0 else ONE << np.uint64(step)
        length, left, factor = index, left - step, factor * (step != 0)

    here, index = decimal.start, decimal.exponent + decimal.count - 1 - min(exponent, 0)
    difference = -np.int64(index < length - 1)
    while (difference == 0) & ((here < decimal.stop) | (index >= 0)):
        byte = byte_at(here) if here < decimal.stop else np.int64(ZERO)
        if is_digit(byte):
            difference = byte - ZERO - (np.int64(at(tie, index)) if 0 <= index < length else 0)
            index = index - 1
        here = here + 1
    return difference
