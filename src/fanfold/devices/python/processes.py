"""Worker processes, started by loky when first needed and kept for later jobs.

loky's executor does not fit: when one of its workers dies it ends them all, and it cannot stop just one.
"""

from __future__ import annotations

import atexit
import contextlib
import multiprocessing
import multiprocessing.process
import os
import signal
import threading
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from loky.backend import get_context, resource_tracker

from fanfold.devices.protocol import CancelFlag, Cancelled
from fanfold.devices.python.worker import serve
from fanfold.errors import DeviceError

_POLL_SECONDS = 0.02
_POLLS_OF_GRACE = 4  # a cancelled span that ends this soon saves starting another process


class Died(Exception):
    """Its argument says how."""


class Process:
    """Used by one thread at a time. It is `busy` from a request until the reply."""

    def __init__(self) -> None:
        self.versions: dict[str, int] = {}  # of the user's modules that it has imported
        self.busy = True  # with starting
        try:
            self._connection, theirs = multiprocessing.Pipe()
            with theirs, _starting():
                self._process = get_context("loky").Process(
                    target=serve, args=(theirs, os.getpid()), name="fanfold"
                )
                self._process.start()
        except (OSError, AssertionError) as error:  # the second is from a daemonic process
            raise DeviceError(f"cannot start a worker process: {error}.") from None
        # Or multiprocessing would wait for it at exit, even in a forked child.
        multiprocessing.process._children.discard(self._process)  # type: ignore[attr-defined]
        _living.add(self)

    def send(self, request: object) -> None:
        self.busy = True
        with contextlib.suppress(OSError):  # `receive` finds out why
            self._connection.send(request)

    def receive(self, cancel: CancelFlag) -> Any:
        """The reply, or a position that is announced before it."""
        grace = _POLLS_OF_GRACE
        with contextlib.suppress(EOFError, OSError):
            while not self._connection.poll(_POLL_SECONDS):
                if not self._process.is_alive():  # something that it started is holding the pipe open
                    break
                grace -= bool(cancel.value)
                if not grace:
                    raise Cancelled
            else:
                reply = self._connection.recv()
                self.busy = isinstance(reply, int)
                if self.busy and cancel.value:
                    raise Cancelled
                return reply
        self._process.join(_POLL_SECONDS * _POLLS_OF_GRACE)
        self.kill()
        raise Died(_cause_of(self._process.exitcode))

    def is_alive(self) -> bool:
        return bool(self._process.is_alive())

    def kill(self) -> None:
        if self.is_alive():
            os.kill(self._process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            self._process.join()
        self._connection.close()

    def release(self) -> None:
        """Keep it for another job, unless it is in the middle of something."""
        if self not in _living:  # this is a forked child
            return
        if self.busy:
            return self.kill()
        self.send(None)
        self.busy = False
        _idle.append(self)


_idle: list[Process] = []
_living: weakref.WeakSet[Process] = weakref.WeakSet()
_launch = [threading.Lock()]


def take(versions: Mapping[str, int]) -> Process:
    """A process that has imported no other version of these modules."""
    while True:
        try:
            process = _idle.pop()
        except IndexError:
            process = Process()
            break
        if process.is_alive() and all(process.versions.get(name, at) == at for name, at in versions.items()):
            break
        process.kill()
    process.versions.update(versions)
    return process


@contextlib.contextmanager
def _starting() -> Iterator[None]:
    """A process inherits a blocked SIGINT, so Ctrl-C cannot make it print a traceback as it starts."""
    with _launch[0]:
        if not hasattr(signal, "pthread_sigmask"):
            yield
            return
        from multiprocessing.resource_tracker import ensure_running

        # Starting either of these unblocks the signal.
        ensure_running()
        resource_tracker.ensure_running()
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _cause_of(code: int | None) -> str:
    if code is not None and code < 0:
        with contextlib.suppress(ValueError):
            return f"killed by {signal.Signals(-code).name}"
    return f"exit status {code}"


@atexit.register
def _end_idle() -> None:
    while _idle:
        _idle.pop().kill()


def _forget() -> None:
    _idle.clear()
    _living.clear()
    _launch[0] = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
