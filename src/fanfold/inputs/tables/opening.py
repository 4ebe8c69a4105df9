"""From what `ff.table` was given to a pass over it. Files are told apart by their content."""

from __future__ import annotations

import datetime
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fanfold.errors import ArgumentError, InputError
from fanfold.inputs.files.extents import extent
from fanfold.inputs.files.paths import File, find
from fanfold.inputs.pieces import Pieces
from fanfold.inputs.tables.memory import store_in_memory
from fanfold.inputs.tables.names import place_of
from fanfold.inputs.tables.passes import TablePieces
from fanfold.inputs.tables.protocol import DataType, Store
from fanfold.inputs.tables.table import CsvOptions

_TYPES = {
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    str: pa.string(),
    bytes: pa.binary(),
    datetime.date: pa.date32(),
    datetime.datetime: pa.timestamp("us"),
    datetime.time: pa.time64("us"),
    list: None,
}


def opened(
    source: Any,
    columns: Sequence[str] | None,
    types: Mapping[str, Any],
    options: CsvOptions,
    *,
    compiled: bool,
) -> Pieces:
    wanted = {name: _arrow_type(name, type) for name, type in types.items()}
    store = _store_of_files(source, options) if isinstance(source, tuple) else store_in_memory(source)
    if not store.names and store.length == 0:  # an empty file lacks no column
        return TablePieces(store, None, {}, compiled)
    places = None if columns is None else [place_of(name, store.names, store.title) for name in columns]
    by_place = {place_of(str(name), store.names, store.title): type for name, type in wanted.items()}
    return TablePieces(store, places, by_place, compiled)


def _arrow_type(name: str, given: Any) -> DataType | None:
    if isinstance(given, pa.DataType):
        return given
    if isinstance(given, type) and given in _TYPES:
        return _TYPES[given]
    try:
        return pa.from_numpy_dtype(np.dtype(given))
    except (TypeError, pa.ArrowException):
        raise ArgumentError(
            f"types gives {given!r} for {name!r}. A type is int, float, bool, str, bytes, list, date, time, "
            "datetime, or one of NumPy's or Arrow's."
        ) from None


def _store_of_files(names: Sequence[str], options: CsvOptions) -> Store:
    files = find(names, "ff.table")
    parquet = [file for file in files if _is_parquet(file)]
    if not parquet:
        from fanfold.inputs.tables.csv.files import CsvFiles

        return CsvFiles(files, options)
    from fanfold.inputs.tables.parquet import ParquetFiles

    for file in set(files).difference(parquet):
        # Spark leaves an empty _SUCCESS among its files.
        if file.size or not os.path.basename(file.name).startswith("_"):
            raise InputError(f"{parquet[0].name} is Parquet, but {file.name} is not. Narrow the glob.")
    return ParquetFiles(parquet)


def _is_parquet(file: File) -> bool:
    """One that has lost its first bytes is known by its name or its last, so as to be reported as damaged."""
    if not file.regular:
        return False
    head = bytes(extent(file, 0, 4096, mapped=False).buffer)
    if head[:4] in (b"PAR1", b"PARE") and not head[4:5].decode("latin-1").isprintable():
        return True
    if file.name.lower().endswith((".parquet", ".pq")) and (b"\0" in head or b"\n" not in head):
        return True
    return bytes(extent(file, max(file.size - 5, 0), file.size, mapped=False).buffer) == b"\0PAR1"
