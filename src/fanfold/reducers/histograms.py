"""`histogram`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fanfold.checks import positive_integer
from fanfold.compiler.emission import Slot, add
from fanfold.compiler.intrinsics import columns, static
from fanfold.compiler.types import Layout, ScalarLayout, Type
from fanfold.errors import ArgumentError, CompileError, InputError
from fanfold.float_mode import in_default_mode
from fanfold.partials import wide
from fanfold.reducers.base import MAX_CELLS, Gathered, Reducer, Shape, Tally, keyed_slot
from fanfold.reducers.binning import FLOWS, Axis, axis_of_edges, even_axis
from fanfold.reducers.columnwise import TAKES_NUMBERS, Columnwise
from fanfold.reducers.rows import is_object
from fanfold.reducers.squares import SquaresCell, add_square, square_terms
from fanfold.reducers.sums import Count, Sum, SumCell
from fanfold.reducers.values import AnyLayout, column_layouts, flatten, join, layout_of, per_key
from fanfold.results.columns import Constant
from fanfold.results.histogram import Histogram
from fanfold.structs import dataclass

_SUM = Sum()


class _WeightsCell:
    def __init__(self) -> None:
        self.sum, self.squares = SumCell(), SquaresCell()

    def add(self, position: int, item: Any) -> bool:
        self.sum.add(position, item)
        return self.squares.add(position, item)

    def merge(self, other: Self) -> None:
        self.sum.merge(other.sum)
        self.squares.merge(other.squares)


@dataclass(frozen=True)
class _Weights(Columnwise):
    """Under keys, the sums of the values and of their squares."""

    assumed: ClassVar[ScalarLayout] = _SUM.assumed

    def step_column(self, slot: Slot, number: Any) -> bool:
        add(slot, number)
        add_square(slot, number)
        return False

    def finish_column(self, gathered: Gathered, column: ScalarLayout, count: Any) -> Any:
        squares = wide.floats(square_terms(gathered), gathered.keys)
        return _SUM.finish_column(gathered, column, count), squares.reshape(gathered.shape)

    def cell(self) -> _WeightsCell:
        return _WeightsCell()

    def tally_column(
        self, cells: Mapping[int, _WeightsCell], column: AnyLayout, counts: Mapping[int, int], shape: Shape
    ) -> Any:
        sums = _SUM.tally_column({key: cell.sum for key, cell in cells.items()}, column, counts, shape)
        return sums, per_key({key: cell.squares.total.rounded() for key, cell in cells.items()}, 0.0, shape)


@dataclass(frozen=True, repr=False)
class Binner(Reducer[Histogram]):
    """Its cells are the bins in C order, then the flows. A weight, if any, is a value's last number."""

    axes: tuple[Axis, ...]
    contents: Count | _Weights

    @property
    def weighted(self) -> bool:
        return isinstance(self.contents, _Weights)

    def step(self, slot: Slot, value: Any) -> bool:
        if is_object(value):
            raise CompileError(f"ff.histogram {TAKES_NUMBERS}")
        numbers = columns(value)
        if len(numbers) != len(self.axes) + static(self.weighted):
            raise CompileError(self.mismatch(len(numbers)))
        cell = self.cell_of(tuple([axis.locate(numbers[i]) for i, axis in enumerate(self.axes)]))
        return self.contents.step(keyed_slot(slot, static(self.cells), cell), numbers[-1])

    def mismatch(self, numbers: int) -> str:
        weight = ", then a weight" if static(self.weighted) else " (a weight needs weighted=True)"
        return f"the mapper emits {numbers} numbers, and this histogram takes {len(self.axes)} to bin{weight}"

    def cell_of(self, indexes: tuple[Any, ...]) -> Any:
        """Kernel language: the cell for each axis's bin or flow. The highest flow decides."""
        if len(indexes) == 1:
            return indexes[0]
        cell, flow = np.int32(0), np.int32(-1)
        for index, axis in zip(indexes, self.axes):  # noqa: B905
            bins = np.int32(static(axis.bins))
            cell = cell * bins + index
            flow = max(flow, index - bins)
        return cell if flow < 0 else np.int32(static(self.cells) - FLOWS) + flow

    @property
    def cells(self) -> int:
        return math.prod(axis.bins for axis in self.axes) + FLOWS

    def finish(self, gathered: Gathered, layout: Layout | None) -> Histogram:
        weight = column_layouts(layout)[-1] if layout else None
        result = self.pack(self.contents.finish(gathered.keyed((self.cells,)), weight), layout)
        return (
            result
            if gathered.block is None
            else result._replace(edges=Constant(result.edges, gathered.shape[0]))
        )

    def pack(self, contents: Any, layout: AnyLayout | None) -> Histogram:
        sums, squares = contents if self.weighted else (contents, contents.astype(np.float64))
        shape = sums.shape[:-1] + tuple(axis.bins for axis in self.axes)
        values, variances = (
            np.ascontiguousarray(cells[..., :-FLOWS]).reshape(shape) for cells in (sums, squares)
        )
        flows = sums[-FLOWS:].tolist() if sums.ndim == 1 else np.moveaxis(sums[..., -FLOWS:], -1, 0).copy()
        if len(self.axes) > 1:
            return Histogram(values, variances, tuple(axis.edges.copy() for axis in self.axes), *flows)
        (axis,) = self.axes
        narrow = layout is not None and getattr(column_layouts(layout)[0], "type", None) is Type.F32
        return Histogram(values, variances, np.array(axis.narrow_edges if narrow else axis.edges), *flows)

    def tally(self) -> Tally:
        return _HistogramTally(self)

    def __repr__(self) -> str:
        axes = " by ".join(f"{axis.bins} bins from {axis.edges[0]} to {axis.edges[-1]}" for axis in self.axes)
        return f"ff.histogram({axes}{', weighted=True' if self.weighted else ''})"


class _HistogramTally(Tally):
    def __init__(self, binner: Binner) -> None:
        self.binner = binner
        self.cells = binner.cells
        self.contents = binner.contents.tally()
        self.layout: AnyLayout | None = None  # of the first coordinate

    def add(self, position: int, value: Any, key: int = 0) -> bool:
        binner = self.binner
        numbers = flatten(layout_of(value), value)
        if len(numbers) != len(binner.axes) + binner.weighted:
            raise ArgumentError(binner.mismatch(len(numbers)))
        for number in numbers:
            if not isinstance(number, Real | np.bool_):
                raise ArgumentError(
                    f"a histogram bins numbers, and the mapper emitted a {type(number).__name__}"
                )
        self.layout = join(self.layout, layout_of(numbers[0]))
        cell = binner.cell_of(tuple(map(Axis.search, binner.axes, numbers)))
        return self.contents.add(position, numbers[-1], key * self.cells + int(cell))

    def merge(self, other: Self) -> None:
        self.layout = join(self.layout, other.layout)
        self.contents.merge(other.contents)

    def result(self, shape: Shape = ()) -> Histogram:
        return self.binner.pack(self.contents.result((*shape, self.cells)), self.layout)


def histogram(bins: Any, range: Any = None, *, weighted: bool = False) -> Binner:
    """Counts values in bins, as np.histogram does, or tuples of coordinates, as np.histogramdd does.

    `bins` is a count, which needs `range=(low, high)`, or edges; with several axes, both have an entry for
    each. If `weighted`, the mapper emits a weight after the coordinates.
    """
    if any(item is None or _is_sequence(item) for item in (range if _is_sequence(range) else ())):
        counts = bins if _is_sequence(bins) else [bins] * len(range)
        if len(counts) != len(range):
            raise InputError(f"ff.histogram has bins for {len(counts)} axes, and ranges for {len(range)}")
        axes = [_axis(*pair, alone=False) for pair in zip(counts, range, strict=True)]
    elif _is_sequence(bins) and not isinstance(bins, np.ndarray) and any(map(_is_sequence, bins)):
        axes = [_axis(edges, None, alone=False) for edges in bins]
    elif isinstance(bins, np.ndarray) and bins.ndim == 2:
        axes = [_axis(edges, None, alone=False) for edges in bins]
    else:
        axes = [_axis(bins, range, alone=True)]
    binner = Binner(tuple(axes), _Weights() if weighted else Count())
    if binner.cells > MAX_CELLS:
        raise InputError(f"{binner!r} needs {binner.cells:,} cells, and the limit is {MAX_CELLS:,}")
    return binner


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list | range) or (isinstance(value, np.ndarray) and value.ndim > 0)


@in_default_mode
def _axis(bins: Any, limits: Any, *, alone: bool) -> Axis:
    if _is_sequence(bins):
        return axis_of_edges(_checked_edges(bins))
    count = positive_integer(bins, "a histogram's number of bins", MAX_CELLS - FLOWS)
    if limits is None:
        raise ArgumentError(
            "a histogram with a number of bins needs range=(low, high), as the data is read only once. "
            "Find the range first with (ff.min, ff.max), or give the edges."
        )
    if not (_is_sequence(limits) and len(limits) == 2 and all(isinstance(end, Real) for end in limits)):
        raise ArgumentError(f"a histogram's range is (low, high), not {limits!r}")
    low, high = limits
    if not (low <= high and math.isfinite(float(high) - float(low))):
        raise InputError(f"a histogram's range must be finite, with low before high, not ({low}, {high})")
    if low == high:
        low, high = low - 0.5, high + 0.5
    with np.errstate(all="ignore"):
        edges = np.linspace(low, high, count + 1)
        # np.histogram keeps to float32 for such data unless the range is wider; np.histogramdd never does.
        narrow = edges.astype(np.result_type(low, high, np.float32)) if alone else edges
    if not _rising(edges):
        raise InputError(f"the range ({low}, {high}) is too narrow for {count} bins")
    return even_axis(edges.astype(np.float64) if alone else edges, narrow if _rising(narrow) else None)


def _rising(edges: NDArray[Any]) -> bool:
    return bool(np.isfinite(edges).all() and (edges[:-1] < edges[1:]).all())


def _checked_edges(bins: Any) -> NDArray[Any]:
    edges = np.array(bins)
    if edges.ndim != 1 or edges.dtype.kind not in "iuf":
        raise ArgumentError("a histogram's edges are a flat sequence of numbers")
    if len(edges) < 2 or not (edges[:-1] <= edges[1:]).all():
        raise InputError(
            "a histogram needs two edges or more, in rising order. "
            "If these are numbers of bins, give a range for each axis."
        )
    return edges.astype(np.int64) if edges.dtype.kind == "u" and edges[-1] <= Type.I64.high else edges
