"""`ff.table`: the rows of CSV and Parquet files, and of Arrow, pandas and Polars tables."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fanfold.errors import ArgumentError, InputError
from fanfold.extras import missing
from fanfold.inputs.files.encodings import checked_encoding
from fanfold.inputs.files.named import as_given
from fanfold.inputs.files.paths import names_in
from fanfold.inputs.pieces import InPieces, Pieces
from fanfold.results.brief import call
from fanfold.structs import dataclass


@dataclass(frozen=True)
class CsvOptions:
    """None leaves it to what the file shows."""

    separator: str | None = None
    header: int | tuple[str, ...] | None = None
    encoding: str | None = None
    decimal: str | None = None
    dayfirst: bool | None = None


@dataclass(frozen=True, eq=False)
class Table(InPieces):
    source: Any  # a tuple of paths, or a table
    columns: tuple[str, ...] | None
    types: Mapping[str, Any]
    options: CsvOptions

    def __repr__(self) -> str:
        source = as_given(self.source) if isinstance(self.source, tuple) else _Frame(self.source)
        return call("table", source, columns=self.columns, types=self.types or None, **vars(self.options))

    def open(self, *, compiled: bool) -> Pieces:
        from fanfold.inputs.tables.opening import opened  # loads pyarrow

        return opened(self.source, self.columns, self.types, self.options, compiled=compiled)


@dataclass(frozen=True)
class _Frame:
    """Stands for a table in memory, whose own `repr` would fill the screen."""

    table: Any

    def __repr__(self) -> str:
        shape = getattr(type(self.table), "shape", None) and self.table.shape
        return f"<{type(self.table).__name__}{f' of shape {shape}' * bool(shape)}>"


def table(
    source: Any,
    columns: Sequence[str] | None = None,
    *,
    types: Mapping[str, Any] | None = None,
    separator: str | None = None,
    header: int | Sequence[str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
) -> Table:
    """Each row of a table, with its columns as `row.price` or `row["any name"]`. A null is None.

    `source` is a path, a glob or a list of CSV or Parquet files, or an Arrow, pandas or Polars table.
    Only the columns that the mapper touches are read; `columns` limits the row to some of them.
    `types` gives columns another type, such as `{"zip": str}`.

    The rest are for CSV whose form cannot be told from the file. `header` is the header's line number,
    or the columns' names if there is no header. `decimal` is "." or ",".
    """
    try:
        importlib.import_module("pyarrow")
    except ImportError:
        raise missing("tables", "ff.table needs pyarrow") from None
    if not isinstance(types, Mapping | None):
        raise ArgumentError(f'types is a dict such as {{"price": float}}, not {type(types).__name__}.')
    if separator is not None and not _can_separate(separator):
        raise InputError(f'a separator is one ASCII character, such as ";" or "\\t", not {separator!r}.')
    if decimal not in (None, ".", ","):
        raise InputError(f'decimal is "." or ",", not {decimal!r}.')
    if dayfirst not in (None, True, False):
        raise ArgumentError(f"dayfirst is True or False, not {dayfirst!r}.")
    encoding = None if encoding is None else checked_encoding(encoding)
    options = CsvOptions(separator, _checked_header(header), encoding, decimal, dayfirst)
    chosen = None if columns is None else _names(columns, "columns")
    return Table(_checked_source(source), chosen, dict(types or {}), options)


def is_table(value: Any) -> bool:
    """Whether it is a table of some library, rather than one column. None of them is imported."""
    kind = type(value)
    if hasattr(kind, "iloc"):  # pandas
        return bool(value.ndim == 2)
    has_columns = any(hasattr(kind, name) for name in ("schema", "columns"))
    return has_columns and (hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "collect_schema"))


def _checked_source(source: Any) -> Any:
    if hasattr(type(source), "__arrow_c_stream__") or is_table(source):
        return source
    if isinstance(source, Mapping):
        raise ArgumentError(
            "ff.table needs files or a table. For a dict of columns, pass pa.table(...) of it."
        )
    if hasattr(source, "dtype") and source.dtype.kind not in "OSU":
        raise ArgumentError("ff.table needs files or a table. An array is an input as it is.")
    return names_in(source, "ff.table")


def _can_separate(separator: Any) -> bool:
    return (
        isinstance(separator, str)
        and len(separator) == 1
        and separator.isascii()
        and separator not in '"\r\n\0'
    )


def _checked_header(header: Any) -> int | tuple[str, ...] | None:
    if isinstance(header, int):
        if isinstance(header, bool) or header < 1:
            raise InputError(
                f"header is a line number from 1, or the names for a file that has none, not {header!r}."
            )
        return header
    return None if header is None else _names(header, "header")


def _names(names: Any, what: str) -> tuple[str, ...]:
    listed = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (None,)
    if not all(isinstance(name, str) for name in listed):
        raise ArgumentError(f'{what} is a list of names, such as ["price"], not {names!r:.60}.')
    if len(set(listed)) < len(listed):
        raise InputError(f"{what} has {next(name for name in listed if listed.count(name) > 1)!r} twice.")
    return listed
