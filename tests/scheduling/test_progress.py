import contextlib
import io
import os
import re
import subprocess
import sys
import time

import pytest
from scripts import PATIENCE, command, output_of

import fanfold as ff
from fanfold.scheduling import progress

RATE_AND_TIME_LEFT = re.compile(r"\d+%\|[^\r]*\[\d\d:\d\d<[\d:]+, *[\d.]+\w? records/s\]")


def on_a_terminal(script):
    pty = pytest.importorskip("pty")
    termios = pytest.importorskip("termios")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    try:
        subprocess.run(command(script), stderr=terminal, check=True, timeout=PATIENCE)
    finally:
        os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):
        while chunk := file.read(4096):
            shown += chunk
    return shown.decode()


def test_a_long_job_shows_its_rate_and_time_left_on_a_terminal():
    shown = on_a_terminal("""
        import time
        ff.mapreduce(lambda i: time.sleep(0.01), ff.count, range(130), on="python")
    """)
    assert RATE_AND_TIME_LEFT.search(shown)
    assert "[00:00" not in shown


def test_the_bar_moves_while_threads_run_compiled_code():
    shown = on_a_terminal("""
        import signal
        def spin(i):
            return sum(j ^ i for j in range(i % 1000))
        ff.mapreduce(spin, ff.sum, range(10))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 1.0)
        try:
            ff.mapreduce(spin, ff.sum, range(10**12), progress=True)
        except KeyboardInterrupt:
            pass
    """)
    assert len(set(RATE_AND_TIME_LEFT.findall(shown))) > 1


def test_a_short_job_neither_shows_nor_imports_the_bar():
    script = """
        import sys
        ff.mapreduce(abs, ff.sum, range(10), on="python")
        print("tqdm" in sys.modules, "llvmlite" in sys.modules)
    """
    assert on_a_terminal(script) == ""
    assert output_of(script) == "False False"


class Cell(io.StringIO):
    __module__ = "ipykernel.iostream"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "wanted", "shown"),
    [
        (io.StringIO, None, False),
        (io.StringIO, True, True),
        (Cell, None, True),
        (Terminal, None, True),
        (Terminal, False, False),
    ],
)
def test_where_the_bar_appears(monkeypatch, stream, wanted, shown):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", stream())
    ff.mapreduce(lambda i: time.sleep(0.001), ff.count, range(20), on="python", progress=wanted)
    assert bool(RATE_AND_TIME_LEFT.search(sys.stderr.getvalue())) == shown


def test_an_endless_job_shows_a_count_and_a_rate(capsys):
    ff.mapreduce(lambda rng: 1, ff.sum, ff.trials(), until=bool, progress=True)
    assert re.search(r"4.10k records \[.* records/s\]", capsys.readouterr().err)


def test_a_forced_bar_is_left_complete_on_a_line_of_its_own(capsys):
    ff.mapreduce(abs, ff.sum, range(10), progress=True)
    assert re.search(r"\r100%[^\r]*\n$", capsys.readouterr().err)
