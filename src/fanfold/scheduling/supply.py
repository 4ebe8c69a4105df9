"""The pieces of an input on their way through a job: listed, loaded, placed, run and released."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

from fanfold.inputs.pieces import Cursor, Piece, Pieces, Unreadable, unreadable_error
from fanfold.inputs.source import Source
from fanfold.structs import dataclass


class Arrival(NamedTuple):
    """What came of listing and loading a piece. An error comes after the records, if there are both."""

    piece: Piece | None
    source: Source | None = None
    error: Exception | None = None


@dataclass(eq=False)
class Live:
    """A piece that has its positions, and whose records have not all run."""

    piece: Piece
    source: Source
    cursor: Cursor  # at its first record
    stop: int
    arguments: Any
    unfed: int
    loader: object  # the worker in whose cache it is


class Supply:
    """`next_piece` and `load` do the slow work, and need no lock. The caller provides one for the rest."""

    def __init__(
        self, pieces: Pieces, bind: Callable[[Piece, Source, int], Any], cursor: Cursor | None = None
    ) -> None:
        """`bind` gives the arguments of a piece's spans, from its records and its first position."""
        self._pieces = pieces
        self._bind = bind
        self._listed: Iterator[Piece | None] | None = None
        self.next = cursor or Cursor()  # at the first piece that has no positions yet
        self._arrived: dict[int, tuple[Arrival, object]] = {}
        self.weighed = pieces.total is not None
        self.start = self.next.position
        self.count = self.next.piece  # how many have been listed
        self.all_listed = False
        self.live: list[Live] = []  # in order
        self.error: Exception | None = None  # a failure at `end`, after which nothing is placed
        self.weight_run = self.next.weight

    @property
    def end(self) -> int:
        """The position up to which pieces are placed."""
        return self.next.first

    @property
    def unplaced(self) -> int:
        return self.count - self.next.piece

    @property
    def exhausted(self) -> bool:
        return self.error is not None or (self.all_listed and not self.unplaced)

    def has_ended_at(self, position: int) -> bool:
        """Whether every piece has been placed, and all their records are before this."""
        return self.exhausted and self.error is None and position >= self.end

    def next_piece(self) -> Piece | None:
        """For one thread at a time. None if the input has none ready; raises StopIteration at its end."""
        if self._listed is None:
            self._listed = self._pieces.listed(self.count)
        return next(self._listed)

    @staticmethod
    def load(piece: Piece) -> Arrival:
        try:
            return Arrival(piece, piece.load())
        except Unreadable as unreadable:
            return Arrival(piece, unreadable.records, unreadable)
        except Exception as error:
            return Arrival(piece, None, error)

    def arrive(self, number: int, arrival: Arrival, loader: object) -> None:
        """Place this piece and those waiting behind it, unless an earlier one is still loading."""
        self._arrived[number] = arrival, loader
        while self.error is None and self.next.piece in self._arrived:
            try:
                self._place(*self._arrived.pop(self.next.piece))
            except Exception as error:
                self.error = error

    def _place(self, arrival: Arrival, loader: object) -> None:
        piece, source, error = arrival
        if piece is not None and source is not None:
            assert source.length is not None
            first = self.end
            origin = first if piece.opens_file else self.next.origin
            cursor = self.next._replace(position=first, origin=origin)
            stop = first + source.length
            unfed = stop - max(first, self.start)
            if unfed > 0:
                arguments = self._bind(piece, source, first)
                self.live.append(Live(piece, source, cursor, stop, arguments, unfed, loader))
            else:
                self.weight_run += piece.weight
            self.next = Cursor(stop, cursor.piece + 1, stop, origin, cursor.weight + piece.weight)
            if isinstance(error, Unreadable):
                error = unreadable_error(error, piece, stop, origin)
        self.error = error

    def holding(self, position: int) -> Live:
        return next(live for live in self.live if position < live.stop)

    def fed(self, live: Live, records: int) -> None:
        live.unfed -= records
        if not live.unfed:
            self.live.remove(live)
            self.weight_run += live.piece.weight

    def progress(self) -> int:
        """The weight of what has run, counting parts of pieces."""
        parts = [live.piece.weight * (1 - live.unfed / (live.stop - live.cursor.first)) for live in self.live]
        return self.weight_run + int(sum(parts))

    def where(self, position: int) -> str | None:
        """The place of a record that has not run to its end."""
        for live in self.live:
            if live.cursor.first <= position < live.stop:
                return live.piece.where(position - live.cursor.origin)
        return None

    def cursor(self, position: int) -> Cursor:
        """For a moment when all the records before the position have run, and no others."""
        return (self.live[0].cursor if self.live else self.next)._replace(position=position)

    def close(self) -> None:
        self.live.clear()
        self._arrived.clear()
        del self._bind  # it refers back to the job, whose arrays should not wait for the cycle collector
        if isinstance(self._listed, Generator):
            self._listed.close()
