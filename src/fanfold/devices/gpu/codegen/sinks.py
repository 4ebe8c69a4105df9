"""How an accumulator adds its code to the kernel, which has this outline:

    begin
    for each of the group's tiles, in rising order:
        begin_tile
        for each of the thread's records in the tile, in rising order:
            the record, with its emits and interns
            end_record
        end_tile
    finish

A tile is `shape.tile` positions from a multiple of that. Those at the ends of a launch may be part empty.
All the threads of a group reach `begin` and `finish` together, and also `begin_tile` and `end_tile` if any
sink `is_tiled`: only there may they use barriers and shuffles. A sink's code never jumps out of its hook.

The code can read the constants `thread` (u32, within the group), `worker` (u32, within the launch), `start`
and `stop` (i64, the launch's positions), `tile` (i64, the tile's first position) and, in a record and in
`end_record`, `position` (i64) and `slot` (u32, position - tile).

A record that fails or is given up skips the rest of its emits, and its `end_record`. Its thread may then
skip all later records. So may any thread once the accumulators have all stopped.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from fanfold.compiler import ir
from fanfold.devices.gpu.codegen.code import Code
from fanfold.devices.gpu.codegen.dialects import Dialect

MAX_LAUNCH = 1 << 31  # positions


@dataclass(frozen=True)
class Hardware:
    """What code is written for."""

    dialect: Dialect
    threads: int  # in a group: a power of two, and a multiple of the dialect's warp
    shared_bytes: int  # that the sinks may take between them


@dataclass(frozen=True)
class Shape:
    """How a tile's records are dealt to a group's threads. All are powers of two.

    If a sink `is_tiled`, a thread's records are the consecutive slots from `thread * records`.
    If the group is a `team`, a tile is one record, and only thread 0 emits, interns and ends it.
    """

    threads: int
    records: int  # of each thread, in a tile
    team: bool = False

    @property
    def tile(self) -> int:
        return 1 if self.team else self.threads * self.records


class Site(Protocol):
    """The kernel being written."""

    @property
    def code(self) -> Code: ...

    @property
    def hardware(self) -> Hardware: ...

    @property
    def shape(self) -> Shape: ...

    def parameter(self, type: str, hint: str) -> str:
        """In `begin`: adds a parameter, such as a "GLOBAL u64 *" or an "i64", and gives its name.

        A kernel may have about 100 in all, so many columns must share a buffer.
        """

    def shared(self, type: str, hint: str, count: int) -> str:
        """Adds an array in shared memory, undefined at first, and gives its name."""

    def combine(self, fold: ir.Fold, left: Sequence[str], right: Sequence[str], position: str) -> list[str]:
        """Writes the fold's function here, and names its results.

        If it fails, that is blamed on the position, the results are junk, and the code goes on.
        """

    def out_of_room(self, *, quits: bool = False) -> None:
        """Writes statements that have the launch undone and tried again. The record goes on.

        If the thread `quits`, it skips its later records. Otherwise it can find out how much room is needed.
        """

    def load_bytes(self, type: str, address: str) -> str:
        """An expression for the u8, u32 or u64 at an i64 address in a text, which need not be aligned."""


class Sink:
    """The device's side of one or more accumulators. It may be asked to write several kernels in turn."""

    accumulators: Sequence[ir.Accumulator]  # whose emits and interns it writes
    is_tiled = False
    records = 1  # a tiled sink may ask for more in each thread, to share the cost of `end_tile`

    def begin(self, site: Site) -> None:
        """At the kernel's outermost scope: parameters, shared memory and each thread's variables."""

    def begin_tile(self, site: Site) -> None:
        """What it declares lasts until `end_tile`."""

    def emit(self, site: Site, accumulator: ir.Accumulator, key: str | None, values: Sequence[str]) -> None:
        """The key and values are names or literals, of their IR types. The key is an i32 or an i64."""
        raise NotImplementedError

    def intern(self, site: Site, dictionary: ir.Dictionary, values: Sequence[str]) -> str:
        """An expression for the key's number. Even when out of room, it must be safe to emit to."""
        raise NotImplementedError

    def end_record(self, site: Site) -> None:
        pass

    def end_tile(self, site: Site) -> None:
        pass

    def finish(self, site: Site) -> None:
        pass
