"""A keyed result as compiled code reads it: the same arrays, in the columns of lookup tables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.intrinsics import at, columns
from fanfold.errors import CompileError
from fanfold.library.lookup import columns as lookup
from fanfold.library.lookup import gathering
from fanfold.library.lookup.hashing import Hashes
from fanfold.library.lookup.tables import DictTable
from fanfold.results.columns import Column, Constant, Fields, Numbers, Ragged, StandIns, Strings, as_array
from fanfold.results.mapping import as_mapping

_NESTED = (
    "a compiled mapper cannot read keyed results inside a keyed result: "
    "use one ff.by_key, with tuples as its keys"
)


def table_of(keys: Column, values: Column) -> DictTable:
    return DictTable(len(keys), lambda: compiled(keys), lambda: compiled(values))


def compiled(column: Column) -> lookup.Column:
    match column:
        case Numbers(data, weak):
            return lookup.Arrays(data) if data.ndim > 1 else gathering.numbers_of(data, weak=weak)
        case Strings(texts, cls):
            return lookup.Texts(texts.data, texts.offsets, cls)
        case StandIns(fields, cls):
            return _StandIns(lookup.Tuples(tuple(map(compiled, fields)), tuple), cls)
        case Fields(fields, cls, None):
            return lookup.Tuples(tuple(map(compiled, fields)), tuple if cls is list else cls)
        case Fields(fields, _, tuple(names)):
            return lookup.Dicts(dict(zip(names, map(compiled, fields), strict=True)))
        case Ragged(offsets, Numbers(data), form) if form is as_array:
            return _Slices(data, offsets)
        case Ragged(offsets, elements, form):
            return (
                lookup.Unusable(_NESTED) if form is as_mapping else lookup.Lists(compiled(elements), offsets)
            )
        case Constant(value):
            return _Constant(value)
    return gathering.column_of(column.items())


@dataclass(frozen=True, eq=False)
class _Slices(lookup.Column):
    data: NDArray[Any]
    offsets: NDArray[np.int64]

    def at(self, row: Any) -> Any:
        return self.data[at(self.offsets, row) : at(self.offsets, row + 1)]


@dataclass(frozen=True, eq=False)
class _Constant(lookup.Column):
    value: Any

    def at(self, row: Any) -> Any:
        return self.value


@dataclass(frozen=True, eq=False)
class _StandIns(lookup.Column):
    fields: lookup.Tuples
    cls: type

    def at(self, row: Any) -> Any:
        return self.cls(*self.fields.at(row))

    def hashes(self, size: int) -> Hashes:
        return self.fields.hashes(size)

    def hash_of(self, key: Any) -> Any:
        if key is not None and type(key) is not self.cls:
            raise CompileError("a key is looked up in a keyed result whose keys are of another type")
        return self.fields.hash_of(None if key is None else columns(key))

    def holds(self, row: Any, key: Any) -> Any:
        return key is not None and self.fields.holds(row, columns(key))
