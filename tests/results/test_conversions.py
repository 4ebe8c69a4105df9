"""Results compared, taken apart, plotted, and given to other libraries."""

import math
from datetime import date
from typing import NamedTuple

import numpy as np
import pytest

import fanfold as ff

POINTS = np.random.default_rng(1).normal(size=(200, 2))
RANGES = ((-2, 2), (-1, 3))


class Quote(NamedTuple):
    price: float
    delta: np.ndarray


def reduced(reducer, values):
    return ff.mapreduce(lambda value: value, reducer, values, on="python")


@pytest.fixture
def ax():
    return pytest.importorskip("matplotlib.figure").Figure().subplots()


@pytest.mark.parametrize("form", [Quote, dict])
def test_the_stats_of_an_entry(form):
    stats = reduced(ff.stats, [form(price=point[0], delta=point) for point in POINTS])
    assert stats["price"] == reduced(ff.stats, POINTS[:, 0]) and stats["delta"] == reduced(ff.stats, POINTS)
    assert stats[0] == 200 and stats[:1] == (200,)
    with pytest.raises(KeyError, match=r"no entry 'vega': its entries are \['price', 'delta'\]"):
        stats["vega"]
    with pytest.raises(KeyError, match=r"write stats\.mean"):
        stats["mean"]


def test_stats_in_a_compiled_mapper_are_still_a_tuple():
    def spread(row):
        stats = ff.mapreduce(lambda x: x, ff.stats, row)
        _, _, _, _, _, low, _ = stats
        return stats[-1] - low, stats == stats

    assert ff.mapreduce(spread, ff.first, np.array([[1.0, 4.0]])) == (3.0, True)


@pytest.mark.parametrize("reducer", [ff.stats, ff.histogram((3, 4), RANGES)], ids=["stats", "histogram"])
def test_results_that_hold_arrays_compare_whole(reducer):
    result, again, other = (reduced(reducer, points) for points in (POINTS, POINTS[::-1], POINTS[1:]))
    assert [result == again, result != again, result == other, result != other] == [True, False, False, True]
    assert result != 0 and reduced(reducer, POINTS[:1]) == reduced(reducer, POINTS[:1])  # NaN variances


def test_a_histogram_gives_numpys_pair():
    pair = reduced(ff.histogram(5, (-2, 2)), POINTS[:, 0]).to_numpy()
    np.testing.assert_equal(pair, np.histogram(POINTS[:, 0], 5, (-2, 2)))
    pair = reduced(ff.histogram((3, 4), RANGES), POINTS).to_numpy()
    np.testing.assert_equal(pair, np.histogramdd(POINTS, (3, 4), RANGES))


def test_one_axis_plots_as_steps_without_its_infinite_bins(ax):
    reducer = ff.histogram([-math.inf, 0, 1, 3], weighted=True)
    histogram = reduced(reducer, [(-5, 1), (0.5, 3), (0.5, 4), (2, 1)])
    assert histogram.plot(ax, errors=True, label="data") is ax
    (steps,), (bars,) = ax.patches, ax.collections
    np.testing.assert_equal(steps.get_data()[:2], ([7, 1], [0, 1, 3]))
    np.testing.assert_equal(bars.get_segments(), [[[0.5, 2], [0.5, 12]], [[2, 0], [2, 2]]])
    assert steps.get_label() == "data"


def test_dense_keys_plot_as_a_line_each(ax):
    reduced(ff.by_key(ff.histogram(2, (0, 2)), keys=2), [(0, 0.5), (1, 1.5)]).plot(ax)
    lines = {steps.get_label(): steps.get_data().values.tolist() for steps in ax.patches}
    assert lines == {"0": [1, 0], "1": [0, 1]}


def test_two_axes_plot_as_a_map(ax):
    reduced(ff.histogram((3, 4), RANGES), POINTS).plot(ax)
    counts, _, _, expected = ax.hist2d(*POINTS.T, bins=(3, 4), range=RANGES)
    np.testing.assert_equal(ax.collections[0].get_array().data, counts.T)
    np.testing.assert_equal(ax.collections[0].get_coordinates(), expected.get_coordinates())
    with pytest.raises(ff.InputError, match=r"one axis or two.*\(2, 2, 2\)"):
        reduced(ff.histogram(2, [(0, 1)] * 3), []).plot(ax)


def test_keyed_results_become_data_frames():
    pytest.importorskip("pandas"), pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    sales = [(("Oslo", date(2024, 1, 2)), 1.0), (("Lima", date(2024, 1, 1)), 2.0)] * 2
    result = reduced(ff.by_key({"total": ff.sum, "ends": {"low": ff.min}}), sales)
    rows = [
        {"key_0": "Lima", "key_1": date(2024, 1, 1), "total": 4.0, "ends.low": 2.0},
        {"key_0": "Oslo", "key_1": date(2024, 1, 2), "total": 2.0, "ends.low": 1.0},
    ]
    assert result.to_polars().to_dicts() == rows
    frame = result.to_pandas()
    assert frame.to_dict("records") == rows
    frame.loc[0, "total"] = 0.0
    assert result["Lima", date(2024, 1, 1)]["total"] == 4.0


@pytest.mark.parametrize("on", ["cpu", "python"])
def test_what_is_masked_is_null_in_a_table(on):
    firsts = ff.mapreduce(lambda n: (n, (n, n + 5)), ff.by_key(ff.by_key(ff.first, keys=2)), range(2), on=on)
    assert firsts.to_arrow()["value"].to_pylist() == [[5, None], [None, 6]]


def test_no_column_takes_the_place_of_another():
    table = reduced(ff.by_key(ff.sum), [(1, {"value_key": 2, "key": 3})]).to_arrow()
    assert table.to_pylist() == [{"key": 1, "value_key": 2, "value_value_key": 3}]
