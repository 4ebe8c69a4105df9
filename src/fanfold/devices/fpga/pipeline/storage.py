"""Loads and stores that go to RAM. Each takes a port, and a pass that finds none free must go round."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from fanfold.compiler import ir
from fanfold.devices.fpga.pipeline.netlist import ZERO, Cell, Kind, Word, resized
from fanfold.devices.fpga.pipeline.ring import Path
from fanfold.devices.fpga.pipeline.sharing import Units
from fanfold.devices.fpga.pipeline.views import View, power_of_two

_PORTS_OF_A_RAM = 2
# Each port of a view has its own copy of it. They may take this much together.
_COPIES_BITS = 1 << 20


@dataclass(frozen=True)
class Rom:
    view: View
    depth: int

    @property
    def bits(self) -> int:
        return self.depth * self.view.bits


@dataclass(frozen=True)
class Ram:
    """A local array, with a copy for each record in flight."""

    local: ir.Local
    width: int

    @property
    def depth(self) -> int:
        return power_of_two(self.local.size)

    @property
    def bits(self) -> int:
        return self.depth * self.width


class Storage:
    def __init__(self, units: Units, depth_of: Callable[[View], int], may_go_round: bool) -> None:
        self.units = units
        self.depth_of = depth_of
        self.may_go_round = may_go_round
        self.roms: dict[View, Rom] = {}
        self.ports: defaultdict[Rom | Ram, list[Cell]] = defaultdict(list)

    def rom(self, view: View) -> Rom:
        if view not in self.roms:
            self.roms[view] = Rom(view, self.depth_of(view))
        return self.roms[view]

    def read(self, path: Path, view: View, index: Word) -> Cell | None:
        rom = self.rom(view)
        ports, inputs = self.ports[rom], (_address(index, rom.depth),)
        if free := self.units.free(ports, path.used, path.active, inputs):
            self.units.share(free[0], path.active, inputs)
            return free[0]
        if ports and self.may_go_round and (len(ports) + 1) * rom.bits > _COPIES_BITS:
            return None
        ports.append(self.units.new(Kind.READ, inputs, view.bits, rom, 1))
        return ports[-1]

    def access(self, path: Path, ram: Ram, index: Word, data: Word | None) -> Cell | None:
        """A load if there is no data. A RAM's ports are in successive stages, and are used in order."""
        ports = self.ports[ram]
        inputs = _address(index, ram.depth), data and data[: ram.width], (path.active if data else ZERO,)
        later = ports[max((place + 1 for place, port in enumerate(ports) if port in path.used), default=0) :]
        if free := self.units.free(later, path.used, path.active, filter(None, inputs)):
            self.units.share(free[0], path.active, inputs)
            return free[0]
        if len(ports) == _PORTS_OF_A_RAM:
            return None
        ports.append(self.units.new(Kind.PORT, inputs, ram.width, ram, 1))
        if len(ports) > 1:
            self.units.order(*ports[-2:])
        return ports[-1]


def _address(index: Word, depth: int) -> Word:
    return resized(index, (depth - 1).bit_length())
