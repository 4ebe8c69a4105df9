"""Times the jobs on files and keys, each in a process of its own: Polars fixes its threads on import."""

import multiprocessing
import os
import time

import numpy as np

import fanfold as ff
from benchmarks import memory, timing
from benchmarks.timing import FANFOLD

BUDGET_MIB = 128


def in_new_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def rates(name, folder, scale, threads, rounds):
    """The workload's unit, and each contender's best rate in units a second."""
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    return in_new_process(_rates, name, folder, scale, threads, rounds)


def _rates(name, folder, scale, threads, rounds):
    from benchmarks.data_workloads import WORKLOADS

    workload = WORKLOADS[name](folder, scale, threads)
    check_answers({who: as_dict(run()) for who, (run, as_dict) in workload.contenders.items()})
    best = {}
    for _ in range(rounds):
        for who, (run, _) in workload.contenders.items():
            best[who] = max(best.get(who, 0), workload.count / timing.shortest_time(run))
    return workload.unit, best


def check_answers(answers):
    ours = answers.pop(FANFOLD)
    for who, answer in answers.items():
        if answer.keys() != ours.keys():
            raise timing.Disagreement(f"{who} finds other keys than fanfold")
        if not np.allclose(np.ravel([answer[key] for key in ours]), np.ravel(list(ours.values())), rtol=1e-9):
            raise timing.Disagreement(f"{who} finds other values than fanfold")


def tenfold(path, rounds):
    """The One Billion Row job on a file, then on ten of it: the ratio of the times, and the MiB added."""
    from examples.billion_rows import summarise

    def seconds(paths):
        return min(timing.shortest_time(lambda: summarise(ff.lines(paths), on="cpu")) for _ in range(rounds))

    short, before = seconds(path), memory.peak()
    return seconds([path] * 10) / short, memory.peak() - before


def past_the_budget():
    """For keys and sums that take four times the budget: the peak as a multiple of it, and the seconds."""
    os.environ["FANFOLD_MEMORY"] = f"{BUDGET_MIB}MiB"
    count = 4 * (BUDGET_MIB << 20) // 16
    job = ff.Job(lambda n: (n * 0x9E3779B97F4A7C15 % 2**62, n / 4), ff.by_key(ff.sum))
    job(range(count // 1024), on="cpu")
    before, start = memory.peak(), time.perf_counter()
    sums = job(range(count), on="cpu")
    seconds, peak = time.perf_counter() - start, memory.peak() - before
    if len(sums) != count or sums[12 * 0x9E3779B97F4A7C15 % 2**62] != 3:
        raise timing.Disagreement("the spilled job lost keys")
    return peak / BUDGET_MIB, seconds
