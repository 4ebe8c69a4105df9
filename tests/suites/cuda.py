"""The CUDA driver and dialect, on a stand-in for libcuda."""

import cuda_stand_in
import pytest


def devices():
    return {"cuda": lambda: "cuda"}


def pytest_configure():
    cuda_stand_in.install()


@pytest.fixture(autouse=True)
def lawful_driver_calls():
    yield
    assert cuda_stand_in.reset() == []
