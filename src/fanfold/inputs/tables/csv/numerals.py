"""Numbers as people write them: either decimal mark, grouped digits, and a currency sign."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from fanfold.inputs.tables.csv.cells import Misfit, count_of, first_of
from fanfold.inputs.tables.protocol import Array, DataType

_MINUS = "\N{MINUS SIGN}"
_CURRENCY = r"(?:[$€£¥₹][ \x{a0}]?)?"
_CURRENCY_AFTER = r"(?:[ \x{a0}]?[$€£¥₹])?"


def _pattern(mark: str) -> str:
    other = "," if mark == "." else "."
    group = rf"[{other} '\x{{2019}}\x{{a0}}\x{{202f}}]"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    digits = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+{lakhs})"
    size = rf"(?:{digits}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    signed = rf"(?:[-+{_MINUS}]?{_CURRENCY}|{_CURRENCY}[-{_MINUS}]){size}{_CURRENCY_AFTER}"
    debit = rf"{size}-|{_CURRENCY}\({_CURRENCY}{size}{_CURRENCY_AFTER}\)"
    return rf"^(?:{signed}|{debit}|[-+]?(?i:nan|inf|infinity))$"


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}


def fitting(texts: Array, mark: str) -> Array:
    return pc.match_substring_regex(texts, _PATTERNS[mark])


def votes(texts: Array) -> tuple[int, str | None]:
    """How many are numbers, and the decimal mark if one fits more of them than the other does."""
    points, commas = (count_of(fitting(texts, mark)) for mark in ".,")
    return max(points, commas), None if points == commas else "." if points > commas else ","


def _plain(texts: Array, mark: str) -> Array:
    texts = pc.replace_substring_regex(texts, "^(.*)-$", r"-\1")
    texts = pc.replace_substring_regex(texts, f"[({_MINUS}]", "-")
    texts = pc.replace_substring_regex(texts, rf"^\+|[^-+0-9a-zA-Z{mark}]", "")
    return texts if mark == "." else pc.replace_substring(texts, ",", ".")


def type_of(texts: Array, mark: str | None) -> DataType:
    """Integers too long for 64 bits are most likely identifiers, which a float would spoil."""
    plain = _plain(texts.filter(fitting(texts, mark or ".")), mark or ".")
    if count_of(pc.match_substring_regex(plain if mark else texts, r"[.,]|\d[eE]|(?i:nan|inf)")):
        return pa.float64()
    try:
        return plain.cast(pa.int64()).type
    except pa.ArrowInvalid:
        return pa.string()


def parsed(texts: Array, type: DataType, mark: str | None, name: str) -> Array:
    mark = mark or votes(texts)[1]
    unfit = pc.invert(fitting(texts, mark or "."))
    if mark is None:
        unfit = pc.or_(unfit, pc.match_substring_regex(texts, "[.,]"))
    if (row := first_of(unfit)) is not None:
        fits = [each for each in ".," if count_of(fitting(texts.slice(row, 1), each))]
        if fits and mark is None:
            raise Misfit(row, 'could have either decimal mark. Pass decimal="." or decimal=",".')
        if fits:
            raise Misfit(row, f"does not have the decimal mark {mark!r}, as the rest of the column has.")
        raise Misfit(row, f"is not a number. Correct it, or pass types={{{name!r}: str}}.")
    plain = _plain(texts, mark or ".")
    if pa.types.is_integer(type):
        plain = pc.replace_substring_regex(plain, r"\.0*$", "")
    try:
        return plain.cast(type)
    except pa.ArrowInvalid:
        cause = f"does not fit the column's type, {type}. Pass types={{{name!r}: float}}."
        raise Misfit(_first_refused(plain, type), cause) from None


def _first_refused(texts: Array, type: DataType) -> int:
    low, high = 0, len(texts) - 1
    while low < high:
        middle = (low + high) // 2
        try:
            texts[low : middle + 1].cast(type)
            low = middle + 1
        except pa.ArrowInvalid:
            high = middle
    return low
