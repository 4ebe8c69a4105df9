"""Tuples to and from the bytes that files and servers hold."""

from __future__ import annotations

import dataclasses
import datetime
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from fanfold.errors import ArgumentError
from fanfold.stream.failures import Failure
from fanfold.stream.messages import DeadLetter, Offsets, as_array
from fanfold.stream.protocol import Chunk

Parse: TypeAlias = Callable[[Any], Any]

_JSON = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def checked_function(function: Any, name: str) -> Parse:
    if not callable(function):
        raise ArgumentError(f"{name}= is a function of one item, not {function!r}.")
    checked: Parse = function
    return checked


def parsed_chunk(items: Sequence[Any], parse: Parse, lane: str, offsets: Offsets, handle: Any) -> Chunk:
    """Items that cannot be parsed become its rejects."""
    values, good, rejects = [], [], []
    for place, item in enumerate(items):
        try:
            values.append(parse(item))
            good.append(place)
        except Exception as error:
            rejects.append((item, int(offsets[place]), error))
    return Chunk(values, lane, as_array(offsets)[good] if rejects else offsets, handle, rejects)


def formatted(values: Sequence[Any], format: Parse) -> tuple[list[Any], list[Failure]]:
    """Those that can be formatted, and the places and errors of the others."""
    items: list[Any] = []
    failures: list[Failure] = []
    for place, value in enumerate(values):
        try:
            items.append(format(value))
        except Exception as error:
            failures.append((place, error))
    return items, failures


def as_bytes(format: Parse) -> Parse:
    def convert(value: Any) -> bytes:
        item = format(value)
        if not isinstance(item, bytes | str):
            raise TypeError(f"format= must give bytes or str, not {type(item).__name__}")
        return item if isinstance(item, bytes) else item.encode()

    return convert


def to_json(value: Any) -> bytes:
    return _JSON.encode(plain(value)).encode(errors="backslashreplace")


def plain(value: Any) -> Any:
    """In JSON's types. NamedTuples and dataclasses are objects, and NaN and the infinities are null."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return float(value) if math.isfinite(value) else None
        case DeadLetter():
            return {**value._asdict(), "value": _plain_or_repr(value.value)}
        case tuple() if hasattr(value, "_fields"):
            return dict(zip(value._fields, map(plain, value), strict=True))
        case list() | tuple():
            return list(map(plain, value))
        case np.void() if value.dtype.names:
            return {name: plain(value[name]) for name in value.dtype.names}
        case np.generic() if value.dtype.char in "Mg":  # a date, or a float that Python has no type for
            return str(value)
        case np.ndarray() | np.generic():
            is_plain = value.dtype.kind in "biu" or (value.dtype.kind == "f" and np.isfinite(value).all())
            return (
                value.tolist()
                if is_plain
                else plain([*value] if isinstance(value, np.ndarray) and value.ndim else value.item())
            )
        case bytes():
            return value.decode(errors="backslashreplace")
        case Mapping():
            return {_name(key): plain(item) for key, item in value.items()}
        case datetime.date() | datetime.time():
            return value.isoformat()
        case _ if dataclasses.is_dataclass(value):
            return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON. Convert it in a bolt")


def _name(key: Any) -> str:
    key = plain(key)
    return key if isinstance(key, str) else _JSON.encode(key)


def _plain_or_repr(value: Any) -> Any:
    try:
        return plain(value)
    except (TypeError, RecursionError):
        return repr(value)
