"""Reaching the processes of MPI ranks, and running scripts on them."""

import contextlib
import os
import subprocess
import threading
import time
from pathlib import Path

from scripts import PATIENCE, command

import fanfold as ff


def pids_of(on):
    """By rank. Ranks are started, or replaced after a death, by the job that this runs."""
    from fanfold.cluster.caller.linking import link_of

    ff.mapreduce(abs, ff.sum, range(1), on=ff.mpi(on.ranks, on="python"))
    return link_of(on).started.pids


@contextlib.contextmanager
def signalled(pid, number, seconds):
    """The process gets the signal that long into the block. The list then has whether that was inside it."""
    was_inside, is_inside = [], True

    def send():
        os.kill(pid, number)
        was_inside.append(is_inside)

    timer = threading.Timer(seconds, send)
    timer.start()
    try:
        yield was_inside
    finally:
        is_inside = False
        timer.join()


def _status(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def is_alive(pid):
    try:
        return _status(pid)[0] != "Z"
    except OSError:
        return False


def parent_of(pid):
    return int(_status(pid)[1])


def cpu_seconds(pid):
    return sum(map(int, _status(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def soon(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def under_mpiexec(ranks, script, *, survives=False):
    """Each rank runs the script, with `rank` set. Gives mpiexec, with the `lines` that they say."""
    from fanfold.cluster.caller.mpiexec import launcher

    words = [*launcher().words, "-n", str(ranks)]
    if launcher().library == "Open MPI":
        words += ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        words += ["--mca", "pml", "ob1", "--mca", "btl", "self,sm", *["--with-ft", "ulfm"] * survives]
    else:
        words += ["-genv", "UCX_TLS", "self,sm", "-genv", "FI_PROVIDER", "shm"]
    *python, program = command(script)
    preamble = (
        "import os, signal, time\n"
        "rank = int(os.environ.get('PMIX_RANK') or os.environ['PMI_RANK'])\n"
        "def say(*words): os.write(1, ' '.join(map(str, (rank, *words))).encode() + b'\\n')\n"
    )
    done = subprocess.run(
        [*words, *python, preamble + program],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    done.lines = sorted(line for line in done.stdout.splitlines() if line[:1].isdigit())
    return done
