"""The `fanfold` command."""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from importlib.metadata import version

from fanfold.cli import fpga, simulate, stream
from fanfold.cli.demo import run_demo
from fanfold.cli.devices import list_devices
from fanfold.errors import Error


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    options = _parser().parse_args(arguments)
    try:
        return int(options.command(options))
    except Error as error:
        print(f"fanfold: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError as error:  # as after `| head`
        print(f"fanfold: {error.strerror}", *getattr(error, "__notes__", ()), file=sys.stderr)
        with contextlib.suppress(BrokenPipeError):
            sys.stdout.close()  # or Python would try again as it exits
        return 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fanfold",
        description="Map-reduce for Python, compiled, with exact and reproducible results.",
        epilog="The environment variable FANFOLD_ON chooses the device that jobs run on.",
    )
    parser.add_argument("--version", action="version", version=f"fanfold {version('fanfold')}")
    commands = parser.add_subparsers(title="commands", required=True)
    for name, command, summary in (
        ("demo", run_demo, "run five benchmarks, and check their results against known answers"),
        ("devices", list_devices, "list the devices that can be used here, and what the others need"),
    ):
        commands.add_parser(name, help=summary, description=summary).set_defaults(
            command=lambda _, run=command: run()
        )
    fpga.add_arguments(commands.add_parser("fpga", help="build hardware for a job"))
    simulate.add_arguments(commands.add_parser("simulate", help="time the MPI strategies on sleeping tasks"))
    stream.add_arguments(commands.add_parser("stream", help="run a topology of spouts and bolts"))
    return parser
