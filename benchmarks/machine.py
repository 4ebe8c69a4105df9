"""What the figures were measured on."""

import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import llvmlite.binding
import numba
import numpy as np
from threadpoolctl import threadpool_info

from benchmarks import baseline, worker

_PEERS = ("jax", "xsum", "duckdb", "polars", "boost-histogram", "stringzilla", "ahocorasick-rs")


def description():
    numba.get_num_threads()  # makes it choose its threading layer
    layer = numba.threading_layer()
    blas = np.show_config(mode="dicts")["Build Dependencies"]["blas"]
    targets = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    kernels = "".join(f", {target} kernels" for target in sorted(targets))
    builds = ", ".join(f"`{' '.join(flags)}`" for flags in baseline.BUILDS.values())
    return {
        "processor": f"{_processor()} ({llvmlite.binding.get_host_cpu_name()})",
        "cores": worker.cores(),
        "has AVX-512": baseline.HAS_AVX512,
        "software": [
            f"{platform.system()}, Python {platform.python_version()}, {_versions('fanfold', 'llvmlite')}",
            f"{baseline.version()}, {' '.join(platform.libc_ver())}",
            f"C builds, all with `{' '.join(baseline.COMMON_FLAGS)}`: {builds}",
            f"{_versions('numba')}, `parallel=True, error_model='numpy'`, {layer} threads",
            f"{_versions('numpy')} with {blas['name']} {blas.get('version', '')}{kernels}",
            f"{_versions('drjit')}{_drjit_llvm()}, {_versions(*_PEERS)}",
        ],
    }


def _versions(*names):
    def one(name):
        try:
            return f"{name} {version(name)}"
        except PackageNotFoundError:
            return f"no {name}"

    return ", ".join(map(one, names))


def _drjit_llvm():
    try:
        from benchmarks.drjit_kernels import dr
    except ImportError:
        return ""
    return f" with LLVM {dr.detail.llvm_version()[0]}"


def _processor():
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return model[1] if model else platform.processor() or platform.machine()
