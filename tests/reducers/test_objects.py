"""Texts and dates as emitted values."""

import datetime
import random

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff

RNG = random.Random(3)
BYTES = [bytes(RNG.choices(b"\0a\xff", k=RNG.randrange(1, 12))) for _ in range(400)] + [b""]
STRS = ["".join(RNG.choices("\0zé\U0001f600", k=RNG.randrange(6))) for _ in range(400)]
ALL = (ff.collect, ff.first, ff.count, ff.any, ff.all, ff.top(5), ff.min, ff.max, ff.argmin, ff.argmax)


def expected_of(items, positions):
    low, high = min(items), max(items)
    whole = np.array(items, object), items[0], len(items), any(items), all(items), sorted(items)[:-6:-1]
    return *whole, low, high, positions[items.index(low)], positions[items.index(high)]


@pytest.fixture(params=[BYTES, STRS], ids=["bytes", "str"])
def texts(request):
    return request.param


@pytest.mark.parametrize("memory", ["1G", "64K"])
def test_with_and_without_hashed_keys(on, texts, memory, monkeypatch):
    monkeypatch.setenv("FANFOLD_MEMORY", memory)
    rows = range(len(texts))
    assert_same_bits(ff.mapreduce(lambda i: texts[i], ALL, rows, on=on), expected_of(texts, rows))
    keyed = ff.mapreduce(lambda i: (i % 3, texts[i]), ff.by_key(ALL), rows, on=on)
    assert_same_bits(list(keyed.values()), [expected_of(texts[key::3], rows[key::3]) for key in range(3)])


def test_under_dense_keys(on, texts):
    rows = range(len(texts))
    result = ff.mapreduce(lambda i: (i % 2 * 2, texts[i]), ff.by_key(ALL, keys=3), rows, on=on)
    for key in 0, 1:
        found = tuple(each.tolist()[2 * key] for each in result)
        assert_same_bits(found, expected_of(texts[key::2], rows[key::2]))
    assert [each.tolist()[1] for each in result[1:]] == [None, 0, False, True, [], None, None, -1, -1]


def test_tuples_with_texts(on, texts):
    def value(i):
        return i % 4, texts[i], -0.0 if i % 3 else 0.0

    values = list(map(value, range(400)))
    best, least, columns = ff.mapreduce(value, (ff.top(120), ff.min, ff.collect), range(400), on=on)
    assert_same_bits(best, sorted(values, reverse=True)[:120])
    assert_same_bits(least, (0, min(texts[:400]), -0.0))
    assert_same_bits(list(zip(*(column.tolist() for column in columns), strict=True)), values)


def test_of_nothing(on):
    def nothing(i):
        return BYTES[i] if i < 0 else None

    collected, *rest = ff.mapreduce(nothing, (ff.collect, ff.first, ff.top(2)), range(9), on=on)
    assert (len(collected), rest) == (0, [None, []])
    for reducer in ff.min, ff.argmax:
        with pytest.raises(ff.NoValueError):
            ff.mapreduce(nothing, reducer, range(9), on=on)


def test_first_stops_the_job(on):
    def mapper(i):
        assert i <= 70
        return BYTES[i] if i == 70 else None

    result = ff.Job(mapper, ff.first).run(range(10**15), on=on)
    assert (result.value, result.report.records) == (BYTES[70], 71)


@pytest.mark.parametrize(
    "reducer", [ff.sum, ff.mean, ff.stats, ff.histogram(2, (0, 1)), ff.reducer(max, None)], ids=repr
)
def test_the_rest_refuse_text(reducer):
    with pytest.raises(ff.CompileError, match="takes numbers, and the mapper emits text"):
        ff.mapreduce(lambda i: (1, BYTES[i]), reducer, range(3))


def test_dates(on):
    pa = pytest.importorskip("pyarrow")
    days = [datetime.date(1969, 12, 25) + datetime.timedelta(i * 37 % 19) for i in range(40)]
    table, rows = ff.table(pa.table({"day": days})), range(40)
    assert_same_bits(ff.mapreduce(lambda row: row.day, ALL, table, on=on), expected_of(days, rows))
    keyed = ff.mapreduce(lambda row, i: (i % 3, row.day), ff.by_key(ALL), table, rows, on=on)
    assert_same_bits(list(keyed.values()), [expected_of(days[key::3], rows[key::3]) for key in range(3)])
    counts = ff.mapreduce(lambda row: (row.day, 1), ff.by_key(ff.sum), table, on=on)
    assert list(counts.items()) == [(day, days.count(day)) for day in sorted(set(days))]
    assert counts[days[0]] == days.count(days[0])
    assert counts.to_arrow()["key"].type == pa.date32()
    assert ff.mapreduce(lambda day, count: (count, day), ff.top(1), counts, on=on) == [
        max((n, d) for d, n in counts.items())
    ]
    assert ff.mapreduce(lambda row: counts[row.day], ff.collect, table, on=on).tolist() == list(
        map(days.count, days)
    )


def test_dates_are_not_summed():
    table = ff.table(pytest.importorskip("pyarrow").table({"day": [datetime.date.min]}))
    with pytest.raises(ff.CompileError, match=r"ff\.sum takes numbers"):
        ff.mapreduce(lambda row: row.day, ff.sum, table)


@pytest.mark.parametrize("reducer", [ff.min, ff.first], ids=repr)
def test_a_job_inside_a_mapper_refuses_text(reducer):
    with pytest.raises(ff.CompileError, match="can count texts and dates but not reduce them"):
        ff.mapreduce(lambda n: ff.mapreduce(lambda i: BYTES[i], reducer, range(n)), ff.count, range(3))


def test_explain_names_texts():
    assert "tuple[str, bytes]" in ff.Job(lambda i: (STRS[i], BYTES[i]), ff.by_key(ff.max)).explain(range(3))


def test_a_python_int_widens_a_narrow_type():
    def reading(x):
        return x if x % 4 else -1000

    values = np.arange(6, dtype=np.uint8)
    found = ff.mapreduce(reading, (ff.min, ff.first, ff.top(5), ff.collect), values, on="python")
    assert found[:3] == (-1000, -1000, [5, 3, 2, 1, -1000])
    assert found[3].tolist() == [-1000, 1, 2, 3, -1000, 5]
    least = ff.mapreduce(lambda x: (x % 2, reading(x)), ff.by_key(ff.min, keys=2), values, on="python")
    assert least.tolist() == [-1000, 1]
