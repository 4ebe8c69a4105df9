import mpmath as mp
import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff
from benchmarks import ulp
from fanfold.library.math.restricted import log_normal, sincos_turn


def normal_floats(real):
    regions = (ulp.positive, ulp.near(1), ulp.between(0, 2))
    (x,) = np.concatenate([ulp.draw(region, real, 300) for region in regions], axis=1)
    return x[x >= np.finfo(real).smallest_normal]


def turns(word):
    """Random words, and those around every eighth of a turn."""
    width = np.iinfo(word).bits
    edges = [((eighth << (width - 3)) + step) % 2**width for eighth in range(8) for step in (-1, 0, 1, 1024)]
    return np.concatenate([np.array(edges, word), np.random.default_rng(0).integers(0, 2**width, 500, word)])


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_log_normal(real):
    assert_same_bits(log_normal(real(1)), real(0))
    assert max(ulp.error(mp.log, [x], log_normal(x)) for x in normal_floats(real)) < 1.5


@pytest.mark.parametrize(
    ("word", "real", "ignored"), [(np.uint32, np.float32, 0), (np.uint64, np.float64, 10)]
)
def test_sincos_turn(word, real, ignored):
    for bits in turns(word):
        with np.errstate(over="ignore"):
            sine, cosine = sincos_turn(bits)
        with mp.workprec(64):
            half_turns = mp.ldexp(int(bits) >> ignored, ignored + 1 - np.iinfo(word).bits)
        assert type(sine) is type(cosine) is real
        assert ulp.error(lambda: mp.sinpi(half_turns), [], sine) < 2.5  # noqa: B023
        assert ulp.error(lambda: mp.cospi(half_turns), [], cosine) < 2.5  # noqa: B023


@pytest.mark.parametrize(("word", "real"), [(np.uint32, np.float32), (np.uint64, np.float64)])
def test_compiled_code_has_the_bits_of_plain_python(word, real, compiled):
    def both(x, bits):
        return (log_normal(x), *sincos_turn(bits))

    x, bits = normal_floats(real)[::4][:150], turns(word)[:150]
    with np.errstate(over="ignore"):
        expected = tuple(np.array(column) for column in zip(*map(both, x, bits), strict=True))
    assert_same_bits(ff.mapreduce(both, ff.collect, x, bits, on=compiled), expected)
