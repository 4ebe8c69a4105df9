"""What each kind of table provides. Columns are known by their places in `Store.names`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from fanfold.errors import InputError
from fanfold.inputs.files.paths import File

# pyarrow's classes, which have no stubs.
Array: TypeAlias = Any
DataType: TypeAlias = Any


@dataclass(frozen=True)
class Kind:
    """What holds of a column in every chunk, and so decides the code that reads it."""

    type: DataType
    nullable: bool = True
    null_items: bool = False  # in its lists of numbers, which then cannot be arrays
    nan_is_null: bool = False


Kinds: TypeAlias = Mapping[int, Kind]


class Batch(NamedTuple):
    length: int
    arrays: Mapping[int, Array]  # whole or chunked, of types that can be cast to their kinds'
    fault: InputError | None = None  # of the row after these


@dataclass(frozen=True, eq=False)
class Chunk(ABC):
    """Some consecutive rows. It can be pickled, and read on any thread."""

    file: str | None
    weight: int
    opens_file: bool

    @property
    def needs(self) -> File | None:
        """The file that `read` opens, if any."""
        return None

    def described(self) -> Chunk:
        """As for a Piece."""
        return self

    def carried(self, kinds: Kinds) -> Chunk:
        """As for a Piece."""
        return self

    @abstractmethod
    def read(self, kinds: Kinds) -> Batch: ...


class Store(ABC):
    """One job's pass over a table."""

    title: str  # for messages
    names: tuple[str, ...]
    length: int | None = None
    total: int | None = None  # of the chunks' weights
    unit = "B"
    files: Sequence[File] = ()  # any that its chunks need

    @abstractmethod
    def kind_of(self, place: int, wanted: DataType | None) -> Kind | None:
        """None if there are no rows to tell by. The user may want a type."""

    @abstractmethod
    def chunks(self, kinds: Kinds, rows: int) -> Iterator[Chunk | None]:
        """From which these columns can be read; of about so many rows, where the table leaves the choice."""

    def fingerprint(self) -> object | None:
        return None
