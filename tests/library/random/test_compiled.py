"""Compiled draws have the bits of plain Python's."""

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff
from fanfold.library.random import GENERATORS


def assert_as_in_python(device, mapper, *inputs, generator="threefry13", **params):
    job = ff.Job(mapper, ff.collect)
    inputs = (ff.trials(67, seed=2**63 + 5, generator=generator), *inputs)
    assert_same_bits(job(*inputs, params=params, on=device), job(*inputs, params=params, on="python"))


@pytest.mark.parametrize("generator", GENERATORS)
def test_every_method(compiled, generator):
    def mapper(rng):
        return (
            rng.random(dtype=np.float32),
            rng.standard_normal(),
            rng.normal(1, 2, dtype="float32"),
            rng.exponential(3),
            rng.standard_normal(dtype=np.float32),
            rng.uniform(-1, 1),
            rng.normal(0.5),
            rng.standard_exponential(dtype=np.float32),
            rng.integers(10),
        )

    assert_as_in_python(compiled, mapper, generator=generator)


@pytest.mark.parametrize("generator", ["philox", "taus88"])
def test_integers_at_the_limits_and_with_rejections(compiled, generator):
    def mapper(rng, *, top, endpoint):
        return (
            rng.integers(2**31 + 1, dtype=np.uint32),
            rng.integers(-128, 128, dtype=np.int8),
            rng.integers(2, dtype=bool),
            rng.integers(-(2**62), 2**62 + 1),
            rng.integers(-(2**63), 2**63),
            rng.integers(2**64, dtype=np.uint64),
            rng.integers(top, dtype=np.uint64, endpoint=endpoint),
        )

    assert_as_in_python(compiled, mapper, generator=generator, top=np.uint64(2**63 + 99), endpoint=True)


def test_draws_in_a_loop_that_all_records_run_alike(compiled):
    def mapper(rng, *, steps):
        total = 0.0
        for _ in range(steps):
            total = total / 2 + rng.standard_normal(dtype=np.float32).item() + rng.random()
        return total

    assert_as_in_python(compiled, mapper, steps=7)


@pytest.mark.parametrize("generator", ["threefry13", "taus88"])
def test_records_that_draw_different_amounts(compiled, generator):
    def mapper(rng, index):
        total = 0.0
        while rng.random(dtype=np.float32) < 0.7:
            if rng.integers(index + 1, dtype=np.int32) % 2:
                total += rng.standard_normal()
        return total, rng.standard_normal(), rng.random()

    assert_as_in_python(compiled, mapper, range(67), generator=generator)


def test_sizes_and_array_parameters(compiled):
    def mapper(rng, *, size, means):
        return (
            rng.random((2, 2), np.float32),
            rng.random(size),
            rng.normal(means, [[1], [2]], dtype=np.float32),
        )

    assert_as_in_python(compiled, mapper, generator="taus88", size=40, means=np.array([0.0, 10.0]))


def test_draws_that_reject_with_parameters_of_their_own(on):
    def mapper(rng, scale):
        lam = rng.gamma(scale, dtype=np.float32)
        return lam, rng.poisson(lam), rng.binomial(int(scale), rng.beta(0.5, scale)), rng.random()

    assert_as_in_python(on, mapper, np.geomspace(0.01, 1e18, 67) ** np.linspace(0.1, 1, 67))


def test_weights_and_covariances_are_read_at_every_call(on):
    def mapper(rng, *, p, cov):
        return (
            rng.choice(p, p=p),
            rng.choice(len(p), p=p[::-1]),
            rng.choice(["a", "b", "c"]) == "b",
            rng.choice(len(p), 2, replace=False),
            rng.permutation(cov),
            rng.multivariate_normal([1, 2], cov),
            rng.multivariate_normal([1, 2], cov[::-1, ::-1]),
        )

    p, cov = np.full(64, 1 / 64), np.array([[1, 0.3], [0.3, 2]])
    for _ in range(2):
        assert_as_in_python(on, mapper, generator="taus88", p=p, cov=cov)
        p[:32], p[32:], cov[1, 1] = 0, 1 / 32, 0.09
    p[0] = -1
    with pytest.raises(ValueError, match="not non-negative"):
        assert_as_in_python(on, mapper, generator="taus88", p=p, cov=cov)


def test_an_unknown_method_lists_the_known():
    with pytest.raises(ff.CompileError, match="Its methods are beta, binomial, "):
        ff.mapreduce(lambda rng: rng.zipf(2), ff.sum, ff.trials(1))


@pytest.mark.parametrize(
    ("mapper", "error", "message"),
    [
        (lambda rng, i: rng.integers(i, 5), ValueError, "low >= high"),
        (lambda rng, i: rng.integers(250 + i, dtype=np.uint8), ValueError, "high is out of bounds for uint8"),
        (lambda rng, i: rng.normal(0, 5 - i), ValueError, "scale < 0"),
        (lambda rng, i: rng.uniform(i, 5), ValueError, "high - low < 0"),
        (lambda rng, i: rng.random(dtype=np.int32), TypeError, "Unsupported dtype int32"),
    ],
)
def test_bad_arguments(on, mapper, error, message):
    with pytest.raises(error, match=message):
        ff.mapreduce(mapper, ff.count, ff.trials(), range(9), on=on)
