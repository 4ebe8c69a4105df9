"""One opened device: all that a program needs of it."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Iterator, Sequence

from fanfold.devices.gpu.drivers.protocol import Driver, Function
from fanfold.devices.gpu.runtime.memory import Buffer, Memory
from fanfold.devices.gpu.runtime.streams import Queue, Stream
from fanfold.devices.protocol import CancelFlag


class Context:
    """Shared by all the jobs and threads of a process."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.name = driver.name
        self.capabilities = driver.capabilities
        self._idle: deque[Queue] = deque()
        self.memory = Memory(driver, self._reclaim)
        self.nothing = self.allocate(0)  # for a pointer that is not followed

    def build(self, source: str, entries: Sequence[str]) -> dict[str, Function]:
        """The source's kernels of these names. CUDA's are `extern "C"`."""
        return self.driver.build(source, entries)

    def resident_groups(self, function: Function, threads: int) -> int:
        """How many groups of this size the whole device runs at once."""
        return self.driver.resident_groups(function, threads)

    def allocate(self, size: int) -> Buffer:
        """Bytes with undefined contents, aligned to 128. Raises OutOfDeviceMemory, a DeviceError."""
        return self.memory.allocate(size)

    def stream(self, cancel: CancelFlag | None = None) -> Stream:
        queue = next(self._finished_queues(), None) or Queue(self.driver)
        queue.set_cancelled(False)
        stream = Stream(queue, self.memory, CancelFlag(0) if cancel is None else cancel)
        weakref.finalize(stream, self._give_back, queue).atexit = False
        return stream

    def _give_back(self, queue: Queue) -> None:
        self._idle.append(queue)
        self.memory.tidy()

    def _reclaim(self) -> None:
        self._idle.extend(list(self._finished_queues()))

    def _finished_queues(self) -> Iterator[Queue]:
        """Takes the idle queues whose commands have all run."""
        for _ in range(len(self._idle)):
            try:
                queue = self._idle.popleft()
            except IndexError:  # another thread took it
                return
            if queue.used:
                queue.record()
            if queue.release():
                yield queue
            else:
                self._idle.append(queue)
