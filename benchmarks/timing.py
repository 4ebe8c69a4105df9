"""Times the contenders of a workload against each other, in this process and at its thread count."""

import math
import time
from dataclasses import asdict

import fanfold as ff
from benchmarks import answers, limits, worker, workloads

FANFOLD = "fanfold"
# A quick contender runs again until it has had this long in the round, as short runs are the noisiest.
TURN_SECONDS = 0.1
# A peer that is this many times slower than another is timed no more: it would take most of the run.
FAR_BEHIND = 2


def measure(name, scale, rounds, folder):
    """Each contender's best rate in units a second, and the machine's limit at the time.

    They take turns, so that a slow spell of the machine falls on all alike.
    """
    workload = workloads.build(name, scale, folder)
    device = ff.cpu(threads=worker.threads())
    peers, absent = prepared(workload.peers)
    runs = {FANFOLD: lambda: workload.fanfold(device), **peers}
    best, limit = first_calls(workload, runs), 0
    for _ in range(rounds):
        for who, run in runs.items():
            best[who] = min(best[who], shortest_time(run))
        limit = max(limit, limits.measure(workload.demand.limit, TURN_SECONDS))
        cut = FAR_BEHIND * min(best[who] for who in peers)
        runs = {who: run for who, run in runs.items() if who == FANFOLD or best[who] <= cut}
    if workload.demand.limit == limits.READING:  # a contender may have read faster than the probe
        limit = max(limit, workload.count * workload.demand.amount / min(best.values()))
    return {
        "count": workload.count,
        "unit": workload.unit,
        "rates": {who: workload.count / seconds for who, seconds in best.items()},
        "demand": asdict(workload.demand),
        "limit": limit,
        "absent": absent,
    }


def prepared(peers):
    """The functions to time, and why each of the rest is absent."""
    runs, absent = {}, {}
    for who, peer in peers.items():
        try:
            runs[who] = peer.prepare()
        except ImportError as error:
            absent[who] = str(error)
    return runs, absent


def first_calls(workload, runs):
    """Checks each peer's answer against fanfold's, which comes first. Gives the seconds that each took."""
    seconds = {}
    for who, run in runs.items():
        start = time.perf_counter()
        result = run()
        seconds[who] = time.perf_counter() - start
        if who == FANFOLD:
            ours = workload.answer(result)
        else:
            peer = workload.peers[who]
            allowed = workload.rounding + workload.noise * peer.has_own_generator
            answers.check(who, peer.answer(result), ours, allowed)
    return seconds


def shortest_time(run, turn_seconds=TURN_SECONDS):
    shortest = math.inf
    spent = 0
    while spent < turn_seconds:
        start = time.perf_counter()
        run()
        seconds = time.perf_counter() - start
        shortest = min(shortest, seconds)
        spent += seconds
    return shortest
