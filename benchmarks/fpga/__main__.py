"""Builds the paper's six jobs for an ECP5, and prints its Table 1 beside ours.

With no command it does everything, which takes hours. Builds are cached, so it may be stopped and run again.
"""

import argparse
from pathlib import Path

from benchmarks.fpga import model, results
from benchmarks.fpga.jobs import benchmarks
from fanfold.devices.fpga.building.build import build

BENCHMARKS = benchmarks()


def route(options, name, cores):
    print(
        build(BENCHMARKS[name].plan(), options.folder / name / str(cores or "full"), cores=cores), flush=True
    )


def estimate(options, name):
    print(build(BENCHMARKS[name].plan(), options.folder / name / "estimate", until="synthesis"), flush=True)


def report(options):
    found = {name: rows for name in BENCHMARKS if (rows := results.rows_of(options.folder / name))}
    if not found:
        raise SystemExit(
            f"Nothing has been routed in {options.folder}. Try: python -m benchmarks.fpga route pi 1"
        )
    results.print_table(BENCHMARKS, found)
    print()
    for name, benchmark in BENCHMARKS.items():
        if name not in found:
            print(f"- {benchmark.title} has not been routed.")
            continue
        for miss in results.missed_targets(name, benchmark, found[name]):
            print(f"- {benchmark.title} misses a target: {miss}.")
        if results.is_stale(benchmark, options.folder / name):
            print(f"- {benchmark.title}'s hardware has changed since it was built.")
    if options.plots:
        plot(options, found)


def plot(options, found):
    from benchmarks.fpga import plots

    options.plots.mkdir(parents=True, exist_ok=True)
    panels = []
    for name, rows in found.items():
        benchmark = BENCHMARKS[name]
        c, other = model.measured(benchmark, options.beside, options.scale)
        lines = [model.board(benchmark, row) for row in rows]
        panels.append((benchmark, rows[-1], lines[-1], c, other))
        if name == "pi":
            plots.pi_scaling(benchmark, rows, lines, c, options.plots / "fpga-pi.svg")
    label = "one CPU thread" if options.beside == "cpu" else options.beside
    plots.speedups(panels, f"fanfold on {label}", options.plots / "fpga-speedups.svg")


def everything(options):
    for name in BENCHMARKS:
        route(options, name, 1)
        estimate(options, name)
    for cores in (2, 4, 8, 16, None):
        route(options, "pi", cores)
    report(options)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fpga", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/benchmarks"), help="where builds are kept")
    parser.add_argument("--plots", type=Path, help="a folder for the plots, which time the CPU too")
    parser.add_argument("--beside", default="cpu", help="the plots' other device (default: one CPU thread)")
    parser.add_argument("--scale", type=float, default=0.5, help="of the workloads that time it")
    parser.set_defaults(run=everything)
    commands = parser.add_subparsers(title="commands")
    routing = commands.add_parser("route", help="place and route one job")
    routing.add_argument("job", choices=BENCHMARKS)
    routing.add_argument("cores", type=int, nargs="?", help="default: fill the chip")
    routing.set_defaults(run=lambda options: route(options, options.job, options.cores))
    estimating = commands.add_parser("estimate", help="find by synthesis how many cores of one job fit")
    estimating.add_argument("job", choices=BENCHMARKS)
    estimating.set_defaults(run=lambda options: estimate(options, options.job))
    commands.add_parser("report", help="print the table of what has been built").set_defaults(run=report)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
