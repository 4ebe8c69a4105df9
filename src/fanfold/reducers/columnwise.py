"""Reducers that treat each column of the emitted values by itself, and give results that mirror them."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from fanfold.compiler.emission import Slot, add
from fanfold.compiler.intrinsics import StandIn, columns, static
from fanfold.compiler.types import (
    ArrayLayout,
    DictLayout,
    Layout,
    ScalarLayout,
    StandInLayout,
    TextLayout,
    TupleLayout,
)
from fanfold.errors import ArgumentError, CompileError
from fanfold.partials import exact, wide
from fanfold.reducers.base import Gathered, NoValueError, Reducer, Shape, Tally, keyed_slot
from fanfold.reducers.values import (
    OBJECT,
    PYTHON_FLOAT,
    UNROLLED_ELEMENTS,
    AnyLayout,
    column_layouts,
    flatten,
    join,
    layout_of,
    per_key,
    rebuild,
    sequences_join,
)
from fanfold.results.typed import Value

TAKES_NUMBERS = "takes numbers, and the mapper emits text or a date"


class Cell(Protocol):
    """One column of one key, in plain Python."""

    def add(self, position: int, item: Any) -> bool: ...

    def merge(self, other: Self) -> None: ...


class Columnwise(Reducer[Value]):
    """A column's result is a number or, under keys, an array. So is `count`, if it is `counted`."""

    counted: ClassVar[bool] = False
    has_identity: ClassVar[bool] = True
    # What stands for the emitted layout when there is none.
    assumed: ClassVar[ScalarLayout] = PYTHON_FLOAT

    @abstractmethod
    def step_column(self, slot: Slot, number: Any) -> bool: ...

    @abstractmethod
    def finish_column(self, gathered: Gathered, column: ScalarLayout, count: Any) -> Any: ...

    @abstractmethod
    def cell(self) -> Cell: ...

    @abstractmethod
    def tally_column(
        self, cells: Mapping[int, Any], column: AnyLayout, counts: Mapping[int, int], shape: Shape
    ) -> Any: ...

    def step_object(self, slot: Slot, value: Any) -> bool:
        """Kernel language: as `step_column`, for a text or a date."""
        raise CompileError(f"{static(self.name)} {TAKES_NUMBERS}")

    @property
    def name(self) -> str:
        return repr(self)

    def is_empty(self, gathered: Gathered, count: Any) -> bool:
        """Whether a column has had no value. Asked only of a reducer with no identity."""
        return bool(count == 0)

    def assemble(self, results: list[Any], mirror: Callable[[Iterator[Any]], Any], count: Any) -> Any:
        return mirror(iter(results))

    def step(self, slot: Slot, value: Any) -> bool:
        if static(self.counted):
            add(slot.child("count"), True)
        return self._step_columns(slot, value)

    def _step_columns(self, slot: Slot, value: Any) -> bool:
        if isinstance(value, np.ndarray) and static(value.size) > UNROLLED_ELEMENTS:
            self._step_elements(slot, value)
            return False
        if isinstance(value, np.ndarray):
            items = columns(value)
        elif isinstance(value, dict):
            items = tuple(value.values())
        elif isinstance(value, (tuple, list)):
            items = tuple(value)
        elif isinstance(value, StandIn):
            return self.step_object(slot, value)
        else:
            return self.step_column(slot, value)
        settled = True
        for number, item in enumerate(items):
            settled = self._step_columns(slot.child(number), item) and settled
        return settled

    def _step_elements(self, slot: Slot, array: Any) -> None:
        length = static(len(array))
        for index in range(length):
            inner = keyed_slot(slot, length, np.int32(index))
            if array.ndim == 1:
                self.step_column(inner, array[index])
            else:
                self._step_elements(inner, array[index])

    def finish(self, gathered: Gathered, layout: Layout | None) -> Any:
        layout = layout or self.assumed
        count = integer_sums(gathered.part("count"), gathered.shape) if self.counted else None
        if type(layout) is ScalarLayout:  # the usual case, kept short
            if self.has_identity:
                return self.finish_column(gathered, layout, count)
            if gathered.shape or not self.is_empty(gathered, count):
                return self.assemble([self.finish_column(gathered, layout, count)], next, count)
        found = list(_columns(gathered, layout, count))
        if not (self.has_identity or gathered.shape) and found and self.is_empty(found[0][0], count):
            raise NoValueError.of(self)
        results = [self.finish_column(*column) for column in found]
        return self.assemble(results, lambda parts: rebuild(layout, parts, gathered.shape, whole=True), count)

    def tally(self) -> Tally:
        return _ColumnTally(self)


def _columns(gathered: Gathered, layout: Layout, count: Any) -> Iterator[tuple[Gathered, Any, Any]]:
    """Where `Columnwise.step` sent each column, with its layout and its count."""
    match layout:
        case ScalarLayout() | TextLayout() | StandInLayout():
            yield gathered, layout, count
        case ArrayLayout() if (size := math.prod(layout.shape)) > UNROLLED_ELEMENTS:
            inner = gathered.keyed(layout.shape)
            counts = None if count is None else np.repeat(count, size).reshape(inner.shape)
            yield inner, ScalarLayout(layout.type, weak=False), counts
        case _:
            items = column_layouts(layout) if isinstance(layout, ArrayLayout) else layout.items
            for number, item in enumerate(items):
                yield from _columns(gathered.child(number), item, count)


def integer_sums(part: Any, shape: Shape) -> Any:
    if not shape:
        return exact.read(part).as_integer()
    return wide.integers(part, math.prod(shape)).reshape(shape)


class _ColumnTally(Tally):
    def __init__(self, reducer: Columnwise) -> None:
        self.reducer = reducer
        self.layout: AnyLayout | None = None
        self.cells: dict[int, list[Any]] = {}
        self.counts: Counter[int] = Counter()

    def add(self, position: int, value: Any, key: int = 0) -> bool:
        layout = layout_of(value)
        if layout is not self.layout:
            self._admit(layout)
        items = flatten(self.layout, value)
        if key not in self.cells:
            self.cells[key] = [self.reducer.cell() for _ in items]
        self.counts[key] += 1
        settled = True
        for cell, item in zip(self.cells[key], items, strict=True):
            settled &= cell.add(position, item)
        return settled

    def decided_at(self) -> int | None:
        if not self.cells or not all(cell.found for cell in self.cells[0]):
            return None
        return max((int(cell.found_at) for cell in self.cells[0]), default=None)

    def _admit(self, layout: AnyLayout) -> None:
        if self.layout is not None and not _alike(self.layout, layout):
            raise ArgumentError(
                f"{self.reducer!r} needs values of one shape, and this differs from the first"
            )
        self.layout = join(self.layout, layout)

    def merge(self, other: Self) -> None:
        if other.layout is None:
            return
        self._admit(other.layout)
        self.counts.update(other.counts)
        # A dict's columns may have come in another order.
        order = flatten(self.layout, rebuild(other.layout, iter(range(len(column_layouts(other.layout))))))
        for key, cells in other.cells.items():
            theirs = [cells[number] for number in order]
            if key in self.cells:
                for mine, cell in zip(self.cells[key], theirs, strict=True):
                    mine.merge(cell)
            else:
                self.cells[key] = theirs

    def result(self, shape: Shape = ()) -> Any:
        if not (self.cells or self.reducer.has_identity or shape):
            raise NoValueError.of(self.reducer)
        layout = self.layout or self.reducer.assumed
        results = [
            self.reducer.tally_column(
                {key: cells[number] for key, cells in self.cells.items()}, column, self.counts, shape
            )
            for number, column in enumerate(column_layouts(layout))
        ]
        count = per_key(self.counts, 0, shape)
        return self.reducer.assemble(results, lambda parts: rebuild(layout, parts, shape), count)


def _alike(a: AnyLayout, b: AnyLayout) -> bool:
    """Whether two layouts have the same columns, of whatever types."""
    match a, b:
        case TupleLayout(), TupleLayout():
            return sequences_join(a, b) and all(map(_alike, a.items, b.items))
        case DictLayout(), DictLayout():
            others = dict(zip(b.keys, b.items, strict=True))
            return set(a.keys) == set(others) and all(map(_alike, a.items, map(others.get, a.keys)))
        case ArrayLayout(), ArrayLayout():
            return bool(a.shape == b.shape)
    return all(layout is OBJECT or isinstance(layout, ScalarLayout) for layout in (a, b))
