"""Vectors whose length only the record decides: slices with run-time bounds, and what masks pick."""

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff
from fanfold.devices.interpreter import Interpreter

RNG = np.random.default_rng(4)
# Small whole numbers, so that sums are exact in any order and NumPy's own are the truth.
A = RNG.integers(-5, 6, 12).astype(np.float32)
B = RNG.integers(1, 6, 12)
B[7] = 0
LENGTHS = range(13)
each_way = pytest.mark.parametrize("on", [Interpreter(optimized=True), "cpu"], ids=["interpreter", "cpu"])


def agrees(mapper, records, on):
    job = ff.Job(mapper, ff.collect)
    assert_same_bits(job(records, on=on), job(records, on="python"))


@each_way
def test_elementwise_work(on):
    def work(n):
        a, b = A[:n], B[:n]
        both = np.where(a > 0, a * b, -abs(a))
        return (
            (a > 1).sum(),
            both[::-2].sum(),
            np.any(np.round(np.sqrt(b), 1) == 1.7),
            a.astype(int) @ (b + np.ones(1, int)),
        )

    agrees(work, LENGTHS, on)


@each_way
def test_masks_and_indexes(on):
    def picks(n):
        a, b = A[:n], B[:n]
        good = (a > -3) & (b != 2)
        picked = a[good] * b[good]
        if len(picked) < 2:
            return None
        return picked[-1] - picked[0], picked[picked > 0].sum(), A[b].max(), np.where(good)[0][1]

    agrees(picks, LENGTHS, on)


@each_way
def test_operands_are_those_of_the_moment(on):
    def changes(n):
        local = A[:5] + n
        doubled, large = local[: n % 6] * 2, local[local > 4]
        local[:] = 100
        yield from doubled
        yield from large

    agrees(changes, range(8), on)


@each_way
def test_a_vector_leaves_the_branch_that_made_it(on):
    def tail(n):
        if n % 3 == 0:
            return None
        return (A[n:] + n * 2)[B[n:] > 1]

    def sums(n):
        found, total = tail(n), np.zeros(2)
        if found is not None:
            for step in range(n):
                total = total + found[step:].sum()
            return total, ff.mapreduce(lambda x: x, ff.sum, found)

    agrees(sums, LENGTHS, on)


@each_way
def test_an_error_comes_where_the_vector_is_made(on):
    def unused(n):
        try:
            quotients = 60 // B[:n]
        except ZeroDivisionError:
            return -1
        return len(quotients)

    assert ff.mapreduce(unused, ff.collect, range(6, 10), on=on).tolist() == [6, 7, -1, -1]
    with pytest.raises(ValueError, match=r"(?s)lengths 3 and 2.*record 3"):
        ff.mapreduce(lambda n: len(A[:n] + B[: min(n, 2)]), ff.sum, LENGTHS, on=on)
    with pytest.raises(IndexError, match=r"(?s)size 2 did not match size 3.*record 3"):
        ff.mapreduce(lambda n: len(A[:n][B[: min(n, 2)] > 0]), ff.sum, LENGTHS, on=on)


def test_paths_cannot_compute_one_variable_in_two_ways():
    with pytest.raises(ff.CompileError, match="a vector whose length varies on one path and a different one"):
        ff.mapreduce(lambda n: (A[:n] * 2 if n > 3 else A[:n] + 1).sum(), ff.sum, LENGTHS)


def test_a_shared_operand_is_computed_once():
    def cubed_often(n):
        x = B[:n]
        for _ in (0,) * 14:
            x = x * x * x & 255
        return x.sum()

    expected = [cubed_often(n) for n in LENGTHS]
    assert ff.mapreduce(cubed_often, ff.collect, LENGTHS).tolist() == expected
