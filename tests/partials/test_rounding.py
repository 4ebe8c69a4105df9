"""The three ways that digits are rounded (Python integers, NumPy, kernel language), against fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from bits import assert_same_bits
from exactly import awkward_floats, fractions_of, nearest, true_moments, true_sum

from fanfold.compiler import ir
from fanfold.partials import exact, rounding, wide
from fanfold.partials.formats import Digits
from fanfold.reducers import multiprecision


def digits_of(totals, low, rows, rng):
    """Digits for these fractions, with carries scattered among them."""
    digits = np.zeros((rows, len(totals)), np.int64)
    for key, total in enumerate(totals):
        units = int(total / Fraction(2) ** (32 * low))
        for row in range(rows):
            noise = int(rng.integers(-(2**30), 2**30)) if abs(units) >> 40 and row + 2 < rows else 0
            digit = units if abs(units) < 2**62 else units % 2**32 + (noise << 32)
            digits[row, key], units = digit, (units - digit) >> 32
        assert units == 0
    return Digits(low, digits, np.zeros(len(totals), np.uint8))


@pytest.fixture(scope="module")
def groups():
    rng = np.random.default_rng(1)
    numbers = [awkward_floats(rng, int(rng.integers(1, 6))) for _ in range(600)]
    numbers += [[1.0, 2.0**-53], [1.0, 2.0**-53, 5e-324], [3.0, 3.0], [5e-324, 0.0], [-5e-324, 0.0, 0.0]]
    numbers += [[1.7976931348623157e308, 2.0**970], [1.7976931348623157e308, 2.0**970, -5e-324]]
    sums = digits_of([sum(fractions_of(group)) for group in numbers], -34, 68, rng)
    squares = digits_of([sum(x * x for x in fractions_of(group)) for group in numbers], -68, 134, rng)
    return numbers, sums, squares, [true_moments(group) for group in numbers]


def test_python_integers(groups):
    numbers, sums, squares, moments = groups
    for key, group in enumerate(numbers):
        total = exact.read(sums, key)
        assert_same_bits(total.rounded(), true_sum(group))
        assert_same_bits(exact.moments(len(group), total, exact.read(squares, key)), moments[key])


def test_many_keys_at_once(groups, monkeypatch):
    monkeypatch.setattr(wide, "_CHUNK", 50)
    numbers, sums, squares, moments = groups
    counts = np.array([len(group) for group in numbers])
    assert_same_bits(wide.floats([(sums, 0)], len(numbers)), np.array([true_sum(group) for group in numbers]))
    assert_same_bits(wide.moments(sums, [(squares, 0)], counts), np.array(moments).T.copy())


def test_kernel_language(groups):
    numbers, sums, squares, moments = groups
    for key in range(len(numbers))[::-3]:
        count = len(numbers[key])
        total = multiprecision.Term(sums.digits[:, key], 68, -34)
        with np.errstate(over="ignore"):
            assert_same_bits(multiprecision.rounded(total, 0), true_sum(numbers[key]))
            assert_same_bits(multiprecision.mean(total, 0, count), moments[key][0])
            if count > 1:
                terms = (multiprecision.Term(squares.digits[:, key], 134, -68),)
                assert_same_bits(multiprecision.deviations(total, terms, count), moments[key][1:])


def test_counts_past_one_digit():
    rng = np.random.default_rng(2)
    counts = [2**32 - 1, 2**32, 2**45 + 1] * 20
    sums = digits_of([Fraction(count + 7) for count in counts], 0, 3, rng)
    squares = digits_of([Fraction(3 * count) for count in counts], 0, 3, rng)
    mean, variance, *_ = wide.moments(sums, [(squares, 0)], np.array(counts))
    assert mean.tolist() == [nearest(Fraction(n + 7, n)) for n in counts]
    assert variance.tolist() == [nearest((3 * n - Fraction((n + 7) ** 2, n)) / (n - 1)) for n in counts]


def test_special_flags():
    part = Digits(0, np.ones((1, 80), np.int64), np.arange(80, dtype=np.uint8) % 8)
    expected = np.full(8, math.nan)
    expected[[0, ir.SAW_POSITIVE_INFINITY, ir.SAW_NEGATIVE_INFINITY]] = 1.0, math.inf, -math.inf
    assert_same_bits(wide.floats([(part, 0)], 80), np.tile(expected, 10))
    assert_same_bits(np.array([exact.read(part, key).rounded() for key in range(8)]), expected)


@pytest.mark.parametrize("total", [0, -1, 2**40, 2**63 - 1, -(2**63), 2**63, -(2**63) - 1, 2**64, -(2**96)])
def test_integers_fit_or_raise(total):
    part = digits_of([Fraction(total), Fraction(2**62)], 0, 4, np.random.default_rng(3))
    for read in (lambda: wide.integers(part, 2)[0], lambda: multiprecision.integer(part.digits[:, 0])):
        if -(2**63) <= total < 2**63:
            assert read() == total
        else:
            with pytest.raises(OverflowError, match="does not fit"):
                read()


@pytest.mark.parametrize("rows", [1, 2, 3, 4])
@pytest.mark.parametrize("low", [-33, -30, -2, 25, 29])
def test_short_sums_around_ties(rows, low, monkeypatch):
    monkeypatch.setattr(wide, "_CHUNK", 4)
    rng = np.random.default_rng(rows)
    numbers = []
    for _ in range(500):
        leading = int(rng.choice([2**53 + 1, 2**53 + 3, 2**54 - 1, rng.integers(2**55), 0]))
        units = (leading << int(rng.integers(32 * rows - 7))) >> 30
        numbers.append((units + int(rng.integers(-2, 3))) * int(rng.choice([-1, 1])))
    totals = [units * Fraction(2) ** (32 * low) for units in numbers]
    rounded = wide.floats([(digits_of(totals, low, rows, rng), 0)], len(totals))
    assert_same_bits(rounded, np.array([nearest(total) for total in totals]))


@pytest.mark.parametrize(("low", "rows"), [(-29, 1), (-29, 58), (-3, 2), (-3, 5), (26, 3), (-30, 3), (27, 3)])
@pytest.mark.parametrize(
    "limit", [("rounding.LEAST_KEYS", 8), ("wide._FEW_SUMS", 1000)], ids=["native", "few"]
)
def test_sums_of_any_digits(low, rows, limit, monkeypatch):
    monkeypatch.setattr(f"fanfold.partials.{limit[0]}", limit[1])
    rng, keys = np.random.default_rng(rows), 203
    ends = np.array([0, 0, 0, 1, -1, 2**31, 2**32 - 1, -(2**32), 2**53 + 1, 2**63 - 1, -(2**63)])
    first, second = rng.choice(ends, (2, rows, keys))
    first[:, ::3] = rng.integers(-(2**63), 2**63, (rows, keys))[:, ::3] >> rng.integers(64, size=(rows, 1))
    plain = np.zeros(keys, np.uint8)

    def totals(digits):
        return [
            sum(d * Fraction(2) ** (32 * at) for at, d in enumerate(key, low)) for key in digits.T.tolist()
        ]

    terms = [
        (Digits(low, first, plain), 0),
        (None, 0),
        (Digits(low - 1, np.asfortranarray(second), plain), 32),
    ]
    assert rounding.is_in_range(terms[0][0]) == (low not in (-30, 27))
    both = [a + b for a, b in zip(totals(first), totals(second), strict=True)]
    for chosen, expected in (terms[:1], totals(first)), (terms[2:], totals(second)), (terms, both):
        assert_same_bits(wide.floats(chosen, keys), np.array([nearest(total) for total in expected]))
