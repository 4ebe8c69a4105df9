"""The One Billion Row Challenge: each station's least, mean and greatest temperature.

Give it a file of `station;temperature` lines, or it makes up a small one.
"""

import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np

import fanfold as ff


def measurement(line):
    station, temperature = line.split(b";")
    return station, round(float(temperature) * 10)  # in tenths, so that a mean of exactly a half is seen


summarise = ff.Job(measurement, ff.by_key((ff.min, ff.max, ff.sum, ff.count)))


def formatted(stations):
    """As the challenge asks: in order of name, to one decimal, with halves going up."""
    parts = []
    for name, (least, most, total, count) in stations.items():
        mean = (2 * total + count) // (2 * count)
        parts.append(f"{name.decode()}={least / 10}/{mean / 10}/{most / 10}")
    return "{" + ", ".join(parts) + "}"


def write_measurements(path, rows, stations=413):
    rng = np.random.default_rng(1)
    lengths = np.clip(rng.lognormal(2.0, 0.35, stations), 3, 26).astype(int)
    names = [rng.integers(97, 123, length, np.uint8).tobytes().title() + b";" for length in lengths]
    readings = [b"%.1f\n" % (tenths / 10) for tenths in range(-999, 1000)]
    names, readings, climates = (
        np.array(names, object),
        np.array(readings, object),
        rng.normal(170, 80, stations),
    )
    with open(path, "wb") as file:
        for start in range(0, rows, 1_000_000):
            chosen = rng.integers(0, stations, min(1_000_000, rows - start))
            tenths = np.clip(rng.normal(climates[chosen], 100), -999, 999).astype(int)
            file.write(b"".join(names[chosen] + readings[tenths + 999]))


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "measurements.txt")
        write_measurements(path, rows=100_000)
        stations = summarise(ff.lines(path))
        readings = {}
        for line in path.read_text().splitlines():
            name, temperature = line.split(";")
            readings.setdefault(name.encode(), []).append(10 * Fraction(temperature))
    print(formatted(stations)[:100], "...")
    assert stations == {name: (min(each), max(each), sum(each), len(each)) for name, each in readings.items()}


if __name__ == "__main__":
    print(formatted(summarise(ff.lines(sys.argv[1:])))) if sys.argv[1:] else main()
