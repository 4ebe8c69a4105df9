"""A device's memory, and the pinned host memory that transfers pass through."""

from __future__ import annotations

from dataclasses import dataclass

from fanfold.devices.gpu.drivers.protocol import Allocation, Bytes, Driver, OutOfDeviceMemory
from fanfold.devices.gpu.runtime.pools import Pool, rounded

_SPARE_PINNED = 256 << 20


@dataclass(frozen=True, eq=False)
class Buffer:
    """Device memory, which is free again once nothing refers to this and no queued command uses it."""

    allocation: Allocation
    size: int


@dataclass(frozen=True, eq=False)
class Staging:
    """Pinned memory, which is free again once nothing refers to this."""

    data: Bytes


class Memory:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self.limit = driver.capabilities.memory_bytes
        self._device = Pool(driver.allocate, driver.free, self.limit // 8)
        self._pinned = Pool(driver.pin, driver.unpin, _SPARE_PINNED)

    def allocate(self, size: int) -> Buffer:
        padded = rounded(size)
        allocation = self._device.take(padded)
        if allocation is None:
            try:
                allocation = self._device.create(padded)
            except OutOfDeviceMemory:
                self._device.trim(0)
                allocation = self._device.create(padded)
        buffer = Buffer(allocation, size)
        self._device.lend(buffer, padded, allocation)
        return buffer

    def stage(self, size: int) -> Staging:
        padded = max(1 << (size - 1).bit_length(), 4096)
        pinned = self._pinned.take(padded) or self._pinned.create(padded)
        staging = Staging(pinned.data[:size])
        self._pinned.lend(staging, padded, pinned)
        return staging
