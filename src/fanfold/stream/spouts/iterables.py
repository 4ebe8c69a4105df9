"""Spouts over Python's iterables, and over `ff.batches` of arrays."""

from __future__ import annotations

import itertools
import os
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fanfold.errors import ArgumentError, InputError
from fanfold.inputs.batches import Batches
from fanfold.inputs.missing import refuse_masked, refuse_nulls
from fanfold.inputs.tables.table import is_table
from fanfold.stream.protocol import CHUNK_BYTES, Chunk, Context, Reader, Spout
from fanfold.stream.spouts.feeder import Feeder
from fanfold.stream.spouts.floor import Floor
from fanfold.stream.state import Store
from fanfold.stream.values import Columns, Values, bytes_each, select

# Python objects hold the GIL while they are worked on, so a chunk of them must be quick to pass.
_MOST_OBJECTS = 4096
_MOST_ARRAYS_WAITING = 2


@dataclass(frozen=True)
class Iterated(Spout):
    source: Any  # or a function that gives each task its own
    repeats: bool  # it gives the same tuples on every run

    @property
    def most_tasks(self) -> int | None:  # type: ignore[override]
        return None if _is_sequence(self.source) or _is_function(self.source) else 1

    def open(self, context: Context) -> Reader:
        if _is_sequence(self.source):
            return _SequenceReader(context, self.source)
        source = _checked(self.source(context)) if _is_function(self.source) else self.source
        reader = _ArraysReader if isinstance(source, Batches) else _ObjectsReader
        return reader(context, source, self.repeats)


def as_spout(source: Any) -> Spout:
    if isinstance(source, Spout):
        return source
    return Iterated(source if _is_function(source) else _checked(source), _is_sequence(source))


def replayable(source: Iterable[Any] | Callable[[Context], Iterable[Any]] | Batches) -> Spout:
    """An iterable that gives the same tuples on every run, so a restart passes over those that are done."""
    return Iterated(source if _is_function(source) else _checked(source), repeats=True)


def _is_sequence(source: Any) -> bool:
    return isinstance(source, list | tuple | range | np.ndarray)


def _is_function(source: Any) -> bool:
    return callable(source) and not isinstance(source, Iterable)


def _checked(source: Any) -> Any:
    if isinstance(source, str | bytes | os.PathLike):
        raise ArgumentError(
            f"a spout is not a path or a text. To read a file, use stream.follow({source!r})."
        )
    _refuse_table(source)
    if not isinstance(source, Iterable | Batches) or getattr(source, "ndim", 1) == 0:
        raise ArgumentError(f"a spout is an iterable of tuples, not {type(source).__name__}.")
    if isinstance(source, np.ndarray):
        refuse_masked(source)
    return source


def _refuse_table(value: Any) -> None:
    """Iterating over one gives its columns or their names, and an array of one makes floats of integers."""
    if is_table(value):
        raise ArgumentError(
            f"a spout cannot read a {type(value).__name__} as it is. Give it the rows, or ff.batches of "
            "tuples of its columns."
        )


class _Counted(Reader):
    """Tuples are numbered as they come. With state, a source that repeats goes on from the first unacked."""

    def __init__(self, context: Context, repeats: bool, first: int = 0, step: int = 1) -> None:
        self._lane = context.name if repeats else f"{context.name}/{secrets.token_hex(4)}"
        self._store = (
            Store(context, {"kind": "iterable"}, durable=False) if repeats and context.state else None
        )
        self._first, self._step = first, step
        self.count = (self._store.get("floor") if self._store else None) or 0
        self._floor = Floor(self.count)

    def chunk(self, values: Values) -> Chunk:
        start, self.count = self.count, self.count + len(values)
        offsets = range(self._offset(start), self._offset(self.count), self._step)
        return Chunk(values, self._lane, offsets, (start, self.count))

    def _offset(self, count: int) -> int:
        return self._first + count * self._step

    def ack(self, chunks: Sequence[Chunk]) -> None:
        for chunk in chunks:
            self._floor.ack(*chunk.handle)
        if self._store is not None:
            self._store.put("floor", self._floor.value)

    def floors(self) -> Mapping[str, int]:
        return {self._lane: self._offset(self._floor.value)}

    def close(self, completed: bool) -> None:
        if self._store is not None:
            self._store.close(remove=completed)


class _SequenceReader(_Counted):
    """Tasks take the items in turn. An offset is the item's index."""

    def __init__(self, context: Context, items: Any) -> None:
        super().__init__(context, True, context.task, context.tasks)
        self._items = items

    def read(self, most: int, timeout: float) -> Chunk | None:
        items, start = self._items, self._offset(self.count)
        if start >= len(items):
            self.ended = True
            return None
        most = min(most, CHUNK_BYTES // bytes_each([items[start]]) or 1)
        if isinstance(items, np.ndarray):
            return self.chunk(items[start : start + most * self._step : self._step])
        return self.chunk(list(items[start : start + min(most, _MOST_OBJECTS) * self._step : self._step]))


class _Fed(_Counted):
    _feeder: Feeder

    def stop(self) -> None:
        self._feeder.stop()

    def close(self, completed: bool) -> None:
        self._feeder.stop()
        super().close(completed)


class _ObjectsReader(_Fed):
    def __init__(self, context: Context, source: Iterable[Any], repeats: bool) -> None:
        super().__init__(context, repeats)
        self._feeder = Feeder(
            itertools.islice(source, self.count, None) if self.count else source, context.name
        )

    def read(self, most: int, timeout: float) -> Chunk | None:
        values = self._feeder.take(most, timeout)
        self.ended = self._feeder.ended
        if not values:
            return None
        self._feeder.allow(min(most, _MOST_OBJECTS, CHUNK_BYTES // bytes_each(values) or 1))
        return self.chunk(values)


class _ArraysReader(_Fed):
    def __init__(self, context: Context, source: Batches, repeats: bool) -> None:
        super().__init__(context, repeats)
        self._feeder = Feeder(map(_owned, source.take()), context.name)
        self._feeder.allow(_MOST_ARRAYS_WAITING)
        self._values: Values = []
        self._start = self.count  # in `_values`, or beyond it while those that are done are passed over

    def read(self, most: int, timeout: float) -> Chunk | None:
        while self._start >= len(self._values):
            if not (taken := self._feeder.take(1, timeout)):
                self.ended = self._feeder.ended
                return None
            self._start -= len(self._values)
            self._values = taken[0]
        most = min(most, CHUNK_BYTES // bytes_each(self._values) or 1)
        values = select(self._values, slice(self._start, self._start + most))
        self._start += len(values)
        return self.chunk(values)


def _owned(item: Any) -> Values:
    """A copy, since the producer may reuse its buffers."""
    if isinstance(item, tuple):
        fields = tuple(map(_owned, item))
        if len(set(map(len, fields))) != 1:
            raise InputError("the arrays in one batch of ff.batches must have one length.")
        return Columns(fields, type(item) if hasattr(item, "_fields") else tuple)
    if isinstance(item, list):
        return list(item)
    if type(item) is not np.ndarray:
        _refuse_table(item)
        refuse_masked(item)
        refuse_nulls(item)
    if (array := np.array(item)).ndim == 0:
        raise InputError(f"ff.batches must yield arrays, not {type(item).__name__}.")
    return array
