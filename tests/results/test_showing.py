"""How results and inputs print, as text and in a notebook."""

import math
from datetime import date
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pytest

import fanfold as ff
from fanfold.results.brief import cut_repr
from fanfold.scheduling.report import DeviceReport

HOSTILE = "<script>alert(1)</script> & $5 or $6"


class Place(NamedTuple):
    city: str
    day: date


def reduced(reducer, values):
    return ff.mapreduce(lambda value: value, reducer, values, on="python")


def page_of(result):
    return ElementTree.fromstring(f"<div>{result._repr_html_()}</div>")


def rows_of(result):
    return [["".join(cell.itertext()) for cell in row] for row in page_of(result).iter("tr")]


def words_of(result):
    return [line.split() for line in str(result).splitlines()]


def test_stats_have_a_row_for_each_number():
    stats = reduced(ff.stats, [{"price": x, "delta": np.array([1, 2]) * x} for x in (1.0, 3.0)])
    assert str(stats) == (
        "Stats of 2 values\n"
        "          mean  stderr       std  min  max\n"
        "price        2       1  1.414214    1    3\n"
        "delta[0]     2       1  1.414214    1    3\n"
        "delta[1]     4       2  2.828427    2    6"
    )
    assert rows_of(stats)[3] == words_of(stats)[4]


def test_a_mean_shows_the_digits_that_its_error_leaves():
    assert words_of(reduced(ff.stats, [1e9 + 0.25, 1e9 + 0.5]))[2][:2] == ["1000000000.38", "0.125"]


def test_stats_under_dense_keys_have_their_own_counts():
    rows = rows_of(reduced(ff.by_key(ff.stats, keys=1000), [(999, [1.0, 2]), (999, [3.0, 2])]))
    assert len(rows) == 17 and rows[11] == ["..."] * 7
    assert rows[1][:3] == ["[0][0]", "0", "nan"] and rows[-1][:3] == ["[1][999]", "2", "2"]


def test_a_keyed_result_is_spread_over_columns():
    result = reduced(
        ff.by_key({"n": ff.count, "all": ff.collect}), [(Place("Oslo", date(2024, 1, 2)), 0.5)] * 9
    )
    assert rows_of(result) == [
        ["city", "day", "n", "all"],
        ["Oslo", "2024-01-02", "9", "[0.5, 0.5, 0.5, 0.5, 0.5, ... 4 more]"],
    ]
    assert repr(reduced(ff.by_key(ff.sum), [("a", 1 / 3)])) == f"KeyedResult({{'a': {1 / 3}}})"
    assert rows_of(reduced(ff.by_key(ff.sum), [("a", 123456789.25)]))[1] == ["a", "123456789.25"]
    assert str(reduced(ff.by_key(ff.sum), [])) == "KeyedResult of 0 keys"


def test_keys_of_unlike_forms_share_one_column():
    result = reduced(ff.by_key(ff.sum), [(None, 1), ((1, "a"), 2), ("", 3), (" a\n", 10**5000)])
    assert rows_of(result)[1:] == [
        ["None", "1"],
        ["(1, 'a')", "2"],
        ["''", "3"],
        ["' a\\n'", "<an integer of 16,610 bits>"],
    ]


def test_long_results_are_cut():
    many = reduced(ff.by_key(ff.sum), [(f"{i:04}" * 100, tuple(range(50))) for i in range(100)])
    rows = rows_of(many)
    assert (len(rows), len(rows[0])) == (17, 17) and rows[-1][0].startswith("'0099") and len(rows[1][0]) < 70
    fine = reduced(ff.histogram((300, 300), ((0, 1), (0, 1))), np.random.default_rng(1).random((2000, 2)))
    assert len(fine._repr_html_()) < 150_000 and len(str(fine)) < 1000


def test_a_users_text_is_not_markup():
    keyed = reduced(ff.by_key({HOSTILE: ff.first}), [(HOSTILE, HOSTILE)])
    stats = reduced(ff.stats, [{HOSTILE: 1.0}])
    devices = {HOSTILE: DeviceReport(0.5), "cpu": DeviceReport(0.5, trouble=HOSTILE)}
    report = ff.Report(1, 1.0, 0.0, {}, False, devices=devices)
    for result in keyed, stats, report, ff.Result({HOSTILE: HOSTILE}, report), ff.Result((keyed, 1), report):
        page = page_of(result)
        assert HOSTILE in "".join(page.itertext()) and page.find(".//script") is None
        assert all(text.count("$") < 2 for text in page.itertext())


def test_a_histogram_is_bars():
    histogram = reduced(ff.histogram(2, (0, 2)), [0.5, 1.5, 1.5, 7, math.nan])
    assert str(histogram) == (
        "Histogram of 2 bins from 0 to 2: 3 inside, 0 under, 1 over, 1 NaN\n"
        "from  to  value\n"
        f"   0   1      1  {'#' * 20}\n"
        f"   1   2      2  {'#' * 40}"
    )
    assert page_of(histogram).find(".//{*}path").get("d") == "M80 190.0V100.0H320.0V10.0H560.0V190.0Z"


def test_joined_bins_keep_every_value():
    lines = words_of(reduced(ff.histogram(101, (0, 101)), range(101)))
    assert len(lines) <= 22 and sum(int(line[2]) for line in lines[2:]) == 101 and lines[-1][1] == "101"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("edges", [[-math.inf, 0, math.inf], [0, 0], [-1e308, 0, 1e308]], ids=str)
@pytest.mark.parametrize("weight", [0.0, -1e308, math.inf, math.nan])
def test_any_histogram_can_be_drawn(edges, weight):
    for axes in 1, 2:
        reducer = ff.histogram([edges] * axes, weighted=True)
        histogram = reduced(reducer, [(0.0,) * axes + (weight,), (-1.0,) * axes + (-weight,)])
        paths = [path.get("d") for path in page_of(histogram).findall(".//{*}path")]
        assert paths and not any("nan" in path or "inf" in path for path in paths)
        assert str(histogram).startswith("Histogram of")


def test_a_result_shows_each_reducers_value_and_the_report():
    result = ff.Job(lambda x: x, {"total": ff.sum, "of": ff.stats}).run([0.1, 0.2], on="python")
    lines = str(result).splitlines()
    assert lines[:2] == ["total: 0.30000000000000004", "of: Stats of 2 values"]
    assert lines[-1] == repr(result.report)
    assert rows_of(result) == rows_of(result.value["of"]) and "2 records" in result._repr_html_()


def test_inputs_print_as_they_were_written():
    for source in (
        "ff.trials(seed=0)",
        "ff.trials(10, seed=2, generator='philox')",
        "ff.lines('*.log', encoding='utf-8')",
        "ff.text(['a', 'b'], 3)",
        "ff.product(range(0, 3), [1, 2])",
        "ff.batches([[1], [2]])",
        "ff.const(3)",
    ):
        assert repr(eval(source)) == source
    assert repr(ff.product(np.zeros((10**3, 3)))) == "ff.product(<float64 array of shape (1000, 3)>)"


def test_tables_print_as_they_were_written():
    pa = pytest.importorskip("pyarrow")
    assert repr(ff.table("a.csv", header=3)) == "ff.table('a.csv', header=3)"
    assert repr(ff.table(pa.table({"a": [1, 2]}))) == "ff.table(<Table of shape (2, 1)>)"


def test_a_message_can_show_an_integer_too_long_to_spell():
    assert "int" in cut_repr(10**5000) and len(cut_repr({10**5000})) < 200
