"""Runs the device tests on a real GPU: a process for each file, so that it needs no pytest plugin."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from benchmarks.gpu import ROOT

FOLDERS = ("corpus", "reducers", "random_programs", "devices/gpu")
_NO_TESTS = 5  # pytest's status


def run_corpus(device, files=None):
    """Prints a line for each file, and the report of any that fails. Says whether all passed."""
    files = files or [
        path for folder in FOLDERS for path in sorted((ROOT / "tests" / folder).glob("test_*.py"))
    ]
    search = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": search, "FANFOLD_TESTED_GPU": device.name}

    def run(path):
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "--tb=short",
            "-p",
            "no:cacheprovider",
            "--suite",
            "gpu",
            path,
        ]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    statuses = []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        for path, done in zip(files, pool.map(run, files), strict=True):
            if done.returncode != _NO_TESTS:
                statuses.append(done.returncode)
                report = done.stdout + done.stderr if done.returncode else done.stdout.splitlines()[-1]
                print(f"{path.relative_to(ROOT)}: {report}", flush=True)
    return set(statuses) == {0}
