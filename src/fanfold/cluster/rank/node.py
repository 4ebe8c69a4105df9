"""One rank: its jobs, its messages, and its naps between them. Only its main thread calls MPI."""

from __future__ import annotations

import collections
import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar, cast

import numpy as np
from mpi4py import MPI

from fanfold.cluster import messages as said
from fanfold.cluster.protocol import Bytes, Unwound
from fanfold.cluster.rank.broadcast import Broadcast
from fanfold.cluster.rank.hosted import Hosted, Resident
from fanfold.cluster.rank.post import Post
from fanfold.cluster.rank.seats import Whereabouts, seat_of, whereabouts
from fanfold.cluster.rank.sharing import Sharing
from fanfold.cluster.rank.shift import Shift
from fanfold.cluster.wire import Chunk, Wire, flat

T = TypeVar("T")

_BEATS_PER_PATIENCE = 10
_CHECK_SECONDS = 0.01  # between looks at who has died
# A nap is a fraction of the time since anything happened, so waiting costs little of either time or CPU.
_SHORTEST_NAP, _LONGEST_NAP_AT_WORK, _LONGEST_NAP = 0.00004, 0.003, 0.02
_CROWDED_NAP = 0.0002  # with more ranks than cores, one that looks often keeps another from answering
_NAP_PER_QUIET, _NAP_PER_WORK = 1 / 8, 1 / 50

store: dict[Any, Any] = {}  # what strategies leave on this rank


class Conductor(Protocol):
    """What a strategy needs of rank 0's conduct of the round."""

    def deal_to_all(self, records: int | None) -> list[said.Task | None] | None: ...

    def deliver(self, chunks: Iterator[Chunk]) -> None: ...

    def watch_strategy(self) -> None: ...


class Node:
    def __init__(self, *, owns_process: bool) -> None:
        """Every rank makes one at the same point."""
        # Free once it has rung. A SimpleQueue's get can overrun a short timeout, and then waits for ever.
        self._bell = threading.Lock()
        self._control = _duplicate(MPI.COMM_WORLD, _patiently)
        self._control.Set_errhandler(MPI.ERRORS_RETURN)
        self.comm = _duplicate(self._control, _patiently)
        self.everyone: list[Whereabouts] = self._control.allgather(whereabouts())
        self.seat = seat_of(self._control.Get_rank(), self.everyone, owns_process=owns_process)
        here = [each.processors for each in self.everyone if each.host == self.seat.host]
        self._is_crowded = len(here) > len(frozenset().union(*here))
        self.post = Post(self._control)
        self.broadcast = Broadcast(self.post)
        self.shift: Shift | None = None
        self.listener: Callable[[int, Any], None] = lambda sender, message: None
        self.outcomes: collections.deque[said.Outcome] = collections.deque()
        self._outbox: collections.deque[tuple[int, Iterator[Any]]] = collections.deque()
        self._jobs: dict[int, Hosted] = {}
        self._residents: dict[int, Resident] = {}
        self._sharing: Sharing | None = None
        self._beat_seconds = 0.0
        self._go: said.Go | None = None
        self._remains: list[BaseException] = []  # their frames hold the buffers of operations left unfinished
        self._stirred = self._began = self._beaten = self._checked = time.perf_counter()

    @property
    def quiet_seconds(self) -> float:
        return time.perf_counter() - self._stirred

    def ring(self) -> None:
        """From any thread: end the main thread's nap."""
        with contextlib.suppress(RuntimeError):  # it has rung already
            self._bell.release()

    def _send(self, rank: int, messages: Iterator[Any]) -> None:
        self._outbox.append((rank, messages))
        self.ring()

    def wait_until(self, is_ready: Callable[[], object], longest: float = _LONGEST_NAP) -> None:
        self._stirred = time.perf_counter()
        while not is_ready():
            if not self.poll():
                self._nap(longest)

    def _nap(self, longest: float) -> None:
        now = time.perf_counter()
        seconds = (now - self._stirred) * _NAP_PER_QUIET
        if self.shift is not None:
            longest = min(longest, _LONGEST_NAP_AT_WORK)
            if self.shift.is_busy and not self.post.is_busy:  # waking up would take time from the task
                seconds = max(seconds, (now - self._began) * _NAP_PER_WORK)
                longest = _LONGEST_NAP_AT_WORK
        if self._bell.acquire(
            timeout=min(max(seconds, _CROWDED_NAP if self._is_crowded else _SHORTEST_NAP), longest)
        ):
            self._stirred = time.perf_counter()

    def poll(self) -> bool:
        """Whether anything happened."""
        post, now = self.post, time.perf_counter()
        while self._outbox:
            post.stream(*self._outbox.popleft())
        if now - self._checked > _CHECK_SECONDS:
            self._checked = now
            post.check_for_deaths()
        if self.shift is not None and self.seat.number and now - self._beaten > self._beat_seconds:
            self._beaten = now
            if not post.is_sending_to(0):
                post.send([0], said.Beat(self.shift.number))
        arrived = post.poll()
        for sender, message in arrived:
            self._handle(sender, message)
        if arrived or post.has_moved:
            self._stirred = now
            return True
        return False

    def _handle(self, sender: int, message: Any) -> None:
        shift, sharing = self.shift, self._sharing
        match message:
            case said.Several(messages):
                for each in messages:
                    self._handle(sender, each)
            case said.Round(number) | said.Begin(number):
                self._begin(self.broadcast.begin(number) or cast(said.Round, message))
            case said.Cargo() | said.Received():
                self.broadcast.hear(sender, message)
            case said.Close(job):
                if (hosted := self._jobs.pop(job, None)) is not None:
                    hosted.close()
            case said.Outcome():
                self.outcomes.append(message)
            case said.Goodbye():
                self.post.bury(sender)
            case _ if shift is None or sharing is None or message.round != shift.number:
                pass
            case said.Order(_, task):
                shift.submit(task)
            case said.Measure(_, piece, data):
                shift.measure(piece, data)
            case said.Place(_, piece, first):
                shift.place(piece, first)
            case said.Limit(_, position):
                shift.limit(position)
            case said.Collect():
                shift.later(functools.partial(sharing.collect, message))
            case said.Split():
                shift.later(functools.partial(sharing.split, message))
            case said.Reduce():
                shift.later(functools.partial(sharing.reduce, message))
            case said.Portion():
                shift.later(functools.partial(sharing.receive, sender, message))
            case said.Go():
                self._go = message
            case said.Over():
                self.end_shift()
            case _:
                self.listener(sender, message)

    def _begin(self, round: said.Round) -> None:
        self.end_shift()
        if (brief := round.brief) is not None:
            self._residents.update({token: Resident(parcel) for token, parcel in brief.residents.items()})
            for token in brief.forgotten:
                self._residents.pop(token, None)
                store.pop(token, None)
            needed = {token: self._residents[token] for token in brief.needed}
            self._jobs[brief.job] = Hosted(brief.setup, needed, self.seat)
        job = self._jobs[round.job]
        if round.scene is not None:
            job.show(round.scene)
        self.shift = Shift(round, job, self.seat, self._send, self.ring)
        self._sharing = Sharing(self.shift, self.seat.number)
        self._beat_seconds = round.patience / _BEATS_PER_PATIENCE
        self._began = self._beaten = time.perf_counter()

    def end_shift(self) -> None:
        if self.shift is not None:
            self.shift.end()
        self.shift = self._sharing = self._go = None

    def follow(self, is_done: Callable[[], object]) -> None:
        """For any rank but 0: do as it says."""
        while not is_done():
            self.wait_until(lambda: self._go is not None or is_done())
            if self._go is not None and self.shift is not None:
                go, shift, self._go = self._go, self.shift, None
                shift.report(said.Finished(shift.number, self.run_strategy(go, None)))

    def run_strategy(self, go: said.Go, lead: Conductor | None) -> bool:
        """Whether it ran to its end."""
        shift = self.shift
        assert shift is not None
        rank = _Rank(self, shift, lead)
        try:
            if go.renews:
                self.comm = _duplicate(self._control, rank.wait)
            shift.strategy.run(rank)
        except BaseException as error:
            self._remains.append(error)
            if isinstance(error, Unwound | MPI.Exception):
                return False
            if not isinstance(error, Exception):
                raise
            shift.give_up(error)
            return False
        return True


def _duplicate(comm: MPI.Intracomm, wait: Callable[[MPI.Request], None]) -> Any:
    duplicate, request = comm.Idup()
    wait(request)
    return duplicate


def _patiently(request: MPI.Request) -> None:
    began = time.perf_counter()
    while not request.Test():
        time.sleep(min((time.perf_counter() - began) * _NAP_PER_QUIET / 4, _LONGEST_NAP_AT_WORK))


class _Rank:
    """A `protocol.Rank`."""

    def __init__(self, node: Node, shift: Shift, lead: Conductor | None) -> None:
        self._node, self._shift, self._lead = node, shift, lead
        self.store = store

    @property
    def comm(self) -> MPI.Intracomm:
        comm: MPI.Intracomm = self._node.comm
        return comm

    @property
    def wire(self) -> Wire[Any]:
        return self._shift.job.wire

    def deal(self, records: int | None = None) -> list[Bytes] | None:
        assert self._lead is not None
        if (tasks := self._lead.deal_to_all(records)) is None:
            return None
        return [np.empty(0, np.uint8) if task is None else flat.packed(task) for task in tasks]

    def submit(self, task: Bytes) -> Future[None]:
        return self._shift.submit(flat.unpacked(task)) if len(task) else self.offload(lambda: None)

    def take(self) -> Future[Any]:
        return self.offload(self._shift.drain)

    def offload(self, function: Callable[[], T]) -> Future[T]:
        return self._shift.offload(function)

    def deliver(self, partial: Any) -> None:
        assert self._lead is not None
        self._lead.deliver(self.wire.chunks(partial))

    def wait(self, *pending: MPI.Request | Future[Any]) -> None:
        requests = [each for each in pending if isinstance(each, MPI.Request)]
        futures = [each for each in pending if isinstance(each, Future)]
        self.wait_until(lambda: MPI.Request.Testall(requests) and all(each.done() for each in futures))
        for future in futures:
            future.result()

    def wait_until(self, is_ready: Callable[[], object]) -> None:
        def is_over() -> object:
            if self._lead is not None:
                self._lead.watch_strategy()
            if self._shift.is_over or 0 in self._node.post.dead:
                raise Unwound
            return is_ready()

        self._node.wait_until(is_over, _LONGEST_NAP_AT_WORK / 3)
