import math

import numpy as np
import pytest

import fanfold as ff

SMALL = range(-9, 10)
NONZERO = [n for n in SMALL if n]
EDGES = [
    -(2**63),
    -(2**63) + 1,
    -(2**53) - 1,
    -(2**31),
    -3,
    -1,
    1,
    2,
    7,
    2**31,
    2**53 + 1,
    2**62 + 12345,
    2**63 - 1,
]


def test_division_and_modulo_round_down(agrees):
    agrees(lambda a, b: (a // b, a % b, *divmod(a, b), a / b), ff.product(SMALL, NONZERO))
    agrees(lambda a: (a // 2, a % 2, a // -4, a % -4, a // 7, a % 7, a % 2**32), EDGES)


def test_true_division_of_large_ints_is_rounded_once(agrees):
    large = np.random.default_rng(1).integers(-(2**63), 2**63, 12).tolist()
    agrees(lambda a, b: a / b, ff.product([0, *EDGES, *large], [*EDGES, *large]))


def test_ints_compare_with_floats_exactly(agrees):
    floats = [float(n) for n in EDGES] + [2.0**64, -0.5, math.inf, -math.inf, math.nan]
    agrees(lambda a, x: (a < x, a <= x, a == x, a != x, x < a, x <= a), ff.product(EDGES, floats))


def test_shifts(agrees):
    agrees(lambda a, n: (a >> n, a >> 3), ff.product(EDGES, [0, 1, 31, 63, 64, 200]))
    agrees(lambda a, n: (a << n, a << 3), ff.product(SMALL, [0, 1, 31, 59]))


def test_bitwise_operators_and_bit_methods(agrees):
    agrees(lambda a, b: (a & b, a | b, a ^ b, ~a, a.bit_length(), a.bit_count()), ff.product(EDGES, EDGES))


def test_powers(agrees):
    agrees(lambda a, n: (a**n, a**0, a**5, pow(a, n, 7), -abs(a)), ff.product(SMALL, range(12)))
    agrees(lambda a: a**-1, NONZERO)


def test_bools_are_ints(agrees):
    agrees(
        lambda a, b: (a + b, a & b, a | b, a ^ b, -a, a * 2.5, a < b, not a), ff.product(*[[False, True]] * 2)
    )


def test_rounding_to_tens(agrees):
    agrees(lambda n: (round(n), round(n, 2), round(n, -1), round(n * 25, -2)), range(-30, 31))


def test_integer_functions_of_math(agrees):
    agrees(lambda a, b: (math.gcd(a, b), math.lcm(a, b), math.prod((a, b, 3))), ff.product(SMALL, SMALL))
    agrees(math.isqrt, [0, 1, 15, 16, 17, 2**52 + 1, (2**31 + 1) ** 2 - 1, (2**31 + 1) ** 2, 2**63 - 1])


def test_a_mask_discards_overflow(agrees):
    def congruential(x):
        for _ in range(40):
            x = x * 6364136223846793005 + 1442695040888963407
            x &= 0xFFFFFFFF
        return x, (x * 2**70 + x) % 2**16, (x << 60) & 0xFF << 55

    agrees(congruential, range(20))


def test_a_mask_of_all_64_bits(agrees):
    def split_mix(x, rounds):
        mask = 0xFFFFFFFFFFFFFFFF
        for _ in range(rounds):
            x = (x + 0x9E3779B97F4A7C15) % 2**64
            x = ((x ^ (x >> 30)) * 0xBF58476D1CE4E5B9) & mask
            x ^= x >> 31
        return x >> 1, x % 1000, x / 2**64, x > 2**63, x > -1

    agrees(split_mix, range(20), rounds=3)


def test_an_int_from_a_uint64_joins_a_negative_constant(agrees):
    agrees(lambda n: int(n) if n else -1, np.uint64([0, 7]))


def test_a_mask_that_is_a_param(agrees):
    agrees(lambda x, mask: (x * x * x) & mask, [2**40 + 3, -(2**50) - 1], mask=2**32 - 1)


@pytest.mark.parametrize(
    "mapper",
    [
        lambda n: 2**63 - 3 + n,
        lambda n: -(2**63) + 2 - n,
        lambda n: n * (2**62 - 1),
        lambda n: 1 << (60 + n),
        lambda n: n**40,
        lambda n: -(2**63) // (n - 4),
        lambda n: abs(-(2**63) + 3 - n),
        lambda n: int(n * 2.0**62 * 0.75),
        lambda n: (n * (2**62 - 1)) & -1,
    ],
)
def test_overflow_raises(fails, mapper):
    fails(OverflowError, 3, mapper, range(4))


@pytest.mark.parametrize(
    "mapper", [lambda n: 1 // n, lambda n: 1 % n, lambda n: 1 / n, lambda n: 1 // np.int32(n)]
)
def test_division_by_zero_raises(fails, mapper):
    fails(ZeroDivisionError, 70, mapper, range(-70, 70))


def test_a_negative_shift_or_power_raises(fails):
    fails(ValueError, 3, lambda n: 1 << n, range(2, -3, -1))
    assert "make the base a float" in fails(ValueError, 3, lambda n: 2**n, range(2, -3, -1))
