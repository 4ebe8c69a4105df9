"""Ranks that mpiexec or srun has started, each running the user's script. Rank 0's call is the job."""

from __future__ import annotations

import atexit
import collections
import contextlib
import functools
import os
import pickle
import sys
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from fanfold.cluster.caller.link import Link
from fanfold.cluster.caller.processes import is_stopped
from fanfold.cluster.lead.conduct import Head
from fanfold.cluster.messages import Ended, Goodbye, Outcome, Round
from fanfold.cluster.rank.node import Node
from fanfold.devices.python.exceptions import packed_exception, unpacked_exception
from fanfold.devices.python.shipping import Shared
from fanfold.errors import DeviceError
from fanfold.float_mode import in_default_mode

T = TypeVar("T")

_PARTING_SECONDS = _QUIET_SECONDS = 1.0
_PARTING_PATIENCE = 10  # for a stalled rank, once the scripts of all the others have ended


class Existing(Link):
    def __init__(self) -> None:
        self._node = node = Node(owns_process=False)
        super().__init__(len(node.everyone), lead_works=True)
        self.is_lead = node.seat.number == 0
        self.inbox: collections.deque[Any] = collections.deque()
        self._head = Head(node, self)
        self._handle: Callable[[Any], None] = lambda message: None
        self._sees_lead = not node.seat.is_remote and _exists(node.everyone[0].pid)
        self._pid = os.getpid()
        atexit.register(self._leave)

    def tell(self, message: Any) -> None:
        if isinstance(message, Ended):
            self._ended = message
        else:
            self._handle(message)

    def send(self, message: Any) -> None:
        if hasattr(message, "round"):
            self.inbox.append(message)
        else:
            self._head.obey(message)

    def run(self, round: Round, handle: Callable[[Any], None]) -> Ended:
        self._handle = handle
        try:
            self._head.obey(round)
        finally:
            self._handle = lambda message: None
            self.inbox.clear()
        return self._ended

    def from_lead(self, function: Callable[[Link], T]) -> T:
        """On every rank. Rank 0 calls the function, and all get what it returns or raises."""
        value: T
        if self.is_lead:
            with self.leading():
                self.share(value := function(self))
        else:
            (value,) = self.follow()
        return value

    def share(self, value: Any) -> None:
        """On rank 0: every rank gets it."""
        if self.workers > 1:
            buffers: list[pickle.PickleBuffer] = []
            try:  # by name, so that each rank gets its own script's classes
                pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
            except (pickle.PicklingError, AttributeError):
                pickled = cloudpickle.dumps(value, 5, buffer_callback=(buffers := []).append)
            views = [memoryview(pickled), *(each.raw() for each in buffers)]
            parts = [np.frombuffer(view, np.uint8) for view in views]
            self._announce(Outcome("value", parts))

    @contextlib.contextmanager
    def leading(self) -> Iterator[None]:
        """On rank 0: the others' calls end as this block does."""
        try:
            yield
        except GeneratorExit:
            self._announce(Outcome("end", None))
            raise
        except BaseException as error:
            self._announce(Outcome("error", packed_exception(error, Shared())))
            raise
        self._announce(Outcome("end", None))

    def _announce(self, outcome: Outcome) -> None:
        """A rank that is not listening has it later."""
        node, roster, others = self._node, self._head.roster, range(1, self.workers)
        node.post.send(others, outcome)
        roster.begin_round()

        def has_gone() -> bool:
            if node.post.has_moved:
                roster.begin_round()
            roster.update()
            roster.look_for_silence()
            return not any(node.post.is_sending_to(rank) for rank in others if roster.is_well(rank))

        node.wait_until(has_gone)

    def follow(self) -> Generator[Any, None, None]:
        """On any other rank: work until rank 0's call ends, yielding what it shares."""
        is_wanted = True
        while (outcome := self._next_outcome()).kind == "value":
            if is_wanted:
                try:
                    yield pickle.loads(outcome.data[0].data, buffers=outcome.data[1:])
                except GeneratorExit:
                    is_wanted = False
        if outcome.kind == "error" and is_wanted:
            raise unpacked_exception(outcome.data, Shared())

    @in_default_mode
    def _next_outcome(self) -> Outcome:
        node = self._node
        node.follow(lambda: node.outcomes or self._is_lead_gone())
        if not node.outcomes:
            node.end_shift()
            raise DeviceError(
                "rank 0 has ended, and the job with it. With checkpoint=, it resumes when run again."
            )
        return node.outcomes.popleft()

    def _is_lead_gone(self) -> bool:
        """Open MPI reports only deaths by signals, but a rank on this host can be looked for."""
        node = self._node
        if 0 not in node.post.dead and self._sees_lead and node.quiet_seconds > _QUIET_SECONDS:
            if not _exists(node.everyone[0].pid):
                node.post.bury(0)
        return 0 in node.post.dead

    def _leave(self) -> None:
        """As after an uncaught exception: the others must not wait for this rank."""
        from mpi4py import MPI

        node = self._node
        if os.getpid() != self._pid or MPI.Is_finalized():
            return
        node.post.send(range(1, self.workers) if self.is_lead else [0], Goodbye())
        deadline = time.perf_counter() + _PARTING_SECONDS
        node.wait_until(lambda: not node.post.is_busy or time.perf_counter() > deadline)
        if self._head.roster.silent:
            self._outwait_silent()

    def _outwait_silent(self) -> None:
        """MPI_Finalize waits for every rank. One that is not seen to be stopped may be at the user's work."""
        from mpi4py.run import set_abort_status

        node, roster = self._node, self._head.roster
        seconds = _PARTING_PATIENCE * roster.patience

        def is_alone() -> bool:
            roster.update()
            return not roster.silent or not any(map(roster.is_well, range(1, self.workers)))

        node.wait_until(is_alone)
        deadline = roster.now + seconds
        node.wait_until(lambda: is_alone() and (not roster.silent or roster.now > deadline))
        for rank in sorted(roster.silent - node.post.dead):
            host, pid, *_ = node.everyone[rank]
            if host == node.seat.host and is_stopped(pid):
                print(f"fanfold: rank {rank} ({host}) is stopped, so MPI is aborted.", file=sys.stderr)
                set_abort_status(1)
            else:
                print(f"fanfold: MPI_Finalize waits for rank {rank} ({host}, pid {pid}).", file=sys.stderr)


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


@functools.cache
def existing() -> Existing:
    return Existing()
