"""Tests that name the CPU, but hold for any compiled device. A suite that imports `borrows` and `lend` runs
them too, with its own device wherever they ask for the CPU.
"""

import re

import pytest

_BORROWED = re.compile(
    r"""
      devices/cpu/test_(operations|memory|control|random_kernels)\.py
    | devices/cpu/test_text\.py::(?!.*lanes|test_integers_and_matches|test_a_sieve|test_the_interpreter)
    | inputs/files/test_(lines|text)\.py::.*\[.*cpu
    | inputs/tables/.*(\[.*cpu|test_a_column_gives|test_decimals|test_spellings)
    | library/random/test_mapping\.py
    | library/test_(dates|unicode)\.py
    """,
    re.VERBOSE,
)


def borrows(test):
    return _BORROWED.search(test.nodeid) is not None


@pytest.fixture(autouse=True)
def lend(request, monkeypatch):
    if borrows(request.node):
        from fanfold.devices.cpu import Cpu

        (make,) = request.config.pluginmanager.get_plugin("suite").devices().values()
        monkeypatch.setattr(Cpu, "load", lambda _, plan: make().load(plan))
        monkeypatch.setattr("cpu_sketches.CpuProgram", lambda plan, *_: make().load(plan))
