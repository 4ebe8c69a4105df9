"""Several least rows, or one long one. The device logs the few that might count, and the host sorts those.

Each key has a bar: a rank that `keep` logged rows are known to reach. A row below it is dropped. For a small
`keep` the bar is the last of a ladder of ranks that the kernel keeps in order; for a large one the host sets
it between launches, which therefore start short. With no keys and few words, each thread first keeps its own
least rows in registers, and only each warp's are offered.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.gpu.accumulators.logs import Log, LogReader
from fanfold.devices.gpu.accumulators.members import Host, Live, Member, MemberTally
from fanfold.devices.gpu.accumulators.rows import LeastRows, Ranks, is_less
from fanfold.devices.gpu.accumulators.storage import WORD, Layout, Storage, Words
from fanfold.devices.gpu.codegen.sinks import Site
from fanfold.devices.gpu.tallies import Launch
from fanfold.partials import sorting
from fanfold.partials.formats import Rows

_REGISTER_BITS = 32 * 48
_LONGEST_LADDER = 32
_FIRST_ROWS = 1 << 16

_CLIMBING = """
// Each rung keeps the higher of two ranks and passes the other down, so threads may overtake one another.
DEVICE void put_on_ladder(GLOBAL u64 *ladder, u32 rungs, u64 rank) {
    #pragma unroll 1
    for (u32 rung = 0; rung < rungs && rank; ++rung)
        if (rank > peek(ladder + rung)) rank = min(rank, (u64)global_max_u64(ladder + rung, rank));
}
"""


class Top(Member):
    def __init__(self, least: ir.Least, layout: Layout) -> None:
        self.least, self.ranks = least, Ranks(least.types)
        bits = least.keep * sum(max(type.bits, 32) for type in least.types)
        self.is_in_registers = least.keys is None and (least.keep == 1 or bits <= _REGISTER_BITS)
        self.has_ladder = self.is_in_registers or least.keep <= _LONGEST_LADDER
        self.rungs = least.keep if self.has_ladder else 1
        self.may_run_out = not self.is_in_registers
        self.ladders = layout.region(lasts=True)
        self.log = Log((Type.I64, *least.types), layout, may_run_out=self.may_run_out)

    def begin(self, site: Site) -> None:
        if self.is_in_registers:
            self._rows = LeastRows(site.code, self.least.types, self.least.keep, self.least.name)
        else:
            self._find_regions(site)

    def _find_regions(self, site: Site) -> None:
        self._ladders = self.ladders.pointer(site, "ladders")
        self.log.begin(site, self.least.name)

    def emit(self, site: Site, accumulator: ir.Accumulator, key: str | None, values: Sequence[str]) -> None:
        if self.is_in_registers:
            self._rows.insert(values)
        else:
            self._offer(site, key or "0", values)

    def _offer(self, site: Site, key: str, row: Sequence[str]) -> str:
        """Names whether the row was logged."""
        code = site.code
        ladder = code.let("GLOBAL u64 *", "ladder", f"{self._ladders} + (i64){key} * {self.rungs}")
        rank, bar = (
            code.let("u64", "rank", self.ranks.of(row)),
            code.let("u64", "bar", f"peek({ladder} + {self.rungs - 1})"),
        )
        passes = code.let(
            "bool", "passes", f"{rank} > {bar} || !{bar}" if self.ranks.is_whole else f"{rank} >= {bar}"
        )
        with code.block(f"if ({passes})"):
            self.log.append(site, [key, *row])
            if self.has_ladder:
                code.define(_CLIMBING)
                code.line(f"put_on_ladder({ladder}, {self.rungs}, {rank});")
        return passes

    def finish(self, site: Site) -> None:
        if not self.is_in_registers:
            return
        code, rows = site.code, self._rows
        self._find_regions(site)
        code.line("#pragma unroll 1")
        with code.block(f"for (u32 turn = 0; turn < {rows.keep}; ++turn)"):
            offers = self._has_least_of_warp(site) if site.hardware.dialect.warp > 1 else rows.filled
            passed = code.variable("bool", "passed", "false")
            with code.block(f"if ({offers})"):
                code.line(f"{passed} = {self._offer(site, '0', rows.row(0))};")
                rows.pop()
            code.line(f"if (!ballot({passed})) break;")

    def _has_least_of_warp(self, site: Site) -> str:
        code, types, own = site.code, self.least.types, self._rows.row(0)
        least = [code.variable(str(type), "least", word) for type, word in zip(types, own, strict=True)]
        with code.block("for (u32 lanes = WARP / 2; lanes; lanes /= 2)"):
            words = zip(types, least, strict=True)
            other = [code.let(str(type), "other", f"shuffle_xor(+{word}, lanes)") for type, word in words]
            with code.block(f"if {is_less(other, least)}"):
                code.assign(least, other)
        return f"(i32)lane_index() == lowest_lane(ballot({self._rows.filled} && !{is_less(least, own)}))"

    def open(self, host: Host, storage: Storage) -> MemberTally:
        return _Tally(self, host, storage)


class _Tally(MemberTally):
    def __init__(self, member: Top, host: Host, storage: Storage) -> None:
        self._member, self._keep, self._storage = member, member.least.keep, storage
        self._log, self.key_bytes = LogReader(member.log, storage), WORD * member.rungs
        warps = host.workers // host.hardware.dialect.warp
        self._first_rows = warps * self._keep if member.is_in_registers else _FIRST_ROWS

    def renew(self, keys: int) -> None:
        self._keys, self._positions, self.held_bytes = keys, 0, 0
        self._kept: list[NDArray[Any]] = [
            np.zeros(0, type.dtype) for type in self._member.log.types
        ]  # in order
        self._pending: list[list[NDArray[Any]]] = []
        self._storage.renew(self._member.ladders, keys * self._member.rungs)

    def most_positions(self) -> int | None:
        return None if self._member.has_ladder else max(3 * self._positions, _FIRST_ROWS)

    def plan(self, launch: Launch) -> None:
        self._log.reserve(self._first_rows)

    def make_room(self, status: Words, force: bool) -> bool:
        return self._log.make_room(status, self.limit_bytes, force)

    def after(self, launch: Launch, status: Words) -> None:
        self._positions += launch.stop - launch.start
        if not (count := self._log.count(status)):
            return
        self._pending.append(self._log.columns(count))
        pending, kept = sum(len(each[0]) for each in self._pending), len(self._kept[0])
        if self._member.has_ladder and pending > max(kept, _FIRST_ROWS):
            self._prune()
        elif not self._member.has_ladder and pending > kept // 4:
            self._prune()
            self._raise_bars()
        self.held_bytes = sum(column.nbytes for table in (self._kept, *self._pending) for column in table)

    def _prune(self) -> None:
        if self._pending:
            columns = [np.concatenate(pieces) for pieces in zip(self._kept, *self._pending, strict=True)]
            order = sorting.order_of(columns, keep=self._keep)
            self._kept, self._pending = [column[order] for column in columns], []

    def _raise_bars(self) -> None:
        keys, *columns = self._kept
        last = np.flatnonzero(_depths(keys) == self._keep - 1)
        if len(last):
            bars = np.zeros(self._keys, np.uint64)
            bars[keys[last]] = self._member.ranks.of_columns([column[last] for column in columns])
            self._storage.write(self._member.ladders, bars)

    def take(self, live: Live | None) -> Rows:
        self._prune()
        keys, *columns = self._kept
        keys, count = (live.renumbered(keys), live.keys) if live else (keys, self._keys)
        filled = np.bincount(keys, minlength=count).astype(np.int64)
        rows = np.zeros((count, filled.max(initial=1), len(columns)), np.int64)
        rows[keys, _depths(keys)] = np.stack(columns, axis=-1)
        return Rows(rows, filled)


def _depths(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """For keys in order, how many of the same come before each."""
    return np.arange(len(keys)) - keys.searchsorted(keys)
