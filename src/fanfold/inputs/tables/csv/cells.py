"""A column of CSV as text, before it has a type."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from fanfold.inputs.tables.protocol import Array

# In a column of text these are words: NA is also a country.
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N", "-"]


class Misfit(Exception):
    """A value is not of its column's type. `cause` is the rest of a sentence that starts with it."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row = row
        self.cause = cause


def trimmed(texts: Array, *, as_text: bool = False) -> Array:
    """Without padding, and with nulls for what stands for a missing value."""
    texts = pc.utf8_trim_whitespace(texts)
    is_missing = pc.is_in(texts, pa.array([""] if as_text else MISSING))
    return pc.if_else(is_missing, pa.scalar(None, texts.type), texts)


def count_of(flags: Array) -> int:
    return int(flags.true_count)


def first_of(flags: Array) -> int | None:
    return int(pc.index(flags, True).as_py()) if flags.true_count else None
