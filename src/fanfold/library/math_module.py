"""The functions of Python's `math` that are not simply those of `ff.math` on a Python float."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fanfold.library import math


def on_floats(function: Callable[..., Any]) -> Callable[..., float]:
    def on_python_floats(*numbers: Any) -> float:
        return float(function(*[float(number) for number in numbers]))

    return on_python_floats


def to_integer(rounding: Callable[[Any], Any]) -> Callable[[Any], int]:
    def rounded(number: Any, /) -> int:
        return int(rounding(number) if isinstance(number, float | np.floating) else number)

    return rounded


def as_bool(test: Callable[[Any], Any]) -> Callable[[Any], bool]:
    def tested(number: Any, /) -> bool:
        return bool(test(float(number)))

    return tested


def log(x: Any, base: Any = None, /) -> Any:
    return math.log(float(x)) if base is None else math.log(float(x)) / math.log(float(base))


def hypot(*coordinates: Any) -> Any:
    length = abs(float(coordinates[0]))
    for coordinate in coordinates[1:]:
        length = math.hypot(length, float(coordinate))
    return length


def dist(p: Any, q: Any, /) -> Any:
    return hypot(*[float(a) - float(b) for a, b in zip(p, q, strict=True)])


def prod(iterable: Any, /, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


def gcd(*integers: Any) -> int:
    divisor = 0
    for integer in integers:
        other = abs(int(integer))
        while other != 0:
            divisor, other = other, divisor % other
    return divisor


def lcm(*integers: Any) -> int:
    multiple = 1
    for integer in integers:
        multiple = 0 if integer == 0 else multiple // gcd(multiple, integer) * abs(int(integer))
    return multiple


def isqrt(n: Any, /) -> int:
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    # Converting n rounds it, which can only make the root one too large.
    root = np.uint64(min(float(np.sqrt(float(n))), 2.0**32 - 1))
    return int(np.int64(root - (root * root > n)))


def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    a, b = float(a), float(b)
    gap = abs(b - a)
    return bool(a == b or (gap < np.inf and (gap <= rel_tol * max(abs(a), abs(b)) or gap <= abs_tol)))
