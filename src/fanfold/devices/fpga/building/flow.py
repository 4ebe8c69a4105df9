"""Synthesis, and placing and routing. Each result is cached, by all that went into it."""

from __future__ import annotations

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fanfold.devices.fpga.building import ulx3s
from fanfold.devices.fpga.building.progress import Step
from fanfold.devices.fpga.building.resources import Resources
from fanfold.devices.fpga.building.tools import ECPPACK, NEXTPNR, YOSYS, ToolFailed
from fanfold.devices.fpga.design import Design
from fanfold.disk_cache import key_for
from fanfold.tool_cache import cached

SYNTHESIS = "synth_ecp5 -nowidelut"
_ROUTING = ("--timing-allow-fail", "--seed", "1")
_NO_ROOM = re.compile(
    r"ERROR: (Unable to (place|find (a )?legal)|Failed to (expand|route)|Routing design failed)", re.I
)


@dataclass(frozen=True)
class Routed:
    cores: int
    used: Resources
    most_mhz: float
    folder: Path

    @property
    def clock(self) -> ulx3s.Clock:
        return ulx3s.Clock.at_most(min(self.most_mhz, ulx3s.FASTEST_MHZ))


class Flow:
    """A lane is synthesised once, however many copies of it there are."""

    def __init__(self, design: Design, mhz: float, step: Step, routing_seconds: float | None = None) -> None:
        self.design, self.target, self._step = design, ulx3s.Clock.at_most(mhz), step
        self._routing_seconds = routing_seconds

    def core_resources(self) -> Resources:
        return _resources(self._lane())

    def resources(self, cores: int) -> Resources:
        return _resources(self._shell(cores)).plus(self.core_resources(), cores)

    def route(self, cores: int) -> Routed | None:
        """None if it does not fit, or routing takes too long."""
        lane, shell = self._lane(), self._shell(cores)
        options = (*ulx3s.PART_OPTIONS, *_ROUTING, "--freq", f"{self.target.mhz:.2f}")

        def make(folder: Path) -> None:
            netlist, name = _read(shell / "netlist.json"), f"{self.design.name}_lane"
            netlist["modules"][name] = _read(lane / "netlist.json")["modules"][name]
            netlist["modules"][name]["attributes"].pop("top", None)
            (folder / "netlist.json").write_text(json.dumps(netlist))
            (folder / "pins.lpf").write_text(ulx3s.constraints())
            files = (
                "--json",
                "netlist.json",
                "--lpf",
                "pins.lpf",
                "--textcfg",
                "chip.config",
                "--report",
                "report.json",
            )
            with self._step(f"Placing and routing {_counted(cores)}") as watch:
                try:
                    NEXTPNR.run(*options, *files, folder=folder, watch=watch, seconds=self._routing_seconds)
                except ToolFailed as failure:
                    if not _NO_ROOM.search(failure.log):
                        raise
            (folder / "netlist.json").unlink()

        try:
            folder = cached(
                "fpga/routes",
                key_for(NEXTPNR.identity(), lane.name, shell.name, ulx3s.constraints(), *options),
                make,
            )
        except TimeoutError:
            return None
        if not (folder / "report.json").exists():
            return None
        report = _read(folder / "report.json")
        used = (
            report["utilization"][cell]["used"]
            for cell in ("TRELLIS_COMB", "TRELLIS_FF", "MULT18X18D", "DP16KD")
        )
        speeds = [clock["achieved"] for name, clock in report["fmax"].items() if "25mhz" not in name]
        return Routed(cores, Resources(*used), min(speeds), folder)

    def pack(self, routed: Routed) -> Path:
        """The bitstream, with the fastest clock that the routed design allows."""

        def make(folder: Path) -> None:
            configuration = routed.clock.applied_to((routed.folder / "chip.config").read_text())
            (folder / "chip.config").write_text(configuration)
            with self._step("Packing the bitstream") as watch:
                ECPPACK.run("--compress", "chip.config", "chip.bit", folder=folder, watch=watch)
            (folder / "chip.config").unlink()

        return (
            cached(
                "fpga/bitstreams", key_for(ECPPACK.identity(), routed.folder.name, repr(routed.clock)), make
            )
            / "chip.bit"
        )

    def _lane(self) -> Path:
        return self._synthesised(f"{self.design.name}_lane", self.design.lane_verilog, "one core")

    def _shell(self, cores: int) -> Path:
        design = self.design
        ports = design.lane_verilog[: design.lane_verilog.index(");")]
        modules = (
            ulx3s.board_verilog(design.name, self.target),
            design.bridge_verilog(cores),
            design.top_verilog(cores),
        )
        verilog = "\n".join([*modules, f"(* blackbox *) {ports});\nendmodule\n"])
        return self._synthesised(f"{design.name}_ulx3s", verilog, f"the interface to {_counted(cores)}")

    def _synthesised(self, top: str, verilog: str, what: str) -> Path:
        script = f"read_verilog design.v; {SYNTHESIS} -top {top} -json netlist.json"

        def make(folder: Path) -> None:
            (folder / "design.v").write_text(verilog)
            with self._step(f"Synthesising {what}") as watch:
                YOSYS.run("-p", script, folder=folder, watch=watch)
            cells = _read(folder / "netlist.json")["modules"][top]["cells"].values()
            (folder / "cells.json").write_text(json.dumps(Counter(cell["type"] for cell in cells)))

        return cached("fpga/netlists", key_for(YOSYS.identity(), script, verilog), make)


def _read(path: Path) -> Any:
    return json.loads(path.read_text())


def _resources(folder: Path) -> Resources:
    return Resources.of_cells(_read(folder / "cells.json"))


def _counted(cores: int) -> str:
    return "one core" if cores == 1 else f"{cores} cores"
