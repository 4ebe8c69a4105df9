"""`fanfold stream` as a user runs it, and ways to watch it from outside."""

import contextlib
import json
import re
import subprocess
import sys
import time
import urllib.request
import uuid
from os import environ
from pathlib import Path

from topologies.gates import STAGE

COMMAND = [sys.executable, "-m", "fanfold", "stream"]
TOPOLOGIES = Path(__file__).with_name("topologies")
PATIENCE = 180
# Executors poll their queues, and dozens of them would take much of a core.
SLEEPY = [f"-ctopology.{kind}.wait.progressive.level3.sleep.millis=25" for kind in ("bolt", "spout")]


def eventually(condition, check=lambda: None):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        check()
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return result


def written(path):
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def processes(part="cmdline"):
    """For each that is alive, the strings of its command line or its environment."""
    found = {}
    for path in Path("/proc").glob(f"[0-9]*/{part}"):
        with contextlib.suppress(OSError):
            if text := path.read_bytes():
                found[int(path.parent.name)] = text.decode(errors="replace").split("\0")[:-1]
    return found


def tasks_among(pids):
    """The process of each task on Storm, by names such as "sums:0"."""
    return {
        ":".join(words[-2:]): pid
        for pid, words in processes().items()
        if pid in pids and "fanfold.stream.storm.child" in words
    }


def totals(url, figure):
    """Each component's, from Prometheus's page."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}metrics") as answer:
        rows = re.findall(
            rf'^fanfold_{figure}_total.*component="(.*?)".* (\d+)$', answer.read().decode(), re.M
        )
    return {name: int(count) for name, count in rows}


class Run:
    """`fanfold stream run`. Whatever it starts is known by a variable that it inherits."""

    def __init__(self, folder, file, *arguments, runner, config=()):
        self._mark, self._log = f"RUN_{uuid.uuid4().hex}", folder / "log"
        self.scratch = folder / "scratch"
        self.scratch.mkdir(exist_ok=True)
        storm = ["--storm", "local", *SLEEPY, *(f"-c{each}" for each in config)] if runner == "storm" else []
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "run", file, "--page", "0", *storm, *(["--", *arguments] if arguments else [])],
                cwd=folder,
                env={**environ, self._mark: "1", "OPENBLAS_NUM_THREADS": "1", "TMPDIR": str(self.scratch)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        print(self.said)

    @property
    def said(self):
        return self._log.read_text(errors="replace")

    @property
    def pids(self):
        return {pid for pid, variables in processes("environ").items() if f"{self._mark}=1" in variables}

    def totals(self, figure):
        return totals(self.until(lambda: re.search(r"page is at (\S+)\n", self.said))[1], figure)

    def summary(self):
        """The table that it prints at the end."""
        rows = re.findall(r"^(\S+)" + r" +([\d,]+)" * 4, self.said.rpartition("component ")[2], re.M)
        figures = "emitted", "acked", "failed", "replayed"
        return {
            name: {figure: int(count.replace(",", "")) for figure, count in zip(figures, counts, strict=True)}
            for name, *counts in rows
        }

    def until(self, condition):
        def check():
            assert self.process.poll() is None or condition(), self.said

        return eventually(condition, check)

    def wait(self):
        return self.process.wait(PATIENCE)


class Ledger:
    """Feeds topologies/ledger.py, and checks what it writes."""

    def __init__(self, folder, redis):
        self._folder, self._redis, self.count = folder, redis, 0

    @contextlib.contextmanager
    def in_flight(self, until):
        """The block runs in the middle of a new stage."""
        stage = self.count // STAGE
        self._feed(STAGE)
        until((self._folder / f"reached-{stage}").exists)
        yield
        (self._folder / f"open-{stage}").touch()

    def is_written(self):
        return len(set(written(self._folder / "each.jsonl"))) >= self.count

    def finish(self, until):
        """Nothing is lost, and though a window may be written twice, no tuple is counted twice in it."""
        starts = range(0, self.count, 100)
        self._feed(2)
        until(lambda: self.is_written() and len(self._sums()) >= len(starts))
        assert set(written(self._folder / "each.jsonl")) == set(range(self.count))
        assert self._sums() == {(start, sum(range(start, start + 100))) for start in starts}

    def _sums(self):
        return {(each["start"], each["value"]) for each in written(self._folder / "sums.jsonl")}

    def _feed(self, count):
        with self._redis.client.pipeline() as pipeline:
            for even in range(self.count, self.count + count, 2):
                pipeline.rpush("evens", even).xadd("odds", {"data": even + 1})
            pipeline.execute()
        self.count += count
