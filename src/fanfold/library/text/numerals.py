"""What `int` and `float` share: eight digits at a time, and the spellings that Python allows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fanfold.compiler.addresses import SCRATCH_BYTES, address_of
from fanfold.compiler.intrinsics import at
from fanfold.library.text import spaces, utf8
from fanfold.library.text.building import Builder
from fanfold.library.text.scanning import EACH_BYTE, TOP_BITS, byte_at, is_ascii, word_at
from fanfold.library.text.unicode import TABLES

PLUS, MINUS, POINT, ZERO, UNDERSCORE = b"+-.0_"
SMALL = 0x20  # the bit that makes an ASCII letter small


def digits_at(address: Any) -> Any:
    """A word in which each digit has become its value."""
    return word_at(address) ^ EACH_BYTE * ZERO


def last_in_word(digits: Any, count: Any) -> Any:
    """The first one to eight bytes, moved to the end so that zeros lead them."""
    return digits << (np.uint64(-8 * count) & 63)


def non_digits(digits: Any) -> Any:
    """The top bit of each byte that is no digit. After a byte beyond ASCII, a digit may be marked too."""
    return (digits + EACH_BYTE * 0x76 | digits) & TOP_BITS


def value_of(digits: Any) -> Any:
    """Of eight digits. Neighbours are merged three times over."""
    pairs = (digits * (10 << 8 | 1) >> 8) & 0x00FF00FF00FF00FF
    fours = (pairs * (100 << 16 | 1) >> 16) & 0x0000FFFF0000FFFF
    return fours * (10_000 << 32 | 1) >> 32


def is_digit(byte: Any) -> Any:
    return np.uint64(byte - ZERO) <= 9


def unsigned(address: Any, size: Any) -> tuple[Any, Any, Any]:
    """Whether an ASCII numeral is negative, and its ends without its sign and spaces."""
    start, end = address, address + size
    while (start < end) & spaces.is_ascii_space(byte_at(start)):
        start = start + 1
    while start < end and spaces.is_ascii_space(byte_at(end - 1)):
        end = end - 1
    sign = byte_at(start)
    return sign == MINUS, start + ((start < end) & ((sign == MINUS) | (sign == PLUS))), end


class _Stretch(NamedTuple):
    address: Any
    end: Any


def in_ascii(address: Any, size: Any) -> tuple[Any, Any]:
    """The address and size of a str's numeral in ASCII digits and spaces. It is empty if too long to copy."""
    text = _Stretch(address, address + size)
    if is_ascii(text):
        return address, size
    if size > SCRATCH_BYTES:
        return address, np.int64(0)
    built, zeros = Builder(size), TABLES.zeros
    for code in utf8.code_points(text):
        byte = code if code < 0x80 else np.int64(ord(" ") if spaces.is_wide_space(code) else ord("?"))
        index = len(zeros) - 1
        while (index > 0) & (at(zeros, index) > code):
            index -= 1
        digit = code - at(zeros, index)
        built.add_word(np.uint8(ZERO + digit if np.uint64(digit) <= 9 else byte), 1)
    return address_of(built.data), built.size
