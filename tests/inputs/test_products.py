import itertools

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff


def rows(*inputs, on):
    columns = ff.mapreduce(lambda *record: record, ff.collect, *inputs, on=on)
    return list(zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize("sizes", [(1, 1, 1), (3, 5, 7), (2, 1, 67), (40, 3, 1)])
def test_every_combination_with_the_last_fastest(on, sizes):
    factors = range(sizes[0], 0, -1), np.linspace(0, 1, sizes[1]), list(range(sizes[2]))
    assert rows(ff.product(*factors), on=on) == list(itertools.product(*factors))


def test_products_nest_and_walk_beside_other_inputs(on):
    nested = ff.product(range(2), ff.product(range(3), range(4)))
    combinations = itertools.product(range(2), range(3), range(4))
    assert rows(nested, range(24), on=on) == [(*each, number) for number, each in enumerate(combinations)]


def test_an_empty_factor_empties_the_product(on):
    for factors in [(range(0), range(3)), (range(3), range(0)), (ff.trials(), range(0))]:
        assert ff.mapreduce(lambda a, b: 1, ff.count, ff.product(*factors), on=on) == 0


def test_a_sweep_gets_common_random_numbers(on):
    draws = ff.mapreduce(lambda rng: rng.random(), ff.collect, ff.trials(9, seed=4), on="python")
    sweep = ff.product(range(3), ff.trials(9, seed=4))
    assert_same_bits(ff.mapreduce(lambda _, rng: rng.random(), ff.collect, sweep, on=on), np.tile(draws, 3))


def test_only_the_first_factor_may_be_endless(on):
    endless = ff.product(ff.trials(), range(3))
    assert ff.mapreduce(lambda rng, i: i, ff.sum, endless, until=bool, on=on) == 4095
    with pytest.raises(ff.InputError, match="only the first input"):
        ff.mapreduce(lambda i, rng: i, ff.sum, ff.product(range(3), ff.trials()), until=bool, on=on)


def test_factors_are_read_when_the_job_runs(on):
    numbers = [1, 2]
    pairs = ff.product(numbers, numbers)
    numbers.append(3)
    assert ff.mapreduce(lambda a, b: a * b, ff.sum, pairs, on=on) == 36


def test_bad_products():
    with pytest.raises(ff.ArgumentError, match="at least one input"):
        ff.product()
    with pytest.raises(ff.InputError, match=r"2\*\*80.0 combinations"):
        ff.mapreduce(max, ff.sum, ff.product(range(2**40), range(2**40)))
    with pytest.raises(ff.ArgumentError, match="read once"):
        ff.mapreduce(max, ff.sum, ff.product(ff.batches([]), range(2)))
