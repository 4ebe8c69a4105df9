import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from fanfold.cli import demo, devices, main
from fanfold.devices.selection import DeviceStatus


def test_the_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    run = subprocess.run([sys.executable, "-m", "fanfold", "--version"], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, f"fanfold {project['version']}\n")


@pytest.mark.parametrize("arguments", [[], ["dmeo"]])
def test_a_missing_or_unknown_command_shows_the_choices(arguments, capsys):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == 2
    assert "{demo,devices," in capsys.readouterr().err


def test_devices_lists_the_cpu(capsys):
    assert main(["devices"]) == 0
    assert ["cpu", "usable"] in [line.split()[:2] for line in capsys.readouterr().out.splitlines()]


def test_devices_says_what_an_unusable_one_needs(capsys, monkeypatch):
    monkeypatch.setattr(devices, "survey", lambda: [DeviceStatus("abacus", False, "install beads")])
    assert main(["devices"]) == 0
    assert capsys.readouterr().out.splitlines()[0] == "abacus  unusable  install beads"


def test_the_demo_reports_five_results_with_known_answers_and_rates(capsys):
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    assert [output.count(f"\n  {label} ") for label in ("result", "known answer", "rate")] == [5, 5, 5]


def test_a_wrong_answer_fails_the_demo_and_the_rest_still_run(tmp_path, capsys, monkeypatch):
    for name in demo.BENCHMARKS:
        (tmp_path / f"{name}.py").write_text(f"assert {name != 'pi'}, 'it is 3'\nprint('ran {name}')")
    monkeypatch.setattr(demo, "examples_directory", lambda: tmp_path)
    assert main(["demo"]) == 1
    output = capsys.readouterr()
    assert output.err == "pi gave a wrong answer: it is 3\n"
    assert "ran nbody" in output.out


def test_an_unknown_device_is_a_message_without_a_traceback(capsys, monkeypatch):
    monkeypatch.setenv("FANFOLD_ON", "abacus")
    assert main(["demo"]) == 1
    assert "abacus" in capsys.readouterr().err
