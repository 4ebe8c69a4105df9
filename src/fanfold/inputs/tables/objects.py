"""Rows as plain Python reads them, with the values and types that compiled code sees."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fanfold.errors import InputError
from fanfold.inputs.tables import buffers
from fanfold.inputs.tables.binding import unsupported
from fanfold.inputs.tables.names import place_of
from fanfold.inputs.tables.protocol import Array, Kind
from fanfold.library.dates import Date, DateTime, Duration, Time, ZonedDateTime


class Columns(dict[str | int, Sequence[Any]]):
    """By name or by place. Each is made when it is first asked for."""

    def __init__(self, names: tuple[str, ...], title: str, make: Callable[[int], Sequence[Any]]) -> None:
        self.names = names
        self._title = title
        self._make = make

    def __missing__(self, key: str | int) -> Sequence[Any]:
        if isinstance(key, str):
            self[key] = self[place_of(key, self.names, self._title)]
        elif not -len(self.names) <= operator.index(key) < len(self.names):
            raise IndexError(f"there is no column {key} in a row of {len(self.names)}")
        else:
            self[key] = self._make(int(key) % len(self.names))
        return self[key]


class Row:
    __slots__ = ("_columns", "_index")

    def __init__(self, columns: Columns, index: int) -> None:
        self._columns = columns
        self._index = index

    def __getitem__(self, key: str | int) -> Any:
        return self._columns[key][self._index]

    __getattr__ = __getitem__

    def __len__(self) -> int:
        return len(self._columns.names)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        pairs = zip(self._columns.names, self, strict=True)
        return f"Row({', '.join(f'{name}={value!r}' for name, value in pairs)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _row_of, (self._columns.names, tuple(self))


def _row_of(names: tuple[str, ...], values: tuple[Any, ...]) -> Row:
    return Row(Columns(names, "the row", lambda place: values[place : place + 1]), 0)


def objects_of(array: Array, kind: Kind, name: str) -> list[Any]:
    array = buffers.decoded(array)
    if buffers.is_text(array.type) or pa.types.is_dictionary(array.type) or array.type == pa.null():
        return list(array.to_pylist())
    valid = buffers.validity(array)
    if valid is not None and pa.types.is_temporal(array.type):  # what lies under a null may be no date
        known = iter(_values(array.drop_null(), kind, name))
        return [next(known) if is_valid else None for is_valid in valid.tolist()]
    values = _values(array, kind, name)
    if kind.nan_is_null:
        valid = ~np.isnan(buffers.numbers(array))
    for index in [] if valid is None else np.flatnonzero(~valid).tolist():
        values[index] = None
    return values


def _values(array: Array, kind: Kind, name: str) -> list[Any]:
    type = array.type
    if buffers.is_number(type):
        return list(buffers.numbers(array))
    if buffers.is_list(type):
        offsets, items = buffers.list_parts(array)
        if buffers.holds_numbers(type) and not kind.null_items:
            every: Any = buffers.numbers(items).view()
            every.flags.writeable = False
        else:
            every = objects_of(items, kind, name)
        return [every[start:stop] for start, stop in itertools.pairwise((offsets - offsets[0]).tolist())]
    match type:
        case pa.StructType():
            names = tuple(field.name for field in type)
            fields = Columns(
                names,
                f"the struct {name!r}",
                lambda place: objects_of(array.field(place), kind, f"{name}.{names[place]}"),
            )
            return [Row(fields, index) for index in range(len(array))]
        case pa.TimestampType() if type.tz:
            values = ZonedDateTime.restored(buffers.microseconds(array), buffers.zone_offsets(array))
        case pa.TimestampType():
            values = DateTime.restored(buffers.microseconds(array))
        case pa.DurationType():
            values = Duration.restored(buffers.microseconds(array))
        case pa.Time32Type() | pa.Time64Type():
            values = Time.restored(buffers.microseconds(array))
        case _ if pa.types.is_date(type):
            values = Date.restored(buffers.days(array))
        case _ if type == pa.bool_():
            values = buffers.numbers(array)
        case _:
            raise InputError(unsupported(name, type))
    objects: list[Any] = values.tolist()
    if values.dtype.kind == "M" and any(isinstance(each, int) for each in objects):
        raise InputError(f"the column {name!r} has a date outside the years 1 to 9999, which Python lacks.")
    return objects
