"""The Oclgrind suite can fail: each of these faults, put into the real accumulators, is reported."""

from dataclasses import replace

import pytest

import fanfold as ff
from fanfold.devices.gpu.accumulators import digits
from fanfold.devices.gpu.kernels import function_for

pytestmark = pytest.mark.suite("oclgrind")

FAULTS = {
    "no barrier": ("_EMPTYING", "sync_group();", "", "data race at local"),
    "no atomic": (
        "_ADDING",
        "(i64)global_add_u64(digit, amount)",
        "(*digit += amount) - amount",
        "data race at global",
    ),
    "one too many": ("_EMPTYING", "entry < CACHE_ENTRIES", "entry <= CACHE_ENTRIES", "Invalid read"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_reported(on, reports, monkeypatch, fault):
    name, right, wrong, report = FAULTS[fault]
    job, device = ff.Job(lambda x: x, ff.sum), replace(on, threads=2)
    assert job(range(6), on=device) == 15
    assert not reports.take()
    monkeypatch.setattr(digits, name, getattr(digits, name).replace(right, wrong))
    function_for.cache_clear()
    job(range(6), on=device)
    function_for.cache_clear()
    assert report in reports.take()
