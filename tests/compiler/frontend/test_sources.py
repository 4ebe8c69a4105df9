"""Functions compile wherever they come from, with or without source."""

import subprocess
import sys

import pytest

import fanfold as ff

PROGRAM = """
import fanfold as ff
scale = 3
def triangle(n):
    total = 0
    for i in range(n):
        total += i * scale
    return total

numbers = range(10)
print("value", ff.mapreduce(triangle, ff.sum, numbers), ff.mapreduce(lambda n: n * scale, ff.sum, numbers))
"""
NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config
shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}), colors="nocolor")
"""
ANSWER = f"value {sum(3 * sum(range(n)) for n in range(10))} {3 * 45}"


def run(*arguments, text=None):
    done = subprocess.run(
        [sys.executable, *arguments], input=text, capture_output=True, text=True, timeout=120
    )
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["-c", PROGRAM], None),
        (["-"], PROGRAM),
        (["-i"], PROGRAM),
        (["-X", "no_debug_ranges", "-c", PROGRAM], None),
    ],
    ids=["-c", "piped", "repl", "no columns"],
)
def test_code_with_no_file(arguments, text):
    assert ANSWER in run(*arguments, text=text)


def test_notebook_cells():
    cells = [
        PROGRAM,
        "scale = 4",
        "print('again', ff.mapreduce(triangle, ff.sum, [3]))",
        "ff.mapreduce(lambda n: open(n), ff.sum, [1])",
    ]
    output = run("-c", f"{NOTEBOOK}for cell in {cells!r}: shell.run_cell(cell)")
    assert ANSWER in output
    assert "again 12" in output
    assert "lambda n: open(n), ff.sum, [1])\n" + " " * 27 + "^" * 7 in output


def test_two_lambdas_on_one_line():
    double, square = lambda n: 2 * n, lambda n: n * n
    assert [ff.mapreduce(mapper, ff.sum, range(5)) for mapper in (double, square)] == [20, 30]


def test_a_file_that_has_changed_since_it_was_imported(tmp_path):
    path = tmp_path / "edited.py"
    exec(compile("def mapper(n):\n    return n + 1\n", str(path), "exec"), namespace := {})
    path.write_text("def mapper(n):\n    return n + 1000\n")
    assert ff.mapreduce(namespace["mapper"], ff.sum, range(3)) == 6
