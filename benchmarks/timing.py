"""Times the contenders of a workload against each other."""

import math
import time

import numba
import numpy as np
from threadpoolctl import threadpool_limits

import fanfold as ff
from benchmarks import baseline, numba_kernels

FANFOLD, C, NUMBA, FASTMATH, BLAS = CONTENDERS = ("fanfold", "C", "Numba", "Numba fastmath", "BLAS")

# A quick contender runs again until it has had this long in the round, as short runs are the noisiest.
TURN_SECONDS = 0.1


class Disagreement(Exception):
    """A peer's answer is not fanfold's, so comparing their speeds would mean nothing."""


def rates(workload, thread_counts, rounds):
    """Each contender's best rate, in units a second, by thread count.

    Contenders and thread counts take turns, so that a slow spell of the machine falls on all alike.
    """
    best = {threads: {} for threads in thread_counts}
    # These first runs also compile.
    check_answers(workload, {name: run() for name, run in _contenders(workload, max(thread_counts)).items()})
    for _ in range(rounds):
        for threads in thread_counts:
            for name, run in _contenders(workload, threads).items():
                rate = workload.count / shortest_time(run)
                best[threads][name] = max(best[threads].get(name, 0), rate)
    return best


def set_peer_threads(threads):
    numba.set_num_threads(threads)
    baseline.set_threads(threads)
    threadpool_limits(threads, user_api="blas")


def _contenders(workload, threads):
    set_peer_threads(threads)
    device = ff.cpu(threads=threads)
    kernel, *arguments = workload.numba
    contenders = {
        FANFOLD: lambda: workload.fanfold(device),
        C: workload.c,
        NUMBA: lambda: numba_kernels.compiled(kernel, fastmath=False)(*arguments),
        FASTMATH: lambda: numba_kernels.compiled(kernel, fastmath=True)(*arguments),
        BLAS: workload.blas,
    }
    return {name: run for name, run in contenders.items() if run is not None}


def check_answers(workload, answers):
    answers = {name: np.ravel(answer).astype(np.float64) for name, answer in answers.items()}
    ours = answers.pop(FANFOLD)
    for name, answer in answers.items():
        allowed = workload.rounding + (workload.noise if name in (NUMBA, FASTMATH) else 0)
        difference = np.abs(answer - ours).sum() / np.abs(ours).sum()
        if not difference <= allowed:
            raise Disagreement(f"{name} differs from fanfold by {difference:.1e}, past {allowed:.1e}")


def shortest_time(run):
    shortest = math.inf
    spent = 0
    while spent < TURN_SECONDS:
        start = time.perf_counter()
        run()
        seconds = time.perf_counter() - start
        shortest = min(shortest, seconds)
        spent += seconds
    return shortest
