"""`ff.batches`: records that arrive an array at a time, and are read once."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.dlpack import fetch
from fanfold.errors import ArgumentError, InputError
from fanfold.inputs.arrays import Elements
from fanfold.inputs.products import Pairs
from fanfold.inputs.ranges import Integers
from fanfold.inputs.source import SideBySide, Source
from fanfold.results.brief import call
from fanfold.structs import dataclass


class Batches:
    """An iterable of batches. An iterator serves one job: a second would silently miss records."""

    def __init__(self, iterable: Iterable[Any]) -> None:
        self.iterable = iterable
        self._spent = False

    def __repr__(self) -> str:
        return call("batches", self.iterable)

    def take(self) -> Iterator[Any]:
        if self._spent:
            raise InputError(
                "an earlier job has used the iterator of this ff.batches. Make a new one for each job."
            )
        self._spent = isinstance(self.iterable, Iterator)
        return iter(self.iterable)

    def put_back(self, taken: list[Any], rest: Iterator[Any]) -> None:
        """Undo a `take` that only looked at the first batches."""
        if self._spent:
            self.iterable = itertools.chain(taken, rest)
            self._spent = False


def batches(iterable: Iterable[Any]) -> Batches:
    """The records of each array that the iterable yields, in bounded memory. It may be endless.

    A tuple of arrays gives several arguments. A batch is finished with before the next is asked for, so
    the producer may reuse its buffers.
    """
    if not isinstance(iterable, Iterable) or isinstance(iterable, str):
        raise ArgumentError(f"ff.batches needs an iterable of arrays, not {type(iterable).__name__}.")
    return Batches(iterable)


@dataclass(frozen=True, eq=False)
class Batch:
    """The records of one batch, at the job's positions from `first` up to `length`."""

    source: Source
    first: np.int64
    length: int

    @property
    def types(self) -> tuple[str, ...]:
        return self.source.types

    def record(self, position: int) -> tuple[Any, ...]:
        return self.source.record(int(np.int64(position) - self.first))


class BatchReader:
    """One job's pass over an `ff.batches`."""

    def __init__(self, batches: Batches, convert: Callable[[Any], Source], *, compiled: bool) -> None:
        self._batches = batches
        self._iterator = batches.take()
        self._convert = convert
        self._compiled = compiled
        self._number = -1
        self._item: Any = None
        self._types: str | None = None
        self.batch: Batch | None = None  # the latest, which is empty only if all have been

    def reach(self, position: int) -> bool:
        """Make `batch` the one that holds this position. False if the records end there."""
        if self.batch is not None and position < self.batch.length:
            return True
        for item in self._iterator:
            self._number += 1
            self._item = item
            source = self._source(item)
            assert source.length is not None
            if source.length or self.batch is None:
                self.batch = Batch(source, np.int64(position), position + source.length)
            if source.length:
                self._check_types(source)
                return True
        return False

    def put_back(self) -> None:
        self._batches.put_back([] if self._number < 0 else [self._item], self._iterator)

    def _source(self, item: Any) -> Source:
        try:
            source = self._convert(item)
        except (ArgumentError, InputError) as error:
            raise type(error)(f"batch {self._number} of ff.batches: {error}") from None
        if source.length is None:
            raise InputError(f"batch {self._number} of ff.batches is endless. Yield arrays.")
        return _laid_out(source) if self._compiled else source

    def _check_types(self, source: Source) -> None:
        types = ", ".join(source.types)
        if self._types is None:
            self._types = types
        elif types != self._types:
            raise InputError(
                f"batch {self._number} of ff.batches holds {types}, but earlier ones held {self._types}. "
                "Give every batch the same dtype and row shape."
            )


def _laid_out(source: Source) -> Source:
    """The same records in one memory layout, whatever the producer's, so that one kernel reads them all."""
    match source:
        case Elements(array):
            return Elements(canonical(array))
        case Integers(start, step, length):
            return Integers(start or np.int64(0), np.int64(1) if step is None else step, length)
        case Pairs(outer, inner):
            return replace(source, outer=_laid_out(outer), inner=_laid_out(inner))
        case SideBySide(sources):
            return replace(source, sources=tuple(map(_laid_out, sources)))
    return source


def canonical(array: NDArray[Any]) -> NDArray[Any]:
    if not array.flags.c_contiguous or not array.flags.aligned:
        fetch([array], ["cpu"])
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    # An axis of length one may have any stride in a contiguous array. Reshaping gives it the usual one.
    # It also gives a new object, by which a device knows that a buffer may have been filled again.
    return array.reshape(-1).reshape(array.shape) if array.size else array
