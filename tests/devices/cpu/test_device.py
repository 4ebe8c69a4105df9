import ctypes.util
import re
import subprocess
import sys

import numpy as np
import pytest
from cpu_sketches import Sketch, meaning

from fanfold.compiler import ir
from fanfold.compiler.builder import TRUE
from fanfold.compiler.types import Type
from fanfold.devices.cpu import Cpu, runnable_targets
from fanfold.devices.protocol import CancelFlag, Span
from fanfold.errors import ArgumentError, DeviceError, InputError


def positive_products(positions=None):
    k = Sketch()
    x = k.element(np.ones(10, np.float32))
    y = k("add", k("mul", x, x), x)
    k.branch(k("lt", 0, y), lambda: k.emit(ir.Sum("total", None, Type.F32), y))
    return k.plan(positions)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("avx512", [r"vmulps\t.*%zmm", r"%k[1-7]", r"vpaddq\t.*%zmm"]),
        ("avx2", [r"vmulps\t.*%ymm", r"vpaddq\t.*%ymm"]),
        ("sse2", [r"\tmulps\t", r"\tpaddq\t"]),
        ("neon", [r"fmul(\.4s)?\tv\d+", r"fadd(\.2d)?\tv\d+"]),
    ],
)
def test_every_target_gets_vector_code_without_contraction(target, expected):
    text = Cpu(target=target).load(positive_products()).explain()
    assert "kernel sketch" in text
    assert all(re.search(pattern, text) for pattern in expected)
    assert not re.search("fmadd|fmla", text)


def test_code_for_another_processor_is_refused():
    foreign = "sse2" if "neon" in runnable_targets() else "neon"
    with pytest.raises(DeviceError, match=f"cannot run {foreign}"):
        Cpu(target=foreign).load(positive_products()).open(CancelFlag())


@pytest.mark.parametrize(("threads", "error"), [(0, InputError), (10**6, InputError), (1.5, ArgumentError)])
def test_bad_thread_counts(threads, error):
    with pytest.raises(error, match="threads must be"):
        Cpu(threads)


@pytest.mark.parametrize("positions", [4, 9, 40])
def test_few_heavy_records_reach_every_thread(positions):
    k = Sketch()
    (x,) = k.loop(k.argument(Type.I64, 1000), [k.position], lambda i, x: (TRUE, k("xor", k("mul", x, 3), i)))
    k.collect(x)
    program = Cpu(threads=4).load(k.plan(positions))
    assert program.workers == 4
    assert positions // program.grain >= 4


def test_a_span_may_bring_its_own_arguments():
    accumulator = Cpu().load(positive_products()).open(CancelFlag())
    accumulator.feed(Span(0, 10))
    accumulator.feed(Span(0, 50, (np.full(50, 2, np.float32),)))
    assert meaning(*accumulator.drain()) == [(320, 0)]


def test_llvm_loads_on_first_use():
    script = "import sys, fanfold.devices.cpu as cpu; cpu.Cpu(2); sys.exit('llvmlite' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


def test_the_callers_rounding_mode_is_neither_used_nor_lost():
    k = Sketch()
    k.collect(k("div", k.element(np.ones(1)), 10.0))
    accumulator = Cpu().load(k.plan()).open(CancelFlag())
    libm, toward_zero = (
        ctypes.CDLL(ctypes.util.find_library("m")),
        0xC00000 if "neon" in runnable_targets() else 0xC00,
    )
    one = float(len(k.arguments))
    assert libm.fesetround(toward_zero) == 0
    try:
        accumulator.feed(Span(0, 1))
        truncated = one / 10
    finally:
        libm.fesetround(0)
    assert truncated < 0.1
    assert meaning(*accumulator.drain()) == [((0.1).hex(),)]
