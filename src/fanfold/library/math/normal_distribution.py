"""The standard normal distribution function, its logarithm and its inverse."""

from __future__ import annotations

import numpy as np

from fanfold.compiler.intrinsics import FloatFunction, rarely
from fanfold.library.math import wide
from fanfold.library.math.coefficients import NDTR, NDTRI, NDTRI_TAIL
from fanfold.library.math.error_function import scaled_tail
from fanfold.library.math.exponentials import exp_wide, scale_wide
from fanfold.library.math.floats import Float, at_most, by_type, scale
from fanfold.library.math.wide import Wide
from fanfold.library.math.wide_logarithms import log_of_parts, log_wide, parts_of, parts_of_one_plus


def _within_range(a: Float) -> Float:
    """The tail beyond the limit rounds to zero."""
    return at_most(a, by_type(a, 14.5, 38.75))


def _tail(a: Float, scaled: Wide) -> tuple[Wide, Float, Float]:
    """p, k and the carrier of k, with ndtr(-a) = p * 2**k."""
    gaussian, k, carrier = exp_wide(wide.exact_product(-0.5 * a, a))
    return wide.multiply(gaussian, scaled), k, carrier


@FloatFunction
def ndtr(x: Float) -> Float:
    """The probability that a standard normal is below x, accurate far into the lower tail."""
    a = _within_range(abs(x))
    (high, low), k, carrier = _tail(a, scaled_tail(a, 5, NDTR))
    tail = scale(high + low, k, carrier)
    return tail if x < 0 else 1 - tail


@FloatFunction
def log_ndtr(x: Float) -> Float:
    """log(ndtr(x)), accurate where that would underflow or round to zero."""
    zero = type(x)(0)
    scaled = scaled_tail(at_most(abs(x), by_type(x, 2.0**20, 2.0**40)), 5, NDTR)  # beyond, x**2 hides it
    if x < 0:
        exponent, parts = wide.exact_product(-0.5 * x, x), parts_of(scaled)
    else:
        high, low = scale_wide(*_tail(_within_range(x), scaled))
        exponent, parts = (zero, zero), parts_of_one_plus((-high, -low))
    return -abs(wide.rounded(wide.add(exponent, log_of_parts(*parts))))


@FloatFunction
def ndtri(p: Float) -> Float:
    """The x whose ndtr is p. It is infinite at 0 and 1, and NaN outside them."""
    real = type(p)
    lesser = p if p < 0.5 else 1 - p
    is_far = lesser < 0.0005
    # The logarithm of 4p(1 - p) makes the middle an even function that is almost a straight line.
    high, low = log_wide((lesser, real(0)) if is_far else wide.add_product(-4 * lesser, lesser, 4 * lesser))
    factor = wide.polynomial(wide.plus((-high, -low), real(-3.125)), NDTRI)
    high_part, low_part = wide.multiply(wide.ordered_sum(real(0.5), -lesser), factor)
    distance = high_part + low_part
    if rarely(is_far):
        root = wide.sqrt((-high, -low))
        inverse = wide.divide((real(1), real(0)), wide.sqrt(root))
        factor = wide.polynomial(wide.plus(inverse, real(-0.40625)), NDTRI_TAIL, ordered=False)
        distance = real(np.inf) if lesser == 0 else wide.rounded(wide.multiply(root, factor))
    return -distance if p < 0.5 else distance
