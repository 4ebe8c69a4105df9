"""What ranks cost beside threads: on a long job, and on one that does next to nothing."""

import functools
import statistics

import fanfold as ff
from benchmarks.cluster.turns import times
from benchmarks.tables import print_heading, print_row, verdict
from examples import european_option

STRATEGIES = (None, "master-worker", "collective", "pipelined", "shuffle")
PATHS = 2**29
SHARE_OF_THREADS = 0.95
OVERHEAD_MS = 5


def _ranks(count):
    return {each or "automatic": ff.mpi(count, on=ff.cpu(threads=1), strategy=each) for each in STRATEGIES}


def against_threads(scale, rounds):
    trials = ff.trials(paths := int(PATHS * scale), seed=1)
    price = functools.partial(european_option.price, trials, params=european_option.OPTION)
    places = {"two threads": ff.cpu(threads=2), **_ranks(2)}
    seconds = times({name: (functools.partial(price, on=on), float) for name, on in places.items()}, rounds)
    threads = min(seconds.pop("two threads"))
    print(f"A European option from {paths:,} paths. Two threads take {threads:.3f} s.\n")
    print_heading("Two ranks of one thread", "Seconds", "Speed against threads", f"{SHARE_OF_THREADS:.0%}")
    for name, runs in seconds.items():
        share = threads / min(runs)
        print_row(name, f"{min(runs):.3f}", f"{share:.1%}", verdict(share >= SHARE_OF_THREADS))


def overhead(scale, rounds):
    job = ff.Job(lambda n: n * n, ff.sum)
    runs = max(int(60 * rounds * scale), 2)
    print(f"A warm sum of 4,096 squares on four ranks, {runs} times in a row.\n")
    print_heading("Strategy", "Median, ms", "Nine in ten, ms", f"Under {OVERHEAD_MS} ms")
    for name, on in _ranks(4).items():
        (seconds,) = times({name: (functools.partial(job, range(4096), on=on), int)}, runs).values()
        median, most = 1e3 * statistics.median(seconds), 1e3 * statistics.quantiles(seconds, n=10)[-1]
        print_row(name, f"{median:.2f}", f"{most:.2f}", verdict(median < OVERHEAD_MS))
