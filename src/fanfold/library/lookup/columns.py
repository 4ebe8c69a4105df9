"""The keys or the values of a table, as arrays. A column's class says what its rows are."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.addresses import address_of
from fanfold.compiler.defaults import with_default
from fanfold.compiler.intrinsics import StandIn, at, static, truncate
from fanfold.errors import CompileError
from fanfold.library.lookup.hashing import Hashes, hash_pair, hash_text, hash_texts, hash_word
from fanfold.library.text import Bytes, Str
from fanfold.structs import dataclass

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_FLOATS = (float, np.floating)
_HASH_OF_NONE = np.uint64(0x6A09E667F3BCC909)
_NOT_KEYS = "a table's keys must be numbers, bytes, str, None or tuples of those"


class Column:
    """Only columns of keys have more than `at`. To them, a key may be None at run time."""

    def at(self, row: Any) -> Any:
        raise NotImplementedError

    def hashes(self, size: int) -> Hashes:
        """Plain Python: `hash_of` each of the column's `size` rows."""
        return np.zeros(size, np.uint64)

    def hash_of(self, key: Any) -> Any:
        """It need only be right for a key that is in the column."""
        raise CompileError(_NOT_KEYS)

    def holds(self, row: Any, key: Any) -> Any:
        raise CompileError(_NOT_KEYS)


@dataclass(frozen=True, eq=False)
class Unusable(Column):
    """Stands for objects that make no column, and says why if the mapper turns out to need them."""

    cause: str

    def at(self, row: Any) -> Any:
        raise CompileError(self.cause)

    def hash_of(self, key: Any) -> Any:
        raise CompileError(self.cause)


@dataclass(frozen=True, eq=False)
class Arrays(Column):
    data: NDArray[Any]

    def at(self, row: Any) -> Any:
        return at(self.data, row)


def _require(key: Any, classes: Any, held: str) -> None:
    if not issubclass(type(key), classes):
        given = getattr(type(key), "stands_for", type(key)).__name__
        raise CompileError(f"{given} is looked up in a table of {held}, where it can never be found")


def _python_number(key: Any) -> Any:
    """Python compares an int with a float exactly, as a dict does. NumPy rounds first."""
    return key.item() if issubclass(type(key), np.generic) else key


@dataclass(frozen=True, eq=False)
class Numbers(Column):
    data: NDArray[Any]
    weak: bool  # whether the rows are Python's numbers, rather than NumPy's

    def at(self, row: Any) -> Any:
        return at(self.data, row).item() if static(self.weak) else at(self.data, row)


class Integers(Numbers):
    """And bools."""

    def hashes(self, size: int) -> Hashes:
        hashes: Hashes = hash_word(self.data.astype(np.uint64))
        return hashes

    def bits_of(self, key: Any) -> tuple[Any, Any]:
        """The key's low 64 bits, and whether those tell it from every other key."""
        _require(key, _NUMBERS, "numbers")
        wide, low, high = (
            (np.uint64, 0, 2**64) if self.data.dtype == np.uint64 else (np.int64, -(2**63), 2**63)
        )
        if issubclass(type(key), _FLOATS):
            real = np.float64(key)
            fits = (real == np.floor(real)) & (real >= float(low)) & (real < float(high))
            return np.uint64(truncate(real, wide)), fits
        bits = truncate(key, np.uint64)
        return bits, (wide(bits) < 0) == (key < 0)

    def hash_of(self, key: Any) -> Any:
        return _HASH_OF_NONE if key is None else hash_word(self.bits_of(key)[0])

    def holds(self, row: Any, key: Any) -> Any:
        if key is None:
            return False
        bits, fits = self.bits_of(key)
        return fits & (np.uint64(at(self.data, row)) == bits)


class Floats(Numbers):
    def hashes(self, size: int) -> Hashes:
        hashes: Hashes = hash_word((self.data.astype(np.float64) + 0.0).view(np.uint64))
        return hashes

    def hash_of(self, key: Any) -> Any:
        if key is None:
            return _HASH_OF_NONE
        _require(key, _NUMBERS, "numbers")
        return hash_word((np.float64(key) + 0.0).view(np.uint64))  # adding makes the two zeros one

    def holds(self, row: Any, key: Any) -> Any:
        return key is not None and at(self.data, row).item() == _python_number(key)


@dataclass(frozen=True, eq=False)
class Texts(Column):
    data: NDArray[np.uint8]  # with padding
    offsets: NDArray[np.int64]  # one more than the rows
    cls: type  # bytes or str

    def at(self, row: Any) -> Any:
        start, view = at(self.offsets, row), Str if self.cls is str else Bytes
        return view(address_of(self.data, start), at(self.offsets, row + 1) - start)

    def hashes(self, size: int) -> Hashes:
        return hash_texts(self.data, self.offsets)

    def hash_of(self, key: Any) -> Any:
        if key is None:
            return _HASH_OF_NONE
        _require(key, (str, Str) if self.cls is str else (bytes, Bytes), self.cls.__name__)
        return hash_text(key.address, key.size)

    def holds(self, row: Any, key: Any) -> Any:
        return key is not None and self.at(row) == key


@dataclass(frozen=True, eq=False)
class Dates(Column):
    """And times and timedeltas. The first of their stand-in's fields tells them apart."""

    fields: tuple[Integers, ...]
    cls: Any

    def at(self, row: Any) -> Any:
        return self.cls(*[field.at(row) for field in self.fields])

    def hashes(self, size: int) -> Hashes:
        return self.fields[0].hashes(size)

    def hash_of(self, key: Any) -> Any:
        if key is None:
            return _HASH_OF_NONE
        if type(key) is not self.cls:
            raise CompileError(f"only {self.cls.described} can be found in this table")
        return self.fields[0].hash_of(key.ticks)

    def holds(self, row: Any, key: Any) -> Any:
        return key is not None and self.fields[0].holds(row, key.ticks)


@dataclass(frozen=True, eq=False)
class Tuples(Column):
    columns: tuple[Column, ...]
    cls: type

    def at(self, row: Any) -> Any:
        items = [column.at(row) for column in self.columns]
        return tuple(items) if self.cls is tuple else self.cls(*items)

    def hashes(self, size: int) -> Hashes:
        parts = (column.hashes(size) for column in self.columns)
        return functools.reduce(hash_pair, parts, np.zeros(size, np.uint64))

    def hash_of(self, key: Any) -> Any:
        if key is None:
            return _HASH_OF_NONE
        if type(key) is TupleRun:
            raise CompileError("a tuple whose length varies cannot be looked up; unpack it first")
        _require(key, tuple, "tuples")
        if len(key) != len(self.columns):
            raise CompileError(f"a tuple of {len(key)} is looked up among tuples of {len(self.columns)}")
        total = np.uint64(0)
        for place, column in enumerate(self.columns):
            total = hash_pair(total, column.hash_of(key[place]))
        return total

    def holds(self, row: Any, key: Any) -> Any:
        return key is not None and all(each.holds(row, key[i]) for i, each in enumerate(self.columns))


@dataclass(frozen=True, eq=False)
class Dicts(Column):
    """Dicts that all have the same strings as their keys."""

    columns: dict[str, Column]
    default: tuple[Any, ...] = ()  # may hold the value of every other key

    def at(self, row: Any) -> Any:
        entries = {name: column.at(row) for name, column in self.columns.items()}
        return with_default(entries, self.default[0]) if self.default else entries


class Nones(Column):
    def at(self, row: Any) -> None:
        return None

    def hashes(self, size: int) -> Hashes:
        return np.full(size, _HASH_OF_NONE)

    def hash_of(self, key: Any) -> Any:
        return _HASH_OF_NONE

    def holds(self, row: Any, key: Any) -> Any:
        return key is None


@dataclass(frozen=True, eq=False)
class Optional(Column):
    present: NDArray[np.bool_]
    column: Column  # where a row is None, this repeats another

    def at(self, row: Any) -> Any:
        return self.column.at(row) if at(self.present, row) else None

    def hashes(self, size: int) -> Hashes:
        return np.where(self.present, self.column.hashes(size), _HASH_OF_NONE)

    def hash_of(self, key: Any) -> Any:
        return self.column.hash_of(key)

    def holds(self, row: Any, key: Any) -> Any:
        return self.column.holds(row, key) if at(self.present, row) else key is None


@dataclass(frozen=True, eq=False)
class Lists(Column):
    """Lists, or tuples that differ in length, whose items lie end to end in another column."""

    items: Column
    offsets: NDArray[np.int64]
    cls: type = list

    def at(self, row: Any) -> Any:
        start, run = at(self.offsets, row), TupleRun if self.cls is tuple else Run
        return run(self.items, start, at(self.offsets, row + 1) - start)


@dataclass(frozen=True, eq=False)
class Run(StandIn):
    """Consecutive rows of a column, as a read-only list."""

    stands_for: ClassVar[type] = list

    column: Column
    start: Any
    size: Any

    def __len__(self) -> int:
        return int(self.size)

    def __bool__(self) -> bool:
        return bool(self.size > 0)

    def __iter__(self) -> Iterator[Any]:
        for place in range(self.size):
            yield self.column.at(self.start + place)

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, self.stands_for):
            return False
        others: Any = other
        return len(others) == self.size and all(self[place] == item for place, item in enumerate(others))

    def __contains__(self, item: Any) -> bool:
        return any(each == item for each in self)

    def __getitem__(self, index: Any) -> Any:
        return self.column.at(self.start + place_of(index, self.size, "list"))

    def __unpack__(self, count: int) -> tuple[Any, ...]:
        if self.size != count:
            raise ValueError(f"cannot unpack {self.size} values into {count}")
        return tuple([self.column.at(self.start + place) for place in range(count)])


class TupleRun(Run):
    stands_for: ClassVar[type] = tuple


def place_of(index: Any, size: Any, kind: str) -> Any:
    """Where an index, which may be negative, falls in a sequence."""
    if not issubclass(type(index), (int, np.integer)):
        raise CompileError(f"a {kind} that is a lookup table takes an integer index")
    if not -size <= index < size:
        raise IndexError(f"{kind} index out of range")
    place = np.int64(index)
    return place + size if place < 0 else place
