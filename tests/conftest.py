"""Fixtures that run one test body on several devices, and the suites that need real components.

A test marked `suite("opencl")` runs only under `--suite opencl`. That also runs each test that takes `on` or
`compiled`, on the `devices()` of tests/suites/opencl.py, and any that the module `borrows`, and nothing else.
In a suite, a skip is a failure.
"""

import functools
import gc
import importlib
import os
import signal

import pytest


def pytest_addoption(parser):
    parser.addoption("--suite", help="run the tests that need this real component: a module of tests/suites")


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and so would the processes that tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "suite(*names): needs a real component, and runs only under --suite")
    if name := config.getoption("suite"):
        config.pluginmanager.register(importlib.import_module(f"suites.{name}"), "suite")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if marker := item.get_closest_marker("suite"):
            return config.getoption("suite") in marker.args
        suite = config.pluginmanager.get_plugin("suite")
        borrows = getattr(suite, "borrows", lambda _: False)
        return not suite or bool(_device_fixtures(item, item.fixturenames)) or borrows(item)

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def pytest_collection_finish():
    """The compiler makes many small objects, and each pass of the collector would visit every test."""
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("suite") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"In a suite, a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Keep the user's kernel cache and choice of device out of the tests, and of their subprocesses."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "FANFOLD_CACHE", str(tmp_path_factory.mktemp("kernel-cache")))
        patch.delitem(os.environ, "FANFOLD_ON", raising=False)
        yield


def pytest_generate_tests(metafunc):
    suite = metafunc.config.pluginmanager.get_plugin("suite")
    for fixture in _device_fixtures(metafunc.definition, metafunc.fixturenames):
        devices = suite.devices() if suite else _built_in_devices(fixture)
        metafunc.parametrize(fixture, list(devices.values()), indirect=True, ids=list(devices))


def _device_fixtures(test, fixtures):
    """Those that the test takes, and does not give values of its own."""
    given = {name for marker in test.iter_markers("parametrize") for name in _names(marker.args[0])}
    return [name for name in ("on", "compiled") if name in fixtures and name not in given]


def _names(names):
    return names.replace(" ", "").split(",") if isinstance(names, str) else names


def _built_in_devices(fixture):
    """For each label, a function that gives a value for `on=`."""
    from fanfold.devices.cpu import Cpu, runnable_targets
    from fanfold.devices.interpreter import Interpreter

    interpreter = functools.partial(Interpreter, optimized=True)
    if fixture == "on":
        return {"python": lambda: "python", "interpreter": interpreter, "cpu": lambda: "cpu"}
    targets = {target: functools.partial(Cpu, target=target) for target in runnable_targets()}
    return {"interpreter": interpreter, **targets}


@pytest.fixture
def on(request):
    """Each way to run a job, as a value for `on=`."""
    return request.param()


@pytest.fixture
def compiled(request):
    """The interpreter, and the CPU device for each instruction set that this machine can run."""
    return request.param()
