"""A closed window's value for each key: an ordinary job over its values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fanfold import reducers
from fanfold.devices.selection import On
from fanfold.errors import CompileError, DeviceError
from fanfold.job import Job
from fanfold.reducers import NoValueError, Reducer
from fanfold.stream.bolts.windows.rows import Rows, places_by_key
from fanfold.stream.failures import Failure, culprits, survivors
from fanfold.stream.values import Values, as_list, select

# Their values do not depend on order or on record numbers, so one keyed job can do for all the keys.
_ORDER_FREE = (reducers.sum, reducers.count, reducers.mean, reducers.stats, reducers.min, reducers.max)
_MANY_KEYS = 16


class Reduction:
    def __init__(self, reducer: Reducer, on: On) -> None:
        self._job, self._on = Job(_itself, reducer), on
        is_order_free = any(reducer is each for each in _ORDER_FREE)
        self._keyed_job = Job(_numbered, reducers.by_key(reducer)) if is_order_free else None
        self._counts = reducer is reducers.count
        self._has_worked = False
        self._refusal: CompileError | None = None

    def check(self, held: Callable[[], list[Rows]]) -> None:
        """If it has refused every value so far and those still held too, it is the reducer that is wrong."""
        if self._refusal is not None and not self._has_worked:
            for rows in held():
                if rows.size and self._salvaged(rows.values, []):
                    return
            raise self._refusal

    def values(self, rows: Rows, failures: list[Failure]) -> Iterator[tuple[Any, Any]]:
        """Each key and its value. Rows that the reducer cannot take are left out, and added to `failures`."""
        groups = {None: range(rows.size)} if rows.keys is None else places_by_key(rows.keys)
        if self._keyed_job is not None and len(groups) >= _MANY_KEYS and _are_of_one_type(rows.values):
            numbers = np.empty(rows.size, np.int64)
            numbers[np.concatenate(list(groups.values()))] = np.repeat(
                np.arange(len(groups)), list(map(len, groups.values()))
            )
            yield from zip(groups, self._keyed_job(numbers, rows.values, on=self._on).values(), strict=True)
            self._has_worked = True
            return
        for key, places in groups.items():
            values = rows.values if rows.keys is None else select(rows.values, np.array(places))
            bad: list[Failure] = []
            yield from ((key, value) for value in self._salvaged(values, bad))
            failures += [(places[place], error) for place, error in bad]

    def _salvaged(self, values: Values, failures: list[Failure]) -> list[Any]:
        """The value, or nothing if no row is left for one."""
        value, error = self._attempt(values)
        if error is not None:
            failures += culprits(values, error, lambda some: self._attempt(some)[1])
            if len(failures) == len(values) and isinstance(error, CompileError):
                self._refusal = self._refusal or error
            others = survivors(len(values), failures)
            value, error = self._attempt(select(values, others)) if len(others) else ([], None)
            if error is not None:  # none is wrong by itself
                failures += [(place, error) for place in others.tolist()]
        self._has_worked |= bool(value)
        return value

    def _attempt(self, values: Values) -> tuple[list[Any], Exception | None]:
        if self._counts and not _are_of_one_type(values):  # so that it takes any tuple, such as a dict
            values = np.zeros(sum([value is not None for value in as_list(values)]), np.int64)
        try:
            return [self._job(_as_input(values), on=self._on, progress=False)], None
        except NoValueError:
            return [], None
        except (DeviceError, MemoryError, ImportError):
            raise
        except Exception as error:
            return [], error


def _itself(value: Any) -> Any:
    return value


def _numbered(number: Any, value: Any) -> Any:
    return number, value


def _as_input(values: Values) -> Any:
    return values if isinstance(values, np.ndarray) else as_list(values)


def _are_of_one_type(values: Values) -> bool:
    if isinstance(values, np.ndarray):
        return values.ndim == 1 and values.dtype.kind in "iuf"
    if not isinstance(values, list):
        return False
    kinds = set(map(type, values))
    return kinds == {float} or (kinds == {int} and max(map(abs, values)) < 1 << 63)
