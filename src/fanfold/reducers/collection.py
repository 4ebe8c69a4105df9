"""`collect`."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.emission import Slot, append
from fanfold.compiler.intrinsics import columns
from fanfold.compiler.types import Layout
from fanfold.reducers.base import Gathered, Reducer, Shape, Tally
from fanfold.reducers.values import (
    PYTHON_FLOAT,
    AnyLayout,
    column_layouts,
    join,
    layout_of,
    map_leaves,
    object_array,
    presented,
    rebuild,
    snapshot,
    stack,
)


@dataclass(frozen=True, repr=False)
class Collect(Reducer):
    """Every value in record order, as an array. Under keys, an array of objects that holds each key's."""

    def step(self, slot: Slot, value: Any) -> bool:
        row = columns(value)
        # Even a value with no numbers needs a column, to be counted.
        append(slot, row if slot.keys is None and len(row) > 0 else (*row, slot.key))
        return False

    def finish(self, gathered: Gathered, layout: Layout | None) -> Any:
        layout = layout or PYTHON_FLOAT
        part = gathered.part()
        runs = [run for _, run in sorted(part.runs, key=itemgetter(0))] if part else []
        if not runs:
            return _by_key(stack(layout, [], (0,)), np.empty(0, np.int32), gathered.shape)
        arrays = [np.concatenate(pieces) for pieces in zip(*runs, strict=True)]
        values = rebuild(layout, map(presented, column_layouts(layout), arrays), arrays[0].shape)
        return _by_key(values, arrays[-1], gathered.shape)

    def tally(self) -> Tally:
        return _CollectTally()

    def __repr__(self) -> str:
        return "ff.collect"


def _by_key(values: Any, keys: NDArray[Any], shape: Shape) -> Any:
    if not shape:
        return values
    order = np.argsort(keys, kind="stable")
    ordered = map_leaves(itemgetter(order), values)
    ends = np.bincount(keys, minlength=math.prod(shape)).cumsum().tolist()
    shares = [map_leaves(itemgetter(slice(*bounds)), ordered) for bounds in itertools.pairwise([0, *ends])]
    return object_array(shares, shape)


class _CollectTally(Tally):
    def __init__(self) -> None:
        self.layout: AnyLayout | None = None
        self.entries: list[tuple[int, int, Any]] = []

    def add(self, position: int, value: Any, key: int = 0) -> bool:
        self.layout = join(self.layout, layout_of(value))
        self.entries.append((position, key, snapshot(value)))
        return False

    def merge(self, other: Self) -> None:
        self.layout = join(self.layout, other.layout)
        self.entries += other.entries

    def result(self, shape: Shape = ()) -> Any:
        self.entries.sort(key=itemgetter(0))
        values = stack(
            self.layout or PYTHON_FLOAT, [value for *_, value in self.entries], (len(self.entries),)
        )
        return _by_key(values, np.array([key for _, key, _ in self.entries], np.int32), shape)
