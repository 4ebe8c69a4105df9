"""Queues of commands that keep their memory alive, and waits that can be cancelled."""

from __future__ import annotations

import itertools
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fanfold.devices.gpu.drivers.protocol import Bytes, Driver, Function, Handle
from fanfold.devices.gpu.runtime.memory import Buffer, Memory
from fanfold.devices.protocol import CancelFlag, Cancelled

# A scalar has the parameter's own size, and bytes are a struct passed by value.
Argument: TypeAlias = Buffer | np.generic | bytes

PIECE_BYTES = 8 << 20  # the most that one transfer stages
_PIECES_IN_FLIGHT = 4
# A sleep overshoots by about 60 microseconds, and holds up the next launch by as much.
_SPIN_SECONDS = 2e-3
_SLEEP_SHARE = 1 / 128  # of the wait so far
_LONGEST_SLEEP = 2e-3
_ZERO = np.uint8(0)


class Extent(NamedTuple):
    buffer: Buffer
    offset: int
    size: int


class Queue:
    """A driver's stream and what its commands still use. It outlives the `Stream`s that borrow it."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.handle = driver.create_stream()
        self.word = driver.create_word()
        self.is_cancelled = False
        self.used: list[object] = []  # by the commands since the last event
        self.pending: deque[tuple[Handle, list[object]]] = deque()

    def record(self) -> Handle:
        event = self.driver.record(self.handle)
        self.pending.append((event, self.used))
        self.used = []
        return event

    def release(self) -> bool:
        """Let go of what finished commands used, and say whether all have finished."""
        while self.pending and self.driver.has_happened(self.pending[0][0]):
            self.pending.popleft()
        return not self.pending and not self.used

    def set_cancelled(self, is_cancelled: bool) -> None:
        if is_cancelled != self.is_cancelled:
            self.word.set(is_cancelled)
            self.is_cancelled = is_cancelled


class Stream:
    """Commands run in order, and all but `read`, `wait` and `finish` return at once. One thread uses it.

    Offsets and sizes are in bytes. Whatever waits raises Cancelled once the flag is set, having made
    `cancel_word`, an int32, non-zero. A kernel that may run for long polls that through a volatile pointer.
    """

    def __init__(self, queue: Queue, memory: Memory, cancel: CancelFlag) -> None:
        self._queue, self._memory, self.cancel = queue, memory, cancel
        self._driver, self.handle = queue.driver, queue.handle
        self.cancel_word = Buffer(queue.word.allocation, 4)
        self._fetched: dict[tuple[Buffer, int], Bytes] = {}  # by where each starts

    def launch(self, function: Function, groups: int, threads: int, arguments: Sequence[Argument]) -> None:
        self._fetched.clear()
        self._queue.used += function, *arguments
        parameters = [each.allocation if isinstance(each, Buffer) else each for each in arguments]
        self._driver.launch(self.handle, function, groups, threads, parameters)

    def fill(
        self, target: Buffer, value: np.generic = _ZERO, offset: int = 0, size: int | None = None
    ) -> None:
        """Repeat a value of 1, 2, 4 or 8 bytes; by default, up to the buffer's end."""
        size = target.size - offset if size is None else size
        if self._use(target, offset, size):
            self._driver.fill(self.handle, target.allocation, offset, size // value.itemsize, value)

    def copy(self, target: Buffer, source: Buffer, size: int, *, to: int = 0, start: int = 0) -> None:
        if self._use(target, to, size) and self._use(source, start, size):
            self._driver.copy(self.handle, target.allocation, to, source.allocation, start, size)

    def write(self, target: Buffer, data: NDArray[Any], offset: int = 0) -> None:
        """The data is copied before this returns, in C order."""
        flat = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
        for start in range(0, flat.size, PIECE_BYTES):
            piece = flat[start : start + PIECE_BYTES]
            if len(self._queue.pending) >= _PIECES_IN_FLIGHT and piece.size == PIECE_BYTES:
                self.wait(self._queue.pending[-_PIECES_IN_FLIGHT][0])
            staging = self._memory.stage(piece.size)
            self._memory.copy_on_host(staging.data, piece)
            self._use(target, offset + start, piece.size)
            self._queue.used.append(staging)
            self._driver.upload(self.handle, target.allocation, offset + start, staging.data)
            if piece.size == PIECE_BYTES:
                self.record()

    def write_all(self, target: Buffer, pieces: Sequence[tuple[int, NDArray[Any]]]) -> None:
        """Arrays at these offsets, in one transfer. The rest of the buffer becomes undefined."""
        if self._use(target, 0, target.size):
            staging = self._memory.stage(target.size)
            for offset, data in pieces:
                flat = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
                self._memory.copy_on_host(staging.data[offset : offset + flat.size], flat)
            self._queue.used.append(staging)
            self._driver.upload(self.handle, target.allocation, 0, staging.data)

    def fetch(self, extents: Sequence[Extent]) -> None:
        """In one transfer. Until the next command, a read from the start of one needs no other."""
        *starts, total = itertools.accumulate((each.size for each in extents), initial=0)
        whole, offset, _ = extents[0]
        if len(extents) > 1:
            whole, offset = self._memory.allocate(total), 0
            for each, start in zip(extents, starts, strict=True):
                self.copy(whole, each.buffer, each.size, to=start, start=each.offset)
        self._use(whole, offset, total)
        staging = self._memory.stage(total)
        self._queue.used.append(staging)
        self._driver.download(self.handle, staging.data, whole.allocation, offset)
        self.finish()
        for each, start in zip(extents, starts, strict=True):
            if each.size:
                self._fetched[each.buffer, each.offset] = staging.data[start : start + each.size]

    def read(
        self, source: Buffer, dtype: DTypeLike, count: int | None = None, offset: int = 0
    ) -> NDArray[Any]:
        """A new array, once all earlier commands have run; by default, up to the buffer's end."""
        result = np.empty(
            (source.size - offset) // np.dtype(dtype).itemsize if count is None else count, dtype
        )
        flat = result.reshape(-1).view(np.uint8)
        if (fetched := self._fetched.get((source, offset))) is not None and fetched.size >= flat.size:
            self._memory.copy_on_host(flat, fetched[: flat.size])
            return result
        for start in range(0, flat.size, PIECE_BYTES):
            staging = self._memory.stage(min(flat.size - start, PIECE_BYTES))
            self._use(source, offset + start, staging.data.size)
            self._queue.used.append(staging)
            self._driver.download(self.handle, staging.data, source.allocation, offset + start)
            self.finish()
            self._memory.copy_on_host(flat[start : start + PIECE_BYTES], staging.data)
        return result

    def record(self) -> Handle:
        """An event that happens once all that is queued so far has run."""
        return self._queue.record()

    def follow(self, event: Handle) -> None:
        """Hold later commands until an event of another stream."""
        self._queue.used.append(event)
        self._driver.follow(self.handle, event)

    def release(self) -> None:
        """Let go of the memory of commands that have run. Every wait does this too."""
        self._queue.release()

    def finish(self) -> None:
        self.wait(self.record())

    def wait(self, event: Handle) -> None:
        # A driver's own wait could not be interrupted.
        began, spin = time.perf_counter(), _SPIN_SECONDS * self._driver.capabilities.is_gpu
        try:
            while not self._driver.has_happened(event):
                if self.cancel.value:
                    raise Cancelled
                if (waited := time.perf_counter() - began) > spin:
                    time.sleep(min(waited * _SLEEP_SHARE, _LONGEST_SLEEP))
        except (Cancelled, KeyboardInterrupt):
            self._queue.set_cancelled(True)
            raise
        self._queue.release()

    def _use(self, buffer: Buffer, offset: int, size: int) -> bool:
        assert 0 <= offset <= offset + size <= buffer.size, f"{size} bytes at {offset} of {buffer.size}"
        self._fetched.clear()
        self._queue.used.append(buffer)
        return size > 0
