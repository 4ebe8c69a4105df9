"""`fanfold stream` with Storm: how a run ends, and bad input."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from commands import Run, written

import fanfold
from fanfold import cli

HEAD = "import os, sys\nimport fanfold as ff\nfrom fanfold import stream\nt = stream.Topology('test')\n"
PLAIN = "t.sink('out', print, t.spout('in', sys.argv[1:]))"
WINDOW = "t.bolt('sums', stream.window(ff.sum, 10), t.spout('in', [1]))"
PARAMS = "t.bolt('work', stream.kernel(abs), t.spout('in', [1]), t.spout('updates', []).params())"


@pytest.fixture
def command(tmp_path, monkeypatch):
    """It runs in this process, where no program can be found."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("FANFOLD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(words, source=PLAIN):
        Path("t.py").write_text(HEAD + source)
        return cli.main(["stream", *words.split()])

    return run


def install(name, script):
    Path(name).write_text(f"#!/bin/sh\n{script}\n")
    Path(name).chmod(0o755)


def test_arguments_may_come_after_the_options(command, capsys):
    assert command("run t.py --page 0 -- -n 3") == 0
    assert capsys.readouterr().out.split() == ["-n", "3"]


@pytest.mark.parametrize(
    ("words", "source", "message"),
    [
        ("run t.py --storm local", PLAIN, "`java` is not on the PATH: apt install"),
        ("list", PLAIN, "`java` is not on the PATH"),
        ("run t.py -c a=1", PLAIN, "needs --storm local"),
        ("submit t.py -c a", PLAIN, "KEY=VALUE"),
        ("submit t.py --workers 0", PLAIN, "at least 1"),
        ("submit t.py --page http", PLAIN, "the page is at a port"),
        ("list --nimbus localhost:99999", PLAIN, '"host:port"'),
        ("kill test --nimbus ,", PLAIN, '"host:port"'),
        ("submit t.py", WINDOW, "its windows would be lost"),
        ("submit t.py", PARAMS, "its params would be lost"),
    ],
    ids=["java", "java to list", "config", "setting", "workers", "page", "port", "host", "window", "params"],
)
def test_bad_input_is_named_before_storm_is_started(words, source, message, command, capsys):
    assert command(words, source) == 1 and message in capsys.readouterr().err


def test_maven_is_missing_or_fails(command, capsys):
    install("java", "exit 1")
    assert command("run t.py --storm local") == 1 and "`mvn` is not on the PATH" in capsys.readouterr().err
    install("mvn", "echo 'invalid target release: 17'; exit 1")
    assert command("run t.py --storm local") == 1 and "invalid target release" in capsys.readouterr().err
    assert [path.suffix for path in Path("cache/storm").iterdir()] == [".lock"]


def on_storm(folder, source):
    (folder / "t.py").write_text(HEAD + source)
    with Run(folder, "t.py", runner="storm") as run:
        status = run.wait()
        assert not run.pids and not list(run.scratch.iterdir())
    return status, run.said


@pytest.mark.suite("storm")
def test_a_topology_whose_spouts_run_out_ends_and_removes_its_state(tmp_path):
    status, _ = on_storm(
        tmp_path,
        "t = stream.Topology('test', state='state')\n"
        "sums = t.bolt('sums', stream.window(ff.sum, 1000), t.spout('in', range(2500)))\n"
        "t.sink('out', stream.to_jsonl('out.jsonl'), sums)",
    )
    sums = [each["value"] for each in written(tmp_path / "out.jsonl")]
    assert status == 0 and sums == [sum(range(2500)[start : start + 1000]) for start in (0, 1000, 2000)]
    assert not list(tmp_path.glob("state/*/*.sqlite"))


@pytest.mark.suite("storm")
@pytest.mark.parametrize(
    ("source", "message"),
    [
        (f"os.mkdir('once')\n{PLAIN}", "FileExistsError"),
        (
            "t.sink('out', os._exit, t.spout('in', [3]))",
            "'out' has died 5 times in a row, last with status 3",
        ),
    ],
    ids=["the file", "a tuple"],
)
def test_a_task_that_fails_ends_the_run(source, message, tmp_path):
    status, said = on_storm(tmp_path, source)
    assert status == 1 and message in said


@pytest.mark.suite("storm")
def test_the_wheel_has_the_adapter_and_the_page(tmp_path):
    source = Path(fanfold.__file__).parents[1]
    build = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--quiet",
        "--no-deps",
        "--wheel-dir",
        tmp_path,
        source.parent,
    ]
    subprocess.run(build, check=True)
    needed = [*source.glob("fanfold/stream/storm/adapter/**/*.*"), *source.glob("fanfold/stream/page/*.*")]
    assert {"pom.xml", "Child.java", "page.js"} <= {path.name for path in needed}
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {str(path.relative_to(source)) for path in needed} <= set(wheel.namelist())
