"""The collective strategies on real ranks, with faults in the middle of their operations."""

import os
import signal
import time

import numpy as np
import pytest
from bits import assert_same_bits
from partial_jobs import JOBS, RECORDS

import fanfold as ff
from fanfold.cluster import collectives
from fanfold.cluster.spread.pieces import Holders

pytestmark = pytest.mark.suite("mpi")


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("on", ["cpu", "python"])
def test_every_kind_of_part_gives_the_bits_of_one_machine(on, name):
    job = ff.Job(*JOBS[name])
    expected = job(range(RECORDS), on=on)
    for strategy in collectives.NAMES:
        tasks = collectives.named(strategy, records=300 if on == "cpu" else 700)
        assert_same_bits(job(range(RECORDS), on=ff.mpi(3, on=on, strategy=tasks)), expected)


@pytest.mark.parametrize("strategy", collectives.NAMES)
def test_large_inputs_and_partials_go_in_several_calls(strategy, monkeypatch):
    monkeypatch.setenv("FANFOLD_MEMORY", "16M")
    keys = np.random.default_rng(1).integers(0, 600_000, 400_000)
    job = ff.Job(lambda key: (key, key), (ff.by_key((ff.sum, ff.argmin), keys=600_000), ff.by_key(ff.count)))
    dense, hashed = job(keys, on=ff.mpi(3, strategy=collectives.named(strategy, records=150_000)))
    distinct, counts = np.unique(keys, return_counts=True)
    assert np.array_equal(hashed.key_column, distinct) and np.array_equal(hashed.value_column, counts)
    assert_same_bits(dense, job(keys)[0])


def test_an_exception_inside_a_user_defined_operation_reaches_the_caller():
    def add(a, b):
        assert a + b < 250, "too many"
        return a + b

    job = ff.Job(lambda n: (0, 1), ff.by_key(ff.reducer(add, 0), keys=2))
    on = ff.mpi(3, strategy=collectives.named("pipelined", records=100))
    with pytest.raises(AssertionError, match="too many"):
        job(range(300), on=on)
    assert job(range(100), on=on).tolist() == [100, 0]


@pytest.mark.parametrize("window", [1, 2, 5])
def test_a_rank_runs_ahead_of_a_slow_one_by_the_window_and_no_more(window, tmp_path):
    def mapper(n):
        if n % 2:
            (tmp_path / str(n)).touch()
        elif n == 0:
            while len(os.listdir(tmp_path)) < window:
                time.sleep(0.01)
            time.sleep(0.1)
            return len(os.listdir(tmp_path))

    on = ff.mpi(2, on="python", strategy=collectives.named("pipelined", window, records=1))
    assert ff.mapreduce(mapper, ff.sum, range(20), on=on) == window


def arm(operation, number):
    """Rank 1 will send itself this signal, just after it has next begun this operation. Gives its pid."""

    def mapper(rank):
        from fanfold.cluster.collectives.lanes import Lane

        usual = getattr(Lane, operation)

        def faulty(*arguments):
            setattr(Lane, operation, usual)
            exchange = usual(*arguments)
            begun = next(exchange)
            os.kill(os.getpid(), number)
            yield begun
            return (yield from exchange)

        setattr(Lane, operation, faulty)
        return os.getpid()

    return ff.mapreduce(mapper, ff.sum, Holders([1]), on=ff.mpi(3, on="python", strategy="master-worker"))


FAULTS = [
    ("collective", "scatter", signal.SIGKILL),
    ("collective", "allgather", signal.SIGKILL),
    ("pipelined", "reduce", signal.SIGKILL),
    ("pipelined", "reduce", signal.SIGSTOP),
    ("shuffle", "alltoall", signal.SIGKILL),
    ("shuffle", "send", signal.SIGSTOP),
]


@pytest.mark.parametrize(
    ("strategy", "operation", "number"), FAULTS, ids=lambda each: getattr(each, "name", each)
)
def test_a_rank_lost_inside_an_operation_costs_only_time(strategy, operation, number):
    job, on = ff.Job(*JOBS["numbers"]), ff.mpi(3, strategy=collectives.named(strategy, records=200))
    expected, pid = job(range(RECORDS)), arm(operation, number)
    try:
        run = job.run(range(RECORDS), on=on)
    finally:
        if number == signal.SIGSTOP:
            os.kill(pid, signal.SIGCONT)
    assert run.report.devices["rank 1"].trouble == ("died" if number == signal.SIGKILL else "stalled")
    assert_same_bits(run.value, expected)
    if number == signal.SIGSTOP:  # the operations that it left unfinished must not meet a later job's
        for _ in range(2):
            assert_same_bits(job(range(RECORDS), on=on), expected)


def test_the_benchmarks_print_their_tables(capsys):
    from benchmarks.cluster import pipelining, ranks

    ranks.against_threads(scale=1e-3, rounds=1)
    assert "| pipelined |" in capsys.readouterr().out
    blocking, pipelined, work = pipelining.mean_seconds((0.001, 0.002), size=64, ranks=2, rounds=1)
    assert min(blocking, pipelined) > work > 0.01  # the tasks did sleep
