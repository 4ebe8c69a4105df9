"""The benchmarks run, and their peers agree with fanfold. Nothing here judges a time."""

import shutil

import numpy as np
import pytest

pytest.importorskip("numba", reason="needs the benchmarks extra")
pytestmark = pytest.mark.skipif(shutil.which("gcc") is None, reason="needs gcc")

import fanfold as ff  # noqa: E402
from benchmarks import __main__ as command  # noqa: E402
from benchmarks import answers, memory, page, peers, sections, targets, timing, workloads  # noqa: E402
from benchmarks.results import PUBLISHED, Results  # noqa: E402
from benchmarks.workloads.workload import Peer  # noqa: E402

MACHINE = {"processor": "A processor", "cores": 2, "has AVX-512": True, "software": []}
# Numba, the only peer of the other shapes, compiles slowly. A million keys run the same code as a thousand.
CHECKED = [
    name
    for name, entry in workloads.WORKLOADS.items()
    if entry.group != workloads.SHAPES and "1e6" not in name
]


def is_quick_to_build(peer):
    if peers.library_of(peer) == peers.FAST_C:
        return peer in (peers.FAST_C, f"{peers.FAST_C} (in lanes)")
    return peers.library_of(peer) not in (peers.NUMBA, "JAX", "Dr.Jit", "xsum")


def results_with(machine=MACHINE, absent=(), **jobs):
    """Each job has its rates on one thread and on two."""
    rest = {"count": 1, "unit": "rows", "limit": 100, "absent": dict(absent)}
    rest["demand"] = {"limit": "bytes read", "amount": 8, "counted": ""}
    figures = {
        name: {"1": {"rates": one, **rest}, "2": {"rates": two, **rest}} for name, (one, two) in jobs.items()
    }
    return Results(
        machine, {name: {"date": "", "rounds": 1, "figures": each} for name, each in figures.items()}
    )


def missed(results):
    return {verdict.subject: verdict.measured for verdict in targets.verdicts(results) if not verdict.met}


@pytest.mark.parametrize("name", CHECKED)
def test_the_peers_compute_what_fanfold_does(name, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    workload = workloads.build(name, 1e-3, tmp_path)
    runs = {who: peer.prepare() for who, peer in workload.peers.items() if is_quick_to_build(who)}
    assert len(timing.first_calls(workload, {timing.FANFOLD: lambda: workload.fanfold(ff.cpu()), **runs})) > 1


def test_a_numba_peer_computes_what_fanfold_does():
    workload, numba = workloads.build("likelihood", 1e-3), f"{peers.NUMBA} (fastmath)"
    runs = {timing.FANFOLD: lambda: workload.fanfold(ff.cpu()), numba: workload.peers[numba].prepare()}
    assert len(timing.first_calls(workload, runs)) == 2


def test_building_with_fast_math_leaves_subnormal_numbers_on():
    workloads.build("dot-f64", 0).peers[peers.FAST_C].prepare()()
    assert (np.float64(2.0**-1022) / 2).view(np.int64) == 2**51


@pytest.mark.parametrize(
    ("theirs", "ours", "complaint"),
    [
        (2.001, 2.0, "differs"),
        (np.nan, 2.0, "differs"),
        ([2.0], [2.0, 2.0], "gives 1 values"),
        (answers.Keyed([1], [2.001]), answers.Keyed([1], [2.0]), "differs"),
        (answers.Keyed([3], [2.0]), answers.Keyed([1], [2.0]), "finds other keys"),
    ],
    ids=["value", "nan", "length", "keyed value", "key"],
)
def test_a_wrong_peer_is_refused(theirs, ours, complaint):
    with pytest.raises(answers.Disagreement, match=f"peer {complaint}"):
        answers.check("peer", theirs, ours, allowed=1e-9)


def test_an_absent_peer_is_named():
    runs, absent = timing.prepared({"Ghost (fast)": Peer(lambda: __import__("no_such_peer"))})
    assert not runs
    results = results_with(absent=absent, stencil=[{"fanfold": 1, "Numba": 1}] * 2)
    assert "**Ghost was absent**" in sections.all_of(results)["machine"]


def test_a_job_is_marked_if_the_machine_was_slow_while_it_ran():
    rates = [{"fanfold": 1, "Numba": 1}] * 2
    results = results_with(stencil=rates, rejection=rates)
    assert results.disturbed() == []
    results.figures("rejection")["2"]["limit"] /= 2
    assert "--update rejection" in sections.all_of(results)["machine"]


def test_the_page_shows_the_saved_figures():
    text = page.PAGE.read_text(encoding="utf-8")
    assert page.filled(text, Results.load(PUBLISHED)) == text


def test_a_job_is_judged_at_its_worst_thread_count_against_each_peers_best_setting():
    rates = {"fanfold": 30, "Numba": 20}, {"fanfold": 39, "Numba": 30, "Numba (fastmath)": 52}
    assert missed(results_with(stencil=rates)) == {"Jobs of other shapes, against Numba": "0.75x"}


def test_a_target_against_plain_c_is_halved_without_avx512():
    rates = {"fanfold": 30, "C -O3": 10}, {"fanfold": 60, "C -O3": 20}
    assert missed(results_with(pi=rates)) == {"Pi, against C -O3 on one core": "3.00x"}
    assert missed(results_with(MACHINE | {"has AVX-512": False}, pi=rates)) == {}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The command, with nothing timed. Gives the parts that it asked for, and what it published."""
    monkeypatch.setattr(command, "UNFINISHED", tmp_path / "unfinished.json")
    monkeypatch.setattr(command, "PARTS", ["stencil", "rejection"])
    monkeypatch.setattr(command.worker, "once", lambda *_: MACHINE)
    part = results_with(stencil=[{"fanfold": 1, "Numba": 1}] * 2).parts["stencil"]

    def run(*arguments, failing=None):
        asked, published = [], []
        monkeypatch.setattr(command, "publish", published.append)
        monkeypatch.setattr(
            command,
            "measured",
            lambda names, *_: asked.extend(names) or [(each, part) for each in names if each != failing],
        )
        command.main(arguments)
        return asked, [list(results.parts) for results in published]

    return run


@pytest.mark.parametrize("arguments", [["stencil"], ["--scale", "0.5"]], ids=["partial", "scaled"])
def test_only_a_whole_run_writes_the_page(run, arguments):
    assert run(*arguments)[1] == []
    assert run()[1] == [["stencil", "rejection"]]


def test_a_run_with_a_failure_resumes_where_it_failed(run):
    with pytest.raises(SystemExit, match="Failed: rejection"):
        run(failing="rejection")
    assert run("--resume") == (["rejection"], [["stencil", "rejection"]])


def test_figures_from_two_machines_are_never_mixed(run, tmp_path, monkeypatch):
    monkeypatch.setattr(command, "PUBLISHED", tmp_path / "results.json")
    Results(MACHINE | {"cores": 64}).save(command.PUBLISHED)
    with pytest.raises(SystemExit, match="another machine"):
        run("stencil", "--update")


@pytest.mark.skipif(not memory.can_measure(), reason="needs /proc")
def test_memory_does_not_grow_with_the_record_count():
    assert memory.growth("european-f32") < targets.MEMORY_GROWTH_MIB


def test_the_command_prints_rates_and_verdicts(capsys, monkeypatch):
    monkeypatch.setattr(command.worker, "once", lambda _, describe: describe())  # saves a process
    command.main(["keyed-sum-1e3", "--threads", "1", "--rounds", "1", "--scale", "0.001"])
    printed = capsys.readouterr().out
    assert "| Sum, 1e3 hashed keys (" in printed
    assert "of 1 targets met" in printed
