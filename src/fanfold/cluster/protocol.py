"""What a strategy is written against.

A job runs in rounds. In each, rank 0 deals tasks, every rank runs those it is given, and rank 0 delivers
their partials to the caller. A round counts whole or not at all, and a strategy is one round's traffic.

A strategy handles no faults. After a mapper's error or Ctrl-C, tasks end at once and the dealing stops, so it
runs to its end as usual. After a death or a stall its waits raise `Unwound`, what it has delivered is
dropped, and the round runs again under "master-worker", which needs no rank but 0.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from mpi4py import MPI

    from fanfold.cluster.wire import Wire

T = TypeVar("T")
Bytes: TypeAlias = NDArray[np.uint8]


class Unwound(BaseException):
    """The round is over for this strategy. Let it pass: its frames are kept, with the buffers in them."""


class Rank(Protocol):
    """One rank's view of a round, for its main thread alone. Tasks run on other threads, in order."""

    @property
    def comm(self) -> MPI.Intracomm:
        """Every rank, for the strategy's use alone. Make only nonblocking calls on it."""

    @property
    def wire(self) -> Wire[Any]:
        """How the job's partials travel."""

    @property
    def store(self) -> dict[Any, Any]:
        """Whatever is put here stays on this rank, from job to job."""

    def deal(self, records: int | None = None) -> list[Bytes] | None:
        """On rank 0: the next task of each rank, with its data, or None once the round has no more.

        A rank with no task gets no bytes, and none gets more than 1 GiB. Unless `records` says otherwise, a
        task is sized to take some tens of milliseconds. Each must be submitted on its rank, in order.
        """

    def submit(self, task: Bytes) -> Future[None]:
        """Queue a task, whose bytes must not be changed afterwards. No bytes are no task."""

    def take(self) -> Future[Any]:
        """Queue a drain: the partial of the tasks submitted since the last one, which may be none."""

    def offload(self, function: Callable[[], T]) -> Future[T]:
        """Queue other slow work, such as a large merge. A rank that stops waiting seems to have stalled."""

    def deliver(self, partial: Any) -> None:
        """On rank 0: give the caller a partial. Those of a round are merged, and must cover its tasks."""

    def wait(self, *pending: MPI.Request | Future[Any]) -> None:
        """Until all are complete. It raises a future's exception."""

    def wait_until(self, is_ready: Callable[[], object]) -> None:
        """Ask again and again, napping in between. This is the place to test outstanding requests."""


class Strategy(Protocol):
    """It is pickled to reach the ranks."""

    @property
    def name(self) -> str: ...

    def run(self, rank: Rank) -> None:
        """Called on every rank, once for each round."""
