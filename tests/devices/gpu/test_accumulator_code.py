"""What NVIDIA's compiler and assembler make of the accumulators."""

import re

import numpy as np
import pytest
from gpu_code import source_of

import fanfold as ff
from fanfold.devices.cpu import Cpu
from fanfold.devices.gpu.accumulators import ordering

pytestmark = pytest.mark.suite("nvrtc")

UNKEYED = {
    "sum f32": (ff.sum, "f4"),
    "sum f64": (ff.sum, "f8"),
    "sum i32": (ff.sum, "i4"),
    "sum bool": (ff.sum, "?"),
    "stats f32": (ff.stats, "f4"),
    "stats f64": (ff.stats, "f8"),
    "extremes": ((ff.min, ff.argmax), "f8"),
    "first": (ff.first, "i8"),
    "top 10": (ff.top(10), "f8"),
    "top 1000": (ff.top(1000), "f4"),
    "collect": (ff.collect, "f4"),
    "fold": (ff.reducer(lambda a, b: a + b, 0.0), "f8"),
}


@pytest.fixture
def nvrtc():
    from fanfold.devices.gpu.drivers import nvrtc

    return nvrtc


@pytest.fixture
def source(monkeypatch):
    """Of a job with enough records to fill a GPU."""

    class Planned(Exception):
        pass

    def load(cpu, plan):
        raise Planned(plan)

    def source(mapper, reducer, *dtypes):
        with pytest.raises(Planned) as planned:
            ff.mapreduce(mapper, reducer, *(np.zeros(1 << 22, dtype) for dtype in dtypes), on="cpu")
        return source_of(*planned.value.args)

    monkeypatch.setattr(Cpu, "load", load)
    return source


@pytest.mark.parametrize("name", UNKEYED)
def test_an_unkeyed_accumulator_stays_in_registers(name, nvrtc, source):
    log = nvrtc.compile_source(source(lambda x: x, *UNKEYED[name]), 90).log
    assert set(re.findall(r"(\d+) bytes (?:spill|stack frame)", log)) == {"0"}
    assert int(re.search(r"Used (\d+) registers", log)[1]) <= 80


def test_sums_of_float32_use_no_float64(nvrtc, source):
    reducers = {"whole": ff.sum, "dense": ff.by_key(ff.sum, keys=256), "hashed": ff.by_key(ff.sum)}
    text = source(lambda key, x: {"whole": x, "dense": (key, x), "hashed": (key, x)}, reducers, "u1", "f4")
    ptx = nvrtc.compile_source(text, 75).ptx.decode()
    assert "shfl.sync" in ptx and "atom.shared" in ptx
    assert ".f64" not in ptx


@pytest.mark.parametrize("architecture", [75, 90, "newest"])
def test_the_keyed_accumulators_and_the_ordering_kernels_compile(architecture, nvrtc, source):
    architecture = nvrtc.architectures()[-1] if architecture == "newest" else architecture
    reducers = ff.sum, ff.min, ff.argmin, ff.top(2), ff.collect, ff.reducer(max, 0.0)
    for text in source(lambda x: ((int(x), 1), x), ff.by_key(reducers), "f8"), ordering.source_for("cuda"):
        assert nvrtc.compile_source(text, architecture).cubin
