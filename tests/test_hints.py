"""`explain` names what makes a mapper slow, at its line, and is silent when the cause is gone."""

import math

import numpy as np
import pytest

import fanfold as ff

F32, F64 = np.ones(4096, np.float32), np.ones(4096)
INTEGERS = np.arange(4096)


def hints(mapper, *inputs, reducer=ff.sum, **params):
    text = ff.Job(mapper, reducer).explain(*inputs, params=params, on=ff.cpu(threads=1))
    return text.partition("What may be slow:\n")[2].partition("\n\n")[0]


def line_of(function, offset):
    return f"test_hints.py:{function.__code__.co_firstlineno + offset}:"


def test_a_gather_and_its_bounds_check():
    def scattered(i, table):
        return table[i]

    text = hints(scattered, INTEGERS, table=F64)
    assert f"{line_of(scattered, 1)} a gather" in text
    assert f"{line_of(scattered, 1)} a check for IndexError" in text
    assert "return table[i]\n             ^^^^^^^^" in text
    assert "gather" not in hints(scattered, range(4096), table=F64)


def test_a_column_of_wide_rows_and_the_way_out():
    rows = np.ones((4096, 40))
    assert "are far apart" in hints(lambda row: row[7], rows)
    assert "nothing was noticed" in hints(lambda row: row[7], np.asfortranarray(rows))


def test_a_scatter_into_a_local_array():
    def marked(i):
        marks = np.zeros(64)
        marks[i & 63] = 1.0
        return marks[5]

    assert f"{line_of(marked, 2)} a scatter" in hints(marked, INTEGERS)


def test_a_divergent_loop():
    def halvings(x):
        steps = 0.0
        while x > 1.0:
            x, steps = x / 2, steps + 1
        return steps

    def uniform(x, steps):
        for _ in range(steps):
            x = x / 2
        return x

    assert f"{line_of(halvings, 2)} a divergent loop" in hints(halvings, F64)
    assert "nothing was noticed" in hints(uniform, F64, steps=9)


def test_an_overflow_check_and_the_way_out():
    assert "a check for OverflowError" in hints(lambda i: int(i) * int(i), INTEGERS)
    assert "nothing was noticed" in hints(lambda i: i * i, INTEGERS)


def test_what_runs_most_often_comes_first():
    def mapper(i, table):
        total = table[i]
        for step in range(100):
            total += table[(i * step) & 1023]
        return total

    assert hints(mapper, INTEGERS, table=F64).lstrip().startswith(line_of(mapper, 3))


@pytest.mark.parametrize(
    "mapper",
    [lambda x, y: math.exp(x), lambda x, y: x * y, lambda x, y: np.float32(math.log(x))],
    ids=["math", "promotion", "narrowed-again"],
)
def test_float32_that_becomes_float64(mapper):
    assert "float32 becomes float64" in hints(mapper, F32, F64)
    assert "float32 becomes" not in hints(mapper, F64, F64)


def test_the_librarys_own_float64_is_not_the_users():
    reducer = ff.stats, ff.histogram(4, (0, 1))
    assert "float64" not in hints(lambda x: np.exp(x) ** x, F32, reducer=reducer)
    assert "float64" not in hints(lambda x, rate: x * math.exp(rate), F32, rate=np.float32(2))


def test_a_nested_jobs_rounding_is_not_the_users():
    def dot(row, vector):
        return ff.mapreduce(lambda x, y: x * y, ff.sum, row, vector)

    assert "nothing was noticed" in hints(dot, np.ones((64, 4096)), vector=F64)


def test_records_that_run_one_at_a_time():
    assert "one at a time" in hints(lambda line: line.find(b";"), [b"a;b"] * 100)
