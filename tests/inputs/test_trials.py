import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff
from fanfold.library.random import GENERATORS, new_generator


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_the_stream_belongs_to_the_record(on, generator, seed):
    with np.errstate(over="ignore"):
        expected = np.array([new_generator(generator, np.uint64(seed), i).random() for i in range(70)])
    trials = ff.trials(70, seed=seed, generator=generator)
    assert_same_bits(ff.mapreduce(lambda rng: rng.random(), ff.collect, trials, on=on), expected)


def test_a_seed_repeats_on_any_number_of_threads():
    job = ff.Job(lambda rng: rng.standard_normal(), ff.sum)
    assert len({job(ff.trials(10**6, seed=5), on=ff.cpu(threads)) for threads in (1, 2, 3, 8)}) == 1


def test_trials_without_a_count_are_as_long_as_their_neighbours(on):
    job = ff.Job(lambda rng, i: rng.random() * i, ff.sum)
    assert_same_bits(job(ff.trials(), range(50), on=on), job(ff.trials(50), range(50), on=on))


@pytest.mark.parametrize("n", [0, 1e2, np.float32(7), np.int8(3)])
def test_any_whole_number_is_a_count(n):
    assert ff.mapreduce(lambda rng: 1, ff.count, ff.trials(n), on="python") == n


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"n": -1}, "n from 0 to 2"),
        ({"n": 2**62 + 1}, "n from 0 to 2"),
        ({"n": 2.5}, "whole number for n"),
        ({"n": float("inf")}, "whole number for n"),
        ({"n": "10"}, "integer for n, not str"),
        ({"seed": -1}, "seed from 0 to 2"),
        ({"seed": 2**64}, "seed from 0 to 2"),
        ({"seed": None}, "integer for seed"),
        ({"generator": "mt19937"}, "unknown generator 'mt19937'. Choose from 'threefry'"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(ff.Error, match=cause):
        ff.trials(**arguments)
