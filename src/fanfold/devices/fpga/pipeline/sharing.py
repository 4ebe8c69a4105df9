"""Lets statements that no pass runs together take turns on one unit: an operator, or a port of a RAM."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from typing import Any

from fanfold.devices.fpga.pipeline.logic import Logic
from fanfold.devices.fpga.pipeline.netlist import ONE, Cell, Kind, Net, Word


class Units:
    def __init__(self, logic: Logic) -> None:
        self.logic = logic
        self.needs: list[int] = []  # for each unit, a bit for each unit that feeds it directly
        self.turns: dict[Cell, list[tuple[Net, Sequence[Word | None]]]] = {}

    def new(self, kind: Kind, inputs: Sequence[Word | None], width: int, detail: Any, latency: int) -> Cell:
        unit = self.logic.cell(kind, tuple(filter(None, inputs)), width, detail)
        self.turns[unit] = [(ONE, inputs)]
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

    def share(self, unit: Cell, active: Net, inputs: Sequence[Word | None]) -> None:
        """Gives the unit these inputs when `active`. None is any word."""
        self.turns[unit].append((active, inputs))
        words = (active,), *filter(None, inputs)
        self.needs[unit.upstream.bit_length() - 1] |= self.logic.behind(words)[0]

    def connect(self) -> None:
        """Gives each unit its multiplexers, once all have asked for their turns."""
        logic = self.logic
        for unit, turns in self.turns.items():
            logic.name, logic.location = f"{unit.name or unit.kind.value}_input", unit.location
            places = range(len(turns[0][1]))
            choices = ([(net, word) for net, inputs in turns if (word := inputs[place])] for place in places)
            unit.inputs = tuple(logic.choose(each) if each else () for each in choices)

    def _closure(self, pending: int) -> int:
        found = 0
        while pending:
            place = pending.bit_length() - 1
            found |= 1 << place
            pending = (pending | self.needs[place]) & ~found
        return found
