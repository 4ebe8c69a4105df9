"""`int` of text."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import is_constant, rarely
from fanfold.library.text.numerals import (
    MINUS,
    SMALL,
    UNDERSCORE,
    ZERO,
    digits_at,
    is_digit,
    last_in_word,
    non_digits,
    unsigned,
    value_of,
)
from fanfold.library.text.scanning import NO_BITS, byte_at

_SAFE_DIGITS = 18  # so many always fit
_MOST_DIGITS = sys.int_info.default_max_str_digits
_TWO_TO_63 = np.uint64(1 << 63)


def parse_int(text: Any, base: Any) -> int:
    if not (is_constant(base) and base == 10):
        return _parse_any(text, base)
    is_negative = byte_at(text.address) == MINUS
    count = text.size - is_negative
    digits = last_in_word(digits_at(text.address + is_negative), count)
    if rarely((np.uint64(count - 1) >= 8) | (non_digits(digits) != 0)):
        return _parse_long(text, is_negative)
    magnitude = np.int64(value_of(digits))
    return int(-magnitude if is_negative else magnitude)


def _parse_long(text: Any, is_negative: Any) -> int:
    count = text.size - is_negative
    is_plain, value = np.uint64(count - 1) < _SAFE_DIGITS, np.int64(0)
    if is_plain:
        start, head = text.address + is_negative, ((count - 1) & 7) + 1
        digits = last_in_word(digits_at(start), head)
        faults, magnitude, here = non_digits(digits), value_of(digits), start + head
        while here < text.end:
            digits = digits_at(here)
            faults, magnitude = faults | non_digits(digits), magnitude * 10**8 + value_of(digits)
            here = here + 8
        is_plain, value = faults == 0, np.int64(-magnitude if is_negative else magnitude)
    if rarely(not is_plain):
        return _parse_any(text, 10)
    return int(value)


def _parse_any(text: Any, base: Any) -> int:
    if base != 0 and not 2 <= base <= 36:
        raise ValueError("int() base must be >= 2 and <= 36, or 0")
    is_negative, here, end = unsigned(text)
    radix, must_be_zero = np.int64(base), False
    may_separate = False  # whether an underscore may come next
    if not (is_constant(base) and base == 10):
        letter = byte_at(here + 1) | SMALL if (here + 1 < end) & (byte_at(here) == ZERO) else 0
        named = 16 if letter == ord("x") else 8 if letter == ord("o") else 2 if letter == ord("b") else 0
        if (named != 0) & ((base == 0) | (base == named)):
            radix, here, may_separate = np.int64(named), here + 2, True
        elif base == 0:
            radix, must_be_zero = np.int64(10), byte_at(here) == ZERO

    magnitude, count, overflows = NO_BITS, np.int64(0), False
    while here < end:
        byte = byte_at(here)
        if (byte == UNDERSCORE) & may_separate:
            may_separate = False
        else:
            digit = byte - ZERO if is_digit(byte) else ((byte | SMALL) - ord("a") & 0xFF) + 10
            if digit >= radix:
                break
            overflows = overflows | bool(magnitude > _TWO_TO_63 // np.uint64(radix))
            magnitude = magnitude * np.uint64(radix) + np.uint64(digit)
            count, may_separate = count + 1, True
        here = here + 1

    if (count > _MOST_DIGITS) & may_separate & (radix & (radix - 1) != 0):
        raise ValueError(f"Exceeds the limit ({_MOST_DIGITS} digits) for integer string conversion")
    if (here < end) | (count == 0) | (not may_separate) | must_be_zero & (overflows | (magnitude != 0)):
        raise ValueError(f"invalid literal for int() with base {base}: {text!r}")
    if overflows | (magnitude >= _TWO_TO_63 + is_negative):
        raise OverflowError(f"int() of {text!r} does not fit in 64 bits")
    return int(np.int64(-magnitude if is_negative else magnitude))
