"""Adds numbers that are known by their logarithms."""

from __future__ import annotations

from fanfold.compiler.intrinsics import FloatFunction
from fanfold.library.math import wide
from fanfold.library.math.exponentials import exp_wide, scale_wide
from fanfold.library.math.floats import Float, by_type
from fanfold.library.math.wide_logarithms import log_of_parts, parts_of_one_plus


@FloatFunction
def logaddexp(x: Float, y: Float) -> Float:
    """log(exp(x) + exp(y)), without overflow or underflow on the way."""
    zero, least = type(x)(0), by_type(x, -118, -770)  # whose exponential rounds to zero
    larger, smaller = (x, y) if x > y else (y, x)
    gap = wide.exact_sum(smaller, -larger)
    gap = (zero, zero) if x == y else (least, zero) if gap[0] < least else gap  # infinities too
    gain = log_of_parts(*parts_of_one_plus(scale_wide(*exp_wide(gap))))
    return wide.rounded(wide.plus(gain, larger))
