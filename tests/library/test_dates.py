"""Compiled dates against the datetime module."""

import datetime as dt
import itertools
import random
from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fanfold as ff

RNG = random.Random(3)
MOMENTS = [datetime(1900, 2, 28), datetime(2000, 2, 29, 23, 59, 59, 999_999), datetime(1998, 9, 2)] + [
    datetime(1970, 1, 1) + timedelta(microseconds=RNG.randrange(-(10 ** RNG.randint(9, 16)), 10**16))
    for _ in range(200)
]
TABLE = pa.table(
    {
        "day": [each.date() for each in MOMENTS],
        "at": MOMENTS,
        "zoned": pa.array(MOMENTS, pa.timestamp("us", "+05:30")),
        "span": [(each - MOMENTS[2]) / 1000 for each in MOMENTS],
    }
)
CUTOFF = date(1998, 9, 2)

MAPPERS = {
    "date parts": lambda r: (r.day.year, r.day.month, r.day.day, r.day.weekday(), r.day.isoweekday()),
    "datetime parts": lambda r: (r.at.year, r.at.day, r.at.hour, r.at.minute, r.at.second, r.at.microsecond),
    "zoned parts": lambda r: (r.zoned.day, r.zoned.hour, r.zoned.astimezone(UTC).hour, r.zoned.timestamp()),
    "literals": lambda r: (
        r.day <= date(1998, 9, 2),
        dt.date(1998, 9, 2) < r.day,
        r.day != date.fromisoformat("1998-09-02"),
        r.at >= datetime(1970, 1, 1, hour=3),
        r.at.time() < time(12, 30),
        r.zoned > datetime(1970, 1, 1, 9, tzinfo=timezone(timedelta(hours=-4))),
        r.day < np.datetime64("1970-01-05"),
        r.at < pd.Timestamp("1970-01-05 12:00"),
    ),
    "globals": lambda r: (r.day == CUTOFF, r.at.date() > CUTOFF, r.day == r.at, max(r.day, CUTOFF).year),
    "shifts": lambda r: (
        (r.day - timedelta(days=90)).toordinal(),
        (timedelta(hours=-1) + r.day).day,
        (r.day - timedelta(hours=1)).day,
        (r.at + r.span).second,
        (r.zoned - r.span).hour,
    ),
    "differences": lambda r: ((r.day - CUTOFF).days, (r.at - MOMENTS[1]).total_seconds()),
    "timedeltas": lambda r: (
        (abs(r.span) * 3 - -r.span).seconds,
        (r.span / 2).microseconds,
        (r.span / -7).microseconds,
        (r.span // 7).microseconds,
        (r.span % timedelta(minutes=1)).seconds,
        r.span // timedelta(weeks=1),
        r.span / timedelta(hours=1),
        bool(r.span),
    ),
    "fractions": lambda r: (
        timedelta(days=r.at.minute / 7, seconds=-r.at.second / 3).microseconds,
        timedelta(seconds=r.at.second, microseconds=r.at.minute - 30.5).microseconds,
    ),
    "replace": lambda r: (
        r.day.replace(day=1).toordinal(),
        (r.at - r.at.replace(minute=0, second=0)).seconds,
        r.zoned.replace(month=1, hour=0).timestamp(),
    ),
    "classes": lambda r: (isinstance(r.at, date), isinstance(r.day, datetime), type(r.span) is timedelta),
}


class Plain:
    def __init__(self, values):
        self.__dict__.update(values)


ROWS = [Plain(values) for values in TABLE.to_pylist()]


@pytest.mark.parametrize("name", MAPPERS)
def test_compiled_dates_have_pythons_meaning(name):
    mapper = MAPPERS[name]
    found = ff.mapreduce(mapper, ff.collect, ff.table(TABLE))
    assert list(zip(*(column.tolist() for column in found), strict=True)) == [mapper(row) for row in ROWS]


def test_every_day_of_the_calendar():
    def check(ordinal):
        day = date.fromordinal(ordinal)
        assert date(day.year, day.month, day.day).toordinal() == ordinal
        return day.year * 10_000 + day.month * 100 + day.day

    days = np.arange("0001-01-01", "10000-01-01", dtype="datetime64[D]")
    months = days.astype("datetime64[M]")
    years, month = np.divmod(months.astype(int), 12)
    expected = (years + 1970) * 10_000 + (month + 1) * 100 + (days - months).astype(int) + 1
    assert np.array_equal(ff.mapreduce(check, ff.collect, range(1, len(days) + 1)), expected)


@pytest.mark.parametrize(
    ("column", "limit"),
    [
        ("day", CUTOFF),
        ("day", date(1970, 1, 1)),
        ("day", np.datetime64("1998-09-02")),
        ("at", np.datetime64("1998-09-02T00:00:00", "ns")),
        ("at", pd.Timestamp("1998-09-02")),
        ("zoned", pd.Timestamp("1998-09-02", tz="Europe/Oslo")),
        ("span", pd.Timedelta(hours=1)),
        ("span", np.timedelta64(1, "h")),
    ],
    ids=str,
)
def test_dates_in_params(column, limit):
    plain = pd.Timestamp(limit) if column == "at" else limit
    expected = sum(getattr(row, column) <= plain for row in ROWS)
    params = {"column": column, "limit": limit}
    found = ff.mapreduce(
        lambda r, *, column, limit: r[column] <= limit, ff.sum, ff.table(TABLE), params=params
    )
    assert found == expected


@pytest.mark.parametrize("on", ["cpu", "python"])
@pytest.mark.parametrize("column", TABLE.column_names)
def test_dates_come_back_from_reducers(column, on):
    values = TABLE[column].to_pylist()
    reducers = (ff.min, ff.max, ff.first, ff.collect)
    least, most, first, every = ff.mapreduce(lambda r: r[column], reducers, ff.table(TABLE), on=on)
    assert (least, most, first, every.tolist()) == (min(values), max(values), values[0], values)
    assert type(least) is type(values[0])
    counts = ff.mapreduce(lambda r: (r[column], 1), ff.by_key(ff.sum), ff.table(TABLE), on=on)
    assert list(counts.items()) == [(value, values.count(value)) for value in sorted(set(values))]


@pytest.mark.parametrize(
    ("mapper", "error", "message"),
    [
        (lambda r: r.day < r.at, ff.CompileError, "a date with a datetime"),
        (lambda r: r.at < r.zoned, ff.CompileError, "no time zone with a datetime with"),
        (lambda r: r.day == "1998-09-02", ff.CompileError, r"date\(1998, 9, 2\)"),
        (lambda r: r.day + 1, ff.CompileError, "only a timedelta"),
        (lambda r: r.day.strftime("%Y"), ff.CompileError, "date.strftime"),
        (lambda r: r.day.replace(day=29).day, ValueError, "day is out of range"),
        (lambda r: (r.day + timedelta(days=3_000_000)).day, OverflowError, "out of range"),
    ],
)
def test_errors(mapper, error, message):
    with pytest.raises(error, match=message):
        ff.mapreduce(mapper, ff.sum, ff.table(TABLE))


@pytest.mark.parametrize("column", TABLE.column_names)
def test_dates_in_lookup_tables(column):
    values = TABLE[column].to_pylist()
    some, following = set(values[::3]), dict(itertools.pairwise(values[:51]))
    counts = ff.mapreduce(lambda r: (r[column], 1), ff.by_key(ff.sum), ff.table(TABLE))

    def mapper(r):
        value = r[column]
        return (value in some) + 2 * (following.get(value, value) > value) + 4 * counts[value]

    expected = [mapper({column: value}) for value in values]
    assert ff.mapreduce(mapper, ff.collect, ff.table(TABLE)).tolist() == expected
