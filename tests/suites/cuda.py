"""The CUDA driver and dialect, on a stand-in for libcuda."""

import cuda_stand_in
import pytest


def devices():
    return {"cuda": lambda: "cuda"}


def pytest_configure():
    cuda_stand_in.install()


@pytest.fixture(autouse=True)
def lawful_driver_calls(monkeypatch):
    # On fibers, an empty launch can take as long as a full one should.
    monkeypatch.setattr("fanfold.devices.gpu.sizing.LAUNCH_SECONDS", 2.0)
    yield
    assert cuda_stand_in.reset() == []
