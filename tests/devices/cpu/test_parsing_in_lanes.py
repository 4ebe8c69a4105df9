import random

import pytest

import fanfold as ff
from fanfold.devices.cpu.device import Cpu
from fanfold.devices.cpu.targets import runnable_targets

_RNG = random.Random(0)
NUMERALS = [b"0", b"-7", b"12345678", b"-12345678", b"123456789012", b"+5", b"1_0"]
GAPS = [b" ", b" ", b" ", b"\t ", b" " * 70]
LINES = [
    _RNG.choice(GAPS).join([b"k" * _RNG.choice([1, 9, 15, 16, 64]), *_RNG.choices(NUMERALS, k=2)])
    for _ in range(150)
]


def fields(line):
    name, whole, other = line.split()
    return name, int(whole) if name.startswith(line[:9]) else round(float(other))


@pytest.mark.parametrize("target", runnable_targets())
def test_lanes_take_their_own_rare_paths(target, tmp_path):
    job, on, path = ff.Job(fields, ff.by_key((ff.min, ff.sum))), Cpu(1, target), tmp_path / "text"
    path.write_bytes(b"\n".join(LINES))
    assert job(ff.lines(path), on=on) == job(ff.lines(path), on="python")
    path.write_bytes(b"\n".join([*LINES[:70], b"k 1 x y", b"k x", b"k x 1", *LINES]))
    with pytest.raises(ValueError, match="too many values"):
        job(ff.lines(path), on=on)


@pytest.mark.parametrize(
    ("mapper", "target", "width"),
    [
        (lambda line: len(line.split(b",")[1]), "avx512", 32),
        (lambda line: len(line.split(b",")[1]), "avx2", 16),
        (lambda line: len(line.split(b",")[1]), "sse2", 1),
        (lambda line: b"needle" in line, "avx512", 1),
    ],
    ids=["avx512", "avx2", "sse2", "a search"],
)
def test_lanes_are_for_records_that_keep_in_step(mapper, target, width):
    assert f"in gangs of {width}:" in ff.Job(mapper, ff.sum).explain(LINES * 10, on=Cpu(1, target))
