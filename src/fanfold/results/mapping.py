"""What a job under hashed keys gives."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from typing import TYPE_CHECKING, Any

import numpy as np

from fanfold.partials.spilling import release
from fanfold.results.brief import brief
from fanfold.results.columns import Column, Fields, Numbers, Objects, pairs_of
from fanfold.results.comparing import same
from fanfold.results.typed import Value

if TYPE_CHECKING:
    from fanfold.library.lookup.tables import DictTable

_CHUNK = 4096  # rows made into Python objects at a time
_SHOWN = 5


class KeyedResult(Mapping[Any, Value]):
    """A read-only Mapping in key order. Keys and values lie in columns, and become objects when asked for.

    It can be the input of another job, whose mapper takes (key, value), or a lookup table in its params.
    """

    def __init__(self, keys: Column, values: Column, ordered: bool = True) -> None:
        self.key_column = keys
        self.value_column = values
        self.ordered = ordered  # false only for keys of plain Python that have no order

    def __len__(self) -> int:
        return len(self.key_column)

    def __iter__(self) -> Iterator[Any]:
        return _rows(self.key_column)

    def __reversed__(self) -> Iterator[Any]:
        return map(self.key_column.item, reversed(range(len(self))))

    def __contains__(self, key: object) -> bool:
        return self._find(key) is not None

    def __getitem__(self, key: Any) -> Value:
        row = self._find(key)
        if row is None:
            raise KeyError(key)
        value: Value = self.value_column.item(row)
        return value

    def values(self) -> ValuesView[Value]:
        return _Values(self)

    def items(self) -> ItemsView[Any, Value]:
        return _Items(self)

    def __eq__(self, other: object) -> bool:
        """As for dicts, but that arrays are compared whole, and NaN equals NaN."""
        if not isinstance(other, Mapping):
            return NotImplemented
        if len(self) != len(other):
            return False
        if isinstance(other, KeyedResult) and self.ordered and other.ordered:
            return all(map(same, self.items(), other.items()))
        return all(key in other and same(value, other[key]) for key, value in self.items())

    def __repr__(self) -> str:
        return f"KeyedResult({brief(self)})"

    def __str__(self) -> str:
        from fanfold.results.showing import keyed_sheet

        return keyed_sheet(self).text()

    def _repr_html_(self) -> str:
        from fanfold.results.showing import keyed_sheet

        return keyed_sheet(self).html()

    def _brief(self) -> str:
        head = pairs_of(self.key_column, self.value_column).cut(0, min(len(self), _SHOWN))
        shown = [f"{brief(key, exact=True)}: {brief(value, exact=True)}" for key, value in head.items()]
        rest = [f"... {len(self) - _SHOWN:,} more"] * (len(self) > _SHOWN)
        return f"{{{', '.join(shown + rest)}}}"

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyedResult, (self.key_column, self.value_column, self.ordered)

    def to_arrow(self) -> Any:
        """A pyarrow.Table with a row for each key. Tuples and dicts are spread over columns."""
        from fanfold.results.arrow import table_of

        return table_of(self.key_column, self.value_column)

    def to_pandas(self) -> Any:
        """A pandas DataFrame with the columns of `to_arrow`, and those inside them named as `of.mean`."""
        from fanfold.results.arrow import flattened, imported

        imported("pandas")
        return flattened(self.to_arrow()).to_pandas()

    def to_polars(self) -> Any:
        """A Polars DataFrame with the columns of `to_pandas`."""
        from fanfold.results.arrow import flattened, imported

        return imported("polars").from_arrow(flattened(self.to_arrow()))

    @functools.cached_property
    def lookup_table(self) -> DictTable:
        """What a compiled mapper sees in place of it."""
        from fanfold.results.compiled import table_of

        return table_of(self.key_column, self.value_column)

    def _find(self, key: Any) -> int | None:
        keys = self.key_column
        if isinstance(keys, Objects) or not self.ordered:
            return self._rows_by_key.get(key)
        if isinstance(keys, Numbers) and type(key) is int and keys.data.dtype == np.int64:
            row = int(keys.data.searchsorted(max(min(key, 2**63 - 1), -(2**63))))
        else:
            try:
                row = bisect.bisect_left(range(len(keys)), key, key=keys.item)
            except TypeError:
                return None
        return row if row < len(keys) and keys.item(row) == key else None

    @functools.cached_property
    def _rows_by_key(self) -> dict[Any, int]:
        return dict(zip(self, itertools.count()))


def as_mapping(pairs: Fields) -> KeyedResult:
    keys, values = pairs.columns
    return KeyedResult(keys, values)


def chunks_of(column: Column, size: int = _CHUNK) -> Iterator[Column]:
    """A column that is on disk does not stay in memory for having been read through."""
    for start in range(0, len(column), size):
        yield column.cut(start, min(start + size, len(column)))
        release(column)


def _rows(column: Column) -> Iterator[Any]:
    return itertools.chain.from_iterable(chunk.items() for chunk in chunks_of(column))


class _Values(ValuesView[Any]):
    _mapping: KeyedResult

    def __iter__(self) -> Iterator[Any]:
        return _rows(self._mapping.value_column)


class _Items(ItemsView[Any, Any]):
    _mapping: KeyedResult

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return _rows(pairs_of(self._mapping.key_column, self._mapping.value_column))
