"""Whether records or their inner steps take the lanes. Either way, the bits are plain Python's."""

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff

RNG = np.random.default_rng(5)
TABLE = RNG.integers(-50, 50, (300, 8))[:, 0]  # a column, which lanes would have to gather
HUGE = RNG.integers(2**63, 2**64, (40, 8), np.uint64)[:, 0]
ONE_THREAD = ff.cpu(1)


def first_match(key):
    return ff.mapreduce(
        lambda row, item: (row, item * 2) if item == key else None, ff.first, range(300), TABLE
    )


def searches(key):
    return ff.mapreduce(lambda item: item > key - 20, (ff.any, ff.all, ff.first), TABLE)


def nearest(key):
    return ff.mapreduce(lambda item: abs(item - key), (ff.argmin, ff.max, ff.sum, ff.count), TABLE)


def digits(key):
    def of(item):
        for place in range(abs(item + key) % 4):
            yield np.int32(item * place * 2**23)

    return ff.mapreduce(of, (ff.sum, ff.count), TABLE)


def huge_mean(key):
    return ff.mapreduce(lambda item: item ^ np.uint64(key & 7), ff.mean, HUGE)


@pytest.mark.parametrize(
    "mapper", [first_match, searches, nearest, digits, huge_mean], ids=lambda f: f.__name__
)
def test_records_scan_a_shared_array_together(mapper):
    job, keys = ff.Job(mapper, ff.collect), range(-75, 75)
    assert_same_bits(job(keys, on=ONE_THREAD), job(keys, on="python"))
    assert "spread " not in job.explain(keys, on=ONE_THREAD)
    assert "spread " in job.explain(keys[:1], on=ONE_THREAD)


def test_a_shared_scan_fails_only_before_it_stops():
    def search(key, *, table):
        return ff.mapreduce(lambda item: item if 1000 // item == key else None, ff.first, table)

    job, params = ff.Job(search, ff.collect), {"table": np.repeat([10, 20, 0, 40], 8)[::8]}
    assert "spread " not in job.explain([100] * 100, params=params, on=ONE_THREAD)
    assert job([100, 50] * 50, params=params, on=ONE_THREAD).tolist() == [10, 20] * 50
    with pytest.raises(ZeroDivisionError, match="record 70"):
        job([100] * 70 + [25] * 30, params=params, on=ONE_THREAD)


@pytest.mark.parametrize("columns", [33, 80])
def test_a_records_matrix_product_takes_the_lanes(columns):
    a, b = RNG.random((3, 130, 20)), RNG.random((3, 20, columns))
    job = ff.Job(lambda a, b: a @ b, ff.collect)
    assert_same_bits(job(a, b, on="cpu"), sum(a[:, :, k, None] * b[:, None, k] for k in range(20)))
    assert "in gangs of 1:" in job.explain(a, b, on="cpu")


def test_a_step_in_a_lane_fails_as_the_loop_would():
    def looked_up(indexes):
        return ff.mapreduce(lambda index: TABLE[index], ff.collect, indexes)

    indexes = RNG.integers(0, 300, (4, 5001))
    assert_same_bits(ff.mapreduce(looked_up, ff.collect, indexes, on="cpu"), TABLE[indexes])
    indexes[2, [4000, 4003]], indexes[3, 0] = (777, 888), 999
    with pytest.raises(IndexError, match=r"(?s)index 777.*record 2"):
        ff.mapreduce(looked_up, ff.collect, indexes, on="cpu")


def test_steps_that_depend_on_each_other_stay_in_order():
    rows = RNG.integers(0, 9, (3, 5000))
    assert_same_bits(
        ff.mapreduce(lambda row: np.cumsum(row), ff.collect, rows, on="cpu"), rows.cumsum(axis=1)
    )
