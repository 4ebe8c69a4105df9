"""Rows that a launch writes in no order, in columns, and the texts that go with them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from fanfold.compiler.types import Type
from fanfold.devices.gpu.accumulators.storage import SCRATCH, WORD, Layout, Storage, Words
from fanfold.devices.gpu.codegen.code import stored_type
from fanfold.devices.gpu.codegen.sinks import Site
from fanfold.devices.gpu.drivers.protocol import OutOfDeviceMemory
from fanfold.devices.gpu.runtime.streams import Extent

_MOST_ROWS = 1 << 31
_GROWTH = 4
# Fetching too many rows costs less than a second transfer does.
_SPARE_ROWS, _MARGIN, _FADING = 1024, 1.25, 0.9


class Log:
    def __init__(self, types: Sequence[Type], layout: Layout, *, may_run_out: bool = True) -> None:
        self.types, self._may_run_out = types, may_run_out
        # Column c starts `room * offsets[c]` bytes into the region.
        *self.offsets, self.row_bytes = itertools.accumulate((type.bits // 8 for type in types), initial=0)
        self.region, self.room, self.count = layout.region(lasts=False), layout.setting(), layout.status()

    def begin(self, site: Site, hint: str) -> None:
        self.start, self._room = self.region.pointer(site, hint, "u8"), self.room.load(site, "u64", "room")

    def append(self, site: Site, values: Sequence[str]) -> None:
        code = site.code
        row = code.let("u64", "row", f"take_number({SCRATCH} + {self.count})")
        with code.block(self.if_room(site, f"{row} + 1")):
            for value, type, offset in zip(values, self.types, self.offsets, strict=True):
                column = f"{self.start} + {self._room} * {offset}" if offset else self.start
                code.line(f"((GLOBAL {stored_type(type)} *)({column}))[{row}] = {value};")

    def if_room(self, site: Site, rows: str) -> str:
        """The heading of a block that runs only if there is room for so many rows."""
        if not self._may_run_out:
            return ""
        with site.code.block(f"if ({rows} > {self._room})"):
            site.out_of_room()
        return "else"


class LogReader:
    def __init__(self, log: Log, storage: Storage) -> None:
        self.log, self._storage, self.room = log, storage, 0
        self.fetched = 0  # rows that come back without being asked for
        self._rows_each = 1.0  # for each position, lately

    def reserve(self, rows: int, limit_bytes: int | None = None) -> None:
        if limit_bytes is not None:
            rows = min(rows, limit_bytes // self.log.row_bytes, _MOST_ROWS)
        if rows > self.room:
            self.room = -(-rows // WORD) * WORD  # so that every column is aligned
            self._storage.set(self.log.room, self.room)
            self._storage.renew(self.log.region, self.room * self.log.row_bytes // WORD)

    def count(self, status: Words) -> int:
        return int(status[self.log.count])

    def likely(self, positions: int) -> list[Extent]:
        """Where the rows of so many positions will probably be."""
        self.fetched = min(int(positions * self._rows_each * _MARGIN) + _SPARE_ROWS, self.room)
        buffer, start = self._storage.locate(self.log.region)
        columns = zip(self.log.offsets, self.log.types, strict=True)
        return [Extent(buffer, start + self.room * at, self.fetched * type.bits // 8) for at, type in columns]

    def learn(self, status: Words, positions: int) -> None:
        self._rows_each = max(self.count(status) / positions, self._rows_each * _FADING, 1.0)

    def make_room(self, status: Words, limit_bytes: int, force: bool) -> bool:
        """The count may be short of what is needed, as a launch that has run out ends early."""
        count, room = self.count(status), self.room
        if count <= room:
            return False
        if force and count > _MOST_ROWS:
            raise OutOfDeviceMemory(
                'on a GPU a record may emit at most 2 GiB of text, or 2 ** 31 rows. Use on="cpu".'
            )
        self.reserve(min(max(count, _GROWTH * room), _MOST_ROWS), None if force else limit_bytes)
        return self.room > room

    def column(self, number: int, count: int) -> NDArray[Any]:
        offset = self.room * self.log.offsets[number]
        return self._storage.read_scratch(self.log.region, self.log.types[number].dtype, count, offset)

    def columns(self, count: int) -> list[NDArray[Any]]:
        return [self.column(number, count) for number in range(len(self.log.types))]
