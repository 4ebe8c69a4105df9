"""Tries many random mappers: `PYTHONPATH=tests python -m random_programs 0 1000`."""

import argparse
import os
import sys
import tempfile

from random_programs.comparison import all_devices, find_difference, interpreters, report, shrink
from random_programs.mappers import random_program


def main():
    parser = argparse.ArgumentParser(description="Compare Python and every device on random mappers.")
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="the seed to stop before")
    parser.add_argument("--interpreters", action="store_true", help="leave out the CPU device")
    parser.add_argument("--no-shrink", action="store_true", help="print only what differs, not the program")
    options = parser.parse_args()
    devices = interpreters() if options.interpreters else all_devices()
    failures = 0
    for seed in range(options.start, options.stop):
        program = random_program(seed)
        if difference := find_difference(program, devices):
            failures += 1
            if options.no_shrink:
                print(f"seed {seed}: {difference.kind}: {difference.detail}", flush=True)
            else:
                print(report(*shrink(program, devices, difference)), flush=True)
    print(f"{failures} of {options.stop - options.start} mappers differ")
    return bool(failures)


with tempfile.TemporaryDirectory() as os.environ["FANFOLD_CACHE"]:
    sys.exit(main())
