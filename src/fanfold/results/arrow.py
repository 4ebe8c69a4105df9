"""A keyed result as an Arrow table. Numbers and texts are shared, not copied."""

from __future__ import annotations

import importlib
from collections.abc import Container
from typing import Any

import numpy as np

from fanfold.errors import ArgumentError, MissingExtraError
from fanfold.extras import missing
from fanfold.results.columns import Column, Fields, Numbers, Ragged, StandIns, Strings
from fanfold.results.mapping import as_mapping

try:
    import pyarrow as pa
except ImportError as error:
    raise missing("tables", "a keyed result's table or frame needs pyarrow") from error


def table_of(keys: Column, values: Column) -> Any:
    columns = _spread(keys, "key")
    for name, array in _spread(values, "value").items():
        columns[_unused(name, columns)] = array
    return pa.table(columns)


def _unused(name: str, taken: Container[str]) -> str:
    return _unused(f"value_{name}", taken) if name in taken else name


def flattened(table: Any) -> Any:
    """With a column for each field of a struct, at any depth."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def imported(library: str) -> Any:
    try:
        return importlib.import_module(library)
    except ImportError as error:
        raise MissingExtraError(f"to_{library}() needs {library}: pip install {library}") from error


def _spread(column: Column, name: str) -> dict[str, Any]:
    if type(column) is not Fields or not column.columns:
        return {name: _array(column)}
    return dict(zip(_names(column, f"{name}_"), map(_array, column.columns), strict=True))


def _names(fields: Fields, prefix: str) -> list[str]:
    names = fields.names or getattr(fields.cls, "_fields", None)
    return list(map(str, names)) if names else [f"{prefix}{place}" for place in range(len(fields.columns))]


def _array(column: Column) -> Any:
    match column:
        case Numbers(data) if data.ndim > 1:
            rows = Numbers(data.reshape(data.shape[0] * data.shape[1], *data.shape[2:]), weak=False)
            return pa.LargeListArray.from_arrays(np.arange(len(data) + 1) * data.shape[1], _array(rows))
        case Numbers(data):
            return pa.array(data)
        case Strings(texts, cls):
            buffers = [None, pa.py_buffer(texts.offsets), pa.py_buffer(texts.data)]
            return pa.Array.from_buffers(
                pa.large_string() if cls is str else pa.large_binary(), len(texts), buffers
            )
        case StandIns():
            return pa.array(column.restored())
        case Fields(columns) if columns:
            return pa.StructArray.from_arrays(list(map(_array, columns)), _names(column, "field_"))
        case Ragged(offsets, Fields(columns), form) if form is as_mapping:
            pairs = pa.StructArray.from_arrays(list(map(_array, columns)), ["key", "value"])
            return pa.LargeListArray.from_arrays(offsets, pairs)
        case Ragged(offsets, elements):
            return pa.LargeListArray.from_arrays(offsets, _array(elements))
    try:
        # Arrow would take what lies under a mask for a value.
        return pa.array([each.tolist() if np.ma.isMaskedArray(each) else each for each in column.items()])
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError) as error:
        raise ArgumentError(
            f"this keyed result holds objects that Arrow has no column for: {error}"
        ) from None
