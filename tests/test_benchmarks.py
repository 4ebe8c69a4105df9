"""The benchmarks run, and their peers agree with fanfold. Nothing here judges a time."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("numba", reason="needs the benchmarks extra")
pytestmark = pytest.mark.skipif(shutil.which("gcc") is None, reason="needs gcc")

import fanfold as ff  # noqa: E402
from benchmarks import data_timing, data_workloads, memory, targets, timing, workloads  # noqa: E402


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_the_c_baseline_computes_what_the_example_does(name):
    workload = workloads.build(name, scale=1e-3)
    timing.check_answers(workload, {timing.FANFOLD: workload.fanfold(ff.cpu()), timing.C: workload.c()})


@pytest.mark.parametrize("name", data_workloads.WORKLOADS)
def test_the_peers_on_files_and_keys_compute_what_fanfold_does(name, tmp_path):
    contenders = data_workloads.WORKLOADS[name](tmp_path, 2e-3, 2).contenders
    data_timing.check_answers({who: as_dict(run()) for who, (run, as_dict) in contenders.items()})


def test_a_peer_with_other_values_is_refused():
    with pytest.raises(timing.Disagreement, match="other values"):
        data_timing.check_answers({timing.FANFOLD: {1: 2.0}, "peer": {1: [2.001]}})


def test_a_wrong_peer_is_refused():
    workload = workloads.build("dot-f64", scale=1e-3)
    with pytest.raises(timing.Disagreement, match="C differs"):
        timing.check_answers(workload, {timing.FANFOLD: workload.c(), timing.C: workload.c() + 0.001})


def test_a_target_is_judged_at_its_worst_thread_count_and_halved_without_avx512():
    rates = {1: {"fanfold": 30, "C": 10, "Numba": 20}, 2: {"fanfold": 39, "C": 20, "Numba": 40}}

    def missed(has_avx512):
        return [
            verdict.subject for verdict in targets.speed_verdicts("pi", rates, has_avx512) if not verdict.met
        ]

    assert missed(False) == ["pi: against Numba", "pi: two threads against one"]
    assert missed(True) == ["pi: against Numba", "pi: against C on one core", "pi: two threads against one"]


@pytest.mark.skipif(not memory.can_measure(), reason="needs /proc")
def test_memory_does_not_grow_with_the_record_count():
    assert targets.memory_verdict("european-f32").met


def test_the_command_prints_rates_and_verdicts():
    command = [sys.executable, "-m", "benchmarks", "pi", "--threads", "1", "--rounds", "1", "--scale", "0.01"]
    run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert "| pi | trials | 1 |" in run.stdout
    assert "of 3 targets met" in run.stdout
