"""`fanfold demo`: five of the examples, which report and check their own results."""

import runpy
import sys
from pathlib import Path

# The benchmarks of "Map-reduce as a Programming Model for Custom Computing Machines".
BENCHMARKS = ("dot", "pi", "european_option", "rc4_search", "nbody")


def run_demo() -> int:
    wrong = []
    for name in BENCHMARKS:
        try:
            runpy.run_path(str(examples_directory() / f"{name}.py"), run_name="__main__")
        except AssertionError as mismatch:
            print(f"{name} gave a wrong answer: {mismatch}", file=sys.stderr)
            wrong.append(name)
        print(flush=True)
    if wrong:
        print(f"Wrong: {', '.join(wrong)}.")
        return 1
    print("Every result agrees with its known answer.")
    return 0


def examples_directory() -> Path:
    """A wheel carries the examples beside this file. A checkout has them at its root."""
    here = Path(__file__).resolve().parent
    packaged = here / "examples"
    return packaged if packaged.is_dir() else here.parents[2] / "examples"
