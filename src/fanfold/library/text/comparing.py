"""Equality and order, a word at a time. UTF-8 sorts as its code points do."""

from __future__ import annotations

from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import is_constant, rarely, trailing_zeros
from fanfold.library.text.scanning import NO_BITS, low_bits, word_at

_UNROLLED = 32  # bytes of a constant that are compared without a loop, within a text's padding


def encoded(text: Any) -> Any:
    """A constant `str` as constant bytes, and any other text as it is."""
    return text.encode() if is_constant(text) and isinstance(text, str) else text


def size_of(text: Any) -> Any:
    return np.int64(len(encoded(text))) if is_constant(text) else text.size


def lies_at(text: Any, address: Any, fits: Any = True) -> Any:
    """Whether there is room for the text at an address, as `fits` says, and its bytes are there."""
    text = encoded(text)
    if not (is_constant(text) and len(text) <= _UNROLLED):
        return bool(fits) and _mismatch(text.address, address, text.size)[1] == 0
    difference = NO_BITS
    for offset in (0, 8, 16, 24):
        if piece := text[offset : offset + 8]:
            word = np.uint64(int(piece[::-1].hex(), 16))
            difference = difference | (word_at(address + offset) ^ word) & low_bits(8 * len(piece))
    return bool(fits & (difference == 0))


def _mismatch(left: Any, right: Any, size: Any) -> tuple[Any, Any]:
    """The offset of the first words that differ, or else of the last ones, and their differing bits."""
    offset, difference = np.int64(0), word_at(left) ^ word_at(right)
    if rarely((size > 8) & (difference == 0)):
        while True:
            offset = offset + 8
            difference = word_at(left + offset) ^ word_at(right + offset)
            if (offset + 8 >= size) | (difference != 0):
                break
    return offset, difference & low_bits(8 * (size - offset))


def equal(text: Any, other: Any) -> Any:
    return lies_at(other, text.address, text.size == size_of(other))


def order(left: Any, right: Any) -> Any:
    """A number that compares with zero as `left` does with `right`."""
    offset, difference = _mismatch(left.address, right.address, min(left.size, right.size))
    byte = np.uint64(0xFF) << (trailing_zeros(difference) & 56)
    is_less = word_at(left.address + offset) & byte < word_at(right.address + offset) & byte
    return left.size - right.size if difference == 0 else 1 - 2 * np.int64(is_less)
