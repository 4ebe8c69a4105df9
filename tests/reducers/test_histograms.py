import ctypes
import math
import os

import numpy as np
import pytest
from bits import assert_same_bits
from exactly import fractions_of, nearest, true_sum

import fanfold as ff
from fanfold.reducers.binning import EvenRuler

RANGES = [
    (0, 1),
    (-3.3, 7.1),
    (1e3, 1e3 + 0.3),
    (2, 2),
    (np.float64(0.1), 0.7),
    (np.float32(0.1), np.float32(9)),
]


def same(x):
    return x


def beside(edges, real):
    """Numbers at and next to each edge."""
    edges = np.asarray(edges).astype(real)
    return np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])


def assert_as_numpy(histogram, numbers, bins, limits=None):
    counts, edges = np.histogram(numbers, bins, limits)
    assert histogram.values.tolist() == counts.tolist()
    assert histogram.edges.tolist() == edges.tolist()
    assert histogram.underflow == np.count_nonzero(numbers < edges[0])
    assert histogram.overflow == np.count_nonzero(numbers > edges[-1])


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_even_bins_at_their_edges(on, real):
    for limits in RANGES:
        numbers = beside(np.histogram_bin_edges(np.empty(0, real), 37, limits), real)
        assert_as_numpy(ff.mapreduce(same, ff.histogram(37, limits), numbers, on=on), numbers, 37, limits)


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_rulers_agree_with_numpy_for_any_range(real):
    rng = np.random.default_rng(1)
    kinds = set()
    for _ in range(60):
        bins, low = int(rng.integers(1, 30)), rng.normal() * 10.0 ** int(rng.integers(-3, 4))
        limits = low, low + abs(low) * bins * float(np.finfo(real).eps) * 2.0 ** int(rng.integers(1, 25))
        (axis,) = ff.histogram(bins, limits).axes
        edges = np.histogram_bin_edges(np.empty(0, real), bins, limits)
        kinds.add(type(axis.for_float32 if real is np.float32 else axis.for_float64))
        for number in beside(edges, real):
            if edges[0] <= number <= edges[-1]:
                assert axis.locate(number) == min(edges.searchsorted(number, "right"), bins) - 1
    assert EvenRuler in kinds


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64, np.uint64])
def test_integers(on, dtype):
    numbers = np.arange(120).astype(dtype)
    for limits in [(0, 100), (5, 35), (0.5, 17.3), (1, 4)]:
        assert_as_numpy(ff.mapreduce(same, ff.histogram(30, limits), numbers, on=on), numbers, 30, limits)


def test_integers_on_edges_need_no_correction():
    assert ff.histogram(256, (0, 256)).axes[0].for_integers.margin < 0


@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize(
    "edges", [[0.1, 0.7], [-1, 0, 0, 3, 10], [-math.inf, 0.1, 0.2, 0.3, 1e300, math.inf]]
)
def test_given_edges(on, real, edges):
    with np.errstate(over="ignore"):
        numbers = beside(edges, real)
    assert_as_numpy(ff.mapreduce(same, ff.histogram(edges), numbers, on=on), numbers, edges)


def test_integer_edges_are_compared_as_integers(on):
    edges = [2**60, 2**60 + 2, 2**60 + 5]
    numbers = np.arange(-1, 7) + 2**60
    assert_as_numpy(ff.mapreduce(same, ff.histogram(edges), numbers, on=on), numbers, edges)


def test_flows(on):
    numbers = np.array([math.nan, -math.inf, -1, 0.5, math.inf, 1e308, 2], np.float64)
    expected = ff.Histogram(np.array([0, 1]), np.array([0.0, 1.0]), np.array([0, 0.5, 1]), 2, 3, 1)
    assert_same_bits(ff.mapreduce(same, ff.histogram(2, (0, 1)), numbers, on=on), expected)
    assert repr(expected).startswith("Histogram(values=array([0, 1]), edges=")


def test_weights_and_their_squares_sum_exactly(on):
    rng = np.random.default_rng(2)
    numbers, weights = rng.integers(-1, 12, 300), rng.normal(size=300) * 10.0 ** rng.integers(-9, 9, 300)
    reducer = ff.histogram(12, (0, 12), weighted=True)
    histogram = ff.mapreduce(lambda x, w: (x, w), reducer, numbers, weights, on=on)
    shares = [weights[numbers == index] for index in range(12)]
    assert histogram.values.tolist() == [true_sum(share) for share in shares]
    assert histogram.variances.tolist() == [nearest(sum(w * w for w in fractions_of(s))) for s in shares]
    assert_same_bits(histogram.underflow, true_sum(weights[numbers < 0]))


def test_several_axes(on):
    rng = np.random.default_rng(3)
    points = rng.choice(beside(np.linspace(0, 1, 11), np.float32), (400, 2))
    bins, limits = (10, [0.1, 0.3, 0.9]), ((0, 1), None)
    histogram = ff.mapreduce(same, ff.histogram(bins, limits), points, on=on)
    counts, edges = np.histogramdd(points, bins, limits)
    assert_same_bits((histogram.values, histogram.edges), (counts.astype(np.int64), tuple(edges)))
    assert histogram.values.sum() + histogram.underflow + histogram.overflow == 400


def test_a_new_range_needs_no_new_kernel():
    numbers = np.arange(9.0)
    first, second = (ff.Job(same, ff.histogram(4, (0, top))).explain(numbers) for top in (3.0, 8.5))
    assert first.partition("On cpu")[2] == second.partition("On cpu")[2] != ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((10,), "needs range="),
        ((0, (0, 1)), "must be from 1"),
        (("auto", (0, 1)), "must be an integer"),
        ((3, (1, 0)), "low before high"),
        ((3, (0, math.inf)), "must be finite"),
        ((3, 5), r"range is \(low, high\)"),
        ((9, (1, 1 + 2e-16)), "too narrow"),
        (([3, 1],), "rising order"),
        (([0, math.nan],), "rising order"),
        (((2, 2, 2), [(0, 1)] * 2), "3 axes"),
        ((5000, [(0, 1)] * 2), "the limit is"),
    ],
)
def test_bad_bins(arguments, message):
    with pytest.raises(ff.Error, match=message):
        ff.histogram(*arguments)


def test_misfitting_values(on):
    with pytest.raises(ff.Error, match=r"emits 2 numbers.*weighted=True"):
        ff.mapreduce(lambda n: (n, 1.0), ff.histogram(3, (0, 1)), range(3), on=on)
    with pytest.raises(ff.Error, match="too narrow for float32"):
        ff.mapreduce(same, ff.histogram(99, (1e6, 1e6 + 1)), np.ones(3, np.float32), on=on)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the mode's number is x86's")
def test_edges_ignore_the_rounding_mode():
    libm, upward = ctypes.CDLL(None), 0x800
    libm.fesetround(upward)
    try:
        reducer = ff.histogram(7, (-0.1, 0.3))
    finally:
        libm.fesetround(0)
    edges = ff.mapreduce(float, reducer, [0.0], on="python").edges
    assert edges.tolist() == np.linspace(-0.1, 0.3, 8).tolist()
