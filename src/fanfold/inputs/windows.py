"""Sources cut down to the records of one span, to be sent to another process."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fanfold.inputs.arrays import Elements, array_source
from fanfold.inputs.batches import Batch
from fanfold.inputs.keyed import PlainPairs
from fanfold.inputs.products import Pairs
from fanfold.inputs.source import SideBySide, Source


class Cuttable(ABC):
    @abstractmethod
    def cut(self, start: int, stop: int) -> Source:
        """These records alone, numbered from 0."""


def window(source: Source, start: int, stop: int) -> Source:
    """A source with the same records at these positions, that holds no others if it can help it."""
    match source:
        case Elements(items):
            return _Slice(items[start:stop], start)
        case SideBySide(sources):
            return replace(source, sources=tuple(window(each, start, stop) for each in sources))
        case Batch(inner, first):
            return replace(source, source=window(inner, start - int(first), stop - int(first)))
        case PlainPairs(pairs):
            return Batch(replace(source, pairs=pairs.cut(start, stop)), np.int64(start), stop)
        case Cuttable():
            return Batch(source.cut(start, stop), np.int64(start), stop)
        case Pairs(outer, inner, count):
            low, high = start % count, (stop - 1) % count + 1
            if stop - start < count and low < high:
                inner = window(inner, low, high)
            elif stop - start < count:
                inner = _Ends(window(inner, 0, high), window(inner, low, count), high)
            return replace(source, outer=window(outer, start // count, (stop - 1) // count + 1), inner=inner)
    return source


@dataclass(frozen=True, eq=False)
class _Slice:
    items: Any
    first: int
    length = None
    types = ("object",)

    def record(self, position: int) -> tuple[Any, ...]:
        return (self.items[position - self.first],)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.items, self.first)


def _received(items: Any, first: int) -> _Slice:
    """Pickling loses an array's protection."""
    return _Slice(
        array_source(items, compiled=False).array if isinstance(items, np.ndarray) else items, first
    )


@dataclass(frozen=True, eq=False)
class _Ends:
    """For a span that runs off the end of a product's inner input, and starts on it again."""

    head: Source
    tail: Source
    head_length: int
    length = None

    @property
    def types(self) -> tuple[str, ...]:
        return self.head.types

    def record(self, position: int) -> tuple[Any, ...]:
        return (self.head if position < self.head_length else self.tail).record(position)
