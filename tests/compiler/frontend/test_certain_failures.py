"""An operation that the compiler knows to fail is reported. It never ends its record silently."""

import numpy as np
import pytest

import fanfold as ff
from fanfold.devices.interpreter import Interpreter

ROWS = np.arange(10, dtype=np.uint8).reshape(2, 5)


def collected(mapper, *inputs, **params):
    return ff.mapreduce(mapper, ff.collect, *inputs, params=params, on=Interpreter()).tolist()


@pytest.mark.parametrize(
    ("mapper", "exception"),
    [
        (lambda row: row + 300, OverflowError),
        (lambda row: (np.zeros(100, np.uint8) + 300).sum(), OverflowError),
        (lambda row: (row % -3).sum() if row[0] else 1, OverflowError),
        (lambda row: row // 0, ZeroDivisionError),
        (lambda row: row[np.array([7, 1])], IndexError),
        (lambda row: np.zeros((2, 0)).max(axis=1), ValueError),
    ],
)
def test_an_array_whose_first_element_fails(mapper, exception):
    with pytest.raises(exception):
        collected(mapper, ROWS)


def test_draws_with_a_bad_constant():
    with pytest.raises(ValueError, match="scale < 0"):
        collected(lambda rng: rng.normal(0, -1, size=3), ff.trials(2))


def test_the_failure_can_be_caught():
    def guarded(row):
        try:
            return (row + 300).sum()
        except OverflowError:
            return 7

    assert collected(guarded, ROWS) == [7, 7]


def test_a_constant_that_does_not_fit_where_paths_join():
    def in_a_list(row):
        found = [-1]
        for x in row:
            if x > 2:
                found.append(x)
        return len(found)

    def as_a_total(row):
        total = -1
        for step in range(row[1]):
            total = row + row if step else row * total
        return np.sum(total)

    for mapper in in_a_list, as_a_total:
        with pytest.raises(ff.CompileError, match="an operation that always fails"):
            collected(mapper, ROWS)


def test_clip_ignores_bounds_beyond_the_type():
    assert collected(lambda row: np.clip(row, -1, 300), ROWS) == ROWS.tolist()
    assert collected(lambda row, *, top: row[4].clip(-1, top), ROWS, top=256) == [4, 9]
    assert collected(lambda row: row.astype(np.uint64).clip(-1, 6)[2], ROWS) == [2, 6]


def test_work_on_an_empty_array_does_not_fail():
    assert collected(lambda row, *, weights: (weights * 2 * 3).sum(), ROWS, weights=np.zeros(0)) == [0, 0]
    assert collected(lambda row: np.diff(row, 9), ROWS) == [[], []]
    assert collected(lambda row: row[:1][np.zeros(0, int)].sum(), ROWS) == [0, 0]
    assert collected(lambda row, *, weights: weights[weights > 1].sum(), ROWS, weights=np.zeros(0)) == [0, 0]
    with pytest.raises(IndexError):
        collected(lambda row: np.zeros(0)[row[0]], ROWS)
