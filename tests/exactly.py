"""The true results of sums and moments, from fractions, and awkward numbers to try them on."""

import math
from fractions import Fraction

import mpmath
import numpy as np

INTEGER_DTYPES = [np.bool_, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
DTYPES = [*INTEGER_DTYPES, np.float32, np.float64]


def nearest(fraction):
    try:
        return float(fraction)
    except OverflowError:
        return math.inf if fraction > 0 else -math.inf


def nearest_root(fraction):
    # A root that is not a tie differs from one within twice the bits of the fraction.
    with mpmath.workprec(2 * (fraction.numerator.bit_length() + fraction.denominator.bit_length()) + 300):
        mantissa, exponent = mpmath.sqrt(mpmath.mpf(fraction.numerator) / fraction.denominator).man_exp
    return nearest(int(mantissa) * Fraction(2) ** int(exponent))


def fractions_of(numbers):
    return [Fraction(number) for number in np.asarray(numbers).tolist()]


def true_sum(numbers):
    return nearest(sum(fractions_of(numbers)))


def true_moments(numbers):
    """The mean, variance, standard deviation and standard error."""
    values = fractions_of(numbers)
    count = len(values)
    mean = sum(values) / count if count else math.nan
    if count < 2:
        return nearest(mean), math.nan, math.nan, math.nan
    variance = sum((value - mean) ** 2 for value in values) / (count - 1)
    return nearest(mean), nearest(variance), nearest_root(variance), nearest_root(variance / count)


def any_bits(rng, dtype, size):
    """Finite numbers from the whole range of a type."""
    if dtype is np.bool_:
        return rng.random(size) < 0.5
    numbers = np.frombuffer(rng.bytes(size * np.dtype(dtype).itemsize), dtype).copy()
    numbers[~np.isfinite(numbers)] = 1
    return numbers


def awkward_floats(rng, size):
    """Ordinary, clustered, tied, tiny, huge or wild float64 numbers."""
    match int(rng.integers(7)):
        case 0:
            return rng.standard_normal(size)
        case 1:
            return 1e9 + rng.random(size) * 1e-5
        case 2:
            return rng.integers(-4, 5, size) * 2.0 ** rng.choice([0, -52, -53, -54, -200], size)
        case 3:
            return rng.integers(-(2**54), 2**54, size) // 2 ** rng.integers(0, 54) * 5e-324
        case 4:
            return rng.uniform(-1, 1, size) * 1.7e308
        case 5:
            return rng.standard_normal(size) * 2.0 ** rng.choice([-537, -511, -484, 511])
    return any_bits(rng, np.float64, size)
