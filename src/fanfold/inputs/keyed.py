"""A keyed result as an input. A record is a key and its value."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fanfold.inputs.pieces import InPieces, Piece, Pieces
from fanfold.partials.spilling import is_mapped, release, size_of
from fanfold.results import KeyedResult
from fanfold.results.columns import Column, Fields, pairs_of
from fanfold.results.mapping import chunks_of
from fanfold.structs import dataclass

_PIECE_BYTES = 1 << 21


@dataclass(frozen=True, eq=False)
class CompiledPairs:
    keys: Any  # these two are the columns of a lookup table
    values: Any
    first: np.int64
    length: int
    types: tuple[str, ...]

    def record(self, position: int) -> tuple[Any, ...]:
        row = self.first + np.int64(position)
        return self.keys.at(row), self.values.at(row)


@dataclass(frozen=True, eq=False)
class PlainPairs:
    pairs: Column
    types: tuple[str, ...]

    @property
    def length(self) -> int:
        return len(self.pairs)

    def record(self, position: int) -> tuple[Any, ...]:
        pair: tuple[Any, ...] = self.pairs.item(position)
        return pair


def keyed_source(result: KeyedResult, *, compiled: bool) -> CompiledPairs | PlainPairs:
    keys, values = result.key_column, result.value_column
    types = tuple(type(column.item(0)).__name__ if len(column) else "object" for column in (keys, values))
    if not compiled:
        return PlainPairs(pairs_of(keys, values), types)
    from fanfold.results import compiled as columns

    return CompiledPairs(columns.compiled(keys), columns.compiled(values), np.int64(0), len(keys), types)


def in_pieces_if_spilled(value: Any) -> Any:
    is_spilled = isinstance(value, KeyedResult) and is_mapped((value.key_column, value.value_column))
    return InStretches(value) if is_spilled else value


@dataclass(frozen=True, eq=False)
class InStretches(InPieces):
    """Read a piece at a time, so that its pages can be dropped behind the job."""

    result: KeyedResult

    def open(self, *, compiled: bool) -> Pieces:
        pairs = pairs_of(self.result.key_column, self.result.value_column)
        return _Stretches(pairs, keyed_source(self.result, compiled=compiled))


@dataclass(frozen=True, eq=False)
class _Stretch(Piece):
    source: CompiledPairs | PlainPairs

    def load(self) -> CompiledPairs | PlainPairs:
        return self.source

    def release(self, loaded: Any) -> None:
        release(self.source)


class _Stretches(Pieces):
    def __init__(self, pairs: Fields, whole: CompiledPairs | PlainPairs) -> None:
        self._pairs = pairs
        self._whole = whole
        self.length = len(pairs)
        self._step = max(_PIECE_BYTES * len(pairs) // max(size_of(pairs), 1), 1)

    def sample(self) -> CompiledPairs | PlainPairs:
        return self._stretch(0)

    def listed(self, skip: int) -> Iterator[Piece]:
        for start in range(skip * self._step, len(self._pairs), self._step):
            yield _Stretch(self._stretch(start))

    def fingerprint(self) -> object:
        return [zlib.crc32(pickle.dumps(chunk)) for chunk in chunks_of(self._pairs, self._step)]

    def _stretch(self, start: int) -> CompiledPairs | PlainPairs:
        stop = min(start + self._step, len(self._pairs))
        if isinstance(self._whole, PlainPairs):
            return replace(self._whole, pairs=self._pairs.cut(start, stop))
        return replace(self._whole, first=np.int64(start), length=stop - start)
