"""The caller's hold on a set of ranks, however they came to be."""

from __future__ import annotations

import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from fanfold.cluster.messages import Close, Ended, Round
from fanfold.cluster.parcels import Residents


class Lost(Exception):
    """Rank 0 is gone, and the rest with it. Its argument says how."""


class Link(ABC):
    """It runs one round at a time, for whichever thread holds the lock."""

    def __init__(self, workers: int, lead_works: bool) -> None:
        self.workers, self.lead_works = workers, lead_works
        self.lock = threading.Lock()
        self.residents = Residents()
        self.numbers = itertools.count()  # for jobs and rounds
        self.briefed: set[int] = set()  # the jobs that the ranks have
        self.generation = 0  # how many times they have been replaced
        self._closed: list[int] = []

    def launch(self) -> None:  # noqa: B027
        """Begin to start the ranks, if there are none. It returns at once, so that a job can be compiled."""

    def prepare(self, *, is_new_job: bool) -> None:  # noqa: B027
        """Before a round: have the ranks ready."""

    def changed_variables(self) -> Iterable[str]:
        """The environment variables that the ranks should take from the caller, to have the same as it."""
        return ()

    @abstractmethod
    def send(self, message: Any) -> None:
        """To rank 0."""

    @abstractmethod
    def run(self, round: Round, handle: Callable[[Any], None]) -> Ended:
        """`handle` is given all that rank 0 says before the end."""

    def close_job(self, job: int) -> None:
        """It may be called at any point, as when an abandoned `watch` is collected."""
        self._closed.append(job)
        if self.lock.acquire(blocking=False):
            try:
                while self._closed:
                    if (job := self._closed.pop()) in self.briefed:
                        self.briefed.remove(job)
                        self.send(Close(job))
            except Lost:
                pass
            finally:
                self.lock.release()
