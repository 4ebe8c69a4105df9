"""Messages of any size over the socket between the caller and rank 0."""

from __future__ import annotations

import select
import socket
from collections.abc import Callable
from typing import Any

import numpy as np

from fanfold.cluster.wire import flat

_WAIT_MILLISECONDS = 50
_CHUNK_BYTES = 1 << 20
_BUFFER_BYTES = 1 << 22


class Channel:
    """One thread may send while another receives. Both raise OSError or EOFError once the peer has gone."""

    def __init__(self, connection: socket.socket, idle: Callable[[], None] = lambda: None) -> None:
        """`idle` is called now and then while the other end keeps this one waiting."""
        connection.setblocking(False)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        self._connection, self._idle = connection, idle
        self._readable, self._writable = select.poll(), select.poll()
        self._readable.register(connection, select.POLLIN)
        self._writable.register(connection, select.POLLOUT)
        self.is_torn = False  # an exception has struck in the middle of a message

    def send(self, message: Any) -> None:
        for chunk in flat.chunks(message, _CHUNK_BYTES):
            self.is_torn = True
            rest = chunk.data
            while rest:
                try:
                    rest = rest[self._connection.send(rest) :]
                except BlockingIOError:
                    self._await(self._writable)
        self.is_torn = False

    def has_message(self, milliseconds: float = _WAIT_MILLISECONDS) -> bool:
        return bool(self._readable.poll(milliseconds))

    def receive(self) -> Any:
        self.is_torn = True
        head = np.empty(flat.ALIGNMENT, np.uint8)
        self._fill(head.data)
        data = np.empty(flat.size_of(head), np.uint8)
        data[: len(head)] = head
        self._fill(data[len(head) :].data)
        self.is_torn = False
        return flat.unpacked(data)

    def _fill(self, rest: memoryview) -> None:
        while rest:
            try:
                if not (count := self._connection.recv_into(rest)):
                    raise EOFError
                rest = rest[count:]
            except BlockingIOError:
                self._await(self._readable)

    def _await(self, poller: select.poll) -> None:
        while not poller.poll(_WAIT_MILLISECONDS):
            self._idle()

    def close(self) -> None:
        self._connection.close()
