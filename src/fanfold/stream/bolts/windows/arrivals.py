"""Tuples wait here until all before them in their lane have come. So a window sees each lane in order of
offset and each tuple once, whatever the parallelism, batching and replays on the way.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fanfold.stream.bolts.windows.extraction import Extracted
from fanfold.stream.messages import Batch, as_array
from fanfold.stream.values import Selection, Values, concatenate, select


class Arrival(NamedTuple):
    batch: Batch
    columns: Extracted

    def select(self, selection: Selection) -> Arrival:
        columns = [None if column is None else select(column, selection) for column in self.columns]
        return Arrival(self.batch.select(selection), Extracted._make(columns))


class Released(NamedTuple):
    """One lane's tuples in order."""

    tuples: Values
    offsets: NDArray[np.int64]
    columns: Extracted


class Arrivals:
    def __init__(self, floors: dict[str, int]) -> None:
        self.floors = floors  # for each lane, what is below this has been released
        self._waiting: dict[str, dict[int, Arrival]] = {}

    def add(self, number: int, arrival: Arrival) -> bool:
        """False if it is all replays of tuples that have been released."""
        batch = arrival.batch
        if (floor := self.floors.get(batch.lane)) is not None and batch.offsets[0] < floor:
            arrival = arrival.select(slice(_count_below(batch, floor), None))
        if len(arrival.batch):
            self._waiting.setdefault(batch.lane, {})[number] = arrival
        return bool(len(arrival.batch))

    @property
    def lanes(self) -> list[str]:
        """Those with tuples waiting."""
        return [lane for lane, waiting in self._waiting.items() if waiting]

    def end_of(self, lane: str) -> int:
        return max(int(arrival.batch.offsets[-1]) for arrival in self._waiting[lane].values()) + 1

    def release(self, lane: str, floor: int) -> tuple[Released | None, list[int]]:
        """The tuples below the floor, and the numbers of the arrivals that are now used up."""
        self.floors[lane] = max(floor, self.floors.get(lane, floor))
        waiting, parts, spent = self._waiting.get(lane, {}), [], []
        for number, arrival in list(waiting.items()):
            if (count := _count_below(arrival.batch, floor)) == len(arrival.batch):
                parts.append(waiting.pop(number))
                spent.append(number)
            elif count:
                parts.append(arrival.select(slice(count)))
                waiting[number] = arrival.select(slice(count, None))
        return _in_order(parts) if parts else None, spent


def _count_below(batch: Batch, floor: int) -> int:
    if batch.offsets[-1] < floor or batch.offsets[0] >= floor:
        return len(batch) if batch.offsets[0] < floor else 0
    return int(np.searchsorted(as_array(batch.offsets), floor))


def _in_order(parts: list[Arrival]) -> Released:
    batches = [part.batch for part in parts]
    offsets = np.concatenate([as_array(batch.offsets) for batch in batches])
    columns = [
        None if pieces[0] is None else concatenate(pieces) if place < 2 else np.concatenate(pieces)
        for place, pieces in enumerate(zip(*[part.columns for part in parts], strict=True))
    ]
    tuples = concatenate([batch.values for batch in batches])
    if (offsets[1:] > offsets[:-1]).all():
        return Released(tuples, offsets, Extracted._make(columns))
    identities = np.stack([offsets, *np.concatenate(_lineages(batches), axis=1)])
    order = np.lexsort(identities[::-1])
    order = order[np.append(True, np.diff(identities[:, order]).any(axis=0))]
    columns = [None if column is None else select(column, order) for column in columns]
    return Released(select(tuples, order), offsets[order], Extracted._make(columns))


def _lineages(batches: list[Batch]) -> list[NDArray[np.int64]]:
    """For each batch: its route's rank, and then its ordinals, as rows of one height."""
    routes = sorted({batch.route for batch in batches})
    lineages = []
    for batch in batches:
        lineage = np.zeros((1 + max(map(len, routes)), len(batch)), np.int64)
        lineage[0] = routes.index(batch.route)
        for row, ordinals in enumerate(batch.ordinals, 1):
            if ordinals is not None:
                lineage[row] = ordinals
        lineages.append(lineage)
    return lineages
