"""The generators against their authors' published outputs."""

import numpy as np
import pytest

from fanfold.library.random.blocks import philox, threefry
from fanfold.library.random.streams import Taus88

ZEROS = "0 0 0 0"
ONES = "ffffffff ffffffff ffffffff ffffffff"
PI_COUNTER = "243f6a88 85a308d3 13198a2e 03707344"
PI_KEY = "a4093822 299f31d0 082efa98 ec4e6c89"


def words(text):
    return tuple(np.uint32(int(word, 16)) for word in text.split())


@pytest.mark.parametrize(
    ("rounds", "counter", "key", "expected"),
    [
        (13, ZEROS, ZEROS, "531c7e4f 39491ee5 2c855a92 3d6abf9a"),
        (13, ONES, ONES, "c4189358 1c9cc83a d5881c67 6a0a89e0"),
        (13, PI_COUNTER, PI_KEY, "4aa71d8f 734738c2 431fc6a8 ae6debf1"),
        (20, ZEROS, ZEROS, "9c6ca96a e17eae66 fc10ecd4 5256a7d8"),
        (20, ONES, ONES, "2a881696 57012287 f6c7446e a16a6732"),
        (20, PI_COUNTER, PI_KEY, "59cd1dbb b8879579 86b5d00c ac8b6d84"),
    ],
)
def test_threefry(rounds, counter, key, expected):
    with np.errstate(over="ignore"):
        assert threefry(words(counter), words(key), rounds) == words(expected)


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        (ZEROS, ZEROS, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        (ONES, ONES, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (PI_COUNTER, PI_KEY, "d16cfe09 94fdcceb 5001e420 24126ea1"),
    ],
)
def test_philox(counter, key, expected):
    with np.errstate(over="ignore"):
        assert philox(words(counter), words(key)[:2]) == words(expected)


def test_taus88_with_the_seeding_of_gsl():
    # From seed 1, GSL takes three steps of x -> 69069 x, then discards six outputs.
    stream = Taus88(*(np.uint32(pow(69069, step, 2**32)) for step in (1, 2, 3)))
    outputs = [stream.one() for _ in range(6 + 10_000)]
    assert outputs[-1] == 2733957125


def test_no_component_of_taus88_can_start_dead():
    stream = Taus88(np.uint32(1), np.uint32(7), np.uint32(15))
    stream.four()
    assert min(stream.first, stream.second, stream.third) > 0
