"""`ff.mapreduce` inside a mapper."""

import math

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff

MATRIX = np.random.default_rng(2).normal(size=(5, 70))
VECTOR = np.random.default_rng(3).normal(size=70)
OUTSIDE = ff.product(np.arange(3), ff.trials(4, seed=9))


def test_rows_and_params(on):
    def dot(row, *, vector):
        return ff.mapreduce(lambda a, b, k: a * b * k, ff.sum, row, vector, params={"k": 2})

    value = ff.mapreduce(dot, ff.collect, MATRIX, params={"vector": VECTOR}, on=on)
    assert_same_bits(value, np.array([math.fsum(row * VECTOR * 2) for row in MATRIX]))


def test_ranges_of_run_time_length(on):
    def squares(n):
        return ff.mapreduce(lambda i: i * i - n, ff.sum, range(n, -3, -2))

    expected = [sum(i * i - n for i in range(n, -3, -2)) for n in range(-4, 9)]
    assert ff.mapreduce(squares, ff.collect, range(-4, 9), on=on).tolist() == expected


def test_lists_and_generators(on):
    def twice(x):
        yield x
        yield -2 * x

    assert ff.mapreduce(lambda i: ff.mapreduce(twice, ff.sum, [i, 10, 100]), ff.sum, range(3), on=on) == -333


def draws(seed):
    return ff.mapreduce(lambda rng: rng.random(), ff.sum, ff.trials(9.0, seed=seed, generator="philox"))


def sweep(n):
    pairs = ff.product(range(n), VECTOR, ff.trials(2))
    return ff.mapreduce(
        lambda i, x, rng, other: i * x + rng.random() * other.random(), ff.sum, pairs, ff.trials(seed=1)
    )


def made_outside(n):
    return ff.mapreduce(lambda i, rng: n * i + rng.random(), ff.max, OUTSIDE)


@pytest.mark.parametrize("mapper", [draws, sweep, made_outside])
def test_products_and_trials_give_what_they_give_outside(on, mapper):
    assert_same_bits(
        ff.mapreduce(mapper, ff.collect, range(3), on=on), np.array([mapper(n) for n in range(3)])
    )


@pytest.mark.parametrize(
    ("mapper", "cause"),
    [
        (lambda n: ff.mapreduce(max, ff.sum, range(3), range(max(n, 3))), "unequal lengths: 3, 4"),
        (lambda n: ff.mapreduce(lambda rng: 1, ff.sum, ff.trials(3 - n)), "from 0 to 2"),
        (lambda n: ff.mapreduce(lambda rng: 1, ff.sum, ff.trials(1, seed=3 - n)), "seed from 0"),
    ],
)
def test_bad_lengths_and_seeds_name_the_record(on, mapper, cause):
    with pytest.raises(ff.InputError, match=f"(?s){cause}.*in record 4,"):
        ff.mapreduce(mapper, ff.sum, range(9), on=on)


@pytest.mark.parametrize(
    ("mapper", "cause"),
    [
        (lambda n: ff.mapreduce(abs, ff.sum), "at least one input"),
        (lambda n: ff.mapreduce(abs, ff.sum, n), "takes arrays, ranges"),
        (lambda n: ff.mapreduce(abs, ff.sum, range(n), on="cpu"), "no option but params"),
        (lambda n: ff.mapreduce(lambda rng: 1, ff.sum, ff.trials()), "endless"),
        (lambda n: ff.mapreduce(lambda rng: 1, ff.sum, ff.trials(n, generator="lcg")), "unknown generator"),
    ],
)
def test_misuse_is_a_compile_error(mapper, cause):
    with pytest.raises(ff.CompileError, match=cause):
        ff.mapreduce(mapper, ff.sum, range(3))


@pytest.mark.parametrize(
    ("reducer", "expected"), [(ff.sum, 8), ((ff.min, {"most": ff.max}), (0, {"most": 6}))]
)
def test_a_job_can_be_called_inside_a_mapper(on, reducer, expected):
    inner = ff.Job(lambda i, k: k * i, reducer)
    assert ff.mapreduce(lambda n: inner([0, 1, n], params={"k": 2}), ff.first, [3], on=on) == expected


def test_collect_makes_an_array(on):
    def table(row):
        products = ff.mapreduce(lambda x, i: x * i, ff.collect, ff.product(row[:3], range(37)))
        return products.reshape(3, -1), ff.mapreduce(lambda x, y: x - y, ff.collect, row, VECTOR)

    expected = MATRIX[:, :3, None] * np.arange(37), MATRIX - VECTOR
    assert_same_bits(ff.mapreduce(table, ff.collect, MATRIX, on=on), expected)


def test_collect_needs_one_number_for_every_record(compiled):
    def run(inner):
        ff.mapreduce(lambda row: ff.mapreduce(inner, ff.collect, row), ff.collect, MATRIX, on=compiled)

    with pytest.raises(ff.CompileError, match="one number"):
        run(lambda x: (x, x))
    with pytest.raises(ff.InputError, match="one number"):
        run(lambda x: x if x > 0 else None)
