"""Logarithms. Each writes its argument as 2**k * (1 + f); special values travel in k."""

from __future__ import annotations

import numpy as np

from fanfold.compiler.intrinsics import FloatFunction, fma
from fanfold.library.math import wide
from fanfold.library.math.coefficients import LN_2, LOG, LOG2, LOG2_RATIO, LOG10_2, LOG10_RATIO, ByType
from fanfold.library.math.floats import Float, decompose, format_of, polynomial
from fanfold.library.math.wide import Wide


def _natural(k: Float, f: Float, correction: Float | None = None) -> Float:
    """k ln 2 + log(1 + f) + correction."""
    ln_2, ln_2_low = wide.constant(f, LN_2)
    if isinstance(f, np.float32):
        rest = fma(f * f, polynomial(f, LOG), f if correction is None else correction)
        return fma(k, ln_2, rest if correction is None else f + rest)
    # log(1 + f) = 2 atanh(s), and 2s = f - sf. The division saves thirteen terms.
    s = f / (2 + f)
    z = s * s
    small = k * ln_2_low if correction is None else fma(k, ln_2_low, correction)
    return fma(k, ln_2, f + fma(s, fma(z, polynomial(z, LOG), -f), small))


@FloatFunction
def log(x: Float) -> Float:
    """The natural logarithm."""
    k, f = decompose(x)
    return _natural(k, f)


def log_of_wide(x: Wide, doublings: Float | None = None) -> Float:
    """log(x * 2**doublings), for an x that is not within `negligible` of 1."""
    k, f = decompose(x[0])
    correction = x[1] / x[0]
    correction = correction if np.isfinite(k) else type(k)(0)
    return _natural(k if doublings is None else k + doublings, f, correction)


@FloatFunction
def log1p(x: Float) -> Float:
    """log(1 + x), accurate near zero."""
    result = log_of_wide(wide.exact_sum(x, type(x)(1)))
    return fma(-0.5 * x, x, x) if abs(x) < format_of(x).negligible else result


def _log_of_fraction(f: Float, table: ByType) -> Wide:
    """The logarithm of 1 + f = (1 + s) / (1 - s), in the table's base."""
    reciprocal = 1 / (2 + f)
    s = f * reciprocal
    s_low = fma(-s, f, fma(s, -2, f)) * reciprocal
    z, z_low = wide.exact_product(s, s)
    return wide.multiply((s, s_low), wide.polynomial((z, fma(s + s, s_low, z_low)), table))


def log2_wide(x: Float, table: ByType) -> Wide:
    k, f = decompose(x)
    fraction, fraction_low = _log_of_fraction(f, table)
    high, low = wide.ordered_sum(k, fraction)
    return high, low + fraction_low


@FloatFunction
def log2(x: Float) -> Float:
    """The logarithm to base 2, exact for powers of 2."""
    if isinstance(x, np.float32):
        k, f = decompose(x)
        return fma(f, polynomial(f, LOG2), k)
    return wide.rounded(log2_wide(x, LOG2_RATIO))


@FloatFunction
def log10(x: Float) -> Float:
    """The logarithm to base 10, exact for powers of 10."""
    k, f = decompose(x)
    whole, whole_low = wide.times(wide.constant(x, LOG10_2), k)
    fraction, fraction_low = _log_of_fraction(f, LOG10_RATIO)
    high, low = wide.ordered_sum(whole, fraction)
    return wide.rounded((high, low + (whole_low + fraction_low)))
