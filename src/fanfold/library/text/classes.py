"""The `is...` tests. ASCII is tested 32 bytes at a time, and only other text needs Unicode's tables."""

from __future__ import annotations

from typing import Any

from fanfold.library.text import spaces, utf8
from fanfold.library.text.scanning import Ranges, all_in, any_in, is_ascii
from fanfold.library.text.unicode import LOWER, TABLES, UPPER

DIGITS = ((48, 57),)
CAPITALS = ((65, 90),)
SMALL_LETTERS = ((97, 122),)
LETTERS = CAPITALS + SMALL_LETTERS
PRINTABLE = ((32, 126),)


def consists_of(text: Any, ranges: Ranges, table: str) -> bool:
    """Whether every character has a property, of which `ranges` are the ASCII cases."""
    if all_in(text, ranges):
        return True
    if isinstance(text, bytes) or is_ascii(text):
        return False
    return all(getattr(TABLES, table).of(code) for code in utf8.code_points(text))


def is_space(text: Any) -> bool:
    return bool(text.size != 0 and spaces.strip_left(text, None).size == 0)


def is_in_case(text: Any, case: int) -> bool:
    if isinstance(text, bytes) or is_ascii(text):
        wanted, other = (SMALL_LETTERS, CAPITALS) if case == LOWER else (CAPITALS, SMALL_LETTERS)
        return bool(any_in(text, wanted) & ~any_in(text, other))
    found = False
    for code in utf8.code_points(text):
        its_case = TABLES.cases.of(code)
        if (its_case != 0) & (its_case != case):
            return False
        found = found | bool(its_case)
    return found


def is_title(text: Any) -> bool:
    found = after_letter = False
    for code in text if isinstance(text, bytes) else utf8.code_points(text):
        if isinstance(text, bytes):
            case = LOWER if 97 <= code <= 122 else UPPER if 65 <= code <= 90 else 0
        else:
            case = int(TABLES.cases.of(code))
        if (case != 0) & ((case == LOWER) != after_letter):
            return False
        after_letter = case != 0
        found = found | after_letter
    return found


def is_identifier(text: Any) -> bool:
    if text.size == 0 or not TABLES.starts_identifier.of(utf8.code_point_at(text.address)):
        return False
    return all(TABLES.continues_identifier.of(code) for code in utf8.code_points(text))
