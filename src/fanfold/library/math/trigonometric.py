"""Sine, cosine and tangent. Each writes |x| as a number of quarter turns plus r, at most an eighth turn."""

from __future__ import annotations

from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import FloatFunction, at, bounded, fma, rarely
from fanfold.library.math import wide
from fanfold.library.math.coefficients import COS, HALF_PI, R_COT, SIN, TWO_OVER_PI
from fanfold.library.math.floats import Float, by_type, format_of, polynomial, round_product
from fanfold.library.math.wide import Wide

# Entry i is the integer part of 2**(8i - 9) * 2 / pi, modulo 2**16. Entries overlap, so that one holds
# the byte that ends at any given bit.
_WINDOWS = np.array([(TWO_OVER_PI >> (1209 - 8 * i)) & 0xFFFF for i in range(150)], np.uint32)


def _reduce_huge(a: Float) -> tuple[Any, Wide]:
    """Payne and Hanek's reduction: a times 2 / pi in integers, a byte at a time from the lowest that counts.

    Bits of 2 / pi that give whole turns are skipped. Digits run from -128 to 127, so that the fraction is
    signed, and a small one has no leading digits to cancel.
    """
    real, form = type(a), format_of(a)
    word, bits = form.word, a.view(form.word)
    significand = (bits & ((1 << form.fraction_bits) - 1)) | (1 << form.fraction_bits)
    position = np.int32(bits >> form.fraction_bits) - (form.bias + form.fraction_bits - 16)
    units, shift = position >> 3, np.uint32(7 - (position & 7))
    # Enough bytes for the significand, for the worst cancellation of any float, and for the result.
    index = units + (11 if isinstance(a, np.float32) else 22)
    carry, high, low = word(0), real(0), real(0)
    while index > units:
        total = significand * word((at(_WINDOWS, index) >> shift) & 255) + carry + 128
        high, error = wide.ordered_sum(real(np.int32(total & 255) - 128), high)
        carry, high, low = total >> 8, high * 2.0**-8, (low + error) * 2.0**-8
        index -= 1
    quadrant = significand * word(at(_WINDOWS, units) >> shift) + carry
    high, low = wide.multiply((high, low), wide.constant(a, HALF_PI))
    return quadrant, wide.ordered_sum(high, low + (a - a))  # a - a is NaN for an infinity


def _reduce(a: Float, need_low: bool) -> tuple[Any, Wide]:
    """The quadrant, in the low two bits of a word, and r, for an a that is not negative."""
    real = type(a)
    first, second, third = HALF_PI[real]
    k, carrier = round_product(a, 1 / first, 0)
    quadrant = carrier.view(format_of(a).word)
    r = fma(k, real(-first), a)  # exact
    if need_low:
        product, product_low = wide.exact_product(k, real(-second))
        r, low = wide.ordered_sum(r, product)
        low = fma(k, real(-third), low + product_low)
    else:
        r, low = fma(k, real(-third), fma(k, real(-second), r)), real(0)
    if rarely(a > by_type(a, 2.0**17, 2.0**36)):
        quadrant, (r, low) = _reduce_huge(a)
    return quadrant, (r, low)


def _sine_and_cosine(a: Float) -> tuple[Any, Float, Float]:
    """The quadrant, sin(r) and cos(r)."""
    quadrant, (r, low) = _reduce(a, need_low=isinstance(a, np.float64))
    r = bounded(r, 0.875)
    z = r * r
    if isinstance(a, np.float32):
        return quadrant, fma(r * z, polynomial(z, SIN), r), fma(z, fma(z, polynomial(z, COS), -0.5), 1)
    head, tail = wide.add_product(-0.5 * r, r, type(a)(1))
    sine = r + fma(r * z, polynomial(z, SIN), low * head)
    cosine = head + fma(z * z, polynomial(z, COS), fma(-r, low, tail))
    return quadrant, sine, cosine


def _negate_if_top_bit(x: Float, bits: Any) -> Float:
    form = format_of(x)
    return (x.view(form.word) ^ (bits & type(x)(-0.0).view(form.word))).view(type(x))


@FloatFunction
def sin(x: Float) -> Float:
    """The sine of an angle in radians."""
    form = format_of(x)
    quadrant, sine, cosine = _sine_and_cosine(abs(x))
    result = sine if quadrant & 1 == 0 else cosine
    return _negate_if_top_bit(result, (quadrant << (form.width - 2)) ^ x.view(form.word))


@FloatFunction
def cos(x: Float) -> Float:
    """The cosine of an angle in radians."""
    quadrant, sine, cosine = _sine_and_cosine(abs(x))
    result = cosine if quadrant & 1 == 0 else sine
    return _negate_if_top_bit(result, (quadrant + 1) << (format_of(x).width - 2))


@FloatFunction
def tan(x: Float) -> Float:
    """The tangent of an angle in radians."""
    form = format_of(x)
    quadrant, (r, r_low) = _reduce(abs(x), need_low=True)
    # The division needs a low part that is small beside r even after cancellation.
    r, r_low = wide.ordered_sum(r, r_low)
    z, z_low = wide.exact_product(r, r)
    p, p_low = wide.polynomial((z, fma(r + r, r_low, z_low)), R_COT)
    even = quadrant & 1 == 0
    top = (r if even else p, r_low if even else p_low)
    bottom = (p if even else r, p_low if even else r_low)
    high, low = wide.divide(top, bottom)
    return _negate_if_top_bit(high + low, (quadrant << (form.width - 1)) ^ x.view(form.word))
