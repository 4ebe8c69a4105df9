"""The least rows. A chain of tables sorts by insertion: each keeps the lesser row and passes on the other."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal, Value

from fanfold.devices.fpga.accumulators.table import READ_CYCLES, Sweep, Table, split
from fanfold.devices.fpga.accumulators.unit import Contents, Design, Record, Unit
from fanfold.partials.formats import Combine, Rows

# A longer carry chain than this would set the clock.
_CHAIN_BITS = 48


@dataclass(frozen=True)
class LeastRows(Design):
    keep: int

    @property
    def cell_bits(self) -> int:
        return self.row_bits

    @property
    def table_count(self) -> int:
        return self.keep

    def accumulate(self, m: Module, unit: Unit, sweep: Sweep) -> Contents:
        tables = []
        valid, key, row = unit.row.valid, unit.row.key, Cat(*unit.row.values)
        for _ in range(self.keep):
            tables.append(table := Table(m, sweep, self.depth, self.cell_bits, valid, key, row))
            wins = Signal(name="wins")
            m.d.comb += wins.eq(
                ~table.filled | _is_less(self._sortable(table.item), self._sortable(table.cell))
            )
            table.write(table.item, when=wins)
            valid, key, row = table.busy & table.filled, table.address, Mux(wins, table.cell, table.item)
        m.d.comb += unit.found.eq(tables[0].filled & ~sweep.active)
        return Contents(tables, unit.row.valid, self.keep * READ_CYCLES)

    def _sortable(self, row: Value) -> Value:
        """One unsigned number."""
        shapes = [column.shape for column in self.columns]
        words = zip(split(row, [shape.width for shape in shapes]), shapes, strict=True)
        return Cat(*[word ^ 1 << shape.width - 1 if shape.signed else word for word, shape in words][::-1])

    def part(self, records: list[Record], start: int, combine: Combine) -> Rows:
        found = defaultdict(list)
        for _, key, cell in records:
            found[key].append(self.numbers(cell))
        depth = min(max(map(len, found.values()), default=1), self.keep)
        rows, filled = (
            np.zeros((self.keys, depth, len(self.columns)), np.int64),
            np.zeros(self.keys, np.int64),
        )
        for key, candidates in found.items():
            kept = sorted(candidates)[:depth]
            rows[key, : len(kept)], filled[key] = kept, len(kept)
        return Rows(rows, filled)


def _is_less(a: Value, b: Value) -> Value:
    if len(a) <= _CHAIN_BITS:
        return a < b
    half = len(a) // 2
    return Mux(a[half:] == b[half:], _is_less(a[:half], b[:half]), _is_less(a[half:], b[half:]))
