"""The heterogeneous scheduler, over devices of set speeds: `python -m benchmarks.scheduler`.

A paced device is the CPU on one thread, which then sleeps until a device of its speed would have finished.
The job is trivial for the CPU, so the devices do not compete for cores.
"""

import argparse
import math
import statistics
import time
from dataclasses import dataclass, replace

import fanfold as ff
from fanfold.devices.protocol import Cancelled

FAST = 2e7  # records a second
LEAST_EFFICIENCY = 0.95
MOST_COST = 0.03


@dataclass(frozen=True)
class Paced:
    name: str
    rate: float
    overhead: float = 50e-6  # for each span
    slows_after: float = math.inf  # seconds into the job, it drops to a tenth of its rate

    def load(self, plan):
        return PacedProgram(self, ff.cpu(threads=1).load(plan))

    def records_by(self, seconds):
        return self.rate * (min(seconds, self.slows_after) + max(seconds - self.slows_after, 0) / 10)

    def seconds_to(self, records):
        quick = min(records, self.rate * self.slows_after)
        return (quick + (records - quick) * 10) / self.rate


class PacedProgram:
    workers = 1

    def __init__(self, device, program):
        self.device, self.program, self.began = device, program, time.perf_counter()
        self.grain, self.combine = program.grain, program.combine

    def open(self, cancel):
        return PacedAccumulator(self, self.program.open(cancel), cancel)


class PacedAccumulator:
    def __init__(self, paced, accumulator, cancel):
        self.paced, self.accumulator, self.cancel = paced, accumulator, cancel
        self.drain = accumulator.drain

    def feed(self, span):
        device, began = self.paced.device, self.paced.began
        before = device.records_by(time.perf_counter() - began + device.overhead)
        done = began + device.seconds_to(before + span.stop - span.start)
        self.accumulator.feed(span)
        while (left := done - time.perf_counter()) > 0:
            if self.cancel.value:
                raise Cancelled
            time.sleep(min(left, 0.005))


def teams(seconds):
    fast = Paced("fast", FAST)
    return {
        "1:1": [fast, Paced("other", FAST)],
        "1:10": [fast, Paced("other", FAST / 10)],
        "1:100": [fast, Paced("other", FAST / 100)],
        "1:100,000": [fast, Paced("other", FAST / 1e5)],
        "1:1, one slows to a tenth midway": [fast, Paced("other", FAST, slows_after=seconds / 4)],
        "1:10, the fast one with 5 ms a span": [Paced("fast", FAST, 0.005), Paced("other", FAST / 10)],
        "1:10, the slow one with 100 ms a span": [fast, Paced("other", FAST / 10, 0.1)],
    }


def seconds_on(devices, records, rounds):
    """The median, with nothing remembered of the devices' speeds: each round gives them new names."""
    job = ff.Job(lambda i: i, ff.sum)
    job(range(records), on=ff.cpu(threads=1))
    times = []
    for _ in range(rounds):
        renamed = [replace(device, name=f"{device.name} {time.perf_counter_ns()}") for device in devices]
        result = job.run(range(records), on=renamed)
        if result.value != records * (records - 1) // 2:
            raise AssertionError(f"the sum is wrong on {devices}")
        times.append(result.report.seconds)
    return statistics.median(times)


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scheduler", description=__doc__)
    parser.add_argument("--seconds", type=float, default=2.0, help="that the fast device would take alone")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args(arguments)
    records = int(FAST * options.seconds)
    alone = {}
    print("| Devices | Combined rate, of the sum of the rates | Time, against the fast one alone | |")
    print("|---|---|---|---|")
    for name, devices in teams(options.seconds).items():
        if devices[0] not in alone:
            alone[devices[0]] = seconds_on(devices[:1], records, options.rounds)
        seconds = seconds_on(devices, records, options.rounds)
        efficiency = records / sum(device.records_by(seconds) for device in devices)
        cost = seconds / alone[devices[0]] - 1
        # No schedule reaches the sum of the rates where a span's overhead is a good part of the job.
        is_reachable = all(device.overhead < seconds / 100 for device in devices)
        is_met = cost <= MOST_COST and (efficiency >= LEAST_EFFICIENCY or not is_reachable)
        verdict = "met" if is_met else "missed"
        print(f"| {name} | {efficiency:.1%} | {cost:+.1%} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
