import math
from typing import NamedTuple

import numpy as np
import pytest
from bits import assert_same_bits
from exactly import DTYPES, INTEGER_DTYPES, any_bits, awkward_floats, true_moments, true_sum

import fanfold as ff


def same(x):
    return x


class Point(NamedTuple):
    x: float
    n: int


def test_floats_sum_exactly(on):
    rng = np.random.default_rng(1)
    for size in [1, 2, 3, 17, 64, 65, 300] * 4:
        numbers = awkward_floats(rng, size)
        assert_same_bits(ff.mapreduce(same, ff.sum, numbers, on=on), true_sum(numbers))


@pytest.mark.parametrize(
    ("numbers", "total"),
    [
        ([1e308, 1e308, -1e308], 1e308),
        ([1e308, 1e308], math.inf),
        ([-1e308, -1e308], -math.inf),
        ([1e308, 5e-324, -1e308], 5e-324),
        ([-0.0], 0.0),
        ([math.inf, -1e308, -1e308], math.inf),
        ([math.inf, -math.inf], math.nan),
        ([1.0, -math.nan], math.nan),
    ],
)
def test_special_sums(on, numbers, total):
    assert_same_bits(ff.mapreduce(same, ff.sum, np.array(numbers), on=on), total)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sum_and_stats_of_each_type(on, dtype):
    numbers = any_bits(np.random.default_rng(2), dtype, 150)
    if dtype in INTEGER_DTYPES[1:]:
        numbers[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    total, mean, stats = ff.mapreduce(same, (ff.sum, ff.mean, ff.stats), numbers, on=on)
    assert_same_bits(total, sum(numbers.tolist()) if dtype in INTEGER_DTYPES else true_sum(numbers))
    assert_same_bits(stats, ff.Stats(150, *true_moments(numbers), numbers.min(), numbers.max()))
    assert_same_bits(mean, stats.mean)


def test_moments_are_rounded_once(on):
    rng = np.random.default_rng(3)
    for size in [1, 2, 3, 70] * 10:
        numbers = awkward_floats(rng, size)
        assert_same_bits(ff.mapreduce(same, ff.stats, numbers, on=on)[1:5], true_moments(numbers))


def test_stats_of_special_values(on):
    stats = ff.mapreduce(float, ff.stats, np.array([1.0, -math.inf]), on=on)
    assert_same_bits(stats, ff.Stats(2, -math.inf, math.nan, math.nan, math.nan, -math.inf, 1.0))
    stats = ff.mapreduce(float, ff.stats, np.array([1.0, -math.nan]), on=on)
    assert_same_bits(stats, ff.Stats(2, *[math.nan] * 6))


def test_count_counts_values(on):
    def repeats(n):
        for _ in range(n % 3):
            yield n, 0.5

    assert_same_bits(ff.mapreduce(repeats, ff.count, range(10), on=on), 9)


def test_results_mirror_values(on):
    def mapper(n):
        return {"point": Point(n / 2, n), "rest": [n > 1, (n, np.array([n, 2 * n]))]}

    total, stats = ff.mapreduce(mapper, (ff.sum, ff.stats), range(4), on=on)
    assert_same_bits(total, {"point": Point(3.0, 6), "rest": [2, (6, np.array([6, 12]))]})
    assert_same_bits(stats.max, {"point": Point(1.5, 3), "rest": [True, (3, np.array([3, 6]))]})
    assert stats.count == 4


@pytest.mark.parametrize("shape", [(3,), (2, 2), (40,), (3, 5)])
def test_arrays_reduce_element_by_element(on, shape):
    rows = np.random.default_rng(4).standard_normal((20, *shape)).astype(np.float32)
    total, stats, where, ever = ff.mapreduce(same, (ff.sum, ff.stats, ff.argmax, ff.any), rows, on=on)
    assert_same_bits(total, np.apply_along_axis(true_sum, 0, rows).copy())
    moments = np.apply_along_axis(true_moments, 0, rows).copy()
    assert_same_bits(stats, ff.Stats(20, *moments, rows.min(axis=0), rows.max(axis=0)))
    assert_same_bits((where, ever), (rows.argmax(axis=0), rows.any(axis=0)))


def test_a_large_array_shares_one_accumulator():
    assert ff.Job(same, ff.sum).explain(np.zeros((3, 1000))).count("emit ") < 10


def test_an_array_of_sums_past_int64(on):
    with pytest.raises(OverflowError, match="does not fit"):
        ff.mapreduce(same, ff.sum, np.full((3, 2), 2**62), on=on)


def test_nothing_emitted(on):
    reducers = ff.sum, ff.count, ff.any, ff.all, ff.first, ff.top(2), ff.collect, ff.reducer(max, -1)
    for mapper, records in [(lambda x: None, np.ones(3)), (same, np.ones(0))]:
        *results, collected, folded = ff.mapreduce(mapper, reducers, records, on=on)
        assert results == [0, 0, False, True, None, []]
        assert (collected.shape, folded) == ((0,), -1)


@pytest.mark.parametrize("reducer", [ff.mean, ff.stats, ff.min, ff.argmax], ids=repr)
@pytest.mark.parametrize("records", [np.ones(0), np.ones((0, 20))], ids=["numbers", "rows"])
def test_no_identity(on, reducer, records):
    with pytest.raises(ff.InputError, match=f"{reducer!r} has no value"):
        ff.mapreduce(same, reducer, records, on=on)


def test_python_takes_big_integers():
    numbers = [10**40 + n for n in (1, 2, 6)]
    total, stats = ff.mapreduce(lambda i: numbers[i], (ff.sum, ff.stats), range(3), on="python")
    assert (total, stats.var, stats.max) == (sum(numbers), 7.0, numbers[2])


def test_python_refuses_what_cannot_be_summed():
    with pytest.raises(ff.ArgumentError, match="emitted a str"):
        ff.mapreduce(str, ff.sum, range(3), on="python")
    with pytest.raises(ff.ArgumentError, match="values of one shape"):
        ff.mapreduce(lambda n: (1,) * n, ff.sum, range(3), on="python")
