"""The characters of valid UTF-8, and what makes it valid."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from fanfold.compiler.addresses import load, matches
from fanfold.compiler.intrinsics import rarely
from fanfold.library.text.scanning import (
    NON_ASCII,
    ONE,
    WINDOW,
    Marks,
    byte_at,
    count_in,
    low_bits,
    lowest,
    window,
)

CONTINUATION = ((0x80, 0xBF),)


def size_at(address: Any) -> Any:
    """Of the character that starts there."""
    return (np.int64(0x4322_1111_1111_1111) >> (byte_at(address) >> 4 << 2)) & 7


def code_point_at(address: Any) -> Any:
    word, size = np.int64(load(address, np.uint32)), size_at(address)
    lead = word & 0x7F if size == 1 else word & (0x7F >> size)
    spread = lead << 18 | (word & 0x3F00) << 4 | (word >> 10) & 0xFC0 | (word >> 24) & 0x3F
    return spread >> (24 - 6 * size)


def code_points(text: Any) -> Iterator[Any]:
    here = text.address
    while here < text.end:
        yield code_point_at(here)
        here = here + size_at(here)


def previous(address: Any) -> Any:
    """Where the character that ends at an address starts."""
    while True:
        address = address - 1
        if byte_at(address) & 0xC0 != 0x80:
            return address


def length(text: Any) -> Any:
    return text.size - count_in(text, CONTINUATION)


class _Boundaries(Marks):
    """Marks the start of each character, and the end of the text."""

    def mask(self) -> Any:
        left = self.end - self.base
        return ~window(self.base, CONTINUATION) & low_bits(left) | ONE << np.uint64(left)


def address_of_character(text: Any, index: Any) -> Any:
    """For an index that is not negative. It is past the end if the index is greater than the length."""
    passed = min(index, text.size)
    if rarely((passed > WINDOW) | (window(text.address, NON_ASCII) & low_bits(passed) != 0)):
        boundaries = _Boundaries(text)
        boundaries.skip(index)
        return boundaries.take()
    return text.address + min(index, text.size + 1)


def first_fault(start: Any, end: Any) -> tuple[Any, Any]:
    """The address and size of the first stretch of bytes that is no character. The size is 0 if all are."""
    here = start
    while here < end:
        lead = byte_at(here)
        if lead < 0x80:
            here = here + lowest(matches(here, NON_ASCII))
            continue
        if (lead < 0xC2) | (lead > 0xF4):
            return here, np.int64(1)
        # The second byte rules out overlong forms, surrogates and what is past U+10FFFF.
        low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        second = byte_at(here + 1)
        following = lowest(~matches(here + 1, CONTINUATION)) if (low <= second) & (second <= high) else 0
        good = min(1 + following, end - here)
        if good < size_at(here):
            return here, good
        here = here + size_at(here)
    return end, np.int64(0)
