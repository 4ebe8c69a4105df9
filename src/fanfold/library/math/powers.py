"""Powers and roots."""

from __future__ import annotations

import numpy as np

from fanfold.compiler.intrinsics import FloatFunction, fma, rarely
from fanfold.library.math import wide
from fanfold.library.math.coefficients import INVERSE_CBRT, LOG2_RATIO_FINE
from fanfold.library.math.exponentials import exp2_wide
from fanfold.library.math.floats import (
    Float,
    by_type,
    decompose,
    polynomial,
    power_of_two,
    round_exponent,
    scale,
)
from fanfold.library.math.logarithms import log2_wide


@FloatFunction
def pow(x: Float, y: Float) -> Float:
    """x**y, exact wherever a float can hold it."""
    real = type(x)
    (high, low), k, carrier = exp2_wide(wide.times(log2_wide(abs(x), LOG2_RATIO_FINE), y))
    result = scale(high + low, k, carrier)
    if rarely(np.signbit(x) | np.isnan(result)):
        whole = np.rint(y) == y
        odd = whole & (np.rint(0.5 * y) != 0.5 * y)
        result = np.copysign(result, x) if odd else result
        result = real(np.nan) if (x < 0) & (x > -np.inf) & ~whole else result
        result = real(1) if (y == 0) | (x == 1) | ((x == -1) & np.isinf(y)) else result
    return result


@FloatFunction
def sqrt(x: Float) -> Float:
    """The square root, correctly rounded."""
    return np.sqrt(x)


@FloatFunction
def rsqrt(x: Float) -> Float:
    """1 / sqrt(x)."""
    y = 1 / np.sqrt(x)
    if isinstance(x, np.float32):
        return y
    # One Newton step, which is NaN at zero and infinity.
    root, root_low = wide.exact_product(x, y)
    refined = fma(0.5 * y, fma(-root_low, y, fma(-root, y, 1)), y)
    return y if np.isnan(refined) else refined


@FloatFunction
def cbrt(x: Float) -> Float:
    """The cube root, exact for cubes."""
    real = type(x)
    k, f = decompose(abs(x))
    third, carrier = round_exponent(k, 1 / 3)
    rest = fma(third, -3, k)
    cube = (1 + f) * (real(1) if rest == 0 else real(2) if rest > 0 else real(0.5))
    inverse = polynomial(f, INVERSE_CBRT)
    inverse *= real(1) if rest == 0 else real(0.7937005259840998) if rest > 0 else real(1.2599210498948732)
    # One Newton step from a root that is good to half the precision.
    slope = inverse * inverse
    root = cube * slope
    square, square_low = wide.exact_product(root, root)
    root = fma(fma(-square_low, root, fma(-square, root, cube)), slope * (1 / 3), root)
    result = np.copysign(root * power_of_two(carrier), x)
    return result if np.isfinite(k) else x


@FloatFunction
def hypot(x: Float, y: Float) -> Float:
    """sqrt(x**2 + y**2), without overflow or underflow on the way."""
    real = type(x)
    swap = abs(x) < abs(y)
    large, small = (abs(y) if swap else abs(x)), (abs(x) if swap else abs(y))
    limit, step = by_type(x, 2.0**50, 2.0**450), by_type(x, 2.0**100, 2.0**700)
    shrink = 1 / step if large > limit else step if large < 1 / limit else real(1)
    restore = step if large > limit else 1 / step if large < 1 / limit else real(1)
    large, small = large * shrink, small * shrink
    if isinstance(x, np.float32):
        root = np.sqrt(fma(large, large, small * small))
    else:
        square, square_low = wide.exact_product(large, large)
        total, total_low = wide.add_product(small, small, square)
        root, root_low = wide.sqrt((total, total_low + square_low))
        root += root_low
    return real(np.inf) if np.isinf(x) | np.isinf(y) else root * restore
