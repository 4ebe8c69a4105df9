"""How much a job's peak memory grows with its input. Linux only: it reads /proc.

A peak never falls, so each job is measured in a fresh process.
"""

import re
import time
import timeit
from pathlib import Path

import numpy as np

import fanfold as ff
from benchmarks import worker
from benchmarks.answers import Disagreement
from examples import billion_rows, dot, european_option, histogram, kmeans

FEW, MANY = 2**20, 2**25  # records: a byte kept for each would show as 31 MiB
JOBS = ("dot-f32", "european-f32", "kmeans", "histogram")
BUDGET_MIB = 128
_STATUS = Path("/proc/self/status")


def can_measure():
    return _STATUS.exists()


def measure(folder):
    path = folder / "measurements.txt"
    billion_rows.write_measurements(path, 10**7)
    slowdown, added = worker.once(worker.cores(), _tenfold, path)
    share, seconds = worker.once(worker.cores(), _past_the_budget, FANFOLD_MEMORY=f"{BUDGET_MIB}MiB")
    return {
        "added MiB": {name: growth(name) for name in JOBS} | {"billion-rows": added},
        "tenfold time": slowdown,
        "share of budget": share,
        "spill seconds": seconds,
    }


def growth(name):
    """In MiB, from FEW records to MANY."""
    return worker.once(worker.cores(), _measure, name)


def _measure(name):
    run = _prepare(name)
    run(FEW)
    before = peak()
    run(MANY)
    return peak() - before


def _prepare(name):
    """Make all the inputs, with no temporaries, and return a function that runs on the first so many."""
    rng = np.random.default_rng(1)
    if name == "european-f32":
        return lambda count: european_option.price(ff.trials(count), params=european_option.OPTION, on="cpu")
    if name == "kmeans":
        points = rng.random((MANY, kmeans.DIMENSIONS), np.float32)
        return lambda count: kmeans.step(
            points[:count], params={"centres": points[: kmeans.CLUSTERS]}, on="cpu"
        )
    values = rng.random(MANY, np.float32)
    if name == "histogram":
        return lambda count: histogram.histogram(values[:count], on="cpu")
    return lambda count: dot.dot(values[:count], values[:count], on="cpu")


def _tenfold(path):
    """The One Billion Row job on a file, then on ten of it: the ratio of the times, and the MiB added."""

    def seconds(paths):
        return min(
            timeit.repeat(lambda: billion_rows.summarise(ff.lines(paths), on="cpu"), number=1, repeat=4)
        )

    short, before = seconds(path), peak()
    return seconds([path] * 10) / short, peak() - before


def _past_the_budget():
    """For keys and sums that take four times the budget: the peak as a multiple of it, and the seconds."""
    count = 4 * (BUDGET_MIB << 20) // 16
    job = ff.Job(lambda n: (n * 0x9E3779B97F4A7C15 % 2**62, n / 4), ff.by_key(ff.sum))
    job(range(count // 1024), on="cpu")
    before, start = peak(), time.perf_counter()
    sums = job(range(count), on="cpu")
    seconds, added = time.perf_counter() - start, peak() - before
    if len(sums) != count or sums[12 * 0x9E3779B97F4A7C15 % 2**62] != 3:
        raise Disagreement("the spilled job lost keys")
    return added / BUDGET_MIB, seconds


def peak():
    """The most resident memory that this process has had, in MiB."""
    return int(re.search(r"VmHWM:\s*(\d+) kB", _STATUS.read_text())[1]) / 1024
