"""`stream.window`."""

from __future__ import annotations

import datetime
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from fanfold.devices.selection import On
from fanfold.errors import ArgumentError, InputError
from fanfold.reducers import Reducer, as_reducer
from fanfold.stream.bolts.windows.by_count import ByCount
from fanfold.stream.bolts.windows.by_time import ByTime
from fanfold.stream.bolts.windows.extraction import EPOCH, LATEST, Fields
from fanfold.stream.bolts.windows.processor import Windowing
from fanfold.stream.bolts.windows.reduction import Reduction
from fanfold.stream.groupings import Field
from fanfold.stream.protocol import Bolt, Collector, Context, Processor

Duration = float | datetime.timedelta

MOST_OVERLAP = 100_000

_FIRST_DATE = datetime.datetime.min.replace(tzinfo=datetime.UTC)
_LAST_DATE = datetime.datetime.max.replace(tzinfo=datetime.UTC)
_FIRST_SECOND, _LAST_SECOND = (_FIRST_DATE - EPOCH).total_seconds(), (_LAST_DATE - EPOCH).total_seconds()


def window(
    reducer: Any,
    length: Duration,
    *,
    slide: Duration | None = None,
    value: Field | None = None,
    key: Field | None = None,
    time: Field | None = None,
    grace: Duration = 0,
    idle: Duration = 60,
    on: On = None,
) -> Bolt:
    """A bolt that reduces each window of its tuples, and emits a `Window` for each key in it.

    Args:
        reducer: Any of fanfold's.
        length: With `time`, in its unit or as a timedelta. Without, a number of tuples.
        slide: From one window's start to the next's. By default the length, so that windows tumble.
        value: What is reduced: a position, key, attribute or function of the tuple. By default the tuple.
        key: Likewise. Each key has its own windows.
        time: Likewise: the event time, as a number, a datetime or ISO 8601 text.
        grace: A window stays open until a time this far past its end is seen.
        idle: After so many seconds with no tuple, a source no longer holds windows open for the others.
        on: The device that reduces.
    """
    for name, field in ("value", value), ("key", key), ("time", time):
        if not (field is None or callable(field) or isinstance(field, int | str)):
            raise ArgumentError(f"{name}= is a position, a name or a function of a tuple, not {field!r}.")
    size, step = _exact(length, "length"), _exact(length if slide is None else slide, "slide")
    if not size or not step:
        raise InputError("a window's length and slide must be more than 0.")
    if size > step * MOST_OVERLAP:
        raise InputError(f"a window's length can be at most {MOST_OVERLAP:,} times its slide.")
    if time is None and (
        grace or not all(isinstance(each, numbers.Integral) for each in (length, slide or 1))
    ):
        raise ArgumentError("without time=, a window's length and slide count tuples, and it has no grace.")
    in_dates = isinstance(length, datetime.timedelta)
    timing = _exact(grace, "grace"), float(_exact(idle, "idle")), in_dates
    fields = Fields(value, key, time, *_range_of_times(size, step, in_dates))
    return _Windowed(as_reducer(reducer), fields, size, step, *timing, on)


def _range_of_times(length: Fraction, slide: Fraction, in_dates: bool) -> tuple[float, float]:
    """Bounds that are not whole are floats, which far from 0 cannot tell one window from the next."""
    is_whole = length.denominator == slide.denominator == 1
    reach = LATEST if is_whole else min(float(min(length, slide)) * 2.0**52, LATEST)
    return (max(-reach, _FIRST_SECOND - 1), min(reach, _LAST_SECOND + 1)) if in_dates else (-reach, reach)


@dataclass(frozen=True)
class _Windowed(Bolt):
    reducer: Reducer
    fields: Fields
    length: Fraction
    slide: Fraction
    grace: Fraction
    idle: float
    in_dates: bool
    on: On

    stateful = True

    def check(self, name: str, groupings: Sequence[str], tasks: int) -> None:
        if tasks > 1 and (self.fields.key is None or set(groupings) != {"fields"}):
            raise InputError(
                f"the {tasks} tasks of {name!r} would each see a part of a window. Give it a key=, and "
                "group its input by that key with .fields(...), or leave out parallelism=."
            )

    def open(self, context: Context, collector: Collector) -> Processor:
        windows: ByCount | ByTime = ByTime(self.length, self.slide, self.grace)
        if self.fields.time is None:
            windows = ByCount(int(self.length), int(self.slide))
        definition = {
            "kind": "window by count" if self.fields.time is None else "window by time",
            "length": str(self.length),
            "slide": str(self.slide),
            "keyed": self.fields.key is not None,
        }
        reduction = Reduction(self.reducer, self.on)
        return Windowing(
            context, collector, definition, self.fields, windows, reduction, self._bound, self.idle
        )

    def _bound(self, time: float) -> Any:
        if not self.in_dates:
            return time
        if time >= _LAST_SECOND:
            return _LAST_DATE
        return EPOCH + datetime.timedelta(seconds=max(time, _FIRST_SECOND))


def _exact(duration: Any, name: str) -> Fraction:
    """A float is taken as the decimal that it was written as."""
    if isinstance(duration, datetime.timedelta):
        duration = Fraction(duration // datetime.timedelta(microseconds=1), 10**6)
    if isinstance(duration, bool | np.timedelta64) or not isinstance(duration, numbers.Real):
        raise ArgumentError(f"a window's {name} is a number or a timedelta, not {duration!r}.")
    if not 0 <= float(duration) < math.inf:
        raise InputError(f"a window's {name} cannot be {duration}.")
    return Fraction(str(duration))
