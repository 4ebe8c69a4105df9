"""`ff.const` of an `ff.table`: its columns read once, and kept decoded."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from fanfold.errors import InputError
from fanfold.inputs.source import Source, Whole
from fanfold.inputs.tables import columns, objects
from fanfold.inputs.tables.binding import column_of
from fanfold.inputs.tables.passes import PlainRows, TablePieces
from fanfold.inputs.tables.protocol import Array, Kind
from fanfold.inputs.tables.table import Table
from fanfold.inputs.windows import Cuttable
from fanfold.results.brief import counted


@dataclass(frozen=True, eq=False)
class HeldTable(Whole):
    title: str
    names: tuple[str, ...]
    arrays: tuple[Array, ...]
    kinds: tuple[Kind, ...]
    length: int

    def __repr__(self) -> str:
        return f"<{self.title}: {counted(self.length, 'row')}>"

    def source(self, compiled: bool) -> Source:
        described = list(zip(self.arrays, self.kinds, self.names, strict=True))
        if not compiled:
            lazy = objects.Columns(
                self.names, self.title, lambda number: objects.objects_of(*described[number])
            )
            return _PlainRows(lazy, self.length, [], self)
        if not self.length:
            return columns.Rows(columns.NoRows(), 0)
        loaded = tuple([column_of(*each) for each in described])
        return _Rows(columns.Fields(self.names, self.title, loaded.__getitem__), self.length, loaded)


@dataclass(frozen=True, eq=False)
class _Rows(columns.Rows):
    loaded: tuple[Any, ...]  # where the arrays can be found, to be marked as unchanging


@dataclass(frozen=True, eq=False)
class _PlainRows(PlainRows, Cuttable):
    table: HeldTable

    def cut(self, start: int, stop: int) -> Source:
        """Joining copies them. A pickled slice would take the whole of its buffers along."""
        arrays = tuple(pa.concat_arrays([each[start:stop]]) for each in self.table.arrays)
        return replace(self.table, arrays=arrays, length=stop - start).source(compiled=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldTable.source, (self.table, False)


def held(table: Table) -> HeldTable:
    pieces = table.open(compiled=True)
    assert isinstance(pieces, TablePieces)
    try:
        title, names, kinds, parts = pieces.read_all()
        # Joining copies even one part, so later changes to a data frame do not reach it.
        arrays = [
            pa.concat_arrays(each or [pa.nulls(0, kind.type)])
            for kind, each in zip(kinds, parts, strict=True)
        ]
    except pa.ArrowException as error:
        raise InputError(f"ff.const cannot hold this table: {error}. Choose fewer columns=.") from None
    finally:
        pieces.close()
    return HeldTable(title, names, tuple(arrays), kinds, len(arrays[0]) if arrays else 0)
