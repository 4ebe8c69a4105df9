"""Runs each fuzzer in a process of its own: `PYTHONPATH=tests python -m fuzzers [NAME...] --seconds 90`."""

import argparse
import importlib
import inspect
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

from fanfold.compiler.interpreter import Machine
from fuzzers import NAMES

FINDINGS = Path(__file__).parent / "findings"
_COMPILED = ("record", "step")  # the front end cannot read instrumented bytecode


def functions_of(namespace, module):
    for name, member in vars(namespace).items():
        if getattr(member, "__module__", None) == module.__name__ and name not in _COMPILED:
            if inspect.isclass(member):
                yield from functions_of(member, module)
            elif inspect.isfunction(member):
                yield member


def steer_by_interpreted_blocks():
    """Machine code has no counters, so each block of IR that the interpreter enters stands for a branch."""
    counters = [atheris.instrument_func(eval("lambda: None")) for _ in range(2000)]
    numbers, run = {}, Machine.run

    def counted(machine, block, parameters):
        counters[numbers.setdefault(id(block), len(numbers)) % len(counters)]()
        return run(machine, block, parameters)

    Machine.run = counted


def fuzz(name, seconds, corpus):
    """Ends the process."""
    fuzzer = importlib.import_module(f"fuzzers.{name}")
    steer_by_interpreted_blocks()
    for module in fuzzer.STEERING:
        for function in set(functions_of(module, module)):
            atheris.instrument_func(function)
    for number, seed in enumerate(fuzzer.seeds()):
        Path(corpus, f"seed-{number}").write_bytes(seed)
    FINDINGS.mkdir(exist_ok=True)
    options = [f"-max_total_time={seconds}", "-timeout=60", f"-artifact_prefix={FINDINGS / name}-"]
    options += ["-len_control=0", "-verbosity=0", "-print_final_stats=1"]  # long inputs from the start
    atheris.Setup([sys.argv[0], corpus, *options], fuzzer.check)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description="Fuzz the parsers. What fails is saved in findings/.")
    parser.add_argument("names", nargs="*", default=NAMES, help=f"of {', '.join(NAMES)}; by default, all")
    parser.add_argument("--seconds", type=int, default=90, help="for each")
    parser.add_argument("--corpus", help="for one fuzzer: a folder in which its inputs are kept between runs")
    options = parser.parse_args()
    if options.corpus:
        fuzz(*options.names, options.seconds, options.corpus)
    failed = []
    for name in options.names:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as corpus:
            words = [name, f"--seconds={options.seconds}", f"--corpus={corpus}"]
            failed += [name] if subprocess.call([sys.executable, "-m", "fuzzers", *words]) else []
    return f"Found a fault in: {', '.join(failed)}" if failed else 0


sys.exit(main())
