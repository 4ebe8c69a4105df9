"""What is known of the contents of locals at one point of a block, so that loads can be spared."""

from __future__ import annotations

from collections.abc import Iterable

from fanfold.compiler import ir

_Cells = dict[ir.Value, ir.Value]  # by index
_MAX_CELLS = 64  # kept across a store, which has to look at each


class Memory:
    def __init__(self) -> None:
        self.cells: dict[ir.Local, _Cells] = {}
        # Each local's cells before its last store, which is all that it takes to see a swap.
        self.earlier: dict[ir.Local, _Cells] = {}

    def copy(self) -> Memory:
        copy = Memory()
        copy.cells = {local: dict(cells) for local, cells in self.cells.items()}
        return copy

    def forget(self, locals: Iterable[ir.Local]) -> None:
        for local in locals:
            self.cells.pop(local, None)
            self.earlier.pop(local, None)

    def get(self, local: ir.Local, index: ir.Value) -> ir.Value | None:
        return self.cells[local].get(index) if local in self.cells else None

    def loaded(self, local: ir.Local, index: ir.Value, value: ir.Value) -> None:
        self.cells.setdefault(local, {})[index] = value

    def stored(self, local: ir.Local, index: ir.Value, value: ir.Value) -> None:
        cells, earlier = self.cells.get(local, {}), self.earlier.get(local, {})

        def survives(other: ir.Value, held: ir.Value) -> bool:
            if isinstance(index, ir.Constant) and isinstance(other, ir.Constant):
                return index.number != other.number
            # After a swap both cells are known: if they are one cell, the two values are equal.
            return earlier.get(other) is value and earlier.get(index) is held

        self.earlier[local] = cells
        recent = list(cells.items())[-_MAX_CELLS:]
        self.cells[local] = {other: held for other, held in recent if survives(other, held)}
        self.cells[local][index] = value
