"""The user's own reducers, at a row a cycle through one pipelined copy of their function.

A row waits in a table until a partner comes, and the pair goes through the function. Rows from the core meet
in one table, and results in another. N rows make fewer than N pairs, so the function keeps up. What is still
waiting at the end goes to the host, which combines the rest.
"""

from __future__ import annotations

import abc
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.fifo import SyncFIFOBuffered

from fanfold.compiler import ir
from fanfold.devices.fpga.accumulators.table import READ_CYCLES, Sweep, Table, register, split
from fanfold.devices.fpga.accumulators.unit import POSITION_BITS, Contents, Design, Record, Unit
from fanfold.errors import DeviceError
from fanfold.partials import tree
from fanfold.partials.formats import Cells, Columns, Combine, Nodes
from fanfold.partials.merging import merge_cells, row_combiner

# Pairs that may queue for the function before the core is held back.
_BACKLOG = 40
_LEVELS = POSITION_BITS + 1
_LEVEL_BITS = _LEVELS.bit_length()
_ROWS, _RESULTS, _FAILED_LEFT, _FAILED_RIGHT, _EVICTED = range(5)


class _Pair(NamedTuple):
    valid: Value
    left: Value
    right: Value
    place: Value  # says where the result belongs


class _Result(NamedTuple):
    valid: Value
    failed: Value
    row: Value
    pair: _Pair


@dataclass(frozen=True)
class _Fold(Design):
    slack: int
    latency: int  # of the function
    fold: ir.Fold = field(repr=False)

    @abc.abstractmethod
    def _table_of_rows(self, m: Module, unit: Unit, sweep: Sweep) -> tuple[Table, _Pair]: ...

    @abc.abstractmethod
    def _table_of_results(
        self, m: Module, sweep: Sweep, result: _Result, early: Any
    ) -> tuple[Table, _Pair]: ...

    def _evictions(self) -> Any:
        return None

    def _counts(self, result: _Result) -> Value:
        """Whether the function's result is wanted, and so whether its failure is."""
        return result.valid

    def accumulate(self, m: Module, unit: Unit, sweep: Sweep) -> Contents:
        rows, fresh = self._table_of_rows(m, unit, sweep)
        widths = [len(value) for value in fresh[1:]]
        depth = _BACKLOG + self.slack + READ_CYCLES + 4
        m.submodules.pairs = queue = SyncFIFOBuffered(width=sum(widths), depth=depth)
        m.d.comb += queue.w_en.eq(fresh.valid), queue.w_data.eq(Cat(*fresh[1:]))
        m.d.sync += unit.room.eq(queue.level < _BACKLOG)

        entering, pair = Signal(name="entering"), Signal(sum(widths), name="pair", reset_less=True)
        result = self._combined(m, unit, _Pair(entering, *split(pair, widths)))
        may_enter = Signal(name="may_enter", init=1)
        if early := self._evictions():
            m.submodules.evictions = early
            m.d.sync += may_enter.eq(early.level < 4)
        results, again = self._table_of_results(m, sweep, result, early)
        # Results go first, as nothing can hold them back.
        returns = register(m, again.valid, "returns", reset=True)
        m.d.comb += queue.r_en.eq(may_enter & ~returns)
        m.d.sync += entering.eq(returns | queue.r_rdy & may_enter)
        m.d.sync += pair.eq(Mux(returns, register(m, Cat(*again[1:]), "returning"), queue.r_data))

        # The first pair that fails is kept for the host, where it fails again with the user's exception.
        tables, fails = [rows, results], result.failed & self._counts(result)
        for side in result.pair.left, result.pair.right:
            tables.append(table := Table(m, sweep, 1, self.row_bits or 1, fails, Const(0), side))
            table.write(table.item, when=~table.filled)
        active = unit.row.valid | queue.level.any() | entering | (early.level.any() if early else 0)
        return Contents(tables, active, self.latency + READ_CYCLES + 4, early)

    def _combined(self, m: Module, unit: Unit, pair: _Pair) -> _Result:
        assert unit.combiner is not None, "a Fold is built with its function"
        tag = Cat(*pair[1:])
        m.submodules.function = function = unit.combiner(len(tag))
        m.d.comb += function.valid.eq(pair.valid), function.tag.eq(tag)
        widths = [column.shape.width for column in self.columns]
        for ports, side in (function.left, pair.left), (function.right, pair.right):
            m.d.comb += [port.eq(value) for port, value in zip(ports, split(side, widths), strict=True)]
        row = Signal(self.row_bits or 1, name="combined")
        m.d.comb += [
            ours.eq(theirs) for ours, theirs in zip(split(row, widths), function.values, strict=True)
        ]
        echo = _Pair(function.done, *split(function.done_tag, [len(value) for value in pair[1:]]))
        can_fail = any(isinstance(statement, ir.Check) for statement in ir.walk(self.fold.body))
        return _Result(function.done, function.failed if can_fail else Const(0), row, echo)

    def _row_of(self, unit: Unit) -> Value:
        return Cat(*unit.row.values) if self.columns else Const(0)

    def _columns(self, cells: list[int]) -> Columns:
        rows = [self.numbers(cell) for cell in cells]
        return tuple(
            np.array([row[place] % (1 << type.bits) for row in rows], f"u{type.bits // 8}").view(type.dtype)
            for place, type in enumerate(column.type for column in self.columns)
        )

    def _raise_failure(self, records: list[Record], combine: Combine) -> None:
        sides = [
            [cell for table, _, cell in records if table == side] for side in (_FAILED_LEFT, _FAILED_RIGHT)
        ]
        if sides[0]:
            combine(self.fold, *map(self._columns, sides))
            raise DeviceError("a reducer failed on the FPGA, and did not when the host repeated it")


@dataclass(frozen=True)
class KeyedFold(_Fold):
    """Any two rows of a key are partners."""

    @property
    def cell_bits(self) -> int:
        return self.row_bits or 1

    @property
    def table_count(self) -> int:
        return _EVICTED

    @property
    def ram_bits(self) -> int:
        return 2 * self.keys * (self.cell_bits + 1)

    def _pairing(self, m: Module, sweep: Sweep, valid: Value, key: Value, row: Value) -> tuple[Table, _Pair]:
        table = Table(m, sweep, self.keys, self.cell_bits, valid, key, row)
        table.write(table.item, filled=~table.filled)
        return table, _Pair(table.busy & table.filled, table.cell, table.item, table.address)

    def _table_of_rows(self, m: Module, unit: Unit, sweep: Sweep) -> tuple[Table, _Pair]:
        return self._pairing(m, sweep, unit.row.valid, unit.row.key, self._row_of(unit))

    def _table_of_results(self, m: Module, sweep: Sweep, result: _Result, early: Any) -> tuple[Table, _Pair]:
        return self._pairing(m, sweep, result.valid & ~result.failed, result.pair.place, result.row)

    def part(self, records: list[Record], start: int, combine: Combine) -> Cells:
        self._raise_failure(records, combine)
        # Each layer has at most one row of a key.
        layers: list[dict[int, int]] = []
        counts = [0] * self.keys
        for _, key, cell in records:
            if counts[key] == len(layers):
                layers.append({})
            layers[counts[key]][key] = cell
            counts[key] += 1
        parts = [
            Cells(np.array(counts) > place, self._columns([layer.get(key, 0) for key in range(self.keys)]))
            for place, layer in enumerate(layers)
        ]
        return merge_cells(self.fold, parts, self.keys, combine)


@dataclass(frozen=True)
class TreeFold(_Fold):
    """Partners are siblings in the fixed tree, so every record gives a row, `present` or not.

    A node waits at its level. If the next to come there is not its sibling, it is evicted to the host. So any
    order of positions gives the right nodes, and a run of them gives few. A cell is Cat(row, present, index).
    """

    @property
    def cell_bits(self) -> int:
        return (self.row_bits or 1) + 1 + POSITION_BITS

    @property
    def depth(self) -> int:
        return _LEVELS

    @property
    def table_count(self) -> int:
        return _EVICTED + 1

    @property
    def ram_bits(self) -> int:
        return _LEVELS * (self.cell_bits + 1)

    def _evictions(self) -> Any:
        # Each pair that is under way evicts at most one node.
        return SyncFIFOBuffered(width=self.cell_bits + _LEVEL_BITS, depth=self.latency + READ_CYCLES + 12)

    def _meeting(self, table: Table, level: Value, *, lone_too: bool) -> tuple[Value, _Pair]:
        """A place is Cat(whether each is present, whether the left has no sibling, its index, its level)."""
        widths = [self.row_bits or 1, 1, POSITION_BITS]
        (left, has_left, index), (right, has_right, coming) = (
            split(x, widths) for x in (table.cell, table.item)
        )
        meets = table.filled & (Cat(1, index[1:]) == coming) & ~index[0]
        place = Cat(has_left, has_right & meets, ~meets, index, level)
        return meets, _Pair(table.busy & (table.filled if lone_too else meets), left, right, place)

    def _table_of_rows(self, m: Module, unit: Unit, sweep: Sweep) -> tuple[Table, _Pair]:
        row = unit.row
        node = Cat(self._row_of(unit), row.present, row.position)
        table = Table(m, sweep, 1, self.cell_bits, row.valid, Const(0), node)
        # A lone row goes the way of the pairs, so that there is one place to evict from.
        meets, pair = self._meeting(table, Const(0, _LEVEL_BITS), lone_too=True)
        table.write(table.item, filled=~meets)
        return table, pair

    def _counts(self, result: _Result) -> Value:
        return result.valid & result.pair.place[:2].all()

    def _table_of_results(self, m: Module, sweep: Sweep, result: _Result, early: Any) -> tuple[Table, _Pair]:
        pair = result.pair
        has_left, has_right, is_lone, index, level = split(pair.place, [1, 1, 1, POSITION_BITS, _LEVEL_BITS])
        row = Mux(has_right, Mux(has_left, result.row, pair.right), pair.left)
        node = Cat(row, has_left | has_right, Mux(is_lone, index, index >> 1), is_lone)
        valid, level = result.valid & ~(result.failed & self._counts(result)), Mux(is_lone, 0, level + 1)
        table = Table(m, sweep, _LEVELS, self.cell_bits, valid, level, node)
        is_lone = table.item[-1]
        # Nothing waits at level 0 here, so a lone row meets nothing.
        meets, again = self._meeting(table, table.address, lone_too=False)
        table.write(table.item[:-1], filled=~meets & ~is_lone)
        evicted = Cat(Mux(is_lone, table.item[:-1], table.cell), table.address)
        m.d.comb += early.w_en.eq(
            register(m, table.busy & (is_lone | table.filled & ~meets), "evicts", reset=True)
        )
        m.d.comb += early.w_data.eq(register(m, evicted, "evicted"))
        return table, again

    def part(self, records: list[Record], start: int, combine: Combine) -> Nodes:
        self._raise_failure(records, combine)
        base, nodes = start >> POSITION_BITS << POSITION_BITS, []
        columns = [column.tolist() for column in self._columns([record.cell for record in records])]
        for place, (_, level, cell) in enumerate(records):
            index, present = divmod(cell >> (self.row_bits or 1), 2)
            row = tuple(column[place] for column in columns) if present else None
            nodes.append(((level, (base >> level) + index), row))
        return Nodes(tree.coalesce(nodes, row_combiner(self.fold, combine)))
