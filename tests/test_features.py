"""Each cell of docs/features.md: a probe gives plain Python's bits, or is refused."""

import json
from pathlib import Path

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff

NUMBERS = np.arange(40, dtype=np.int32)
COLUMNS = {None: "CPU", "opencl": "GPU", "gpu": "GPU", "cuda": "GPU", "fpga": "FPGA", "mpi": "MPI"}
TOTAL = ff.Job(lambda i: i, ff.sum)


def products(on):
    return ff.mapreduce(lambda x, i: x ^ i, ff.sum, ff.product(NUMBERS, range(3)), on=on)


def trials(on):
    def mapper(rng):
        return ff.math.sqrt(rng.random(dtype=np.float32))

    return ff.mapreduce(mapper, ff.sum, ff.trials(50, seed=1, generator="threefry13"), on=on)


def loops(on):
    def mapper(x):
        digits = np.zeros(4, np.int32)
        while x > 0:
            digits[x & 3] += 1
            x >>= 2
        return digits[1]

    return ff.mapreduce(mapper, ff.sum, NUMBERS, on=on)


def nested(on):
    return ff.mapreduce(lambda n: ff.mapreduce(lambda i: i & 1, ff.sum, range(n)), ff.sum, range(9), on=on)


def tables(on):
    import pyarrow as pa

    return ff.mapreduce(lambda row: row.x, ff.sum, ff.table(pa.table({"x": NUMBERS})), on=on)


def lines(on):
    Path("lines.txt").write_text("a,b\nc\n")
    return ff.mapreduce(lambda line: line.count(b","), ff.sum, ff.lines(Path("lines.txt").absolute()), on=on)


def lookups(on):
    return ff.mapreduce(lambda i, known: known.get(i, 0), ff.sum, range(9), params={"known": {3: 7}}, on=on)


def reducers(on):
    each = ff.sum, ff.argmax, ff.top(2), ff.collect, ff.reducer(lambda a, b: a ^ b, 0)
    return ff.mapreduce(lambda x: x & 7, each, NUMBERS, on=on)


def dense(on):
    each = {"bins": ff.histogram([0, 9, 30]), "keys": ff.by_key(ff.sum, keys=4)}
    return ff.mapreduce(lambda x: {"bins": x, "keys": (x & 3, x)}, each, NUMBERS, on=on)


def hashed(on):
    return ff.mapreduce(lambda i: (i & 3, i), ff.by_key(ff.sum), range(9), on=on)


def groups(on):
    return ff.mapreduce(lambda i: (i & 3, i), ff.group(lambda _, values: len(values)), range(9), on=on)


def batches(on):
    return TOTAL(ff.batches([NUMBERS, NUMBERS[:7]]), on=on)


def control(on):
    numbers = np.ones(6000, np.int32)
    stopped = TOTAL(numbers, until=lambda total: total > 5000, checkpoint="saved", on=on)
    return stopped, list(TOTAL.watch(numbers, on=on))


def errors(on):
    def mapper(i):
        assert i != 5
        return i

    with pytest.raises(AssertionError) as caught:
        ff.mapreduce(mapper, ff.sum, range(9), on=on)
    assert "record 5" in str(caught.value.__notes__)
    return caught.type


def anything(on):
    return ff.mapreduce(lambda i: len(json.dumps(i)), ff.sum, range(20), on=on)


PROBES = {
    "Arrays, ranges and products": products,
    "Random trials and `ff.math`": trials,
    "Loops and local arrays": loops,
    "A job inside a mapper": nested,
    "Numbers from tables": tables,
    "Lines and text": lines,
    "Lookups in dicts of numbers": lookups,
    "Sums, extremes, `top`, `collect` and your own reducers": reducers,
    "Histograms and dense keys": dense,
    "Hashed keys": hashed,
    "`ff.group`": groups,
    "`ff.batches`": batches,
    "`until`, `watch` and checkpoints": control,
    "Errors with their record": errors,
    "Any library or object in a mapper": anything,
}


def published():
    page = (Path(__file__).parents[1] / "docs" / "features.md").read_text()
    table = next(part for part in page.split("\n\n") if part.startswith("| Feature"))
    heading, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
    return {row[0]: dict(zip(heading, row, strict=True)) for row in rows}


def test_every_row_has_a_probe():
    assert list(published()) == list(PROBES)


@pytest.mark.parametrize("feature", PROBES, ids=[probe.__name__ for probe in PROBES.values()])
def test_cell(feature, on, pytestconfig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    column = "Python" if on == "python" else COLUMNS[pytestconfig.getoption("suite")]
    probe = PROBES[feature]
    if published()[feature][column] == "yes":
        assert_same_bits(probe(on), probe("python"))
    else:
        with pytest.raises(ff.CompileError):
            probe(on)
