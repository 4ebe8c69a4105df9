"""Vectors whose length only the record decides: slices with run-time bounds, and what masks pick."""

import numpy as np

import fanfold as ff

RNG = np.random.default_rng(4)
# Small whole numbers, so that sums are exact in any order and NumPy's own are the truth.
A = RNG.integers(-5, 6, 12).astype(np.float32)
B = RNG.integers(1, 6, 12)
B[7] = 0
LENGTHS = range(13)


def test_elementwise_work(agrees):
    def work(n):
        a, b = A[:n], B[:n]
        both = np.where(a > 0, a * b, -abs(a))
        return (a > 1).sum(), both[::-2].sum(), np.any(np.sqrt(b) == 2), a.astype(int) @ (b + np.ones(1, int))

    agrees(work, LENGTHS)


def test_masks_and_indexes(agrees):
    def picks(n):
        a, b = A[:n], B[:n]
        good = (a > -3) & (b != 2)
        picked = a[good] * b[good]
        if len(picked) < 2:
            return None
        return picked[-1] - picked[0], picked[picked > 0].sum(), A[b].max(), np.flatnonzero(good)[1]

    agrees(picks, LENGTHS)


def test_operands_are_those_of_the_moment(agrees):
    def changes(n):
        local = A[:5] + n
        doubled, large = local[: n % 6] * 2, local[local > 4]
        local[:] = 100
        yield from doubled
        yield from large

    agrees(changes, range(8))


def test_a_vector_leaves_the_branch_that_made_it(agrees):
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

    agrees(sums, LENGTHS)


def test_an_error_comes_where_the_vector_is_made(collect, fails):
    def unused(n):
        try:
            quotients = 60 // B[:n]
        except ZeroDivisionError:
            return -1
        return len(quotients)

    assert collect(unused, range(6, 10)).tolist() == [6, 7, -1, -1]
    fails(ValueError, 3, lambda n: len(A[:n] + B[: min(n, 2)]), LENGTHS)
    fails(IndexError, 3, lambda n: len(A[:n][B[: min(n, 2)] > 0]), LENGTHS)


def test_a_shared_operand_is_computed_once():
    def cubed_often(n):
        x = B[:n]
        for _ in (0,) * 14:
            x = x * x * x & 255
        return x.sum()

    expected = [cubed_often(n) for n in LENGTHS]
    assert ff.mapreduce(cubed_often, ff.collect, LENGTHS).tolist() == expected
