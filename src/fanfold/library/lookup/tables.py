"""What a mapper sees in place of a dict, a set or a list.

Columns and indexes are properties, so only those that a kernel reads are ever built.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from typing import Any

from fanfold.compiler.intrinsics import StandIn
from fanfold.errors import CompileError
from fanfold.library.lookup.columns import Column, place_of
from fanfold.library.lookup.gathering import column_of
from fanfold.library.lookup.index import Index, index_of
from fanfold.structs import dataclass

_OWN_LOOKUPS = "this dict's class has its own __getitem__, get or __contains__; pass dict() of it instead"


class MissingKey(KeyError):
    """A failed check has only a message. This turns a key's repr back into Python's own KeyError(key)."""

    def __new__(cls, shown: str) -> Any:
        try:
            return KeyError(ast.literal_eval(shown))
        except (ValueError, SyntaxError):  # a NaN, or a text that was cut short
            return KeyError(shown)


class SetTable:
    """An empty table has None for its columns and its index, and so takes keys of any type."""

    stands_for: type = Mapping  # or the class of the container that it was made from

    def __init__(self, size: int, keys: Callable[[], Column]) -> None:
        self._size = size
        self._make_keys = keys

    @functools.cached_property
    def _keys(self) -> Column | None:
        return self._make_keys() if self._size else None

    @functools.cached_property
    def _index(self) -> Index | None:
        return None if self._keys is None else index_of(self._keys, self._size)

    def __len__(self) -> int:
        return self._size

    def __bool__(self) -> bool:
        return self._size > 0

    def __contains__(self, key: Any) -> bool:
        return self._index is not None and bool(self._index.find(key) >= 0)

    def __iter__(self) -> Iterator[Any]:
        if self._keys is not None:
            for row in range(self._size):
                yield self._keys.at(row)


class DictTable(SetTable):
    def __init__(
        self,
        size: int,
        keys: Callable[[], Column],
        values: Callable[[], Column],
        missing: tuple[Any, ...] | str = (),
    ) -> None:
        """`missing` may hold the value of every absent key, or be the reason why that is not known."""
        super().__init__(size, keys)
        self._make_values = values
        self._missing = missing

    @functools.cached_property
    def _values(self) -> Column:
        return self._make_values()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(self._missing, str):
            raise CompileError(self._missing)
        if self._missing:
            return self.get(key, self._missing[0])
        row = -1 if self._index is None else self._index.find(key)
        if row < 0:
            raise MissingKey(f"{key!r}")
        return self._values.at(row)

    def get(self, key: Any, default: Any = None) -> Any:
        row = -1 if self._index is None else self._index.find(key)
        return default if row < 0 else self._values.at(row)

    def keys(self) -> Any:
        return _Keys(self)

    def values(self) -> Any:
        return _Values(self)

    def items(self) -> Any:
        return _Items(self)


class OwnLookups(DictTable):
    """For a dict whose class has its own way to find keys, which may be by other keys than it holds."""

    def __getitem__(self, key: Any) -> Any:
        raise CompileError(_OWN_LOOKUPS)

    def get(self, key: Any, default: Any = None) -> Any:
        raise CompileError(_OWN_LOOKUPS)

    def __contains__(self, key: Any) -> bool:
        raise CompileError(_OWN_LOOKUPS)


@dataclass(frozen=True, eq=False)
class _View(StandIn):
    """Unlike Python's, it takes an index, for `zip` and `reversed`."""

    stands_for = MappingView

    table: DictTable

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Any]:
        if self.table._keys is not None:
            for row in range(len(self)):
                yield self._at(self.table._keys, row)

    def __getitem__(self, index: Any) -> Any:
        if self.table._keys is None:
            raise IndexError("view index out of range")
        return self._at(self.table._keys, place_of(index, len(self), "view"))

    def _at(self, keys: Column, row: Any) -> Any:
        raise NotImplementedError


class _Keys(_View):
    def __contains__(self, key: Any) -> bool:
        return key in self.table

    def _at(self, keys: Column, row: Any) -> Any:
        return keys.at(row)


class _Values(_View):
    def _at(self, keys: Column, row: Any) -> Any:
        return self.table._values.at(row)


class _Items(_View):
    def _at(self, keys: Column, row: Any) -> Any:
        return keys.at(row), self.table._values.at(row)


class ListTable(SetTable):
    def __init__(self, items: Sequence[Any], kind: str) -> None:
        super().__init__(len(items), lambda: column_of(items))
        self._items = items
        self._kind = kind

    @functools.cached_property
    def _first_places(self) -> dict[Any, int]:
        try:
            return dict(zip(reversed(self._items), reversed(range(self._size)), strict=True))
        except TypeError:
            return {}

    @functools.cached_property
    def _index(self) -> Index | None:
        if distinct := list(self._first_places):
            return index_of(column_of(distinct), len(distinct))
        # Items that Python cannot hash make a column that refuses to be searched.
        return None if self._keys is None else Index(self._keys, self._size)

    @functools.cached_property
    def _places(self) -> Column:
        return column_of(list(self._first_places.values()))

    def __getitem__(self, index: Any) -> Any:
        if self._keys is None:
            raise IndexError(f"{self._kind} index out of range")
        return self._keys.at(place_of(index, self._size, self._kind))

    def index(self, item: Any) -> Any:
        row = -1 if self._index is None else self._index.find(item)
        if row < 0:
            raise ValueError(f"{item!r} is not in {self._kind}")
        return self._places.at(row)
