"""What "pipelined" gains over "collective", with ten sleeping tasks a rank and a reduction after each."""

import functools
import os
import statistics
import subprocess
import sys

import numpy as np

import fanfold as ff
from benchmarks.cluster.turns import times
from benchmarks.tables import print_heading, print_row, verdict
from fanfold.cluster.workload import Workload

RANKS, TASKS_A_RANK = 8, 10
SIZES = {"8 B": 8, "32 KiB": 1 << 15, "512 KiB": 1 << 19}
STATIC, DYNAMIC = (0.05, 0.05), (0.00001, 0.1)  # the shortest and the longest task, in seconds
LESS_OVERHEAD, LESS_TIME = 0.27, 0.25
RATE = "1gbit"


def over_shared_memory(scale, rounds):
    ranks = max(round(RANKS * scale), 2)
    print(f"{ranks} ranks. Overhead is the time less the mean of what the ranks' tasks take. Means, in ms.\n")
    print_heading(
        "Tasks", "Reduction", "Collective", "Pipelined", "Overheads", "Less overhead", "Less time", "Target"
    )
    for durations in STATIC, DYNAMIC:
        for label, size in SIZES.items():
            blocking, pipelined, work = mean_seconds(durations, size, ranks, rounds)
            less_overhead, less_time = (blocking - pipelined) / (blocking - work), 1 - pipelined / blocking
            print_row(
                "static" if durations == STATIC else "dynamic",
                label,
                f"{1e3 * blocking:.0f}",
                f"{1e3 * pipelined:.0f}",
                f"{1e3 * (blocking - work):.0f} and {1e3 * (pipelined - work):.0f}",
                f"{less_overhead:.0%}",
                f"{less_time:.0%}",
                verdict(less_overhead >= LESS_OVERHEAD if durations == STATIC else less_time >= LESS_TIME),
            )
    blocking, unhindered = _bounds(ranks, rounds)
    print(f"\nIf messages were free, these dynamic tasks would take {1e3 * blocking:.0f} ms in step, and")
    print(f"{1e3 * unhindered:.0f} ms with no waiting at all: {1 - unhindered / blocking:.0%} less.")


def mean_seconds(durations, size, ranks, rounds):
    """Each round draws other times for the tasks, which both strategies then run."""
    job, runs = None, []
    for seed in range(rounds):
        workload = Workload(ranks * TASKS_A_RANK, *durations, size, seed)
        run = functools.partial(job := job or ff.Job(*workload.job), range(workload.tasks))
        ways = {
            name: functools.partial(run, on=workload.on(ranks, name)) for name in ("collective", "pipelined")
        }
        seconds = times({name: (way, np.ndarray.tobytes) for name, way in ways.items()}, 1, warm=seed > 0)
        runs.append((*seconds["collective"], *seconds["pipelined"], sum(workload.seconds) / ranks))
    return map(statistics.mean, zip(*runs, strict=True))


def _bounds(ranks, rounds):
    seconds = [Workload(ranks * TASKS_A_RANK, *DYNAMIC, 8, seed).seconds for seed in range(rounds)]
    steps = np.reshape(seconds, (rounds, TASKS_A_RANK, ranks))
    return steps.max(axis=2).sum(axis=1).mean(), steps.sum(axis=1).max(axis=1).mean()


def over_tcp(scale, rounds):
    """In a network namespace of its own, whose loopback is one link of limited rate that all ranks share."""
    print(f"Over TCP at {RATE}/s.", flush=True)
    setup = (
        f'ip link set lo up && tc qdisc add dev lo root tbf rate {RATE} burst 128k latency 1s && exec "$@"'
    )
    again = [
        sys.executable,
        "-m",
        "benchmarks.cluster",
        "pipelining",
        f"--scale={scale}",
        f"--rounds={rounds}",
    ]
    settings = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    command = ["unshare", "--net", "--map-root-user", "sh", "-c", setup, "sh", *again]
    sys.exit(subprocess.run(command, env=os.environ | settings).returncode)
