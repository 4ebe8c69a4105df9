"""The one least row. If it fits in 64 bits, it takes one atomic."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fanfold.compiler import ir
from fanfold.devices.gpu.accumulators.cells import CellTable, CellTableTally
from fanfold.devices.gpu.accumulators.members import Host, Live, Member, MemberTally
from fanfold.devices.gpu.accumulators.rows import LeastRows, Ranks, is_less
from fanfold.devices.gpu.accumulators.storage import TOTALS, WORD, Layout, Storage, Words
from fanfold.devices.gpu.codegen.sinks import Site
from fanfold.partials.formats import Rows
from fanfold.partials.merging import merge_rows

_MOST_SHARED_KEYS = 1024

_RAISING = """
// Says whether the rank is the highest so far, or equal to it. Most are not, and cost only a load.
DEVICE bool raise_global(GLOBAL u64 *best, u64 rank) {
    const u64 seen = peek(best);
    return rank == seen || (rank > seen && rank >= global_max_u64(best, rank));
}

DEVICE bool raise_shared(SHARED u64 *best, u64 rank) {
    const u64 seen = peek_shared_u64(best);
    return rank == seen || (rank > seen && rank >= shared_max_u64(best, rank));
}
"""


def _offer(site: Site, ranks: Ranks, cell: str, rank: str) -> None:
    """If ranks may be zero, a cell has a second word to show that one was."""
    site.code.define(_RAISING)
    site.code.line(
        f"raise_global({cell} + !{rank}, {rank} + !{rank});"
        if ranks.may_be_zero
        else f"raise_global({cell}, {rank});"
    )


def _rows_of(ranks: Ranks, cells: Words) -> Rows:
    return Rows(ranks.rows(cells[:, 0])[:, None], np.array(cells.any(axis=1), np.int64))


class WholeLeast(Member):
    def __init__(self, least: ir.Least, layout: Layout) -> None:
        self._least, self.ranks, self.place = least, Ranks(least.types), layout.fixed(2)

    def begin(self, site: Site) -> None:
        self._rows = LeastRows(site.code, self._least.types, 1, self._least.name)

    def emit(self, site: Site, accumulator: ir.Accumulator, key: str | None, values: Sequence[str]) -> None:
        self._rows.insert(values)

    def finish(self, site: Site) -> None:
        code, filled = site.code, self._rows.filled
        rank = code.variable("u64", "rank", self.ranks.of(self._rows.row(0)))
        if site.hardware.dialect.warp > 1:
            with code.block("for (u32 lanes = WARP / 2; lanes; lanes /= 2)"):
                code.line(f"{rank} = max({rank}, shuffle_xor({rank}, lanes));")
            filled = f"ballot({filled}) && lane_index() == 0"
        with code.block(f"if ({filled})"):
            _offer(site, self.ranks, f"{TOTALS} + {self.place}", rank)

    def open(self, host: Host, storage: Storage) -> MemberTally:
        return _WholeTally(self, storage)


class _WholeTally(MemberTally):
    def __init__(self, member: WholeLeast, storage: Storage) -> None:
        self._member, self._storage = member, storage

    def take(self, live: Live | None) -> Rows:
        return _rows_of(self._member.ranks, self._storage.read_fixed(self._member.place, 2)[None])


class _Ranked(Member):
    """Has the highest rank of each key in global memory and, if keys are few, each group's in shared."""

    def __init__(self, least: ir.Least, layout: Layout, is_owned: bool) -> None:
        assert least.keys is not None
        self.least, self.ranks, self.best = least, Ranks(least.types), layout.region(lasts=True)
        self._is_shared = (
            not is_owned and least.keys <= _MOST_SHARED_KEYS and layout.take_shared(WORD * least.keys)
        )
        self._each_key = f"for (u32 key = thread; key < {least.keys}; key += THREADS)"

    def begin(self, site: Site) -> None:
        site.code.define(_RAISING)
        self._global = self.best.pointer(site, self.least.name)
        if self._is_shared:
            self._shared = site.shared("u64", self.least.name, self.least.keys or 0)
            site.code.line(f"{self._each_key} {self._shared}[key] = 0;\nsync_group();")


class KeyedLeast(_Ranked):
    @property
    def words(self) -> int:
        return 1 + self.ranks.may_be_zero

    def emit(self, site: Site, accumulator: ir.Accumulator, key: str | None, values: Sequence[str]) -> None:
        code = site.code
        rank = code.let("u64", "rank", self.ranks.of(values))
        if self._is_shared:
            code.line(f"if ({rank}) raise_shared({self._shared} + {key}, {rank});")
        with code.block("else" if self._is_shared else ""):
            _offer(site, self.ranks, f"{self._global} + (i64){key} * {self.words}", rank)

    def finish(self, site: Site) -> None:
        if self._is_shared:
            site.code.line("sync_group();")
            site.code.line(
                f"{self._each_key} raise_global({self._global} + key * {self.words}, {self._shared}[key]);"
            )

    def open(self, host: Host, storage: Storage) -> MemberTally:
        return _KeyedTally(self, storage)


class _KeyedTally(MemberTally):
    def __init__(self, member: KeyedLeast, storage: Storage) -> None:
        self._member, self._storage, self.key_bytes = member, storage, WORD * member.words

    def renew(self, keys: int) -> None:
        self._storage.renew(self._member.best, keys * self._member.words)

    def take(self, live: Live | None) -> Rows:
        cells = self._storage.read(self._member.best).reshape(-1, self._member.words)
        return _rows_of(self._member.ranks, live.of(cells) if live else cells)


class KeyedLongLeast(_Ranked):
    """Only a row whose rank is its key's highest so far goes on to the key's cell."""

    def __init__(self, least: ir.Least, layout: Layout, is_owned: bool) -> None:
        super().__init__(least, layout, is_owned)
        self.table = CellTable(least.types, None if is_owned else least.keys, layout, self._lesser)

    def _lesser(self, site: Site, left: Sequence[str], right: Sequence[str]) -> list[str]:
        code = site.code
        is_left = code.let("bool", "is_left", is_less(left, right))
        words = zip(self.least.types, left, right, strict=True)
        return [code.let(str(type), "lesser", f"{is_left} ? {a} : {b}") for type, a, b in words]

    def begin(self, site: Site) -> None:
        super().begin(site)
        self.table.begin(site, self.least.name)

    def emit(self, site: Site, accumulator: ir.Accumulator, key: str | None, values: Sequence[str]) -> None:
        assert key is not None
        raising = f"raise_shared({self._shared}" if self._is_shared else f"raise_global({self._global}"
        with site.code.block(f"if ({raising} + {key}, {self.ranks.of(values)}))"):
            self.table.add(site, key, values)

    def finish(self, site: Site) -> None:
        self.table.finish(site)

    def open(self, host: Host, storage: Storage) -> MemberTally:
        return _LongTally(self, host, storage)


class _LongTally(CellTableTally):
    def __init__(self, member: KeyedLongLeast, host: Host, storage: Storage) -> None:
        super().__init__(member.table, host, storage)
        self._member = member
        self.key_bytes += WORD

    def renew(self, keys: int) -> None:
        super().renew(keys)
        self._storage.renew(self._member.best, keys)

    def take(self, live: Live | None) -> Rows:
        present, columns = self.read(live)
        rows, filled = np.stack(columns, axis=-1).astype(np.int64)[:, :, None], present.astype(np.int64)
        return merge_rows(self._member.least, list(map(Rows, rows, filled)), filled.shape[1])
