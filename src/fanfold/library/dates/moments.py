"""The stand-ins for `date`, `time` and `datetime`."""

from __future__ import annotations

import datetime
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.intrinsics import StandIn
from fanfold.errors import CompileError
from fanfold.library.dates.calendar import FIRST_DAY, LAST_DAY, days_of, year_month_day
from fanfold.library.dates.durations import DAY, HOUR, MINUTE, SECOND, Duration, whole
from fanfold.library.dates.ordering import Counted
from fanfold.structs import dataclass


class _OnCalendar:
    @property
    def _day_number(self) -> Any:
        raise NotImplementedError

    @property
    def year(self) -> int:
        return year_month_day(self._day_number)[0]

    @property
    def month(self) -> int:
        return year_month_day(self._day_number)[1]

    @property
    def day(self) -> int:
        return year_month_day(self._day_number)[2]

    def toordinal(self) -> int:
        return int(self._day_number) - FIRST_DAY + 1

    def weekday(self) -> int:
        return int(np.uint32(self._day_number - FIRST_DAY) % 7)  # the first day was a Monday

    def isoweekday(self) -> int:
        return self.weekday() + 1


class _OnClock:
    @property
    def _since_midnight(self) -> Any:
        raise NotImplementedError

    @property
    def hour(self) -> int:
        return int(self._since_midnight // HOUR)

    @property
    def minute(self) -> int:
        return int(self._since_midnight // MINUTE % 60)

    @property
    def second(self) -> int:
        return int(self._since_midnight // SECOND % 60)

    @property
    def microsecond(self) -> int:
        return int(self._since_midnight % SECOND)


@dataclass(frozen=True, eq=False)
class Date(Counted, _OnCalendar):
    """Its ticks are days since 1970, in an np.int32."""

    stands_for: ClassVar[type] = datetime.date
    described: ClassVar[str] = "a date"

    @classmethod
    def restored(cls, ticks: NDArray[Any]) -> NDArray[Any]:
        return ticks.astype("datetime64[D]")

    @property
    def _day_number(self) -> Any:
        return self.ticks

    def replace(self, year: Any = None, month: Any = None, day: Any = None) -> Date:
        return new_date(_either(year, self.year), _either(month, self.month), _either(day, self.day))

    def __add__(self, duration: Any) -> Date:
        return _date_at(int(self.ticks) + _as_duration(duration).days)

    def __sub__(self, other: Any) -> Any:
        if isinstance(other, Duration):
            return _date_at(int(self.ticks) - other.days)
        return Duration((np.int64(self.ticks) - self.comparable(other)) * DAY)


@dataclass(frozen=True, eq=False)
class Time(Counted, _OnClock):
    """Its ticks are microseconds since midnight, in an np.int64."""

    stands_for: ClassVar[type] = datetime.time
    described: ClassVar[str] = "a time"

    @classmethod
    def restored(cls, ticks: NDArray[Any]) -> NDArray[Any]:
        return _objects([each.time() for each in DateTime.restored(ticks).ravel().tolist()], ticks)

    @property
    def _since_midnight(self) -> Any:
        return self.ticks


@dataclass(frozen=True, eq=False)
class _Moment(Counted, _OnCalendar, _OnClock):
    """Its ticks are microseconds since 1970, in an np.int64."""

    stands_for: ClassVar[type] = datetime.datetime

    @property
    def _wall_clock(self) -> Any:
        return self.ticks

    def _showing(self, wall_clock: Any) -> Any:
        return DateTime(wall_clock)

    @property
    def _day_number(self) -> Any:
        return np.int32(self._wall_clock // DAY)

    @property
    def _since_midnight(self) -> Any:
        return self._wall_clock % DAY

    def date(self) -> Date:
        return Date(self._day_number)

    def time(self) -> Time:
        return Time(self._since_midnight)

    def replace(
        self,
        year: Any = None,
        month: Any = None,
        day: Any = None,
        hour: Any = None,
        minute: Any = None,
        second: Any = None,
        microsecond: Any = None,
    ) -> Any:
        date = self.date()
        if not (year is None and month is None and day is None):
            date = date.replace(year, month, day)
        time = new_time(
            _either(hour, self.hour),
            _either(minute, self.minute),
            _either(second, self.second),
            _either(microsecond, self.microsecond),
        )
        return self._showing(np.int64(date.ticks) * DAY + time.ticks)

    def __add__(self, duration: Any) -> Any:
        wall_clock = int(self._wall_clock) + int(_as_duration(duration).ticks)
        _require_on_calendar(wall_clock)
        return self._showing(np.int64(wall_clock))

    def __sub__(self, other: Any) -> Any:
        if isinstance(other, Duration):
            return self + -other
        return Duration(self.ticks - self.comparable(other))


@dataclass(frozen=True, eq=False)
class DateTime(_Moment):
    described: ClassVar[str] = "a datetime with no time zone"

    @classmethod
    def restored(cls, ticks: NDArray[Any]) -> NDArray[Any]:
        return ticks.astype("datetime64[us]")

    def utcoffset(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class ZonedDateTime(_Moment):
    """Its ticks are in UTC, and its clock is `offset` microseconds ahead of that."""

    described: ClassVar[str] = "a datetime with a time zone"
    offset: Any

    @classmethod
    def restored(cls, ticks: NDArray[Any], offsets: NDArray[Any]) -> NDArray[Any]:
        shifts = Duration.restored(offsets).ravel().tolist()
        zones = {shift: datetime.timezone(shift) for shift in set(shifts)}
        clocks = DateTime.restored(ticks + offsets).ravel().tolist()
        pairs = zip(clocks, shifts, strict=True)
        return _objects([clock.replace(tzinfo=zones[shift]) for clock, shift in pairs], ticks)

    @property
    def _wall_clock(self) -> Any:
        return self.ticks + self.offset

    def _showing(self, wall_clock: Any) -> Any:
        return ZonedDateTime(wall_clock - self.offset, self.offset)

    def utcoffset(self) -> Duration:
        return Duration(self.offset)

    def timestamp(self) -> float:
        return int(self.ticks) / SECOND

    def astimezone(self, tz: Any) -> ZonedDateTime:
        _require_on_calendar(self.ticks + _offset_of(tz))
        return ZonedDateTime(self.ticks, _offset_of(tz))


@dataclass(frozen=True, eq=False)
class Zone(StandIn):
    stands_for: ClassVar[type] = datetime.timezone
    offset: Any

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, Zone) and bool(self.offset == other.offset)

    __hash__ = StandIn.__hash__


def _require_on_calendar(wall_clock: Any) -> None:
    if not FIRST_DAY * DAY <= wall_clock < (LAST_DAY + 1) * DAY:
        raise OverflowError("date value out of range")


def _objects(items: list[Any], like: NDArray[Any]) -> NDArray[Any]:
    return np.fromiter(items, object, len(items)).reshape(like.shape)


def _either(given: Any, kept: int) -> Any:
    return kept if given is None else given


def _as_duration(value: Any) -> Duration:
    if not isinstance(value, Duration):
        raise CompileError(f"only a timedelta can be added to a date, not {type(value).__name__}.")
    return value


def _offset_of(zone: Any) -> Any:
    if not isinstance(zone, Zone):
        raise CompileError(
            "a compiled mapper knows only fixed offsets, such as timezone.utc. "
            "Make a datetime in any other zone outside it, and pass that in params."
        )
    return zone.offset


def _date_at(days: int) -> Date:
    if not FIRST_DAY <= days <= LAST_DAY:
        raise OverflowError("date value out of range")
    return Date(np.int32(days))


def date_from_ordinal(ordinal: Any) -> Date:
    if not 1 <= whole(ordinal) <= LAST_DAY - FIRST_DAY + 1:
        raise ValueError(f"ordinal {ordinal} is out of range")
    return Date(np.int32(whole(ordinal) - 1 + FIRST_DAY))


def new_date(year: Any, month: Any, day: Any) -> Date:
    return Date(days_of(whole(year), whole(month), whole(day)))


def new_time(hour: Any = 0, minute: Any = 0, second: Any = 0, microsecond: Any = 0) -> Time:
    ticks = _part("hour", hour, 24) * HOUR + _part("minute", minute, 60) * MINUTE
    ticks += _part("second", second, 60) * SECOND + _part("microsecond", microsecond, SECOND)
    return Time(np.int64(ticks))


def _part(name: str, amount: Any, limit: int) -> int:
    if not 0 <= whole(amount) < limit:
        raise ValueError(f"{name} must be in 0..{limit - 1}")
    return whole(amount)


def new_datetime(
    year: Any,
    month: Any,
    day: Any,
    hour: Any = 0,
    minute: Any = 0,
    second: Any = 0,
    microsecond: Any = 0,
    tzinfo: Any = None,
) -> Any:
    midnight = np.int64(new_date(year, month, day).ticks) * DAY
    wall_clock = midnight + new_time(hour, minute, second, microsecond).ticks
    if tzinfo is None:
        return DateTime(wall_clock)
    return ZonedDateTime(wall_clock - _offset_of(tzinfo), _offset_of(tzinfo))


def new_zone(offset: Any) -> Zone:
    if not -DAY < _as_duration(offset).ticks < DAY:
        raise ValueError("offset must be a timedelta strictly between -24 and 24 hours")
    return Zone(offset.ticks)
