"""`int` of text."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import call_apart, is_constant, rarely
from fanfold.library.text.numerals import (
    MINUS,
    SMALL,
    UNDERSCORE,
    ZERO,
    digits_at,
    in_ascii,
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
_SOUND, _TOO_LONG, _INVALID, _TOO_LARGE = range(4)


def parse_int(text: Any, base: Any) -> int:
    if not (is_constant(base) and base == 10):
        return _parse_any(text, base)
    is_negative = byte_at(text.address) == MINUS
    count = text.size - is_negative
    digits = last_in_word(digits_at(text.address + is_negative), count)
    if rarely((np.uint64(count - 1) >= 8) | (non_digits(digits) != 0)):
        return _parse_any(text, base)
    magnitude = np.int64(value_of(digits))
    return int(-magnitude if is_negative else magnitude)


def _parse_any(text: Any, base: Any) -> int:
    if base != 0 and not 2 <= base <= 36:
        raise ValueError("int() base must be >= 2 and <= 36, or 0")
    parser = _parse_str if isinstance(text, str) else _parse_bytes
    value, fault = call_apart(parser, (np.int64, np.int64), text.address, text.size, np.int64(base))
    if fault == _TOO_LONG:
        raise ValueError(f"Exceeds the limit ({_MOST_DIGITS} digits) for integer string conversion")
    if fault == _INVALID:
        raise ValueError(f"invalid literal for int() with base {base}: {text!r}")
    if fault == _TOO_LARGE:
        raise OverflowError(f"int() of {text!r} does not fit in 64 bits")
    return int(value)


def _plain_digits(start: Any, end: Any) -> tuple[Any, Any]:
    """Their value, eight at a time, and bits for any that are not digits."""
    head = ((end - start - 1) & 7) + 1
    digits = last_in_word(digits_at(start), head)
    faults, magnitude, here = non_digits(digits), value_of(digits), start + head
    while here < end:
        digits = digits_at(here)
        faults, magnitude = faults | non_digits(digits), magnitude * 10**8 + value_of(digits)
        here = here + 8
    return magnitude, faults


def _parse_str(address: Any, size: Any, base: Any) -> tuple[Any, Any]:
    address, size = in_ascii(address, size)
    return _parse_bytes(address, size, base)


def _parse_bytes(address: Any, size: Any, base: Any) -> tuple[Any, Any]:
    """The value, and what is wrong with the numeral."""
    is_negative, here, end = unsigned(address, size)
    if (base == 10) & (np.uint64(end - here - 1) < _SAFE_DIGITS):
        plain, faults = _plain_digits(here, end)
        if faults == 0:
            return np.int64(-plain if is_negative else plain), np.int64(_SOUND)

    radix, must_be_zero = np.int64(base), False
    may_separate = False  # whether an underscore may come next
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
            overflows = overflows | bool(magnitude > _TWO_TO_63 // np.uint64(max(int(radix), 2)))
            magnitude = magnitude * np.uint64(radix) + np.uint64(digit)
            count, may_separate = count + 1, True
        here = here + 1

    fault = _SOUND
    if (count > _MOST_DIGITS) & may_separate & (radix & (radix - 1) != 0):
        fault = _TOO_LONG
    elif (here < end) | (count == 0) | (not may_separate) | must_be_zero & (overflows | (magnitude != 0)):
        fault = _INVALID
    elif overflows | (magnitude >= _TWO_TO_63 + is_negative):
        fault = _TOO_LARGE
    return np.int64(-magnitude if is_negative else magnitude), np.int64(fault)
