"""Prints a digest of the code that each example compiles to. `make snapshot` saves that as snapshot.txt.

To see what a change did, write the code itself to a folder before and after it, and compare the folders.
"""

import argparse
import contextlib
import hashlib
import io
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

from gpu_code import source_of
from small_examples import NAMES, run_example

from fanfold.compiler.printer import format_kernel
from fanfold.devices.cpu import Cpu


def first_plan(name):
    plans = []

    class Loaded(BaseException):
        """The rest of the example need not run."""

    def spy(cpu, plan):
        plans.append(plan)
        raise Loaded

    with (
        mock.patch.object(Cpu, "load", spy),
        contextlib.suppress(Loaded),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        run_example(name)
    return plans[0]


def code_of(plan):
    """Nothing here depends on this machine, and nothing is compiled."""
    with mock.patch("fanfold.devices.cpu.program.is_runnable", return_value=False):
        blueprints = {name: Cpu(1, name).load(plan).blueprint() for name in ("avx2", "avx512")}
    return {
        "ir": format_kernel(blueprints["avx2"].kernel),
        **{f"{name}.ll": blueprint.source() for name, blueprint in blueprints.items()},
        "cu": source_of(plan),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="where to write the code")
    folder = parser.parse_args().folder
    print("Python {}.{}".format(*sys.version_info))
    for name in NAMES:
        for suffix, text in code_of(first_plan(name)).items():
            digest, lines = hashlib.sha256(text.encode()).hexdigest()[:12], text.count("\n")
            print(f"{f'{name}.{suffix}':32} {digest} {lines:6} lines")
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
                (folder / f"{name}.{suffix}").write_text(text)


os.environ.update(FANFOLD_MEMORY="1G", FANFOLD_ON="cpu")  # the budget sizes a dictionary
with tempfile.TemporaryDirectory() as os.environ["FANFOLD_CACHE"]:
    main()
