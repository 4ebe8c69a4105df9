"""Hyperbolic functions and their inverses."""

from __future__ import annotations

import numpy as np

from fanfold.compiler.intrinsics import FloatFunction, fma
from fanfold.library.math import wide
from fanfold.library.math.coefficients import COSH, EXP, SINH, TANH
from fanfold.library.math.exponentials import half_expm1, reduce_by_ln_2
from fanfold.library.math.floats import (
    Float,
    at_most,
    by_type,
    format_of,
    polynomial,
    power_of_two,
    round_exponent,
)
from fanfold.library.math.logarithms import log_of_wide


def _mean_of_exponentials(a: Float, sign: int) -> Float:
    """(e**a + sign * e**-a) / 2 for an a that is not negative, from cosh(r) and sinh(r): no division."""
    (r, r_low), k, carrier = reduce_by_ln_2(at_most(a, by_type(a, 89.5, 710.6)))
    # A quarter of 2**k and of 2**-k, since a half may overflow where the result does not.
    rising = power_of_two(carrier - 2)
    falling = sign * power_of_two(round_exponent(at_most(k, type(a)(64)) + 2, -1)[1])
    cosh_weight, lost = wide.ordered_sum(rising, falling)
    sinh_weight = rising - falling
    z = r * r
    cosh_tail = fma(0.5 * r, r, fma(z * z, polynomial(z, COSH), r * r_low))
    sinh_tail = fma(r * z, polynomial(z, SINH), r_low)
    high, low = wide.add_product(sinh_weight, r, cosh_weight)
    low = fma(sinh_weight, sinh_tail, fma(lost, 1 - r, low))
    return 2 * (high + fma(cosh_weight, cosh_tail, low))


@FloatFunction
def sinh(x: Float) -> Float:
    """The hyperbolic sine."""
    result = np.copysign(_mean_of_exponentials(abs(x), -1), x)
    return x if abs(x) < format_of(x).negligible else result


@FloatFunction
def cosh(x: Float) -> Float:
    """The hyperbolic cosine."""
    return _mean_of_exponentials(abs(x), 1)


@FloatFunction
def tanh(x: Float) -> Float:
    """The hyperbolic tangent."""
    a = at_most(abs(x), type(x)(20))
    if isinstance(x, np.float32):
        r, _, carrier = reduce_by_ln_2(a + a)
        far = 1 - 2 / fma(polynomial(r[0], EXP), power_of_two(carrier), 1)
        near = fma(a * (a * a), polynomial(a * a, TANH), a)
        return np.copysign(near if a < 0.625 else far, x)
    high, low = half_expm1(a + a)
    high, low = wide.ordered_sum(high, low)
    bottom, bottom_low = wide.exact_sum(high, np.float64(1))
    high, low = wide.divide((high, low), (bottom, bottom_low + low))
    return np.copysign(high + low, x)


def _log_of_sum_with_root(a: Float, addend: int) -> Float:
    """log(a + sqrt(a**2 + addend)), for an addend of 1 or -1."""
    real = type(a)
    square, square_low = wide.exact_product(a, a)
    total, total_low = wide.exact_sum(square, real(addend))
    if addend < 0:
        # Near 1 the subtraction cancels, and leaves a low part that is not small.
        root, root_low = wide.sqrt(wide.ordered_sum(total, total_low + square_low))
        high, low = wide.ordered_sum(a, root)
    else:
        root, root_low = wide.sqrt((total, total_low + square_low))
        high, low = wide.ordered_sum(root, a)
    low += root_low
    # Far out the sum is 2a, and the square may overflow.
    far = a > 2 / format_of(a).negligible
    return log_of_wide((a if far else high, real(0) if far else low), real(1) if far else real(0))


@FloatFunction
def asinh(x: Float) -> Float:
    """The inverse hyperbolic sine."""
    result = np.copysign(_log_of_sum_with_root(abs(x), 1), x)
    return x if abs(x) < format_of(x).negligible else result


@FloatFunction
def acosh(x: Float) -> Float:
    """The inverse hyperbolic cosine."""
    result = _log_of_sum_with_root(x, -1)
    return result if x >= 1 else type(x)(np.nan)


@FloatFunction
def atanh(x: Float) -> Float:
    """The inverse hyperbolic tangent."""
    one, a = type(x)(1), abs(x)
    result = np.copysign(
        0.5 * log_of_wide(wide.divide(wide.ordered_sum(one, a), wide.ordered_sum(one, -a))), x
    )
    result = type(x)(np.nan) if a > 1 else result
    return x if a < format_of(x).negligible else result
