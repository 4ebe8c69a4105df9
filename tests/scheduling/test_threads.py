"""Real jobs on the pool: several threads, jobs inside jobs, fork, exit and Ctrl-C."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from scripts import PATIENCE, command, output_of

import fanfold as ff
from fanfold import pool


def triangle(i):
    total = 0
    for j in range(i):
        total += j
    return total


def triangles(n):
    """A loop of unknown length keeps even a small run on the pool."""
    return ff.Job(triangle, ff.sum).run(range(n), on=ff.cpu(threads=3)).value


def expected(n):
    return n * (n - 1) * (n - 2) // 6


def test_several_python_threads_at_once():
    sizes = list(range(500, 560))
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(triangles, sizes)) == list(map(expected, sizes))


def test_threads_are_reused():
    triangles(100)
    before = threading.active_count()
    for _ in range(200):
        triangles(100)
    assert threading.active_count() == before


def test_a_job_inside_until():
    seen = []
    ff.mapreduce(triangle, ff.sum, range(6000), until=lambda _: seen.append(triangles(50)))
    assert seen == [expected(50)] * 2


def test_a_job_inside_a_python_mapper():
    assert ff.mapreduce(triangles, ff.sum, [10, 20], on="python") == expected(10) + expected(20)


def test_a_job_runs_on_the_caller_if_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(pool, "_idle", [])
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert triangles(300) == expected(300)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_follow_the_affinity_of_the_caller():
    def affinity_in_pool():
        seen = []
        pool.share([lambda: seen.append(os.sched_getaffinity(0))], lambda: None, lambda: None)
        return seen[0]

    allowed = os.sched_getaffinity(0)
    assert affinity_in_pool() == allowed
    os.sched_setaffinity(0, {max(allowed)})
    try:
        assert affinity_in_pool() == {max(allowed)}
    finally:
        os.sched_setaffinity(0, allowed)
    assert affinity_in_pool() == allowed


JOB = """
        def job(n):
            return ff.mapreduce(lambda i: sum(1 for _ in range(i)), ff.sum, range(n), on=ff.cpu(threads=2))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_fork_even_while_another_thread_runs_jobs():
    script = """
        import multiprocessing, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        def busy():
            while not finished:
                job(2000)
        def fresh(n):
            return job(n) + ff.mapreduce(lambda i: 1, ff.sum, range(n))
        job(10)
        finished = False
        thread = threading.Thread(target=busy)
        thread.start()
        with multiprocessing.get_context("fork").Pool(3) as children:
            print(children.map(fresh, [10, 100, 1000]), job(100))
        finished = True
        thread.join()
    """
    assert output_of(JOB + script) == "[55, 5050, 500500] 4950"


@pytest.mark.parametrize("warm_up", ["job(10)", "pass"])
def test_at_interpreter_exit(warm_up):
    script = f"""
        import atexit
        atexit.register(lambda: print(job(100)))
        {warm_up}
    """
    assert output_of(JOB + script) == "4950"


@pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")
def test_ctrl_c_ends_any_job_and_the_next_one_runs():
    script = """
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def spin(i, *, step):
            while i >= 0:
                i = (i + step) % 7 if step > 0 else -1
            return i
        for on, mapper, records, params in [
            ("cpu", spin, range(1), dict(step=1)),
            ("cpu", spin, range(10**9), dict(step=1)),
            ("cpu", lambda i, step: i ^ step, range(2**62), dict(step=1)),
            ("python", spin, range(5), dict(step=1)),
        ]:
            job = ff.Job(mapper, ff.sum)
            for _ in range(3):
                job(range(3), params=dict(step=0), on=on)
            try:
                threading.Timer(0.15, print, ["running"], dict(flush=True)).start()
                job(records, params=params, on=on)
            except KeyboardInterrupt:
                print(job(range(3), params=dict(step=0), on=on), flush=True)
    """
    with subprocess.Popen(command(script), stdout=subprocess.PIPE, text=True) as child:
        watchdog = threading.Timer(PATIENCE, child.kill)
        watchdog.start()
        try:
            for value in (-3, -3, 3, -3):
                assert child.stdout.readline() == "running\n"
                child.send_signal(signal.SIGINT)
                assert child.stdout.readline() == f"{value}\n"
            assert child.wait() == 0
        finally:
            watchdog.cancel()
            child.kill()
