"""Exponentials. Each writes its argument as k ln 2 + r, approximates at r, and scales by 2**k."""

from __future__ import annotations

from fanfold.compiler.intrinsics import FloatFunction, bounded, fma
from fanfold.library.math import wide
from fanfold.library.math.coefficients import EXP, EXP2, EXP2_WIDE, EXPM1, LN_2, LOG2_E
from fanfold.library.math.floats import (
    Float,
    at_most,
    by_type,
    format_of,
    polynomial,
    power_of_two,
    round_exponent,
    scale,
)
from fanfold.library.math.wide import Wide


def reduce_by_ln_2(x: Float) -> tuple[Wide, Float, Float]:
    """r, k and the carrier of k, with x = k ln 2 + r."""
    k, carrier = round_exponent(x, LOG2_E[type(x)][0])
    ln_2, ln_2_low = wide.constant(x, LN_2)
    return wide.add_product(k, -ln_2_low, fma(k, -ln_2, x)), k, carrier


@FloatFunction
def exp(x: Float) -> Float:
    """e**x."""
    r, k, carrier = reduce_by_ln_2(x)
    return scale(polynomial(bounded(r[0], 0.375), EXP), k, carrier)


@FloatFunction
def exp2(x: Float) -> Float:
    """2**x, exact for integers."""
    k, carrier = round_exponent(x, 1)
    return scale(polynomial(bounded(x - k, 0.5), EXP2), k, carrier)


def exp2_wide(x: Wide) -> tuple[Wide, Float, Float]:
    """p, k and the carrier of k, with 2**x = p * 2**k."""
    k, carrier = round_exponent(x[0], 1)
    return wide.polynomial(wide.ordered_sum(x[0] - k, x[1]), EXP2_WIDE), k, carrier


def exp_wide(x: Wide) -> tuple[Wide, Float, Float]:
    """p, k and the carrier of k, with e**x = p * 2**k."""
    return exp2_wide(wide.multiply(x, wide.constant(x[0], LOG2_E)))


def scale_wide(p: Wide, k: Float, carrier: Float) -> Wide:
    """p * 2**k, which may underflow but not overflow."""
    high, low = wide.ordered_sum(*p)
    return scale(high, k, carrier), low * power_of_two(carrier) if k > -format_of(k).bias else type(k)(0)


def half_expm1(x: Float) -> Wide:
    """(e**x - 1) / 2, for x from -40 to just past the overflow of e**x. The half keeps 2**k finite."""
    (r, r_low), _, carrier = reduce_by_ln_2(x)
    head, tail = wide.add_product(0.5 * r, r, r)
    tail = fma(r * r * r, polynomial(r, EXPM1), fma(r_low, head, r_low + tail))
    power = power_of_two(carrier - 1)
    base, base_low = wide.exact_sum(power, type(x)(-0.5))
    high, low = wide.ordered_sum(base, power * head)
    return high, fma(power, tail, low + base_low)


@FloatFunction
def expm1(x: Float) -> Float:
    """e**x - 1, accurate near zero."""
    high, low = half_expm1(-at_most(-at_most(x, by_type(x, 88.9, 709.9)), type(x)(40)))
    return x if abs(x) < format_of(x).negligible ** 2 else 2 * (high + low)
