"""The caller's side of an input in pieces. It lists them, and the ranks load and measure them."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fanfold.cluster.caller.shipment import Shipment
from fanfold.cluster.messages import Known, Listed, Measured, Pieced
from fanfold.inputs.arrays import Elements
from fanfold.inputs.pieces import Piece, Unreadable
from fanfold.inputs.source import Source
from fanfold.scheduling.piecewise import LoadFailed
from fanfold.scheduling.supply import Arrival, Supply

_LISTING_SECONDS = 0.01  # for an input that has no piece ready


@dataclass(frozen=True, eq=False)
class _Faulty(Piece):
    error: Exception

    def load(self) -> Source:
        raise self.error


class Listing:
    """A piece is kept until its records have been counted, since any round may have to run again."""

    def __init__(self, supply: Supply, total: int | None, shipment: Shipment) -> None:
        self.supply = supply
        self._shipment = shipment
        self._files = {file: number for number, file in enumerate(shipment.files)}
        self._total = total
        self._pieces: dict[int, Piece] = {}

    def state(self) -> Pieced:
        supply = self.supply
        live = [
            Known(each.cursor.piece, each.cursor.first, each.stop - each.cursor.first) for each in supply.live
        ]
        to_come = None if self._total is None else self._total - supply.next.weight
        return Pieced(live, supply.next.piece, supply.end, supply.exhausted, to_come)

    def listed(self, number: int, carried: bool) -> Listed | bool | None:
        supply, deadline = self.supply, time.perf_counter() + _LISTING_SECONDS
        while number >= supply.count:
            if supply.all_listed:
                return False
            if time.perf_counter() > deadline:
                return None
            self._list_one()
        if (piece := self._pieces.get(number)) is None:  # listing it failed
            return False
        try:
            data = self._shipment.parcel_of(piece.carried() if carried else piece)
        except Exception as error:
            data = self._shipment.parcel_of(_Faulty(error))
        file = None if piece.needs is None else self._files.get(piece.needs)
        return Listed(data, piece.weight, file, getattr(piece, "holder", None))

    def _list_one(self) -> None:
        supply = self.supply
        try:
            if (piece := supply.next_piece()) is None:
                return
            self._pieces[supply.count] = piece.described()
        except StopIteration:
            supply.all_listed = True
            return
        except Exception as error:
            supply.all_listed = True
            supply.arrive(supply.count, Arrival(None, None, error), None)
        supply.count += 1

    def place(self, measured: Iterable[Measured], end: int | None) -> None:
        """All the records before `end` have run."""
        supply = self.supply
        for each in measured:
            records = Elements(range(each.length))
            error: Any = None
            if each.unreadable is not None:
                error = Unreadable(records, *each.unreadable)
            elif each.error is not None:
                error = self._shipment.exception_from(each.error)
            supply.arrive(each.piece, Arrival(self._pieces[each.piece], records, error), None)
        for live in list(supply.live) if end is not None else ():
            supply.fed(live, max(live.unfed - max(live.stop - (end or 0), 0), 0))
        needed = supply.cursor(0).piece
        for number in [number for number in self._pieces if number < needed]:
            del self._pieces[number]

    def is_at_end(self, position: int, stop: int, decided_at: int | None) -> bool:
        """Raises the input's fault, once a sequential loop would have come to it."""
        supply = self.supply
        if supply.error is not None and supply.end <= position < stop and decided_at is None:
            raise LoadFailed(supply.end, supply.error, None)
        return supply.has_ended_at(position)
