"""Floats from a stream's words. A float32 takes one word and a float64 two."""

from typing import Any

import numpy as np

from fanfold.library.math.restricted import log_normal, sincos_turn
from fanfold.library.random.blocks import join
from fanfold.library.random.streams import Stream


def unit(stream: Stream, real: type[Any]) -> Any:
    """Uniform over the multiples of 2**-24 or 2**-53 in [0, 1)."""
    if real is np.float32:
        return np.float32(np.int32(stream.one() >> 8)) * 2.0**-24
    return unit64(*stream.two())


def unit64(low: np.uint32, high: np.uint32) -> Any:
    # Word by word, as few instruction sets convert vectors of 64-bit integers. Every step is exact.
    return np.float64(high) * 2.0**-32 + np.float64(np.int32(low >> 11)) * 2.0**-53


def exponential(stream: Stream, real: type[Any]) -> Any:
    if real is np.float32:
        positive = positive32(stream.one())
    else:
        positive = positive64(*stream.two())
    return 0 - log_normal(positive)  # not a negation, which would give -0.0 at 1


class Normals:
    """Box-Muller in one precision. Every other draw is the spare from the one before."""

    def __init__(self, real: type[Any]) -> None:
        self.real = real
        self.has_spare = False
        self.spare = real(0)

    def draw(self, stream: Stream) -> Any:
        if self.has_spare:
            self.has_spare = False
            return self.spare
        if self.real is np.float32:
            first, second = stream.two()
            positive = positive32(first)
            sine, cosine = sincos_turn(second)
        else:
            first, second, third, fourth = stream.four()
            positive = positive64(first, second)
            sine, cosine = sincos_turn(join(third, fourth))
        radius = np.sqrt(-2 * log_normal(positive))
        self.has_spare = True
        self.spare = radius * sine
        return radius * cosine


def positive32(word: np.uint32) -> Any:
    """Uniform in (0, 1]. Small values keep all the word's bits: they become a distribution's tail."""
    return (np.float32(word) + 0.5) * 2.0**-32


def positive64(low: np.uint32, high: np.uint32) -> Any:
    return (np.float64(high) * 2.0**32 + (np.float64(low) + 0.5)) * 2.0**-64
