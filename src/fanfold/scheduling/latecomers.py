"""Devices that compile on threads of their own, and join a job when they are ready."""

from __future__ import annotations

import functools
import os
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeAlias, TypeVar

from fanfold import pool

if TYPE_CHECKING:
    from fanfold.scheduling.work import Program

P = TypeVar("P")
Loaders: TypeAlias = "Mapping[str, Callable[[], Program[P]]]"

_EXIT_GRACE_SECONDS = 10.0

# A compilation outlives a job that ends first. Later jobs wait for it, and do not start another.
_under_way: dict[Hashable, object] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_under_way.clear)


class Arrival(NamedTuple, Generic[P]):
    device: str
    outcome: Program[P] | BaseException
    time: float


class Usage:
    """Of a kernel, kept from job to job."""

    seconds = 0.0  # that all its jobs have run


class Latecomers(Generic[P]):
    """`kernel` is the same for jobs that compile the same."""

    def __init__(self, kernel: Hashable, loaders: Callable[[], Loaders[P]], usage: Usage) -> None:
        self.usage = usage
        self._kernel = kernel
        self._loaders = loaders
        self._unstarted: dict[str, Callable[[], Program[P]]] = {}
        self._changed = threading.Event()
        self.devices: tuple[str, ...] = ()
        self.called_at: float | None = None
        self.arrivals: list[Arrival[P]] = []
        self.on_arrival: Callable[[], None] | None = None

    def call(self) -> None:
        """Find the devices, and start them compiling. Call again now and then until all have arrived."""
        if self.called_at is None:
            self.called_at = time.perf_counter()
            self._unstarted = dict(self._loaders())
            self.devices = tuple(self._unstarted)
        for device, load in list(self._unstarted.items()):
            if _under_way.setdefault((self._kernel, device), self) is self:
                del self._unstarted[device]
                pool.detach(functools.partial(self._load, device, load), _EXIT_GRACE_SECONDS)

    def first(self) -> tuple[str, Program[P]]:
        """Wait for a device to be ready. If none can be, this raises the failure of the first in the list."""
        while True:
            self.call()
            failures = {}
            for device, outcome, _ in self.arrivals:
                if not isinstance(outcome, BaseException):
                    return device, outcome
                failures[device] = outcome
            if len(failures) == len(self.devices):
                raise failures[self.devices[0]]
            self._changed.wait(pool.TICK_SECONDS)
            self._changed.clear()

    def _load(self, device: str, load: Callable[[], Program[P]]) -> None:
        outcome: Program[P] | BaseException
        try:
            outcome = load()
        except BaseException as error:
            outcome = error
        _under_way.pop((self._kernel, device), None)
        self.arrivals.append(Arrival(device, outcome, time.perf_counter()))
        self._changed.set()
        if (notify := self.on_arrival) is not None:
            notify()
