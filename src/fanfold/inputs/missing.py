"""Masked values and nulls, which must never be read as data."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from fanfold.errors import InputError


def refuse_masked(value: Any) -> None:
    # Naming np.ma imports it, which only a subclass can justify.
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.isMaskedArray(value):
        raise InputError(
            "a masked array would have its masked values read as data. Pass its compressed() or "
            "filled(value), or its data and its mask as two inputs."
        )


def refuse_nulls(value: Any) -> None:
    """Arrow, Polars and pandas turn a null into NaN when they export an array. None is imported here."""
    if _has_nulls(value):
        raise InputError(
            f"this {type(value).__name__} holds nulls, which would be read as numbers. "
            "Drop them or fill them first."
        )


def _has_nulls(value: Any) -> bool:
    kind = type(value)
    if hasattr(kind, "itercolumns"):  # an Arrow table
        return any(map(_has_nulls, value.itercolumns()))
    if hasattr(kind, "iter_columns"):  # a Polars table
        return any(map(_has_nulls, value.iter_columns()))
    if hasattr(kind, "null_count"):  # an attribute in Arrow, and a method in Polars
        count = value.null_count() if callable(value.null_count) else value.null_count
        return count > 0 or any(map(_has_nulls, _inner_columns(value)))
    if hasattr(kind, "isna"):  # pandas, where a NaN in a NumPy column is a number
        if value.ndim == 2:
            return any(_has_nulls(column) for _, column in value.items())
        return not isinstance(value.dtype, np.dtype) and bool(value.isna().any())
    return False


def _inner_columns(column: Any) -> Iterable[Any]:
    """A nested or encoded column does not count the nulls of the columns that it is made from."""
    if hasattr(column, "explode"):  # Polars
        if not column.dtype.is_nested():
            return []
        return [column.struct.unnest() if hasattr(column.dtype, "fields") else column.explode()]
    encoded = [getattr(column, name) for name in ("dictionary", "values") if hasattr(type(column), name)]
    return [*getattr(column, "chunks", ()), *encoded]
