"""NumPy's functions of series against NumPy. They are plain kernel language, so one device serves."""

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff

RNG = np.random.default_rng(5)
ROWS = RNG.integers(-5, 6, (9, 4)).astype(float)
KNOTS, LEVELS = np.array([-3.0, 0.0, 0.7, 4.0]), np.array([1.0, 0.1, np.inf, 2.0])


def agrees(mapper, records):
    job = ff.Job(mapper, ff.collect)
    assert_same_bits(job(records, on="cpu"), job(records, on="python"))


def test_running_along_an_array():
    def along(row):
        grid = np.stack([row, row * row], axis=1)
        peaks = np.maximum.accumulate(row)
        return (
            np.cumprod(row.astype(np.int8)),
            peaks,
            np.diff(row, 2),
            np.diff(grid, axis=0),
            np.diff(row > 0),
        )

    agrees(along, ROWS)


def test_making_arrays():
    def made(row):
        lines = np.linspace(row[0], 0.7, 4), np.linspace(np.float32(row[1]), 1, 3, endpoint=False)
        return (
            *lines,
            np.append(row, 1),
            np.diag(row[:2]),
            np.diag(row.reshape(2, 2)),
            row.argsort(kind="stable"),
        )

    agrees(made, ROWS)


def test_curves():
    points = np.array([-4, -3, -0.1, 0, 0.3, 0.7, 1, 4, 5, np.nan])
    agrees(
        lambda x: (np.interp(x, KNOTS, LEVELS), np.interp(x, KNOTS, KNOTS, 9), np.polyval(KNOTS, x)), points
    )


def test_averages_and_closeness():
    def compared(row):
        near = np.isclose(row * (1 + 1e-6), [np.inf, row[1], 0, 4]), np.allclose(row, row + 1e-7)
        return np.average(row, weights=[1, 2, 3, 1]), *near

    agrees(compared, ROWS)
    with pytest.raises(ZeroDivisionError, match="Weights sum to zero"):
        ff.mapreduce(lambda n: np.average(KNOTS, weights=[1, -n, 0, 0]), ff.sum, range(3))
