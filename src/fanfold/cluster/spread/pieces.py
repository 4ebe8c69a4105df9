"""Inputs whose pieces are each for one rank alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fanfold.cluster.spread.errands import Part, result_held
from fanfold.cluster.spread.holding import Ticket
from fanfold.inputs.arrays import Elements
from fanfold.inputs.keyed import keyed_source
from fanfold.inputs.pieces import InPieces, Piece, Pieces
from fanfold.inputs.source import Source
from fanfold.results import KeyedResult
from fanfold.results.mapping import as_mapping


class _Listed(Pieces):
    def __init__(self, sample: Source, pieces: Sequence[Piece], length: int, stamp: bytes = b"") -> None:
        self._sample, self._pieces, self.length, self._stamp = sample, pieces, length, stamp

    def fingerprint(self) -> object:
        return self._stamp.hex()

    def sample(self) -> Source:
        return self._sample

    def listed(self, skip: int) -> Iterator[Piece]:
        return iter(self._pieces[skip:])


@dataclass(frozen=True, eq=False)
class Holders(InPieces):
    """A record for each of these ranks: its number."""

    ranks: Sequence[int]

    def open(self, *, compiled: bool) -> Pieces:
        return _Listed(Elements(range(0)), list(map(_Holder, self.ranks)), len(self.ranks))


@dataclass(frozen=True, eq=False)
class _Holder(Piece):
    holder: int

    def load(self) -> Source:
        return Elements(range(self.holder, self.holder + 1))


@dataclass(frozen=True, eq=False)
class HeldPairs(InPieces):
    """A part is one piece: pieces are dealt in order, so only thus do all the ranks work at once."""

    ticket: Ticket
    parts: Sequence[Part]

    def open(self, *, compiled: bool) -> Pieces:
        pieces = [_HeldPiece(self.ticket, part.holder, compiled) for part in self.parts]
        sample = keyed_source(as_mapping(self.parts[0].form), compiled=compiled)
        return _Listed(sample, pieces, sum(part.length for part in self.parts), self.ticket.stamp)


@dataclass(eq=False)
class _HeldPiece(Piece):
    ticket: Ticket
    holder: int
    compiled: bool
    result: KeyedResult | None = None  # once loaded, it takes this along to its rank's Python processes

    def load(self) -> Source:
        if self.result is None:
            self.result = result_held(self.ticket)
        return keyed_source(self.result, compiled=self.compiled)
