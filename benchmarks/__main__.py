"""Times each example beside C, Numba and BLAS at equal thread counts, and prints Markdown."""

import argparse

from benchmarks import machine, memory, targets, timing, workloads
from benchmarks.timing import CONTENDERS, FANFOLD


def main():
    options = parse_arguments()
    print("Millions a second, at best. In brackets: how many times as fast fanfold is.\n")
    print_heading("Workload", "Unit", "Threads", *CONTENDERS)
    verdicts = []
    for name in options.workloads:
        workload = workloads.build(name, options.scale)
        try:
            rates = timing.rates(workload, options.threads, options.rounds)
        except timing.Disagreement as disagreement:
            raise SystemExit(f"{name}: {disagreement}") from None
        for threads, rate in rates.items():
            print_row(name, workload.unit, threads, *(rate_cell(rate, contender) for contender in CONTENDERS))
        verdicts += targets.speed_verdicts(name, rates, machine.has_avx512())
        if name in memory.JOBS and memory.can_measure() and options.memory:
            verdicts.append(targets.memory_verdict(name))

    print("\nTargets. A ratio to a peer is the lowest over the thread counts.\n")
    print_heading("Target", "Wanted", "Measured", "Verdict")
    for verdict in verdicts:
        print_row(verdict.subject, verdict.wanted, verdict.measured, "met" if verdict.met else "**missed**")
    print(f"\n{sum(verdict.met for verdict in verdicts)} of {len(verdicts)} targets met.\n")
    for line in machine.description():
        print(f"- {line}")


def parse_arguments():
    cores = machine.cores()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", help=f"any of {', '.join(workloads.WORKLOADS)} (default: all)"
    )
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
    options.workloads = options.workloads or list(workloads.WORKLOADS)
    for name in options.workloads:
        if name not in workloads.WORKLOADS:
            parser.error(f"unknown workload {name!r}: choose from {', '.join(workloads.WORKLOADS)}")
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


def print_heading(*titles):
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
