"""The stand-in for `timedelta`."""

from __future__ import annotations

import datetime
import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fanfold.errors import CompileError
from fanfold.library.dates.ordering import Counted
from fanfold.structs import dataclass

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3_600 * SECOND, 86_400 * SECOND


@dataclass(frozen=True, eq=False)
class Duration(Counted):
    """Its ticks are microseconds, in an np.int64."""

    stands_for: ClassVar[type] = datetime.timedelta
    described: ClassVar[str] = "a timedelta"

    @classmethod
    def restored(cls, ticks: NDArray[Any]) -> NDArray[Any]:
        return ticks.astype("timedelta64[us]")

    @property
    def days(self) -> int:
        return int(self.ticks // DAY)

    @property
    def seconds(self) -> int:
        return int(self.ticks % DAY // SECOND)

    @property
    def microseconds(self) -> int:
        return int(self.ticks % SECOND)

    def total_seconds(self) -> float:
        return int(self.ticks) / SECOND

    def __bool__(self) -> bool:
        return bool(self.ticks != 0)

    def __pos__(self) -> Duration:
        return self

    def __neg__(self) -> Duration:
        return _of(-int(self.ticks))

    def __abs__(self) -> Duration:
        return _of(abs(int(self.ticks)))

    def __add__(self, other: Any) -> Any:
        if isinstance(other, datetime.date):
            moment: Any = other
            return moment + self
        return _of(int(self.ticks) + int(self.comparable(other)))

    def __sub__(self, other: Any) -> Duration:
        return _of(int(self.ticks) - int(self.comparable(other)))

    def __mul__(self, factor: Any) -> Duration:
        return _of(int(self.ticks) * whole(factor))

    def __rmul__(self, factor: Any) -> Duration:
        return self.__mul__(factor)

    def __floordiv__(self, divisor: Any) -> Any:
        if isinstance(divisor, Duration):
            return int(self.ticks) // int(divisor.ticks)
        return _of(int(self.ticks) // whole(divisor))

    def __mod__(self, divisor: Any) -> Duration:
        return _of(int(self.ticks) % int(self.comparable(divisor)))

    def __truediv__(self, divisor: Any) -> Any:
        if isinstance(divisor, Duration):
            if not divisor:
                raise ZeroDivisionError("division by zero")
            return int(self.ticks) / int(divisor.ticks)
        quotient, rest = divmod(int(self.ticks), whole(divisor))
        excess = abs(rest) - abs(whole(divisor) - rest)
        return _of(quotient + int(excess > 0 or (excess == 0 and quotient % 2 == 1)))


def _of(microseconds: int) -> Duration:
    return Duration(np.int64(microseconds))


def whole(number: Any) -> int:
    if not isinstance(number, (int, np.integer)):
        raise CompileError(f"a date or a timedelta needs an integer here, not {type(number).__name__}.")
    return int(number)


def new_duration(
    days: Any = 0,
    seconds: Any = 0,
    microseconds: Any = 0,
    milliseconds: Any = 0,
    minutes: Any = 0,
    hours: Any = 0,
    weeks: Any = 0,
) -> Duration:
    """Fractions of a microsecond are added up in the order that Python adds them, and rounded once."""
    total, fraction = 0, 0.0
    amounts = (microseconds, milliseconds, seconds, minutes, hours, days, weeks)
    units = (1, 1000, SECOND, MINUTE, HOUR, DAY, 7 * DAY)
    for place in range(7):
        amount, unit = amounts[place], units[place]
        if isinstance(amount, (float, np.floating)):
            part = (float(amount) - int(amount)) * unit
            total += int(amount) * unit + math.trunc(part)
            fraction += part - math.trunc(part)
        else:
            total += whole(amount) * unit
    if fraction == 0.0:
        return _of(total)
    rounded = round(fraction)
    if abs(rounded - fraction) == 0.5 and total % 2 == 1:
        rounded += 1 if rounded < fraction else -1
    return _of(total + rounded)
