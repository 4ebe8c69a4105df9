"""A device that cannot give the CPU's bits is refused, but only for the jobs that it would get wrong."""

from dataclasses import replace

import numpy as np
import pytest
from gpu_code import H100

import fanfold as ff
from fanfold.devices.gpu.program import GpuProgram

SINGLES, INTEGERS = np.ones(4, np.float32), np.arange(4)


class Accepted(Exception):
    pass


class Lacking:
    """A device, and its own context, that gets no further than being given source to build."""

    name = "opencl:0"

    def __init__(self, feature):
        self.capabilities = replace(H100, kind="opencl", **{feature: False})

    def load(self, plan):
        return GpuProgram(plan, self)

    def build(self, source, entries):
        raise Accepted(source)


@pytest.mark.parametrize(
    ("feature", "mapper", "data", "reason"),
    [
        ("float64", lambda n: n / 3, INTEGERS, r"no float64, which this job uses at \S*test_needs.py:\d+"),
        ("float32_subnormals", lambda x: x * x, SINGLES, "flushes float32 subnormals"),
        ("float32_subnormals", lambda x: x > 0, SINGLES, "flushes float32 subnormals"),
        ("float32_rounding", lambda x: 3 / x, SINGLES, "float32 division and square root"),
        ("float32_rounding", lambda x: np.sqrt(x), SINGLES, "float32 division and square root"),
        ("atomics64", lambda n: n, INTEGERS, "64-bit atomics"),
    ],
)
def test_a_job_that_needs_what_is_lacking_is_refused(feature, mapper, data, reason):
    with pytest.raises(ff.DeviceError, match=f'opencl:0 cannot run this job: .*{reason}.*on="cpu"'):
        ff.mapreduce(mapper, ff.sum, data, on=Lacking(feature))


@pytest.mark.parametrize(
    ("mapper", "reducer"),
    [(lambda n: n, ff.reducer(lambda a, b: a | b, 0)), (lambda n: ((n, n), n), ff.by_key(ff.sum))],
    ids=["rows", "keys"],
)
def test_groups_cannot_pass_things_on_without_a_fence(mapper, reducer):
    with pytest.raises(ff.DeviceError, match="no fence for the whole device"):
        ff.mapreduce(mapper, reducer, INTEGERS, on=Lacking("fences"))


@pytest.mark.parametrize(
    ("feature", "mapper", "data"),
    [
        ("float64", lambda n, scale: n * n, INTEGERS),
        ("float64", lambda x, scale: ff.math.exp(x) * (scale * scale / 3), SINGLES),
        ("float32_subnormals", lambda x, scale: x, SINGLES),
        ("float32_subnormals", lambda n, scale: n * scale, INTEGERS),
        ("float32_rounding", lambda x, scale: x * x + 1, SINGLES),
        ("float32_rounding", lambda n, scale: n / 3, INTEGERS),
        ("fences", lambda n, scale: n * scale, INTEGERS),
    ],
)
def test_other_jobs_are_accepted(feature, mapper, data):
    with pytest.raises(Accepted) as accepted:
        ff.mapreduce(mapper, ff.sum, data, params={"scale": 0.1}, on=Lacking(feature))
    assert feature != "float64" or "double" not in str(accepted.value)
