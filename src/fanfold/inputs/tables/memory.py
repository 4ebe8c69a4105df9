"""Tables in memory, and streams of record batches."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from fanfold.errors import ArgumentError, InputError
from fanfold.inputs.tables import buffers
from fanfold.inputs.tables.protocol import Array, Batch, Chunk, DataType, Kind, Kinds, Store

_FEW_ROWS = 1 << 13  # batches smaller than this are quicker to copy together than to run apart


@dataclass(frozen=True, eq=False)
class Held(Chunk):
    """Rows that are in memory already."""

    length: int
    arrays: Mapping[int, Array]

    def read(self, kinds: Kinds) -> Batch:
        return Batch(self.length, self.arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled slice would take the whole of its buffers along."""
        arrays = {place: _serialized(array) for place, array in self.arrays.items()}
        return _deserialized, (self.file, self.weight, self.opens_file, self.length, arrays)


def _serialized(array: Array) -> Any:
    if array.type in (pa.string_view(), pa.binary_view()):
        array = array.cast(pa.large_string() if array.type == pa.string_view() else pa.large_binary())
    table, sink = pa.table([array], [""]), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    return sink.getvalue()


def _deserialized(file: str, weight: int, opens_file: bool, length: int, arrays: Mapping[int, Any]) -> Held:
    read = {place: pa.ipc.open_stream(data).read_all().column(0) for place, data in arrays.items()}
    return Held(file, weight, opens_file, length, read)


def store_in_memory(source: Any) -> Store:
    package = type(source).__module__.partition(".")[0]
    if isinstance(source, pa.Table | pa.RecordBatch):
        return _Frame(source.schema.names, source.num_rows, source.column)
    if hasattr(type(source), "iloc") and source.ndim == 2:
        return _of_pandas(source)
    if package == "polars" and hasattr(source, "collect"):
        raise ArgumentError("a LazyFrame has no rows yet. Pass its collect(), or its files.")
    if package == "polars" and hasattr(source, "columns"):
        return _Frame(source.columns, source.height, lambda place: _of_polars(source.to_series(place)))
    try:
        return _Stream(pa.RecordBatchReader.from_stream(source))
    except (pa.ArrowException, TypeError):
        kind = type(source).__name__
        raise ArgumentError(f"this {kind} is not a table. A single column is an input as it is.") from None


def _of_polars(series: Any) -> Array:
    if series.dtype.is_object():  # Arrow would be given their addresses
        raise TypeError("it holds Python objects. Cast it first.")
    return pa.chunked_array(series)


def _of_pandas(frame: Any) -> Store:
    """The named levels of its index are columns too."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    names = [str(name) for name in (*frame.columns, *levels)]
    width = len(frame.columns)

    def series(place: int) -> Any:
        return frame.iloc[:, place] if place < width else frame.index.get_level_values(levels[place - width])

    def has_floats(place: int) -> bool:
        dtype = series(place).dtype
        return isinstance(dtype, np.dtype) and dtype.kind == "f"

    def column(place: int) -> Array:
        values = series(place)
        array = pa.array(values, from_pandas=not has_floats(place))
        if values.dtype == object and (pa.types.is_date(array.type) or pa.types.is_timestamp(array.type)):
            _require_one_kind(values.dropna())
        return array

    return _Frame(names, len(frame), column, has_floats)


def _require_one_kind(moments: Iterable[Any]) -> None:
    """Arrow would make them all like the first, and so drop times of day or zones."""
    kinds = {(isinstance(each, datetime), getattr(each, "tzinfo", None) is None) for each in moments}
    if len(kinds) > 1:
        raise TypeError("it mixes dates, plain datetimes or zoned ones. Convert it with pd.to_datetime().")


class _Frame(Store):
    """A column becomes Arrow when it is first needed, which for most is no copy."""

    title = "the table"
    unit = " rows"
    length: int

    def __init__(
        self,
        names: Iterable[str],
        length: int,
        convert: Callable[[int], Array],
        nan_is_null: Callable[[int], bool] = lambda place: False,
    ) -> None:
        self.names = tuple(names)
        self.length = self.total = length
        self._convert = convert
        self._nan_is_null = nan_is_null
        self._arrays: dict[int, Array] = {}

    def _array(self, place: int) -> Array:
        if place not in self._arrays:
            try:
                array = self._convert(place)
            except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
                raise InputError(f"cannot read the column {self.names[place]!r}: {error}") from None
            self._arrays[place] = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
        return self._arrays[place]

    def kind_of(self, place: int, wanted: DataType | None) -> Kind | None:
        array = self._array(place)
        if self._nan_is_null(place):
            if wanted is None:
                return Kind(array.type, nullable=False, nan_is_null=True)
            array = self._arrays[place] = pa.chunked_array([pa.array(array.to_numpy(), from_pandas=True)])
        if array.type == pa.null() and not self.length:
            return None
        hides_nulls = isinstance(array.type, pa.RunEndEncodedType | pa.BaseExtensionType) or (
            pa.types.is_dictionary(array.type) and any(each.dictionary.null_count for each in array.chunks)
        )
        return Kind(array.type, array.null_count > 0 or hides_nulls, buffers.has_null_items(array))

    def chunks(self, kinds: Kinds, rows: int) -> Iterator[Chunk | None]:
        arrays = {place: self._array(place) for place in kinds}
        ends = {end for array in arrays.values() for end in itertools.accumulate(map(len, array.chunks))}
        start = 0
        for end in sorted({*ends, self.length}):
            while end - start >= (1 if end == self.length else _FEW_ROWS):
                size = min(rows, end - start)
                parts = {place: array.slice(start, size) for place, array in arrays.items()}
                yield Held(None, size, start == 0, size, parts)
                start += size

    def fingerprint(self) -> object | None:
        digest = hashlib.blake2b(digest_size=16)
        for place in range(len(self.names)):
            try:
                array = self._array(place)
            except InputError:  # no job can depend on it
                continue
            for start in range(0, self.length, 1 << 20):
                digest.update(_serialized(array.slice(start, 1 << 20)))
        return [list(self.names), self.length, digest.hexdigest()]


class _Stream(Store):
    title = "the table"

    def __init__(self, reader: Any) -> None:
        self._reader = reader
        self.names = tuple(reader.schema.names)
        self._ahead: list[Any] = []

    def kind_of(self, place: int, wanted: DataType | None) -> Kind | None:
        type = self._reader.schema.field(place).type
        if not type.num_fields:
            return Kind(type)
        self._ahead = self._ahead or list(itertools.islice(self._reader, 1))
        return Kind(type, null_items=any(buffers.has_null_items(each.column(place)) for each in self._ahead))

    def chunks(self, kinds: Kinds, rows: int) -> Iterator[Chunk | None]:
        ahead, self._ahead = self._ahead, []
        for batch in itertools.chain(ahead, self._reader):
            for start in range(0, batch.num_rows, rows):
                part = batch.slice(start, rows)
                yield Held(None, 0, False, part.num_rows, {place: part.column(place) for place in kinds})
            yield None
