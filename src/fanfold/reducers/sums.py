"""`sum`, `count` and `mean`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.emission import Slot, add
from fanfold.compiler.types import Layout, ScalarLayout
from fanfold.errors import ArgumentError
from fanfold.partials import exact, wide
from fanfold.reducers.base import Gathered, Reducer, Shape, Tally
from fanfold.reducers.columnwise import Columnwise, integer_sums
from fanfold.reducers.values import PYTHON_INT, AnyLayout, object_array, per_key
from fanfold.structs import dataclass


class SumCell:
    """The exact sum of Python or NumPy numbers, in units of 2 ** exponent."""

    def __init__(self) -> None:
        self.units = 0
        self.exponent = 0
        self.specials = 0
        self.is_float = False

    @property
    def total(self) -> exact.Exact:
        return exact.Exact(self.units, self.exponent, self.specials)

    def add(self, position: int, item: Any) -> bool:
        self.add_exact(*self.parse(item))
        return False

    def parse(self, item: Any) -> tuple[int, int]:
        """A number's units and exponent. An infinity or a NaN is noted, and counts as zero."""
        if isinstance(item, float | np.floating):
            self.is_float = True
            if math.isfinite(item):
                top, bottom = item.as_integer_ratio()
                return top, 1 - bottom.bit_length()
            infinity = ir.SAW_POSITIVE_INFINITY if item > 0 else ir.SAW_NEGATIVE_INFINITY
            self.specials |= ir.SAW_NAN if math.isnan(item) else infinity
            return 0, 0
        if isinstance(item, int | np.bool_ | Integral):
            return int(item), 0
        raise ArgumentError(
            f"only bools, integers and floats can be summed, and the mapper emitted a {type(item).__name__}. "
            "Combine other things with ff.reducer(combine, identity)."
        )

    def add_exact(self, units: int, exponent: int) -> None:
        if exponent < self.exponent:
            self.units <<= self.exponent - exponent
            self.exponent = exponent
        self.units += units << exponent - self.exponent

    def merge(self, other: Self) -> None:
        self.add_exact(other.units, other.exponent)
        self.specials |= other.specials
        self.is_float |= other.is_float


@dataclass(frozen=True, repr=False)
class Sum(Columnwise):
    """The exact sum: a Python int, or a Python float that is rounded once."""

    assumed: ClassVar[ScalarLayout] = PYTHON_INT

    def step_column(self, slot: Slot, number: Any) -> bool:
        add(slot, number)
        return False

    def finish_column(self, gathered: Gathered, column: ScalarLayout, count: Any) -> Any:
        if not column.type.is_float:
            return _unbounded_sums(gathered)
        if not gathered.shape:
            return exact.read(gathered.part()).rounded()
        return wide.floats([(gathered.part(), 0)], gathered.keys).reshape(gathered.shape)

    def cell(self) -> SumCell:
        return SumCell()

    def tally_column(
        self, cells: Mapping[int, SumCell], column: AnyLayout, counts: Mapping[int, int], shape: Shape
    ) -> Any:
        if any(cell.is_float for cell in cells.values()):
            return per_key({key: cell.total.rounded() for key, cell in cells.items()}, 0.0, shape)
        return per_key({key: cell.units for key, cell in cells.items()}, 0, shape)

    def __repr__(self) -> str:
        return "ff.sum"


def _unbounded_sums(gathered: Gathered) -> Any:
    """Under hashed keys each sum is a Python int, and so may be of any size."""
    try:
        return integer_sums(gathered.part(), gathered.shape)
    except OverflowError:
        if not gathered.gives_columns:
            raise
    sums = [exact.read(gathered.part(), key).as_integer() for key in range(gathered.keys)]
    return object_array(sums, gathered.shape)


@dataclass(frozen=True, repr=False)
class Mean(Columnwise):
    """The exact mean, rounded once."""

    counted: ClassVar[bool] = True
    has_identity: ClassVar[bool] = False

    def step_column(self, slot: Slot, number: Any) -> bool:
        add(slot, number)
        return False

    def finish_column(self, gathered: Gathered, column: ScalarLayout, count: Any) -> Any:
        if not gathered.shape:
            return exact.read(gathered.part()).rounded(count)
        return wide.means(gathered.part(), count.ravel()).reshape(gathered.shape)

    def cell(self) -> SumCell:
        return SumCell()

    def tally_column(
        self, cells: Mapping[int, SumCell], column: AnyLayout, counts: Mapping[int, int], shape: Shape
    ) -> Any:
        return per_key({key: cell.total.rounded(counts[key]) for key, cell in cells.items()}, math.nan, shape)

    def __repr__(self) -> str:
        return "ff.mean"


@dataclass(frozen=True, repr=False)
class Count(Reducer[int]):
    """How many values were emitted."""

    def step(self, slot: Slot, value: Any) -> bool:
        add(slot, True)
        return False

    def finish(self, gathered: Gathered, layout: Layout | None) -> Any:
        return integer_sums(gathered.part(), gathered.shape)

    def tally(self) -> Tally:
        return _CountTally()

    def __repr__(self) -> str:
        return "ff.count"


class _CountTally(Tally):
    def __init__(self) -> None:
        self.counts: Counter[int] = Counter()

    def add(self, position: int, value: Any, key: int = 0) -> bool:
        self.counts[key] += 1
        return False

    def merge(self, other: Self) -> None:
        self.counts.update(other.counts)

    def result(self, shape: Shape = ()) -> Any:
        return per_key(self.counts, 0, shape)
