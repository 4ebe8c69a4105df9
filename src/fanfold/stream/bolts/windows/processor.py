"""One task of a window. A tuple is acked once it is stored, and marks move it on from there."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

from fanfold.stream.bolts.windows.arrivals import Arrival, Arrivals
from fanfold.stream.bolts.windows.by_count import ByCount
from fanfold.stream.bolts.windows.by_time import ByTime
from fanfold.stream.bolts.windows.extraction import Fields, extract
from fanfold.stream.bolts.windows.outbox import Outbox
from fanfold.stream.bolts.windows.reduction import Reduction
from fanfold.stream.bolts.windows.rows import Window, joined
from fanfold.stream.bolts.windows.storage import Storage, unstorable
from fanfold.stream.failures import Failure, survivors
from fanfold.stream.messages import Batch, DeadLetter, Mark, Status, describe
from fanfold.stream.protocol import DEAD, LATE, MAIN, MARKS, Collector, Context, Processor, Received
from fanfold.stream.values import as_list, select

# Stored rows are rewritten when those no longer held outnumber the rest by this many.
_SPARE_ROWS = 1024


class Windowing(Processor):
    def __init__(
        self,
        context: Context,
        collector: Collector,
        definition: Mapping[str, Any],
        fields: Fields,
        windows: ByCount | ByTime,
        reduction: Reduction,
        bound: Callable[[Any], Any],
        idle: float,
    ) -> None:
        """`bound` gives a window's start or end as the user sees it."""
        self._context, self._collector, self._fields = context, collector, fields
        self._windows, self._reduction, self._bound, self._idle = windows, reduction, bound, idle
        self._storage = storage = Storage(context, definition)
        facts = storage.facts() or {"floors": {}, "emitted": 0, "windows": windows.facts()}
        self._arrivals = Arrivals(facts["floors"])
        stored = storage.arrivals()
        storage.remove(
            "arrivals", [number for number, each in stored.items() if not self._arrivals.add(number, each)]
        )
        self._arrived = max(stored, default=0)
        windows.restore(facts["windows"], held := storage.held())
        self._stored_rows = sum([rows.size for rows in held])
        self._outbox = Outbox(context.name, storage, facts["emitted"])
        self._unacked: list[Received] = []
        self._marks: dict[str, Mark] = {}  # each source's latest
        self._opened_at = time.monotonic()
        self._active_at: dict[str, float] = {}
        self._settled = False

    @property
    def settled(self) -> bool:
        return self._settled

    def execute(self, received: Received) -> None:
        if isinstance(received.message, Mark):
            self._on_mark(received)
        else:
            self._on_batch(received)

    def flush(self) -> None:
        self._storage.commit(
            {"floors": self._arrivals.floors, "emitted": self._outbox.count, "windows": self._windows.facts()}
        )
        for received in self._unacked:
            self._collector.ack(received)
        self._unacked.clear()

    def close(self, completed: bool) -> None:
        self._storage.close(completed)

    def _on_batch(self, received: Received) -> None:
        batch: Batch = received.message
        columns, failures = extract(batch.values, self._fields)
        self._collector.reject(received, failures)
        if failures:
            batch = batch.select(survivors(len(batch), failures))
        self._arrived += 1
        if len(batch) and (arrival := self._stored(received, Arrival(batch, columns))) is not None:
            if self._arrivals.add(self._arrived, arrival):
                self._active_at[batch.lane] = time.monotonic()
            else:
                self._storage.remove("arrivals", [self._arrived])
        self._unacked.append(received)

    def _stored(self, received: Received, arrival: Arrival) -> Arrival | None:
        """Without the tuples that cannot be pickled, which are dead letters."""
        try:
            self._storage.add_arrival(self._arrived, arrival)
        except Exception:
            if not (failures := unstorable(arrival)):
                raise
            self._collector.reject(received._replace(message=arrival.batch), failures)
            rest = survivors(len(arrival.batch), failures)
            return self._stored(received, arrival.select(rest)) if len(rest) else None
        return arrival

    def _on_mark(self, received: Received) -> None:
        mark: Mark = received.message
        self._marks[mark.sender] = mark
        self._outbox.confirm(mark)
        for lane, floor in mark.floors.items():
            self._release(lane, floor)
        statuses = {
            self._marks[each].status if each in self._marks else "live" for each in self._context.sources
        }
        self._release_abandoned_lanes(everything=statuses == {"ended"})
        self._close_windows(None if statuses == {"ended"} else self._lanes_to_wait_for())
        self.flush()
        self._outbox.send(received, self._collector)
        self._settled = "live" not in statuses and self._outbox.is_empty
        status: Status = "live" if not self._settled else "paused" if "paused" in statuses else "ended"
        name = self._context.name
        self._collector.send(
            received, MARKS, Mark(mark.id, mark.confirms, name, {name: self._outbox.floor}, status)
        )
        self._collector.ack(received)

    def _release(self, lane: str, floor: int) -> None:
        released, spent = self._arrivals.release(lane, floor)
        if released is not None:
            self._storage.remove("arrivals", spent)
            rows, late = self._windows.admit(lane, released)
            self._storage.add_held(rows)
            self._stored_rows += rows.size
            self._pass_on_late(lane, as_list(select(released.tuples, late)), released.offsets[late].tolist())

    def _pass_on_late(self, lane: str, tuples: list[Any], offsets: list[int]) -> None:
        if self._collector.is_read(LATE):
            return self._outbox.add(LATE, tuples)
        cause = "it came after its window had closed. Give the window more grace=, or read its .late stream."
        name = self._context.component
        self._outbox.add(
            DEAD,
            [
                DeadLetter(each, name, cause, lane, offset)
                for each, offset in zip(tuples, offsets, strict=True)
            ],
        )

    def _release_abandoned_lanes(self, everything: bool) -> None:
        """An iterable has a new lane on each run, and no mark will come for what its last run left here."""
        if len(self._marks) == len(self._context.sources):
            current = {lane for mark in self._marks.values() for lane in mark.floors}
            senders = tuple([f"{sender}/" for sender in self._marks])
            for lane in self._arrivals.lanes:
                is_silent = time.monotonic() - self._active_at.get(lane, -math.inf) >= self._idle
                if everything or (lane not in current and lane.startswith(senders) and is_silent):
                    self._release(lane, self._arrivals.end_of(lane))

    def _lanes_to_wait_for(self) -> set[str]:
        """Those that have not ended or gone idle. A source that has not been heard from counts as one."""
        lanes = {source for source in self._context.sources if source not in self._marks}
        lanes.update(lane for mark in self._marks.values() if mark.status != "ended" for lane in mark.floors)
        now = time.monotonic()
        busy = self._arrivals.lanes
        return {
            lane
            for lane in lanes
            if lane in busy or now - self._active_at.get(lane, self._opened_at) < self._idle
        }

    def _close_windows(self, waited_for: set[str] | None) -> None:
        windows, letters = [], []
        for start, end, rows in self._windows.close(waited_for):
            failures: list[Failure] = []
            start, end = self._bound(start), self._bound(end)
            windows += [
                Window(key, start, end, value) for key, value in self._reduction.values(rows, failures)
            ]
            values, source = as_list(rows.values) if failures else [], f"the window from {start}"
            letters += [
                DeadLetter(
                    values[place], self._context.component, describe(error), source, int(rows.offsets[place])
                )
                for place, error in failures
            ]
        self._reduction.check(self._windows.held)
        self._outbox.add(MAIN, windows)
        self._outbox.add(DEAD, letters)
        size = self._windows.size
        if self._stored_rows > 2 * size + _SPARE_ROWS or (self._stored_rows and not size):
            self._storage.remove("held")
            if size and self._context.state is not None:
                self._storage.add_held(joined(self._windows.held()))
            self._stored_rows = size
