"""The `datetime` module's classes in the kernel language, as counts of days and microseconds."""

from fanfold.library.dates.conversion import CLASSES, OVERLOADS, stand_in_for
from fanfold.library.dates.durations import Duration
from fanfold.library.dates.moments import Date, DateTime, Time, ZonedDateTime

__all__ = ["CLASSES", "OVERLOADS", "Date", "DateTime", "Duration", "Time", "ZonedDateTime", "stand_in_for"]
