"""Inverse trigonometric functions. Each is some eighth turns, plus or minus a series in at most 1/2."""

from __future__ import annotations

import numpy as np

from fanfold.compiler.intrinsics import FloatFunction, fma, rarely
from fanfold.library.math import wide
from fanfold.library.math.coefficients import ASIN, ATAN, HALF_PI
from fanfold.library.math.floats import Float, by_type, polynomial
from fanfold.library.math.wide import Wide


def _add_turns(quarter_turns: Float, factor: Float, angle: Wide) -> Float:
    """quarter_turns * pi / 2 + factor * angle, where the factor is a power of two of either sign."""
    half_pi, half_pi_low = wide.constant(factor, HALF_PI)
    head = factor * angle[0]
    high = fma(quarter_turns, half_pi, head)
    low = fma(quarter_turns, half_pi_low, fma(quarter_turns, half_pi, -high) + head)
    return high + fma(factor, angle[1], low)


def _small_arcsine(a: Float) -> Wide:
    """asin(a) for an a up to 1/2, and above that acos(a) / 2, which is asin(sqrt((1 - a) / 2))."""
    near_one = a > 0.5
    z = fma(a, -0.5, 0.5) if near_one else a * a
    root, root_low = wide.sqrt((z, type(a)(-0.0)))
    s = root if near_one else a
    if isinstance(a, np.float32):
        return s, s * z * polynomial(z, ASIN)
    root_low = fma(0.5 * z, root_low, root_low)
    return s, fma(s * z, polynomial(z, ASIN), root_low if near_one else np.float64(0))


@FloatFunction
def asin(x: Float) -> Float:
    """The inverse sine, from -pi / 2 to pi / 2."""
    real, near_one = type(x), abs(x) > 0.5
    quarter_turns, factor = (real(1) if near_one else real(0)), (real(-2) if near_one else real(1))
    return np.copysign(_add_turns(quarter_turns, factor, _small_arcsine(abs(x))), x)


@FloatFunction
def acos(x: Float) -> Float:
    """The inverse cosine, from 0 to pi."""
    real, near_one = type(x), abs(x) > 0.5
    sign = np.copysign(real(1), x)
    quarter_turns, factor = (1 - sign if near_one else real(1)), (2 * sign if near_one else -sign)
    return _add_turns(quarter_turns, factor, _small_arcsine(abs(x)))


def _small_arctangent(small: Float, large: Float) -> tuple[Float, Wide]:
    """atan(small / large), as 0 or 1/2 of a quarter turn and the rest."""
    real = type(small)
    # Above 1/2, atan(t) = pi / 4 + atan((t - 1) / (t + 1)), and the subtraction is exact.
    steep = small + small > large
    top = small - large if steep else small
    bottom, bottom_low = wide.ordered_sum(large, small if steep else real(0))
    q = top / bottom
    z = q * q
    if isinstance(q, np.float32):
        tail = q * z * polynomial(z, ATAN)
    else:
        q_low = fma(-q, bottom_low, fma(-q, bottom, top)) / fma(bottom, z, bottom)
        tail = fma(q * z, polynomial(z, ATAN), q_low)
    return (real(0.5) if steep else real(0)), (q, tail)


def _angle(rise: Float, run: Float, backwards: bool) -> Float:
    """The angle from 0 to pi of the point (run, rise), or of (-run, rise). Neither is negative."""
    real = type(rise)
    swap = rise > run
    small, large = (run if swap else rise), (rise if swap else run)
    limit = by_type(rise, 2.0**60, 2.0**500)
    if rarely((large > limit) | (large < 1 / limit)):
        factor = real(0.25) if large > 1 else limit
        # The ratio is 0 for 0 / 0, and 1 for two infinities.
        degenerate = (large == 0) | np.isinf(large)
        ratio = real(1) if np.isinf(small) else small * 0
        small, large = (ratio if degenerate else small * factor), (real(1) if degenerate else large * factor)
    quarter_turns, rest = _small_arctangent(small, large)
    quarter_turns = 1 - quarter_turns if swap else quarter_turns
    quarter_turns = 2 - quarter_turns if backwards else quarter_turns
    return _add_turns(quarter_turns, real(-1) if swap ^ backwards else real(1), rest)


@FloatFunction
def atan(x: Float) -> Float:
    """The inverse tangent, from -pi / 2 to pi / 2."""
    return np.copysign(_angle(abs(x), type(x)(1), False), x)


@FloatFunction
def atan2(y: Float, x: Float) -> Float:
    """The angle of the point (x, y), from -pi to pi."""
    return np.copysign(_angle(abs(y), abs(x), np.signbit(x)), y)
