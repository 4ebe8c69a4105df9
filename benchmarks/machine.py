"""What the figures were measured on."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import llvmlite.binding
import numba
import numpy as np

from benchmarks import baseline


def has_avx512():
    return llvmlite.binding.get_host_cpu_features().get("avx512f", False)


def cores():
    return numba.config.NUMBA_NUM_THREADS


def description():
    numba.get_num_threads()  # makes it choose its threading layer
    blas = np.show_config(mode="dicts")["Build Dependencies"]["blas"]
    return [
        f"{_processor()} ({llvmlite.binding.get_host_cpu_name()}), {cores()} cores, "
        f"{'with' if has_avx512() else 'without'} AVX-512",
        f"Python {platform.python_version()}, fanfold {version('fanfold')}, llvmlite {version('llvmlite')}",
        f"C: {baseline.version()}, `{' '.join(baseline.FLAGS)}`",
        f"Numba {version('numba')}, `parallel=True, error_model='numpy'`, {numba.threading_layer()} threads",
        f"BLAS: NumPy {version('numpy')} with {blas['name']} {blas.get('version', '')}",
        ", ".join(
            f"{name} {version(name)}" for name in ("duckdb", "polars", "boost-histogram", "ahocorasick-rs")
        ),
    ]


def _processor():
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return model[1] if model else platform.processor() or platform.machine()
