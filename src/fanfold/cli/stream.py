"""`fanfold stream`."""

from __future__ import annotations

import argparse
import json
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fanfold.errors import InputError
from fanfold.scheduling.timeline import duration

if TYPE_CHECKING:
    from fanfold.stream import Metrics


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(title="commands", required=True)

    def add(name: str, command: Callable[[argparse.Namespace], int], summary: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(command=command)
        return parser

    run = add("run", _run, "run a topology until it ends, or until Ctrl-C or SIGTERM has drained it")
    submit = add("submit", _submit, "start a topology on a Storm cluster")
    listing = add("list", _list, "list a Storm cluster's topologies")
    kill = add("kill", _kill, "drain a topology on a Storm cluster, and end it")
    for each in run, submit:
        each.add_argument("file", type=Path, help="a Python file that defines a topology")
        # With "*", argparse would settle for none as soon as it met an option after the file.
        each.add_argument("arguments", nargs="+", default=[], help="its sys.argv, after --").required = False
        each.add_argument("--page", metavar="[HOST:]PORT", help="serve the live page and Prometheus metrics")
    for each in submit, listing, kill:
        each.add_argument(
            "--nimbus", metavar="HOST[:PORT]", default="localhost", help="default: localhost:6627"
        )
    for each in run, submit, listing, kill:
        each.add_argument(
            "--config", "-c", metavar="KEY=VALUE", action="append", default=[], help="a setting of Storm's"
        )
    run.add_argument("--storm", choices=["local"], help="run it in Storm's LocalCluster")
    submit.add_argument("--workers", type=int, default=1, help="how many of Storm's processes (default: 1)")
    submit.add_argument(
        "--python", default=sys.executable, help="the workers' Python (default: this one's path)"
    )
    kill.add_argument("name")
    kill.add_argument("--wait", type=int, default=30, help="the seconds that it has to drain (default: 30)")


def _run(options: argparse.Namespace) -> int:
    from fanfold.stream.loading import load_topology

    if (config := _config(options)) and not options.storm:
        raise InputError("--config gives Storm's settings, so it needs --storm local.")
    topology = load_topology(options.file, options.arguments)
    running: Any
    if options.storm:
        from fanfold.stream.storm.local import LocalRun

        running = LocalRun(topology, options.file, options.arguments, config, options.page)
    else:
        running = topology.start(page=options.page)
    if running.url is not None:
        print(f"fanfold: the live page is at {running.url}", file=sys.stderr)
    print(_summary(running.wait()), file=sys.stderr)
    return 0


def _submit(options: argparse.Namespace) -> int:
    from fanfold.stream.loading import load_topology
    from fanfold.stream.storm import remote

    if options.workers < 1:
        raise InputError(f"--workers must be at least 1, not {options.workers}.")
    client, config = _client(options), {"topology.workers": options.workers, **_config(options)}
    topology = load_topology(options.file, options.arguments)
    remote.submit(topology, options.file, options.arguments, config, client, options.python, options.page)
    print(f"Submitted {topology.name}.")
    return 0


def _list(options: argparse.Namespace) -> int:
    from fanfold.stream.storm import remote

    listed = remote.topologies(_client(options))
    print(_table([("topology", "status", "workers", "seconds"), *[list(map(str, each)) for each in listed]]))
    return 0


def _kill(options: argparse.Namespace) -> int:
    from fanfold.stream.storm import remote

    remote.kill(options.name, max(options.wait, 0), _client(options))
    return 0


def _client(options: argparse.Namespace) -> dict[str, Any]:
    from fanfold.stream.storm import remote

    return remote.nimbus_config(options.nimbus) | _config(options)


def _config(options: argparse.Namespace) -> dict[str, Any]:
    """A value is JSON if it can be, as in Storm's own command."""
    config = {}
    for setting in options.config:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--config takes KEY=VALUE, not {setting!r}.")
        try:
            config[key] = json.loads(value)
        except ValueError:
            config[key] = value
    return config


def _summary(components: Mapping[str, Metrics]) -> str:
    rows = [["component", "emitted", "acked", "failed", "replayed", "batch", "p99"]]
    for name, each in components.items():
        counts = each.emitted, each.acked, each.failed, each.replayed, each.batch_size
        latency = "" if math.isnan(each.latency(99)) else duration(each.latency(99))
        rows.append([name, *[f"{count:,.0f}" for count in counts], latency])
    return _table(rows)


def _table(rows: Sequence[Sequence[str]]) -> str:
    first, *widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
    )
