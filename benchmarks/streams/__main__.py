"""Throughput and latency of streams, embedded and on Storm: python -m benchmarks.streams"""

import argparse
import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.streams import report
from benchmarks.streams.names import MATRICES, PLATES, SMALL

RUNNERS = {"embedded": [], "Storm": ["--storm", "local"]}
ROW_BYTES = 64


def last_level_cache():
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max((int(size.read_text().strip("K\n")) << 10 for size in sizes), default=32 << 20)


@contextlib.contextmanager
def redis_server(folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", folder, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            if not any(b"Ready to accept" in line for line in server.stdout):
                raise SystemExit("redis-server did not start.")
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


def measure(runner, settings, folder):
    """Each trial's figures, by its application and label."""
    results = Path(folder, f"{runner}.jsonl")
    file, argument = (
        Path(__file__).with_name("topology.py"),
        json.dumps({**settings, "results": str(results)}),
    )
    command = [sys.executable, "-m", "fanfold", "stream", "run", *RUNNERS[runner], file, argument]
    # BLAS is quickest on one thread at this size, and its idle threads would spin.
    done = subprocess.run(
        command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}, capture_output=True, text=True
    )
    if done.returncode or " dropped " in done.stderr:
        raise SystemExit(done.stderr)
    return {
        (each["application"], each["label"]): each
        for each in map(json.loads, results.read_text().splitlines())
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    applications = [SMALL, PLATES, MATRICES]
    parser.add_argument("--applications", nargs="+", choices=applications, default=applications)
    parser.add_argument("--runners", nargs="+", choices=RUNNERS, default=list(RUNNERS))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 4, 16, 64, 128, 256, 512])
    parser.add_argument("--rows", type=int, default=4 * last_level_cache() // ROW_BYTES, help="of the table")
    parser.add_argument("--pairs", type=int, default=4096, help="of matrices, at most, for each trial")
    parser.add_argument("--seconds", type=float, default=0.8, help="at full load, for each trial")
    parser.add_argument("--plots", type=Path, help="a folder to draw them in")
    options = parser.parse_args(arguments)

    with tempfile.TemporaryDirectory() as folder, redis_server(folder) as url:
        settings = {
            name: vars(options)[name] for name in ("applications", "batches", "rows", "pairs", "seconds")
        }
        figures = {runner: measure(runner, {**settings, "url": url}, folder) for runner in options.runners}
    print(f"The table has {options.rows:,} rows, {options.rows * ROW_BYTES >> 20} MiB.\n")
    report.print_tables(figures)
    if options.plots:
        report.draw(figures, options.plots)


if __name__ == "__main__":
    main()
