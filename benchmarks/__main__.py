"""Times the examples beside their peers at equal thread counts, and prints Markdown."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import data_timing, data_workloads, machine, memory, targets, timing, workloads
from benchmarks.tables import print_heading, print_row
from benchmarks.timing import CONTENDERS, FANFOLD

NAMES = [*workloads.WORKLOADS, *data_workloads.WORKLOADS, "spill"]


def time_arrays(names, options):
    print_heading("Workload", "Unit", "Threads", *CONTENDERS)
    for name in names:
        workload = workloads.build(name, options.scale)
        rates = timing.rates(workload, options.threads, options.rounds)
        for threads, rate in rates.items():
            print_row(name, workload.unit, threads, *(rate_cell(rate, contender) for contender in CONTENDERS))
        yield from targets.speed_verdicts(name, rates, machine.has_avx512())
        if name in memory.JOBS and options.memory:
            yield targets.memory_verdict(name)
    print()


def time_data(names, options, folder):
    print_heading("Workload", "Unit", "Threads", FANFOLD, "Peers")
    for name in names:
        rates = {}
        for threads in options.threads:
            unit, rate = data_timing.rates(name, folder, options.scale, threads, options.rounds)
            peers = ", ".join(f"{who} {rate_cell(rate, who)}" for who in rate if who != FANFOLD)
            print_row(name, unit, threads, rate_cell(rate, FANFOLD), peers)
            rates[threads] = rate
        yield targets.data_verdict(name, rates)
        if name == "billion-rows" and options.memory:
            path = data_workloads.measurements(folder, int(data_workloads.ROWS * options.scale))
            growth = data_timing.in_new_process(data_timing.tenfold, path, options.rounds)
            yield from targets.growth_verdicts(*growth)
    print()


def measure(options):
    if names := [name for name in options.workloads if name in workloads.WORKLOADS]:
        yield from time_arrays(names, options)
    if names := [name for name in options.workloads if name in data_workloads.WORKLOADS]:
        with tempfile.TemporaryDirectory() as folder:
            yield from time_data(names, options, Path(folder))
    if "spill" in options.workloads and options.memory:
        yield targets.budget_verdict(*data_timing.in_new_process(data_timing.past_the_budget))


def main():
    options = parse_arguments()
    print("Millions a second, at best. In brackets: how many times as fast fanfold is.\n")
    try:
        verdicts = list(measure(options))
    except timing.Disagreement as disagreement:
        raise SystemExit(str(disagreement)) from None

    print("Targets. A ratio to a peer is the lowest over the thread counts.\n")
    print_heading("Target", "Wanted", "Measured", "Verdict")
    for verdict in verdicts:
        print_row(verdict.subject, verdict.wanted, verdict.measured, "met" if verdict.met else "**missed**")
    print(f"\n{sum(verdict.met for verdict in verdicts)} of {len(verdicts)} targets met.\n")
    for line in machine.description():
        print(f"- {line}")


def parse_arguments():
    cores = machine.cores()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(NAMES)} (default: all)")
    parser.add_argument(
        "--threads",
        nargs="+",
        type=int,
        default=sorted({1, min(2, cores), cores}),
        help="default: 1, 2 and all",
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contender (default: 5)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each workload's size")
    parser.add_argument("--no-memory", dest="memory", action="store_false", help="skip the memory checks")
    options = parser.parse_args()
    options.workloads = options.workloads or NAMES
    options.memory = options.memory and memory.can_measure()
    for name in options.workloads:
        if name not in NAMES:
            parser.error(f"unknown workload {name!r}: choose from {', '.join(NAMES)}")
    if not all(1 <= threads <= cores for threads in options.threads):
        parser.error(f"thread counts must be from 1 to {cores}")
    if options.rounds < 1 or not options.scale > 0:
        parser.error("--rounds and --scale must be positive")
    return options


def rate_cell(rate, contender):
    if contender not in rate:
        return ""
    millions = rate[contender] / 1e6
    figure = f"{millions:,.0f}" if millions >= 100 else f"{millions:#.3g}"
    return figure if contender == FANFOLD else f"{figure} ({rate[FANFOLD] / rate[contender]:.2f}x)"


if __name__ == "__main__":
    main()
