"""Gamma draws, by the method of Marsaglia and Tsang (ACM TOMS 26, 2000), and the betas made of them."""

from typing import Any

import numpy as np

from fanfold.library.math import exp
from fanfold.library.math.restricted import log_normal, sincos_turn
from fanfold.library.random.blocks import Block, join
from fanfold.library.random.floats import positive32, positive64
from fanfold.library.random.streams import Stream


def gamma(stream: Stream, shape: Any) -> Any:
    """Of scale 1, in the type of `shape`."""
    value, shrinkage = _factors(stream, shape)
    if shape < 1:
        return value * exp(shrinkage / shape) if shape > 0 else type(shape)(0)
    return value


def beta(stream: Stream, a: Any, b: Any) -> Any:
    first, first_shrinkage = _factors(stream, a)
    second, second_shrinkage = _factors(stream, b)
    least = min(a, b)
    if least < 1:
        # Both gammas may underflow, so only the smaller is shrunk, by the ratio of the two.
        lead = (first_shrinkage * (least / a) - second_shrinkage * (least / b)) / least
        ratio = exp(-abs(lead))
        first, second = (first * ratio, second) if lead < 0 else (first, second * ratio)
    return first / (first + second)


def _factors(stream: Stream, shape: Any) -> tuple[Any, Any]:
    """g and s, for the draw g * exp(s / shape). From a shape of 1 on, s is 0."""
    real = type(shape)
    value = _from_one_on(stream, shape + 1 if shape < 1 else shape)
    if shape < 1:
        low, high = stream.retry()
        return value, log_normal(positive32(low) if real is np.float32 else positive64(low, high))
    return value, real(0)


def _from_one_on(stream: Stream, shape: Any) -> Any:
    d = shape - 1 / 3
    c = 1 / (3 * np.sqrt(d))
    for words in stream.attempts():
        normal, point = _normal_and_uniform(words, type(shape))
        root = 1 + c * normal
        t = root - 1
        # The paper's bound, without the terms of the size of d, which cancel.
        bound = 3 * d * (log_normal(root) - t + t * t * (0.5 - t * (1 / 3)))
        if not (root <= 0) | (log_normal(point) > bound):  # so a shape of NaN ends the loop
            return d * (root * root * root)


def _normal_and_uniform(words: Block, real: type[Any]) -> tuple[Any, Any]:
    first, second, third, fourth = words
    if real is np.float32:
        positive, turn, point = positive32(first), third, positive32(fourth)
    else:
        positive, turn = positive64(first, second), join(np.uint32(0), third)  # type: ignore[assignment]
        point = (np.float64(fourth) + 0.5) * 2.0**-32
    return np.sqrt(-2 * log_normal(positive)) * sincos_turn(turn)[1], point
