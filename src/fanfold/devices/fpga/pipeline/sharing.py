"""Lets statements that no pass runs together take turns on one unit: an operator, or a port of a RAM."""

from __future__ import annotations

from collections.abc import Iterable, Set
from typing import Any

from fanfold.devices.fpga.pipeline.logic import Logic
from fanfold.devices.fpga.pipeline.netlist import Cell, Kind, Net, Word


class Units:
    def __init__(self, logic: Logic) -> None:
        self.logic = logic
        self.needs: list[int] = []  # for each unit, a bit for each unit that feeds it directly

    def new(self, kind: Kind, inputs: tuple[Word, ...], width: int, detail: Any, latency: int) -> Cell:
        unit = self.logic.cell(kind, inputs, width, detail)
        self.needs.append(unit.upstream)
        unit.upstream = 1 << len(self.needs) - 1
        unit.level += latency
        return unit

    def order(self, first: Cell, second: Cell) -> None:
        second.follows = first
        self.needs[second.upstream.bit_length() - 1] |= first.upstream

    def free(
        self, units: Iterable[Cell], used: Set[object], active: Net, inputs: Iterable[Word]
    ) -> list[Cell]:
        """Those that this pass has not used, and that can take these inputs without feeding themselves."""
        unused = [unit for unit in units if unit not in used]
        behind = self._closure(self.logic.behind(((active,), *inputs))[0]) if unused else 0
        return [unit for unit in unused if not behind & unit.upstream]

    def share(self, unit: Cell, active: Net, inputs: Iterable[Word | None]) -> None:
        """Gives the unit these inputs when `active`. None leaves one as it is."""
        pairs = zip(inputs, unit.inputs, strict=True)
        unit.inputs = tuple(old if new is None else self.logic.mux(active, new, old) for new, old in pairs)
        self.needs[unit.upstream.bit_length() - 1] |= self.logic.behind(unit.inputs)[0]

    def _closure(self, pending: int) -> int:
        found = 0
        while pending:
            place = pending.bit_length() - 1
            found |= 1 << place
            pending = (pending | self.needs[place]) & ~found
        return found
