"""The error function and its complement."""

from __future__ import annotations

import numpy as np

from fanfold.compiler.intrinsics import FloatFunction, fma
from fanfold.library.math import wide
from fanfold.library.math.coefficients import ERF, ERF_TAIL, ERFC, EXP2, ByType
from fanfold.library.math.exponentials import exp_wide
from fanfold.library.math.floats import (
    Float,
    at_most,
    by_type,
    polynomial,
    power_of_two,
    round_exponent,
    scale,
)
from fanfold.library.math.wide import Wide


@FloatFunction
def erf(x: Float) -> Float:
    """The error function."""
    a = at_most(abs(x), by_type(x, 4, 6))
    high, low = wide.polynomial(wide.exact_product(a, a), ERF)
    # Lifted, so that the product with the low part does not underflow.
    lifted = a * 2.0**64
    near = fma(lifted, high, lifted * low) * 2.0**-64
    exponent = polynomial(a - 1, ERF_TAIL)
    k, carrier = round_exponent(exponent, 1)
    far = fma(-polynomial(exponent - k, EXP2), power_of_two(carrier - 3), 1)
    return np.copysign(near if a < 1 else far, x)


@FloatFunction
def erfc(x: Float) -> Float:
    """1 - erf(x), accurate far into the tail."""
    a = at_most(abs(x), by_type(x, 10.25, 27.5))
    factor = scaled_tail(a, 4, ERFC)
    gaussian, k, carrier = exp_wide(wide.exact_product(-a, a))
    high, low = wide.multiply(gaussian, factor)
    tail = scale(high + low, k, carrier)
    return 2 - tail if x < 0 else tail


def scaled_tail(a: Float, centre: int, table: ByType) -> Wide:
    """The area under a bell curve beyond a, without its exponential factor."""
    real = type(a)
    shifted = wide.exact_sum(a, real(centre))
    t = wide.divide(wide.exact_sum(a, real(-centre)), shifted)
    return wide.divide(wide.polynomial(t, table, ordered=False), shifted)
