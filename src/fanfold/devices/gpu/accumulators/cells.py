"""Rows of any width combined by key, with no lock: no thread ever waits for another.

A row lies in a node. Each key's cell and each thread own one node, and the only atomic swaps two of those.
A thread swaps its empty node for the cell's, combines what was there with its own row, and swaps the result
back. If that brings a row too, another thread came between, and it goes round again with that row. Every
round that does not end means that some thread has combined two rows, and threads at one key combine in
parallel. Before that, a warp's rows for one key are combined with shuffles.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.gpu.accumulators.members import Host, Live, Member, MemberTally
from fanfold.devices.gpu.accumulators.primitives import column_of, from_word, to_word
from fanfold.devices.gpu.accumulators.storage import WORD, Layout, Storage
from fanfold.devices.gpu.codegen.sinks import Site
from fanfold.partials.formats import Cells
from fanfold.partials.merging import merge_cells

Combiner: TypeAlias = Callable[[Site, Sequence[str], Sequence[str]], list[str]]

# A table of few keys has copies, each for some of the groups.
_MOST_COPIES, _COPIED_CELLS = 64, 1 << 12

_SWAPPING = """
// An owner is a word followed by the node that it starts with. The word holds the node that it has now, as
// its difference from that one, so that zeroed memory is ready to use; its lowest bit says if that is full.
DEVICE u64 node_of(u64 word, u64 owner) { return (word >> 1 ^ owner) + 1; }
DEVICE u64 word_for(u64 node, u64 owner) { return ((node - 1) ^ owner) << 1; }

DEVICE bool swap_nodes(GLOBAL u64 *table, u64 cell, u64 *node, bool is_full) {
    fence();
    const u64 word = global_exchange_u64(table + cell, word_for(*node, cell) | is_full);
    *node = node_of(word, cell);
    fence();
    return word & 1;
}
"""


class CellTable:
    """The threads' entries come first, then the keys'. `keys` is None if the number may change."""

    def __init__(self, types: Sequence[Type], keys: int | None, layout: Layout, combine: Combiner) -> None:
        self.types, self._keys, self._combine = types, keys, combine
        self.words = 1 + len(types)
        self.copies = min(1 << max(_COPIED_CELLS // keys, 1).bit_length() - 1, _MOST_COPIES) if keys else 1
        self.region, self.workers = layout.region(lasts=True), layout.setting()

    def begin(self, site: Site, hint: str) -> None:
        code = site.code
        code.define(_SWAPPING)
        self._table = self.region.pointer(site, hint)
        first = self.workers.load(site, "u64", "first_cell")
        self._first = f"{first} + group_index() % {self.copies} * {self._keys}" if self.copies > 1 else first
        self._own = f"(u64)worker * {self.words}"
        self._node = code.variable("u64", "node", f"node_of({self._table}[{self._own}], {self._own})")

    def add(self, site: Site, key: str, values: Sequence[str]) -> None:
        code, table, node = site.code, self._table, self._node
        row = [code.variable(str(type), "row", value) for type, value in zip(self.types, values, strict=True)]
        leads = self._join_peers(site, key, row) if site.hardware.dialect.warp > 1 else "true"
        cell = code.let("u64", "cell", f"({self._first} + {key}) * {self.words}")
        places = [f"{table} + {node} + {place}" for place in range(len(row))]
        held = [from_word(f"peek({place})", type) for place, type in zip(places, self.types, strict=True)]
        with code.block(f"while ({leads})"):
            with code.block(f"if (swap_nodes({table}, {cell}, &{node}, false))"):
                code.assign(row, self._combine(site, self._named(site, held), row))
            for place, value, type in zip(places, row, self.types, strict=True):
                code.line(f"poke({place}, {to_word(value, type)});")
            code.line(f"if (!swap_nodes({table}, {cell}, &{node}, true)) break;")
            code.assign(row, held)

    def _join_peers(self, site: Site, key: str, row: Sequence[str]) -> str:
        """Gives the lowest lane with this key the others' rows, and says whether this is that lane."""
        code, rest = site.code, site.code.name("rest")
        peers = code.let("u32", "peers", f"lanes_with((u64)({key}))")
        leads = code.let("bool", "leads", f"lane_index() == (u32)lowest_lane({peers})")
        with code.block(f"for (u32 {rest} = {peers} & ({peers} - 1); {rest}; {rest} &= {rest} - 1)"):
            other = self._named(
                site, [f"shuffle_among({peers}, +{each}, lowest_lane({rest}))" for each in row]
            )
            with code.block(f"if ({leads})"):
                code.assign(row, self._combine(site, row, other))
        return leads

    def _named(self, site: Site, values: Sequence[str]) -> list[str]:
        return [
            site.code.let(str(type), "other", each) for type, each in zip(self.types, values, strict=True)
        ]

    def finish(self, site: Site) -> None:
        site.code.line(f"{self._table}[{self._own}] = word_for({self._node}, {self._own});")


class CellTableTally(MemberTally):
    def __init__(self, table: CellTable, host: Host, storage: Storage) -> None:
        self._table, self._host, self._storage = table, host, storage
        self.key_bytes = WORD * table.words
        storage.set(table.workers, host.workers)

    def renew(self, keys: int) -> None:
        self._keys, table = keys, self._table
        self._storage.renew(table.region, (self._host.workers + keys * table.copies) * table.words)

    def read(self, live: Live | None) -> tuple[NDArray[np.bool_], list[NDArray[Any]]]:
        """Which cells are full, and their columns; each by copy and then by key."""
        table, words = self._table, self._storage.read(self._table.region)
        cells = np.arange(self._host.workers * table.words, len(words), table.words)
        cells = (live.of(cells) if live else cells).reshape(table.copies, -1)[: self._host.groups]
        owners = words[cells].view(np.int64)
        nodes = (owners >> 1 ^ cells) + 1
        columns = [column_of(words[nodes + place], type) for place, type in enumerate(table.types)]
        return owners & 1 != 0, columns


class KeyedFold(Member):
    def __init__(self, fold: ir.Fold, layout: Layout, is_owned: bool) -> None:
        self.fold, types = fold, [value.type for value in fold.left]
        self.table = CellTable(types, None if is_owned else fold.keys, layout, self._combine)

    def _combine(self, site: Site, left: Sequence[str], right: Sequence[str]) -> list[str]:
        return site.combine(self.fold, left, right, "position")

    def begin(self, site: Site) -> None:
        self.table.begin(site, self.fold.name)

    def emit(self, site: Site, accumulator: ir.Accumulator, key: str | None, values: Sequence[str]) -> None:
        assert key is not None
        self.table.add(site, key, values)

    def finish(self, site: Site) -> None:
        self.table.finish(site)

    def open(self, host: Host, storage: Storage) -> MemberTally:
        return _FoldTally(self, host, storage)


class _FoldTally(CellTableTally):
    def __init__(self, member: KeyedFold, host: Host, storage: Storage) -> None:
        super().__init__(member.table, host, storage)
        self._fold = member.fold

    def take(self, live: Live | None) -> Cells:
        present, columns = self.read(live)
        used = np.flatnonzero(present.any(axis=1)).tolist()
        copies = [Cells(present[copy], tuple(column[copy] for column in columns)) for copy in used]
        return merge_cells(self._fold, copies, present.shape[1], self._host.combine)
