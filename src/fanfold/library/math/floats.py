"""The two float formats, and the steps that most functions share.

A Python literal takes the type of the NumPy float beside it. One that stands alone, as an arm of a
conditional, is cast with `real = type(x)`, so that plain Python keeps to one type as compiled code does.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fanfold.compiler.intrinsics import fma, rarely
from fanfold.library.math.coefficients import ByType

Float: TypeAlias = Any  # np.float32 or np.float64, the same throughout a call


class Format(NamedTuple):
    word: Any  # the unsigned integer type of the same size
    width: int
    fraction_bits: int
    bias: int
    smallest_normal: float
    negligible: float  # the square of a smaller number is lost when added to 1


_SINGLE = Format(np.uint32, 32, 23, 127, 2.0**-126, 2.0**-12)
_DOUBLE = Format(np.uint64, 64, 52, 1023, 2.0**-1022, 2.0**-27)


def format_of(x: Float) -> Format:
    return _SINGLE if isinstance(x, np.float32) else _DOUBLE


def by_type(x: Float, single: float, double: float) -> Float:
    """One of two constants, in the type of x."""
    return np.float32(single) if isinstance(x, np.float32) else np.float64(double)


def at_most(x: Float, limit: Float) -> Float:
    """The smaller of the two, or x if that is NaN."""
    return limit if x > limit else x


def polynomial(x: Float, table: ByType, lowest: int = 0) -> Float:
    """Horner's rule over the coefficients from `lowest` up. A gang's other registers hide its latency."""
    real = type(x)
    coefficients = table[real]
    total = real(coefficients[-1])
    for i in range(len(coefficients) - 2, lowest - 1, -1):
        total = fma(total, x, real(coefficients[i]))
    return total


def round_product(x: Float, factor: float, bias: int) -> tuple[Float, Float]:
    """The integer k nearest to x * factor, and a carrier: a float whose low bits hold k + bias.

    Adding a number so large that its last place is 1 does the rounding, with no conversion.
    """
    real = type(x)
    shifter = real((3 << (format_of(x).fraction_bits - 1)) + bias)
    carrier = fma(x, real(factor), shifter)
    return carrier - shifter, carrier


def round_exponent(x: Float, factor: float) -> tuple[Float, Float]:
    """`round_product` for a k that is to be an exponent."""
    return round_product(x, factor, format_of(x).bias)


def power_of_two(carrier: Float) -> Float:
    """2**k from the carrier of `round_exponent`, if that is a normal number."""
    form = format_of(carrier)
    return (carrier.view(form.word) << form.fraction_bits).view(type(carrier))


def scale(x: Float, k: Float, carrier: Float) -> Float:
    """x * 2**k, for an x near 1 and any k from `round_exponent`. Where k is huge, x may be anything."""
    real, form = type(x), format_of(x)
    result = x * power_of_two(carrier)
    if rarely(abs(k) >= form.bias):
        reach = 2 * form.fraction_bits
        step = real(reach) if k > 0 else real(-reach)
        result = x * power_of_two(carrier - step) * (real(2.0**reach) if k > 0 else real(2.0**-reach))
        beyond = real(np.inf) if k > 0 else real(0)
        result = beyond if abs(k) >= form.bias + reach else result
    return result


def decompose(x: Float) -> tuple[Float, Float]:
    """k and f with x = 2**k * (1 + f), and 1 + f between sqrt(1/2) and sqrt(2).

    If x is not positive and finite, k is log2(x) and f is some number in its usual range.
    """
    real, form = type(x), format_of(x)
    # The exponent field becomes a float by being put in the low bits of this one.
    shifter = real(1 << form.fraction_bits)
    offset = shifter + form.bias
    if rarely(not ((x >= form.smallest_normal) & (x < np.inf))):
        special = real(np.inf) if x == 0 else -np.sqrt(x)
        subnormal = (x > 0) & (x < form.smallest_normal)
        offset = offset + form.fraction_bits if subnormal else offset
        offset = offset if (x > 0) & (x < np.inf) else special
        x = x * shifter if subnormal else x
    sqrt_half = real(0.7071067811865476).view(form.word)
    bits = x.view(form.word) + (real(1).view(form.word) - sqrt_half)
    k = ((bits >> form.fraction_bits) | shifter.view(form.word)).view(real) - offset
    return k, ((bits & ((1 << form.fraction_bits) - 1)) + sqrt_half).view(real) - 1
