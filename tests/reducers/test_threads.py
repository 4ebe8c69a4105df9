"""Jobs large enough to be split give the same bits on any number of threads."""

import math

import numpy as np
from bits import assert_same_bits

import fanfold as ff


def test_merged_partials_match_one_thread():
    rng = np.random.default_rng(1)
    keys, numbers = (
        rng.integers(0, 40, 400_003),
        rng.normal(size=400_003) * 10.0 ** rng.integers(-9, 9, 400_003),
    )
    each = ff.sum, ff.argmax, ff.first, ff.top(5), ff.collect
    reducer = {
        "all": (*each, ff.reducer(lambda a, b: a + b, 0.0), ff.histogram(9, (-1, 1))),
        "keyed": ff.by_key((*each, ff.reducer(max, -math.inf)), 40),
    }
    job = ff.Job(lambda key, x: {"all": x, "keyed": (key, x)}, reducer)
    result = job(keys, numbers, on=ff.cpu(3))
    assert_same_bits(result, job(keys, numbers, on=ff.cpu(1)))

    total, where, _, top, collected, *_ = result["all"]
    assert (total, where, top) == (math.fsum(numbers), numbers.argmax(), sorted(numbers)[:-6:-1])
    assert_same_bits(collected, numbers)
    share = numbers[keys == 17]
    total, _, first, top, collected, greatest = (results[17] for results in result["keyed"])
    assert (total, first, top, greatest) == (math.fsum(share), share[0], sorted(share)[:-6:-1], share.max())
    assert_same_bits(collected, share)
