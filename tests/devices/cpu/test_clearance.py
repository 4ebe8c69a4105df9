"""Checks on indexes that step with the position are made for many gangs at once."""

import numpy as np
import pytest

import fanfold as ff
from fanfold.devices.cpu.device import Cpu
from fanfold.devices.cpu.targets import runnable_targets


@pytest.mark.parametrize("target", runnable_targets())
def test_indexes_that_wrap_or_are_clamped_within_a_row(target):
    def blend(y, x, *, image):
        return image[y - 1, x - 200] + image[y, min(x + 1, 500)] - image[y, -x - 1]

    image, x = np.random.default_rng(1).random((3, 777), np.float32), np.arange(777)
    found = ff.mapreduce(
        blend, ff.collect, ff.product(range(3), range(777)), params={"image": image}, on=Cpu(1, target)
    )
    known = np.roll(image, (1, 200), (0, 1)) + image[:, np.minimum(x + 1, 500)] - image[:, ::-1]
    np.testing.assert_array_equal(found, known.ravel())


def test_an_index_that_wraps_again_and_again():
    values = np.random.default_rng(1).integers(0, 1000, 300)

    def mapper(i, *, values):
        return values[np.uint8(np.int64(i))] + values[np.uint8(np.int64(i * 5))]

    found = ff.mapreduce(mapper, ff.collect, range(5000), params={"values": values}, on=Cpu(1))
    np.testing.assert_array_equal(found, values[np.arange(5000) % 256] + values[np.arange(5000) * 5 % 256])


@pytest.mark.parametrize("length", [1, 64, 65, 3000, 4999])
def test_the_first_index_past_the_end_is_named(length):
    def step(i, *, values):
        return values[i + 1] - values[i]

    with pytest.raises(IndexError, match=f"index {length} is out of bounds"):
        ff.mapreduce(step, ff.sum, range(5000), params={"values": np.ones(length)}, on=Cpu(1))
