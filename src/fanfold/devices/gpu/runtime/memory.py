"""A device's memory, the constants that stay in it, and the pinned memory that transfers pass through."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from fanfold.devices.gpu.drivers.protocol import Allocation, Bytes, Driver, OutOfDeviceMemory
from fanfold.devices.gpu.runtime.helpers import Helpers
from fanfold.devices.gpu.runtime.pools import Pool, rounded
from fanfold.partials.budget import size_setting

Copy = TypeVar("Copy")

LIMIT_SETTING = "FANFOLD_GPU_MEMORY"
_MOST_COPIERS = 8
_BYTES_PER_COPIER = 1 << 20
_SPARE_BYTES = 1 << 30
_SPARE_PINNED = 256 << 20


@dataclass(frozen=True, eq=False)
class Buffer:
    """Device memory, which is free again once nothing refers to this and no queued command uses it."""

    allocation: Allocation
    size: int
    lender: object = None  # of memory that is not fanfold's


@dataclass(frozen=True, eq=False)
class Staging:
    """Pinned memory, which is free again once nothing refers to this."""

    data: Bytes


class Residents(Generic[Copy]):
    """Copies of arrays that never change. Each goes when its array does, or when its memory is needed."""

    def __init__(self, on_release: Callable[[], None]) -> None:
        self._on_release = on_release
        # By the array's id, the longest unused first. Every change is one atomic operation.
        self._entries: dict[int, tuple[weakref.ref[Any], Copy]] = {}

    def get(self, array: NDArray[Any]) -> Copy | None:
        entry = self._entries.pop(id(array), None)
        if entry is None:
            return None
        self._entries[id(array)] = entry
        return entry[1]

    def add(self, array: NDArray[Any], copy: Copy) -> None:
        key = id(array)
        self._entries[key] = weakref.ref(array, lambda _: self._release(key)), copy

    def _release(self, key: int) -> None:
        self._entries.pop(key, None)
        self._on_release()

    def evict(self) -> bool:
        return any(self._entries.pop(key, None) for key in list(self._entries))


class Memory:
    def __init__(self, driver: Driver, reclaim: Callable[[], None]) -> None:
        """`reclaim` lets go of what finished commands used."""
        self._driver, self._reclaim = driver, reclaim
        self._lock = threading.Lock()
        self._device = Pool(driver.allocate, driver.free)
        self._pinned = Pool(driver.pin, driver.unpin)
        self._copiers = min(os.cpu_count() or 1, _MOST_COPIERS)
        self._helpers = Helpers(_MOST_COPIERS - 1, "fanfold-copy")
        self.residents: Residents[Any] = Residents(self.tidy)

    @property
    def limit(self) -> int:
        """The most that fanfold takes. Other programs may leave it less."""
        total = self._driver.capabilities.memory_bytes
        return min(size_setting(LIMIT_SETTING) or total, total)

    @property
    def taken(self) -> int:
        """From the driver, including what is kept spare."""
        return self._device.size

    def allocate(self, size: int) -> Buffer:
        padded = min(rounded(size), max(size, self._driver.capabilities.max_buffer_bytes))
        allocation = self._device.take(padded) or self._create(padded)
        buffer = Buffer(allocation, size)
        self._device.lend(buffer, padded, allocation)
        return buffer

    def _create(self, size: int) -> Allocation:
        limit, largest = self.limit, self._driver.capabilities.max_buffer_bytes
        if size > min(limit, largest):
            raise self._shortage(size, f"one buffer can have at most {_mebibytes(min(limit, largest))}")
        with self._lock:
            self.tidy()
            while True:
                # OpenCL drivers allocate on first use, too late to make room, so the count is kept here.
                cause = f"fanfold is using {_mebibytes(self.taken)} of the {_mebibytes(limit)} that it may"
                if self.taken + size <= limit:
                    try:
                        return self._device.create(size)
                    except OutOfDeviceMemory:
                        cause = f"fanfold is using {_mebibytes(self.taken)}, and other programs the rest"
                self._reclaim()
                if not self._device.trim(0) and not self.residents.evict():
                    raise self._shortage(size, cause)

    def _shortage(self, size: int, cause: str) -> OutOfDeviceMemory:
        raised = f"raise {LIMIT_SETTING}" if size_setting(LIMIT_SETTING) else "free some of its memory"
        return OutOfDeviceMemory(
            f"{self._driver.name} has too little memory: the job needs {_mebibytes(size)} more, and {cause}. "
            f'Inputs stream through, but params and results must fit: shrink them, {raised}, or use on="cpu".'
        )

    def stage(self, size: int) -> Staging:
        padded = max(1 << (size - 1).bit_length(), 4096)
        pinned = self._pinned.take(padded) or self._pinned.create(padded)
        staging = Staging(pinned.data[:size])
        self._pinned.lend(staging, padded, pinned)
        return staging

    def copy_on_host(self, target: Bytes, source: Bytes) -> None:
        """One core cannot copy as fast as the bus carries."""
        count = min(self._copiers, source.size // _BYTES_PER_COPIER)
        if count < 2:
            target[:] = source
            return
        ours, *others = zip(np.array_split(target, count), np.array_split(source, count), strict=True)
        copies = [self._helpers.submit(np.copyto, *pair) for pair in others]
        try:
            np.copyto(*ours)
        finally:
            futures.wait(copies)

    def tidy(self) -> None:
        """Give back what is not worth keeping spare. The collector may call this, at any moment."""
        self._device.trim_if_quiet(min(self._driver.capabilities.memory_bytes // 16, _SPARE_BYTES))
        self._pinned.trim_if_quiet(_SPARE_PINNED)


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB"
