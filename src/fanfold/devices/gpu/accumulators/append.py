"""Every row. Threads log them as they come, each tagged with its place in the job's order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.gpu.accumulators import ordering
from fanfold.devices.gpu.accumulators.logs import Log, LogReader
from fanfold.devices.gpu.accumulators.members import Host, Live, Member, MemberTally
from fanfold.devices.gpu.accumulators.storage import SCRATCH, WORD, Layout, Storage, Words
from fanfold.devices.gpu.codegen.sinks import Site
from fanfold.devices.gpu.runtime.streams import Extent
from fanfold.devices.gpu.tallies import Launch
from fanfold.partials.formats import Columns, Runs
from fanfold.partials.texts import gathered

_FIRST_ROWS = 1 << 12
_FIRST_TEXT_BYTES = 16  # for each row


class AppendRows(Member):
    """In the log a text's address is its offset in `texts`, and an owned row's key is an i64."""

    may_run_out = True

    def __init__(self, append: ir.Append, layout: Layout, is_owned: bool) -> None:
        self.append, self.is_owned = append, is_owned
        self.rows = Log((Type.I64, *append.types[1:]) if is_owned else (*append.types, Type.U64), layout)
        self.texts = Log((Type.U8,), layout) if append.texts else None

    def begin(self, site: Site) -> None:
        self.rows.begin(site, self.append.name)
        if self.texts:
            self.texts.begin(site, "texts")
        if not self.is_owned:
            self._ordinal = site.code.variable("u32", "ordinal", "0")

    def emit(self, site: Site, accumulator: ir.Accumulator, key: str | None, values: Sequence[str]) -> None:
        row = list(values)
        for place in self.append.texts:
            row[place] = self._copy_text(site, *values[place : place + 2])
        if not self.is_owned:
            row.append(site.code.let("u64", "tag", f"(u64)(position - start) << 32 | {self._ordinal}++"))
        self.rows.append(site, row)

    def _copy_text(self, site: Site, address: str, size: str) -> str:
        """A word at a time: each text starts at a multiple of 8, and may be read past its end."""
        assert self.texts is not None
        code = site.code
        padded = code.let("i64", "padded", f"({size} + 7) & -8")
        offset = code.let("i64", "offset", f"(i64)global_add_u64({SCRATCH} + {self.texts.count}, {padded})")
        with code.block(self.texts.if_room(site, f"(u64)({offset} + {padded})")):
            byte = code.name("byte")
            with code.block(f"for (i64 {byte} = 0; {byte} < {padded}; {byte} += 8)"):
                word = site.load_bytes("u64", f"({address} + {byte})")
                code.line(f"*(GLOBAL u64 *)({self.texts.start} + {offset} + {byte}) = {word};")
        return offset

    def end_record(self, site: Site) -> None:
        if not self.is_owned:
            site.code.line(f"{self._ordinal} = 0;")

    def open(self, host: Host, storage: Storage) -> MemberTally:
        return _Tally(self, host, storage)


class _Tally(MemberTally):
    def __init__(self, member: AppendRows, host: Host, storage: Storage) -> None:
        self._member, self._host, self._storage = member, host, storage
        self._rows = LogReader(member.rows, storage)
        self._texts = LogReader(member.texts, storage) if member.texts else None
        self._logs = [log for log in (self._rows, self._texts) if log]
        self._runs: list[tuple[int, Columns]] = []

    def renew(self, keys: int) -> None:
        self._runs, self.held_bytes = [], 0

    def most_positions(self) -> int | None:
        return (
            None if self._member.is_owned else min(ordering.MOST_POSITIONS, max(self.limit_bytes // WORD, 1))
        )

    def plan(self, launch: Launch) -> None:
        rows = max(launch.stop - launch.start, _FIRST_ROWS)
        self._rows.reserve(rows, self.limit_bytes)
        if self._texts:
            self._texts.reserve(rows * _FIRST_TEXT_BYTES, self.limit_bytes)

    def make_room(self, status: Words, force: bool) -> bool:
        return sum(log.make_room(status, self.limit_bytes, force) for log in self._logs) > 0

    def results(self, launch: Launch) -> list[Extent]:
        return [each for log in self._logs for each in log.likely(launch.stop - launch.start)]

    def after(self, launch: Launch, status: Words) -> None:
        for log in self._logs:
            log.learn(status, launch.stop - launch.start)
        count = self._rows.count(status)
        if self._member.is_owned:
            columns = self._rows.columns(count)
        else:
            columns = ordering.in_order(
                self._host, self._storage, self._rows, count, launch.stop - launch.start
            )
        if self._texts:
            data = self._texts.column(0, self._texts.count(status))
            for place in self._member.append.texts:
                columns[place] = gathered(data, columns[place], columns[place + 1]).content
        self._runs.append((launch.start, tuple(columns)))
        self.held_bytes += sum(column.nbytes for column in columns)

    def take(self, live: Live | None) -> Runs:
        if live is None:
            return Runs(tuple(self._runs))
        keys: NDArray[Any] = np.concatenate([np.zeros(0, np.int64), *(table[0] for _, table in self._runs)])
        keys = live.renumbered(keys).astype(self._member.append.types[0].dtype)
        pieces = np.split(keys, np.cumsum([len(table[0]) for _, table in self._runs], dtype=np.int64))
        runs = zip(self._runs, pieces, strict=False)
        return Runs(tuple((start, (piece, *table[1:])) for (start, table), piece in runs))
