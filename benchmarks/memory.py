"""How much a job's peak memory grows with its record count. Linux only: it reads /proc."""

import multiprocessing
import re
from pathlib import Path

import numpy as np

import fanfold as ff
from examples import dot, european_option, histogram, kmeans

FEW, MANY = 2**20, 2**25  # records: a byte kept for each would show as 31 MiB
JOBS = ("dot-f32", "european-f32", "kmeans", "histogram")
_STATUS = Path("/proc/self/status")


def can_measure():
    return _STATUS.exists()


def growth(name):
    """In MiB. A peak never falls, so each job is measured in a fresh process."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_measure, (name,))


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


def peak():
    """The most resident memory that this process has had, in MiB."""
    return int(re.search(r"VmHWM:\s*(\d+) kB", _STATUS.read_text())[1]) / 1024
