"""As much of `python -m benchmarks.gpu` as can run with no GPU."""

import math

import numpy as np
import pytest

import fanfold as ff
from benchmarks.gpu import ROOT, timing, workloads
from benchmarks.gpu.__main__ import main
from benchmarks.gpu.corpus import run_corpus


@pytest.mark.suite("cuda")
def test_every_workload_runs_and_a_missing_peer_is_named(capsys, monkeypatch):
    monkeypatch.setitem(timing.PEERS, "CuPy", ("absent", "CuPy"))
    assert main(["--only", "benchmarks", "--peers", "CuPy", "--scale", "1e-7", "--rounds", "1"]) == 0
    output = capsys.readouterr().out
    assert all(f"| {name} |" in output for name in workloads.WORKLOADS)
    assert output.count("no peer ran: not judged") == 3 and "CuPy: ModuleNotFoundError" in output


@pytest.mark.suite("opencl")
def test_the_corpus_passes_only_if_tests_ran_and_none_failed(capsys):
    files = [ROOT / "tests/devices/gpu/test_absence.py"]
    assert run_corpus(ff.opencl(), files)
    assert "test_absence.py: 1 passed" in capsys.readouterr().out
    assert not run_corpus(ff.opencl(99), files)


def test_a_target_is_met_only_against_every_peer():
    def judged(target, ours, peers, copy=100.0):
        workload = workloads.Workload("pi", (), 1, "", 0, target)
        return timing.judged(
            workload, {timing.FANFOLD: ours, **dict(zip(timing.PEERS, peers, strict=False))}, copy
        )

    everyone = [1.0] * len(timing.PEERS)
    assert judged("peers", 2.0, everyone).endswith(": met")
    assert judged("peers", 2.0, [3.0, *everyone[1:]]).endswith("**missed**")
    assert judged("peers", 2.0, [ImportError(), *everyone[1:]]).endswith("not judged")
    assert judged("copy", 85.0, []).endswith(": met") and judged("copy", 84.0, []).endswith("**missed**")


def test_a_peer_with_another_answer_is_not_timed(monkeypatch):
    class Wrong(timing.Fanfold):
        def total(self, numbers):
            return lambda: math.fsum(numbers) * 1.01

    monkeypatch.setattr("benchmarks.gpu.with_fanfold.Wrong", Wrong, raising=False)
    monkeypatch.setitem(timing.PEERS, "wrong", ("with_fanfold", "Wrong"))
    rates = timing.measure(workloads.Workload("total", (np.ones(9),), 9, "", 1e-3), ff.cpu(), ["wrong"], 1)
    assert isinstance(rates["wrong"], timing.Disagreement)
