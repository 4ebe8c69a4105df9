"""From what the user passed as inputs to the sources that a job runs over."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, Protocol

import numpy as np

from fanfold.compiler.snapshot import Snapshot
from fanfold.errors import ArgumentError, InputError
from fanfold.inputs.arrays import Elements, array_source, as_array
from fanfold.inputs.batches import Batches, BatchReader
from fanfold.inputs.lists import list_source
from fanfold.inputs.products import Product, product_source
from fanfold.inputs.ranges import range_source
from fanfold.inputs.source import SideBySide, Source, common_length, side_by_side
from fanfold.inputs.trials import Trials


def as_source(value: Any, *, compiled: bool) -> Source:
    """Compiled code needs numbers in arrays; plain Python takes any objects as they are."""
    match value:
        case np.ndarray() if type(value) is np.ndarray:
            return array_source(value, compiled=compiled)
        case range():
            return range_source(value, compiled=compiled)
        case Trials():
            return value
        case Product():
            return product_source([as_source(factor, compiled=compiled) for factor in value.inputs])
        case Snapshot():
            return as_source(value.value, compiled=compiled)
        case list() | tuple():
            return list_source(value) if compiled else Elements(value)
    if not isinstance(value, str | np.generic):
        if (array := as_array(value)) is not None:
            return array_source(array, compiled=compiled)
        if isinstance(value, Sequence):
            return as_source(list(value), compiled=compiled)
    raise ArgumentError(_why_not(value))


def _why_not(value: Any) -> str:
    kind = type(value).__name__
    match value:
        case Batches():
            return "ff.batches is read once, in order, so it cannot be part of another input."
        case str() | os.PathLike():
            return f"a {kind} is not an input. Pass an array, a list or a range, or pass it in params."
        case int() | float() | complex() | np.generic():
            return f"a single {kind} is not an input. Pass it in params, or use range(n) for n records."
        case Mapping():
            return f"a {kind} is not an input. Pass a list of its keys, values or items, or use params=."
        case Set():
            return f"a {kind} has no order, so its records have no numbers. Pass sorted(...) of it."
        case Iterable():
            return f"a {kind} has no length. Pass list(...) of it, or yield arrays to ff.batches(...)."
    return f"{kind} is not an input. Pass an array, a list, a range, ff.product, ff.trials or ff.batches."


class Reading(Protocol):
    """One job's pass over its inputs: a series of sources, each covering the next stretch of positions."""

    length: int | None  # of the whole, if that is known beforehand
    endless: bool

    def first(self) -> Source | None:
        """The source of the first stretch, which may be empty. None if not even an empty batch arrives."""

    def after(self, position: int) -> Source | None:
        """The source of the stretch that starts where the last one ended. None at the end."""

    def put_back(self) -> None:
        """Leave the inputs as they were before `first`."""


def read(inputs: Sequence[Any], *, compiled: bool) -> Reading:
    if not inputs:
        raise ArgumentError("a job needs at least one input, such as an array, a range or ff.trials(n).")
    if Batches in map(type, inputs):
        return _InBatches(inputs, compiled)
    return _Whole(side_by_side([as_source(each, compiled=compiled) for each in inputs]))


class _Whole:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.length = source.length
        self.endless = self.length is None

    def first(self) -> Source:
        return self._source

    def after(self, position: int) -> None:
        return None

    def put_back(self) -> None:
        pass


class _InBatches:
    """A stretch ends wherever a batch of any input does."""

    endless = False  # as far as can be told

    def __init__(self, inputs: Sequence[Any], compiled: bool) -> None:
        self._compiled = compiled
        # Other inputs first, so that a fault in one of them uses up no iterator.
        parts = [each if isinstance(each, Batches) else as_source(each, compiled=compiled) for each in inputs]
        self.length = common_length([part.length for part in parts if not isinstance(part, Batches)])
        self._parts = [
            BatchReader(part, self._batch_source, compiled=compiled) if isinstance(part, Batches) else part
            for part in parts
        ]
        self._readers = [part for part in self._parts if isinstance(part, BatchReader)]

    def first(self) -> Source | None:
        self._reach(0)
        return self._current()

    def after(self, position: int) -> Source | None:
        return self._current() if self._reach(position) else None

    def put_back(self) -> None:
        for reader in self._readers:
            reader.put_back()

    def _batch_source(self, batch: Any) -> Source:
        parts = batch if isinstance(batch, tuple) and batch else [batch]
        for part in parts:
            if isinstance(part, int | float | str | np.generic | dict | None):
                raise ArgumentError(
                    f"a batch is an array, a list or a tuple of them, not a {type(part).__name__}."
                )
        return side_by_side([as_source(part, compiled=self._compiled) for part in parts])

    def _reach(self, position: int) -> bool:
        more = {reader.reach(position) for reader in self._readers}
        if self.length is not None:
            more.add(position < self.length)
        if len(more) > 1:
            raise InputError(
                f"the inputs have unequal lengths: one ends after {position} records, and another goes on."
            )
        return more.pop()

    def _current(self) -> Source | None:
        sources = []
        for part in self._parts:
            source = part.batch if isinstance(part, BatchReader) else part
            if source is None:
                return None
            sources.append(source)
        if len(sources) == 1:
            return sources[0]
        lengths = [source.length for source in sources if source.length is not None]
        return SideBySide(tuple(sources), min(lengths, default=None))
