"""The logarithm of the gamma function."""

from __future__ import annotations

import numpy as np

from fanfold.compiler.intrinsics import FloatFunction, rarely
from fanfold.library.math import wide
from fanfold.library.math.coefficients import LGAMMA, SIN_OF_HALF_TURNS, STIRLING, STIRLING_CONSTANT
from fanfold.library.math.floats import Float, format_of, polynomial
from fanfold.library.math.wide import Wide
from fanfold.library.math.wide_logarithms import log_wide


@FloatFunction
def lgamma(x: Float) -> Float:
    """log(abs(gamma(x))). It is infinite at zero and at the negative integers."""
    real, a = type(x), abs(x)
    result = _of_positive(a)
    if rarely(x < -(format_of(x).negligible ** 2)):
        # gamma(-a) gamma(a) = -pi / (a sin(pi a))
        r = abs(a - np.rint(a))
        sine = wide.times(wide.polynomial(wide.exact_product(r, r), SIN_OF_HALF_TURNS, ordered=False), r)
        high, low = wide.add(result, log_wide(wide.times(sine, a)))
        result = (-high, -low) if r > 0 else (real(np.inf), low)
    return real(np.inf) if (a == 0) | (a == np.inf) else wide.rounded(result)


def _of_positive(x: Float) -> Wide:
    real = type(x)
    logarithm = log_wide(wide.add_product(x, x, x) if x < 0.5 else (x, real(0)))
    if x < 2.5:
        # gamma(2 + r) = (1 + r) gamma(1 + r) = r (1 + r) gamma(r). The factor r keeps the zeros accurate.
        r = x if x < 0.5 else x - 1 if x < 1.5 else x - 2
        near_two = wide.times(wide.polynomial((r, real(0)), LGAMMA, ordered=False), r)
        return wide.add(near_two, (-logarithm[0], -logarithm[1]) if x < 1.5 else (real(0), real(0)))
    inverse = 1 / x
    constant, constant_low = wide.constant(x, STIRLING_CONSTANT)
    rest, rest_low = wide.add_product(inverse, polynomial(inverse * inverse, STIRLING), constant)
    main = wide.multiply(wide.ordered_sum(x, real(-0.5)), wide.plus(logarithm, real(-1)))
    return wide.add(main, (rest, rest_low + constant_low))
