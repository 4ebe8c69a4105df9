"""The FPGA device: a simulation of the generated hardware, or a board that holds it."""

from __future__ import annotations

import importlib.util
import math
import numbers
import os

from fanfold.checks import positive_integer
from fanfold.devices.protocol import Plan, Program
from fanfold.errors import ArgumentError, DeviceError, InputError, MissingExtraError
from fanfold.extras import missing
from fanfold.structs import dataclass

MOST_CORES = 256


def require(purpose: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            package = {"serial": "pyserial"}.get(module, module.replace("_", "-"))
            raise missing("fpga", f"{purpose} needs {package}")


@dataclass(frozen=True)
class Simulation:
    cores: int = 1
    stalls: float = 0.0
    seed: int = 0
    name = "fpga"

    def check(self) -> None:
        require("an FPGA", "amaranth")
        from fanfold.devices.fpga.simulation.verilator import find_tools

        find_tools()

    def load(self, plan: Plan) -> Program:
        self.check()
        from fanfold.devices.fpga.host.links import SimulationLink
        from fanfold.devices.fpga.host.program import FpgaProgram

        return FpgaProgram(plan, SimulationLink(plan, self.cores, self.stalls, self.seed))


@dataclass(frozen=True)
class Board:
    port: str
    timeout: float

    @property
    def name(self) -> str:
        return f"fpga:{self.port}"

    def check(self) -> None:
        require("an FPGA", "amaranth", "serial")

    def load(self, plan: Plan) -> Program:
        self.check()
        from fanfold.devices.fpga.host.links import BoardLink
        from fanfold.devices.fpga.host.program import FpgaProgram

        return FpgaProgram(plan, BoardLink(plan, self.port, self.timeout))


def fpga(
    port: str | os.PathLike[str] | None = None,
    *,
    cores: int | None = None,
    stalls: float = 0.0,
    seed: int = 0,
    timeout: float = 2.0,
) -> Simulation | Board:
    """Generated hardware: simulated cycle by cycle, or on the board at a serial `port`.

    Args:
        port: Such as "/dev/ttyUSB0". The board must hold the job's bitstream, from `fanfold fpga build`.
        cores: How many copies of the pipeline to simulate. By default, one.
        stalls: The fraction of cycles on which each simulated stream pauses, at random.
        seed: For those pauses.
        timeout: How many seconds a board has to answer each command.
    """
    for name, number in (("stalls", stalls), ("timeout", timeout)):
        if not isinstance(number, numbers.Real):
            raise ArgumentError(f"{name}= takes a number, not {number!r}.")
    if not isinstance(seed, numbers.Integral):
        raise ArgumentError(f"seed= takes an integer, not {seed!r}.")
    if not 0 <= stalls < 1:
        raise InputError(f"stalls= is a fraction of the cycles, at least 0 and below 1, not {stalls!r}.")
    if not 0 < timeout < math.inf:
        raise InputError(f"timeout= is a positive number of seconds, not {timeout!r}.")
    if port is None:
        count = 1 if cores is None else positive_integer(cores, "cores=", MOST_CORES)
        return Simulation(count, float(stalls), int(seed) % 2**64)
    if not isinstance(port, str | os.PathLike) or not os.fspath(port):
        raise ArgumentError(f'ff.fpga takes a serial port, such as "/dev/ttyUSB0", or cores=, not {port!r}.')
    if cores is not None or stalls:
        raise ArgumentError(
            "cores= and stalls= are for a simulation. A board has the cores of its bitstream."
        )
    return Board(os.fspath(port), float(timeout))


def describe_fpga() -> tuple[bool, str]:
    """Whether hardware can be simulated here, and with what or why not."""
    try:
        Simulation().check()
    except (DeviceError, MissingExtraError) as error:
        return False, str(error)
    from fanfold.devices.fpga.simulation.verilator import find_tools

    return True, f"generated hardware, simulated in Verilator {find_tools().version}"
