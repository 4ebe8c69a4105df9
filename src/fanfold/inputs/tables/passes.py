"""A job's pass over a table: learning which columns the mapper touches, and loading those."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from fanfold.errors import InputError
from fanfold.inputs.files.paths import File
from fanfold.inputs.pieces import Piece, Pieces, Unreadable
from fanfold.inputs.source import Source
from fanfold.inputs.tables import buffers, columns, objects
from fanfold.inputs.tables.binding import column_of
from fanfold.inputs.tables.protocol import Array, Batch, Chunk, DataType, Kind, Kinds, Store

COMPILED_ROWS, PLAIN_ROWS = 1 << 18, 1 << 14  # in a piece, where there is a choice


@dataclass(frozen=True)
class _Shown:
    """The columns that a row has, and their places in the store."""

    title: str
    names: tuple[str, ...]
    places: tuple[int, ...]


class TablePieces(Pieces):
    def __init__(
        self, store: Store, places: Sequence[int] | None, types: Mapping[int, DataType | None], compiled: bool
    ) -> None:
        """A type of None asks for lists rather than arrays."""
        self._store = store
        self._types = types
        self._compiled = compiled
        title = store.title if places is None else f"the chosen columns of {store.title}"
        places = range(len(store.names)) if places is None else places
        self._shown = _Shown(title, tuple(store.names[place] for place in places), tuple(places))
        self._touched: dict[int, Kind] = {}
        self.length, self.total, self.unit, self.files = store.length, store.total, store.unit, store.files

    def sample(self) -> Source:
        if not self._compiled or (not self._store.names and self._store.length == 0):
            return columns.Rows(columns.NoRows(), 0)
        return columns.Rows(columns.Fields(self._shown.names, self._shown.title, self._touch), 0)

    def _touch(self, number: int) -> columns.Column:
        place, name = self._shown.places[number], self._shown.names[number]
        if (kind := self._touched.get(place) or self._kind_of(place)) is None:
            return columns.NoRows()
        self._touched[place] = kind
        return column_of(pa.nulls(0, kind.type), kind, name)

    def _kind_of(self, place: int) -> Kind | None:
        wanted = self._types.get(place)
        kind = self._store.kind_of(place, wanted)
        if kind is None or place not in self._types:
            return kind
        return replace(kind, null_items=True) if wanted is None else replace(kind, type=wanted)

    def listed(self, skip: int) -> Iterator[Piece | None]:
        kinds, faults = self._touched, {}
        if not self._compiled:
            for place in self._shown.places:
                try:
                    kinds[place] = self._kind_of(place) or Kind(pa.null())
                except InputError as error:
                    faults[place] = str(error)
        for chunk in self._store.chunks(kinds, COMPILED_ROWS if self._compiled else PLAIN_ROWS):
            if chunk is None or skip:
                skip -= chunk is not None
                yield None
            elif self._compiled:
                yield _CompiledPiece(chunk, self._shown, kinds)
            else:
                yield _PlainPiece(chunk, self._shown, kinds, faults)

    def read_all(self) -> tuple[str, tuple[str, ...], tuple[Kind, ...], list[list[Array]]]:
        """The title, and each column's name, kind and parts."""
        shown = self._shown
        self._touched = {place: self._kind_of(place) or Kind(pa.null()) for place in shown.places}
        parts: dict[int, list[Array]] = {place: [] for place in shown.places}
        for piece in self.listed(0):
            if isinstance(piece, _TablePiece):
                if (batch := piece.chunk.read(self._touched)).fault is not None:
                    raise batch.fault
                for place in parts:
                    parts[place].append(piece.conformed(batch, place)[0])
        return shown.title, shown.names, tuple(self._touched.values()), list(parts.values())

    def fingerprint(self) -> object | None:
        if (of_store := self._store.fingerprint()) is None:
            return None
        types = [[place, str(type)] for place, type in sorted(self._types.items())]
        return ["table", of_store, list(self._shown.places), types, self._compiled]


@dataclass(frozen=True, eq=False)
class _TablePiece(Piece):
    chunk: Chunk
    shown: _Shown
    kinds: Kinds

    @property
    def weight(self) -> int:
        return self.chunk.weight

    @property
    def opens_file(self) -> bool:
        return self.chunk.opens_file

    @property
    def needs(self) -> File | None:
        return self.chunk.needs

    def described(self) -> Piece:
        return replace(self, chunk=self.chunk.described())

    def carried(self) -> Piece:
        return replace(self, chunk=self.chunk.carried(self.kinds))

    def where(self, number: int) -> str | None:
        return None if self.chunk.file is None else f"{self.chunk.file}, row {number + 1}"

    def conformed(self, batch: Batch, place: int) -> tuple[Array, Kind, str]:
        kind, name = self.kinds[place], self.shown.names[self.shown.places.index(place)]
        subject = f"the column {name!r} of {self.chunk.file or 'the table'}"
        try:
            array = buffers.whole(batch.arrays[place])
            array = array if array.type == kind.type else array.cast(kind.type)
        except pa.ArrowException as error:
            raise InputError(f"cannot read {subject} as {kind.type}: {error}") from None
        if array.null_count and not kind.nullable:
            raise InputError(f"{subject} has nulls, though its statistics say that it has none.")
        if not kind.null_items and buffers.has_null_items(array):
            raise InputError(
                f"{subject} has a null in a list of numbers, which an array cannot hold. "
                f"Pass types={{{name!r}: list}} to read lists, with None."
            )
        return array, kind, name


@dataclass(frozen=True, eq=False)
class _CompiledPiece(_TablePiece):
    def load(self) -> Source:
        batch = self.chunk.read(self.kinds)
        loaded = {place: column_of(*self.conformed(batch, place)) for place in self.kinds}
        shown = self.shown
        fields = columns.Fields(shown.names, shown.title, lambda number: loaded[shown.places[number]])
        rows = columns.Rows(fields, batch.length)
        if batch.fault is not None:
            raise Unreadable(rows, str(batch.fault), is_placed=True)
        return rows


@dataclass(frozen=True, eq=False)
class _PlainPiece(_TablePiece):
    faults: Mapping[int, str]  # why a column cannot be read

    def load(self) -> Source:
        batch = self.chunk.read({})
        met: list[InputError] = []
        lazy = objects.Columns(self.shown.names, self.shown.title, functools.partial(self._read, met))
        rows = PlainRows(lazy, batch.length, met)
        if batch.fault is not None:
            raise Unreadable(rows, str(batch.fault), is_placed=True)
        return rows

    def check(self, loaded: Any) -> None:
        if loaded.faults_met:
            raise loaded.faults_met[0]

    def _read(self, met: list[InputError], number: int) -> Sequence[Any]:
        place = self.shown.places[number]
        if place in self.faults:
            return _CutShort([], InputError(self.faults[place]), met)
        try:
            batch = self.chunk.read({place: self.kinds[place]})
            values = objects.objects_of(*self.conformed(batch, place))
        except InputError as error:
            return _CutShort([], error, met)
        return values if batch.fault is None else _CutShort(values, batch.fault, met)


class _CutShort(list[Any]):
    """A column up to its fault. That is noted when it is met, since the mapper may catch it."""

    def __init__(self, values: list[Any], fault: InputError, met: list[InputError]) -> None:
        super().__init__(values)
        self._fault = fault
        self._met = met

    def __getitem__(self, index: Any) -> Any:
        if index < len(self):
            return super().__getitem__(index)
        self._met[:] = self._met or [self._fault]
        raise self._fault


@dataclass(frozen=True, eq=False)
class PlainRows:
    """A column is read when the mapper first asks for it."""

    columns: objects.Columns
    length: int
    faults_met: list[InputError]
    types = ("row",)

    def record(self, position: int) -> tuple[Any, ...]:
        return (objects.Row(self.columns, position),)
