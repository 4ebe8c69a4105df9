"""The natural logarithm of a wide number, five bits beyond a float, for functions that go on from it."""

from __future__ import annotations

from fanfold.compiler.intrinsics import fma
from fanfold.library.math import wide
from fanfold.library.math.coefficients import LN_2, LOG_OF_QUOTIENT
from fanfold.library.math.floats import (
    Float,
    at_most,
    decompose,
    format_of,
    polynomial,
    power_of_two,
    round_exponent,
)
from fanfold.library.math.wide import Wide


def parts_of(x: Wide) -> tuple[Float, Wide]:
    """k and f, as `decompose` gives them. The logarithm is NaN unless x is positive and finite."""
    k, f = decompose(x[0])
    limit = type(k)(format_of(k).bias - 1)
    _, carrier = round_exponent(at_most(-at_most(k, limit), limit), 1)
    return k, (f, x[1] * power_of_two(carrier))


def parts_of_one_plus(x: Wide) -> tuple[Float, Wide]:
    k, f = parts_of(wide.plus(x, type(x[0])(1)))
    return k, (x if k == 0 else f)


def log_of_parts(k: Float, f: Wide) -> Wide:
    """k ln 2 + log(1 + f), with 1 + f = (2 + t) / (2 - t)."""
    base, base_low = wide.add_product(type(k)(0.5), f[0], type(k)(1))
    t, t_low = wide.divide(f, (base, fma(0.5, f[1], base_low)))
    z = t * t
    rest = fma(t * z, polynomial(z, LOG_OF_QUOTIENT), fma(0.25 * z, t_low, t_low))
    whole, whole_low = wide.times(wide.constant(k, LN_2), k)
    high, low = wide.ordered_sum(whole, t)
    return wide.ordered_sum(high, rest + (low + whole_low))


def log_wide(x: Wide) -> Wide:
    return log_of_parts(*parts_of(x))
