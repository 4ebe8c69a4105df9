"""Resident memory with an endless source and a slow sink: python -m benchmarks.streams.memory [MINUTES]"""

import argparse
import itertools
import time

import psutil

from benchmarks.tables import print_heading, print_row, verdict
from fanfold import stream

SINK_SECONDS = 0.001
SAMPLES = 10
FLAT = 1.02  # from the first sample to the greatest


def checksum(record):
    number, text = record
    return number, sum(byte for byte in text), text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("minutes", type=float, nargs="?", default=10)
    minutes = parser.parse_args().minutes

    topology = stream.Topology("memory")
    records = topology.spout("records", ((number, b"%1000d" % number) for number in itertools.count()))
    checked = topology.bolt("checksum", stream.kernel(checksum), records)
    topology.sink("slow", lambda _: time.sleep(SINK_SECONDS), checked)

    print_heading("Minute", "Tuples of 1 kB", "In flight", "Resident MiB")
    sizes = []
    with topology.start() as running:
        for sample in range(1, SAMPLES + 1):
            time.sleep(60 * minutes / SAMPLES)
            spout = running.metrics()["records"]
            sizes.append(psutil.Process().memory_info().rss / 2**20)
            minute = f"{minutes * sample / SAMPLES:g}"
            print_row(minute, f"{spout.acked:,}", spout.emitted - spout.acked, f"{sizes[-1]:.1f}")
    print(f"\nWithin {FLAT - 1:.0%} of the first sample: {verdict(max(sizes) <= FLAT * sizes[0])}")


if __name__ == "__main__":
    main()
