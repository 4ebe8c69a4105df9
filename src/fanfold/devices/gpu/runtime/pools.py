"""Memory that is used again, since a driver takes far longer to allocate than a small job takes to run."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from fanfold.errors import DeviceError

Block = TypeVar("Block")

_SMALLEST = 512
_SIZES_PER_DOUBLING = 8


def rounded(size: int) -> int:
    step = max((1 << size.bit_length()) // (2 * _SIZES_PER_DOUBLING), _SMALLEST)
    return max(-(-size // step), 1) * step


class Pool(Generic[Block]):
    def __init__(self, create: Callable[[int], Block], destroy: Callable[[Block], None]) -> None:
        self._create, self._destroy = create, destroy
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._idle: list[tuple[int, Block]] = []  # the longest idle first
        # The collector gives blocks back at any moment, even under the lock, so all it does is append here.
        self._returned: deque[tuple[int, Block]] = deque()
        self.size = 0  # of all blocks, idle or not

    def take(self, size: int) -> Block | None:
        """An idle block of just this size."""
        with self._lock:
            self._collect()
            for place in reversed(range(len(self._idle))):
                if self._idle[place][0] == size:
                    return self._idle.pop(place)[1]
        return None

    def create(self, size: int) -> Block:
        block = self._create(size)
        with self._lock:
            self.size += size
        return block

    def lend(self, owner: object, size: int, block: Block) -> None:
        """The block comes back when its owner is collected."""
        weakref.finalize(owner, self._returned.append, (size, block)).atexit = False

    def trim(self, spare: int) -> bool:
        """Destroy idle blocks down to so many bytes, and say if there were any to destroy."""
        with self._lock:
            return self._trim(spare)

    def trim_if_quiet(self, spare: int) -> None:
        """As `trim`, but it never waits or raises."""
        if self.size > spare and os.getpid() == self._process and self._lock.acquire(blocking=False):
            try:
                with contextlib.suppress(DeviceError):
                    self._trim(spare)
            finally:
                self._lock.release()

    def _trim(self, spare: int) -> bool:
        self._collect()
        before, excess = self.size, sum(size for size, _ in self._idle) - spare
        while before - self.size < excess:
            size, block = self._idle.pop(0)
            self.size -= size
            self._destroy(block)
        return self.size < before

    def _collect(self) -> None:
        while self._returned:
            self._idle.append(self._returned.popleft())
