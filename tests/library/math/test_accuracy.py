import mpmath as mp
import numpy as np
import pytest

import fanfold as ff
from benchmarks import ulp
from fanfold import math as fm

both_types = pytest.mark.parametrize("real", [np.float32, np.float64])


def test_the_measure_counts_last_places():
    def identity(x):
        return x

    assert ulp.error(identity, [1.0], np.float32(1 + 2**-22)) == 2
    assert ulp.error(identity, [1.0], np.float64(1 - 2**-53)) == 0.5
    assert ulp.error(identity, [2.0**-1074], np.float64(0)) == 1
    assert ulp.error(identity, [1e39], np.float32(np.inf)) == 0
    assert ulp.error(identity, [1.0], np.float64(np.nan)) == np.inf
    assert ulp.error(identity, [0.125], np.float64(0.125 + 2**-52), least=1) == 1
    assert ulp.error(mp.log, [-1.0], np.float64(0)) == np.inf


@both_types
@pytest.mark.parametrize("name", ulp.CASES)
def test_errors_are_within_the_bound(name, real):
    case = ulp.CASES[name]
    drawn = [ulp.draw(region, real, 4000, seed) for seed, region in enumerate(case.regions)]
    rows = np.random.default_rng(0).permutation(np.concatenate(drawn, axis=1).T)
    arguments = tuple(rows.T.copy())
    results = ff.mapreduce(getattr(fm, name), ff.collect, *arguments, on="cpu")
    assert results.dtype == real
    for i in [*range(200), *ulp.suspects(case, arguments, results)[-200:]]:
        assert case.error(rows[i], results[i]) <= ulp.BOUNDS[real], rows[i]


def closest_to_quarter_turns(real, exponent):
    """The float of a binade or below that continued fractions put nearest to a multiple of pi / 2."""
    limit = 2 ** (np.finfo(real).nmant + 1)
    with mp.workprec(1400):
        rest = mp.frac(mp.ldexp(2 / mp.pi, exponent))
        previous, denominator = 0, 1
        while True:
            quotient, rest = int(1 / rest), mp.frac(1 / rest)
            if quotient * denominator + previous >= limit:
                return np.ldexp(real(denominator), exponent)
            previous, denominator = denominator, quotient * denominator + previous


@pytest.mark.parametrize(
    ("real", "exponents"),
    [(np.float32, range(-23, 105)), (np.float64, [*range(-52, 0), *range(0, 972, 9), 797, 971])],
)
def test_reduction_survives_the_worst_cancellation(real, exponents):
    for exponent in exponents:
        x = closest_to_quarter_turns(real, exponent)
        for name in ("sin", "cos", "tan"):
            assert ulp.error(ulp.CASES[name].exact, [x], getattr(fm, name)(x)) <= ulp.BOUNDS[real], (name, x)


@both_types
def test_powers_of_two_are_exact(real):
    info = np.finfo(real)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(real(1), exponents)
    assert np.array_equal(fm.exp2(exponents.astype(real)), powers)
    assert np.array_equal(fm.pow(2, exponents.astype(real)), powers)
    assert np.array_equal(fm.log2(powers), exponents)


@pytest.mark.parametrize(("real", "largest"), [(np.float32, 37), (np.float64, 307)])
def test_log10_of_a_power_of_ten_is_whole(real, largest):
    exponents = range(-largest, largest + 1)
    assert fm.log10(np.array([f"1e{n}" for n in exponents], real)).tolist() == list(exponents)


@both_types
def test_powers_and_roots_are_exact_where_a_float_holds_them(real):
    for base in range(2, 60):
        for n in range(1, 54):
            if base**n <= 2 ** (np.finfo(real).nmant + 1):
                assert fm.pow(real(-base), n) == (-base) ** n
        assert fm.pow(real(base**2), 0.5) == base
        assert fm.pow(real(base**4), 0.75) == base**3
        assert fm.pow(real(base / 8), 3) == base**3 / 512
        assert fm.cbrt(real(-(base**3))) == -base
        assert fm.hypot(real(base**2 - 1), real(2 * base)) == base**2 + 1
