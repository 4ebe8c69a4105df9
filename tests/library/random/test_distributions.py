"""Distributions and independence, judged by SciPy. The seeds are fixed, so no test can fail by chance."""

import numpy as np
import pytest
from scipy import stats

import fanfold as ff
from fanfold.library.random import GENERATORS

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
