"""One accumulator's share of a collector: its code in the kernel, and its tally on the host."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.devices.gpu.accumulators.storage import Storage, Words
from fanfold.devices.gpu.codegen.sinks import Hardware, Shape, Sink
from fanfold.devices.gpu.runtime.context import Context
from fanfold.devices.gpu.runtime.streams import Extent, Stream
from fanfold.devices.gpu.tallies import Launch
from fanfold.partials.formats import Combine, Part

_GROWING_SHARE = 8  # of a device's memory, for all that grows; its saved copy takes as much again


@dataclass(frozen=True)
class Host:
    """What a program gives the tallies of one worker."""

    context: Context
    stream: Stream
    hardware: Hardware
    groups: int  # the most that a launch has
    shape: Shape
    combine: Combine

    @property
    def workers(self) -> int:
        return self.groups * self.shape.threads

    @property
    def growing_bytes(self) -> int:
        device = self.context.capabilities
        return min(self.context.memory.limit // _GROWING_SHARE, device.max_buffer_bytes // 2)


@dataclass(frozen=True)
class Live:
    """The slots of a dictionary that hold keys, and how many cells an accumulator has for each."""

    slots: NDArray[np.int64]
    total: int
    cells: int

    @property
    def keys(self) -> int:
        return len(self.slots) * self.cells

    def of(self, rows: NDArray[Any]) -> NDArray[Any]:
        """From a row for every cell, those of the live slots."""
        by_slot = rows.reshape(self.total, self.cells, *rows.shape[1:])
        return by_slot.take(self.slots, axis=0).reshape(self.keys, *rows.shape[1:])

    def renumbered(self, keys: NDArray[np.int64]) -> NDArray[np.int64]:
        """Live cells' numbers, as they are once the others are gone."""
        moves = np.zeros(self.total, np.int64)
        moves[self.slots] = (np.arange(len(self.slots)) - self.slots) * self.cells
        return keys + moves.take(keys if self.cells == 1 else keys // self.cells)


class MemberTally:
    """The methods are called as those of a `Tally` are. `status` is as the launch left it."""

    limit_bytes = 0  # on what grows, unless a single record needs more
    key_bytes = 0  # of device memory
    held_bytes = 0  # of host memory

    def renew(self, keys: int) -> None:
        """Starts from empty with this many cells."""

    def most_positions(self) -> int | None:
        return None

    def plan(self, launch: Launch) -> None:
        """Sizes its regions."""

    def prepare(self) -> None:
        """Writes in its scratch."""

    def results(self, launch: Launch) -> list[Extent]:
        return []

    def after(self, launch: Launch, status: Words) -> None:
        pass

    def make_room(self, status: Words, force: bool) -> bool:
        return False

    def take(self, live: Live | None) -> Part:
        """What it has for all cells, or for those that are live in its dictionary. `renew` follows."""
        raise NotImplementedError


class Member(Sink):
    """If a dictionary owns it, its keys are i64 and are not limited by the dictionary's capacity."""

    may_run_out = False

    def open(self, host: Host, storage: Storage) -> MemberTally:
        raise NotImplementedError
