"""A private reducer: every value, with the record that emitted it."""

from __future__ import annotations

from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.emission import Slot
from fanfold.compiler.types import Layout, ScalarLayout, TupleLayout, Type
from fanfold.reducers.base import Gathered, Reducer, Shape, Tally
from fanfold.reducers.collection import Collect
from fanfold.stream.values import Columns, Values, as_list

Outputs = tuple[NDArray[np.intp], Values]


class _Rows(Collect):
    widest = 32  # past this, a column for each element is slow to compile and to put together


_ROWS = _Rows()


@dataclass(frozen=True)
class Tagged(Reducer):
    def step(self, slot: Slot, value: Any) -> bool:
        return _ROWS.step(slot, (np.int32(slot.position), value))

    def finish(self, gathered: Gathered, layout: Layout | None) -> Outputs:
        if layout is None:
            return np.zeros(0, np.intp), []
        parents, values = _ROWS.finish(gathered, TupleLayout((ScalarLayout(Type.I32, False), layout)))
        return parents.astype(np.intp), _as_values(values, len(parents))

    def tally(self) -> Tally:
        return _TaggedTally()

    @property
    def grows(self) -> bool:
        return True


def _as_values(collected: Any, count: int) -> Values:
    if isinstance(collected, np.ndarray):
        return list(collected) if collected.dtype.kind == "O" else collected
    if not collected:
        return [collected] * count
    if isinstance(collected, dict):
        columns = [as_list(_as_values(each, count)) for each in collected.values()]
        return [dict(zip(collected, row, strict=True)) for row in zip(*columns, strict=True)]
    fields = tuple([_as_values(each, count) for each in collected])
    if isinstance(collected, list):
        return list(map(list, as_list(Columns(fields))))
    return Columns(fields, type(collected))


class _TaggedTally(Tally):
    def __init__(self) -> None:
        self._entries: list[tuple[int, Any]] = []

    def add(self, position: int, value: Any, key: int = 0) -> bool:
        self._entries.append((position, value))
        return False

    def merge(self, other: Self) -> None:
        self._entries += other._entries

    def result(self, shape: Shape = ()) -> Outputs:
        self._entries.sort(key=itemgetter(0))
        return np.array([position for position, _ in self._entries], np.intp), [
            value for _, value in self._entries
        ]
