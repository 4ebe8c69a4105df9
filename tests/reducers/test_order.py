"""The reducers that pick values: extremes, searches, `first`, `top` and `collect`."""

import heapq
import math

import numpy as np
import pytest
from bits import assert_same_bits
from exactly import DTYPES, any_bits, true_moments

import fanfold as ff

EXTREMES = ff.min, ff.max, ff.argmin, ff.argmax


def same(x):
    return x


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_type_keeps_its_order_and_bits(on, dtype):
    numbers = np.tile(any_bits(np.random.default_rng(1), dtype, 50), 2)
    results = ff.mapreduce(same, (*EXTREMES, ff.first, ff.top(3), ff.collect), numbers, on=on)
    extremes = numbers.min(), numbers.max(), int(numbers.argmin()), int(numbers.argmax())
    assert_same_bits(results, (*extremes, numbers[0], sorted(numbers)[:-4:-1], numbers))


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_zeros_infinities_and_nan(on, real):
    def extremes(*numbers):
        return ff.mapreduce(same, EXTREMES, np.array(numbers, real), on=on)

    assert_same_bits(extremes(0.0, -0.0, 0.0, -0.0), (real(-0.0), real(0.0), 1, 0))
    assert_same_bits(extremes(1, math.inf, -math.inf), (real(-math.inf), real(math.inf), 2, 1))
    assert_same_bits(extremes(math.inf, -math.nan, math.nan, -math.inf), (real("nan"), real("nan"), 1, 1))


def test_every_nan_is_canonical(on):
    odd = np.array([0xFFF8_0000_0000_0123], np.uint64).view(np.float64)
    reducers = ff.first, ff.top(1), ff.collect, ff.reducer(lambda a, b: a + b, 0.0)
    nan = np.float64(math.nan)
    assert_same_bits(ff.mapreduce(same, reducers, odd, on=on), (nan, [nan], np.array([nan]), nan))


def test_argmin_numbers_records_not_values(on):
    def mapper(n):
        yield 100
        yield abs(n - 14)

    assert ff.mapreduce(mapper, ff.argmin, range(10, 20), on=on) == 4


def test_searches(on):
    assert_same_bits(ff.mapreduce(lambda n: (n == 70, n < 0), ff.any, range(99), on=on), (True, False))
    assert_same_bits(ff.mapreduce(lambda n: (n - 70, n + 0.5), ff.all, range(99), on=on), (False, True))
    assert ff.mapreduce(lambda n: True, ff.all, range(9), on=on) is True


def test_searches_stop_before_a_later_error(on):
    def mapper(n):
        if n == 40:
            yield n
        if n >= 40:
            raise ValueError("too far")

    assert ff.mapreduce(mapper, (ff.first, ff.any), range(10**15), on=on) == (40, True)
    with pytest.raises(ValueError, match="too far"):
        ff.mapreduce(mapper, (ff.first, ff.count), range(99), on=on)


def test_first_is_the_first_of_its_record(on):
    def mapper(n):
        if n > 4:
            yield n, 2.5
            yield -n, 0.0

    assert_same_bits(ff.mapreduce(mapper, (ff.first, ff.count), range(9), on=on), ((5, 2.5), 8))


@pytest.mark.parametrize("k", [1, 7, 500])
def test_top_orders_tuples_as_python_does(on, k):
    rng = np.random.default_rng(2)
    scores, tags = rng.choice([0.0, -0.0, -1.5], 200), rng.integers(0, 4, 200)
    expected = heapq.nlargest(k, zip(scores.tolist(), tags.tolist(), strict=True))
    assert_same_bits(ff.mapreduce(lambda a, b: (float(a), int(b)), ff.top(k), scores, tags, on=on), expected)


def test_top_puts_nan_first(on):
    numbers = np.array([1.0, math.nan, math.inf])
    assert_same_bits(ff.mapreduce(float, ff.top(2), numbers, on=on), [math.nan, math.inf])


@pytest.mark.parametrize(("k", "error"), [(0, ValueError), (2**20 + 1, ValueError), (2.0, TypeError)])
def test_top_refuses_a_bad_k(k, error):
    with pytest.raises(error, match=r"the k of ff\.top must be"):
        ff.top(k)


def test_collect_maps_and_filters(on):
    def mapper(n):
        for step in range(n % 3):
            yield n, np.array([step, n / 2])

    expected = [value for n in range(500) for value in mapper(n)]
    numbers, rows = ff.mapreduce(mapper, ff.collect, range(500), on=on)
    assert_same_bits(numbers, np.array([n for n, _ in expected]))
    assert_same_bits(rows, np.array([row for _, row in expected]))


@pytest.mark.parametrize(("greatest", "dtype"), [(5, np.int64), (2**64 - 1, np.uint64)])
def test_python_integers_of_64_unsigned_bits(on, greatest, dtype):
    numbers = np.uint64([1, greatest, 3])
    reducers = ff.min, ff.max, ff.first, ff.top(2), ff.collect, ff.stats, ff.histogram([0, 2, 4])
    *results, stats, histogram = ff.mapreduce(int, reducers, numbers, on=on)
    assert_same_bits(results, [1, greatest, 1, [greatest, 3], numbers.astype(dtype)])
    assert (stats[1:5], histogram.overflow) == (true_moments(numbers), 1)
    keyed = ff.mapreduce(lambda n: (0, int(n)), ff.by_key((ff.max, ff.reducer(max, 0)), 1), numbers, on=on)
    assert_same_bits(keyed, (np.array([greatest], dtype),) * 2)


def test_a_structured_record_is_a_tuple(on):
    records = np.array([(1, 0.5), (2, 1.5)], [("id", "i4"), ("price", "f4")])
    top, collected = ff.mapreduce(same, (ff.top(1), ff.collect), records, on=on)
    assert_same_bits((top, collected), ([(np.int32(2), np.float32(1.5))], (records["id"], records["price"])))


def test_collecting_empty_rows(on):
    assert ff.mapreduce(same, ff.collect, np.ones((3, 0)), on=on).shape == (3, 0)


def test_a_reused_buffer_is_copied(on):
    def mapper(n):
        buffer = np.zeros(2)
        for step in range(2):
            buffer[step] = n
            yield buffer

    first, top, collected = ff.mapreduce(mapper, (ff.first, ff.top(2), ff.collect), range(1, 3), on=on)
    assert_same_bits((first, top), (np.array([1.0, 0.0]), [np.array([2.0, 2.0]), np.array([2.0, 0.0])]))
    assert collected.tolist() == [[1, 0], [1, 1], [2, 0], [2, 2]]


def test_python_takes_any_objects():
    words = ["pear", "fig", "quince", "fig"]
    reducers = *EXTREMES, ff.first, ff.top(2), ff.collect
    *results, collected = ff.mapreduce(lambda i: words[i], reducers, range(4), on="python")
    assert results == ["fig", "quince", 1, 2, "pear", ["quince", "pear"]]
    assert collected.tolist() == words
    ragged = ff.mapreduce(lambda n: (n,) * n, ff.collect, range(3), on="python")
    assert ragged.tolist() == [(), (1,), (2, 2)]
