"""Emitted arrays that are too wide to have a column for each element."""

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff

IMAGES = np.random.default_rng(1).random((3, 65, 64), np.float32)


def test_they_are_collected_wherever_they_are_in_a_value(on):
    def views(number, image):
        for turn in range(number):
            yield {"turn": turn, "both": (image.T, image[0, :2], image > 0.5)}

    images = IMAGES[[1, 2, 2]]
    expected = {"turn": np.array([0, 0, 1]), "both": (images.swapaxes(1, 2), images[:, 0, :2], images > 0.5)}
    assert_same_bits(ff.mapreduce(views, ff.collect, range(3), IMAGES, on=on), expected)


def test_none_may_be_collected(compiled):
    found = ff.mapreduce(lambda image: image if image[0, 0] > 2 else None, ff.collect, IMAGES, on=compiled)
    assert_same_bits(found, IMAGES[:0])


def test_they_are_summed():
    assert_same_bits(ff.mapreduce(lambda image: image, ff.sum, IMAGES), IMAGES.sum(axis=0, dtype=np.float64))


def test_a_reducer_that_compares_whole_values_refuses_them():
    with pytest.raises(ff.CompileError, match="more than 4,096 elements to this reducer"):
        ff.mapreduce(lambda image: image, ff.first, IMAGES)
