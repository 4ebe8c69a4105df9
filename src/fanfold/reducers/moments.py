"""`stats`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

from fanfold.compiler.emission import Slot, add, summarise
from fanfold.compiler.types import ScalarLayout
from fanfold.partials import exact, wide
from fanfold.reducers.base import Gathered, Shape
from fanfold.reducers.columnwise import Columnwise
from fanfold.reducers.extremes import MAX, MIN
from fanfold.reducers.ordering import is_float
from fanfold.reducers.squares import TERMS, SquaresCell, add_square, square_terms
from fanfold.reducers.sums import SumCell
from fanfold.reducers.values import AnyLayout, per_key
from fanfold.results.stats import Stats
from fanfold.structs import dataclass


class _StatsCell:
    def __init__(self) -> None:
        self.sum, self.squares, self.min, self.max = SumCell(), SquaresCell(), MIN.cell(), MAX.cell()

    def add(self, position: int, item: Any) -> bool:
        for cell in self.sum, self.squares, self.min, self.max:
            cell.add(position, item)
        return False

    def merge(self, other: Self) -> None:
        self.sum.merge(other.sum)
        self.squares.merge(other.squares)
        self.min.merge(other.min)
        self.max.merge(other.max)


@dataclass(frozen=True, repr=False)
class Moments(Columnwise[Stats]):
    """Count, mean, variance, standard deviation and error, min and max: each exact, then rounded once."""

    counted: ClassVar[bool] = True
    has_identity: ClassVar[bool] = False

    def step_column(self, slot: Slot, number: Any) -> bool:
        add(slot, number)
        add_square(slot, number)
        MIN.step_column(slot.child("min"), number)
        MAX.step_column(slot.child("max"), number)
        if is_float(number):
            summarise(slot, TERMS, "min", "max")
        return False

    def finish_column(self, gathered: Gathered, column: ScalarLayout, count: Any) -> Any:
        total, squares = gathered.part(), square_terms(gathered)
        moments: Any
        if gathered.shape:
            moments = wide.moments(total, squares, count.ravel()).reshape(4, *gathered.shape)
        else:
            moments = exact.moments(count, exact.read(total), exact.read_terms(squares))
        least = MIN.finish_column(gathered.child("min"), column, count)
        greatest = MAX.finish_column(gathered.child("max"), column, count)
        return *moments, least, greatest

    def cell(self) -> _StatsCell:
        return _StatsCell()

    def tally_column(
        self, cells: Mapping[int, _StatsCell], column: AnyLayout, counts: Mapping[int, int], shape: Shape
    ) -> Any:
        rows = {
            key: exact.moments(counts[key], cell.sum.total, cell.squares.total) for key, cell in cells.items()
        }
        moments = [per_key({key: rows[key][field] for key in rows}, math.nan, shape) for field in range(4)]
        least = MIN.tally_column({key: cell.min for key, cell in cells.items()}, column, counts, shape)
        greatest = MAX.tally_column({key: cell.max for key, cell in cells.items()}, column, counts, shape)
        return *moments, least, greatest

    def assemble(self, results: list[Any], mirror: Callable[[Iterator[Any]], Any], count: Any) -> Stats:
        return Stats(count, *(mirror(result[field] for result in results) for field in range(6)))

    def __repr__(self) -> str:
        return "ff.stats"
