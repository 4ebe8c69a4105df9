"""How many records a design takes in a cycle, by simulating one core on the job's own inputs."""

from __future__ import annotations

import dataclasses

from fanfold.devices.fpga.design import design_for
from fanfold.devices.fpga.host.links import SimulationLink
from fanfold.devices.protocol import Plan

_MOST_RECORDS, _MOST_RECORDS_WITHOUT_LOOPS = 1 << 20, 4096
_ENOUGH_CYCLES = 250_000


@dataclasses.dataclass(frozen=True)
class Throughput:
    records_per_cycle: float  # of one core
    latency: float  # the cycles that a run takes beyond those
    beats_per_record: float  # on the output stream, which the cores share

    def of(self, cores: int) -> float:
        """Records a cycle, if the host keeps up with both streams."""
        return 1 / max(1 / (cores * self.records_per_cycle), self.beats_per_record)


def measure(plan: Plan) -> Throughput | None:
    """None if the inputs have too few records to tell, or one of them fails."""
    blueprint = design_for(plan).blueprint
    most = _MOST_RECORDS if blueprint.loops else _MOST_RECORDS_WITHOUT_LOOPS
    most = blueprint.longest_run(
        plan.arguments, 0, most if plan.positions is None else min(most, plan.positions)
    )
    if most < 2:
        return None
    link = SimulationLink(dataclasses.replace(plan, positions=most), 1, 0.0, 0)
    driver = link.connect()
    # With loops, that is whole batches of as many records as go round together.
    records = min(2 * blueprint.mapper.copies, most) if blueprint.loops else most
    while True:
        whole = driver.run(plan.arguments, 0, records, lambda: None)
        if not whole.complete:
            return None
        if records == most or whole.cycles >= _ENOUGH_CYCLES:
            break
        records = min(4 * records, most)
    half = driver.run(plan.arguments, 0, records // 2, lambda: None) if not blueprint.loops else None
    if half is None:
        # Records in a loop finish in batches, so the difference between two runs could flatter.
        return Throughput(
            records / whole.cycles, 0, len(whole.beats) / records * link.design.sends_while_running
        )
    extra = records - records // 2
    rate = extra / max(whole.cycles - half.cycles, extra)
    beats = max(len(whole.beats) - len(half.beats), 0) / extra * link.design.sends_while_running
    return Throughput(rate, whole.cycles - records / rate, beats)
