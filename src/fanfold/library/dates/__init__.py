"""The `datetime` module's classes in the kernel language, as counts of days and microseconds."""

from fanfold.library.dates.conversion import OVERLOADS
from fanfold.library.dates.durations import Duration
from fanfold.library.dates.moments import Date, DateTime, Time, ZonedDateTime

__all__ = ["OVERLOADS", "Date", "DateTime", "Duration", "Time", "ZonedDateTime"]
