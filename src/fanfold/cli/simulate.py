"""`fanfold simulate`: a synthetic workload on real ranks under each strategy, and a projection to more."""

from __future__ import annotations

import argparse
import importlib.util
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fanfold.cluster.strategies import NAMES
from fanfold.errors import InputError
from fanfold.extras import missing
from fanfold.job import Job

if TYPE_CHECKING:
    from fanfold.cluster.workload import Workload

_LEAST_TO_FIT = 3  # numbers of ranks: the model has three costs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Time sleeping tasks on real MPI ranks, static and dynamic, under each strategy."
    add = parser.add_argument
    add("--ranks", type=_within(int, 1, 4096), nargs="+", default=[2, 4, 8], help="default: 2 4 8")
    add("--hosts", nargs="+", help="as for ff.mpi (default: this machine)")
    add("--tasks", type=_within(int, 1, 1000), default=10, help="for each rank (default: 10)")
    add("--shortest", type=_within(float, 0, 3600), default=0.001, help="a task's seconds (default: 0.001)")
    add("--longest", type=_within(float, 0, 3600), default=0.1, help="a task's seconds (default: 0.1)")
    add("--reduction", type=_within(int, 1, 1 << 27), default=8, help="its bytes (default: 8)")
    add("--strategies", nargs="+", choices=NAMES, default=NAMES[:3], help="default: all but shuffle")
    add("--repeats", type=_within(int, 1, 1000), default=1, help="of each run, for a median (default: 1)")
    add("--project", type=_within(int, 1, 10**5), nargs="*", default=[127, 10_000], help="default: 127 10000")
    add("--plot", type=Path, help="a file for the plots, such as simulation.svg")
    parser.set_defaults(command=_simulate)


def _within(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not from {low} to {high}")
        return value

    return number


class Row(NamedTuple):
    workload: str
    strategy: str
    ranks: int
    seconds: float
    overhead: float
    is_measured: bool


def _simulate(options: argparse.Namespace) -> int:
    if options.shortest > options.longest:
        raise InputError("--shortest must not be more than --longest.")
    if options.plot is not None:
        if importlib.util.find_spec("matplotlib") is None:
            raise missing("plots", "--plot needs Matplotlib")
        if options.plot.suffix not in (".svg", ".png", ".pdf") or not options.plot.parent.is_dir():
            raise InputError(f"--plot takes an .svg, .png or .pdf file in a folder, not {options.plot}.")
    print("| Workload | Strategy | Ranks | Time, ms | Overhead, ms | |\n|---|---|--:|--:|--:|---|")
    rows = list(map(_printed, _measured(options)))
    if options.project and len(set(options.ranks)) >= _LEAST_TO_FIT:
        notes: list[str] = []
        rows += map(_printed, list(_projected(options, rows, notes)))
        print("\nThe fitted costs, in ms:", *notes, sep="\n")
    elif options.project:
        print(f"\nA projection needs at least {_LEAST_TO_FIT} numbers of ranks.")
    if options.plot is not None:
        _plot(rows, options.plot)
    return 0


def _printed(row: Row) -> Row:
    times = f"{1e3 * row.seconds:,.1f} | {1e3 * row.overhead:,.1f}"
    source = "measured" if row.is_measured else "projected"
    print(f"| {row.workload} | {row.strategy} | {row.ranks:,} | {times} | {source} |", flush=True)
    return row


def _workloads(options: argparse.Namespace, ranks: int) -> dict[str, Workload]:
    """Static tasks all take the mean of the dynamic ones' range."""
    from fanfold.cluster.workload import Workload

    mean = (options.shortest + options.longest) / 2
    ranges = {"static": (mean, mean), "dynamic": (options.shortest, options.longest)}
    return {name: Workload(ranks * options.tasks, *each, options.reduction) for name, each in ranges.items()}


def _measured(options: argparse.Namespace) -> Iterator[Row]:
    from fanfold.cluster.projection import free_seconds

    for ranks in sorted(set(options.ranks)):
        for name, workload in _workloads(options, ranks).items():
            job, instant = Job(*workload.job), replace(workload, shortest=0, longest=0)
            for strategy in options.strategies:
                warm, timed = (each.on(ranks, strategy, None, options.hosts) for each in (instant, workload))
                job(range(workload.tasks), on=warm)
                runs = [
                    job.run(range(workload.tasks), on=timed, progress=False) for _ in range(options.repeats)
                ]
                seconds = statistics.median(run.report.seconds for run in runs)
                overhead = seconds - free_seconds(strategy, workload.seconds, ranks)
                yield Row(name, strategy, ranks, seconds, overhead, True)
        timed.close()


def _projected(options: argparse.Namespace, rows: Sequence[Row], notes: list[str]) -> Iterator[Row]:
    """The costs come from the static runs, in which no waiting for a slow task hides any."""
    from fanfold.cluster.projection import Costs, Measurement, free_seconds

    for strategy in options.strategies:
        static = [row for row in rows if (row.workload, row.strategy) == ("static", strategy)]
        costs = Costs.fitted(
            strategy, [Measurement(row.ranks, row.ranks * options.tasks, row.overhead) for row in static]
        )
        misses = [costs.overhead(row.ranks, row.ranks * options.tasks) - row.overhead for row in static]
        worst = 1e3 * max(map(abs, misses))
        notes.append(
            f"{strategy}: {1e3 * costs.job:.2f} a job, {1e3 * costs.task:.3f} a task, "
            f"{1e3 * costs.level:.3f} a level of a reduction; the worst miss is {worst:.1f}"
        )
        for ranks in sorted(options.project):
            for name, workload in _workloads(options, ranks).items():
                overhead = costs.overhead(ranks, workload.tasks)
                seconds = free_seconds(strategy, workload.seconds, ranks) + overhead
                yield Row(name, strategy, ranks, seconds, overhead, False)


def _plot(rows: Sequence[Row], path: Path) -> None:
    figure: Any = importlib.import_module("matplotlib.figure").Figure(figsize=(10, 4), layout="constrained")
    panels = ("static", "overhead", "Overhead on static work"), ("dynamic", "seconds", "Time on dynamic work")
    for axes, (workload, field, title) in zip(figure.subplots(1, 2), panels, strict=True):
        for number, strategy in enumerate(dict.fromkeys(row.strategy for row in rows)):
            for is_measured, style in ((True, "o-"), (False, "x:")):
                own = [
                    r
                    for r in rows
                    if (r.workload, r.strategy, r.is_measured) == (workload, strategy, is_measured)
                ]
                if own:
                    label = strategy if is_measured else f"{strategy}, projected"
                    points = [row.ranks for row in own], [getattr(row, field) for row in own]
                    axes.loglog(*points, style, color=f"C{number}", label=label)
        axes.set(title=title, xlabel="ranks", ylabel="seconds")
        axes.legend()
    try:
        figure.savefig(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
