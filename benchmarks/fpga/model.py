"""How long a job of any size would take: a fixed cost, then a steady rate."""

import timeit
from dataclasses import dataclass

import fanfold as ff
from fanfold.devices.fpga.design import design_for
from fanfold.devices.fpga.serial_protocol import BAUD

SERIAL_BYTES_PER_SECOND = BAUD / 10
# Assumed: identifying, clearing, loading, running and draining, each command waiting for a USB frame.
COMMANDS, COMMAND_SECONDS = 16, 0.001


@dataclass(frozen=True)
class Line:
    seconds: float
    rate: float  # in the benchmark's units

    def time(self, units):
        return self.seconds + units / self.rate


def together(a, b, units):
    """The time for two devices that start at once, and share the work so that they end at once."""
    shared = (units + a.seconds * a.rate + b.seconds * b.rate) / (a.rate + b.rate)
    return min(shared, a.time(units), b.time(units))


def board(benchmark, row):
    """An ULX3S that already holds the bitstream. Params, inputs and collected rows cross its serial line."""
    design = design_for(benchmark.plan())
    bits = sum(each.bits for each in design.blueprint.registers)
    bits += sum(each.bits * each.depth for each in design.blueprint.memories)
    fixed = COMMANDS * COMMAND_SECONDS + bits / 8 / SERIAL_BYTES_PER_SECOND + row.latency / (row.mhz * 1e6)
    moved = design.record_bytes + 4 * design.beat_words * design.sends_while_running
    rate = min(row.rate, SERIAL_BYTES_PER_SECOND / moved) if moved else row.rate
    return Line(fixed, rate * benchmark.units_per_record)


def measured(benchmark, on, scale):
    """The C baseline on one thread, as in the paper, and fanfold on another device."""
    from benchmarks import baseline, workloads

    baseline.set_threads(1)
    small, large = (workloads.build(benchmark.workload, each) for each in (0, scale))

    def fitted(prepare):
        fixed, whole = (min(timeit.repeat(prepare(each), number=1, repeat=4)) for each in (small, large))
        rate = large.count / whole
        return Line(max(fixed - small.count / rate, 0), rate)

    device = ff.cpu(threads=1) if on == "cpu" else on
    c = fitted(lambda workload: workload.peers[baseline.PLAIN].prepare())
    return c, fitted(lambda workload: lambda: workload.fanfold(device))
