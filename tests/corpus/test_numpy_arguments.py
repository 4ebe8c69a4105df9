import math

import numpy as np
import pytest

import fanfold as ff

ROWS = np.random.default_rng(3).integers(-5, 6, (7, 4)).astype(float)


@pytest.mark.parametrize("length", [2, 3, 40])
def test_a_param_fixes_the_length_of_a_list(agrees, length):
    weights = np.arange(length, dtype=float)
    agrees(lambda row, w: [a - b for a, b in zip(row, w, strict=False)], ROWS, w=weights)
    agrees(lambda row, w: [row[0] * each for each in w], ROWS, w=weights)
    agrees(lambda row, n: [row[0] * i for i in range(n)], ROWS, n=length)


def test_dist_to_a_param(collect):
    assert collect(lambda p, q: math.dist(p, q), np.array([[4.0, 6.0]]), q=np.array([1.0, 2.0])) == [5]


def test_large_integers_stay_exact(agrees, collect):
    table = [2**63 + n for n in range(40)] + [1]
    agrees(lambda n, table: table[n] & 0xFFFF, range(41), table=table)
    agrees(lambda n: 2**1023 * (n / 8), range(3))
    with pytest.raises(ff.CompileError):
        collect(lambda n, table: table[n], range(3), table=[*table, -1])


def test_options(agrees):
    agrees(lambda row: (row.clip(min=0), np.clip(row, min=-1, max=2), row.clip(max=1)), ROWS)
    agrees(lambda row: [np.linalg.norm(row, order) for order in (1, 2, np.inf)], ROWS)
    agrees(lambda row: np.linalg.norm(row.reshape(2, 2), ord=1, axis=0), ROWS)
    agrees(lambda row: [row.reshape(2, 2).cumsum(axis) for axis in (0, 1, -1)], ROWS)
    agrees(lambda row, edges: np.searchsorted(edges, row, "right"), ROWS, edges=np.arange(-2.0, 3))


@pytest.mark.parametrize(
    "mapper",
    [
        lambda row: row[row[0] > 0],
        lambda row: row.reshape(2, 2).transpose(0, 3),
        lambda row: row.reshape(2, 2).sum(axis=(0, 1)),
        lambda row: np.linalg.norm(row.reshape(2, 2), 2),
    ],
)
def test_refusals(collect, mapper):
    with pytest.raises(ff.CompileError):
        collect(mapper, ROWS)


def test_a_slice_of_a_list_with_a_zero_step(fails):
    fails(ValueError, 0, lambda n: [n, 1][::0], range(3))
