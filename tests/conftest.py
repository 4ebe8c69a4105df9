"""Fixtures that run one test body on several devices."""

import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Keep the user's kernel cache and choice of device out of the tests, and of their subprocesses."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "FANFOLD_CACHE", str(tmp_path_factory.mktemp("kernel-cache")))
        patch.delitem(os.environ, "FANFOLD_ON", raising=False)
        yield


def pytest_generate_tests(metafunc):
    if "compiled" in metafunc.fixturenames:
        from fanfold.devices.cpu import runnable_targets

        metafunc.parametrize("compiled", ["interpreter", *runnable_targets()], indirect=True, ids=_label)


def _label(target):
    return getattr(target, "name", target)


def _interpreter():
    from fanfold.devices.interpreter import Interpreter

    return Interpreter(optimized=True)


@pytest.fixture(params=["python", "interpreter", "cpu"])
def on(request):
    """Each way to run a job, as a value for `on=`."""
    return _interpreter() if request.param == "interpreter" else request.param


@pytest.fixture
def compiled(request):
    """The interpreter, and the CPU device for each instruction set that this machine can run."""
    if request.param == "interpreter":
        return _interpreter()
    from fanfold.devices.cpu import Cpu

    return Cpu(target=request.param)
