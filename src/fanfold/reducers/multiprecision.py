"""Exact sums rounded inside a kernel: `partials.exact` again, in the kernel language."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.intrinsics import leading_zeros
from fanfold.compiler.ir import DIGIT_BITS

_MASK = (1 << DIGIT_BITS) - 1
MAX_COUNT = (1 << 31) - 1  # a count times a digit must fit in an int64
# Zeros below a number, so that three divisions still leave the 112 bits that a square root reads.
_GUARD_DIGITS = 7
_SUM_DIGITS = ir.FLOAT_DIGITS + _GUARD_DIGITS + 3
_SQUARE_DIGITS = 2 * _SUM_DIGITS + 8


class Term(NamedTuple):
    """The sum of digits[r] * 2 ** (DIGIT_BITS * (low + r)), for r below `length`. Digits are any int64."""

    digits: Any
    length: int
    low: int


class _Magnitude(NamedTuple):
    """A Term whose digits are carried and not negative, with a zero at digits[length]."""

    digits: Any
    length: int
    low: int
    negative: bool


def integer(digits: Any) -> int:
    """The value of a Spread's sum of integers."""
    carried = [np.int64(0)] * ir.INTEGER_DIGITS
    carry = np.int64(0)
    for row in range(ir.INTEGER_DIGITS):
        carry += digits[row] & _MASK
        carried[row] = carry & _MASK
        carry = (carry >> DIGIT_BITS) + (digits[row] >> DIGIT_BITS)
    value = carried[0] | carried[1] << DIGIT_BITS
    sign = value >> 63
    if (carry != sign) | (carried[2] != sign & _MASK) | (carried[3] != sign & _MASK):
        raise OverflowError("an integer sum inside a mapper does not fit in 64 bits")
    return int(value)


def rounded(total: Term, specials: Any) -> float:
    return _with_specials(_nearest(_sum((total,), _SUM_DIGITS, 2), False), specials)


def mean(total: Term, specials: Any, count: int) -> float:
    if count > MAX_COUNT:
        raise OverflowError(f"a mean inside a mapper takes at most {MAX_COUNT} values")
    number = _sum((total,), _SUM_DIGITS, 3)
    return _with_specials(_nearest(number, _divide(number, count)), specials)


def deviations(total: Term, squares: tuple[Term, ...], count: int) -> tuple[float, float, float]:
    """The variance, standard deviation and standard error of two finite values or more."""
    scaled = _sum(squares, _SQUARE_DIGITS, 0)
    for row in range(scaled.length):
        scaled.digits[row] *= count
    terms = Term(scaled.digits, scaled.length, scaled.low), _minus_square(_sum((total,), _SUM_DIGITS, 0))
    spread = _sum(terms, _SQUARE_DIGITS, _GUARD_DIGITS)
    inexact = _divide(spread, count) | _divide(spread, count - 1)
    variance, deviation = _nearest(spread, inexact), _nearest_root(spread, inexact)
    inexact |= _divide(spread, count)
    return variance, deviation, _nearest_root(spread, inexact)


def _with_specials(number: float, specials: Any) -> float:
    if specials == ir.SAW_POSITIVE_INFINITY:
        return math.inf
    if specials == ir.SAW_NEGATIVE_INFINITY:
        return -math.inf
    return math.nan if specials != 0 else number


def _used(term: Term) -> tuple[int, int]:
    """The rows from the lowest digit that is not zero to just past the highest."""
    start, stop = term.length, 0
    for row in range(term.length):
        if term.digits[row] != 0:
            start, stop = min(start, row), row + 1
    return start, stop


def _sum(terms: tuple[Term, ...], room: int, guard: int) -> _Magnitude:
    """The sum of the terms, with `guard` zeros below it. Only digits that are in use are worked on."""
    spans = [_used(term) for term in terms]
    low, high = 1000, -1000
    for number, term in enumerate(terms):
        start, stop = spans[number]
        if start < stop:
            low, high = min(low, term.low + start - guard), max(high, term.low + stop)
    length = max(high + 2 - low, 0)
    digits = np.empty(room, np.int64)
    for row in range(length + 1):
        digits[row] = 0
    for number, term in enumerate(terms):
        start, stop = spans[number]
        for row in range(start, stop):
            digits[term.low + row - low] += term.digits[row] & _MASK
            digits[term.low + row - low + 1] += term.digits[row] >> DIGIT_BITS
    negative = _carry(digits, length, 1)
    if negative:
        _carry(digits, length, -1)
    return _Magnitude(digits, length, low, negative)


def _carry(digits: Any, length: int, sign: int) -> bool:
    """Multiplies by the sign and carries, in two's complement. True if the result is negative."""
    carry = np.int64(0)
    for row in range(length):
        carry += digits[row] * sign
        digits[row] = carry & _MASK
        carry >>= DIGIT_BITS
    return bool(carry < 0)


def _minus_square(number: _Magnitude) -> Term:
    digits = np.empty(_SQUARE_DIGITS, np.int64)
    for row in range(2 * number.length):
        digits[row] = 0
    for row in range(number.length):
        for other in range(number.length):
            product = number.digits[row] * number.digits[other]  # unsigned, so it may wrap
            digits[row + other] -= product & _MASK
            digits[row + other + 1] -= product >> DIGIT_BITS & _MASK
    return Term(digits, 2 * number.length, 2 * number.low)


def _divide(number: _Magnitude, divisor: int) -> bool:
    """Divides in place, rounding down. True if something remained."""
    remainder = np.int64(0)
    for row in range(number.length - 1, -1, -1):
        dividend = remainder << DIGIT_BITS | number.digits[row]
        number.digits[row] = dividend // divisor
        remainder = dividend - number.digits[row] * divisor
    return bool(remainder != 0)


def _bit_length(number: _Magnitude) -> int:
    bits = 0
    for row in range(number.length):
        if number.digits[row] != 0:
            bits = DIGIT_BITS * row + 64 - int(leading_zeros(number.digits[row]))
    return bits


def _bits(number: _Magnitude, start: int, count: int) -> Any:
    """Up to 32 bits, from bit `start` upward."""
    row = start // DIGIT_BITS
    pair = number.digits[row] | number.digits[row + 1] << DIGIT_BITS
    return pair >> start % DIGIT_BITS & (1 << count) - 1


def _any_below(number: _Magnitude, bit: int) -> bool:
    rows = bit // DIGIT_BITS
    found = number.digits[rows] & (np.int64(1) << bit % DIGIT_BITS) - 1
    for row in range(rows):
        found |= number.digits[row]
    return bool(found != 0)


def _nearest(number: _Magnitude, inexact: bool) -> float:
    start = _bit_length(number) - 62
    if start < 0:
        return 0.0
    leading = _bits(number, start + 31, 31) << 31 | _bits(number, start, 31)
    size = _to_float(leading, DIGIT_BITS * number.low + start, inexact | _any_below(number, start))
    return -size if number.negative else size


def _nearest_root(number: _Magnitude, inexact: bool) -> float:
    start = (_bit_length(number) + 1) // 2 * 2 - 112
    if start < 0:
        return 0.0
    root, remainder = np.int64(0), np.int64(0)
    for bit in range(110, -2, -2):
        remainder = remainder << 2 | _bits(number, start + bit, 2)
        trial = root << 2 | 1
        root <<= 1
        if remainder >= trial:
            remainder -= trial
            root |= 1
    inexact |= bool(remainder != 0) | _any_below(number, start)
    return _to_float(root << 6, (DIGIT_BITS * number.low + start) // 2 - 6, inexact)


def _to_float(leading: Any, exponent: int, inexact: bool) -> float:
    """The float nearest to leading * 2 ** exponent, or a little more. `leading` has 62 bits."""
    dropped = max(62 - 53, -1074 - exponent)
    field = exponent + dropped + 1074  # the leading bit of a normal number adds one more
    if field > 2045:
        return math.inf
    dropped = min(dropped, 63)
    kept = leading >> dropped
    rest = leading - (kept << dropped)
    half = np.int64(1) << dropped - 1
    kept += (rest | (kept & 1) | inexact) > half
    return float((kept + (np.int64(field) << 52)).view(np.float64))
