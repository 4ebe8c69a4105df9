"""Runs records on a design, through its registers."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fanfold.devices.fpga.design import Design
from fanfold.devices.fpga.host.bus import Bus
from fanfold.devices.fpga.registers import (
    FAILURE_SOURCE,
    IDENTITY_WORDS,
    MAGIC_NUMBER,
    MAP_VERSION,
    NO_SOURCE,
    Control,
    Register,
    Status,
)
from fanfold.devices.protocol import Arguments
from fanfold.errors import DeviceError

# Hardware counts only the low half of a position.
EPOCH = 1 << 32
_FEWEST_BEATS, _MOST_BEATS = 8, 1024


@dataclass(frozen=True)
class Outcome:
    beats: NDArray[np.uint32]  # one a row, each with its tag first
    cycles: int
    failure: int | None = None  # a record that failed, not always the lowest
    complete: bool = False  # false after a failure, and if a search ended with records still running


class Driver:
    """Refuses a bus that leads to any other design. Drivers that share a bus share a lock."""

    def __init__(self, design: Design, bus: Bus, lock: threading.Lock) -> None:
        self.design, self.bus, self._lock = design, bus, lock
        with lock:
            self.cores = self._identify()
        self._held: tuple[Arguments, int] | None = None
        self._clean = False
        self._token = object()

    def _identify(self) -> int:
        words = self.bus.read(Register.MAGIC, Register.IDENTITY // 4 + IDENTITY_WORDS).tolist()
        if words[Register.MAGIC // 4] != MAGIC_NUMBER:
            problem = "holds no design of fanfold's"
        elif (version := words[Register.VERSION // 4]) != MAP_VERSION:
            problem = f"has version {version} of the register map, not {MAP_VERSION}"
        elif tuple(words[Register.IDENTITY // 4 :]) != self.design.identity:
            problem = "holds the bitstream of another job, or of other input types or array sizes"
        else:
            return int(words[Register.CORES // 4])
        raise DeviceError(
            f"{self.bus.name} {problem}. Build this job with `fanfold fpga build`, and load that."
        )

    def run(
        self, arguments: Arguments, start: int, stop: int, poll: Callable[[], None], *, hasty: bool = False
    ) -> Outcome:
        """The positions are in one epoch. If `hasty`, a search ends as soon as it has any answer."""
        with self._lock:
            if self.bus.user is not self._token:
                self.bus.user, self._held, self._clean = self._token, None, False
            return self._run(arguments, start, stop, poll, hasty)

    def _run(
        self, arguments: Arguments, start: int, stop: int, poll: Callable[[], None], hasty: bool
    ) -> Outcome:
        if not self._clean:
            self._clear(poll)
        self._clean = False
        self._load(arguments, start, stop, poll)
        self._deal(arguments, start, stop)

        beats: list[NDArray[np.uint32]] = []
        status = self._command(Control.RUN, beats, poll, Status.FAILED | Status.DECIDED * hasty)
        low, high = self.bus.read(Register.CYCLES, 2).tolist()
        cycles = high << 32 | low
        if status & Status.FAILED:
            return Outcome(beats[0][:0], cycles, start - start % EPOCH + self._failure(beats, poll))
        self._command(Control.DRAIN, beats, poll)
        self._clean = not status & Status.BUSY
        return Outcome(np.concatenate(beats), cycles, complete=self._clean)

    def _clear(self, poll: Callable[[], None]) -> None:
        self.bus.send(np.empty((0, 0), np.uint8))
        self._write(Register.CONTROL, [Control.CLEAR])
        self._write(Register.ROUTE, [self.bus.receives])
        while self._status() & Status.BUSY:
            poll()
            self.bus.wait()
        self.bus.receive()

    def _load(self, arguments: Arguments, start: int, stop: int, poll: Callable[[], None]) -> None:
        blueprint, held, self._held = self.design.blueprint, self._held, None
        fresh = held is None or held[0] is not arguments or held[1] != start // EPOCH
        if fresh:
            values = zip(blueprint.registers, blueprint.register_values(arguments, start, poll), strict=True)
            words = [
                value >> shift & EPOCH - 1 for each, value in values for shift in range(0, each.bits, 32)
            ]
            self._write(Register.PARAMS, words)
        if fresh or blueprint.is_windowed(arguments):
            for place, contents in enumerate(blueprint.memory_contents(arguments, start, stop)):
                rows = contents.astype("<u8" if blueprint.memories[place].bits > 32 else "<u4")
                self._write(Register.MEMORY, [place])
                self.bus.write(Register.MEMORY_DATA, rows.view("<u4"), repeat=True)
        self._held = arguments, start // EPOCH

    def _deal(self, arguments: Arguments, start: int, stop: int) -> None:
        """Shares the records among the cores: in turn, or in one stretch for each."""
        cores, size = self.cores, self.design.record_bytes
        share, positions = -(-(stop - start) // cores), range(start, stop)
        in_order = self.design.folds_in_order
        hands = [
            positions[k * share : (k + 1) * share] if in_order else positions[k::cores] for k in range(cores)
        ]
        self._write(Register.STRIDE, [hands[0].step])
        self._write(Register.FIRST, [word for hand in hands for word in (hand.start % EPOCH, len(hand))])
        if size:
            records = np.zeros((share * cores, size), np.uint8)
            records[: stop - start] = self.design.blueprint.record_data(arguments, start, stop)
            beats = records.reshape(cores, share, size).swapaxes(0, 1) if in_order else records
            self.bus.send(beats.reshape(share, cores * size))

    def _command(
        self, control: Control, beats: list[NDArray[np.uint32]], poll: Callable[[], None], enough: int = 0
    ) -> int:
        """Gathers beats until the design is idle, or its status has a bit of `enough`. Gives that status."""
        self._write(Register.CONTROL, [control])
        while True:
            status = self._gather(beats, poll)
            if status & enough or not status & Status.BUSY:
                return status

    def _gather(self, beats: list[NDArray[np.uint32]], poll: Callable[[], None]) -> int:
        poll()
        self.bus.wait()
        status, width = self._status(), self.design.beat_words
        beats.append(self.bus.receive().reshape(-1, width))
        count = _FEWEST_BEATS if status & Status.RESULT else 0
        while count:
            read = self.bus.read(Register.RESULT, count * width, repeat=True).reshape(-1, width)
            beats.append(read[read[:, 0] != NO_SOURCE])
            count = min(2 * count, _MOST_BEATS) if 2 * len(beats[-1]) > count else 0
            poll()
        return status

    def _failure(self, beats: list[NDArray[np.uint32]], poll: Callable[[], None]) -> int:
        while True:
            while beats:
                some = beats.pop()
                if len(failures := some[some[:, 0] & 0xFFFF == FAILURE_SOURCE]):
                    return int(failures[:, 1].min())
            self._gather(beats, poll)

    def _status(self) -> int:
        return int(self.bus.read(Register.STATUS, 1)[0])

    def _write(self, address: int, words: Iterable[int]) -> None:
        self.bus.write(address, np.fromiter(words, np.uint32))
