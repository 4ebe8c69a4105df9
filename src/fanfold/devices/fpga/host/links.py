"""The two places where a design runs."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Protocol

from fanfold.devices.fpga.design import Design, design_for
from fanfold.devices.fpga.host.driver import Driver
from fanfold.devices.fpga.host.serial_bus import SerialBus
from fanfold.devices.fpga.simulation.bench import SimulatedBus, axi_model
from fanfold.devices.protocol import Plan

# Past this many records, an optimised model pays for the time that it takes to compile.
_SHORT_JOB, _SHORT_JOB_WITH_LOOPS = 200_000, 2_000
# A few records may have long loops. They get the optimised model after about half the time that it takes.
_PATIENCE_SECONDS, _PATIENCE_A_CHARACTER = 0.5, 1e-5


class Link(Protocol):
    design: Design
    cores: int
    grain: int
    simulated: bool

    def connect(self, *, impatient: bool = False) -> Driver:
        """If `impatient`, its runs may raise Outgrown."""


class SimulationLink:
    simulated = True

    def __init__(self, plan: Plan, cores: int, stalls: float, seed: int) -> None:
        self.design, self.cores = design_for(plan), cores
        self._stalls, self._seed = stalls, seed
        # Long enough that little of the time goes in filling and draining the pipeline.
        self.grain = (
            1
            << ((2 if self.design.blueprint.loops else 32) * cores * self.design.blueprint.depth).bit_length()
        )
        short = _SHORT_JOB_WITH_LOOPS if self.design.blueprint.loops else _SHORT_JOB
        self._optimize = plan.positions is None or plan.positions > short
        self._model = axi_model(self.design, cores, self._optimize)
        self._slow_bus: SimulatedBus | None = None

    def connect(self, *, impatient: bool = False) -> Driver:
        if self._slow_bus is not None and self._slow_bus.patience <= 0:
            self._model, self._optimize = axi_model(self.design, self.cores, optimize=True), True
        bus = SimulatedBus(self._model, self.design, self.cores, self._stalls, self._seed)
        self._slow_bus = bus if impatient and not self._optimize else None
        if self._slow_bus is not None:
            size = len(self.design.lane_verilog) * self.cores
            bus.patience = _PATIENCE_SECONDS + _PATIENCE_A_CHARACTER * size
        return Driver(self.design, bus, threading.Lock())


class _Port:
    """Open for as long as any job uses it. Jobs take turns."""

    def __init__(self, port: str, timeout: float) -> None:
        self.bus, self.lock = SerialBus(port, timeout), threading.Lock()


_PORTS: weakref.WeakValueDictionary[str, _Port] = weakref.WeakValueDictionary()
_OPENING = threading.Lock()


class BoardLink:
    simulated = False

    def __init__(self, plan: Plan, port: str, timeout: float) -> None:
        self.design = design_for(plan)
        # A span costs some milliseconds on the serial line, whatever its length.
        on_the_line = self.design.record_bytes or self.design.sends_while_running
        self.grain = 1 << (14 if on_the_line else 18 if self.design.blueprint.loops else 28)
        with _OPENING:
            path = os.path.realpath(port)
            self._port = _PORTS[path] = _PORTS.get(path) or _Port(port, timeout)
        self.cores = self.connect().cores

    def connect(self, *, impatient: bool = False) -> Driver:
        return Driver(self.design, self._port.bus, self._port.lock)
