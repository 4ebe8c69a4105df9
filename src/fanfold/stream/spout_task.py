"""One task of a spout, on any runner: it reads, limits what is in flight, replays, acks and sends marks."""

from __future__ import annotations

import collections
import itertools
import secrets
import threading
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fanfold.stream.graph import Graph
from fanfold.stream.messages import Batch, Delivery, Mark, Status
from fanfold.stream.metrics import Meter
from fanfold.stream.protocol import MAIN, MARKS, Chunk, Context, Spout
from fanfold.stream.routing import Router

# The tuples in flight are as many as pass in about this time, so a slow sink neither fills memory, nor makes
# a drain long, nor lets Storm's timeouts run out.
_FLIGHT_SECONDS = 0.25
_FEWEST_IN_FLIGHT, _FIRST_IN_FLIGHT = 4, 64
_MOST_CHUNKS_IN_FLIGHT = 256
_CHUNKS_PER_FLIGHT = 4

_BUSY_SECONDS, _IDLE_SECONDS = 0.002, 0.05  # how long a read may keep acks and marks waiting
_BUSY_MARK_SECONDS, _IDLE_MARK_SECONDS = 0.005, 0.2
_MARKS_BUSY_FOR_SECONDS = 0.5


class Emission(NamedTuple):
    """The runner calls `ack` with the id once every delivery's tree is done, or `fail` if one may be lost."""

    id: int
    deliveries: list[Delivery]


@dataclass
class _Flight:
    chunk: Chunk
    deliveries: list[Delivery]
    read_at: float


class SpoutTask:
    """One thread calls `poll` and `close`. Any may call the rest."""

    def __init__(self, graph: Graph, context: Context, meter: Meter) -> None:
        spout = graph.components[context.component].step
        assert isinstance(spout, Spout)
        self._context, self._meter = context, meter
        self._router = Router(graph, context, meter)
        self._holds = 2 * graph.holds_after(context.component)
        self._limit = _FIRST_IN_FLIGHT
        self._in_flight = 0
        self._flights: dict[int, _Flight] = {}
        self._ids = itertools.count()
        self._outcomes: collections.deque[tuple[int, bool, float]] = collections.deque()
        self._has_news = threading.Event()  # SimpleQueue.get can overrun a short timeout for good
        self._draining = self._stopped = self._ran_out = False
        self._marker = _Marker(context.name) if self._router.has_readers(MARKS) else None
        self._error: Exception | None = None
        self._reader = spout.open(context)

    @property
    def finished(self) -> bool:
        """It will read no more, and all that it read is acked. Poll on until the bolts have settled."""
        return self._reader.ended and not self._flights

    @property
    def completed(self) -> bool:
        """Its source ran out, rather than being stopped."""
        return self.finished and self._ran_out

    def ack(self, id: int) -> None:
        self._outcomes.append((id, True, time.perf_counter()))
        self._has_news.set()

    def fail(self, id: int) -> None:
        self._outcomes.append((id, False, 0.0))
        self._has_news.set()

    def drain(self) -> None:
        self._draining = True

    def poll(self) -> list[Emission]:
        """What is to be sent now. It waits a little if there is nothing."""
        reader, marker = self._reader, self._marker
        nap = _BUSY_SECONDS if marker is not None and marker.is_busy else _IDLE_SECONDS
        patience = _BUSY_SECONDS if self._flights else nap  # an ack ends a nap, but not a read
        emissions = self._settle(0 if self._has_room() else nap)
        if self._draining and not self._stopped:
            self._stopped = True
            reader.stop()
        if self._has_room():
            if (chunk := self._read(0 if emissions else patience)) is not None:
                emissions.append(self._launch(chunk))
        elif self._error is not None and not self._flights:
            raise self._error
        self._ran_out |= reader.ended and not self._stopped
        if marker is not None and marker.is_due():
            mark = marker.send(id := next(self._ids), dict(reader.floors()), self._status())
            emissions.append(Emission(id, self._router.deliveries(MARKS, mark)))
        return emissions

    def close(self, completed: bool) -> None:
        self._reader.close(completed)

    def _read(self, timeout: float) -> Chunk | None:
        try:
            return self._reader.read(max((self._limit + self._holds) // _CHUNKS_PER_FLIGHT, 1), timeout)
        except Exception as error:
            self._error = error  # raised once what was read before it is done
            return None

    def _status(self) -> Status:
        if not self.finished:
            return "live"
        # If there will be no restart, open windows are emitted rather than lost.
        return "ended" if self._ran_out or not self._context.resumes else "paused"

    def _has_room(self) -> bool:
        is_full = self._in_flight >= self._limit + self._holds or len(self._flights) >= self._most_chunks
        return not is_full and not self._reader.ended and self._error is None

    @property
    def _most_chunks(self) -> int:
        return _MOST_CHUNKS_IN_FLIGHT + self._holds

    def _launch(self, chunk: Chunk) -> Emission:
        read_at, deliveries = time.perf_counter(), []
        if count := len(chunk.offsets):
            deliveries = self._router.deliveries(MAIN, Batch(chunk.values, chunk.lane, chunk.offsets))
        if chunk.rejects:
            raw, offsets, errors = zip(*chunk.rejects, strict=True)
            rejects = Batch(list(raw), chunk.lane, np.array(offsets, np.int64))
            deliveries += self._router.dead_letters(rejects, list(enumerate(errors)))
        self._flights[id := next(self._ids)] = _Flight(chunk, deliveries, read_at)
        self._in_flight += count
        self._meter.count(emitted=count, batches=1, batched=count)
        return Emission(id, deliveries)

    def _settle(self, patience: float) -> list[Emission]:
        """Take in acks and failures. Gives the replays."""
        done, replays = [], []
        for id, succeeded, when in self._outcomes_within(patience):
            if self._marker is not None:
                self._marker.settle(id, succeeded)
            if (flight := self._flights.pop(id, None)) is None:
                continue
            count = len(flight.chunk.offsets)
            if succeeded:
                done.append(flight.chunk)
                self._land(count, when - flight.read_at)
            else:
                self._flights[id := next(self._ids)] = flight
                self._meter.count(replayed=count)
                replays.append(Emission(id, flight.deliveries))
        if done:
            self._reader.ack(done)
        return replays

    def _outcomes_within(self, patience: float) -> list[tuple[int, bool, float]]:
        if patience:
            self._has_news.wait(patience)
        self._has_news.clear()
        return [self._outcomes.popleft() for _ in range(len(self._outcomes))]

    def _land(self, count: int, seconds: float) -> None:
        if seconds > 2 * _FLIGHT_SECONDS:
            self._limit = max(self._limit - (count + 1) // 2, _FEWEST_IN_FLIGHT)
        elif seconds < _FLIGHT_SECONDS and 2 * self._in_flight >= self._limit:
            self._limit += count
        self._in_flight -= count
        self._meter.ack(count, seconds)


class _Marker:
    """One mark is in flight at a time. They come often while anything is changing, and seldom otherwise."""

    def __init__(self, sender: str) -> None:
        self._sender, self._run = sender, secrets.token_hex(4)
        self._latest: Mark | None = None
        self._in_flight: int | None = None
        self._confirmed: str | None = None
        self._sent_at = self._changed_at = time.monotonic()

    @property
    def is_busy(self) -> bool:
        return time.monotonic() - self._changed_at < _MARKS_BUSY_FOR_SECONDS

    def is_due(self) -> bool:
        pause = _BUSY_MARK_SECONDS if self.is_busy else _IDLE_MARK_SECONDS
        return self._in_flight is None and (self._latest is None or time.monotonic() - self._sent_at >= pause)

    def send(self, id: int, floors: dict[str, int], status: Status) -> Mark:
        self._in_flight, self._sent_at = id, time.monotonic()
        if self._latest is None or (floors, status) != (self._latest.floors, self._latest.status):
            self._changed_at = self._sent_at
        self._latest = Mark(f"{self._sender}/{self._run}/{id}", self._confirmed, self._sender, floors, status)
        return self._latest

    def settle(self, id: int, succeeded: bool) -> None:
        if id == self._in_flight and self._latest is not None:
            self._in_flight, self._confirmed = None, self._latest.id if succeeded else None
        else:  # a floor has probably moved
            self._changed_at = time.monotonic()
