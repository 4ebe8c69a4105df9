"""Taking a window's value, key and time from each tuple."""

from __future__ import annotations

import datetime
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fanfold.stream.failures import Failure
from fanfold.stream.groupings import Field, column_of, field_of
from fanfold.stream.values import Values, as_list, select

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
LATEST = 1 << 62


class Fields(NamedTuple):
    value: Field | None
    key: Field | None
    time: Field | None
    earliest: float  # a time must be after this
    latest: float  # and before this


class Extracted(NamedTuple):
    values: Values
    keys: Values | None
    times: NDArray[Any] | None


def extract(tuples: Values, fields: Fields) -> tuple[Extracted, list[Failure]]:
    """The columns of the tuples that have all the fields, and the places and errors of the others."""
    failures: dict[int, BaseException] = {}
    values = tuples if fields.value is None else _column(tuples, "value", fields.value, None, failures)
    keys = None if fields.key is None else _column(tuples, "key", fields.key, _key, failures)
    times = None if fields.time is None else _times(tuples, fields.time, fields, failures)
    columns = [values, keys, times]
    if failures:
        good = np.setdiff1d(np.arange(len(tuples)), list(failures))
        columns = [None if column is None else select(column, good) for column in columns]
    if columns[2] is not None:
        times = np.asarray(columns[2])
        columns[2] = times.astype(np.float64 if times.dtype.kind == "f" else np.int64, copy=False)
    return Extracted._make(columns), list(failures.items())


def _times(tuples: Values, field: Field, fields: Fields, failures: dict[int, BaseException]) -> Values:
    seconds = functools.partial(_seconds, earliest=fields.earliest, latest=fields.latest)
    return _column(tuples, "time", field, seconds, failures, fields.earliest, fields.latest)


def _column(
    tuples: Values,
    role: str,
    field: Field,
    convert: Callable[[Any], Any] | None,
    failures: dict[int, BaseException],
    low: float = -LATEST,
    high: float = LATEST,
) -> Values:
    column = column_of(tuples, field)
    if column is not None and (convert is None or _are_plain_numbers(column, low, high)):
        return column
    items: list[Any] = []
    for each in as_list(tuples):
        try:
            item = field_of(each, field)
            items.append(item if convert is None else convert(item))
        except Exception as error:
            error.add_note(f"while reading the window's {role}")
            failures.setdefault(len(items), error)
            items.append(None)
    return items


def _are_plain_numbers(column: Values, low: float, high: float) -> bool:
    if not isinstance(column, np.ndarray) or column.ndim != 1 or column.dtype.kind not in "iuf":
        return False
    return bool(low < column.min().item() and column.max().item() < high)


def _key(key: Any) -> Any:
    hash(key)
    if _has_nan(key):
        raise ValueError("NaN cannot be a key")
    return key.item() if isinstance(key, np.number | np.bool_) else key


def _has_nan(key: Any) -> bool:
    return any(map(_has_nan, key)) if isinstance(key, tuple) else bool(key != key)


def _seconds(time: Any, earliest: float, latest: float) -> int | float:
    """A number is taken as it is. A moment with no time zone is in UTC."""
    if isinstance(time, np.datetime64):
        time = time.astype("datetime64[us]").item()
    elif isinstance(time, np.number):
        time = time.item()
    elif isinstance(time, str):
        time = datetime.datetime.fromisoformat(time)
    if isinstance(time, datetime.date):
        if not isinstance(time, datetime.datetime):
            time = datetime.datetime.combine(time, datetime.time())
        time = ((time if time.tzinfo else time.replace(tzinfo=datetime.UTC)) - EPOCH).total_seconds()
    if isinstance(time, bool) or not isinstance(time, int | float):
        raise TypeError(f"a time is a number, a datetime or ISO 8601 text, not {type(time).__name__}")
    if not earliest < time < latest:
        raise ValueError(f"{time} cannot be a time: this window takes {earliest:.4g} to {latest:.4g}")
    return time
