"""CUDA source through NVIDIA's own compiler and assembler, which need no GPU."""

import os
import re
from dataclasses import replace
from pathlib import Path

import pytest
from gpu_code import H100, source_of
from small_examples import run_example

from fanfold.compiler import ir
from fanfold.devices.cpu import Cpu
from fanfold.devices.gpu.kernels import blueprint_for

pytestmark = pytest.mark.suite("nvrtc")

BENCHMARKS = [
    *("dot", "random_dot", "matrix_vector", "matrix_matrix", "pi", "european_option", "asian_option"),
    *("rc4_search", "nbody", "kmeans", "mandelbrot", "histogram"),
]
BATCHES = 8


@pytest.fixture
def nvrtc():
    from fanfold.devices.gpu.drivers import nvrtc

    return nvrtc


def plans_of(example, monkeypatch):
    """At their own size, and at one that fills a GPU."""
    plans, load = {}, Cpu.load
    monkeypatch.setattr(
        Cpu, "load", lambda cpu, plan: load(cpu, plans.setdefault(plan.kernel, plan) and plan)
    )
    run_example(example)
    return [each for plan in plans.values() for each in (plan, replace(plan, positions=1 << 30))]


@pytest.mark.parametrize("example", BENCHMARKS)
def test_a_benchmark_has_no_spills_and_no_contraction(example, nvrtc, monkeypatch):
    plans = {source_of(plan): plan for plan in plans_of(example, monkeypatch)}
    assert plans
    for source, plan in plans.items():
        compiled, blueprint = nvrtc.compile_source(source, 90), blueprint_for(plan, H100)
        assert set(re.findall(r"(\d+) bytes spill", compiled.log)) == {"0"}
        if not blueprint.storage.homes:
            assert set(re.findall(r"(\d+) bytes stack frame", compiled.log)) == {"0"}
        # ptxas may fuse only the adds and multiplies that name no rounding.
        instructions = set(
            re.findall(r"\b(?:add|sub|mul|mad|fma|div|rcp|sqrt)[.\w]*\.f\d\d", compiled.ptx.decode())
        )
        assert all(re.fullmatch(r"\w+\.rn\.f\d\d", each) for each in instructions), instructions
        if not any(isinstance(op, ir.Op) and op.opcode == "fma" for op in ir.walk(blueprint.kernel.body)):
            assert not any(each.startswith(("fma", "mad")) for each in instructions)


def test_a_sum_of_products_reads_128_bits_at_a_time(nvrtc, monkeypatch):
    *_, large = plans_of("dot", monkeypatch)
    ptx = nvrtc.compile_source(source_of(large), 90).ptx.decode()
    assert len(re.findall(r"ld\.global\S*\.(?:v4\.[fbu]32|v2\.[bu]64)", ptx)) >= 4
    assert "mul.rn.f32" in ptx


@pytest.mark.parametrize("batch", range(BATCHES))
@pytest.mark.parametrize("architecture", [75, 90, "newest"])
def test_every_kernel_of_the_corpus_compiles(architecture, batch, nvrtc, monkeypatch):
    """Many kernels to a program, and with few optimisations, which would take five times as long."""
    paths = sorted(Path(os.environ["CUDA_SOURCES"]).glob("*.cu"))[batch::BATCHES]
    assert paths, "the OpenCL suite saves the corpus's kernels: see .ci/suites/corpus-on-gpus"
    program = []
    for number, path in enumerate(paths):
        source = path.read_text().replace("map_reduce(", f"kernel_{number}(")
        program += f'namespace space_{number} {{\n#line 1 "{path}"', source, "}"
        program += (f"#undef {name}" for name in set(re.findall(r"#define (\w+)", source)))
    monkeypatch.setattr(nvrtc, "OPTIONS", (*nvrtc.OPTIONS, "--Ofast-compile=max", "--disable-warnings"))
    architecture = nvrtc.architectures()[-1] if architecture == "newest" else architecture
    compiled = nvrtc.compile_once("\n".join(program), architecture)
    assert compiled.cubin and compiled.log.count(f"for 'sm_{architecture}'") == len(paths)
