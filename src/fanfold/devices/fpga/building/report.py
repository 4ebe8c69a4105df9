"""What a build made, for people and for programs."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass

from fanfold.devices.fpga.building import ulx3s
from fanfold.devices.fpga.building.resources import CHIP, NAMES, Resources
from fanfold.devices.fpga.building.throughput import Throughput

FORMAT_VERSION = 1


@dataclass(frozen=True)
class BuildReport:
    name: str
    identity: str
    cores: int
    core: Resources  # by synthesis
    used: Resources
    target_mhz: float
    throughput: Throughput | None
    most_mhz: float | None = None  # these two are known once it is routed
    clock_mhz: float | None = None

    @property
    def records_per_cycle(self) -> float | None:
        return self.throughput.of(self.cores) if self.throughput else None

    @property
    def records_per_second(self) -> float | None:
        return self.records_per_cycle and self.clock_mhz and self.records_per_cycle * self.clock_mhz * 1e6

    def json(self) -> str:
        fields = {"version": FORMAT_VERSION, "part": ulx3s.PART, **asdict(self)}
        fields |= {"core": self.core._asdict(), "used": self.used._asdict()}
        fields |= {"records_per_cycle": self.records_per_cycle, "records_per_second": self.records_per_second}
        return json.dumps(fields, indent=2) + "\n"

    def __str__(self) -> str:
        rows = [("cores", str(self.cores))]
        for field, used, each, most in zip(NAMES, self.used, self.core, CHIP, strict=True):
            rows.append((NAMES[field], f"{used:,} of {most:,} ({used / most:.0%}), {each:,} a core"))
        if self.most_mhz is not None:
            missed = f", short of the {self.target_mhz:.4g} wanted" * (self.most_mhz < self.target_mhz)
            rows.append(("clock", f"{self.clock_mhz:.1f} MHz; timing allows {self.most_mhz:.1f}{missed}"))
        if self.records_per_cycle is None:
            rows.append(
                ("records/s", "unknown: simulating needs inputs of some records, none of which fails")
            )
        else:
            rows.append(("records/cycle", f"{self.records_per_cycle:.4g}, by simulation"))
        if self.records_per_second:
            rows.append(("records/s", f"{self.records_per_second:,.0f}, if the host keeps up"))
        stage = "synthesised but not routed" if self.most_mhz is None else "placed and routed"
        return "\n".join([f"{self.name} on an {ulx3s.PART}, {stage}", *(f"  {a:14}{b}" for a, b in rows)])
