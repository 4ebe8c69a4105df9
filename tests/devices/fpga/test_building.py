"""`fanfold fpga build`: one small design to a bitstream, and how the chip is filled."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import fanfold as ff
from fanfold.cli import main
from fanfold.cli.fpga import plan_of

pytestmark = [pytest.mark.suite("fpga"), pytest.mark.xdist_group("building")]

SCRIPT = """
import numpy as np
import fanfold as ff

def is_marked(x, *, mask):
    return x * mask > 100

marked = ff.Job(is_marked, ff.sum)
counted = ff.Job(lambda n: n, ff.count)
"""
EXAMPLE = ["np.zeros(999, np.uint8)", "--params", "dict(mask=np.uint8(3))"]


@pytest.fixture
def build(tmp_path, monkeypatch, capsys):
    (tmp_path / "jobs.py").write_text(SCRIPT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return lambda *arguments: (main(["fpga", "build", *arguments]), *capsys.readouterr())


@pytest.fixture
def nothing_built(tmp_path, monkeypatch):
    """A cache with only Verilator's runtime in it."""
    shared, own = Path(os.environ["FANFOLD_CACHE"], "fpga", "runtime").absolute(), tmp_path / "cache"
    shared.mkdir(parents=True, exist_ok=True)
    (own / "fpga").mkdir(parents=True)
    (own / "fpga" / "runtime").symlink_to(shared)
    monkeypatch.setenv("FANFOLD_CACHE", str(own))


def test_a_design_goes_to_a_bitstream_and_is_cached_whatever_its_params(build, nothing_built, tmp_path):
    status, output, progress = build("jobs.py:marked", *EXAMPLE, "--cores", "2")
    assert status == 0, progress
    assert "Placing and routing 2 cores" in progress
    assert all(
        f"  {label} " in output for label in ("cores", "LUTs", "DSPs", "block RAMs", "clock", "records/s")
    )

    stem = tmp_path / "build" / "fanfold_is_marked"
    report = json.loads(stem.with_suffix(".json").read_text())
    assert 80 <= report["clock_mhz"] <= report["most_mhz"]
    assert report["records_per_second"] == pytest.approx(2e6 * report["clock_mhz"])
    assert report["used"]["luts"] > 2 * report["core"]["luts"] > 0
    assert "s_axis_tready" in stem.with_suffix(".v").read_text()
    bitstream = stem.with_suffix(".bit").read_bytes()
    assert b"LFE5U-85F" in bitstream[:64]
    assert bytes.fromhex("ffffbdb3") in bitstream[:64]  # the ECP5's preamble

    status, _, progress = build("jobs.py:marked", *EXAMPLE[:2], "dict(mask=np.uint8(9))", "--cores", "2")
    assert (status, "Synthesising" in progress, "routing" in progress) == (0, False, False)
    assert stem.with_suffix(".bit").read_bytes() == bitstream

    status, _, message = build("jobs.py:marked", *EXAMPLE, "--cores", "256")
    assert status == 1
    assert "256 cores do not fit the LFE5U-85F: they need 256 DSPs, and the chip has 156." in message
    assert "jobs.py:6  return x * mask > 100" in message


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.py:job", "range(9)"], "there is no script absent.py"),
        (["jobs.py", "range(9)"], "It has marked, counted."),
        (["jobs.py:count", "range(9)"], "not 'count'"),
        (["jobs.py:counted", "range("], "cannot evaluate 'range(': SyntaxError"),
        (["jobs.py:counted", "range(9)", "--cores", "0"], "the number of cores"),
        (["jobs.py:counted", "range(9)", "--mhz", "nan"], "from 20 to 200 MHz"),
        (["jobs.py:counted", "range(9)", "--output", "jobs.py"], "cannot write in jobs.py"),
    ],
)
def test_bad_commands(build, arguments, cause):
    status, _, message = build(*arguments)
    assert status == 1
    assert cause in message


def test_a_missing_tool_names_its_install_command_and_verilog_needs_none(build, monkeypatch, tmp_path):
    monkeypatch.setenv("NEXTPNR_ECP5", str(tmp_path / "absent"))
    status, _, message = build("jobs.py:counted", "range(9)")
    assert status == 1
    assert "pip install 'amaranth>=" in message
    assert build("jobs.py:counted", "range(9)", "--until", "verilog")[0] == 0
    assert "module fanfold_lambda (" in (tmp_path / "build" / "fanfold_lambda.v").read_text()


def imagined_flow(core, speeds, design=None):
    """Tools for which a core takes `core`, and only the core counts in `speeds` route, at those clocks."""
    from fanfold.devices.fpga.building.flow import Routed
    from fanfold.devices.fpga.building.resources import Resources

    flow = SimpleNamespace(design=design, target=SimpleNamespace(mhz=80), tried=[])
    flow.core_resources = lambda: Resources(*core)
    flow.resources = lambda cores: Resources(800 + 100 * cores, 400, 0, 0).plus(Resources(*core), cores)

    def route(cores):
        flow.tried.append(cores)
        return Routed(cores, flow.resources(cores), speeds[cores], None) if cores in speeds else None

    flow.route = route
    return flow


@pytest.mark.parametrize(
    ("core", "speeds", "tried", "kept"),
    [
        ((3000, 2000, 4, 0), {21: 85}, [21], 21),
        ((1000, 1000, 10, 0), {15: 85}, [15], 15),
        ((1000, 1000, 0, 100), {2: 85}, [2], 2),
        ((3000, 2000, 4, 0), {15: 90}, [21, 18, 15], 15),
        ((3000, 2000, 4, 0), {21: 50, 18: 82}, [21, 18], 18),
        ((3000, 2000, 4, 0), {21: 78}, [21], 21),
        ((75_000, 2000, 4, 0), {1: 60}, [1], 1),
    ],
    ids=["luts", "dsps", "rams", "does-not-route", "slow", "a-little-slow", "crowded"],
)
def test_the_chip_is_filled_and_then_backed_off(core, speeds, tried, kept):
    from fanfold.devices.fpga.building.filling import fill

    flow = imagined_flow(core, speeds)
    assert (fill(flow).cores, flow.tried) == (kept, tried)


def test_a_core_that_does_not_fit_names_the_resource_and_the_lines_that_use_it():
    from fanfold.devices.fpga.building.filling import fill
    from fanfold.devices.fpga.design import design_for

    def polynomial(n):
        x = n / 7.5
        cube = x * x * x * x * x
        return cube + x

    design = design_for(plan_of(ff.Job(polynomial, ff.sum), [range(9)]))
    with pytest.raises(ff.DeviceError) as caught:
        fill(imagined_flow((9000, 9000, 200, 0), {}, design))
    headline, _, heaviest, *_ = str(caught.value).splitlines()
    assert headline == "one core does not fit the LFE5U-85F: it needs 200 DSPs, and the chip has 156."
    assert heaviest.endswith(
        f"test_building.py:{polynomial.__code__.co_firstlineno + 2}  cube = x * x * x * x * x"
    )


@pytest.mark.parametrize("mhz", [20, 63.9, 80, 107.2, 200])
def test_the_pll_comes_close_to_any_clock_from_below(mhz):
    from fanfold.devices.fpga.building.ulx3s import Clock

    clock = Clock.at_most(mhz)
    assert 0.98 * mhz < clock.mhz <= mhz
    assert 400 <= 25 * clock.multiplier <= 800


def test_every_process_makes_the_same_hardware_so_that_a_board_is_recognised(tmp_path):
    program = (
        "from benchmarks.fpga.jobs import benchmarks; from fanfold.devices.fpga.design import design_for;"
        "print([design_for(each.plan()).identity for each in benchmarks().values()])"
    )
    settings = ({"FANFOLD_CACHE": str(tmp_path / seed), "PYTHONHASHSEED": seed} for seed in "12")
    root = Path(__file__).parents[3]
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], cwd=root, env=os.environ | each)
        for each in settings
    )
    assert first == second
