"""Operations that round once or not at all: fma, rounding to integers, and remainders."""

from __future__ import annotations

import numpy as np

from fanfold.compiler import intrinsics
from fanfold.compiler.intrinsics import FloatFunction, rarely
from fanfold.library.math.floats import Float, format_of


@FloatFunction
def fma(a: Float, b: Float, c: Float) -> Float:
    """a * b + c, rounded once."""
    return intrinsics.fma(a, b, c)


@FloatFunction
def floor(x: Float) -> Float:
    """The greatest integer that is not above x, as a float."""
    return np.floor(x)


@FloatFunction
def ceil(x: Float) -> Float:
    """The least integer that is not below x, as a float."""
    return np.ceil(x)


@FloatFunction
def trunc(x: Float) -> Float:
    """x rounded toward zero, as a float."""
    return np.trunc(x)


@FloatFunction
def rint(x: Float) -> Float:
    """The nearest integer, ties to even, as a float."""
    return np.rint(x)


def _short_remainder(a: Float, b: Float) -> Float:
    """a mod b, exactly, where a float holds the quotient. Rounding can only make that one too large."""
    rest = intrinsics.fma(-np.trunc(a / b), b, a)
    return rest + b if rest < 0 else rest


@FloatFunction
def fmod(x: Float, y: Float) -> Float:
    """The exact remainder of x / y rounded toward zero, with the sign of x."""
    a, b = abs(x), abs(y)
    radix = 2.0 ** (format_of(x).fraction_bits - 1)
    if rarely(a >= b * radix):
        # Long division, with digits nearly as wide as a significand.
        divisor = b
        while (a >= divisor * radix) & (b > 0) & (a < np.inf):
            divisor *= radix
        while divisor > b:
            a = _short_remainder(a, divisor)
            divisor *= 1 / radix
    rest = _short_remainder(a, b)
    return np.copysign(a if a < b else rest, x)


@FloatFunction
def remainder(x: Float, y: Float) -> Float:
    """x % y, as Python and NumPy compute it: with the sign of y."""
    rest = fmod.scalar(x, y)
    return np.copysign(rest + y if _overshot(rest, y) else rest, y)


@FloatFunction
def floor_divide(x: Float, y: Float) -> Float:
    """x // y, rounded in the same steps as in Python and NumPy. A zero divisor gives x / y."""
    real = type(x)
    rest = fmod.scalar(x, y)
    quotient = (x - rest) / y
    quotient = quotient - 1 if _overshot(rest, y) else quotient
    whole = np.floor(quotient)
    whole = whole + 1 if quotient - whole > 0.5 else whole
    signed = x * np.copysign(real(np.inf) if y == 0 else real(1), y)
    return signed if y == 0 else np.copysign(whole, signed)


def _overshot(rest: Float, y: Float) -> bool:
    """Whether truncation rounded the quotient up."""
    return bool((rest != 0) & ((rest < 0) ^ (y < 0)))
