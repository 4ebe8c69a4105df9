"""A fixed few seeds. For more: `PYTHONPATH=tests python -m random_programs 0 1000`."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from fanfold.compiler import ir
from fanfold.compiler.passes.rewriter import Rewriter
from fanfold.devices.interpreter import Interpreter
from random_programs.comparison import all_devices, find_difference, interpreters, report, shrink
from random_programs.mappers import random_program


@pytest.mark.parametrize("seed", range(12))
def test_python_the_interpreter_and_the_cpu_agree(seed):
    program = random_program(seed)
    difference = find_difference(program, all_devices())
    assert difference is None, report(program, difference)


@pytest.mark.suite("opencl", "cuda", "gpu")
@pytest.mark.parametrize("seed", range(12, 22))
def test_a_suites_device_agrees(seed, compiled):
    program = random_program(seed)
    difference = find_difference(program, {"interpreter": interpreters()["interpreter"], "device": compiled})
    assert difference is None, report(program, difference)


class _AddsForXor(Rewriter):
    def visit_op(self, op: ir.Op) -> None:
        wrong = op.opcode == "xor" and op.result.type.is_integer
        self.append(replace(op, opcode="add") if wrong else op)


class _Faulty(Interpreter):
    def load(self, plan):
        return super().load(
            replace(plan, kernel=replace(plan.kernel, body=_AddsForXor().block(plan.kernel.body)))
        )


def test_a_faulty_device_is_caught_and_its_program_shrunk():
    lines = ["a = i + 1", "b = 3", "b += a", "if i > 2:", "    a ^= 5", "return a, a, a"]
    source = "def mapper(i, x, y, row, *, n, scale, table):\n" + "".join(f"    {line}\n" for line in lines)
    program = replace(random_program(0), source=source, generator=None, emitted=(int, int, int))
    devices = interpreters() | {"faulty": _Faulty()}
    difference = find_difference(program, devices)
    assert difference.kind == "faulty differs from the interpreter"
    shrunk, _ = shrink(program, devices, difference)
    assert shrunk.source.split("\n    ")[1:] == ["a = i + 1", "a ^= 5", "return a, a, a\n"]


_STRAY = """
import os
from fanfold.devices.cpu.program import CpuAccumulator
feed = CpuAccumulator.feed

def stray(accumulator, span):
    if not os.path.exists("strayed"):
        open("strayed", "w").close()
        accumulator._memory[512] = 1
    feed(accumulator, span)

CpuAccumulator.feed = stray
"""


def test_a_long_run_counts_by_device_and_goes_on_after_a_stray_store(tmp_path):
    """At its first mapper, the worker writes in the page after the first part of a frame."""
    (tmp_path / "sitecustomize.py").write_text(_STRAY)
    path = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[1])])
    command = [sys.executable, "-m", "random_programs", "2", "4", "--devices", "threads"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 1 and lines[0] == "seed 2: threads: SIGSEGV", done.stdout + done.stderr
    assert "threads 1 0 1" in lines and lines[-1].startswith("1 of 2 mappers differ")
