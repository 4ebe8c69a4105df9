"""Generated hardware in Verilator, with random stalls on both streams."""

import gc
import os
import re

import pytest

import fanfold as ff

# Hardware has no text. Where these tests reach the device with some, it must refuse it, and name the line.
_WITH_TEXT = re.compile(r"corpus/test_(text|numerals|optional_text)\.py|test_sequences_as_params")
_REFUSAL = re.compile(r"\w+\.py:\d+: cannot make hardware of text")
_OUTER_CACHE = os.environ.get("FANFOLD_CACHE")


def devices():
    return {"fpga": lambda: ff.fpga(stalls=0.3, seed=1)}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except ff.CompileError as refusal:
        if not (_WITH_TEXT.search(item.nodeid) and _REFUSAL.match(str(refusal))):
            raise


@pytest.fixture(scope="session", autouse=True)
def quick_builds(private_environment):
    """Workers share the caller's cache, and so Verilator's runtime. Designs are many small objects."""
    gc.set_threshold(200_000)
    with pytest.MonkeyPatch.context() as patch:
        if _OUTER_CACHE:
            patch.setenv("FANFOLD_CACHE", _OUTER_CACHE)
        yield
