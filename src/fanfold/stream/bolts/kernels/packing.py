"""A batch of tuples as a job's input: a column for each field, with an index of offsets where sizes vary.

A tuple is compiled with the types that a plain bolt would see in it, whichever others share its batch.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.intrinsics import at
from fanfold.errors import ArgumentError, Error, InputError
from fanfold.inputs.arrays import array_source
from fanfold.inputs.lists import Numbers, Tuples
from fanfold.inputs.reading import as_source
from fanfold.inputs.source import Source
from fanfold.inputs.texts import text_source
from fanfold.stream.values import PYTHONS_OWN, Columns, Values, as_list, select

MAX_DEPTH = 16
MAX_FIELDS = 1024
_NUMBERS: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64}


class Group(NamedTuple):
    """Tuples that one kernel can take, and their places in the batch. None stands for all of them."""

    places: NDArray[np.intp] | None
    source: Source | Error


class _Mixed(Exception):
    """The tuples differ in type."""


@dataclass(frozen=True, eq=False)
class Ragged:
    """Arrays of varying length, end to end."""

    data: NDArray[Any]
    offsets: NDArray[np.int64]

    @property
    def types(self) -> tuple[str, ...]:
        return (f"{self.data.dtype} array",)

    @property
    def length(self) -> int:
        return len(self.offsets) - 1

    def record(self, position: int) -> tuple[Any, ...]:
        return (self.data[at(self.offsets, position) : at(self.offsets, np.int64(position) + 1)],)


@dataclass(frozen=True, eq=False)
class Dicts:
    names: tuple[str, ...]
    fields: tuple[Source, ...]
    length: int

    @property
    def types(self) -> tuple[str, ...]:
        fields = [f"{name}: {each.types[0]}" for name, each in zip(self.names, self.fields, strict=True)]
        return (f"dict[{', '.join(fields)}]",)

    def record(self, position: int) -> tuple[Any, ...]:
        return (
            {name: field.record(position)[0] for name, field in zip(self.names, self.fields, strict=True)},
        )


@dataclass(frozen=True, eq=False)
class Nones:
    length: int
    types = ("None",)

    def record(self, position: int) -> tuple[Any, ...]:
        return (None,)


def groups_of(values: Values, *, ragged: bool) -> Iterator[Group]:
    """Unless arrays may be `ragged`, those of each length are a group."""
    try:
        yield Group(None, _packed(values, ragged, MAX_DEPTH))
        return
    except (_Mixed, Error):
        items = as_list(values)
    forms: dict[object, list[int]] = {}
    for place, item in enumerate(items):
        forms.setdefault(_form(item, ragged, MAX_DEPTH), []).append(place)
    for members in forms.values():
        yield from _alike(items, np.array(members), ragged)


def _alike(items: list[Any], places: NDArray[np.intp], ragged: bool) -> Iterator[Group]:
    """Halving finds those that cannot be packed for their values, such as an integer past 64 bits."""
    try:
        source = _packed(select(items, places), ragged, MAX_DEPTH)
    except (_Mixed, Error) as error:
        if len(places) == 1:
            yield Group(places, error if isinstance(error, Error) else ArgumentError("a list mixes types"))
        else:
            for half in np.array_split(places, 2):
                yield from _alike(items, half, ragged)
    else:
        yield Group(places, source)


def _packed(values: Values, ragged: bool, depth: int) -> Source:
    if not depth:
        raise InputError(f"a tuple is nested more than {MAX_DEPTH} deep.")
    if isinstance(values, Columns):
        return Tuples(
            tuple([_packed(each, ragged, depth - 1) for each in values.fields]), values.cls, len(values)
        )
    if isinstance(values, np.ndarray):
        if values.dtype.kind == "O":
            return _packed(list(values), ragged, depth)
        if values.ndim == 1 and values.dtype in PYTHONS_OWN:
            return Numbers(np.ascontiguousarray(values))
        return as_source(np.ascontiguousarray(values), compiled=True)
    kind = _the_one(set(map(type, values)))
    if kind in _NUMBERS:
        try:
            return Numbers(np.fromiter(values, _NUMBERS[kind], len(values)))
        except OverflowError:
            raise InputError("an integer does not fit in 64 bits.") from None
    if issubclass(kind, bytes | str):
        return text_source(values, bytes if issubclass(kind, bytes) else str)
    if issubclass(kind, tuple):
        fields = _fields(values, range(_the_one(set(map(len, values)))), ragged, depth)
        return Tuples(fields, kind if hasattr(kind, "_fields") else tuple, len(values))
    if kind is dict:
        names = _the_one(set(map(tuple, values)))
        if not all(isinstance(name, str) for name in names):
            raise ArgumentError("a kernel takes a dict only if its keys are strings. Make it a tuple.")
        return Dicts(names, _fields(values, names, ragged, depth), len(values))
    if kind is np.ndarray or kind is list:
        return _arrays(values if kind is np.ndarray else list(map(_array, values)), ragged)
    if issubclass(kind, np.generic):
        _the_one({item.dtype for item in values})
        return array_source(np.array(values), compiled=True)
    if kind is type(None):
        return Nones(len(values))
    raise ArgumentError(
        f"a kernel cannot take a {kind.__name__}. Take what it needs from it in a plain bolt."
    )


def _fields(items: list[Any], keys: Sequence[Any], ragged: bool, depth: int) -> tuple[Source, ...]:
    if len(keys) > MAX_FIELDS:
        raise InputError(f"a tuple has more than {MAX_FIELDS:,} fields. Use an array.")
    return tuple([_packed(list(map(itemgetter(key), items)), ragged, depth - 1) for key in keys])


def _array(items: list[Any]) -> NDArray[Any]:
    try:
        array = np.array(items)
    except ValueError:
        raise ArgumentError("a kernel takes a list as an array, so its rows must have one length.") from None
    # NumPy would make floats of integers that are past int64.
    is_rounded = array.dtype.kind == "f" and np.abs(array).max(initial=0) >= 2.0**63
    if is_rounded and any(type(item) is int and item >> 63 > 0 for item in np.array(items, object).flat):
        raise ArgumentError("an integer does not fit in 64 bits.")
    if array.dtype.kind not in "bif":
        raise ArgumentError(
            "a kernel takes a list as an array, so it must hold only numbers. Make it a tuple."
        )
    return array


def _arrays(arrays: list[NDArray[Any]], ragged: bool) -> Source:
    _the_one({(array.dtype, array.ndim, array.shape[1:]) for array in arrays})
    if len(shapes := {array.shape for array in arrays}) == 1:
        return array_source(np.array(arrays), compiled=True)
    if not ragged:
        _the_one(shapes)
    offsets = np.fromiter(itertools.accumulate(map(len, arrays), initial=0), np.int64, len(arrays) + 1)
    return Ragged(np.concatenate(arrays), offsets)


def _the_one(kinds: set[Any]) -> Any:
    if len(kinds) > 1:
        raise _Mixed
    return kinds.pop()


def _form(item: Any, ragged: bool, depth: int) -> object:
    if isinstance(item, tuple | dict) and depth:
        names, fields = (tuple(item), item.values()) if isinstance(item, dict) else ((), item)
        return type(item), names, *[_form(field, ragged, depth - 1) for field in fields]
    if isinstance(item, list):
        try:
            return list, _form(_array(item), ragged, depth)
        except ArgumentError:
            return list
    if isinstance(item, np.ndarray | np.generic):
        return type(item), item.dtype, item.ndim, item.shape[ragged:]
    return type(item)
