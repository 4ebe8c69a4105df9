"""The program of a rank that fanfold has started. Its argument is the path of the caller's socket."""

from __future__ import annotations

import collections
import contextlib
import os
import re
import signal
import socket
import sys
import threading
import traceback
from typing import Any, NoReturn

from fanfold.children import tie_to
from fanfold.cluster.channel import Channel
from fanfold.cluster.messages import Started

_SWITCH_SECONDS = 0.001  # how long a plain Python mapper can keep the main thread from its messages
_SHARED_MEMORY = rb"/dev/shm/(?:mpich|sm_segment|vader_segment)\S*$"


def main(path: str) -> NoReturn:
    tie_to(os.getppid())
    parent = os.getpid()
    if child := os.fork():
        # Open MPI tells the other ranks of a death only if it is by a signal.
        os.waitpid(child, 0)
        _die()
    try:
        tie_to(parent)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # mpiexec gives rank 0 a pipe that may never end
        _serve(path)
    except BaseException:
        traceback.print_exc()
    _die()


def _die() -> NoReturn:
    os.kill(os.getpid(), signal.SIGKILL)
    raise AssertionError


def _serve(path: str) -> None:
    import mpi4py

    mpi4py.rc.thread_level = "funneled"
    from fanfold.cluster.lead.conduct import Head
    from fanfold.cluster.rank.node import Node

    sys.setswitchinterval(_SWITCH_SECONDS)
    node = Node(owns_process=True)
    _name_shared_memory(os.path.dirname(path))
    if node.seat.number:
        return node.follow(lambda: 0 in node.post.dead)
    caller = _Caller(path, node.ring)
    head = Head(node, caller)
    caller.tell(Started([each.pid for each in node.everyone], [each.host for each in node.everyone]))
    while True:
        node.wait_until(lambda: caller.inbox)
        head.obey(caller.inbox.popleft())


def _name_shared_memory(folder: str) -> None:
    """For the guardian to remove. MPI leaves that to MPI_Finalize, which these ranks never reach."""
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        for file in set(map(os.fsdecode, re.findall(_SHARED_MEMORY, maps.read(), re.MULTILINE))):
            with contextlib.suppress(FileExistsError):
                os.symlink(file, os.path.join(folder, os.path.basename(file)))


class _Caller:
    def __init__(self, path: str, ring: Any) -> None:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(path)
        self._channel, self._ring = Channel(connection), ring
        self.inbox: collections.deque[Any] = collections.deque()
        threading.Thread(target=self._listen, name="fanfold", daemon=True).start()

    def _listen(self) -> None:
        try:
            with contextlib.suppress(EOFError, OSError):
                while True:
                    self._channel.has_message(-1)
                    self.inbox.append(self._channel.receive())
                    self._ring()
        except BaseException:
            traceback.print_exc()
        _die()

    def tell(self, message: Any) -> None:
        try:
            self._channel.send(message)
        except OSError:
            _die()


if __name__ == "__main__":
    main(sys.argv[1])
