import math
import operator
from typing import Any, NamedTuple

import numpy as np
import pytest
from bits import assert_same_bits
from exactly import awkward_floats, true_moments, true_sum

import fanfold as ff


def pair(key, value):
    return key, value


class Both(NamedTuple):
    low: Any
    high: Any


def test_sums_and_stats_are_exact_for_each_key(on):
    rng = np.random.default_rng(1)
    shares = [awkward_floats(rng, size) for size in [0, 1, 2, 3, 9] * 12]
    keys = np.repeat(np.arange(60), [len(share) for share in shares])
    order = rng.permutation(len(keys))
    reducer = ff.by_key((ff.sum, ff.stats), keys=60)
    sums, stats = ff.mapreduce(pair, reducer, keys[order], np.concatenate(shares)[order], on=on)
    assert_same_bits(sums, np.array([true_sum(share) for share in shares]))
    assert_same_bits(stats.count, np.bincount(keys))
    assert_same_bits(np.array(stats[1:5]), np.array([true_moments(share) for share in shares]).T.copy())


def test_every_reducer_with_an_unseen_key(on):
    reducers = {
        "sum": (ff.sum, [0, 9, 0]),
        "count": (ff.count, [0, 3, 1]),
        "mean": (ff.mean, [math.nan, 3.0, 0.0]),
        "min": (ff.min, np.int16([32767, 2, 0])),
        "max": (ff.max, np.int16([-32768, 4, 0])),
        "argmax": (ff.argmax, [-1, 2, 1]),
        "any": (ff.any, [False, True, False]),
        "all": (ff.all, [True, True, False]),
        "xor": (ff.reducer(operator.xor, 0), np.int16([0, 5, 0])),
    }
    reducer = ff.by_key(
        ({name: reducer for name, (reducer, _) in reducers.items()}, ff.first, ff.top(2), ff.collect), 3
    )
    results, first, top, collected = ff.mapreduce(pair, reducer, [1, 2, 1, 1], np.int16([3, 0, 4, 2]), on=on)
    assert_same_bits(results, {name: np.array(expected) for name, (_, expected) in reducers.items()})
    assert (first.tolist(), first.dtype) == ([None, 3, 0], np.int16)
    assert top.tolist() == [[], [4, 3], [0]]
    assert_same_bits(collected.tolist(), [np.int16([]), np.int16([3, 4, 2]), np.int16([0])])


def test_tuple_keys_and_nested_keys_agree(on):
    numbers = np.arange(60)
    expected = np.zeros((3, 5, 12), np.int64)
    np.add.at(expected, (numbers % 3, numbers % 4), numbers[:, None] * np.arange(12))
    rows = numbers[:, None] * np.arange(12)
    flat = ff.mapreduce(lambda n, row: ((n % 3, n % 4), row), ff.by_key(ff.sum, (3, 5)), numbers, rows, on=on)
    nested = ff.by_key(ff.by_key(ff.sum, 5), 3)
    assert_same_bits(flat, expected)
    assert_same_bits(
        ff.mapreduce(lambda n, row: (n % 3, (n % 4, row)), nested, numbers, rows, on=on), expected
    )


def test_histograms_by_key(on):
    histogram = ff.mapreduce(
        lambda n: (n % 2 == 1, n), ff.by_key(ff.histogram(2, (1, 7)), 2), range(9), on=on
    )
    assert histogram.values.tolist() == [[1, 2], [2, 2]]
    assert (histogram.underflow.tolist(), histogram.overflow.tolist()) == ([1, 0], [1, 0])


def test_a_user_reducer_finishes_each_key(on):
    mean = ff.reducer(lambda a, b: (a[0] + b[0], a[1] + b[1]), (0, 0), lambda state: state[0] / state[1])
    result = ff.mapreduce(lambda n: (n % 2, (n, 1)), ff.by_key(mean, 3), range(6), on=on)
    assert_same_bits(result, np.array([2.0, 3.0, math.nan]))


def test_python_counts_keys_whose_values_are_none():
    assert ff.mapreduce(lambda n: (n % 2, None), ff.by_key(ff.count, 2), range(3), on="python").tolist() == [
        2,
        1,
    ]


def test_no_records(on):
    reducer = ff.by_key((ff.count, ff.stats, ff.first, ff.top(1), ff.collect, ff.reducer(max, 0.0)), 2)
    count, stats, first, top, collected, folded = ff.mapreduce(lambda n: (n, 1.0), reducer, range(0), on=on)
    assert_same_bits((stats.mean, stats.max), (np.full(2, math.nan), np.full(2, -math.inf)))
    assert (count.tolist(), first.tolist(), top.tolist()) == ([0, 0], [None, None], [[], []])
    assert ([len(share) for share in collected], folded.tolist()) == ([0, 0], [0.0, 0.0])


@pytest.mark.parametrize("key", [np.int8(-1), np.int64(300), np.int64(2**32), np.uint64(2**63)], ids=repr)
def test_a_key_out_of_range(on, key):
    with pytest.raises(IndexError, match=f"key {key} is out of range for keys=300"):
        ff.mapreduce(lambda key: (key, 1), ff.by_key(ff.sum, 300), np.array([0, key], key.dtype), on=on)


def test_an_integer_sum_past_int64(on):
    job = ff.Job(lambda n: (0, n), ff.by_key(ff.sum, 1))
    assert job(np.array([2**62, 2**62, -1]), on=on).tolist() == [2**63 - 1]
    with pytest.raises(OverflowError, match="does not fit"):
        job(np.array([2**62, 2**62]), on=on)


@pytest.mark.parametrize(
    ("mapper", "message"),
    [
        (lambda n: n, r"\(key, value\) pairs"),
        (lambda n: (n / 2, 1), "must be an integer"),
        (lambda n: ((n, n), 1), "one integer for each axis"),
    ],
)
def test_misfitting_values(on, mapper, message):
    with pytest.raises(ff.Error, match=message):
        ff.mapreduce(mapper, ff.by_key(ff.sum, 3), range(3), on=on)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ff.sum, 0), "must be from 1"),
        ((ff.sum, 1e3), "must be an integer"),
        ((ff.sum, (5000, 5000)), "25,000,000 cells"),
        ((ff.top(100), 10**6), "the limit is"),
    ],
)
def test_bad_keys(arguments, message):
    with pytest.raises(ff.Error, match=message):
        ff.by_key(*arguments)


def test_groups_keep_their_form(on):
    result = ff.mapreduce(lambda n: n, {"range": Both(ff.min, ff.max), 7: (ff.count,)}, range(5), on=on)
    assert_same_bits(result, {"range": Both(0, 4), 7: (5,)})


def test_a_dict_is_shared_out_by_name(on):
    reducer = {"total": ff.sum, "odd": ff.by_key(ff.count, 2)}
    result = ff.mapreduce(lambda n: {"odd": (n % 2, 1), "total": n}, reducer, range(5), on=on)
    assert_same_bits(result, {"total": 10, "odd": np.array([3, 2])})
    with pytest.raises(ff.Error, match=r"\('odd', 'totl'\) is not \('total', 'odd'\)"):
        ff.mapreduce(lambda n: {"odd": (n % 2, 1), "totl": n}, reducer, range(5), on=on)


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        (sum, r"write ff\.sum"),
        (np.mean, r"write ff\.mean"),
        ("max", r"write ff\.max"),
        (ff.top, r"ff\.top\(10\)"),
        (lambda a, b: a + b, r"ff\.reducer\(combine, identity\)"),
        ([ff.min, ff.max], "a tuple or a dict"),
        ((), "at least one"),
        ({"a": np.ones(3)}, "got ndarray"),
    ],
)
def test_what_is_not_a_reducer(spec, advice):
    with pytest.raises(ff.ArgumentError, match=advice):
        ff.Job(abs, spec)
