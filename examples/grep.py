"""Grep: the lines of compressed logs that hold a phrase, in any letter case, in their order."""

import gzip
import random
import tempfile
from pathlib import Path

import fanfold as ff


def matching(line, *, phrase):
    if phrase in line.lower():
        return line


grep = ff.Job(matching, ff.collect)


def main():
    rng = random.Random(1)
    events = ["Started", "Stopped", "Disk full", "DISK FULL", "Café opened"]
    lines = [f"{second} {rng.choice(events)}" for second in range(30_000)]
    with tempfile.TemporaryDirectory() as folder:
        for part in range(3):
            text = "\n".join(lines[part * 10_000 :][:10_000])
            Path(folder, f"events-{part}.log.gz").write_bytes(gzip.compress(text.encode()))
        found = grep(ff.lines(f"{folder}/*.log.gz", encoding="utf-8"), params={"phrase": "disk full"})
    print(f"{len(found):,} of {len(lines):,} lines match. The first: {found[0]}")
    assert list(found) == [line for line in lines if "disk full" in line.lower()]


if __name__ == "__main__":
    main()
