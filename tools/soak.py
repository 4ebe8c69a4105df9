"""Run 100,000 jobs, and then 2,000 distinct mappers, and fail if the process keeps growing. Linux only."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import fanfold as ff

MOST_GROWTH = 16  # MiB in the second half of a run, by when every cache is full
VALUES = np.arange(100)


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def same_mapper(number: int) -> None:
    """A brief call takes a shortcut, so every tenth job goes the long way, for its report."""
    job = ff.Job(lambda x: x + number, ff.sum)
    total = job(VALUES) if number % 10 else job.run(VALUES).value
    assert total == VALUES.sum() + number * len(VALUES)


def new_mapper(number: int) -> None:
    assert ff.mapreduce(eval(f"lambda x: x + {number}"), ff.max, VALUES) == VALUES[-1] + number


def stays_bounded(title: str, run: Callable[[int], None], count: int) -> bool:
    sizes = []
    for half in range(count // 2), range(count // 2, count):
        for number in half:
            run(number)
        sizes.append(resident_mib())
    print(f"{count:,} {title}: {sizes[0]:.0f} MiB halfway, {sizes[1]:.0f} MiB at the end", flush=True)
    return sizes[1] - sizes[0] <= MOST_GROWTH


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FANFOLD_CACHE"] = cache
        verdicts = [stays_bounded("jobs", same_mapper, 100_000), stays_bounded("mappers", new_mapper, 2000)]
    sys.exit(not all(verdicts))
