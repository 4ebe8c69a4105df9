"""Messages of any size between ranks. No call blocks, whatever has become of the other side."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from mpi4py import MPI

from fanfold.cluster.wire import Chunk, flat

_CHUNK_BYTES = 1 << 23
_MOST_IN_FLIGHT = 4  # to each rank


class _Route:
    """To one rank and from it."""

    def __init__(self) -> None:
        self.unsent: collections.deque[Iterator[Chunk]] = collections.deque()
        self.sending: collections.deque[tuple[MPI.Request, Chunk]] = collections.deque()
        self.receiving: collections.deque[tuple[MPI.Request, Chunk]] = collections.deque()
        self.assembler = flat.Assembler()


class Post:
    """Messages from one rank to another arrive in order. Those to this rank itself are not copied."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = comm
        self._number = comm.Get_rank()
        self._routes = [_Route() for _ in range(comm.Get_size())]
        self._active: set[int] = set()
        self._own: collections.deque[Iterator[Any]] = collections.deque()
        self._status = MPI.Status()
        self._reports_deaths = True
        self.dead: set[int] = set()
        self.heard: set[int] = set()  # for the reader to clear
        self.has_moved = False  # in the latest poll

    @property
    def is_busy(self) -> bool:
        return bool(self._active or self._own)

    def is_sending_to(self, rank: int) -> bool:
        return bool(self._routes[rank].sending)

    def send(self, ranks: Iterable[int], message: Any) -> None:
        """Its arrays must not change until it has gone."""
        chunks = None
        for rank in ranks:
            if rank == self._number:
                self._own.append(iter([message]))
            else:
                chunks = chunks or list(flat.chunks(message, _CHUNK_BYTES))
                self._queue(rank, iter(chunks))

    def stream(self, rank: int, messages: Iterator[Any]) -> None:
        """Each is asked for only when there is room for it."""
        if rank == self._number:
            self._own.append(messages)
        else:
            self._queue(
                rank, itertools.chain.from_iterable(flat.chunks(each, _CHUNK_BYTES) for each in messages)
            )

    def _queue(self, rank: int, chunks: Iterator[Chunk]) -> None:
        if rank not in self.dead:
            self._routes[rank].unsent.append(chunks)
            self._active.add(rank)
            try:
                self._push(rank)
            except MPI.Exception:
                self.bury(rank)

    def poll(self) -> list[tuple[int, Any]]:
        """What has arrived, and from whom."""
        self.has_moved = False
        arrived: list[tuple[int, Any]] = []
        while self._own and len(arrived) < _MOST_IN_FLIGHT:
            if (message := next(self._own[0], None)) is None:
                self._own.popleft()
            else:
                arrived.append((self._number, message))
        self._probe()
        for rank in list(self._active):
            route = self._routes[rank]
            try:
                self._push(rank)
                while route.receiving and route.receiving[0][0].Test():
                    self.has_moved = True
                    self.heard.add(rank)
                    if (whole := route.assembler.add(route.receiving.popleft()[1])) is not None:
                        arrived.append((rank, whole[0]))
            except MPI.Exception:
                self.bury(rank)
            if not (route.unsent or route.sending or route.receiving):
                self._active.discard(rank)
        return arrived

    def _probe(self) -> None:
        status, misses = self._status, 0
        # A probe that misses makes progress, and what that brings in is seen only by the next.
        while misses < 2:
            try:
                if (message := self._comm.Improbe(MPI.ANY_SOURCE, 0, status)) is None:
                    misses += 1
                    continue
                chunk = np.empty(status.Get_count(MPI.BYTE), np.uint8)
                request = message.Irecv([chunk, MPI.BYTE])
            except MPI.Exception:
                return self.check_for_deaths()
            self._routes[status.Get_source()].receiving.append((request, chunk))
            if status.Get_source() not in self.dead:
                self._active.add(status.Get_source())

    def _push(self, rank: int) -> None:
        route = self._routes[rank]
        while True:
            while route.sending and route.sending[0][0].Test():
                route.sending.popleft()
                self.has_moved = True
            if not route.unsent or len(route.sending) >= _MOST_IN_FLIGHT:
                return
            if (chunk := next(route.unsent[0], None)) is None:
                route.unsent.popleft()
            else:
                route.sending.append((self._comm.Isend([chunk, MPI.BYTE], rank, 0), chunk))

    def check_for_deaths(self) -> None:
        """Only a library with the standard's extension for fault tolerance can tell."""
        if not self._reports_deaths:
            return
        try:
            failed = self._comm.Get_failed()
        except (NotImplementedError, MPI.Exception):
            self._reports_deaths = False
            return
        if count := failed.Get_size():
            everyone = self._comm.Get_group()
            for rank in failed.Translate_ranks(range(count), everyone):
                self.bury(rank)
            everyone.Free()
            with contextlib.suppress(NotImplementedError, MPI.Exception):
                self._comm.Ack_failed()
            failed.Free()

    def bury(self, rank: int) -> None:
        """Its transfers keep their buffers, which MPI may yet touch."""
        self.dead.add(rank)
        self._active.discard(rank)
        self._routes[rank].unsent.clear()
