"""The operators that are more than one IR operation. The front end has promoted their operands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import at, fma, is_constant, leading_zeros, rarely, truncate
from fanfold.library import math
from fanfold.library.lookup.tables import MissingKey

_EXACT = 2**53  # every integer up to this is a float


def true_divide(a: int, b: int) -> float:
    """Python's int / int, which is rounded once."""
    if rarely((a > _EXACT) | (a < -_EXACT) | (b > _EXACT) | (b < -_EXACT)):
        quotient = _divide_magnitudes(_magnitude(a), _magnitude(b))
        return -quotient if (a < 0) != (b < 0) else quotient
    return float(a) / float(b)


def _magnitude(integer: int) -> np.uint64:
    bits = np.uint64(integer & 0xFFFFFFFFFFFFFFFF)
    return -bits if integer < 0 else bits


def _divide_magnitudes(top: np.uint64, bottom: np.uint64) -> float:
    """Long division to 56 bits, with the remainder kept in the last."""
    quotient, rest, scale = top // bottom, top % bottom, 1.0
    while quotient < 2**55 and rest != 0:
        fits = rest >= bottom - rest
        rest = rest - (bottom - rest) if fits else rest + rest
        quotient = quotient + quotient + fits
        scale *= 0.5
    return float(quotient | (rest != 0)) * scale


def order_of_int_and_float(a: float, b: float) -> float:
    """A float that compares with zero as `a` compares with `b`, exactly. One is an int."""
    if isinstance(b, int):
        return -order_of_int_and_float(b, a)
    difference = float(a) - b
    if rarely((difference == 0.0) & (abs(b) >= _EXACT)):
        whole, size = _magnitude(int(a)), abs(b)
        rounded = truncate(size, np.uint64)
        excess = -1.0 if size == 2.0**64 or whole < rounded else float(whole > rounded)
        return -excess if b < 0 else excess
    return difference


def power(base: Any, exponent: Any) -> Any:
    if not isinstance(base, float | np.floating):
        return _integer_power(base, exponent)
    if is_constant(exponent):
        if exponent == 2:
            return base * base
        if exponent == 1:
            return base
        if exponent == -1:
            return 1 / base
        if exponent == 0.5:
            return abs(base) if base == -np.inf else math.sqrt(base + 0)
        if exponent == 1.5 or exponent == 3 or exponent == 4:
            return _small_power(base, exponent)
    return math.pow(base, exponent)


def _small_power(base: Any, exponent: Any) -> Any:
    """A product whose first rounding is corrected, so that it stays within the bound of `pow`."""
    if exponent == 1.5:
        factor = math.sqrt(base + 0)
        other, correction = base + 0, fma(-factor, factor, base) * 0.5 * factor
    else:
        factor = base * base
        error = fma(base, base, -factor)
        other, correction = (base, error * base) if exponent == 3 else (factor, (error + error) * factor)
    result = fma(factor, other, correction)
    if rarely(not ((abs(result) > 0) & (abs(result) < np.inf))):
        return abs(base) if exponent == 1.5 and base == -np.inf else factor * other
    return result


def _integer_power(base: Any, exponent: Any) -> Any:
    if exponent < 0:
        raise ValueError(
            f"an integer to the negative power {exponent} is not an integer: make the base a float"
        )
    result = base * 0 + 1
    while exponent != 0:
        if exponent & 1:
            result = result * base
        exponent = exponent >> 1
        if exponent != 0:
            base = base * base
    return result


def compare_sequences(left: Any, right: Any, comparison: Callable[[Any, Any], Any]) -> Any:
    pairs: Any = zip(left, right, strict=False)
    if isinstance(left, tuple) and is_constant(len(left)) and is_constant(len(right)):
        pairs = tuple(pairs)  # each step then has its own `return`, and may compare another kind of value
    for a, b in pairs:
        if a != b:
            return bool(comparison(a, b))
    return comparison(len(left), len(right))


def contains(container: Any, item: Any) -> bool:
    if isinstance(container, range):
        start, stop, step = container.start, container.stop, container.step
        is_between = start <= item < stop if step > 0 else stop < item <= start
        return bool(is_between and (item - start) % step == 0)
    for member in container.flat if isinstance(container, np.ndarray) else container:
        if member == item:
            return True
    return False


def look_up(mapping: Any, key: Any, *default: Any) -> Any:
    """In a dict that cannot be a table, because the mapper made it or its values are arrays, say."""
    for candidate, value in mapping.items():
        if candidate == key:
            return value
    if not default:
        raise MissingKey(f"{key!r}")
    return default[0]


def unpack(generator: Any, count: int) -> tuple[Any, ...]:
    items: tuple[Any, ...] = (None,) * count
    seen = 0
    for item in generator:
        if seen == count:
            raise ValueError(f"too many values to unpack (expected {count})")
        items = tuple([item if seen == place else old for place, old in enumerate(items)])
        seen += 1
    if seen < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {seen})")
    return items


def bit_length(integer: int) -> int:
    return 64 - int(leading_zeros(_magnitude(integer)))


def bit_count(integer: Any) -> int:
    return int(np.bitwise_count(_magnitude(int(integer))))


def is_integer(number: Any) -> bool:
    return bool(number - np.trunc(number) == 0)


def index_of(items: Any, item: Any) -> int:
    for index in range(len(items)):
        if at(items, index) == item:
            return index
    raise ValueError(f"{item} is not in the sequence")


def count_of(items: Any, item: Any) -> int:
    return sum(bool(member == item) for member in items)
