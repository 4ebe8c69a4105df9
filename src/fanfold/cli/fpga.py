"""`fanfold fpga build`."""

from __future__ import annotations

import argparse
import runpy
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

import fanfold
from fanfold.devices.fpga.device import require
from fanfold.devices.protocol import Plan
from fanfold.errors import ArgumentError, InputError, MissingFileError
from fanfold.job import Job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    summary = "write a job's Verilog, a bitstream for the ULX3S-85F, and a report"
    build = parser.add_subparsers(title="commands", required=True).add_parser(
        "build",
        help=summary,
        description=summary,
        epilog="Inputs and params are Python expressions, which may use ff, np and the script's names. Only "
        "their types and the sizes of array params are built in. For example: "
        "fanfold fpga build examples/pi.py:count_hits 'ff.trials()'",
    )
    build.add_argument("job", metavar="SCRIPT:JOB", help="a Python file, and the name of an ff.Job in it")
    build.add_argument("inputs", metavar="INPUT", nargs="+", help="an example of each of the job's inputs")
    build.add_argument("--params", metavar="DICT", default="None", help="an example of its params")
    build.add_argument("--cores", type=int, help="how many copies of the pipeline (default: fill the chip)")
    build.add_argument("--mhz", type=float, default=80, help="the clock to aim for (default: 80)")
    build.add_argument("--until", choices=("verilog", "synthesis", "bitstream"), default="bitstream")
    build.add_argument("--hours", type=float, default=4, help="the most for one try at routing (default: 4)")
    build.add_argument("--output", type=Path, default=Path("build"), help="a folder (default: build)")
    build.set_defaults(command=_build)


def _build(options: argparse.Namespace) -> int:
    require("an FPGA", "amaranth")
    from fanfold.devices.fpga.building.build import build
    from fanfold.devices.fpga.building.ulx3s import LOAD_COMMAND

    if not options.hours > 0:
        raise InputError(f"--hours must be positive, not {options.hours:g}.")
    job, names = _job(options.job)
    inputs = [_evaluated(text, names) for text in options.inputs]
    plan = plan_of(job, inputs, _evaluated(options.params, names))
    report = build(
        plan,
        options.output,
        cores=options.cores,
        mhz=options.mhz,
        until=options.until,
        routing_seconds=options.hours * 3600,
    )
    if report is not None:
        print(report)
    print(f"The files are in {options.output}.")
    if report is not None and options.until == "bitstream":
        print(f"To load the board: {LOAD_COMMAND} {shlex.quote(str(options.output / f'{report.name}.bit'))}")
    return 0


def _job(text: str) -> tuple[Job, dict[str, Any]]:
    script, _, name = text.rpartition(":")
    if not script:
        script, name = text, ""
    if not Path(script).is_file():
        raise MissingFileError(f"there is no script {script}. Name a job as in examples/pi.py:count_hits.")
    sys.path.insert(0, str(Path(script).resolve().parent))
    names = {"ff": fanfold, "np": np, **runpy.run_path(script)}
    jobs = {key: value for key, value in names.items() if isinstance(value, Job)}
    if name in jobs or (not name and len(jobs) == 1):
        return jobs[name or next(iter(jobs))], names
    known = (
        f"It has {', '.join(jobs)}." if jobs else "Define one at its top level: job = ff.Job(mapper, reducer)"
    )
    raise ArgumentError(
        f"name one of the jobs of {script} after a colon{f', not {name!r}' * bool(name)}. {known}"
    )


def _evaluated(expression: str, names: dict[str, Any]) -> Any:
    try:
        return eval(expression, names)
    except Exception as error:
        raise InputError(f"cannot evaluate {expression!r}: {type(error).__name__}: {error}") from error


class _Taken(Exception):
    """As a device, it takes the plan and ends the job."""

    name = "fpga"
    plan: Plan

    def load(self, plan: Plan) -> NoReturn:
        self.plan = plan
        raise self


def plan_of(job: Job, inputs: Sequence[Any], params: Mapping[str, Any] | None = None) -> Plan:
    """What a device would be given to run."""
    try:
        job.explain(*inputs, params=params, on=_Taken())
    except _Taken as taken:
        return taken.plan
    raise InputError("the inputs are empty, so their types are unknown. Give an example with some records.")
