"""An unkeyed fold, in the fixed tree over positions: registers, shuffles, shared memory, then global memory.

Above a tile, the two children of a node meet in global memory. The first to arrive leaves its row and goes
back to work; the second combines them and carries the result up. A node that lies within the launch, and
whose parent does not, is one of the launch's results.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from fanfold.compiler import ir
from fanfold.compiler.types import Number
from fanfold.devices.gpu.accumulators.members import Host, Live, Member, MemberTally
from fanfold.devices.gpu.accumulators.primitives import column_of, from_word, to_word
from fanfold.devices.gpu.accumulators.storage import SCRATCH, WORD, Layout, Storage, Words
from fanfold.devices.gpu.codegen.sinks import MAX_LAUNCH, Hardware, Shape, Site
from fanfold.devices.gpu.tallies import Launch
from fanfold.partials.formats import Nodes
from fanfold.partials.tree import Node, nodes_covering

_REGISTER_BITS = 32 * 32
_MOST_RECORDS = 8
_RESULTS = 2 * MAX_LAUNCH.bit_length()  # a left child and a right child at each level

_INSIDE = """
#define is_inside(first, size) ((first) >= start && (first) + (size) <= stop)
#define result_place(first, size) (2 * (63 - clz_u64(size)) + (((first) & (size)) != 0))
"""


class _Row(NamedTuple):
    is_full: str
    values: Sequence[str]


class TreeFold(Member):
    """In memory a row is a word that says whether there is one, then a word for each column."""

    is_tiled = True

    def __init__(self, fold: ir.Fold, layout: Layout, hardware: Hardware) -> None:
        self._fold, self.types = fold, [value.type for value in fold.left]
        self.words = 1 + len(self.types)
        fitting = _REGISTER_BITS // sum((max(type.bits, 32) for type in self.types), 1)
        self.records = min(1 << max(fitting, 1).bit_length() - 1, _MOST_RECORDS)
        self._warp, self._warps = hardware.dialect.warp, hardware.threads // hardware.dialect.warp
        self._is_shared = self._warps > 1 and layout.take_shared(WORD * self.words * self._warps)
        self.results = layout.status(_RESULTS * self.words)
        self.arrivals, self.waiting = layout.region(lasts=False), layout.region(lasts=False)

    def leaf_size(self, shape: Shape) -> int:
        """Of the lowest nodes that meet in global memory."""
        return shape.tile if shape.team or self._is_shared else shape.records * self._warp

    def begin(self, site: Site) -> None:
        site.code.define(_INSIDE)
        if self._is_shared and not site.shape.team:
            self._shared = site.shared("u64", self._fold.name, self.words * self._warps)

    def begin_tile(self, site: Site) -> None:
        code, records = site.code, 1 if site.shape.team else site.shape.records
        self._records, self._arrays = records, [code.name("is_full"), *(code.name("row") for _ in self.types)]
        for array, type in zip(self._arrays, ("bool", *self.types), strict=True):
            code.line(f"{type} {array}[{records}] = {{0}};")

    def _row(self, index: str) -> _Row:
        is_full, *values = (f"{array}[{index}]" for array in self._arrays)
        return _Row(is_full, values)

    def emit(self, site: Site, accumulator: ir.Accumulator, key: str | None, values: Sequence[str]) -> None:
        row = self._row(f"slot % {self._records}")
        site.code.assign([row.is_full, *row.values], ["true", *values])

    def end_tile(self, site: Site) -> None:
        code, shape, own = site.code, site.shape, self._row("0")
        with code.block():
            code.line("const bool is_ragged = !is_inside(tile, TILE);")
            first = code.let("i64", "first", f"tile + thread * {self._records}")
            if not shape.team:
                self._join_records(site, first)
                self._join_lanes(site, first)
                if self._is_shared:
                    self._join_warps(site, first)
            threads = "THREADS" if shape.team else self.leaf_size(shape) // shape.records
            with code.block(f"if (thread % {threads} == 0)"):
                self._climb(site, own, first)

    def _join_records(self, site: Site, first: str) -> None:
        code = site.code
        if self._records > 1:
            level, pair = code.name("level"), code.name("pair")
            with (
                code.unrolled(level, self._records.bit_length() - 1),
                code.unrolled(pair, self._records // 2),
            ):
                size = code.let("u32", "size", f"1 << {level}")
                left = code.let("u32", "left", f"2 * {pair} * {size}")
                with code.block(f"if ({left} < {self._records})"):
                    self._join(
                        site, self._row(left), self._row(f"{left} + {size}"), f"{first} + {left}", size
                    )

    def _join_lanes(self, site: Site, first: str) -> None:
        code, own = site.code, self._row("0")
        if self._warp > 1:
            code.line("#pragma unroll 1")
            with code.block("for (u32 lanes = 1; lanes < WARP; lanes *= 2)"):
                other = self._named(
                    site, [f"shuffle_down(+{each}, lanes)" for each in (own.is_full, *own.values)]
                )
                with code.block("if (!(thread & (2 * lanes - 1)))"):
                    self._join(site, own, other, first, f"lanes * {self._records}")

    def _join_warps(self, site: Site, first: str) -> None:
        code, own = site.code, self._row("0")

        def places(thread: str) -> list[str]:
            return [f"{self._shared}[{word * self._warps} + {thread} / WARP]" for word in range(self.words)]

        code.line("#pragma unroll 1")
        with code.block("for (u32 threads = WARP; threads < THREADS; threads *= 2)"):
            with code.block("if ((thread & (2 * threads - 1)) == threads)"):
                code.assign(places("thread"), self._words(own))
            code.line("sync_group();")
            with code.block("if (!(thread & (2 * threads - 1)))"):
                other = self._from_words(site, places("(thread + threads)"))
                self._join(site, own, other, first, f"threads * {self._records}")
        code.line("sync_group();")

    def _join(self, site: Site, left: _Row, right: _Row, first: str, size: str) -> None:
        """Makes the left row that of the parent of two nodes of this size."""
        code = site.code
        first, size = code.let("i64", "first", first), code.let("i64", "size", size)
        with code.block(f"if (RARELY(is_ragged) && !is_inside({first}, 2 * {size}))"):
            self._deliver(site, left, first, size)
            self._deliver(site, right, f"{first} + {size}", size)
        with code.block(f"else if ({right.is_full})"):
            self._combine(site, left, right, f"{first} + 2 * {size} - 1")

    def _combine(self, site: Site, left: _Row, right: _Row, last: str) -> None:
        """The right row is full."""
        code = site.code
        with code.block(f"if ({left.is_full})"):
            code.assign(left.values, site.combine(self._fold, left.values, right.values, last))
        with code.block("else"):
            code.assign([left.is_full, *left.values], ["true", *right.values])

    def _deliver(self, site: Site, row: _Row, first: str, size: str) -> None:
        code = site.code
        with code.block(f"if (is_inside({first}, {size}))"):
            address = f"{SCRATCH} + {self.results} + result_place({first}, {size}) * {self.words}"
            result = code.let("GLOBAL u64 *", "result", address)
            code.assign([f"{result}[{word}]" for word in range(self.words)], self._words(row))

    def _climb(self, site: Site, own: _Row, origin: str) -> None:
        code, leaf = site.code, self.leaf_size(site.shape)
        arrivals, waiting = self.arrivals.pointer(site, "arrivals"), self.waiting.pointer(site, "waiting")
        first, size = code.name("first"), code.name("size")
        with code.block(f"for (i64 {first} = {origin}, {size} = {leaf};; {first} &= ~{size}, {size} *= 2)"):
            with code.block(f"if (!is_inside({first} & ~{size}, 2 * {size}))"):
                self._deliver(site, own, first, size)
                code.line("break;")
            # No two nodes have their middles in the same place.
            middle = code.let("u64", "middle", f"(u64)(({first} | {size}) - start) / {leaf}")
            is_right = code.let("bool", "is_right", f"({first} & {size}) != 0")
            ours, theirs = (
                f"{waiting} + (2 * {middle} + {side}) * {self.words}" for side in (is_right, f"!{is_right}")
            )
            for word, value in enumerate(self._words(own)):
                code.line(f"poke({ours} + {word}, {value});")
            code.line(f"fence();\nif (!global_exchange_u64({arrivals} + {middle}, 1)) break;\nfence();")
            other = self._from_words(site, [f"peek({theirs} + {word})" for word in range(self.words)])
            pairs = list(zip((own.is_full, *own.values), (other.is_full, *other.values), strict=True))
            right = self._named(site, [f"{is_right} ? {a} : {b}" for a, b in pairs])
            code.assign([a for a, _ in pairs], [f"{is_right} ? {b} : {a}" for a, b in pairs])
            with code.block(f"if ({right.is_full})"):
                self._combine(site, own, right, f"({first} | (2 * {size} - 1))")

    def _words(self, row: _Row) -> list[str]:
        return [row.is_full, *map(to_word, row.values, self.types)]

    def _from_words(self, site: Site, words: Sequence[str]) -> _Row:
        return self._named(site, [f"{words[0]} != 0", *map(from_word, words[1:], self.types)])

    def _named(self, site: Site, values: Sequence[str]) -> _Row:
        typed = zip(("bool", *self.types), values, strict=True)
        is_full, *names = (site.code.let(str(type), "other", value) for type, value in typed)
        return _Row(is_full, names)

    def open(self, host: Host, storage: Storage) -> MemberTally:
        return _Tally(self, host.shape, storage)


class _Tally(MemberTally):
    def __init__(self, member: TreeFold, shape: Shape, storage: Storage) -> None:
        self._member, self._leaf, self._storage = member, member.leaf_size(shape), storage
        self._nodes: dict[Node, tuple[Number, ...] | None] = {}

    def renew(self, keys: int) -> None:
        self._nodes = {}

    def most_positions(self) -> int | None:
        meetings = max(self.limit_bytes // (WORD * (1 + 2 * self._member.words)), 1)
        return self._leaf << meetings.bit_length() - 1

    def plan(self, launch: Launch) -> None:
        member, meetings = self._member, (launch.stop - launch.start) // self._leaf + 1
        self._storage.renew(member.arrivals, meetings)
        self._storage.renew(member.waiting, meetings * 2 * member.words)

    def prepare(self) -> None:
        self._storage.zero(self._member.arrivals)

    def after(self, launch: Launch, status: Words) -> None:
        member = self._member
        results = status[member.results :][: _RESULTS * member.words].reshape(_RESULTS, member.words)
        columns = [column_of(results[:, word], type) for word, type in enumerate(member.types, 1)]
        for level, index in nodes_covering(launch.start, launch.stop):
            place = 2 * level + index % 2
            self._nodes[level, index] = (
                tuple(each.item(place) for each in columns) if results[place, 0] else None
            )

    def take(self, live: Live | None) -> Nodes:
        return Nodes(self._nodes)
