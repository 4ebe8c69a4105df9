"""Arithmetic on unevaluated sums (high, low) of two floats, which have nearly twice the precision.

Results are not renormalised: `high` is what ordinary arithmetic gives, infinities too, and `low` is its
error. Where `high` is not finite, `low` is meaningless.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from fanfold.compiler.intrinsics import fma
from fanfold.library.math import floats
from fanfold.library.math.coefficients import ByType
from fanfold.library.math.floats import Float

Wide: TypeAlias = tuple[Float, Float]


def constant(like: Float, table: ByType) -> Wide:
    real = type(like)
    return real(table[real][0]), real(table[real][1])


def exact_sum(a: Float, b: Float) -> Wide:
    high = a + b
    b_share = high - a
    return high, (a - (high - b_share)) + (b - b_share)


def ordered_sum(a: Float, b: Float) -> Wide:
    """`exact_sum` where a is a multiple of the last place of b: if it is the larger, or zero."""
    high = a + b
    return high, (a - high) + b


def exact_product(a: Float, b: Float) -> Wide:
    high = a * b
    return high, fma(a, b, -high)


def add_product(a: Float, b: Float, c: Float) -> Wide:
    """a * b + c, where the product is at most half of c, or c is zero."""
    high = fma(a, b, c)
    return high, fma(a, b, c - high)


def plus(a: Wide, b: Float) -> Wide:
    high, low = exact_sum(a[0], b)
    return high, low + a[1]


def add(a: Wide, b: Wide) -> Wide:
    high, low = plus(a, b[0])
    return high, low + b[1]


def times(a: Wide, b: Float) -> Wide:
    high, low = exact_product(a[0], b)
    return high, fma(a[1], b, low)


def multiply(a: Wide, b: Wide) -> Wide:
    high, low = times(a, b[0])
    return high, fma(a[0], b[1], low)


def divide(a: Wide, b: Wide) -> Wide:
    """The quotient, by one division. The reciprocal of b must be a normal number, or b zero."""
    reciprocal = 1 / b[0]
    high = a[0] * reciprocal
    return high, fma(-high, b[1], fma(-high, b[0], a[0]) + a[1]) * reciprocal


def sqrt(a: Wide) -> Wide:
    high = np.sqrt(a[0])
    # The small addend changes nothing but a zero divisor.
    divisor = fma(high, 2, floats.format_of(high).smallest_normal)
    return high, (fma(-high, high, a[0]) + a[1]) / divisor


def polynomial(x: Wide, table: ByType, ordered: bool = True) -> Wide:
    """Horner's rule, made wide for the lowest coefficients: those that the table gives as pairs.

    `ordered` says that each of these outweighs the higher terms, as `add_product` needs.
    """
    real = type(x[0])
    coefficients = table[real]
    pairs = len([c for c in coefficients if isinstance(c, tuple)])
    high, low = floats.polynomial(x[0], table, pairs), real(0)
    for i in range(pairs - 1, -1, -1):
        leading, trailing = coefficients[i]
        if ordered:
            total, error = add_product(high, x[0], real(leading))
        else:
            product, product_error = exact_product(high, x[0])
            total, error = exact_sum(product, real(leading))
            error += product_error
        error = fma(high, x[1], error + trailing if trailing else error)
        high, low = total, (error if i == pairs - 1 else fma(low, x[0], error))
    return high, low


def rounded(a: Wide) -> Float:
    total = a[0] + a[1]
    return total if np.isfinite(a[0]) else a[0]
