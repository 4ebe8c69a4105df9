"""Substring search: many places are tested at once for the needle's first and last bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from fanfold.compiler.addresses import load, matches
from fanfold.compiler.intrinsics import is_constant, leading_zeros
from fanfold.library.text.comparing import encoded, lies_at, size_of
from fanfold.library.text.scanning import (
    EACH_BYTE,
    HALF_WINDOW,
    ONE,
    TOP_BITS,
    Ranges,
    count_in,
    low_bits,
    lowest,
    word_at,
)

NOWHERE = np.int64(-1)
_GATHER = np.uint64(0x0002040810204081)  # multiplying by it brings the top bit of each byte to the top byte


def is_one_byte(needle: Any) -> bool:
    """Whether it is known to be, while compiling."""
    return is_constant(needle) and len(encoded(needle)) == 1


def byte_range(needle: Any, index: int = 0) -> Ranges:
    byte = encoded(needle)[index]
    return ((byte, byte),)


def _width(needle: Any) -> int:
    return HALF_WINDOW if is_constant(needle) else 8


def _candidates(needle: Any, base: Any, last: Any) -> Any:
    """A bit for each place from `base` on, as far as `last`, that has the needle's two ends."""
    size = size_of(needle)
    if size == 0:
        bits = low_bits(_width(needle))
    elif is_constant(needle):
        bits = np.uint64(matches(base, byte_range(needle)) & matches(base + size - 1, byte_range(needle, -1)))
    else:
        head = word_at(base) ^ EACH_BYTE * load(needle.address)
        tail = word_at(base + size - 1) ^ EACH_BYTE * load(needle.end - 1)
        differing = head | tail
        bits = (~((differing & ~TOP_BITS) + ~TOP_BITS | differing) & TOP_BITS) * _GATHER >> 56
    return bits & low_bits(last - base + 1)


def _confirmed(needle: Any, place: Any) -> Any:
    return (is_constant(needle) and size_of(needle) <= 2) or lies_at(needle, place)


def find(needle: Any, start: Any, end: Any) -> Any:
    """The address of the first occurrence between two addresses, or NOWHERE."""
    base, last = start, end - size_of(needle)
    while base <= last:
        bits = _candidates(needle, base, last)
        while bits != 0:
            if _confirmed(needle, base + lowest(bits)):
                return base + lowest(bits)
            bits = bits & (bits - ONE)
        base = base + _width(needle)
    return NOWHERE


def find_last(needle: Any, start: Any, end: Any) -> Any:
    last = end - size_of(needle)
    while last >= start:
        base = max(last - (_width(needle) - 1), start)
        bits = _candidates(needle, base, last)
        while bits != 0:
            offset = 63 - np.int64(leading_zeros(bits))
            if _confirmed(needle, base + offset):
                return base + offset
            bits = bits & low_bits(offset)
        last = base - 1
    return NOWHERE


def count(needle: Any, text: Any) -> Any:
    """Of occurrences that do not overlap."""
    if is_one_byte(needle):
        return count_in(text, byte_range(needle))
    if size_of(needle) == 0:
        return np.int64(len(text)) + 1
    found, here = np.int64(0), text.address
    while True:
        place = find(needle, here, text.end)
        if place < 0:
            return found
        found, here = found + 1, place + size_of(needle)
