"""Exchanges of several stages, written as generators that yield what they wait for, and run side by side."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

from fanfold.cluster.protocol import Rank

T = TypeVar("T")
# Each is an MPI request, a future, or a function that says whether the wait is over.
Exchange: TypeAlias = Generator[Sequence[Any], None, T]

_QUICK_BYTES = 1 << 19  # handled sooner than another thread would wake


class _Flight:
    def __init__(self, exchange: Exchange[Any]) -> None:
        self._exchange = exchange
        self._pending: list[Any] = []
        self.outcome: tuple[Any] | None = None

    def advance(self) -> bool:
        """Whether it got any further."""
        moved = False
        while self.outcome is None:
            while self._pending and _is_over(self._pending[-1]):
                self._pending.pop()
                moved = True
            if self._pending:
                break
            moved = True
            try:
                self._pending = list(reversed(next(self._exchange)))
            except StopIteration as stop:
                self.outcome = (stop.value,)
        return moved


def _is_over(pending: Any) -> bool:
    if isinstance(pending, Future):
        return pending.done()
    return bool(pending() if callable(pending) else pending.Test())


class Window:
    """Exchanges in the background. MPI moves them on only when polled, so every wait polls them all."""

    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._flights: deque[_Flight] = deque()

    def start(self, exchange: Exchange[None]) -> None:
        self._flights.append(_Flight(exchange))

    def run(self, exchange: Exchange[T]) -> T:
        flight = _Flight(exchange)
        self._finish(flight)
        assert flight.outcome is not None
        value: T = flight.outcome[0]
        return value

    def narrow(self, count: int) -> None:
        """Wait for all but the latest `count`."""
        while len(self._flights) > count:
            self._finish(self._flights.popleft())

    def _finish(self, flight: _Flight) -> None:
        while flight.outcome is None:
            self._rank.wait_until(lambda: sum([each.advance() for each in (flight, *self._flights)]))


def aside(function: Callable[[], T], size: int | None = None) -> Exchange[T]:
    """Work on `size` bytes, or of unknown cost. The rank goes on polling, and its tasks on running."""
    if size is not None and size < _QUICK_BYTES:
        return function()
    return (yield from result_of(_helper().submit(function)))


def result_of(future: Future[T]) -> Exchange[T]:
    yield [future]
    return future.result()


@functools.cache
def _helper() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "fanfold-reducing")
