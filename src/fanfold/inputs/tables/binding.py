"""From an Arrow array to the column that compiled code reads. Its classes depend on the kind alone."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fanfold.inputs.tables import buffers, columns
from fanfold.inputs.tables.columns import Column
from fanfold.inputs.tables.protocol import Array, DataType, Kind
from fanfold.library.dates import Date, DateTime, Duration, Time
from fanfold.library.text import Bytes, Str

_NO_FLAGS = np.zeros(0, np.bool_)


def column_of(array: Array, kind: Kind, name: str) -> Column:
    array = buffers.decoded(array)
    if kind.nan_is_null:
        return columns.NumbersOrNan(buffers.numbers(array))
    column = _values(array, kind, name)
    if not kind.nullable or isinstance(column, columns.Nulls | columns.Unusable):
        return column
    valid = buffers.validity(array)
    if pa.types.is_dictionary(array.type) and array.dictionary.null_count:
        named = buffers.validity(array.dictionary)
        assert named is not None
        valid = named.take(buffers.numbers(array.indices), mode="clip") & (True if valid is None else valid)
    return columns.Nullable(column, valid is None, _NO_FLAGS if valid is None else valid)


def unsupported(name: str, type: DataType) -> str:
    return f"the column {name!r} is of type {str(type)[:200]}, which ff.table cannot read. Cast it first."


def _values(array: Array, kind: Kind, name: str) -> Column:
    type = array.type
    if buffers.is_number(type):
        return columns.Numbers(buffers.numbers(array))
    if buffers.is_text(type):
        return _texts(array)
    if buffers.is_list(type):
        return _lists(array, kind, name)
    match type:
        case pa.DictionaryType():
            return columns.Encoded(buffers.numbers(array.indices), _texts(array.dictionary))
        case pa.StructType():
            inner = replace(kind, nullable=True)
            names = tuple(field.name for field in type)
            fields = [column_of(array.field(i), inner, f"{name}.{each}") for i, each in enumerate(names)]
            return columns.Fields(names, f"the struct {name!r}", fields.__getitem__)
        case pa.TimestampType() if type.tz:
            return columns.Zoned(buffers.microseconds(array), buffers.zone_offsets(array))
        case pa.TimestampType():
            return columns.Wrapped(DateTime, buffers.microseconds(array))
        case pa.DurationType():
            return columns.Wrapped(Duration, buffers.microseconds(array))
        case pa.Time32Type() | pa.Time64Type():
            return columns.Wrapped(Time, buffers.microseconds(array))
    if pa.types.is_date(type):
        return columns.Wrapped(Date, buffers.days(array))
    if type == pa.bool_():
        return columns.Wrapped(bool, buffers.numbers(array))
    return columns.Nulls() if type == pa.null() else columns.Unusable(unsupported(name, type))


def _texts(array: Array) -> Column:
    type = array.type
    view = Str if buffers.is_str(type) else Bytes
    if type in (pa.string_view(), pa.binary_view()):
        return _viewed_texts(array, view)
    if pa.types.is_fixed_size_binary(type):
        offsets = np.arange(array.offset, array.offset + len(array) + 1) * type.byte_width
    else:
        offsets = buffers.fixed(array, np.int32 if type in (pa.string(), pa.binary()) else np.int64, extra=1)
    data = buffers.text_bytes(array.buffers()[-1], offsets[0], offsets[-1])
    return columns.Texts(view, offsets, np.int64(offsets[0]), data)


def _viewed_texts(array: Array, view: Any) -> Column:
    """A kernel takes a fixed number of arrays, so texts that lie in several buffers are gathered into one."""
    words = buffers.fixed(array, np.int32, 4)
    heaps = array.buffers()[2:]
    if len(heaps) > 1:
        is_long = words[::4] > 12
        if (valid := buffers.validity(array)) is not None:
            is_long &= valid
        used = words[2::4][is_long]
        if used.size and used.min() != used.max():
            return _viewed_texts(array.cast(pa.large_binary()).cast(pa.binary_view()), view)
        heaps = [heaps[used[0]]] if used.size else []
    inline = buffers.text_bytes(words.view(np.uint8).data)
    return columns.ViewedTexts(view, words, inline, buffers.text_bytes(heaps[0] if heaps else None))


def _lists(array: Array, kind: Kind, name: str) -> Column:
    offsets, items = buffers.list_parts(array)
    first = np.int64(offsets[0])
    if not buffers.holds_numbers(array.type) or kind.null_items:
        return columns.Lists(offsets, first, column_of(items, replace(kind, nullable=True), name))
    if isinstance(array.type, pa.FixedSizeListType):
        return columns.Numbers(buffers.numbers(items).reshape(len(array), array.type.list_size))
    return columns.Arrays(offsets, first, buffers.numbers(items))
