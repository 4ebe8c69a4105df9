"""The benchmarks' hot loops are vector code in the assembly that LLVM writes."""

import re

import numpy as np
import pytest

import fanfold as ff
from examples import asian_option, dot, european_option, kmeans, mandelbrot, nbody, pi
from fanfold.devices.cpu import Cpu, variants

MANY = 1 << 16
F32, POINTS = np.ones(MANY, np.float32), np.ones((MANY, kmeans.DIMENSIONS), np.float32)
BODIES = np.ones((MANY, 3), np.float32)
# Each job, its inputs and params, and an instruction that its hot loop cannot do without.
JOBS = {
    "dot": (dot.dot, (F32, F32), {}, "vmulps"),
    "pi": (pi.count_hits, (ff.trials(MANY),), {}, "vpaddd"),
    "european": (european_option.price, (ff.trials(MANY),), european_option.OPTION, "vfmadd...ps"),
    "asian": (asian_option.price, (ff.trials(MANY),), asian_option.OPTION, "vfmadd...ps"),
    "nbody": (nbody.accelerations, (BODIES,), {"positions": BODIES, "masses": F32}, "vsubps"),
    "kmeans": (kmeans.step, (POINTS,), {"centres": POINTS[: kmeans.CLUSTERS]}, "vsubps"),
    "mandelbrot": (mandelbrot.escape_times, (ff.product(*mandelbrot.axes(256)),), {}, "vmulpd"),
}
REGISTERS = {"avx2": "%ymm", "avx512": "%zmm"}


@pytest.fixture(autouse=True)
def only_assembly(monkeypatch):
    """Nothing is run, so object code need not be made too."""
    monkeypatch.setattr("fanfold.devices.cpu.program.is_runnable", lambda _: False)


def loops_of(assembly):
    """The instructions from each label to a jump back to it."""
    instructions, labels = [], {}
    for line in assembly.splitlines():
        if label := re.fullmatch(r"(\.LBB\w+):.*", line):
            labels[label[1]] = len(instructions)
        elif re.match(r"\t[a-z]", line):
            instructions.append(line.strip())
            if (jump := re.fullmatch(r"\tj\w+\t(\.LBB\w+)", line)) and jump[1] in labels:
                yield instructions[labels[jump[1]] :]


def vector_share(name, target):
    """Of the instructions in the best loop that has the job's own, the share on whole registers."""
    job, inputs, params, needed = JOBS[name]
    assembly = job.explain(*inputs, params=params, on=Cpu(1, target))
    register = REGISTERS[target]
    shares = [
        sum(register in each for each in loop) / len(loop)
        for loop in loops_of(assembly)
        if any(re.match(needed, each) and register in each for each in loop)
    ]
    return max(shares, default=0)


@pytest.mark.parametrize("target", REGISTERS)
@pytest.mark.parametrize("name", JOBS)
def test_the_hot_loop_is_vector_code(name, target):
    assert vector_share(name, target) >= 0.5


def test_scalar_code_would_be_caught(monkeypatch):
    monkeypatch.setattr(variants.Traits, "variant", lambda *_: variants.Variant(1))
    assert vector_share("european", "avx2") == 0
