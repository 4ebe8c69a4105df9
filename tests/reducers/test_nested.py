"""`ff.mapreduce` inside a mapper gives what it gives outside."""

import math
from typing import Any, NamedTuple

import numpy as np
import pytest
from bits import assert_same_bits
from exactly import any_bits, awkward_floats, true_moments, true_sum

import fanfold as ff


def same(x):
    return x


class Both(NamedTuple):
    low: Any
    high: Any


def each_row(reducer, rows, on, mapper=same):
    return ff.mapreduce(lambda row: ff.mapreduce(mapper, reducer, row), ff.collect, rows, on=on)


def test_floats_are_rounded_once(on):
    rng = np.random.default_rng(1)
    rows = np.array([awkward_floats(rng, 5) for _ in range(20)])
    sums, means, stats = each_row((ff.sum, ff.mean, ff.stats), rows, on)
    moments = np.array([true_moments(row) for row in rows]).T.copy()
    assert_same_bits((sums, means), (np.array([true_sum(row) for row in rows]), moments[0]))
    assert_same_bits(stats, ff.Stats(np.full(20, 5), *moments, rows.min(axis=1), rows.max(axis=1)))


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, np.float32])
def test_stats_of_other_types(on, dtype):
    rows = any_bits(np.random.default_rng(2), dtype, 21).reshape(3, 7)
    moments = np.array([true_moments(row) for row in rows]).T.copy()
    expected = ff.Stats(np.full(3, 7), *moments, rows.min(axis=1), rows.max(axis=1))
    assert_same_bits(each_row(ff.stats, rows, on), expected)


def test_special_values(on):
    rows = np.array([[1, math.inf], [-math.inf, 1], [math.inf, -math.inf], [1, math.nan], [1e308, 1e308]])
    sums, greatest = each_row((ff.sum, ff.max), rows, on)
    assert_same_bits(sums, np.array([math.inf, -math.inf, math.nan, math.nan, math.inf]))
    assert_same_bits(greatest, np.array([math.inf, 1, math.inf, math.nan, 1e308]))


def test_groups_and_shaped_values(on):
    def mapper(n):
        return n % 5, np.arange(10) * n

    reducer = {"range": Both(ff.min, ff.argmax), "rest": (ff.sum, ff.count, ff.any, ff.all)}
    rows = np.arange(1, 13).reshape(2, 6)
    assert_same_bits(each_row(reducer, rows, on, mapper), each_row(reducer, rows, "python", mapper))


def test_first_may_be_none(on):
    def factor(n):
        found = ff.mapreduce(lambda d: d if n % d == 0 else None, ff.first, range(2, n))
        return -1 if found is None else found

    assert ff.mapreduce(factor, ff.collect, range(2, 10), on=on).tolist() == [-1, -1, 2, -1, 2, -1, 2, 3]


def test_a_user_reducer_follows_the_fixed_tree(on):
    def some_floats(n):
        for step in range(n * n % 7 % 3):
            yield 1 / (n + step + 0.1)

    def mapper(n):
        return ff.mapreduce(
            some_floats, (ff.reducer(lambda a, b: a + b, 0.0, lambda x: -x), ff.count), range(n)
        )

    expected = [mapper(n)[0] for n in range(0, 90, 4)]
    assert_same_bits(ff.mapreduce(mapper, ff.collect, range(0, 90, 4), on=on)[0], np.array(expected))


def test_errors(compiled):
    with pytest.raises(OverflowError, match="does not fit in 64 bits"):
        each_row(ff.sum, np.full((1, 2), 2**62), compiled)
    with pytest.raises(ff.InputError, match="has no value"):
        ff.mapreduce(lambda n: ff.mapreduce(same, ff.min, range(n)), ff.sum, range(3), on=compiled)


@pytest.mark.parametrize(
    "mapper",
    [
        lambda n: ff.mapreduce(same, ff.top(2), range(n)),
        lambda n: ff.mapreduce(same, ff.histogram(2, (0, 1)), range(n)),
        lambda n: ff.mapreduce(same, ff.by_key(ff.sum, keys=2), range(n)),
    ],
)
def test_what_cannot_be_nested(mapper):
    with pytest.raises(ff.CompileError, match="Fill a local array"):
        ff.mapreduce(mapper, ff.count, range(3))


def test_a_nested_collect_needs_a_length_that_is_known():
    with pytest.raises(ff.CompileError, match="size that is not known"):
        ff.mapreduce(lambda n: ff.mapreduce(same, ff.collect, range(n)), ff.count, range(3))
