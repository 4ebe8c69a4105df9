"""Every type of column, from memory and from Parquet, compiled and as Python, against pyarrow's own rows."""

import math
import pickle
import random
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fanfold as ff
from fanfold.inputs.tables import passes

COUNT = 150
WORDS = ["", "a", "naïve", "twelve bytes", "more than twelve bytes", "日本語のテキストです"]
NOON = datetime(2024, 3, 10, 12)


def column(make, type, nulls=True):
    """The first rows have no nulls, so that some pieces have and some have not."""
    return pa.array([None if nulls and i > 70 and i % 7 == 0 else make(i) for i in range(COUNT)], type)


def word(i):
    return WORDS[i % len(WORDS)]


def number(x):
    return float(x) * 2


def text(x):
    return len(x) * 1000 + (x == "more than twelve bytes") + 2 * (x == "naïve")


def data(x):
    return len(x) * 1000 + (x[-1] if x else 0)


def items(x):
    return (
        len(x) * 1000
        + sum(-1 if item is None else int(item) for item in x)
        + (x[-1] is None if len(x) else 0)
    )


def texts(x):
    return sum(len(item) for item in x[1:] if item is not None) + 100 * (len(x) > 0 and x[0] == "a")


def moment(x):
    return ((x.toordinal() * 24 + x.hour) * 60 + x.minute) * 60 + x.second + x.microsecond / 1e6


def pairs(x):
    return sum(len(key) * int(value) for key, value in x)


POINT = pa.struct([("x", pa.int32()), ("tag", pa.string())])
CASES = {
    "int8": (column(lambda i: i - 75, pa.int8()), number),
    "uint64": (column(lambda i: i << 56, pa.uint64()), number),
    "float16": (column(lambda i: np.float16(i / 4), pa.float16()), number),
    "float32": (column(lambda i: i / 4, pa.float32(), nulls=False), number),
    "bool": (column(lambda i: i % 3 == 0, pa.bool_()), lambda x: x is True),
    "decimal": (column(lambda i: Decimal(i * 37 - 999) / 100, pa.decimal128(15, 2)), number),
    "string": (column(word, pa.string()), text),
    "large_string": (column(word, pa.large_string()), text),
    "string_view": (column(word, pa.string_view()), text),
    "dictionary": (column(word, pa.string()).dictionary_encode(), text),
    "null in dictionary": (column(word, pa.string()).dictionary_encode(null_encoding="encode"), text),
    "dictionary of numbers": (column(lambda i: i % 5, pa.int64()).dictionary_encode(), number),
    "binary": (column(lambda i: word(i).encode(), pa.binary()), data),
    "fixed binary": (column(lambda i: bytes([1, 2, i]), pa.binary(3)), data),
    "date32": (column(lambda i: date(1969, 12, 1) + timedelta(i), pa.date32()), lambda x: x.toordinal()),
    "date64": (column(lambda i: date(1969, 12, 1) + timedelta(i), pa.date64()), lambda x: x.toordinal()),
    "seconds": (column(lambda i: NOON + timedelta(seconds=i * 999), pa.timestamp("s")), moment),
    "nanoseconds": (column(lambda i: NOON - timedelta(i * 200, 0, i), pa.timestamp("ns")), moment),
    "zoned": (
        column(lambda i: NOON - timedelta(hours=i / 8), pa.timestamp("ms", "America/New_York")),
        moment,
    ),
    "duration": (column(lambda i: timedelta(seconds=i - 9), pa.duration("ms")), lambda x: x.total_seconds()),
    "time": (column(lambda i: time(i % 24, i % 60), pa.time32("s")), lambda x: x.hour * 60 + x.minute),
    "list": (column(lambda i: list(range(i % 5)), pa.list_(pa.int64())), items),
    "large list": (column(lambda i: list(range(i % 5)), pa.large_list(pa.int16())), items),
    "list view": (column(lambda i: list(range(i % 5)), pa.list_view(pa.int16())), items),
    "fixed list": (column(lambda i: [i, 1, 2], pa.list_(pa.int32(), 3), nulls=False), items),
    "list with nulls": (column(lambda i: [i, None, 3][: i % 4], pa.list_(pa.int64())), items),
    "list of strings": (column(lambda i: [word(i), None, "xyz"][: i % 4], pa.list_(pa.string())), texts),
    "list of lists": (
        column(lambda i: [[i], [], [1, 2]][: i % 4], pa.list_(pa.list_(pa.int64()))),
        lambda x: sum(items(inner) for inner in x),
    ),
    "struct": (column(lambda i: {"x": i, "tag": word(i)}, POINT), lambda x: x.x + len(x.tag)),
    "list of structs": (
        column(lambda i: [{"x": i, "tag": word(i)}] * (i % 3), pa.list_(POINT)),
        lambda x: sum(point.x + len(point.tag) for point in x),
    ),
    "map": (column(lambda i: [(word(i), i), ("key", 2)][: i % 3], pa.map_(pa.string(), pa.int64())), pairs),
    "null": (pa.nulls(COUNT), lambda x: 0),
}
NOT_IN_PARQUET = {"null in dictionary", "list view"}


def with_attributes(value):
    if isinstance(value, dict):
        return SimpleNamespace(**value)
    return [with_attributes(item) for item in value] if isinstance(value, list) else value


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(passes, "COMPILED_ROWS", 41)
    monkeypatch.setattr(passes, "PLAIN_ROWS", 41)


@pytest.mark.parametrize("name", CASES)
def test_a_column_gives_pyarrows_values(name, tmp_path, small_pieces):
    array, measure = CASES[name]
    table = pa.table({"value": array}).slice(3)
    expected = [-1 if x is None else measure(with_attributes(x)) for x in table["value"].to_pylist()]
    sources = [table]
    if name not in NOT_IN_PARQUET:
        pq.write_table(table, tmp_path / "t", row_group_size=41)
        sources.append(tmp_path / "t")

    def mapper(row):
        return -1.0 if row.value is None else float(measure(row.value))

    for source in sources:
        for on in ("cpu", "python"):
            assert ff.mapreduce(mapper, ff.collect, ff.table(source), on=on).tolist() == expected


@pytest.mark.parametrize("on", ["cpu", "python"])
def test_values_have_the_documented_types(on):
    names = ["float32", "int8", "decimal", "bool", "string", "binary", "date32", "zoned", "list", "map"]
    table = pa.table({name: CASES[name][0][:1] for name in names})

    def check(row):
        assert type(row.float32) is np.float32 and type(row.int8) is np.int8
        assert type(row.decimal) is np.float64 and type(row.bool) is bool
        assert type(row.string) is str and type(row.binary) is bytes
        assert type(row.date32) is date and type(row.zoned) is datetime
        assert type(row.list) is np.ndarray and type(row.map) is list
        return 1

    assert ff.mapreduce(check, ff.sum, ff.table(table), on=on) == 1


@pytest.mark.parametrize(
    "type", [pa.decimal32(9, 3), pa.decimal64(18, 5), pa.decimal128(38, 10), pa.decimal256(70, 40)], ids=str
)
def test_decimals_are_correctly_rounded(type):
    rng = random.Random(1)
    limits = [10 ** rng.randint(1, type.precision) for _ in range(500)]
    values = [Decimal(f"{rng.randrange(1 - limit, limit)}e-{type.scale}") for limit in limits]
    found = ff.mapreduce(lambda row: row.x, ff.collect, ff.table(pa.table({"x": pa.array(values, type)})))
    assert found.tolist() == [float(value) for value in values]


def test_numbers_and_texts_are_not_copied():
    table = pa.table({"x": np.arange(1000.0), "name": ["abc"] * 1000})
    pieces = ff.table(table).open(compiled=True)
    for name in (".x", ".name"):
        getattr(pieces.sample().fields, name)
    fields = next(pieces.listed(0)).load().fields
    assert getattr(fields, ".x").values.ctypes.data == table["x"].chunk(0).buffers()[1].address
    assert getattr(fields, ".name").offsets.ctypes.data == table["name"].chunk(0).buffers()[1].address


def test_string_views_in_several_buffers():
    parts = [pa.array([f"a long string, number {i}", "short", None], pa.string_view()) for i in range(12)]
    array = pa.concat_arrays(parts)
    assert len(array.buffers()) > 3
    for part in (array, array[3:6], array[4:6]):
        found = ff.mapreduce(
            lambda row: row.s is not None and row.s.endswith(("1", "t")),
            ff.collect,
            ff.table(pa.table({"s": part})),
        )
        assert found.tolist() == [s is not None and s.endswith(("1", "t")) for s in part.to_pylist()]


SALES = {"Unit Price": [1.5, None, 4.0], "city": ["Oslo", "Lima", None], "n": [1, 2, 3]}


@pytest.mark.parametrize("on", ["cpu", "python"])
@pytest.mark.parametrize(
    "make",
    [
        pa.table,
        pa.record_batch,
        lambda data: pa.table(data).to_reader(2),
        lambda data: pa.concat_tables([pa.table(data).slice(i, 1) for i in range(3)]),
        pd.DataFrame,
        lambda data: pd.DataFrame(data).convert_dtypes(),
        lambda data: pd.DataFrame(data).astype({"city": "category"}).set_index("n"),
        pl.DataFrame,
        lambda data: pl.DataFrame(data).cast({"city": pl.Categorical}),
    ],
)
def test_tables_of_every_library(make, on):
    def mapper(row):
        price = row["Unit Price"]
        return (price or -1.0) * row.n + (100 if row.city is None else row.city == "Lima")

    assert ff.mapreduce(mapper, ff.collect, ff.table(make(SALES)), on=on).tolist() == [1.5, -1.0, 112.0]


@pytest.mark.parametrize("on", ["cpu", "python"])
def test_nan_is_a_null_in_pandas_alone(on):
    data = {"x": [1.0, math.nan]}
    assert ff.mapreduce(lambda row: row.x, ff.count, ff.table(pd.DataFrame(data)), on=on) == 1
    assert ff.mapreduce(lambda row: row.x, ff.count, ff.table(pa.table(data)), on=on) == 2


@pytest.mark.parametrize("on", ["cpu", "python"])
def test_a_null_is_never_a_number(on):
    with pytest.raises(TypeError, match="None"):
        ff.mapreduce(lambda row: row.unit_price * 2, ff.sum, ff.table(pa.table(SALES)), on=on)


@pytest.mark.parametrize("on", ["cpu", "python"])
def test_rows_are_sequences_of_the_chosen_columns(on):
    def mapper(row, *, name):
        n, price = row
        return len(row) * 100 + row[0] * 10 + row[name] + n * (price is None) + sum(x is None for x in row)

    source = ff.table(pa.table(SALES), ["n", "unit price"])
    assert ff.mapreduce(mapper, ff.collect, source, params={"name": "N"}, on=on).tolist() == [211, 225, 233]
    with pytest.raises(ff.Error, match="no column 'city' in the chosen columns"):
        ff.mapreduce(lambda row: len(row.city), ff.sum, source, on=on)


@pytest.mark.parametrize("on", ["cpu", "python"])
def test_names(on):
    source = ff.table(pa.table({"a": [1], "A": [2], " Price ": [3], "count": [4], "Xy": [5], "xY": [6]}))
    found = ff.mapreduce(lambda row: (row.a, row.A, row.price, row.count), ff.sum, source, on=on)
    assert found == (1, 2, 3, 4)
    with pytest.raises(ff.Error, match=r"no column 'prize'.*Did you mean ' Price '\? It has 'a', 'A'"):
        ff.mapreduce(lambda row: row.prize, ff.sum, source, on=on)
    with pytest.raises(ff.Error, match="several columns"):
        ff.mapreduce(lambda row: row.xy, ff.sum, source, on=on)


@pytest.mark.parametrize("on", ["cpu", "python"])
def test_an_unsupported_column_matters_only_if_touched(on):
    odd = pa.table({"n": [1, 2], "odd": pa.array([(1, 2, 3)] * 2, pa.month_day_nano_interval())})
    for table in (odd, pd.DataFrame({"n": [1, 2], "odd": [object(), 1]})):
        assert ff.mapreduce(lambda row: row.n, ff.sum, ff.table(table), on=on) == 3
        with pytest.raises(ff.Error, match="column 'odd'"):
            ff.mapreduce(lambda row: row.odd is None, ff.sum, ff.table(table), on=on)


def test_a_table_beside_an_array_and_used_again():
    source = ff.table(pa.table(SALES))
    for _ in range(2):
        assert ff.mapreduce(lambda row, weight: row.n * weight, ff.sum, source, np.array([1, 10, 100])) == 321


def test_a_pickled_piece_takes_only_its_own_rows(small_pieces):
    pieces = ff.table(pl.DataFrame({"n": range(10**5), "s": [f"{i:020}" for i in range(10**5)]}))
    sent = pickle.dumps(next(filter(None, pieces.open(compiled=False).listed(1))))
    assert len(sent) < 10_000
    (row,) = pickle.loads(sent).load().record(1)
    assert tuple(pickle.loads(pickle.dumps(row))) == (42, f"{42:020}")


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, pl.DataFrame])
def test_a_bare_table_points_to_ff_table(make):
    with pytest.raises(ff.ArgumentError, match=r"ff\.table"):
        ff.mapreduce(lambda row: row.n, ff.sum, make({"n": [1]}))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ({"n": [1]}, {}, "dict of columns"),
        (np.zeros(3), {}, "An array is an input"),
        (pa.chunked_array([[1]]), {}, "not a table"),
        (pl.LazyFrame({"n": [1]}), {}, "collect"),
        (pa.table(SALES), {"columns": "city"}, "list of names"),
        (pa.table(SALES), {"columns": ["town"]}, "no column 'town'"),
        (pa.table(SALES), {"types": {"n": "whole"}}, "A type is"),
        (pa.table(SALES), {"separator": ";;"}, "one ASCII character"),
        ("no such file.csv", {}, "there is no file"),
    ],
)
def test_bad_arguments(source, options, message):
    with pytest.raises(ff.Error, match=message):
        ff.mapreduce(lambda row: 1, ff.sum, ff.table(source, **options))


def test_zoned_values_equal_pyarrows():
    array = pa.array([NOON.replace(tzinfo=UTC)], pa.timestamp("us", "Asia/Kolkata"))
    found = ff.mapreduce(lambda row: row.t, ff.first, ff.table(pa.table({"t": array})), on="python")
    assert found.isoformat() == array[0].as_py().isoformat()


def test_pyarrow_is_named_when_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ff.MissingExtraError, match="pip install 'pyarrow>="):
        ff.table("t.csv")


def test_a_time_too_far_off_for_microseconds_keeps_its_order():
    table = ff.table(pa.table({"ends": pa.array([2**62, 0, -(2**62)], pa.timestamp("s"))}))
    assert ff.mapreduce(lambda row: row.ends > NOON, ff.collect, table).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (pd.DataFrame({"x": [NOON.date(), None, NOON]}), "mixes dates"),
        (pd.DataFrame({"x": [NOON, NOON.replace(tzinfo=UTC)]}, dtype=object), "mixes dates"),
        (pl.DataFrame({"x": [object()]}), "holds Python objects"),
    ],
    ids=["time of day", "zone", "address"],
)
def test_objects_that_arrow_would_misread_are_refused(frame, reason):
    with pytest.raises(ff.InputError, match=f"cannot read the column 'x': it {reason}"):
        ff.mapreduce(lambda row: row.x, ff.count, ff.table(frame))
