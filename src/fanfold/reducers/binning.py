"""Which bin of a histogram's axis a number falls in, exactly as NumPy has it.

Edges become thresholds of the data's own type, so no comparison needs a wider one.
"""

from __future__ import annotations

import bisect
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.intrinsics import at, rarely, static, truncate
from fanfold.errors import CompileError
from fanfold.reducers.ordering import as_numpy
from fanfold.structs import dataclass

# Where a number goes that is in no bin, counted from the number of bins.
UNDERFLOW, OVERFLOW, NAN = 0, 1, 2
FLOWS = 3

TOO_NARROW = "the histogram's bins are too narrow for float32 data: emit float(x), or use fewer bins"


@dataclass(frozen=True, eq=False)
class Ruler:
    """Bin i runs from starts[i] to just below starts[i + 1]; the last runs to `top`, and includes it."""

    starts: NDArray[Any]
    bottom: Any
    top: Any

    def locate(self, number: Any, bins: int) -> Any:
        """Kernel language: the np.int32 cell of a number of the ruler's type, by binary search."""
        index = np.int32(0)
        width = bins
        for _ in range(static((bins - 1).bit_length())):
            half = width // 2
            middle = index + np.int32(half)
            index = middle if number >= at(self.starts, middle) else index
            width -= half
        index = np.int32(bins + UNDERFLOW) if number < self.bottom else index
        index = np.int32(bins + OVERFLOW) if number > self.top else index
        return np.int32(bins + NAN) if number != number else index


@dataclass(frozen=True, eq=False)
class EvenRuler(Ruler):
    """(number - origin) * scale rounds down to the bin, unless it is within `margin` of a whole number."""

    origin: Any
    scale: Any
    margin: Any

    def locate(self, number: Any, bins: int) -> Any:
        real = type(number)
        place = (number - self.origin) * self.scale
        place = place if place > real(0.5) else real(0.5)
        place = place if place < real(bins - 0.5) else real(bins - 0.5)
        place = real(bins + UNDERFLOW + 0.5) if number < self.bottom else place
        place = real(bins + OVERFLOW + 0.5) if number > self.top else place
        place = real(bins + NAN + 0.5) if number != number else place
        index = truncate(place, np.int32)
        nearest = np.rint(place)
        if rarely(abs(place - nearest) <= self.margin):
            edge = truncate(nearest, np.int32)
            index = edge - np.int32(number < at(self.starts, edge))
        return index


@dataclass(frozen=True, eq=False)
class Axis:
    """Rulers for each kind of data. NumPy gives float32 data edges of its own, which may not exist."""

    bins: int
    edges: NDArray[Any]
    narrow_edges: NDArray[Any] | None
    for_float32: Ruler | None
    for_float64: Ruler
    for_integers: Ruler  # takes int64 if the edges are, and otherwise float64

    def locate(self, number: Any) -> Any:
        """Kernel language: the number's bin, or the number of bins plus one of the flows, as np.int32."""
        bins = static(self.bins)
        if isinstance(number, np.float32):
            if self.for_float32 is None:
                raise CompileError(TOO_NARROW)
            return self.for_float32.locate(number, bins)
        if isinstance(number, (float, np.float64)):
            return self.for_float64.locate(np.float64(number), bins)
        number, cls = as_numpy(number), type(self.for_integers.top)
        cell = self.for_integers.locate(cls(number), bins)
        if isinstance(number, np.uint64) and cls is np.int64:
            return np.int32(bins + OVERFLOW) if np.int64(number) < 0 else cell
        return cell

    def search(self, number: Any) -> int:
        """`locate` in plain Python, by the edges themselves."""
        edges = self.narrow_edges if isinstance(number, np.float32) else self.edges
        if edges is None:
            raise CompileError(TOO_NARROW)
        exact = edges.dtype.kind == "i" and not isinstance(number, float | np.floating)
        convert = int if exact else float
        number = convert(number)
        if number != number:
            return self.bins + NAN
        if number < convert(edges[0]):
            return self.bins + UNDERFLOW
        if number > convert(edges[-1]):
            return self.bins + OVERFLOW
        return bisect.bisect_right(edges, number, hi=self.bins, key=convert) - 1


def axis_of_edges(edges: NDArray[Any]) -> Axis:
    wide = _ruler(edges, np.float64)
    whole = _ruler(edges, np.int64) if edges.dtype.kind == "i" else wide
    return Axis(len(edges) - 1, edges, edges, _ruler(edges, np.float32), wide, whole)


def even_axis(edges: NDArray[Any], narrow_edges: NDArray[Any] | None) -> Axis:
    bins = len(edges) - 1
    narrow = None
    if narrow_edges is not None:
        narrow = _ruler(narrow_edges, np.float32)
        narrow = _evened(narrow, narrow.bottom, np.nextafter(narrow.starts, -np.inf))
    wide = _ruler(edges, np.float64)
    # Integers often lie on edges. Moving the origin a little keeps them off the slow branch.
    whole = Ruler(np.ceil(wide.starts), wide.bottom, wide.top)
    whole = _evened(whole, wide.bottom - 0.25 / bins, np.floor(np.nextafter(whole.starts, -np.inf)))
    return Axis(
        bins,
        edges,
        narrow_edges,
        narrow,
        _evened(wide, wide.bottom, np.nextafter(wide.starts, -np.inf)),
        whole,
    )


def _ruler(edges: NDArray[Any], cls: type[np.generic]) -> Ruler:
    with np.errstate(over="ignore"):
        nearest: NDArray[Any] = edges.astype(cls)
        starts, top = nearest[:-1], nearest[-1]
        if cls is np.float32:
            starts = np.where(starts < edges[:-1], np.nextafter(starts, math.inf), starts)
            top = np.nextafter(top, -math.inf) if top > edges[-1] else top
    return Ruler(starts, starts[0], top)


def _evened(ruler: Ruler, origin: Any, ends: NDArray[Any]) -> Ruler:
    """A ruler that computes bins, if that can be exact. ends[i] is the greatest datum below starts[i].

    The estimate never falls as the number rises, so its errors beside the edges bound all the others.
    """
    real = type(origin)
    bins = len(ruler.starts)
    edge_numbers = np.arange(1, bins)
    with np.errstate(all="ignore"):
        scale = real(bins) / (ruler.top - ruler.bottom)
        short = edge_numbers - (ruler.starts[1:] - origin) * scale
        past = (ends[1:] - origin) * scale - edge_numbers
        margin = np.concatenate([short[short > 0], past[past >= 0]]).max(initial=-1)
        halves_are_exact = real(bins + FLOWS + 0.5) % 1 == 0.5
    if not (0 < scale < math.inf and margin < 0.25 and halves_are_exact):
        return ruler
    return EvenRuler(ruler.starts, ruler.bottom, ruler.top, origin, scale, real(margin))
