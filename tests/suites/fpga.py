"""Generated hardware in Verilator, with random stalls on both streams."""

import gc
import os
import re

import pytest

import fanfold as ff

# Where these tests reach the device with what cannot be hardware, it must refuse that, and name the line.
_REFUSED = {
    r"corpus/test_(text|numerals|optional_text)\.py": "text",
    r"corpus/test_tuples_and_lists\.py::test_sequences_as_params": "text",
    r"corpus/test_arrays\.py::test_elementwise_operators\[fpga-long": "this much logic",
}
_OUTER_CACHE = os.environ.get("FANFOLD_CACHE")


def devices():
    return {"fpga": lambda: ff.fpga(stalls=0.3, seed=1)}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except ff.CompileError as refusal:
        expected = [what for tests, what in _REFUSED.items() if re.search(tests, item.nodeid)]
        if not (expected and re.match(rf"\w+\.py:\d+: cannot make hardware of {expected[0]}", str(refusal))):
            raise


@pytest.fixture(scope="session", autouse=True)
def quick_builds(private_environment):
    """Workers share the caller's cache, and so Verilator's runtime. Designs are many small objects."""
    gc.set_threshold(200_000)
    with pytest.MonkeyPatch.context() as patch:
        if _OUTER_CACHE:
            patch.setenv("FANFOLD_CACHE", _OUTER_CACHE)
        yield
