"""`ff.fpga` and `fanfold fpga build` before any tool is needed."""

import importlib.util
import subprocess
import sys

import pytest

import fanfold as ff


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        *(({"cores": cores}, "cores=") for cores in (0, 257, 1.5, "2")),
        *(({"stalls": stalls}, "stalls=") for stalls in (1, -0.1, float("nan"), "half")),
        *(({"timeout": timeout}, "timeout=") for timeout in (0, float("inf"), None)),
        ({"seed": 0.5}, "seed="),
        ({"port": 4}, "takes a serial port"),
        ({"port": "/dev/ttyUSB0", "cores": 2}, "are for a simulation"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(ff.Error, match=cause):
        ff.fpga(**settings)


def test_an_empty_port_is_not_taken_for_a_simulation():
    with pytest.raises(ff.DeviceError, match="unknown device 'fpga:'"):
        ff.mapreduce(abs, ff.sum, range(3), on="fpga:")


def test_a_missing_extra_names_its_install_command(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "amaranth" else find(name))
    with pytest.raises(ff.MissingExtraError, match="needs amaranth: pip install 'amaranth>="):
        ff.mapreduce(abs, ff.sum, range(3), on="fpga")


@pytest.mark.suite("fpga")
def test_a_missing_simulator_names_its_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ff.DeviceError, match="needs Verilator: sudo apt install verilator"):
        ff.mapreduce(abs, ff.sum, range(3), on="fpga")


def test_naming_the_device_imports_no_hardware_library():
    program = "import sys, fanfold.cli; fanfold.fpga(); sys.exit('amaranth' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
