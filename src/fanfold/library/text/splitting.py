"""The ways to split text. A `limit` is the most cuts to make, or negative for no limit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import is_constant
from fanfold.library.text import searching, spaces, utf8
from fanfold.library.text.comparing import size_of
from fanfold.library.text.parts import Parts
from fanfold.library.text.scanning import HALF_WINDOW, ONE, WINDOW, ByteMarks, byte_at, lowest, ones
from fanfold.structs import dataclass

_UNROLLED = 32  # the most parts that are unpacked in a straight line
_BYTES_BREAKS = ((10, 10), (13, 13))
_STR_BREAKS = ((10, 13), (28, 30), (0xC2, 0xC2), (0xE2, 0xE2))  # with the leads of U+85, U+2028 and U+2029


def split(text: Any, separator: Any, limit: Any) -> Parts:
    if separator is None:
        return Words(text, limit)
    _refuse_empty(separator)
    return (Fields if searching.is_one_byte(separator) else Separated)(text, limit, separator)


def split_from_right(text: Any, separator: Any, limit: Any) -> Parts:
    if _is_unlimited(limit) and (separator is None or searching.is_one_byte(separator)):
        return split(text, separator, limit)
    if separator is not None:
        _refuse_empty(separator)
    return FromRight(text, limit, separator)


def partition(text: Any, separator: Any) -> tuple[Any, Any, Any]:
    _refuse_empty(separator)
    if searching.is_one_byte(separator):
        place = min(ByteMarks(text, searching.byte_range(separator), HALF_WINDOW).take(), text.end)
    else:
        place = searching.find(separator, text.address, text.end)
        place = text.end if place < 0 else place
    return _around(text, place, min(place + size_of(separator), text.end))


def partition_from_right(text: Any, separator: Any) -> tuple[Any, Any, Any]:
    _refuse_empty(separator)
    place = searching.find_last(separator, text.address, text.end)
    stop = text.address if place < 0 else place + size_of(separator)
    return _around(text, max(place, text.address), stop)


def _around(text: Any, start: Any, stop: Any) -> tuple[Any, Any, Any]:
    return text.between(text.address, start), text.between(start, stop), text.between(stop, text.end)


def _refuse_empty(separator: Any) -> None:
    if size_of(separator) == 0:
        raise ValueError("empty separator")


def _is_unlimited(limit: Any) -> bool:
    return is_constant(limit) and limit < 0


@dataclass(frozen=True, eq=False)
class _Limited(Parts):
    limit: Any

    def is_rest(self, index: Any) -> Any:
        """Whether this part takes all that is left."""
        return False if _is_unlimited(self.limit) else index == self.limit

    def allows(self, index: Any) -> Any:
        return True if _is_unlimited(self.limit) else np.uint64(index) <= np.uint64(self.limit)

    def capped(self, count: Any) -> int:
        return int(count if self.limit < 0 else min(count - 1, self.limit) + 1)


@dataclass(frozen=True, eq=False)
class Words(_Limited):
    """Between runs of white space."""

    def __iter__(self) -> Iterator[Any]:
        return self._all() if _is_unlimited(self.limit) else self._up_to_limit()

    def _all(self) -> Iterator[Any]:
        """A window at a time, so that the only test between two words is whether the window has more."""
        edges, start = spaces.WordEdges(self.text), self.text.address
        while edges.base + WINDOW <= self.text.end:
            was_inside = edges.inside
            edges.advance()
            starts, stops = edges.bits & edges.letters, edges.bits & ~edges.letters
            if was_inside == 0:
                start, starts = edges.base + lowest(starts), starts & starts - ONE
            while stops != 0:
                yield self.text.between(start, edges.base + lowest(stops))
                start = edges.base + lowest(starts)
                starts, stops = starts & starts - ONE, stops & stops - ONE

    def _up_to_limit(self) -> Iterator[Any]:
        edges, index = spaces.WordEdges(self.text), np.int64(0)
        while True:
            start = edges.take()
            if start > self.text.end:
                return
            yield self._word(edges, start, index)
            if self.is_rest(index):
                return
            index = index + 1

    def _word(self, edges: spaces.WordEdges, start: Any, index: Any) -> Any:
        return self.text.between(start, self.text.end if self.is_rest(index) else edges.take())

    def __len__(self) -> int:
        edges, count = spaces.WordEdges(self.text), np.int64(0)
        while edges.base + WINDOW <= self.text.end:
            edges.advance()
            count = count + ones(edges.bits)
        return self.capped(count >> 1)

    def part(self, index: Any) -> tuple[Any, Any]:
        edges = self._edges()
        edges.skip(2 * (index if is_constant(index) and index < _UNROLLED else min(index, self.text.size)))
        start = edges.take()
        return (start <= self.text.end) & self.allows(index), self._word(edges, start, index)

    def leading(self, count: int) -> tuple[Any, tuple[Any, ...]]:
        if not (0 < count <= _UNROLLED and is_constant(self.limit) and not 0 <= self.limit < count - 1):
            return Parts.leading(self, count)
        edges, parts = self._edges(), []
        for index in tuple(range(count)):
            start = edges.take()
            parts.append(self._word(edges, start, index))
        is_last = self.is_rest(count - 1) or edges.take() > self.text.end
        return (start <= self.text.end) & is_last, (*parts,)

    def _edges(self) -> spaces.WordEdges:
        edges = spaces.WordEdges(self.text)
        edges.advance()
        return edges


@dataclass(frozen=True, eq=False)
class Fields(_Limited):
    """Between the occurrences of one constant byte."""

    separator: Any

    def _cuts(self, width: int = WINDOW) -> ByteMarks:
        return ByteMarks(self.text, searching.byte_range(self.separator), width)

    def _stop(self, cuts: ByteMarks, index: Any) -> Any:
        return self.text.end if self.is_rest(index) else min(cuts.take(), self.text.end)

    def __iter__(self) -> Iterator[Any]:
        cuts, start, index = self._cuts(), self.text.address, np.int64(0)
        while start <= self.text.end:
            stop = self._stop(cuts, index)
            yield self.text.between(start, stop)
            start, index = stop + 1, index + 1

    def __len__(self) -> int:
        return self.capped(searching.count(self.separator, self.text) + 1)

    def __bool__(self) -> bool:
        return True

    def part(self, index: Any) -> tuple[Any, Any]:
        cuts, start = self._cuts(), self.text.address
        if index > 0:
            cuts.skip(index - 1)
            start = cuts.take() + 1
        return (start <= self.text.end) & self.allows(index), self.text.between(
            start, self._stop(cuts, index)
        )

    def leading(self, count: int) -> tuple[Any, tuple[Any, ...]]:
        if not 0 < count <= _UNROLLED:
            return Parts.leading(self, count)
        cuts, start, parts = self._cuts(HALF_WINDOW if count <= 2 else WINDOW), self.text.address, []
        for _ in (None,) * (count - 1):
            stop = cuts.take()
            parts.append(self.text.between(start, stop))
            start = stop + 1
        is_last = self.is_rest(count - 1) or cuts.take() >= self.text.end
        is_exact = (start <= self.text.end) & is_last & self.allows(count - 1)
        return is_exact, (*parts, self.text.between(start, self.text.end))


@dataclass(frozen=True, eq=False)
class Separated(_Limited):
    """Between the occurrences of any text."""

    separator: Any

    def __iter__(self) -> Iterator[Any]:
        start, end, index = self.text.address, self.text.end, np.int64(0)
        while start <= end:
            place = searching.NOWHERE if self.is_rest(index) else searching.find(self.separator, start, end)
            stop = end if place < 0 else place
            yield self.text.between(start, stop)
            start, index = stop + size_of(self.separator), index + 1


@dataclass(frozen=True, eq=False)
class _Backward(_Limited):
    """The parts of `rsplit`, last first."""

    separator: Any

    def __iter__(self) -> Iterator[Any]:
        first, stop, index = self.text.address, self.text.end, np.int64(0)
        while stop >= first:
            if self.separator is None:
                rest = spaces.strip_right(self.text.between(first, stop), None)
                if rest.size == 0:
                    return
                stop = rest.end
                start = first if self.is_rest(index) else spaces.strip_right(rest, None, wanted=False).end
                place = start
            else:
                place = (
                    searching.NOWHERE
                    if self.is_rest(index)
                    else searching.find_last(self.separator, first, stop)
                )
                start = first if place < 0 else place + size_of(self.separator)
            yield self.text.between(start, stop)
            stop, index = place, index + 1


@dataclass(frozen=True, eq=False)
class FromRight(_Limited):
    separator: Any

    def _backward(self) -> _Backward:
        return _Backward(self.text, self.limit, self.separator)

    def __len__(self) -> int:
        return len(self._backward())

    def __iter__(self) -> Iterator[Any]:
        for index in range(len(self) - 1, -1, -1):
            yield self._backward().part(np.int64(index))[1]

    def part(self, index: Any) -> tuple[Any, Any]:
        return self._backward().part(len(self) - 1 - index)

    def leading(self, count: int) -> tuple[Any, tuple[Any, ...]]:
        is_exact, parts = self._backward().leading(count)
        return is_exact, parts[::-1]


@dataclass(frozen=True, eq=False)
class Lines(Parts):
    keeps_ends: Any

    def __iter__(self) -> Iterator[Any]:
        start, end = self.text.address, self.text.end
        breaks = ByteMarks(self.text, _STR_BREAKS if isinstance(self.text, str) else _BYTES_BREAKS)
        while start < end:
            stop = min(breaks.take(), end)
            after = stop + 1
            if (stop + 1 < end) & (byte_at(stop) == 13) & (byte_at(stop + 1) == 10):
                after = breaks.take() + 1
            elif isinstance(self.text, str) and (stop < end) & (byte_at(stop) >= 0x80):
                code = utf8.code_point_at(stop)
                if (code != 0x85) & (code | 1 != 0x2029):
                    continue
                after = stop + utf8.size_at(stop)
            yield self.text.between(start, min(after, end) if self.keeps_ends else stop)
            start = after
