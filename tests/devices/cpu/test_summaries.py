"""`ff.stats` of floats has code of its own on the CPU."""

import math
from fractions import Fraction

import numpy as np
import pytest

import fanfold as ff
from fanfold.devices.cpu.device import Cpu
from fanfold.devices.cpu.targets import runnable_targets

COUNT = 9001  # enough for the totals to be flushed on the way


def populations(dtype):
    rng, info = np.random.default_rng(3), np.finfo(dtype)
    normal, first = rng.normal(size=COUNT), np.arange(COUNT) < 512
    yield normal
    yield -np.abs(normal) * 1e-30
    yield 1e6 + normal / 8
    yield np.exp(normal[:2000] * 9)
    yield normal[:999] * 2.0 ** rng.integers(info.minexp - 20, info.maxexp // 2 - 4, 999)
    yield rng.integers(-5, 9, 999) * float(info.smallest_subnormal)
    yield 2.0 ** (info.maxexp // 2 + 20) * (1 + rng.integers(0, 4, 999) * float(info.eps))
    # The first gangs set the scale, and the rest reach its top, or its last bit.
    for edge in 16 - 8 * float(info.eps), -16.0, 16.0, 32 - 16 * float(info.eps):
        yield np.where(first, 1.0, edge)
    for bits in range(16, 50):
        yield np.where(first[:900], 1.0, (1 + rng.random(900)) * 2.0**-bits)


def exact_moments(data):
    """The mean and the variance."""
    units = [top << 1075 - bottom.bit_length() for top, bottom in map(float.as_integer_ratio, data.tolist())]
    count, total, squares = len(units), sum(units), sum(unit * unit for unit in units)
    variance = Fraction(count * squares - total * total, count * (count - 1) << 2148)
    return float(Fraction(total, count << 1074)), float(variance)


def itself(x):
    return x


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_moments_are_exact_at_every_scale(dtype):
    job = ff.Job(itself, ff.stats)
    for data in populations(dtype):
        data = data.astype(dtype)
        known = *exact_moments(data), data.min(), data.max()
        for target in None, *runnable_targets():
            found = job(data, on=Cpu(1, target))
            assert (found.mean, found.var, found.min, found.max) == known


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("usual", [0.0, -0.0, 1.0, -1.0])
@pytest.mark.parametrize("odd", [0.0, -0.0, math.inf, -math.inf, math.nan, -math.nan])
def test_zeros_infinities_and_nan(dtype, usual, odd):
    data = np.full(700, usual, dtype)
    data[600] = odd
    job = ff.Job(itself, ff.stats)
    assert repr(job(data, on=Cpu(1))) == repr(job(data, on="python"))


def test_a_nested_sum_starts_afresh_after_a_later_record_fails():
    def mapper(record, *, values):
        total = ff.mapreduce(lambda i: values[i + record * 500], ff.sum, range(1000))
        return total if total > 0 else None

    values = np.ones(1400)
    assert ff.mapreduce(mapper, ff.first, range(64), params={"values": values}, on=Cpu(1)) == 1000
