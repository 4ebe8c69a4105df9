"""Each fuzzer's check holds on its seeds, and on all that it has ever found. This needs no atheris."""

import importlib
from pathlib import Path

import pytest

from fuzzers import NAMES, checkpoints


@pytest.mark.parametrize("name", NAMES)
def test_seeds_and_findings(name):
    fuzzer = importlib.import_module(f"fuzzers.{name}")
    findings = sorted(Path(__file__).parent.glob(f"findings/{name}-*"))
    for data in [*fuzzer.seeds(), *map(Path.read_bytes, findings)]:
        fuzzer.check(data)


def test_the_seeds_of_checkpoints_are_not_just_refused():
    assert {checkpoints.resume(seed).report.resumed for seed in checkpoints.seeds()} == {5120}
