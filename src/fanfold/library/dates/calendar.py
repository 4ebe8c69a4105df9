"""Between the Gregorian calendar and days since 1970, with no table and no branch.

Years are counted from March, so that a leap day is the last of its year.
"""

from __future__ import annotations

from typing import Any

import numpy as np

FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # of the years 1 and 9999
_MARCH_OF_YEAR_ZERO = -719_468
_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS = 146_097, 1_461
_DAYS_IN_5_MONTHS = 153  # from March, and again from August


def year_month_day(days: Any) -> tuple[int, int, int]:
    quarter_days = np.uint32(np.int32(days) - _MARCH_OF_YEAR_ZERO) * 4 + 3
    century = quarter_days // _DAYS_IN_400_YEARS
    in_century = quarter_days % _DAYS_IN_400_YEARS | 3
    in_year = in_century % _DAYS_IN_4_YEARS // 4
    months = (in_year * 5 + 2) // _DAYS_IN_5_MONTHS
    day = in_year - (months * _DAYS_IN_5_MONTHS + 2) // 5 + 1
    wraps = np.uint32(months >= 10)
    return int(century * 100 + in_century // _DAYS_IN_4_YEARS + wraps), int(months + 3 - wraps * 12), int(day)


def days_of(year: int, month: int, day: int) -> Any:
    if not 1 <= year <= 9999:
        raise ValueError(f"year {year} is out of range")
    if not 1 <= month <= 12:
        raise ValueError("month must be in 1..12")
    if not 1 <= day <= _days_in_month(year, month):
        raise ValueError("day is out of range for month")
    years = year - int(month <= 2)
    in_year = ((month + 9) % 12 * _DAYS_IN_5_MONTHS + 2) // 5 + day - 1
    return np.int32(years * 365 + years // 4 - years // 100 + years // 400 + in_year + _MARCH_OF_YEAR_ZERO)


def _days_in_month(year: int, month: int) -> int:
    is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    return 28 + int(is_leap) if month == 2 else 30 + (month + month // 8) % 2
