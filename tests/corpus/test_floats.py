import math
from fractions import Fraction

import numpy as np
import pytest

import fanfold as ff

FINITE = [-7.5, -2.5, -1.0, -0.0, 0.0, 5e-324, 0.1, 0.5, 1.5, 3.0, 1e15 + 0.5]
SPECIAL = [*FINITE, math.inf, -math.inf, math.nan]


def test_arithmetic(agrees):
    agrees(lambda x, y: (x + y, x - y, x * y, -x, abs(x), x * y + x), ff.product(SPECIAL, SPECIAL))


def test_division_and_modulo_round_down(agrees):
    agrees(lambda x, y: (x / y, x // y, x % y), ff.product(FINITE, [-3.0, -0.1, 0.1, 2.0, 1e300]))


def test_division_by_zero_follows_ieee(collect):
    values = collect(lambda x: x / 0.0, [1.0, -1.0, 0.0])
    np.testing.assert_array_equal(values, [math.inf, -math.inf, math.nan])


def test_min_and_max_are_pythons(agrees):
    agrees(lambda x, y: (min(x, y), max(x, y), max(x, y, 0.25), min([x, y])), ff.product(SPECIAL, SPECIAL))


def test_numpys_minimum_and_maximum_propagate_nan(agrees):
    nonzero = [x for x in SPECIAL if x]  # which zero NumPy picks depends on the processor

    def extremes(x, y):
        return np.minimum(x, y), np.maximum(x, y), np.fmin(x, y), np.fmax(x, y), np.clip(x, -1.0, 2.0)

    agrees(extremes, ff.product(nonzero, nonzero))


def test_conversion_to_int(agrees):
    agrees(lambda x: (int(x), round(x), math.floor(x), math.ceil(x), math.trunc(x), x.is_integer()), FINITE)


def test_rounding_to_digits_sees_the_exact_value(agrees):
    values = [n / 1000 for n in range(-1005, 3000, 70)] + [2.675, 0.125, -0.001, 25.0, 35.0, 1e22, *SPECIAL]
    agrees(lambda x: (round(x, 2), round(x, 0), round(x, -1), round(np.float64(x), 2)), values)


def test_classification(agrees):
    agrees(
        lambda x: (math.isnan(x), math.isinf(x), math.isfinite(x), np.isnan(x), np.sign(x), bool(x)), SPECIAL
    )
    agrees(lambda x: (np.signbit(x), math.copysign(2.0, x), math.isclose(x, 0.1 + 1e-12)), SPECIAL[:-1])


def test_a_square_is_a_product(agrees, collect):
    x = np.random.default_rng(2).normal(size=50)
    np.testing.assert_array_equal(collect(lambda v: v**2, x), x * x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_constant_powers_are_within_an_ulp(collect, dtype):
    x = np.random.default_rng(3).uniform(0.01, 100, 200).astype(dtype)
    results = collect(lambda v: (v**0.5, v**1.5, v**3, v**4, v**-1), x)
    for power, values in zip([Fraction(1, 2), Fraction(3, 2), 3, 4, -1], results, strict=True):
        assert values.dtype == dtype
        for base, value in zip(x, values, strict=True):
            low, high = (Fraction(float(np.nextafter(value, dtype(to)))) for to in (0, np.inf))
            assert low**2 < Fraction(float(base)) ** int(2 * power) < high**2


def test_small_constant_powers_of_special_values(agrees):
    values = np.array([0.0, -0.0, 1.0, 4.0, -4.0, 2.0**600, -(2.0**600), 2.0**-600, np.inf, -np.inf, np.nan])
    agrees(lambda v: (v**0.5, v**1.5, v**3, v**4, v**-1, v**1), values)


def test_nothing_is_fused_or_reassociated(agrees):
    agrees(lambda x: (x * x - 1.0, (x + 1e16) - 1e16, x / 3.0), [1 + 2.0**-30, 0.1, 7.0])


def test_nan_and_infinity_are_not_ints(fails):
    fails(ValueError, 1, lambda x: int(x), [1.0, math.nan])
    fails(OverflowError, 1, lambda x: math.floor(x), [1.0, math.inf])


def test_constants_from_strings(agrees):
    agrees(lambda x: (min(x, float("inf")), x * np.finfo(np.float32).eps, float.fromhex("0x1.8p1")), FINITE)
