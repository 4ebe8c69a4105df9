"""A process in which every library has the same number of threads, and the same cores to run them on.

Most libraries fix their threads as they load, so this module imports none of them.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "PJRT_NPROC",
)
# These would hold a contender to another device, or to another processor's code.
_OVERRIDES = ("FANFOLD_ON", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def threads():
    """How many each contender gets in this process."""
    return int(os.environ.get("OMP_NUM_THREADS") or cores())


def start(thread_count, **environment):
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, initializer=_confine, initargs=(thread_count, environment))


def once(thread_count, function, *arguments, **environment):
    with start(thread_count, **environment) as process:
        return process.submit(function, *arguments).result()


def _confine(thread_count, environment):
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, str(thread_count)), **environment)
    for name in _OVERRIDES:
        os.environ.pop(name, None)
    if hasattr(os, "sched_setaffinity"):  # helper threads that no setting governs stay on these cores too
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:thread_count])
