"""The most that the machine can do in a second, measured by the loops of limits.c."""

import functools
import time

import numpy as np

from benchmarks import baseline

READING, ARITHMETIC, DIVIDER, STORES = "bytes read", "operations", "divisions and roots", "byte stores"
READ_BYTES = 512 << 20  # as much as a memory-bound job reads
_FLAGS = ("-O3", "-fno-math-errno", "-ffp-contract=off", *baseline.WIDEST)


@functools.cache
def _memory():
    """NumPy's, so that it has the same kind of pages as the jobs' inputs. It starts on a cache line."""
    memory = np.ones(READ_BYTES + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:READ_BYTES]


def _ways_to_read():
    patterns = [(1, 0), (2, 0), (4, 0), (8, 0), (1, 4096), (4, 1024)]
    return [("read_memory", READ_BYTES, _memory(), streams, ahead) for streams, ahead in patterns]


# For each limit, the calls that might reach it.
PROBES = {
    READING: _ways_to_read,
    ARITHMETIC: lambda: [("multiply_and_add", 4 * 10**6), ("add_and_xor", 4 * 10**6)],
    DIVIDER: lambda: [("divide_and_root", 2 * 10**6)],
    STORES: lambda: [("store_bytes", 5 * 10**5)],
}


def measure(limit, seconds):
    """The best of as many short runs as a contender gets: with fewer, noise would flatter every share."""
    code = baseline.library("limits.c", _FLAGS)
    probes = [baseline.bound(code, *call) for call in PROBES[limit]()]
    best, end = 0, time.perf_counter() + seconds
    while not best or time.perf_counter() < end:
        best = max(best, *map(_rate, probes))
    return best


def _rate(probe):
    start = time.perf_counter()
    return probe() / (time.perf_counter() - start)
