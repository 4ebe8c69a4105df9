"""`float` of text: its syntax, and the short numerals that one division gets right."""

from __future__ import annotations

from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import at, call_apart, rarely
from fanfold.library.text.numerals import (
    MINUS,
    PLUS,
    POINT,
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
from fanfold.library.text.rounding import Decimal, nearest
from fanfold.library.text.scanning import EACH_BYTE, NO_BITS, ONE, byte_at, low_bits, lowest, word_at

_KEPT_DIGITS = 19  # so many fit in 64 bits
_POWERS = np.array([10**exponent for exponent in range(_KEPT_DIGITS + 1)], np.uint64)
_HUGE_EXPONENT = np.int64(10**17)  # no text is long enough to make up for it
# By the byte of a word that holds the point, or 8 if none does.
_DIVISORS = np.array([10.0 ** max(7 - point, 0) for point in range(9)])
_INF, _INFINITY, _NAN = (np.uint64(int.from_bytes(name, "little")) for name in (b"inf", b"infinity", b"nan"))


def parse_float(text: Any) -> float:
    """With no branch, for up to eight digits and points after an optional minus sign."""
    is_negative = np.int64(byte_at(text.address) == MINUS)
    count = text.size - is_negative
    digits = last_in_word(digits_at(text.address + is_negative), count)
    point = non_digits(digits) >> 7
    has_point = np.uint64(point != 0)
    digits = digits ^ point * (POINT ^ ZERO)
    faults = point & (point - ONE) | digits & point * 0xFF
    if rarely((faults != 0) | (count > 8) | (count <= np.int64(has_point))):
        parser = _parse_str if isinstance(text, str) else _parse_bytes
        value, is_valid = call_apart(parser, (np.float64, np.bool_), text.address, text.size)
        if not is_valid:
            raise ValueError(f"could not convert string to float: {text!r}")
        return float(value)
    whole = digits & (point - has_point)
    significand = np.int64(value_of(digits + whole * 0xFF))  # the whole part moves up over the point
    magnitude = float(significand / at(_DIVISORS, lowest(point) >> 3))
    return -magnitude if is_negative else magnitude


def _parse_str(address: Any, size: Any) -> tuple[Any, Any]:
    return _parse_bytes(*in_ascii(address, size))


def _parse_bytes(address: Any, size: Any) -> tuple[Any, Any]:
    """The value, and whether the text is a numeral at all."""
    is_negative, start, end = unsigned(address, size)
    significand, here, has_point = NO_BITS, start, False
    count = decimals = dropped = np.int64(0)
    while True:
        digits = digits_at(here)
        run = kept = min(lowest(non_digits(digits)) >> 3, end - here)
        while rarely((kept > 0) & (significand >= at(_POWERS, _KEPT_DIGITS - kept))):
            kept = kept - 1
        value = value_of(last_in_word(digits, kept))
        significand = significand * at(_POWERS, kept) + (value if kept > 0 else NO_BITS)
        count, dropped, decimals = count + run, dropped + run - kept, decimals + run * has_point
        here = here + run
        if here == end:
            break
        if run < 8:
            if (byte_at(here) == POINT) & (not has_point):
                has_point = True
            elif not _separates(start, here, end):
                break
            here = here + 1

    stop, exponent = here, np.int64(0)
    if (here < end) & (byte_at(here) | SMALL == ord("e")):
        here, exponent = _read_exponent(here, end)
    if rarely((here < end) | (count == 0)):
        magnitude, is_valid = _named(start, end)
    else:
        magnitude = nearest(Decimal(start, stop, count, exponent - decimals, significand, dropped))
        is_valid = True
    return np.float64(-magnitude if is_negative else magnitude), np.bool_(is_valid)


def _separates(start: Any, here: Any, end: Any) -> Any:
    """Whether there is an underscore between two digits."""
    if (byte_at(here) != UNDERSCORE) | (here == start) | (here + 1 == end):
        return False
    return is_digit(byte_at(here - 1)) & is_digit(byte_at(here + 1))


def _read_exponent(letter: Any, end: Any) -> tuple[Any, Any]:
    """Where it stops, which is at its letter if it has no digits, and its value."""
    sign = byte_at(letter + 1)
    start = here = letter + 1 + ((sign == MINUS) | (sign == PLUS))
    value = np.int64(0)
    while here < end:
        if is_digit(byte_at(here)):
            value = min(value * 10 + byte_at(here) - ZERO, _HUGE_EXPONENT)
        elif not _separates(start, here, end):
            break
        here = here + 1
    return letter if here == start else here, -value if sign == MINUS else value


def _named(start: Any, end: Any) -> tuple[float, bool]:
    name = (word_at(start) | EACH_BYTE * SMALL) & low_bits(8 * (end - start))
    is_valid = (end - start <= 8) & ((name == _INF) | (name == _INFINITY) | (name == _NAN))
    return np.nan if name == _NAN else np.inf, bool(is_valid)
