"""Which positions are still to run, who holds the rest, and where the job ends."""

from __future__ import annotations

import bisect
from collections.abc import Hashable, Mapping, Sequence
from typing import Generic

from fanfold.compiler.ir import MAX_POSITIONS
from fanfold.devices.protocol import RecordFailed
from fanfold.scheduling.work import P, Work


class Ledger(Generic[P]):
    """A position is waiting, held by one worker, or committed to `total`; so none counts twice.

    A worker holds a span from claiming it until its accumulator is drained. If the accumulator is lost
    first, all that it held waits again. The caller provides the locking.
    """

    def __init__(self, work: Work[P]) -> None:
        self._work = work
        self._waiting: list[tuple[int, int]] = []  # in order, and below `limit`
        self._held: dict[Hashable, list[tuple[int, int]]] = {}
        self._failure: RecordFailed | None = None
        self.total: P | None = None
        self.end = 0  # how many positions have been entered
        self.limit = MAX_POSITIONS  # a sequential loop would not get this far
        self.decided_at: int | None = None

    def extend(self, stop: int) -> None:
        """Enter the positions up to `stop`."""
        self._wait(self.end, stop)
        self.end = stop

    def cut_short(self) -> None:
        """Withdraw the positions beyond all that have been claimed, to be entered again later."""
        while self.limit >= self.end and self._waiting and self._waiting[-1][1] == self.end:
            self.end = self._waiting.pop()[0]

    @property
    def remaining(self) -> int:
        return sum([stop - start for start, stop in self._waiting])

    @property
    def waiting(self) -> Sequence[tuple[int, int]]:
        return self._waiting

    def claim(self, worker: Hashable, size: int, grain: int, least: int = 0) -> tuple[int, int]:
        """Up to `size` of the first waiting stretch from `least`, ending on the grain if it is as long."""
        index = bisect.bisect_left(self._waiting, (least,)) if least else 0
        start, last = self._waiting[index]
        stop = start + size
        if stop >= last:
            stop = last
            del self._waiting[index]
        else:
            if size >= grain:
                stop -= stop % grain
            self._waiting[index] = stop, last
        held = self._held.setdefault(worker, [])
        if held and held[-1][1] == start:
            held[-1] = held[-1][0], stop
        else:
            held.append((start, stop))
        return start, stop

    def held_by(self, worker: Hashable) -> int:
        """How many separate stretches the worker holds."""
        return len(self._held.get(worker, ()))

    def commit(self, worker: Hashable, partial: P) -> None:
        """Count the partial of everything that the worker holds."""
        self.commit_all({worker: partial})

    def commit_all(self, drained: Mapping[Hashable, P]) -> None:
        """For one worker or more. Large tables merge much sooner together than one by one."""
        for worker in drained:
            self._held.pop(worker, None)
        partials = [*(() if self.total is None else [self.total]), *drained.values()]
        self.total = self._work.merge(*partials) if len(partials) > 1 else partials[0]
        if self._work.stops:
            self.decided_at = self._work.decided_at(self.total)
            if self.decided_at is not None:
                self._lower_limit(self.decided_at + 1)

    def lose(self, worker: Hashable, failure: RecordFailed | None = None) -> None:
        """The worker's accumulator is gone, because a record failed or for some other reason."""
        if failure is not None and (self._failure is None or failure.position < self._failure.position):
            self._failure = failure
            self._lower_limit(failure.position)
        lost = self._held.pop(worker, ())
        # After a failure, earlier records matter only if they might have stopped the job before it.
        if self._failure is None or (self._work.stops and not self._work.sequential):
            for start, stop in lost:
                self._wait(start, stop)

    def release(self, worker: Hashable) -> None:
        """The worker cannot be relied on, so all that it holds waits again: a lower record may yet fail."""
        for start, stop in self._held.pop(worker, ()):
            self._wait(start, stop)

    def overrule(self, failure: RecordFailed) -> None:
        """A failure that goes before any other at the same position."""
        if self._failure is None or failure.position <= self._failure.position:
            self._failure = failure
            self._lower_limit(failure.position)

    @property
    def failure(self) -> RecordFailed | None:
        """The lowest failure, unless the job is decided before it. Final once nothing is left to run."""
        if self._failure is None or (
            self.decided_at is not None and self.decided_at < self._failure.position
        ):
            return None
        return self._failure

    def _wait(self, start: int, stop: int) -> None:
        stop = min(stop, self.limit)
        if start < stop:
            bisect.insort(self._waiting, (start, stop))

    def _lower_limit(self, limit: int) -> None:
        if limit < self.limit:
            self.limit = limit
            self._waiting = [(start, min(stop, limit)) for start, stop in self._waiting if start < limit]
