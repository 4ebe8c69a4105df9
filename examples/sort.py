"""Sort: a keyed result is in key order, and spills to disk if it must, so grouping by key sorts a file."""

import random
import tempfile
from pathlib import Path

import fanfold as ff

KEY_BYTES = 10

# Lines with equal keys keep their order.
by_prefix = ff.Job(lambda line: (line[:KEY_BYTES], line), ff.by_key(ff.collect))


def sort_file(source, target):
    with open(target, "wb") as file:
        for lines in by_prefix(ff.lines(source)).values():
            file.writelines(line + b"\n" for line in lines)


def main():
    rng = random.Random(1)
    lines = [b"%010d record %d\n" % (rng.randrange(40_000) ** 2, number) for number in range(50_000)]
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "records"), Path(folder, "sorted")
        source.write_bytes(b"".join(lines))
        sort_file(source, target)
        result = target.read_bytes().splitlines(keepends=True)
    print(f"Sorted {len(result):,} lines, from {result[0].decode().strip()!r}")
    assert result == sorted(lines, key=lambda line: line[:KEY_BYTES])


if __name__ == "__main__":
    main()
