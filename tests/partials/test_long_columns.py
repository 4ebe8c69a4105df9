"""The native loops that order and merge many keys, against NumPy and plain Python."""

import math
from collections import defaultdict

import numpy as np
import pytest

import fanfold as ff
from fanfold.partials import gathering, sorting, unions
from fanfold.scheduling import scheduler

ENDS = [-(2**63), -1, 0, 2**63 - 1]


@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_unions(count):
    rng = np.random.default_rng(count)
    pool = np.unique([*ENDS, *rng.integers(-(2**63), 2**63, 40)])
    for _ in range(40):
        columns = [pool[rng.random(len(pool)) < rng.choice([0, 0.1, 0.9, 1])] for _ in range(count)]
        union, places = unions.united(columns)
        assert union.tolist() == sorted({number for column in columns for number in column.tolist()})
        for column, where in zip(columns, places, strict=True):
            assert np.array_equal(union if where is None else union[where], column)


def test_gathering():
    rng = np.random.default_rng(1)
    table, rows = rng.random((1000, 3)), rng.integers(0, 1000, gathering.LEAST_ROWS + 1)
    for column in table.ravel(), table[::-1, 1], table.astype(np.float32)[:, 0]:
        assert np.array_equal(gathering.gather(column, rows), column[rows])


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.int16])
def test_keys_that_differ_only_in_their_last_bits_are_ordered(dtype):
    rng = np.random.default_rng(2)
    keys = rng.permutation(np.unique(np.array([*ENDS, *range(-3000, 3000)]).astype(dtype)))
    (ordered,), order = sorting.ordered([keys])
    assert ordered.dtype == dtype
    assert ordered.tolist() == keys[order].tolist() == sorted(keys.tolist())


@pytest.mark.parametrize("dtype", [np.int64, np.uint16])
def test_threads_order_their_own_keys(dtype, monkeypatch):
    monkeypatch.setattr(unions, "LEAST_KEYS", 20)
    monkeypatch.setattr(scheduler, "_SHARED_DRAIN_SECONDS", 0)
    monkeypatch.setenv("FANFOLD_MEMORY", "4M")  # so that there are several fillings, however work is shared
    rng = np.random.default_rng(3)
    keys, values = (
        rng.integers(-(2**63), 2**63, 3000).astype(dtype)[rng.integers(0, 3000, 9000)],
        rng.normal(size=9000),
    )
    groups = defaultdict(list)
    for key, value in zip(keys.tolist(), values.tolist(), strict=True):
        groups[key].append(value)
    reducer = ff.by_key((ff.sum, ff.count, ff.max))
    result = ff.mapreduce(lambda key, value: (key, value), reducer, keys, values, on=ff.cpu(3))
    assert list(result.items()) == [
        (key, (math.fsum(v), len(v), max(v))) for key, v in sorted(groups.items())
    ]
