"""From what the user passed as inputs to the sources that a job runs over.

What only text, tables, keyed results and memory maps need is imported when one of them turns up.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import is_dataclass
from typing import Any, Protocol

import numpy as np

from fanfold import results
from fanfold.compiler.snapshot import Snapshot, unchanging
from fanfold.dlpack import borrow, is_on_gpu
from fanfold.errors import ArgumentError, InputError
from fanfold.inputs.arrays import Elements, array_source, as_array
from fanfold.inputs.batches import Batches, BatchReader
from fanfold.inputs.lists import list_source
from fanfold.inputs.pieces import InPieces, Piece, PieceReader, Pieces, placed
from fanfold.inputs.products import Product, product_source
from fanfold.inputs.ranges import range_source
from fanfold.inputs.source import Made, SideBySide, Source, Whole, common_length, side_by_side
from fanfold.inputs.trials import Trials

_LONGEST_PATH = 4096
_SHORT_LIST = 256
_WHOLE = frozenset({np.ndarray, range, Trials, Product, Made, list})


def as_source(value: Any, *, compiled: bool) -> Source:
    """Compiled code needs numbers in arrays; plain Python takes any objects as they are."""
    match value:
        case np.ndarray() if type(value) is np.ndarray:
            if compiled and value.dtype.kind in "OSTU":
                from fanfold.inputs.texts import text_class, text_source

                if cls := text_class(value):
                    return text_source(value.tolist(), cls)
            return array_source(value, compiled=compiled)
        case range():
            return range_source(value, compiled=compiled)
        case Trials():
            return value
        case Whole():
            return value.source(compiled)
        case Product():
            return product_source([as_source(factor, compiled=compiled) for factor in value.inputs])
        case Snapshot():
            return value.converted(_constant_source) if compiled else as_source(value.value, compiled=False)
        case Mapping() if isinstance(value, results.KeyedResult):
            from fanfold.inputs.keyed import keyed_source

            return keyed_source(value, compiled=compiled)
        case list() | tuple():
            return list_source(value) if compiled else Elements(value)
    if compiled and is_on_gpu(value):
        return array_source(borrow(value), compiled=True)
    from fanfold.inputs.tables.table import is_table

    if not isinstance(value, str | np.generic) and not _names_a_file(value) and not is_table(value):
        if (array := as_array(value)) is not None:
            return as_source(array, compiled=compiled)
        if isinstance(value, Sequence):
            return as_source(list(value), compiled=compiled)
    raise ArgumentError(_why_not(value))


def _constant_source(value: Any) -> Source:
    source = as_source(value, compiled=True)
    parts: list[Any] = [source]
    for part in parts:
        if isinstance(part, np.ndarray):
            unchanging(part)
        elif isinstance(part, tuple):
            parts += part
        elif is_dataclass(part) and not isinstance(part, type):
            parts += vars(part).values()
    return source


def _names_a_file(value: Any) -> bool:
    """Bytes are an input, but those that spell a file's name are far more likely a slip."""
    return isinstance(value, bytes) and len(value) < _LONGEST_PATH and os.path.isfile(value)


def _why_not(value: Any) -> str:
    from fanfold.inputs.tables.table import is_table

    kind = type(value).__name__
    match value:
        case Batches():
            return "ff.batches is read once, in order, so it cannot be part of another input."
        case InPieces():
            return "files are read a piece at a time, so they cannot be part of another input."
        case _ if is_table(value):
            return f"a {kind} is not an input as it is. Pass ff.table(...) of it, or some of its columns."
        case str() | bytes() | os.PathLike():
            return (
                f"a {kind} is not an input. To read a file, pass ff.lines(path), ff.text(path, width) or "
                "ff.table(path). A value that every record needs goes in params."
            )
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

    def where(self, position: int) -> str | None:
        """The place in a file of a record of the latest stretch."""

    def check(self) -> None:
        """Raises if the records of the latest stretch cannot be trusted."""


class PiecewiseReading(ABC):
    """A pass in which the workers load the pieces. `first` is only there to be compiled against."""

    endless = False
    length: int | None
    pieces: Pieces

    @abstractmethod
    def first(self) -> Source: ...

    @abstractmethod
    def source_of(self, piece: Piece, loaded: Source, first: int) -> Source:
        """The job's records at the positions of a piece."""

    def after(self, position: int) -> None:
        """Told where the pieces ended."""
        if self.length is not None and position != self.length:
            raise _unequal(position)

    def put_back(self) -> None:
        self.pieces.close()

    def where(self, position: int) -> None:  # noqa: B027
        """Only the holder of the pieces knows."""

    def check(self) -> None:  # noqa: B027
        """The workers check their own pieces."""


def read(inputs: Sequence[Any], *, compiled: bool) -> Reading:
    if not inputs:
        raise ArgumentError("a job needs at least one input, such as an array, a range or ff.trials(n).")
    if not _WHOLE.issuperset(map(type, inputs)):
        from fanfold.inputs.keyed import in_pieces_if_spilled
        from fanfold.inputs.mapped import large_memmaps

        inputs = list(map(in_pieces_if_spilled, inputs))
        streams = [each for each in inputs if isinstance(each, Batches | InPieces)]
        if len(streams) == 1 and isinstance(streams[0], InPieces):
            return _OnePieced(inputs, compiled)
        if streams:
            return InBatches(inputs, compiled)
        if memmaps := large_memmaps(inputs):
            return _Mapped(side_by_side([as_source(each, compiled=compiled) for each in inputs]), memmaps)
    return _Whole(side_by_side([as_source(each, compiled=compiled) for each in inputs]))


def small_source(inputs: Sequence[Any]) -> Source | None:
    """The source for compiled code, if the inputs are of kinds that take no time to read."""
    sources: list[Source] = []
    for value in inputs:
        kind = type(value)
        if kind is np.ndarray and value.ndim:
            sources.append(Elements(value))  # no translation fits a dtype that `as_source` would turn down
        elif kind is Trials:
            sources.append(value)
        elif _is_small(value):
            sources.append(as_source(value, compiled=True))
        else:
            return None
    return sources[0] if len(sources) == 1 else side_by_side(sources) if sources else None


def _is_small(value: Any) -> bool:
    if type(value) is Product:
        return all(type(each) is Trials or _is_small(each) for each in value.inputs)
    if type(value) is Snapshot:
        return type(value.value) is np.ndarray  # which is read only once
    if type(value) is np.ndarray:
        return value.dtype.kind in "biuf"
    return type(value) is range or (type(value) is list and len(value) <= _SHORT_LIST)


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

    def where(self, position: int) -> None:
        return None

    def check(self) -> None:
        pass


class _OnePieced(PiecewiseReading):
    """An input in pieces, with any whole ones beside it."""

    def __init__(self, inputs: Sequence[Any], compiled: bool) -> None:
        self._parts = [
            None if isinstance(each, InPieces) else as_source(each, compiled=compiled) for each in inputs
        ]
        self.pieces = inputs[self._parts.index(None)].open(compiled=compiled)
        self.length = common_length([part.length for part in self._parts if part is not None])
        self.length = common_length([self.length, self.pieces.length])

    def first(self) -> Source:
        return self._beside(placed(self.pieces.sample(), 0, None))

    def source_of(self, piece: Piece, loaded: Source, first: int) -> Source:
        source = placed(loaded, first, piece)
        if self.length is not None and source.length > self.length:
            raise _unequal(self.length)
        return self._beside(source)

    def _beside(self, source: Source) -> Source:
        if len(self._parts) == 1:
            return source
        return SideBySide(tuple(source if part is None else part for part in self._parts), source.length)


class _Mapped(PiecewiseReading):
    """Whole inputs, some of them large `np.memmap`s. Their pieces only say which pages are finished with."""

    def __init__(self, source: Source, memmaps: Sequence[np.memmap[Any, Any]]) -> None:
        from fanfold.inputs.mapped import MappedRows

        self._source = source
        self.length = source.length
        self.pieces = MappedRows(source, memmaps)

    def first(self) -> Source:
        return self._source

    def source_of(self, piece: Piece, loaded: Source, first: int) -> Source:
        return self._source


def _unequal(position: int) -> InputError:
    return InputError(
        f"the inputs have unequal lengths: one ends after {position} records, and another goes on."
    )


class InBatches:
    """A stretch ends wherever a batch of any input does. Beside these, pieces are loaded as batches are."""

    endless = False  # as far as can be told

    def __init__(self, inputs: Sequence[Any], compiled: bool) -> None:
        self._compiled = compiled
        # Other inputs first, so that a fault in one of them uses up no iterator.
        parts = [self._part(each) for each in inputs]
        self.length = common_length([part.length for part in parts if not isinstance(part, Batches)])
        self._parts = [
            BatchReader(part, self._batch_source, compiled=compiled) if isinstance(part, Batches) else part
            for part in parts
        ]
        self._readers = [part for part in self._parts if isinstance(part, BatchReader | PieceReader)]

    def _part(self, value: Any) -> Batches | PieceReader | Source:
        if isinstance(value, InPieces):
            return PieceReader(value.open(compiled=self._compiled))
        return value if isinstance(value, Batches) else as_source(value, compiled=self._compiled)

    def first(self) -> Source | None:
        for reader in self._readers:
            if isinstance(reader, BatchReader):
                reader.reach(0)
        return self._current()

    def after(self, position: int) -> Source | None:
        return self._current() if self._reach(position) else None

    def put_back(self) -> None:
        for reader in self._readers:
            if isinstance(reader, BatchReader):
                reader.put_back()

    def where(self, position: int) -> str | None:
        places = [reader.where(position) for reader in self._readers if isinstance(reader, PieceReader)]
        return " and ".join(filter(None, places)) or None

    def check(self) -> None:
        for reader in self._readers:
            if isinstance(reader, PieceReader):
                reader.check()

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
            raise _unequal(position)
        return more.pop()

    def _current(self) -> Source | None:
        sources = []
        for part in self._parts:
            source = part.batch if isinstance(part, BatchReader | PieceReader) else part
            if source is None:
                return None
            sources.append(source)
        if len(sources) == 1:
            return sources[0]
        lengths = [source.length for source in sources if source.length is not None]
        return SideBySide(tuple(sources), min(lengths, default=None))
