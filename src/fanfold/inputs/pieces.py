"""Inputs that come in pieces: byte ranges of files, row groups, decompressed blocks.

An input lists cheap descriptors in order. Workers load them in parallel, and a piece's first position is
the sum of the lengths before it, which is known as soon as those pieces have loaded.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fanfold.errors import InputError
from fanfold.inputs.source import Source
from fanfold.structs import dataclass

if TYPE_CHECKING:
    from fanfold.inputs.files.paths import File


class Piece(ABC):
    """Says where some records are. It can be pickled, and is small if they are in a file."""

    @property
    def weight(self) -> int:
        """Its part of `Pieces.total`."""
        return 0

    @property
    def opens_file(self) -> bool:
        """Whether `where` counts afresh from this piece."""
        return False

    @property
    def needs(self) -> File | None:
        """The file that `load` opens, if any."""
        return None

    def described(self) -> Piece:
        """The same without any bytes that it can read from a file again."""
        return self

    def carried(self) -> Piece:
        """The same with its records inside, for a machine without that file. It raises as `load` does."""
        return self

    @abstractmethod
    def load(self) -> Source:
        """Its records, numbered from 0, in a source that fits the code compiled for `Pieces.sample`.

        Called on any thread, while other pieces load. An exception is a failure at the piece's place.
        """

    def where(self, number: int) -> str | None:
        """The place of one of its records, given that record's number from 0 in its file."""
        return None

    def check(self, loaded: Any) -> None:  # noqa: B027
        """Called after each span of what `load` gave. Raises if those records cannot be trusted."""

    def release(self, loaded: Any) -> None:  # noqa: B027
        """Called once all of what `load` gave has run."""


class Unreadable(Exception):
    """From `Piece.load`: the record after `records` is faulty. They run, and then the job fails with an
    InputError that gives the record's place and this cause, or just the cause if that `is_placed` already.
    """

    def __init__(self, records: Source, cause: str, is_placed: bool = False) -> None:
        super().__init__(records, cause, is_placed)
        self.is_placed = is_placed
        self.records = records
        self.cause = cause


class Pieces(ABC):
    """One job's pass over an input."""

    length: int | None = None  # in records, if that is known beforehand
    total: int | None = None  # of the pieces' weights, for the progress bar
    unit = "B"  # of a weight
    files: Sequence[File] = ()  # any that its pieces need

    @abstractmethod
    def sample(self) -> Source:
        """A source to compile against. It may be empty, and none of its records is run."""

    @abstractmethod
    def listed(self, skip: int) -> Iterator[Piece | None]:
        """The pieces in order, but for the first `skip`. The same input always gives the same pieces.

        It is first called once the job is compiled. One worker at a time advances it while the rest compute,
        so it may do sequential work such as decompressing. An exception is a failure at that place. Rather
        than block for long it yields None, and is asked again. A generator is closed when the job ends.
        """

    def fingerprint(self) -> object | None:
        """Cheap JSON-like data that changes when the input does. None if it cannot be read twice."""
        return None

    def close(self) -> None:  # noqa: B027
        """Called when the job has ended, however it did, and no worker is running."""


class InPieces(ABC):
    """What the user passes as an input."""

    @abstractmethod
    def open(self, *, compiled: bool) -> Pieces:
        """Called before any work, so this is where a missing file is reported."""


class Cursor(NamedTuple):
    """Where to take up a reading again, without loading the pieces before."""

    position: int = 0  # of the next record to run
    piece: int = 0  # how many pieces end before it
    first: int = 0  # the position at which they end
    origin: int = 0  # the position from which `where` counts
    weight: int = 0  # of those pieces


@dataclass(frozen=True, eq=False)
class Placed:
    """The records of a piece, at the job's positions from `first` up to `length`."""

    source: Source
    first: np.int64
    length: int
    piece: Piece | None  # None for the sample

    @property
    def types(self) -> tuple[str, ...]:
        return self.source.types

    def record(self, position: int) -> tuple[Any, ...]:
        return self.source.record(int(np.int64(position) - self.first))

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process is sent the descriptor, and loads the records for itself."""
        if self.piece is None:
            return Placed, (self.source, self.first, self.length, None)
        return _loaded_again, (self.piece, self.first, self.length)


def placed(source: Source, first: int, piece: Piece | None) -> Placed:
    assert source.length is not None
    return Placed(source, np.int64(first), first + source.length, piece)


def unreadable_error(unreadable: Unreadable, piece: Piece, position: int, origin: int) -> InputError:
    if unreadable.is_placed:
        return InputError(unreadable.cause)
    return InputError(f"{piece.where(position - origin) or f'record {position}'}: {unreadable.cause}")


def _loaded_again(piece: Piece, first: np.int64, length: int) -> Placed:
    try:
        return Placed(piece.load(), first, length, piece)
    except Unreadable as unreadable:  # the sender reports it
        return Placed(unreadable.records, first, length, piece)


class PieceReader:
    """Loads pieces one at a time on the calling thread, to keep step with another input read in order."""

    def __init__(self, pieces: Pieces) -> None:
        self.length = pieces.length
        self.batch = Placed(pieces.sample(), np.int64(0), 0, None)
        self._pieces = pieces
        self._listed: Iterator[Piece | None] | None = None
        self._origin = 0
        self._error: InputError | None = None

    def reach(self, position: int) -> bool:
        """Make `batch` the piece that holds this position. False if the records end there."""
        if self._listed is None:
            self._listed = self._pieces.listed(0)
        while position >= self.batch.length:
            if self._error is not None:
                raise self._error
            piece = next(filter(None, self._listed), None)
            if piece is None:
                return False
            self._load(piece, position)
        return True

    def _load(self, piece: Piece, first: int) -> None:
        if piece.opens_file:
            self._origin = first
        try:
            self.batch = placed(piece.load(), first, piece)
        except Unreadable as unreadable:
            self.batch = placed(unreadable.records, first, piece)
            self._error = unreadable_error(unreadable, piece, self.batch.length, self._origin)

    def check(self) -> None:
        if self.batch.piece is not None:
            self.batch.piece.check(self.batch.source)

    def where(self, position: int) -> str | None:
        return None if self.batch.piece is None else self.batch.piece.where(position - self._origin)
