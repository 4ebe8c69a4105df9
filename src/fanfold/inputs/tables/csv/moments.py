"""Dates and times as people write them. There are few distinct dates, so Python reads those."""

from __future__ import annotations

import datetime
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fanfold.inputs.tables import buffers
from fanfold.inputs.tables.csv.cells import Misfit, count_of
from fanfold.inputs.tables.protocol import Array, DataType
from fanfold.library.dates.durations import DAY, HOUR, MINUTE, SECOND

_MONTHS = "january february march april may june july august september october november december".split()
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = rf"(?:\d{{4}}|{_DAY}|[a-z]{{3,9}})[-/. ]+(?:{_DAY}|[a-z]{{3,9}})[-/., ]+\d{{1,4}}"
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MOMENT = rf"^{_WEEKDAY}(?P<date>{_DATE}|\d{{8}})(?:(?:t|,? +){_TIME})?$"
_NONE = -(1 << 31)
_EPOCH = datetime.date(1970, 1, 1).toordinal()


def _number(year: str, month: str, day: str) -> int:
    if not month.isdigit():
        month = next((str(n) for n, name in enumerate(_MONTHS, 1) if name.startswith(month)), "0")
    try:
        century = {4: 0, 2: 1900 if year >= "69" else 2000}[len(year)]  # as strptime has it
        return datetime.date(century + int(year), int(month), int(day)).toordinal() - _EPOCH
    except (KeyError, ValueError):
        return _NONE


def _readings(text: str) -> tuple[int, int]:
    """Days since 1970 if the day comes before the month, and if it comes after."""
    if text.isdigit():
        return (_number(text[:4], text[4:6], text[6:]),) * 2
    first, second, third = re.split(r"[-/., ]+", re.sub(r"(?<=\d)(?:st|nd|rd|th)", "", text))
    if first.isalpha():
        return (_number(third, first, second),) * 2
    if len(first) == 4:
        return (_number(first, second, third),) * 2
    if "." in text and second.isdigit() and len(third) == 2 and len(text) < 8:  # a version, such as 1.2.10
        return _NONE, _NONE
    if second.isalpha() or "." in text:
        return (_number(third, second, first),) * 2
    return _number(third, second, first), _number(third, first, second)


class _Parts(NamedTuple):
    """Of each text. Nothing else means anything where there is no match."""

    matches: NDArray[np.bool_]
    days: NDArray[np.int64]  # both readings
    clock: NDArray[np.int64]  # negative if it is no time of day
    has_clock: NDArray[np.bool_]
    offset: NDArray[np.int64]
    has_zone: NDArray[np.bool_]


def _each(texts: Array, read: Any, absent: Any) -> NDArray[np.int64]:
    encoded = texts.dictionary_encode()
    values = [read(text) if text else absent for text in encoded.dictionary.to_pylist()]
    return np.array([*values, absent], np.int64).take(buffers.numbers(encoded.indices), axis=0)


def _zone_offset(zone: str) -> int:
    digits = zone.replace(":", "")
    if digits.isalpha():
        return 0
    return (int(digits[1:3]) * HOUR + int(digits[3:] or 0) * MINUTE) * (-1 if digits[0] == "-" else 1)


def _parts(texts: Array, pattern: str) -> _Parts:
    found = pc.extract_regex(pc.ascii_lower(texts), pattern)
    groups = {field.name: part.fill_null("") for field, part in zip(found.type, found.flatten(), strict=True)}
    hour, minute, second = (_each(groups[name], int, 0) for name in ("hour", "minute", "second"))
    half = _each(groups["half"], {"am": 0, "pm": 12}.get, -1)
    is_time = (minute < 60) & (second < 60) & np.where(half < 0, hour < 24, (hour >= 1) & (hour <= 12))
    fraction = buffers.numbers(pc.ascii_rpad(groups["fraction"], 9, "0").cast(pa.int64())) // 1000
    clock = np.where(half < 0, hour, hour % 12 + half) * HOUR + minute * MINUTE + second * SECOND + fraction
    return _Parts(
        buffers.numbers(found.is_valid()),
        _each(groups.get("date", groups["hour"][:0]), _readings, (_NONE, _NONE)),
        np.where(is_time, clock, -1),
        _each(groups["hour"], bool, 0) > 0,
        _each(groups["zone"], _zone_offset, 0),
        _each(groups["zone"], bool, 0) > 0,
    )


class Votes(NamedTuple):
    dates: int  # how many of the texts are
    type: DataType
    dayfirst: bool | None
    is_ambiguous: bool


def votes(texts: Array) -> Votes:
    return _votes(_parts(texts, _MOMENT))


def _votes(parts: _Parts) -> Votes:
    day_first, month_first = (parts.days != _NONE).sum(axis=0).tolist()
    type = pa.timestamp("us", "UTC" if parts.has_zone.any() else None)
    dayfirst = None if day_first == month_first else day_first > month_first
    is_ambiguous = dayfirst is None and bool((parts.days[:, 0] != parts.days[:, 1]).any())
    return Votes(
        max(day_first, month_first), type if parts.has_clock.any() else pa.date32(), dayfirst, is_ambiguous
    )


def count_of_times(texts: Array) -> int:
    """Hours and minutes alone may as well be a score, or minutes and seconds."""
    return count_of(pc.match_substring_regex(texts, r"^(?:[01]?\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?$"))


def parsed(texts: Array, type: DataType, dayfirst: bool | None, name: str) -> Array:
    is_time = pa.types.is_time(type)
    parts = _parts(texts, f"^{_TIME}$" if is_time else _MOMENT)
    as_text = f"Correct it, or pass types={{{name!r}: str}}."
    if is_time:
        faults = {f"is not a time of day. {as_text}": ~parts.matches | (parts.clock < 0) | parts.has_zone}
        ticks, made = parts.clock, pa.time64("us")
    else:
        dayfirst = _votes(parts).dayfirst if dayfirst is None else dayfirst
        days = parts.days[:, int(dayfirst is False)]
        is_zoned = getattr(type, "tz", None) is not None
        order = "day before the month" if dayfirst else "month before the day"
        faults = {
            f"is not a date. {as_text}": (parts.days == _NONE).all(axis=1) | (parts.clock < 0),
            "could have the day or the month first. Pass dayfirst=True or dayfirst=False.": (
                (parts.days[:, 0] != parts.days[:, 1]) & (dayfirst is None)
            ),
            f"does not have the {order}, as the rest of the column has.": days == _NONE,
            f"has a time of day. Pass types={{{name!r}: datetime}}.": (parts.clock > 0)
            & pa.types.is_date(type),
            f"has {'no' if is_zoned else 'a'} time zone, unlike its column. {as_text}": parts.has_zone
            != is_zoned,
        }
        ticks, made = days * DAY + parts.clock - parts.offset, pa.timestamp("us", "UTC" if is_zoned else None)
    is_given = buffers.numbers(texts.is_valid())
    if (rows := np.flatnonzero(np.any(list(faults.values()), axis=0) & is_given)).size:
        raise Misfit(int(rows[0]), next(cause for cause, flags in faults.items() if flags[rows[0]]))
    return pa.array(ticks, made, mask=~is_given).cast(type, safe=False)
