"""A rounding or flush-to-zero mode that another library has set changes no bit, and is put back."""

import contextlib
import ctypes
import math
import os
import struct

import numpy as np
import pytest
from bits import assert_same_bits
from exactly import true_moments

import fanfold as ff

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="the modes are bits of x86's MXCSR")

MODES = {"flush": 0x8040, "downward": 0x2000, "upward": 0x4000, "toward zero": 0x6000}
_MXCSR = 28  # its offset in a fenv_t
_CONTROL_BITS = 0xFFC0
_libm = ctypes.CDLL(None)


def environment():
    found = ctypes.create_string_buffer(32)
    _libm.fegetenv(found)
    return found


def control_bits():
    return struct.unpack_from("I", environment(), _MXCSR)[0] & _CONTROL_BITS


@pytest.fixture(params=MODES)
def odd_mode(request):
    @contextlib.contextmanager
    def mode():
        usual, odd, bits = environment(), environment(), control_bits() | MODES[request.param]
        struct.pack_into("I", odd, _MXCSR, bits)
        _libm.fesetenv(odd)
        try:
            yield
            assert control_bits() == bits
        finally:
            _libm.fesetenv(usual)

    return mode


@pytest.mark.parametrize("on", ["cpu", "python"])
@pytest.mark.parametrize("scale", [1.0, 1e-310])
def test_results_are_rounded_to_nearest(odd_mode, on, scale):
    values = np.random.default_rng(1).normal(size=(300, 3)) * scale
    job = ff.Job(lambda i, x: (i // 3, x), ff.by_key((ff.sum, ff.stats), keys=300))
    with odd_mode():
        results = [job(range(900), values.ravel(), on=on) for _ in range(3)]  # the last by the shortcut
        results += list(job.watch(range(900), values.ravel(), on=on))[-1:]
    expected = np.array([(math.fsum(row), *true_moments(row)) for row in values])
    for sums, stats in results:
        assert_same_bits(np.stack([sums, stats.mean, stats.var, stats.std, stats.stderr], axis=1), expected)


def test_constants_and_params_are_kept(odd_mode, tmp_path, monkeypatch):
    def mapper(x, *, tiny):
        small = 1e-307
        return small / 1000 * x, tiny * x

    monkeypatch.setenv("FANFOLD_CACHE", str(tmp_path))
    monkeypatch.setattr("fanfold.planning.translations._cache", {})
    params, ones = {"tiny": np.float32(1e-40)}, np.ones(1)
    with odd_mode():
        results = [ff.mapreduce(mapper, ff.sum, ones, params=params) for _ in range(3)]
    assert results == [mapper(1.0, **params)] * 3


def test_the_mode_is_put_back_after_an_error(odd_mode):
    with odd_mode(), pytest.raises(ZeroDivisionError):
        ff.mapreduce(lambda n: 1 // n, ff.sum, range(3))
