"""Speed-up over one thread of plain C against the size of the problem, as Yeung et al. plot it."""

import functools

import fanfold as ff
from benchmarks import baseline, timing, worker, workloads

# For each job, the power of ten at which it ends.
LARGEST = {"pi": 9, "european-f32": 8, "nbody": 9, "dot-f32": 8}
TURN_SECONDS = 0.02
LONG_ENOUGH = 0.5  # seconds: such a run is steady, and is not repeated


def measure(thread_counts, scale, rounds):
    baseline.set_threads(1)
    try:
        return {
            name: _curves(name, thread_counts, scale * 10**power, rounds) for name, power in LARGEST.items()
        }
    finally:
        baseline.set_threads(worker.threads())


def _curves(name, thread_counts, largest, rounds):
    counts, speedups = [], {str(threads): [] for threads in thread_counts}
    size = 100
    while size <= max(largest, 100):
        workload = workloads.WORKLOADS[name].builder(size)
        runs = {
            str(threads): functools.partial(workload.fanfold, ff.cpu(threads)) for threads in thread_counts
        }
        for run in runs.values():
            run()  # compiles
        best = _best_times(runs | {baseline.PLAIN: workload.peers[baseline.PLAIN].prepare()}, rounds)
        counts.append(workload.count)
        for threads, curve in speedups.items():
            curve.append(best[baseline.PLAIN] / best[threads])
        size *= 10
    return {"unit": workload.unit, "counts": counts, "speedups": speedups}


def _best_times(runs, rounds):
    best = {who: timing.shortest_time(run, TURN_SECONDS) for who, run in runs.items()}
    for _ in range(rounds - 1):
        for who, run in runs.items():
            if best[who] < LONG_ENOUGH:
                best[who] = min(best[who], timing.shortest_time(run, TURN_SECONDS))
    return best
