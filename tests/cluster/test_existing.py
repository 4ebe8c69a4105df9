"""Scripts that mpiexec starts on every rank."""

import os
import re
from pathlib import Path

import pytest
from ranks import is_alive, parent_of, pids_of, soon, under_mpiexec
from scripts import output_of

import fanfold as ff

EVERY_WAY = """
    import ctypes, itertools
    from typing import NamedTuple
    from fanfold.cluster.strategies import NAMES

    class Pair(NamedTuple):
        low: int
        high: int

    data = np.arange(30_000) if rank == 0 else None
    job = ff.Job(lambda x: Pair(x % 3, x), ff.sum)
    for name in NAMES:
        result = job.run(data, on=ff.mpi(strategy=name))
        assert type(result.value) is Pair and len(result.report.shares) == 3
        say(name, *result.value)
    os.environ["FANFOLD_ON"] = "mpi"
    say("keys", dict(ff.mapreduce(lambda x: (x % 2, 1), ff.by_key(ff.sum), data)))
    say("plain", ff.mapreduce(lambda i: len(f"{i:b}"), ff.sum, range(8), on=ff.mpi(on="python")))
    say("watch", *itertools.islice(ff.Job(lambda rng: 1, ff.count).watch(ff.trials()), 2))
    for bad in (range(-500, 500), ff.lines("no such file")):
        try:
            ff.mapreduce(lambda i: 1 // i, ff.sum, bad)
        except (ZeroDivisionError, ff.MissingFileError) as error:
            say(type(error).__name__, "in record 500" in str(getattr(error, "__notes__", "")))
    ctypes.CDLL(None).fesetround(0x800)  # upward, on x86
    rounded = ff.Job(lambda i: 1.0 + (i + 1) * 1e-30 > 1, ff.sum)
    say("rounded up", rounded(range(300), on=ff.mpi(on="python", strategy="collective")))
"""


@pytest.mark.suite("mpi", "mpich")
def test_every_rank_gets_the_value_or_the_error():
    done = under_mpiexec(3, EVERY_WAY)
    said = [f"{name} 30000 449985000" for name in ("master-worker", "collective", "pipelined", "shuffle")]
    said += ["keys {0: 15000, 1: 15000}", "plain 18", "watch 4096 5120"]
    said += ["ZeroDivisionError True", "MissingFileError False", "rounded up 0"]
    assert done.lines == sorted(f"{rank} {line}" for rank in range(3) for line in said), done.stderr
    assert done.returncode == 0


DYING = """
    def mapper(i):
        if i > 50 and os.environ.get("PMIX_RANK", os.environ.get("PMI_RANK")) == "2":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.001)
        return i

    for _ in range(2):
        say(ff.mapreduce(mapper, ff.sum, range(300), on=ff.mpi(on="python", strategy="collective")))
"""


@pytest.mark.suite("mpi")
def test_the_others_go_on_when_a_rank_dies():
    done = under_mpiexec(3, DYING, survives=True)
    assert done.lines == ["0 44850", "0 44850", "1 44850", "1 44850"], done.stderr


@pytest.mark.suite("mpi", "mpich")
def test_without_fault_tolerance_a_death_ends_the_job():
    done = under_mpiexec(3, DYING)
    assert done.returncode != 0 and not done.lines
    assert "signal 9" in done.stdout + done.stderr


@pytest.mark.suite("mpi")
def test_a_rank_that_raises_outside_a_job_holds_nobody_up():
    script = """
        for step in range(3):
            assert step != {2: 1, 0: 2}.get(rank)
            try:
                say(ff.mapreduce(abs, ff.sum, range(10), on=ff.mpi(on="python")))
            except ff.DeviceError as error:
                say(str(error)[:16])
    """
    lines = under_mpiexec(3, script).lines
    assert lines == ["0 45", "0 45", "1 45", "1 45", "1 rank 0 has ended", "2 45"]


@pytest.mark.suite("mpi")
def test_a_stopped_rank_does_not_hold_up_the_exit():
    script = """
        os.environ["FANFOLD_PATIENCE"] = "0.1"
        for step in range(2):
            if step and rank:
                os.kill(os.getpid(), signal.SIGSTOP)
            say(ff.mapreduce(abs, ff.sum, range(10), on=ff.mpi(on="python")))
    """
    done = under_mpiexec(2, script)
    assert done.lines[:3] == ["0 45", "0 45", "1 45"] and done.returncode == 1
    assert "is stopped, so MPI is aborted" in done.stderr


@pytest.mark.suite("mpi", "mpich")
def test_ranks_on_one_host_open_no_port_to_others_and_leave_nothing(capsys):
    with ff.mpi(2) as on:
        pids = pids_of(on)
        maps = "".join(Path(f"/proc/{pid}/maps").read_text() for pid in pids)
        shared = re.findall(r"/dev/shm/\S+", maps)
        assert shared and listening_addresses(pids) <= {"0100007F"}
    assert capsys.readouterr() == ("", "")
    assert soon(lambda: not any(map(is_alive, pids))) and not any(map(os.path.exists, shared))


def listening_addresses(pids):
    """MPICH's ranks inherit the socket of its mpiexec, which is not theirs."""

    def files_of(pid):
        return {path.resolve().name for path in Path(f"/proc/{pid}/fd").iterdir()}

    sockets = set().union(*(files_of(pid) - files_of(parent_of(pid)) for pid in pids))
    rows = [row.split() for table in Path("/proc/net").glob("tcp*") for row in table.read_text().splitlines()]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


@pytest.mark.suite("mpi")
def test_a_checkpoint_resumes_a_job_whose_rank_0_died(tmp_path):
    script = f"""
        import fanfold.checkpoints.checkpoint as checkpoints
        checkpoints.SECONDS_BETWEEN = checkpoints.WORK_PER_SAVE = 0
        path = {str(tmp_path / "saved")!r}

        def mapper(i):
            if os.environ["PMIX_RANK"] == "0" and os.path.exists(path) and not os.path.exists(path + ".died"):
                open(path + ".died", "w").close()
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(0.002)
            return i

        try:
            result = ff.Job(mapper, ff.sum).run(range(600), on=ff.mpi(on="python"), checkpoint=path)
            say(result.value, 0 < result.report.resumed < 600)
        except ff.DeviceError as error:
            say("checkpoint=" in str(error))
    """
    assert under_mpiexec(2, script, survives=True).lines == ["1 True"]
    assert under_mpiexec(2, script).lines == ["0 179700 True", "1 179700 True"]


@pytest.mark.suite("mpich")
def test_ranks_are_started_on_mpich_and_again_after_a_death(tmp_path):
    script = f"""
        import os, signal, sys
        from fanfold.cluster import strategies
        from fanfold.cluster.caller import mpiexec
        sys.stderr = open(os.devnull, "w")  # for what MPICH says of the death
        print(mpiexec.launcher().library)
        for name in strategies.NAMES:
            print(ff.mapreduce(lambda x: x * x, ff.sum, np.arange(30_000), on=ff.mpi(3, strategy=name)))

        def mapper(i):
            if os.environ["PMI_RANK"] == "1" and not os.path.exists({str(tmp_path / "died")!r}):
                open({str(tmp_path / "died")!r}, "w").close()
                os.kill(os.getpid(), signal.SIGKILL)
            return i

        report = ff.Job(mapper, ff.sum).run(range(100), on=ff.mpi(3, on="python"))
        print(report.value, report.report.devices["rank 0"].trouble)
    """
    said = [
        line
        for line in output_of(script).splitlines()
        if line and not line.startswith(("=", "YOUR", "This", "Please"))
    ]
    assert said == ["MPICH", *[str(sum(x * x for x in range(30_000)))] * 4, "4950 restarted"]
