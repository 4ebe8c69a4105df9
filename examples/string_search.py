"""String search: how often each of many patterns occurs in a text, overlapping matches included."""

import re

import numpy as np

import fanfold as ff


def occurrences(window, *, patterns):
    for index in patterns.at(window):
        yield index, 1


def search(text, needles, on=None):
    """`text` is bytes, or the paths of files."""
    windows = ff.text(text, width=max(map(len, needles)))
    counts = ff.by_key(ff.count, keys=len(needles))
    return ff.mapreduce(occurrences, counts, windows, params={"patterns": ff.patterns(needles)}, on=on)


def main():
    genome = np.random.default_rng(1).choice(np.frombuffer(b"ACGT", np.uint8), 1_000_000).tobytes()
    motifs = [b"GATTACA", b"TATA", b"AAAAAA", b"ACGTACGTAC", b"GATT"]
    counts = search(genome, motifs)
    for motif, count in zip(motifs, counts, strict=True):
        print(f"{motif.decode():12} {count:6,}")
        assert count == len(re.findall(b"(?=" + motif + b")", genome))


if __name__ == "__main__":
    main()
