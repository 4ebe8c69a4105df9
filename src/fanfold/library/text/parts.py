"""The list that a split gives. It holds no items: each is found when it is asked for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from fanfold.compiler.intrinsics import StandIn, is_constant, rarely
from fanfold.errors import CompileError
from fanfold.structs import dataclass


def as_index(index: Any) -> Any:
    if not isinstance(index, int | np.integer):
        raise CompileError(f"an index or a count must be an integer, not {type(index).__name__}.")
    return np.int64(index)


def stepped(chosen: slice, length: Any) -> tuple[Any, Any, Any]:
    """The first index, the step and the number of items of a slice."""
    step = np.int64(1) if chosen.step is None else as_index(chosen.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low = -np.int64(step < 0)
    high = np.int64(length) + low

    def bound(index: Any, default: Any) -> Any:
        if index is None:
            return default
        return max(as_index(index) + length, low) if index < 0 else min(as_index(index), high)

    start = bound(chosen.start, high if step < 0 else low)
    stop = bound(chosen.stop, low if step < 0 else high)
    distance = start - stop if step < 0 else stop - start
    stride = abs(max(step, 1 - 2**63))  # the least int64 has no opposite
    return start, step, (distance - 1) // stride + 1 if distance > 0 else np.int64(0)


@dataclass(frozen=True, eq=False)
class Parts(StandIn):
    """A subclass gives `__iter__`, and replaces whatever else it can do faster."""

    stands_for: ClassVar[type] = list

    text: Any

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError

    def __len__(self) -> int:
        count = np.int64(0)
        for _ in self:
            count = count + 1
        return int(count)

    def part(self, index: Any) -> tuple[Any, Any]:
        """Whether there is a part at an index that is not negative, and that part."""
        for part in self:
            if index == 0:
                return True, part
            index = index - 1
        return False, self.text

    def leading(self, count: int) -> tuple[Any, tuple[Any, ...]]:
        """Whether there are just so many parts, and those parts."""
        parts, seen = (self.text,) * count, np.int64(0)
        for part in self:
            parts = tuple([part if seen == place else old for place, old in enumerate(parts)])
            seen = seen + 1
        return seen == count, parts

    def __unpack__(self, count: int) -> tuple[Any, ...]:
        is_exact, parts = self.leading(count)
        if rarely(not is_exact):
            found = len(self)
            if found > count:
                raise ValueError(f"too many values to unpack (expected {count})")
            raise ValueError(f"not enough values to unpack (expected {count}, got {found})")
        return parts

    def __unpack_starred__(self, before: int, after: int) -> tuple[Any, ...]:
        found, needed = len(self), before + after
        if found < needed:
            raise ValueError(f"not enough values to unpack (expected at least {needed}, got {found})")
        rest = Selection(self.text, self, np.int64(before), np.int64(1), np.int64(found - needed))
        head = [self.part(np.int64(index))[1] for index in tuple(range(before))]
        tail = [self.part(np.int64(found) + index)[1] for index in tuple(range(-after, 0))]
        return (*head, rest, *tail)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            start, step, count = stepped(index, len(self))
            return Selection(self.text, self, start, step, count)
        place = as_index(index) + len(self) if index < 0 else as_index(index)
        exists, part = self.part(max(place, 0))
        if (place < 0) | (not exists):
            raise IndexError("list index out of range")
        return part

    def __contains__(self, item: Any) -> bool:
        for part in self:
            if part == item:
                return True
        return False

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, list):
            return False
        if len(self) != len(other):
            return False
        for index, item in enumerate(other):
            if self.part(np.int64(index))[1] != item:
                return False
        return True

    def count(self, item: Any) -> int:
        return sum(part == item for part in self)

    def index(self, item: Any) -> int:
        for place, part in enumerate(self):
            if part == item:
                return place
        raise ValueError(f"{item!r} is not in list")


@dataclass(frozen=True, eq=False)
class Selection(Parts):
    """A slice of other parts."""

    whole: Any
    start: Any
    step: Any
    length: Any

    def __len__(self) -> int:
        return int(self.length)

    def part(self, index: Any) -> tuple[Any, Any]:
        if index >= self.length:
            return False, self.text
        return True, self.whole.part(self.start + index * self.step)[1]

    def __iter__(self) -> Iterator[Any]:
        if not (is_constant(self.step) and self.step > 0):
            for index in range(self.length):
                yield self.whole.part(self.start + index * self.step)[1]
            return
        wait, left = self.start, self.length
        for part in self.whole:
            if left == 0:
                return
            if wait == 0:
                yield part
                wait, left = self.step, left - 1
            wait = wait - 1
