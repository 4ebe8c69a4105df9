"""`fanfold stream`."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fanfold.scheduling.timeline import duration

if TYPE_CHECKING:
    from fanfold.stream import Metrics


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(title="commands", required=True)
    summary = "run a topology until it ends, or until Ctrl-C or SIGTERM has drained it"
    run = commands.add_parser("run", help=summary, description=summary)
    run.add_argument("file", type=Path, help="a Python file that defines a topology")
    run.add_argument("arguments", nargs="*", help="its sys.argv, after --")
    run.add_argument("--page", metavar="[HOST:]PORT", help="serve the live page and Prometheus metrics")
    run.set_defaults(command=_run)


def _run(options: argparse.Namespace) -> int:
    from fanfold.stream.loading import load_topology

    running = load_topology(options.file, options.arguments).start(page=options.page)
    if running.url is not None:
        print(f"fanfold: the live page is at {running.url}", file=sys.stderr)
    _print_summary(running.wait())
    return 0


def _print_summary(components: Mapping[str, Metrics]) -> None:
    rows: list[tuple[str, ...]] = [("component", "emitted", "acked", "failed", "batch", "p99")]
    for name, each in components.items():
        counts = [f"{count:,.0f}" for count in (each.emitted, each.acked, each.failed, each.batch_size)]
        rows.append((name, *counts, "" if math.isnan(each.latency(99)) else duration(each.latency(99))))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        aligned = [cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True)]
        print(name.ljust(widths[0]), *aligned, sep="  ", file=sys.stderr)
