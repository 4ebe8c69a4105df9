"""Runs the parts of the benchmark, each in a process with the right number of threads."""

import contextlib
import datetime
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks import latency, memory, sizes, timing, worker
from benchmarks.workloads import WORKLOADS

PARTS = [*WORKLOADS, "latency", "sizes", "memory"]


def measured(names, thread_counts, scale, rounds):
    """Yields each part's name and entry for the results. One that fails is reported, and the rest go on."""
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(_Workers(Path(folder))) as workers:
        for name in names:
            start = time.perf_counter()
            try:
                figures = _figures(name, workers, thread_counts, scale, rounds)
            except Exception:
                print(f"{name} failed:\n{traceback.format_exc()}", file=sys.stderr)
                workers.close()  # it may have crashed one
                continue
            print(f"{name}: {time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)
            yield name, {"date": datetime.date.today().isoformat(), "rounds": rounds, "figures": figures}


def _figures(name, workers, thread_counts, scale, rounds):
    match name:
        case "latency":
            return worker.once(worker.cores(), latency.measure, rounds)
        case "sizes":
            return workers.run(max(thread_counts), sizes.measure, thread_counts, scale, rounds)
        case "memory":
            return memory.measure(workers.folder)
    return {
        str(threads): workers.run(threads, timing.measure, name, scale, rounds, workers.folder)
        for threads in thread_counts
    }


class _Workers:
    """A process for each thread count, kept so that the peers are imported once. One works at a time."""

    def __init__(self, folder):
        self.folder = folder
        self._processes = {}

    def run(self, threads, function, *arguments):
        if threads not in self._processes:
            self._processes[threads] = worker.start(threads)
        return self._processes[threads].submit(function, *arguments).result()

    def close(self):
        while self._processes:
            self._processes.popitem()[1].shutdown(cancel_futures=True)
