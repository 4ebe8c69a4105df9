"""The jobs of the checkpoints in this folder, which every later release must resume. Never remake one.

A job with a Python function in it has a file for each Python, whose bytecode is part of its identity.
Running this script adds those that are missing.
"""

import contextlib
import operator
import sys
from pathlib import Path

import numpy as np

import fanfold as ff
from fanfold.checkpoints import checkpoint

FOLDER = Path(__file__).parent
SCALE = 3
WORDS = ("fan", "fold", "map", "reduce", "sum")


def keyed(i, *, offset):
    return WORDS[i % 5], (i * SCALE + offset) / 7


def value(i):
    return i / 7 if i % 100 == 0 else None


def pair(i):
    return i % 3, i


PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
# For each file: the job, its inputs and its params.
JOBS = {
    "builtins": (
        ff.Job(abs, (ff.sum, ff.stats, ff.argmax, ff.top(3), ff.reducer(operator.add, 0.0))),
        [np.arange(-3000, 3000) / 7],
        {},
    ),
    f"hashed-{PYTHON}": (ff.Job(keyed, ff.by_key((ff.sum, ff.max))), [range(6000)], {"offset": 2}),
    f"collected-{PYTHON}": (ff.Job(value, ff.collect), [range(6000)], {}),
    f"dense-{PYTHON}": (ff.Job(pair, ff.by_key(ff.reducer(operator.xor, 0), keys=3)), [range(6000)], {}),
}

if __name__ == "__main__":
    checkpoint.SECONDS_BETWEEN = checkpoint.WORK_PER_SAVE = 0
    for name, (job, inputs, params) in JOBS.items():
        if not (path := FOLDER / f"{name}.checkpoint").exists():
            with contextlib.closing(job.watch(*inputs, params=params, checkpoint=path)) as values:
                next(values)
