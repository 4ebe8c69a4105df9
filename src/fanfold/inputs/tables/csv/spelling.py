"""A column's type and spelling: guessed from a sample, and then held to.

Most of the values decide, so that a slip in a column of numbers is reported at its line, rather than
turning them all into text.
"""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from fanfold.inputs.tables import buffers
from fanfold.inputs.tables.csv import moments, numerals
from fanfold.inputs.tables.csv.cells import Misfit, count_of, first_of, trimmed
from fanfold.inputs.tables.protocol import Array, DataType

_VOTERS = 1000


@dataclass(frozen=True)
class Spelling:
    """None is not known: a value is read if that makes no difference, or if its block settles it."""

    decimal: str | None = None
    dayfirst: bool | None = None

    def filled_from(self, other: Spelling) -> Spelling:
        return Spelling(
            self.decimal or other.decimal, other.dayfirst if self.dayfirst is None else self.dayfirst
        )


@dataclass(frozen=True)
class Guess:
    type: DataType  # null if there is no value to go by
    spelling: Spelling = Spelling()
    is_ambiguous: bool = False


def guessed(texts: Array, decimal: str | None = None) -> Guess:
    for type in (pa.int64(), pa.date32(), pa.timestamp("us")):  # the usual, and much quicker
        if texts.null_count < len(texts) and _casts(texts[:_VOTERS], type) and _casts(texts, type):
            return Guess(type)
    values = trimmed(texts).drop_null()
    if not len(values):
        return Guess(pa.null())
    voters = values[:: len(values) // _VOTERS + 1]
    half = len(voters) / 2
    if numerals.votes(voters)[0] >= half:
        values = values.unique()
        mark = decimal or numerals.votes(values)[1]
        type = numerals.type_of(values, mark)
        return Guess(type, Spelling(mark), mark is None and type == pa.float64())
    if moments.votes(voters).dates >= half:
        votes = moments.votes(values)
        return Guess(votes.type, Spelling(dayfirst=votes.dayfirst), votes.is_ambiguous)
    if moments.count_of_times(voters) == len(voters):
        return Guess(pa.time64("us"))
    is_bool = count_of(pc.is_in(pc.ascii_lower(values), pa.array(["true", "false"]))) == len(values)
    return Guess(pa.bool_() if is_bool else pa.string())


def _casts(texts: Array, type: DataType) -> bool:
    try:
        texts.cast(type)
    except pa.ArrowInvalid:
        return False
    # Arrow takes hexadecimal for an integer, and 0xFFFFFFFFFFFFFFFF for -1.
    return not any(count_of(pc.starts_with(texts, prefix)) for prefix in ("0x", "0X"))


def wider(first: DataType, second: DataType) -> DataType:
    """Otherwise the first holds, and the second's values are reported where they are."""
    widens = (first, second) in ((pa.int64(), pa.float64()), (pa.date32(), pa.timestamp("us")))
    return second if widens or first == pa.null() else first


def is_native(type: DataType, spelling: Spelling, decimal: str) -> bool:
    """Whether Arrow's own parser, with this decimal mark, either agrees with `parsed` or fails."""
    if pa.types.is_floating(type):
        return spelling.decimal == decimal and type != pa.float16()
    if pa.types.is_temporal(type):
        return spelling.dayfirst is None and type in (
            pa.date32(),
            pa.timestamp("us"),
            pa.timestamp("us", "UTC"),
        )
    return bool(pa.types.is_integer(type) or type in (pa.bool_(), pa.binary()))


def parsed(texts: Array, type: DataType, spelling: Spelling, name: str) -> Array:
    """Raises Misfit. What is not known here stays text, to be cast later."""
    if buffers.is_number(type):
        return numerals.parsed(trimmed(texts), type, spelling.decimal, name)
    if pa.types.is_date(type) or pa.types.is_timestamp(type) or pa.types.is_time(type):
        return moments.parsed(trimmed(texts), type, spelling.dayfirst, name)
    if type == pa.bool_():
        words = pc.ascii_lower(trimmed(texts))
        places = pc.index_in(words, pa.array(["false", "0", "no", "true", "1", "yes"]))
        if (row := first_of(pc.xor(places.is_null(), words.is_null()))) is not None:
            raise Misfit(row, f"is neither true nor false. Correct it, or pass types={{{name!r}: str}}.")
        return pc.greater(places, 2)
    if type == pa.null():
        if (row := first_of(trimmed(texts).is_valid())) is not None:
            raise Misfit(row, f"is its first value. Give its type, as in types={{{name!r}: float}}.")
        return pa.nulls(len(texts))
    return texts
