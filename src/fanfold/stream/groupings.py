"""Which of a bolt's tasks gets each tuple."""

from __future__ import annotations

import datetime
import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fanfold.stream.failures import Failure
from fanfold.stream.values import Columns, Values, as_list

Field: TypeAlias = int | str | Callable[[Any], Any]

_MIXER = 0x9E3779B97F4A7C15
_WORD = (1 << 64) - 1
_EPOCH = datetime.datetime(1970, 1, 1)
_DAY_MICROSECONDS = 86_400 * 10**6


def field_of(value: Any, field: Field) -> Any:
    """A position, a key or an attribute of the tuple, or a function of it."""
    if callable(field):
        return field(value)
    if isinstance(field, str) and not isinstance(value, dict | np.void):
        return getattr(value, field)
    return value[field]


def column_of(values: Values, field: Field) -> Values | None:
    """A field of every tuple, if it is held as a column already."""
    if isinstance(values, Columns):
        names = getattr(values.cls, "_fields", ())
        place = names.index(field) if field in names else field
        return values.fields[place] if isinstance(place, int) and abs(place) < len(values.fields) else None
    if isinstance(values, np.ndarray) and isinstance(field, str) and field in (values.dtype.names or ()):
        return values[field]
    return None


def tasks_by_fields(
    values: Values, fields: Sequence[Field], tasks: int
) -> tuple[NDArray[np.int64], list[Failure]]:
    """Each tuple's task, or -1 for those that have no such fields; and their errors.

    Stored state depends on this, so it is the same in every process and every release.
    """
    digests = np.zeros(len(values), np.uint64)
    failures: dict[int, BaseException] = {}
    for field in fields:
        column = column_of(values, field)
        if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "biu":
            latest = column.astype(np.uint64)
        else:
            latest = np.array(_digests(as_list(values), field, failures), np.uint64)
        digests = (digests ^ latest) * np.uint64(_MIXER)
    places = ((digests >> np.uint64(32)) % np.uint64(tasks)).astype(np.int64)
    places[list(failures)] = -1
    return places, list(failures.items())


def _digests(values: list[Any], field: Field, failures: dict[int, BaseException]) -> list[int]:
    digests = []
    for value in values:
        try:
            digests.append(_digest(field_of(value, field)))
        except Exception as error:
            error.add_note(f"while grouping by the field {field!r}")
            failures[len(digests)] = error
            digests.append(0)
    return digests


def _digest(key: Any) -> int:
    """Equal for equal keys. Python's own hash of text differs from one process to the next."""
    match key:
        case str():
            return zlib.crc32(key.encode(errors="surrogatepass"))
        case int() | np.integer() | np.bool_():
            return int(key) & _WORD
        case bytes():
            return zlib.crc32(key)
        case float() | np.floating():
            return int(key) & _WORD if float(key).is_integer() else zlib.crc32(float(key).hex().encode())
        case None:
            return 0
        case tuple():
            digest = 0
            for item in key:
                digest = (digest ^ _digest(item)) * _MIXER & _WORD
            return digest
        case datetime.datetime():
            since = key - (_EPOCH if key.utcoffset() is None else _EPOCH.replace(tzinfo=datetime.UTC))
            return _moment(since // datetime.timedelta(microseconds=1))
        case np.datetime64():
            return _moment(int(key.astype("datetime64[us]").astype(np.int64)))
        case datetime.date():
            return key.toordinal()
    raise TypeError(
        f"tuples are grouped by numbers, text, dates or tuples of them, not by {type(key).__name__}"
    )


def _moment(microseconds: int) -> int:
    """Midnight has its date's digest, since a datetime64 can equal both."""
    days, rest = divmod(microseconds, _DAY_MICROSECONDS)
    return (_EPOCH.toordinal() + days + rest * _MIXER) & _WORD
