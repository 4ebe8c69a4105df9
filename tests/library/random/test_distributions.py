"""Distributions and independence, judged by SciPy. The seeds are fixed, so no test can fail by chance."""

import numpy as np
import pytest
from scipy import stats

import fanfold as ff
from fanfold.library.random import GENERATORS, counts

TRIALS = 2**17
UNLIKELY = 1e-4

each_generator = pytest.mark.parametrize("generator", GENERATORS)


def collect(mapper, generator, trials=TRIALS, seed=1):
    return ff.mapreduce(mapper, ff.collect, ff.trials(trials, seed=seed, generator=generator))


def assert_independent(left, right):
    """For numbers that are uniform in [0, 1)."""
    cells, _, _ = np.histogram2d(left, right, bins=16, range=[(0, 1), (0, 1)])
    assert stats.chisquare(cells.ravel()).pvalue > UNLIKELY


@each_generator
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats(generator, dtype):
    def mapper(rng):
        return rng.uniform(-1, 3, dtype=dtype), rng.exponential(2, dtype=dtype), rng.normal(5, 3, 2, dtype)

    uniform, exponential, normals = collect(mapper, generator)
    for values, distribution in [
        (uniform, stats.uniform(-1, 4)),
        (exponential, stats.expon(scale=2)),
        (normals[:, 0], stats.norm(5, 3)),
        (normals[:, 1], stats.norm(5, 3)),
    ]:
        assert stats.kstest(values, distribution.cdf).pvalue > UNLIKELY
    assert_independent(*stats.norm(5, 3).cdf(normals.T))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_tails_of_the_normal(dtype):
    def far_out(rng):
        z = abs(rng.standard_normal(dtype=dtype))
        return z if z > 4 else None

    trials = 2**24
    tail = collect(far_out, "threefry13", trials)
    assert stats.binomtest(len(tail), trials, 2 * stats.norm.sf(4)).pvalue > UNLIKELY
    assert stats.kstest(tail, stats.truncnorm(4, np.inf).cdf).pvalue > UNLIKELY


def drawn(method, *parameters, **options):
    def mapper(rng, *, method, parameters, options):
        return getattr(rng, method)(*parameters, **options)

    params = {"method": method, "parameters": parameters, "options": options}
    return ff.mapreduce(mapper, ff.collect, ff.trials(TRIALS, seed=1, generator="philox"), params=params)


def assert_follows(values, distribution):
    """Over cells of about equal probability, with finer ones in the tails."""
    levels = np.concatenate([[2e-4, 2e-3], np.linspace(0.02, 0.98, 25), [0.998, 0.9998]])
    edges = np.unique(np.quantile(values, levels, method="lower"))
    edges = edges[edges < values.max()]
    observed = np.bincount(np.searchsorted(edges, values))
    expected = np.diff([0, *distribution.cdf(edges.astype(float)), 1]) * len(values)
    assert stats.chisquare(observed, expected).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("method", "parameters", "distribution"),
    [
        *(("poisson", (lam,), stats.poisson(lam)) for lam in (0.02, 4.0, 39.9, 40.0, 3333.3)),
        ("poisson", (9e18,), stats.norm(9e18, 3e9)),
        *(
            ("binomial", (n, p), stats.binom(n, p))
            for n, p in [(1, 0.3), (79, 0.5), (80, 0.5), (500, 0.9), (10**12, 3e-12), (10**9, 0.2)]
        ),
        ("binomial", (2**62, 0.5), stats.norm(2.0**61, 2.0**30)),
        *(("gamma", (shape, 3.0), stats.gamma(shape, scale=3)) for shape in (0.03, 0.999, 1.0, 7.5)),
        ("gamma", (1e20, 1.0), stats.norm(1e20, 1e10)),
        *(("beta", (a, b), stats.beta(a, b)) for a, b in [(0.3, 0.5), (0.02, 4.0), (30.0, 2.0)]),
        ("chisquare", (3.0,), stats.chi2(3)),
        ("standard_t", (1.5,), stats.t(1.5)),
        ("lognormal", (1.0, 2.0), stats.lognorm(2, scale=np.e)),
    ],
)
def test_against_scipy(method, parameters, distribution):
    assert_follows(drawn(method, *parameters), distribution)


@pytest.mark.parametrize("shape", [0.2, 1.0, 1e5])
def test_gammas_in_float32(shape):
    assert_follows(drawn("standard_gamma", shape, dtype=np.float32), stats.gamma(shape))


@pytest.mark.parametrize("chance", [0, 0.01, 0.2, 0.5])
def test_the_hat_is_above_every_count(chance):
    """What makes rejection exact, and no sample could show."""
    for least_mean in [*np.linspace(0, 3, 13) + counts.LARGE_MEAN, *np.geomspace(50, 1e12, 15)]:
        n = np.ceil(least_mean / chance) if chance else 1e18  # SciPy's Poisson is less accurate than this
        p = chance or least_mean / n
        a, b, bound = counts.hat(n * p, chance)
        k = np.floor(n * p + np.sqrt(n * p) * np.linspace(-9, 9, 400))
        reach = abs(k - n * p) + 0.5  # of the cell's far end, where the transformation is steepest
        middle = 2 * a + b / 2 + reach
        centred = reach / (middle + np.sqrt(middle**2 - 2 * b * reach))
        assert 0.9 * bound < np.max(stats.binom.pmf(k, n, p) * (a / (0.5 - centred) ** 2 + b)) < bound


def test_choices_without_replacement():
    p = np.array([0.1, 0, 0.2, 0.3, 0.4])
    first, second = drawn("choice", 5, 2, False, p).T
    expected = (np.outer(p / (1 - p), p) * (1 - np.eye(5))).ravel()
    observed = np.bincount(5 * first + second, minlength=25)
    assert not observed[expected == 0].any()
    assert stats.chisquare(observed[expected > 0], TRIALS * expected[expected > 0]).pvalue > UNLIKELY


def test_every_order_is_as_likely():
    orders, seen = np.unique(drawn("permutation", 4) @ 4 ** np.arange(4), return_counts=True)
    assert len(orders) == 24
    assert stats.chisquare(seen).pvalue > UNLIKELY


def test_a_singular_covariance():
    loadings = np.array([[1, 0], [2, 0], [0.3, 0.7], [-1, 0.1]])
    values = drawn("multivariate_normal", np.arange(4.0), loadings @ loadings.T) - np.arange(4)
    factors = np.linalg.lstsq(loadings, values.T)[0]
    assert np.allclose(loadings @ factors, values.T, rtol=0, atol=1e-12)
    assert_independent(*stats.norm.cdf(factors))


@each_generator
def test_integers_have_no_bias(generator):
    # Over three quarters of the words, a bare remainder favours the first third of the range, and a bare
    # multiplication every third value.
    def mapper(rng):
        return rng.integers(3 * 2**30, dtype=np.uint32), rng.integers(-(2**63), 2**62), rng.integers(7)

    narrow, wide, small = collect(mapper, generator)
    for classes in (narrow >> 30, narrow % 3, (wide >> 62) + 2, wide % 3, small):
        assert stats.chisquare(np.bincount(classes)).pvalue > UNLIKELY


@each_generator
def test_draws_trials_and_seeds_are_independent(generator):
    def mapper(rng):
        return rng.random(5, np.float32)

    values = collect(mapper, generator)
    for later in range(1, 5):
        assert_independent(values[:, 0], values[:, later])
    assert_independent(values[::2, 0], values[1::2, 0])
    assert_independent(values[::2, 4], values[1::2, 0])
    assert_independent(values[: TRIALS // 2, 0], values[TRIALS // 2 :, 0])
    for seed in (2, 2**32 + 1):
        other = collect(mapper, generator, seed=seed)
        assert_independent(values[:, 0], other[:, 0])
        assert_independent(values[1:, 0], other[:-1, 0])
        assert_independent(values[:-1, 0], other[1:, 0])
