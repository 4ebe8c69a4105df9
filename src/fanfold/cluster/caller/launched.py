"""Ranks that the caller starts when it first needs them, and keeps for later jobs.

Rank 0 is on the caller's machine, and reaches it by a socket in a folder that only this user can enter.
"""

from __future__ import annotations

import atexit
import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fanfold.cluster.caller import mpiexec
from fanfold.cluster.caller.link import Link, Lost
from fanfold.cluster.caller.mpiexec import Launcher, Layout
from fanfold.cluster.caller.processes import Processes, is_stopped
from fanfold.cluster.channel import Channel
from fanfold.cluster.messages import Answer, Ended, Over, Round, Started
from fanfold.errors import DeviceError

_START_SECONDS = 120.0
_STARTS = 2  # a rank may be killed as it starts
# Of rank 0 in a compiled job, where no mapper can keep it from speaking. Others are replaced after as long.
_MUTE_SECONDS = 30.0
_CANCEL_SECONDS = 0.3


class Launched(Link):
    def __init__(self, launcher: Launcher, layout: Layout) -> None:
        super().__init__(layout.workers, layout.lead_works)
        self._launcher, self._layout = launcher, layout
        self._processes: Processes | None = None
        self._channel: Channel | None = None
        self._ending: list[Processes] = []
        self._launching = threading.Lock()
        self._is_degraded = False
        self._waited, self._stopped_for, self._mute_seconds = 0.0, 0.0, _MUTE_SECONDS
        self._patience = _MUTE_SECONDS
        self._stalled: dict[int, float] = {}  # since when
        self.started = Started([], [])
        self._environment: dict[str, str] = {}  # the caller's, when the ranks began
        self._changed: set[str] = set()

    def launch(self) -> None:
        with self._launching:
            if self._processes is None:
                self._environment = dict(os.environ)
                self._processes = Processes(self._launcher, self._layout)

    def changed_variables(self) -> Iterable[str]:
        """None goes over a network, since they may hold secrets."""
        if len(self._layout.counts) == 1:
            self._changed.update(name for name, _ in self._environment.items() ^ dict(os.environ).items())
        return tuple(self._changed)

    def prepare(self, *, is_new_job: bool) -> None:
        if self._is_degraded and is_new_job:
            self.end()
        for tries_left in reversed(range(_STARTS)):
            try:
                if self._channel is None:
                    self._connect()
            except BaseException as error:
                is_prompt = self._processes is not None and self._processes.age < _START_SECONDS
                self.end()
                if not (tries_left and is_prompt and isinstance(error, DeviceError)):
                    raise

    def _connect(self) -> None:
        self.launch()
        processes = self._processes
        assert processes is not None
        while self._channel is None:
            try:
                self._channel = Channel(processes.listener.accept()[0], self._idle)
            except TimeoutError:
                if processes.has_lost_any() or processes.age > _START_SECONDS:
                    raise self._not_started(processes) from None
        processes.listener.close()
        os.unlink(processes.path)
        try:
            self.started = self._channel.receive()
        except (EOFError, OSError):
            raise self._not_started(processes) from None
        if len(self.started.pids) != self._layout.size:
            raise DeviceError(
                f"{self._launcher.words[0]} started {self._layout.size} ranks that are not connected: "
                "mpi4py has loaded another MPI's library. Set FANFOLD_MPIEXEC to that one's mpiexec."
            )
        processes.is_heard = True

    def _not_started(self, processes: Processes) -> DeviceError:
        processes.release()
        processes.wait()
        said = processes.latest.strip() or "it gave no reason."
        return DeviceError(f"{self._launcher.words[0]} could not start {self._layout.size} ranks:\n{said}")

    @contextlib.contextmanager
    def _speaking(self) -> Iterator[Channel]:
        if (channel := self._channel) is None:
            raise Lost("it has ended")
        try:
            yield channel
        except (EOFError, ConnectionError):
            self.end()
            raise Lost(
                "it died" if self._launcher.survives else "a rank died, and MPI ended the rest"
            ) from None
        except BaseException as error:
            if channel.is_torn or isinstance(error, Lost):
                self.end()
            raise

    def send(self, message: Any) -> None:
        with self._speaking() as channel:
            channel.send(message)

    def _receive(self, channel: Channel) -> Any:
        while not channel.has_message():
            self._idle()
        self._waited = self._stopped_for = 0.0
        return channel.receive()

    def _idle(self) -> None:
        """Waits are counted rather than timed, so that it does not matter if the caller is suspended too."""
        self._waited += 0.05
        self._stopped_for = (
            self._stopped_for + 0.05 if self.started.pids and is_stopped(self.started.pids[0]) else 0
        )
        if self._stopped_for > self._patience or self._waited > self._mute_seconds:
            raise Lost("it stopped answering")

    def run(self, round: Round, handle: Callable[[Any], None]) -> Ended:
        self._waited = self._stopped_for = 0.0
        self._patience = round.patience
        self._mute_seconds = math.inf if round.kind is None else _MUTE_SECONDS + round.patience
        try:
            self.send(round)
            while True:
                with self._speaking() as channel:
                    message = self._receive(channel)
                if isinstance(message, Ended):
                    self._note_health(message)
                    return message
                handle(message)
        except BaseException:
            self._cancel(round.number)
            raise

    def _note_health(self, ended: Ended) -> None:
        now = time.perf_counter()
        self._stalled = {rank: self._stalled.get(rank, now) for rank in ended.stalled}
        is_hopeless = now - min(self._stalled.values(), default=now) > _MUTE_SECONDS
        self._is_degraded = bool(ended.dead) or is_hopeless

    def _cancel(self, number: int) -> None:
        """Ranks that are not soon free are ended."""
        channel, deadline, is_free = self._channel, time.perf_counter() + _CANCEL_SECONDS, False
        if channel is None:
            return
        self._waited, self._mute_seconds = 0.0, _CANCEL_SECONDS
        try:
            with contextlib.suppress(EOFError, OSError, Lost):
                channel.send(Over(number))
                channel.send(Answer(number, ...))  # in case it is waiting for one
                while not is_free and time.perf_counter() < deadline:
                    is_free = isinstance(self._receive(channel), Ended)
        finally:
            self._mute_seconds = _MUTE_SECONDS
            if not is_free:
                self.end()

    def end(self) -> None:
        """The next round starts new ranks."""
        if self._processes is not None:
            self._processes.release()
            self._ending = [each for each in self._ending if each.guardian.poll() is None] + [self._processes]
            self.generation += 1
        if self._channel is not None:
            self._channel.close()
        self._processes = self._channel = None
        self._is_degraded = False
        self.started = Started([], [])
        self._stalled = {}
        self.briefed.clear()
        self.residents.restart()

    def wait(self) -> None:
        while self._ending:
            self._ending.pop().wait()


_kept: dict[tuple[Launcher, Layout], Launched] = {}


def launched(layout: Layout) -> Launched:
    key = mpiexec.launcher(), layout
    return _kept.get(key) or _kept.setdefault(key, Launched(*key))


def end_kept(layout: Layout) -> None:
    """A round that another thread is running ends first."""
    for link in [link for (_, its), link in list(_kept.items()) if its == layout]:
        with link.lock:
            link.end()
            link.wait()


@atexit.register
def end_all() -> None:
    for link in list(_kept.values()):
        link.end()
    for link in list(_kept.values()):
        link.wait()


def _forget() -> None:
    """A forked child starts its own, and must not keep its parent's alive."""
    for link in _kept.values():
        link.end()
    _kept.clear()


os.register_at_fork(after_in_child=_forget)
