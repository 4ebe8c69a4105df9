"""Text as masks, with a bit for each byte, and as words of eight bytes.

A mask or a word may start anywhere in a text or at its end. What it holds past the end means nothing.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from fanfold.compiler.addresses import load, matches
from fanfold.compiler.intrinsics import is_constant, rarely, trailing_zeros

Ranges: TypeAlias = tuple[tuple[int, int], ...]

HALF_WINDOW = 32
WINDOW = 64
NON_ASCII = ((0x80, 0xFF),)
EACH_BYTE = np.uint64(0x0101010101010101)
TOP_BITS = np.uint64(0x8080808080808080)
NO_BITS = np.uint64(0)
ONE = np.uint64(1)
_UNROLLED_SKIPS = 32


def low_bits(count: Any) -> Any:
    """All of them, for a count of 64 or more."""
    return (ONE << np.uint64(count)) - ONE


def lowest(bits: Any) -> Any:
    return np.int64(trailing_zeros(bits))


def ones(bits: Any) -> Any:
    return np.int64(np.bitwise_count(bits))


def word_at(address: Any) -> Any:
    return load(address, np.uint64)


def byte_at(address: Any) -> Any:
    return np.int64(load(address))


def window(address: Any, ranges: Ranges) -> Any:
    """Which of the next WINDOW bytes are in the ranges."""
    return np.uint64(matches(address, ranges)) | np.uint64(matches(address + HALF_WINDOW, ranges)) << 32


def any_in(text: Any, ranges: Ranges) -> Any:
    return _first(text, ranges, np.uint32(0)) < text.end


def all_in(text: Any, ranges: Ranges) -> Any:
    return _first(text, ranges, ~np.uint32(0)) >= text.end


def is_ascii(text: Any) -> Any:
    return not any_in(text, NON_ASCII)


def _first(text: Any, ranges: Ranges, flip: Any) -> Any:
    base = text.address
    while True:
        bits = matches(base, ranges) ^ flip
        if (base + HALF_WINDOW >= text.end) | (bits != 0):
            return base + lowest(bits)
        base = base + HALF_WINDOW


def count_in(text: Any, ranges: Ranges) -> Any:
    base, count = text.address, np.int64(0)
    while base + WINDOW < text.end:
        count = count + ones(window(base, ranges))
        base = base + WINDOW
    return count + ones(window(base, ranges) & low_bits(text.end - base))


class Marks:
    """Walks the set bits of a text's masks, reading each stretch once. A subclass says what the mask is.

    Its loops are all in rare branches, which lets records that only take a few marks run in SIMD lanes.
    """

    def __init__(self, text: Any, width: int = WINDOW) -> None:
        self.end = text.end
        self.width = width
        self.base = text.address - width
        self.bits = NO_BITS

    def mask(self) -> Any:
        raise NotImplementedError

    def advance(self) -> None:
        self.base = self.base + self.width
        self.bits = self.mask()

    def take(self) -> Any:
        """The address of the next mark. It is past the end if there is none."""
        if rarely(self._runs_out(1)):
            while True:
                self.advance()
                if not self._runs_out(1):
                    break
        place = self.base + lowest(self.bits)
        self.bits = self.bits & (self.bits - ONE)
        return place

    def _runs_out(self, count: Any) -> Any:
        """Whether this mask has fewer marks left than that, and is not the last."""
        is_short = self.bits == 0 if is_constant(count) and count == 1 else ones(self.bits) < count
        return (self.base + self.width <= self.end) & is_short

    def skip(self, count: Any) -> None:
        if not (is_constant(count) and count <= _UNROLLED_SKIPS):
            self._skip_any(count)
        elif count > 0 and rarely(self._runs_out(count)):
            self._skip_any(count)
        else:
            for _ in (None,) * count:
                self.bits = self.bits & (self.bits - ONE)

    def _skip_any(self, count: Any) -> None:
        while self._runs_out(count):
            count = count - ones(self.bits)
            self.advance()
        for _ in range(min(count, ones(self.bits))):
            self.bits = self.bits & (self.bits - ONE)


class ByteMarks(Marks):
    """Marks the bytes in some ranges. A place at the end or past it is no mark."""

    def __init__(self, text: Any, ranges: Ranges, width: int = WINDOW) -> None:
        Marks.__init__(self, text, width)
        self.ranges = ranges
        self.advance()

    def mask(self) -> Any:
        if self.width == WINDOW:
            return window(self.base, self.ranges)
        return np.uint64(matches(self.base, self.ranges))
