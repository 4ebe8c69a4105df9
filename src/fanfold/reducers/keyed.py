"""`by_key`, and its dense form: integer keys below a bound."""

from __future__ import annotations

import math
import operator
from typing import Any, Self, overload

import numpy as np

from fanfold.checks import positive_integer
from fanfold.compiler.emission import Slot
from fanfold.compiler.intrinsics import static
from fanfold.compiler.types import Layout, TupleLayout
from fanfold.errors import ArgumentError, CompileError, InputError
from fanfold.reducers.base import MAX_CELLS, Gathered, Reducer, Shape, Tally, keyed_slot
from fanfold.reducers.groups import Several, as_reducer
from fanfold.reducers.hashed import Hashed
from fanfold.reducers.hashed_tallies import NOT_A_PAIR
from fanfold.results.mapping import KeyedResult
from fanfold.results.typed import Value
from fanfold.structs import dataclass

_NOT_AN_INTEGER = (
    "a key of ff.by_key(..., keys=...) must be an integer: convert it with int(), or leave out keys="
)
_WRONG_AXES = "a key of ff.by_key must have one integer for each axis of keys="


@dataclass(frozen=True, repr=False)
class ByKey(Reducer):
    """A reducer for each key below a shape. Its results are arrays with that leading shape."""

    reducer: Reducer
    shape: Shape

    def step(self, slot: Slot, value: Any) -> bool:
        if not isinstance(value, (tuple, list)) or len(value) != 2:
            raise CompileError(NOT_A_PAIR)
        key, item = value
        indexes = key if isinstance(key, (tuple, list, np.ndarray)) else (key,)
        if static(len(indexes)) != len(self.shape):
            raise CompileError(_WRONG_AXES)
        for axis in range(len(self.shape)):
            size = static(self.shape[axis])
            slot = keyed_slot(slot, size, self._checked(indexes[axis], axis, size))
        self.reducer.step(slot, item)
        return False

    def _checked(self, index: Any, axis: int, size: int) -> Any:
        if isinstance(index, (bool, np.bool_)):
            index = np.int32(index)
        if not isinstance(index, (int, np.integer)):
            raise CompileError(_NOT_AN_INTEGER)
        if (index < 0) | (index >= size):
            if len(self.shape) == 1:
                raise IndexError(f"key {index} is out of range for keys={size}")
            raise IndexError(f"key {index} is out of range for axis {axis} of keys, whose size is {size}")
        return np.int32(np.int64(index))

    def finish(self, gathered: Gathered, layout: Layout | None) -> Any:
        item = layout.items[1] if isinstance(layout, TupleLayout) else None
        return self.reducer.finish(gathered.keyed(self.shape), item)

    def tally(self) -> Tally:
        return _KeyedTally(self)

    @property
    def grows(self) -> bool:
        return self.reducer.grows

    @property
    def cells(self) -> int:
        return math.prod(self.shape) * self.reducer.cells

    def __repr__(self) -> str:
        return f"ff.by_key({self.reducer!r}, keys={self.shape[0] if len(self.shape) == 1 else self.shape})"


@overload
def by_key(reducer: Reducer[Value], keys: None = None) -> Reducer[KeyedResult[Value]]: ...
@overload
def by_key(reducer: Several, keys: None = None) -> Reducer[KeyedResult]: ...
@overload
def by_key(reducer: Reducer | Several, keys: int | tuple[int, ...] | None) -> Reducer: ...
def by_key(reducer: Any, keys: int | tuple[int, ...] | None = None) -> Reducer:
    """Reduces (key, value) pairs key by key, to a KeyedResult.

    With `keys`, the keys are integers below that, or tuples below that shape, and the results are arrays.
    """
    inner = as_reducer(reducer)
    if keys is None:
        return Hashed(inner)
    sizes = keys if isinstance(keys, tuple | list) and keys else (keys,)
    keyed = ByKey(inner, tuple(positive_integer(size, "keys=", MAX_CELLS) for size in sizes))
    if keyed.cells > MAX_CELLS:
        raise InputError(f"{keyed!r} needs {keyed.cells:,} cells, and the limit is {MAX_CELLS:,}")
    return keyed


class _KeyedTally(Tally):
    def __init__(self, keyed: ByKey) -> None:
        self.keyed = keyed
        self.inner = keyed.reducer.keyed_tally()

    def add(self, position: int, value: Any, key: int = 0) -> bool:
        if not isinstance(value, tuple | list) or len(value) != 2:
            raise ArgumentError(NOT_A_PAIR)
        indexes = value[0] if isinstance(value[0], tuple | list | np.ndarray) else value[:1]
        if len(indexes) != len(self.keyed.shape):
            raise ArgumentError(_WRONG_AXES)
        for axis, (index, size) in enumerate(zip(indexes, self.keyed.shape, strict=True)):
            if not isinstance(index, int | np.integer | np.bool_):
                raise ArgumentError(_NOT_AN_INTEGER)
            key = key * size + operator.index(self.keyed._checked(index, axis, size))
        self.inner.add(position, value[1], key)
        return False

    def outermost(self) -> list[Tally]:
        return self.inner.outermost()

    def trust(self) -> None:
        self.inner.trust()

    def merge(self, other: Self) -> None:
        self.inner.merge(other.inner)

    def result(self, shape: Shape = ()) -> Any:
        return self.inner.result(shape + self.keyed.shape)
