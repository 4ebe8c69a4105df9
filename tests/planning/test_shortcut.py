"""A brief job that is like an earlier one has no Run, and nothing else about it differs."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from bits import assert_same_bits
from scripts import output_of

import fanfold as ff
from fanfold.planning import shortcut
from fanfold.running import Run

SCALE = 2.0
VALUES = np.random.default_rng(0).normal(size=300)


@pytest.fixture
def runs(monkeypatch):
    """The jobs that went the long way, when none is too slow for the short one."""
    runs, to_end = [], Run.to_end
    monkeypatch.setattr(Run, "to_end", lambda run: runs.append(1) or to_end(run))
    monkeypatch.setattr(shortcut, "seconds_alone", lambda workers: 1000.0)
    return runs


def identity(x):
    return x


@pytest.mark.parametrize(
    "reducer",
    [
        {"sum": ff.sum, "stats": ff.stats, "where": ff.argmax, "top": ff.top(3)},
        (ff.histogram(4, (-1, 1)), ff.collect),
        ff.first,
        ff.reducer(lambda a, b: max(a, b) + (SCALE - 2), -math.inf),
    ],
    ids=["kept", "growing", "stopping", "fold"],
)
def test_nothing_carries_over_from_one_job_to_the_next(runs, reducer):
    job = ff.Job(identity, reducer)
    inputs = [VALUES, VALUES[:7] * 1e100, np.array([0.5, math.inf]), VALUES[100:] / 1e100, VALUES[:1]]
    values = list(map(job, inputs))
    assert len(runs) == 1
    for each, value in zip(inputs, values, strict=True):
        assert_same_bits(value, job(each, on="python"))


def test_hashed_keys(runs):
    job = ff.Job(lambda i: (i % 3, i), ff.by_key(ff.sum))
    assert [dict(job(range(n))) for n in (6, 2, 4)] == [{0: 3, 1: 5, 2: 7}, {0: 0, 1: 1}, {0: 3, 1: 1, 2: 2}]
    assert len(runs) == 1


def test_every_call_reads_its_inputs_params_closure_and_globals(runs, monkeypatch):
    for n in range(2, 6):
        monkeypatch.setitem(globals(), "SCALE", float(n))
        table = np.arange(n + 1.0) * n

        def mapper(i, j, rng, *, k):
            return table[i] * SCALE + j * k + rng.random()  # noqa: B023

        inputs = ff.product(range(1, n), [n, 7]), ff.trials(seed=n)
        expected = ff.mapreduce(mapper, ff.sum, *inputs, params={"k": n}, on="python")
        assert ff.mapreduce(mapper, ff.sum, *inputs, params={"k": n}) == expected
    assert len(runs) == 4 + 1


def test_a_job_that_other_code_would_suit_better_gets_it(runs):
    job = ff.Job(lambda i, j: i * j, ff.sum)
    for columns, so_far in (500, 1), (600, 1), (2, 2), (3, 2):
        assert job(ff.product(range(3), range(columns))) == 3 * columns * (columns - 1) // 2
        assert len(runs) == so_far


def test_errors_arrive_as_ever(runs):
    job = ff.Job(lambda x: 6 // int(x) if x < 9 else None, ff.min)
    assert job(np.array([1.0, 2.0])) == 3
    with pytest.raises(ff.NoValueError):
        job(np.array([9.0]))
    with pytest.raises(ZeroDivisionError) as caught:
        job(np.array([6.0, 0.0, 0.0]))
    assert "in record 1, at " in caught.value.__notes__[0] and "6 // int(x)" in caught.value.__notes__[0]
    for bad in np.array(1.0), np.array([1j]):
        with pytest.raises(ff.ArgumentError):
            job(bad)
    assert [job(np.array([2.0])), job(np.array([1.0]))] == [3, 6]


def test_the_environment_is_read_at_every_call(runs, monkeypatch):
    job = ff.Job(lambda n: n * n, ff.sum)
    assert [job([3]), job([4])] == [9, 16]
    monkeypatch.setenv("FANFOLD_ON", "python")
    assert [job([2**40]), job([2**70])] == [2**80, 2**140]
    monkeypatch.setenv("FANFOLD_ON", "abacus")
    with pytest.raises(ff.DeviceError):
        job([3])


def test_threads_share_a_job(runs):
    job = ff.Job(lambda i: sum(1 for _ in range(i)), ff.sum)
    job(range(100), on=(one := ff.cpu(threads=1)))
    sizes = range(100, 400)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda n: job(range(n), on=one), sizes)) == [n * (n - 1) // 2 for n in sizes]
    assert len(runs) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_records_that_turn_out_heavy_leave_the_calling_thread_even_after_a_fork():
    script = """
        import os, warnings
        from fanfold.planning import shortcut
        warnings.simplefilter("ignore", DeprecationWarning)
        shortcut.seconds_alone = lambda workers: 0.05
        def spin(i, *, step):
            assert i != 1 or step == 0
            while i == 2 and step:
                i = (i + step) % 7
            return i
        job = ff.Job(spin, ff.sum)
        def hidden_failure():
            assert [job(range(4), params=dict(step=0)) for _ in range(3)] == [6, 6, 6]
            try:
                job(range(4), params=dict(step=7))
            except AssertionError as error:
                print(error.__notes__[0].partition(",")[0], flush=True)
        hidden_failure()
        if not os.fork():
            hidden_failure()
            os._exit(0)
        os.wait()
    """
    assert output_of(script).splitlines() == ["in record 1"] * 2
