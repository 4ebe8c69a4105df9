"""Columns as compiled code reads them. Each `at` is kernel language, as are the rows and lists it makes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.addresses import address_of
from fanfold.compiler.intrinsics import StandIn, at, is_constant, static
from fanfold.errors import CompileError
from fanfold.inputs.tables.names import UnknownColumnError, place_of
from fanfold.library.dates import ZonedDateTime

_INLINE_BYTES = 12


class Column(Protocol):
    def at(self, index: Any) -> Any: ...


@dataclass(frozen=True, eq=False)
class Numbers:
    values: NDArray[Any]  # with a second axis, for lists of a fixed size

    def at(self, index: Any) -> Any:
        return at(self.values, index)


@dataclass(frozen=True, eq=False)
class NumbersOrNan:
    values: NDArray[Any]

    def at(self, index: Any) -> Any:
        value = at(self.values, index)
        return value if value == value else None


@dataclass(frozen=True, eq=False)
class Wrapped:
    """Bools, dates and times."""

    cls: Any
    values: NDArray[Any]

    def at(self, index: Any) -> Any:
        return self.cls(at(self.values, index))


@dataclass(frozen=True, eq=False)
class Zoned:
    ticks: NDArray[np.int64]
    offsets: NDArray[np.int64]

    def at(self, index: Any) -> Any:
        return ZonedDateTime(at(self.ticks, index), at(self.offsets, index))


@dataclass(frozen=True, eq=False)
class Texts:
    view: Any
    offsets: NDArray[Any]
    first: np.int64  # the offset at which `data` starts
    data: NDArray[np.uint8]

    def at(self, index: Any) -> Any:
        start = at(self.offsets, index)
        size = at(self.offsets, index + 1) - start
        return self.view(address_of(self.data, np.int64(start) - self.first), np.int64(size))


@dataclass(frozen=True, eq=False)
class ViewedTexts:
    """Each has four words: its size, and then its bytes if they fit, or else their offset in the last."""

    view: Any
    words: NDArray[np.int32]
    inline: NDArray[np.uint8]  # the same memory
    data: NDArray[np.uint8]

    def at(self, index: Any) -> Any:
        size = np.int64(at(self.words, index * 4))
        if size <= _INLINE_BYTES:
            return self.view(address_of(self.inline, index * 16 + 4), size)
        return self.view(address_of(self.data, np.int64(at(self.words, index * 4 + 3))), size)


@dataclass(frozen=True, eq=False)
class Encoded:
    codes: NDArray[Any]
    dictionary: Column

    def at(self, index: Any) -> Any:
        return self.dictionary.at(int(at(self.codes, index)))


@dataclass(frozen=True, eq=False)
class Nullable:
    column: Column
    is_full: bool  # the same in every lane, so a chunk with no nulls pays for one branch a gang
    valid: NDArray[np.bool_]

    def at(self, index: Any) -> Any:
        return self.column.at(index) if self.is_full or at(self.valid, index) else None


class Nulls:
    def at(self, index: Any) -> Any:
        return None


class NoRows:
    """Of unknown type. The compiler goes no further along a path that always raises."""

    def at(self, index: Any) -> Any:
        raise AssertionError("an empty table has no rows")


@dataclass(frozen=True, eq=False)
class Unusable:
    cause: str

    def at(self, index: Any) -> Any:
        raise CompileError(self.cause)


@dataclass(frozen=True, eq=False)
class Arrays:
    offsets: NDArray[Any]
    first: np.int64
    values: NDArray[Any]

    def at(self, index: Any) -> Any:
        return self.values[at(self.offsets, index) - self.first : at(self.offsets, index + 1) - self.first]


@dataclass(frozen=True, eq=False)
class Lists:
    offsets: NDArray[Any]
    first: np.int64
    items: Column

    def at(self, index: Any) -> Any:
        start = at(self.offsets, index)
        return Items(self.items, int(start - self.first), int(at(self.offsets, index + 1) - start))


@dataclass(frozen=True, eq=False)
class Items(StandIn):
    stands_for: ClassVar[type] = list
    _column: Column
    _start: int
    _size: int

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        for index in range(self._start, self._start + self._size):
            yield self._column.at(index)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            if index.step is not None:
                raise CompileError("a slice of a list column can have no step: loop over a range.")
            places = range(self._size)[index]
            return Items(self._column, self._start + places.start, len(places))
        if not -self._size <= index < self._size:
            raise IndexError("list index out of range")
        return self._column.at(self._start + int(index) + (self._size if index < 0 else 0))


@dataclass(frozen=True, eq=False)
class Fields:
    """The columns of a table or a struct: the attribute ".price" by name, and "#3" by place.

    The compiler reads just the attributes that a mapper needs, which is how a table learns what to load.
    """

    names: tuple[str, ...]
    title: str
    column: Callable[[int], Column]

    @property
    def count(self) -> int:
        return len(self.names)

    def __getattr__(self, key: str) -> Column:
        if key.startswith("#"):
            return self.column(int(key[1:]))
        if not key.startswith("."):
            raise AttributeError(key)
        try:
            place = place_of(key[1:], self.names, self.title)
        except UnknownColumnError as error:
            return Unusable(str(error))
        return self.column(place)

    def at(self, index: Any) -> Any:
        return Row(self, index)


@dataclass(frozen=True, eq=False)
class Row(StandIn):
    """It has no public attribute that could hide a column."""

    _fields: Fields
    _index: int

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fields, f".{name}").at(self._index)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and is_constant(key):
            return getattr(self._fields, f".{key}").at(self._index)
        if not isinstance(key, (int, np.integer)):
            raise CompileError("a column is chosen by a name or a number that is a constant or a param.")
        place = static(int(key))
        if not -len(self) <= place < len(self):
            raise CompileError(f"there is no column {place} in a row of {len(self)}.")
        return getattr(self._fields, f"#{place % len(self)}").at(self._index)

    def __len__(self) -> int:
        return static(self._fields.count)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        for place in tuple(range(len(self))):
            yield self[place]

    def __unpack__(self, count: int) -> tuple[Any, ...]:
        if count != len(self):
            raise CompileError(f"cannot unpack a row of {len(self)} columns into {count} variables.")
        return tuple([self[place] for place in tuple(range(count))])


Row.stands_for = Row


@dataclass(frozen=True, eq=False)
class Rows:
    fields: Column
    length: int
    types = ("row",)

    def record(self, position: int) -> tuple[Any, ...]:
        return (self.fields.at(position),)
