"""Ranks that are killed, stopped or slow, and callers that are."""

import math
import os
import random
import signal
import subprocess
import time

import numpy as np
import pytest
from bits import assert_same_bits
from ranks import cpu_seconds, is_alive, pids_of, signalled, soon
from scripts import PATIENCE, command, output_of

import fanfold as ff
from fanfold.cluster.spread.pieces import Holders
from fanfold.cluster.strategies import NAMES

pytestmark = pytest.mark.suite("mpi")


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setenv("FANFOLD_PATIENCE", "0.25")


def churn(line):
    state = np.uint64(len(line))
    for _ in range(1000):
        state = (state * np.uint64(6364136223846793005) + np.uint64(line[-1])) ^ (state >> np.uint64(29))
    return line, float(state) / 3


def dawdle(i):
    time.sleep(0.002)
    return i % 7, i / 3


def faulty_runs(seeds, folder):
    """For each, whether the signal came during the job. Every value is checked."""
    for number in range(8):
        (folder / f"{number}.txt").write_bytes(b"\n".join(b"%d" % (i * number) for i in range(2000)))
    jobs = [
        (ff.Job(churn, ff.by_key(ff.sum)), ff.lines(folder / "*.txt"), "cpu"),
        (ff.Job(lambda x: (x % 250_007, x / 3), ff.by_key(ff.sum)), np.arange(300_000) * 7919, "cpu"),
        (ff.Job(dawdle, ff.by_key(ff.sum)), range(100), "python"),
    ]
    truths = [job(records, on=device).to_arrow() for job, records, device in jobs]
    durations = {}
    for seed in seeds:
        choices, which = random.Random(seed), seed % len(jobs)
        job, records, device = jobs[which]
        on = ff.mpi(3, on=device, strategy=NAMES[seed % len(NAMES)])
        number = choices.choice([signal.SIGKILL, *[signal.SIGSTOP] * 3])
        victim = pids_of(on)[choices.choice([0, 1, 1, 1, 1, 2, 2, 2, 2])]
        # Ranks that are cold spend most of a job loading it, which is only one of the moments to try.
        for _ in range(2 if which not in durations else choices.random() < 0.8):
            durations[which] = min(job.run(records, on=on).report.seconds, durations.get(which, math.inf))
        try:
            with signalled(victim, number, choices.uniform(0, durations[which])) as was_inside:
                value = job(records, on=on)
        finally:
            if number == signal.SIGSTOP and is_alive(victim):
                os.kill(victim, signal.SIGCONT)
        assert value.to_arrow().equals(truths[which]), f"seed {seed}"
        if number == signal.SIGKILL:  # so that the ranks have been replaced before the next is chosen
            assert soon(lambda: victim not in pids_of(on))  # noqa: B023
        yield was_inside[0]


def test_fifty_runs_in_a_row_with_a_rank_killed_or_stopped(tmp_path):
    assert sum(faulty_runs(range(50), tmp_path)) >= 25


def once(marker, action, at):
    """A mapper that does something the first time that a rank other than 0 meets a record from `at` on."""

    def mapper(i):
        if i >= at and os.environ["PMIX_RANK"] != "0" and not marker.exists():
            marker.touch()
            action()
        time.sleep(0.001)
        return i

    return mapper


@pytest.mark.parametrize(
    ("strategy", "action"),
    [("master-worker", lambda: os._exit(1)), ("pipelined", lambda: os.kill(os.getpid(), signal.SIGKILL))],
    ids=["exit", "kill"],
)
def test_a_death_is_reported_and_the_next_job_has_every_rank(strategy, action, tmp_path):
    on = ff.mpi(3, on="python", strategy=strategy)
    result = ff.Job(once(tmp_path / "met", action, 60), ff.collect).run(range(300), on=on)
    assert result.value.tolist() == list(range(300))
    assert "(died)" in repr(result.report)
    assert all(map(is_alive, pids_of(on)))


@pytest.mark.parametrize("strategy", ["master-worker", "collective"])
def test_the_spans_of_a_slow_rank_run_elsewhere(strategy, tmp_path):
    def linger():
        while True:
            time.sleep(0.01)

    on = ff.mpi(3, on="python", strategy=strategy)
    assert_same_bits(
        ff.mapreduce(once(tmp_path / "met", linger, 60), ff.collect, range(200), on=on), np.arange(200)
    )
    assert (tmp_path / "met").exists()


def test_a_stopped_rank_takes_part_again_when_it_goes_on():
    on, job = ff.mpi(3, strategy="collective"), ff.Job(lambda i: i, ff.sum)
    stopped = pids_of(on)[2]
    os.kill(stopped, signal.SIGSTOP)
    try:
        results = [job.run(range(999), on=on) for _ in range(3)]
    finally:
        os.kill(stopped, signal.SIGCONT)
    assert [(each.value, each.report.devices["rank 2"].trouble) for each in results] == [
        (498501, "stalled")
    ] * 3
    assert soon(lambda: job.run(range(999), on=on).report.shares["rank 2"] > 0)


def test_a_mapper_that_kills_every_rank_is_an_error():
    with pytest.raises(ff.DeviceError, match="rank 0 was lost 3 times"):
        ff.mapreduce(lambda i: os._exit(1), ff.sum, range(9), on=ff.mpi(1, on="python"))


def test_ranks_that_cannot_start_say_why(monkeypatch):
    monkeypatch.setenv("FANFOLD_MPIEXEC", "no-such-mpiexec")
    with pytest.raises(ff.DeviceError, match="no such program"):
        ff.mapreduce(abs, ff.sum, range(9), on="mpi")
    monkeypatch.delenv("FANFOLD_MPIEXEC")
    monkeypatch.setenv("OMPI_MCA_pml", "nonsense")
    # A rank may abort before Open MPI has passed on the message that names the setting.
    with pytest.raises(
        ff.DeviceError, match=r"(?s)could not start 4 ranks.*(nonsense|error occurred in MPI_Init)"
    ):
        ff.mapreduce(abs, ff.sum, range(9), on=ff.mpi(4))


def test_a_rank_killed_as_it_starts_costs_another_start(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        f"import os, time\nmarker = {str(tmp_path / 'met')!r}\n"
        "if os.environ.get('PMIX_RANK') == '1' and not os.path.exists(marker):\n"
        "    open(marker, 'w').close(), time.sleep(0.5), os.kill(os.getpid(), 9)"
    )
    script = f"""
        import os
        os.environ["PYTHONPATH"] = {str(tmp_path)!r}
        print(ff.mapreduce(abs, ff.sum, range(10), on=ff.mpi(2, on="python")))
    """
    assert output_of(script) == "45" and (tmp_path / "met").exists()


def test_idle_ranks_do_not_spin():
    on = ff.mpi(5, on="python", strategy="collective")
    pids = pids_of(on)
    ff.mapreduce(abs, ff.sum, range(5), on=on)
    before = sum(map(cpu_seconds, pids))
    ff.mapreduce(time.sleep, ff.count, [0.2] * 5, on=on)
    time.sleep(0.8)
    assert sum(map(cpu_seconds, pids)) - before < 0.25


def copies_sent(_):
    """By this rank, of messages that hold a megabyte. One call starts the count, and the next ends it."""
    from fanfold.cluster.rank.post import Post
    from fanfold.cluster.wire import flat

    send = Post.send
    if hasattr(send, "copies"):
        Post.send = send.usual
        return send.copies

    def counting(post, ranks, message):
        counting.copies += len(set(ranks) - {0}) * (len(flat.packed(message)) > 10**6)
        send(post, ranks, message)

    counting.copies, counting.usual, Post.send = 0, send, counting
    return 0


def test_large_params_go_down_a_tree_and_round_a_rank_that_is_lost(monkeypatch):
    table, on = np.arange(200_000), ff.mpi(5, on="python")
    job = ff.Job(lambda i: int(table[i * 999]), ff.collect)

    def run():
        result = job.run(range(200), on=on)
        assert result.value.tolist() == table[::999][:200].tolist()
        return result.report.devices["rank 3"].trouble

    counted = ff.Job(copies_sent, ff.sum)
    with monkeypatch.context() as patch:
        patch.setenv("FANFOLD_PATIENCE", "30")
        relay = pids_of(on)[3]  # which passes them on to rank 4
        assert soon(
            lambda: not any(each.trouble for each in job.run(range(9), on=on).report.devices.values())
        )
        assert (counted(Holders([0]), on=on), run(), counted(Holders([0]), on=on)) == (0, None, 3)
    os.kill(relay, signal.SIGSTOP)
    try:
        assert run() == "stalled"
    finally:
        os.kill(relay, signal.SIGCONT)
    assert soon(lambda: run() is None)


CALLER = """
    import os, sys, time
    from fanfold.cluster.caller.linking import link_of
    on = ff.mpi(2, on="python")
    ff.mapreduce(abs, ff.sum, range(1), on=on)
    if not os.fork():  # a child that lives on must not keep them
        os.close(1)
        sys.stdin.read()
        os._exit(0)
    print(*link_of(on).started.pids, flush=True)
    def forever(i):
        print("running", flush=True)
        while True:
            time.sleep(0.01)
    try:
        ff.mapreduce(forever, ff.sum, range(1), on=on)
    except KeyboardInterrupt:
        print("then", ff.mapreduce(abs, ff.sum, range(10), on=on), flush=True)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill"])
def test_no_rank_outlives_its_caller(number, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FANFOLD_PATIENCE", "60")
    folder = tmp_path_factory.mktemp("t")
    with subprocess.Popen(
        command(CALLER),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(folder)},
    ) as caller:
        try:
            pids = list(map(int, caller.stdout.readline().split()))
            assert caller.stdout.readline() == "running\n"
            os.kill(pids[0], signal.SIGSTOP) if number == signal.SIGKILL else None
            caller.send_signal(number)
            caller.wait(PATIENCE)
            assert ("then 45" in caller.stdout.read()) == (number == signal.SIGINT)
            assert soon(lambda: not any(map(is_alive, pids)))
            assert soon(lambda: not list(folder.glob("fanfold-*")))
        finally:
            caller.kill()


def test_a_checkpoint_resumes_on_any_number_of_ranks(tmp_path, monkeypatch):
    monkeypatch.setattr("fanfold.checkpoints.checkpoint.SECONDS_BETWEEN", 0.0)
    monkeypatch.setattr("fanfold.checkpoints.checkpoint.WORK_PER_SAVE", 0.0)
    monkeypatch.setattr("fanfold.inputs.files.lines.PIECE_BYTES", 5000)
    (tmp_path / "lines.txt").write_bytes(b"\n".join(b"%d" % i for i in range(9000)))
    job, lines, path = ff.Job(churn, ff.by_key(ff.sum)), ff.lines(tmp_path / "lines.txt"), tmp_path / "saved"
    watched = job.watch(lines, on=ff.mpi(3, strategy="pipelined"), checkpoint=path)
    assert len(next(watched)) == 4096
    watched.close()
    result = job.run(lines, on=ff.mpi(2), checkpoint=path)
    assert (result.report.resumed, path.exists()) == (4096, False)
    assert_same_bits(result.value, job(lines))
