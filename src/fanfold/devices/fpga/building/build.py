"""A whole build: Verilog, a bitstream and a report."""

from __future__ import annotations

import dataclasses
import shutil
from pathlib import Path
from typing import Literal, TypeAlias

from fanfold.checks import positive_integer
from fanfold.devices.fpga.building import filling, ulx3s
from fanfold.devices.fpga.building.flow import Flow
from fanfold.devices.fpga.building.progress import Step, shown
from fanfold.devices.fpga.building.report import BuildReport
from fanfold.devices.fpga.building.throughput import measure
from fanfold.devices.fpga.building.tools import ECPPACK, NEXTPNR, YOSYS
from fanfold.devices.fpga.design import Design, design_for
from fanfold.devices.fpga.device import MOST_CORES
from fanfold.devices.fpga.registers import Register
from fanfold.devices.fpga.simulation.verilator import find_tools
from fanfold.devices.protocol import Plan
from fanfold.errors import InputError

Stage: TypeAlias = Literal["verilog", "synthesis", "bitstream"]


def build(
    plan: Plan,
    folder: Path,
    *,
    cores: int | None = None,
    mhz: float = 80,
    until: Stage = "bitstream",
    routing_seconds: float | None = None,
    step: Step = shown,
) -> BuildReport | None:
    """Without `cores`, as many as fit. There is no report of Verilog alone."""
    if cores is not None:
        positive_integer(cores, "the number of cores", MOST_CORES)
    if not ulx3s.SLOWEST_MHZ <= mhz <= ulx3s.FASTEST_MHZ:
        raise InputError(
            f"the clock must be from {ulx3s.SLOWEST_MHZ} to {ulx3s.FASTEST_MHZ} MHz, not {mhz:g}."
        )
    # Whatever is missing is found now, and not an hour into the build.
    for tool in {"verilog": (), "synthesis": (YOSYS,), "bitstream": (YOSYS, NEXTPNR, ECPPACK)}[until]:
        tool.command()
        find_tools()
    design = design_for(plan)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{design.name}.lpf").write_text(ulx3s.constraints())
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}.") from None
    flow = Flow(design, mhz, step, routing_seconds)
    if until == "verilog":
        _write_sources(design, cores or 1, flow.target, folder)
        return None

    filling.require_room(flow, cores or 1)
    with step("Simulating one core"):
        throughput = measure(plan)
    count = cores or filling.most_cores(flow)
    report = BuildReport(
        design.name,
        design.identity_text,
        count,
        flow.core_resources(),
        flow.resources(count),
        flow.target.mhz,
        throughput,
    )
    if until == "synthesis":
        _write_sources(design, count, flow.target, folder)
    else:
        routed = filling.fill(flow) if cores is None else filling.route_exactly(flow, cores)
        report = dataclasses.replace(
            report, cores=routed.cores, used=routed.used, most_mhz=routed.most_mhz, clock_mhz=routed.clock.mhz
        )
        bitstream = flow.pack(routed)
        _write_sources(design, routed.cores, routed.clock, folder)
        shutil.copyfile(bitstream, folder / f"{design.name}.bit")
        shutil.copyfile(routed.folder / f"{NEXTPNR.name}.log", folder / f"{design.name}.log")
    (folder / f"{design.name}.json").write_text(report.json())
    return report


def _write_sources(design: Design, cores: int, clock: ulx3s.Clock, folder: Path) -> None:
    # What an earlier build made from other sources must not pass for this one's.
    for suffix in ("bit", "log", "json"):
        (folder / f"{design.name}.{suffix}").unlink(missing_ok=True)
    board = f"{ulx3s.board_verilog(design.name, clock)}\n{design.bridge_verilog(cores)}"
    (folder / f"{design.name}.v").write_text(_summary(design, cores) + design.axi_verilog(cores))
    (folder / f"{design.name}_ulx3s.v").write_text(board)


def _summary(design: Design, cores: int) -> str:
    """What is particular to this design in the register map, as a comment."""
    lines = [
        f"Cores: {cores}. Identity: {design.identity_text}.",
        f"A record has {design.record_bytes} bytes of input. A result beat has {design.beat_words} words.",
    ]
    offset = 0
    for field in design.blueprint.mapper.fields:
        lines.append(f"Record byte {offset}: {field.result.type.value} from {field.buffer.name!a}")
        offset += field.result.type.dtype.itemsize
    address = int(Register.PARAMS)
    for register in design.blueprint.registers:
        lines.append(f"{address:#06x}: {register.name!a}, {register.bits} bits")
        address += 4 * -(-register.bits // 32)
    for place, memory in enumerate(design.blueprint.memories):
        lines.append(f"Memory {place}: {memory.name!a}, {memory.depth} rows of {memory.bits} bits")
    return "".join(f"// {line}\n" for line in lines) + "\n"
