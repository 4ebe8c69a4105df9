"""Parquet files. A chunk is a row group, or a batch of one that is too large to hold."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fanfold.errors import InputError
from fanfold.inputs.files import paths
from fanfold.inputs.files.paths import File
from fanfold.inputs.tables import buffers
from fanfold.inputs.tables.memory import Held
from fanfold.inputs.tables.names import UnknownColumnError, place_of
from fanfold.inputs.tables.protocol import Array, Batch, Chunk, DataType, Kind, Kinds, Store

# A row group with more than this in the columns wanted is read a batch at a time.
GROUP_ROWS, GROUP_BYTES = 1 << 21, 1 << 27
_BATCH_BYTES = 1 << 24
_BUFFER_BYTES = 1 << 20
_SAMPLED_ROWS = 1 << 14


@contextlib.contextmanager
def _opened(file: File, **options: Any) -> Iterator[Any]:
    """The file is read rather than mapped, so that one that shrinks is an error and no crash."""
    os.close(file.open())
    try:
        with pa.OSFile(file.path) as handle:
            yield pq.ParquetFile(handle, pre_buffer=False, page_checksum_verification=True, **options)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        os.close(file.open())
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"{file.name} is truncated or corrupt, or is not Parquet: {cause}") from None


@dataclass(frozen=True, eq=False)
class _Footer:
    file: File
    metadata: Any
    schema: Any
    leaves: Mapping[str, Sequence[int]]  # the stored columns of each name in the schema

    @property
    def groups(self) -> Iterator[Any]:
        return map(self.metadata.row_group, range(self.metadata.num_row_groups))

    def stored(self, name: str) -> Iterator[Any]:
        return (group.column(leaf) for group in self.groups if group.num_rows for leaf in self.leaves[name])


def _footer_of(file: File) -> _Footer:
    with _opened(file) as reader:
        leaves: dict[str, list[int]] = {}
        for leaf, path in enumerate(reader.reader.column_paths):
            leaves.setdefault(path[0], []).append(leaf)
        footer = _Footer(file, reader.metadata, reader.schema_arrow, leaves)
        if sum(group.num_rows for group in footer.groups) != footer.metadata.num_rows:
            raise OSError("its row groups do not add up to its number of rows.")
        return footer


@dataclass(frozen=True, eq=False)
class _RowGroup(Chunk):
    source: File
    number: int
    length: int
    names: Mapping[int, str]  # as this file spells them
    metadata: Any = field(repr=False)

    @property
    def needs(self) -> File:
        return self.source

    def carried(self, kinds: Kinds) -> Chunk:
        return Held(self.file, self.weight, self.opens_file, self.length, self.read(kinds).arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the footer, which may be large."""
        own = self.source, self.number, self.length, self.names, None
        return _RowGroup, (self.file, self.weight, self.opens_file, *own)

    def _reader(self, kinds: Kinds, **options: Any) -> contextlib.AbstractContextManager[Any]:
        encoded = [self.names[place] for place, kind in kinds.items() if pa.types.is_dictionary(kind.type)]
        return _opened(self.source, metadata=self.metadata, read_dictionary=encoded, **options)

    def _arrays(self, table: Any, kinds: Kinds) -> dict[int, Array]:
        arrays = {place: table.column(self.names[place]) for place in kinds}
        for array in arrays.values():
            if not pa.types.is_primitive(array.type) and not pa.types.is_decimal(array.type):
                array.validate(full=True)  # kernels trust offsets, codes and UTF-8
        return arrays

    def _check_length(self, length: int) -> None:
        if length != self.length:
            raise OSError(f"row group {self.number} has {length:,} of its {self.length:,} rows.")

    def read(self, kinds: Kinds) -> Batch:
        if not kinds:
            return Batch(self.length, {})
        with self._reader(kinds) as reader:
            names = [self.names[place] for place in kinds]
            table = reader.read_row_group(self.number, names, use_threads=False)
            self._check_length(table.num_rows)
            return Batch(self.length, self._arrays(table, kinds))

    def in_batches(self, kinds: Kinds, rows: int) -> Iterator[Held]:
        names, done = [self.names[place] for place in kinds], 0
        with self._reader(kinds, buffer_size=_BUFFER_BYTES) as reader:
            for batch in reader.iter_batches(rows, [self.number], names, use_threads=False):
                size = batch.num_rows
                yield Held(self.file, size, self.opens_file and not done, size, self._arrays(batch, kinds))
                done += size
            self._check_length(done)


class ParquetFiles(Store):
    unit = " rows"

    def __init__(self, files: Sequence[File]) -> None:
        self.files = files
        footers = [_footer_of(file) for file in files]
        self._footers = [footer for footer in footers if footer.metadata.num_rows] or footers[:1]
        self.title = self._footers[0].file.name
        self.names = tuple(self._footers[0].schema.names)
        self.length = self.total = sum(footer.metadata.num_rows for footer in footers)

    def fingerprint(self) -> object | None:
        return paths.fingerprint(self.files)

    def _name_in(self, footer: _Footer, place: int) -> str:
        try:
            names: list[str] = footer.schema.names
            return names[place_of(self.names[place], names, footer.file.name)]
        except UnknownColumnError as error:
            raise InputError(str(error)) from None

    def kind_of(self, place: int, wanted: DataType | None) -> Kind | None:
        named = [(footer, self._name_in(footer, place)) for footer in self._footers]
        type = wanted or self._common_type(named)
        if type == pa.null() and not self.length:
            return None
        footer, name = named[0]
        if type.num_fields or isinstance(type, pa.BaseExtensionType):
            with _opened(footer.file, metadata=footer.metadata, buffer_size=_BUFFER_BYTES) as reader:
                first = next(reader.iter_batches(_SAMPLED_ROWS, columns=[name], use_threads=False), None)
            return Kind(type, null_items=first is not None and buffers.has_null_items(first.column(name)))
        if wanted is None and all(_is_best_encoded(*each) for each in named):
            type = pa.dictionary(pa.int32(), pa.string() if buffers.is_str(_plain(type)) else pa.binary())
        return Kind(type, any(_may_have_nulls(*each) for each in named))

    @staticmethod
    def _common_type(named: Sequence[tuple[_Footer, str]]) -> DataType:
        types = [_plain(footer.schema.field(name).type) for footer, name in named]
        common = types[0]
        for type, (footer, name) in zip(types, named, strict=True):
            if type == common:
                continue
            try:
                pair = [pa.schema([("", each)]) for each in (common, type)]
                common = pa.unify_schemas(pair, promote_options="permissive").field(0).type
            except pa.ArrowException:
                raise InputError(
                    f"the column {name!r} is {types[0]} in {named[0][0].file.name}, but {type} in "
                    f"{footer.file.name}. Pass types={{{name!r}: ...}} to choose one."
                ) from None
        return common

    def chunks(self, kinds: Kinds, rows: int) -> Iterator[Chunk | None]:
        for footer in self._footers:
            names = {place: self._name_in(footer, place) for place in kinds}
            leaves = [leaf for name in names.values() for leaf in footer.leaves[name]]
            for number, group in enumerate(footer.groups):
                length = group.num_rows
                head = footer.file.name, length, number == 0
                chunk = _RowGroup(*head, footer.file, number, length, names, footer.metadata)
                size = sum(group.column(leaf).total_uncompressed_size for leaf in leaves)
                if not length:
                    yield Held(*head, 0, {place: pa.nulls(0, kind.type) for place, kind in kinds.items()})
                elif kinds and (length > min(GROUP_ROWS, 16 * rows) or size > GROUP_BYTES):
                    yield from chunk.in_batches(kinds, min(rows, _BATCH_BYTES * length // max(size, 1) + 1))
                else:
                    yield chunk


def _plain(type: DataType) -> DataType:
    """Parquet stores all layouts of text alike."""
    if pa.types.is_dictionary(type):
        return _plain(type.value_type)
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(type, type)


def _is_best_encoded(footer: _Footer, name: str) -> bool:
    """Text that takes less than the four bytes of its size is mostly codes, and is quickest left so."""
    type = _plain(footer.schema.field(name).type)
    if not buffers.is_text(type) or pa.types.is_fixed_size_binary(type):
        return False
    first = next(footer.stored(name), None)
    return first is not None and bool(first.total_uncompressed_size < 4 * first.num_values)


def _may_have_nulls(footer: _Footer, name: str) -> bool:
    if not footer.schema.field(name).nullable:
        return False
    statistics = (stored.statistics for stored in footer.stored(name))
    return not all(each is not None and each.has_null_count and not each.null_count for each in statistics)
