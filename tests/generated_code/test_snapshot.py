"""No change to the examples' generated code goes unnoticed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def test_the_examples_compile_to_the_same_code():
    saved = (HERE / "snapshot.txt").read_text().splitlines()
    if saved[0] != "Python {}.{}".format(*sys.version_info):
        pytest.skip(f"bytecode differs between versions, and the snapshot is of {saved[0]}")
    now = subprocess.check_output(
        [sys.executable, "-m", "generated_code"],
        cwd=HERE.parents[1],
        env=os.environ | {"PYTHONPATH": str(HERE.parent)},
        text=True,
    )
    assert now.splitlines() == saved, "If that was meant, check the benchmarks and run `make snapshot`."
