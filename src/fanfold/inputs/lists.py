"""Lists, packed into arrays whose records are what plain Python would hand the mapper."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.intrinsics import at
from fanfold.errors import ArgumentError, InputError
from fanfold.inputs.arrays import array_source
from fanfold.inputs.missing import refuse_masked
from fanfold.inputs.source import UNKNOWN, Source
from fanfold.structs import dataclass

MAX_DEPTH = 16
_WAY_OUT = 'or run with on="python".'


@dataclass(frozen=True, eq=False)
class Numbers:
    """Python bools, ints or floats."""

    array: NDArray[Any]

    @property
    def types(self) -> tuple[str, ...]:
        return (type(self.array[0].item()).__name__ if len(self.array) else UNKNOWN,)

    @property
    def length(self) -> int:
        return len(self.array)

    def record(self, position: int) -> tuple[Any, ...]:
        return (at(self.array, position).item(),)


@dataclass(frozen=True, eq=False)
class Tuples:
    """Tuples or NamedTuples, held as one source for each field."""

    fields: tuple[Source, ...]
    cls: type
    length: int

    @property
    def types(self) -> tuple[str, ...]:
        return (f"{self.cls.__name__}[{', '.join(field.types[0] for field in self.fields)}]",)

    def record(self, position: int) -> tuple[Any, ...]:
        values: tuple[Any, ...] = ()
        for field in self.fields:
            values = values + field.record(position)
        if self.cls is tuple:
            return (values,)
        return (tuple.__new__(self.cls, values),)


def list_source(items: Sequence[Any]) -> Source:
    kinds = set(map(type, items))
    if kinds <= {bool, int, float}:
        return Numbers(_pack(items, kinds))
    for cls in (bytes, str):
        if all(issubclass(kind, cls) for kind in kinds):
            from fanfold.inputs.texts import text_source  # loads the text library

            return text_source(items, cls)
    _refuse_deep(items)
    if all(issubclass(kind, tuple) for kind in kinds):
        return _tuples(items, kinds)
    return array_source(_pack(items, _leaf_kinds(items, kinds)), compiled=True)


def _refuse_deep(item: Any) -> None:
    for _ in range(MAX_DEPTH + 1):
        if not (isinstance(item, list | tuple) and item):
            return
        item = item[0]
    raise InputError(f"a list is nested more than {MAX_DEPTH} deep, or holds itself. Flatten it, {_WAY_OUT}")


def _tuples(items: Sequence[tuple[Any, ...]], kinds: set[type]) -> Tuples:
    if len(set(map(len, items))) > 1:
        raise InputError(f"the tuples in a list have unequal lengths. Pad them, {_WAY_OUT}")
    cls = kinds.pop()
    if kinds or not hasattr(cls, "_fields"):
        cls = tuple
    return Tuples(tuple(map(list_source, zip(*items, strict=True))), cls, len(items))


def _leaf_kinds(items: Sequence[Any], kinds: set[type]) -> set[type]:
    """The types of the numbers and arrays at the bottom of nested lists."""
    leaves = {kind for kind in kinds if not issubclass(kind, list | tuple | range)}
    for kind in leaves:
        if not issubclass(kind, int | float | np.generic | np.ndarray):
            raise ArgumentError(
                f"a list holds {'None' if kind is type(None) else 'a ' + kind.__name__}, but a compiled job "
                f"reads lists of one kind: numbers, bytes, str, tuples or rows. Convert them, {_WAY_OUT}"
            )
        if issubclass(kind, np.ndarray) and kind is not np.ndarray:
            for item in items:
                refuse_masked(item)
    if leaves == kinds:
        return leaves
    inner = [each for item in items if isinstance(item, list | tuple | range) for each in item]
    return leaves | _leaf_kinds(inner, set(map(type, inner)))


def _pack(items: Sequence[Any], kinds: set[type]) -> NDArray[Any]:
    # Left to itself, NumPy would turn integers past int64 into floats or objects.
    dtype: type | None = None
    if kinds <= {bool, int, float} and kinds != {bool}:
        dtype = np.float64 if float in kinds else np.int64
    try:
        return np.array(items, dtype)
    except OverflowError:
        raise InputError(
            f"a list holds an integer that does not fit in 64 bits. Convert it to a float, {_WAY_OUT}"
        ) from None
    except ValueError:
        raise InputError(f"the rows in a list have unequal shapes. Pad them, {_WAY_OUT}") from None
