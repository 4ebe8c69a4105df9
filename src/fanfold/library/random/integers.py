"""Integers without bias, by Lemire's multiply-and-reject method (ACM TOMACS 29, 2019)."""

from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import rarely
from fanfold.compiler.types import Type
from fanfold.library.random.blocks import Pair, join, multiply
from fanfold.library.random.streams import Stream

# For each dtype that can be drawn: its name, its least and greatest value, and the bits that a draw takes.
INTEGER_TYPES: dict[type[Any], tuple[str, int, int, type[Any]]] = {
    type.dtype.type: (type.value, type.low, type.high, np.uint64 if type.bits == 64 else np.uint32)
    for type in Type
    if not type.is_float
}


def integer(stream: Stream, cls: type[Any], low: Any, high: Any, endpoint: bool) -> Any:
    name, least, greatest, unsigned = INTEGER_TYPES[cls]
    low = _widen(low, cls)
    high = _widen(high, cls)
    if not endpoint and low >= high:
        raise ValueError("low >= high")
    if low > high:
        raise ValueError("low > high")
    if low < least:
        raise ValueError(f"low is out of bounds for {name}")
    last = high if endpoint else high - 1
    if last > greatest:
        raise ValueError(f"high is out of bounds for {name}")
    start = unsigned(cls(low))
    return cls(start + _below(stream, unsigned(cls(last)) - start + 1))


def _widen(bound: Any, cls: type[Any]) -> Any:
    """The bound as an int, unless it may need the 64th bit."""
    return bound if cls is np.uint64 and isinstance(bound, np.uint64) else int(bound)


def _below(stream: Stream, count: Any) -> Any:
    """Uniform below an unsigned count. A count that has wrapped to zero stands for the type's whole range."""
    bits = stream.one() if isinstance(count, np.uint32) else join(*stream.two())
    if count == 0:
        return bits
    fraction, whole = _multiply(bits, count)
    if rarely(fraction < count):
        excess = (~count + 1) % count  # 2**32 or 2**64 modulo the count
        while fraction < excess:
            fraction, whole = _multiply(_as_bits(stream.retry(), count), count)
    return whole


def _as_bits(words: Pair, count: Any) -> Any:
    return words[0] if isinstance(count, np.uint32) else join(*words)


def _multiply(left: Any, right: Any) -> tuple[Any, Any]:
    """The low and the high half of the full product."""
    if isinstance(left, np.uint32):
        return multiply(left, right)
    left_low, left_high = left & 0xFFFFFFFF, left >> 32
    right_low, right_high = right & 0xFFFFFFFF, right >> 32
    bottom = left_low * right_low
    inner = left_high * right_low + (bottom >> 32)
    middle = left_low * right_high + (inner & 0xFFFFFFFF)
    return middle << 32 | bottom & 0xFFFFFFFF, left_high * right_high + (inner >> 32) + (middle >> 32)
