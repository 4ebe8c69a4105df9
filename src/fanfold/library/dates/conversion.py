"""Plain Python: the stand-ins for dates in params and globals. One that has none is returned as it is."""

from __future__ import annotations

import datetime
from collections.abc import Callable
from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import Converted
from fanfold.library.dates import moments
from fanfold.library.dates.calendar import FIRST_DAY
from fanfold.library.dates.durations import DAY, SECOND, Duration, new_duration
from fanfold.library.dates.moments import Date, DateTime, Time, Zone, ZonedDateTime


def _of_date(date: datetime.date) -> Date:
    return Date(np.int32(date.toordinal() - 1 + FIRST_DAY))


def _of_time(time: datetime.time) -> Any:
    if time.tzinfo is not None:
        return time
    return Time(np.int64(((time.hour * 60 + time.minute) * 60 + time.second) * SECOND + time.microsecond))


def _of_datetime(moment: datetime.datetime) -> Any:
    if getattr(moment, "nanosecond", 0):  # from pandas, whose NaT has NaN here
        return moment
    wall_clock = np.int64(_of_date(moment).ticks) * DAY + _of_time(moment.time()).ticks
    if (shift := moment.utcoffset()) is None:
        return DateTime(wall_clock)
    offset = _of_timedelta(shift).ticks
    return ZonedDateTime(wall_clock - offset, offset)


def _of_timedelta(duration: datetime.timedelta) -> Any:
    ticks = duration.days * DAY + duration.seconds * SECOND + duration.microseconds
    is_exact = abs(ticks) < 1 << 63 and not getattr(duration, "nanoseconds", 0)
    return Duration(np.int64(ticks)) if is_exact else duration


def _of_timezone(zone: datetime.timezone) -> Zone:
    return Zone(_of_timedelta(zone.utcoffset(None)).ticks)


def _of_numpy(value: Any) -> Any:
    is_duration = isinstance(value, np.timedelta64)
    if np.datetime_data(value.dtype)[0] in (("Y", "M") if is_duration else ("Y", "M", "W", "D")):
        return _of_date(value.item()) if isinstance(value.item(), datetime.date) else value
    rounded = value.astype("timedelta64[us]" if is_duration else "datetime64[us]")
    if rounded != value:  # or it is NaT
        return value
    return (Duration if is_duration else DateTime)(rounded.astype(np.int64))


_CONVERTERS: dict[type, Callable[[Any], Any]] = {
    datetime.datetime: _of_datetime,  # before its base class
    datetime.date: _of_date,
    datetime.time: _of_time,
    datetime.timedelta: _of_timedelta,
    np.datetime64: _of_numpy,
    np.timedelta64: _of_numpy,
}
CLASSES = tuple(_CONVERTERS)


def stand_in_for(value: Any) -> Any:
    return next(convert(value) for cls, convert in _CONVERTERS.items() if isinstance(value, cls))


OVERLOADS: dict[Any, Callable[..., Any]] = {
    **{Converted(cls): convert for cls, convert in _CONVERTERS.items()},
    Converted(datetime.timezone): _of_timezone,
    datetime.date: moments.new_date,
    datetime.date.fromordinal: moments.date_from_ordinal,
    datetime.time: moments.new_time,
    datetime.datetime: moments.new_datetime,
    datetime.timedelta: new_duration,
    datetime.timezone: moments.new_zone,
}
