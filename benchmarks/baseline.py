"""Builds the benchmarks' C files, and calls their functions."""

import ctypes
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from llvmlite.binding import get_host_cpu_features

from examples import histogram, kmeans

COMPILER = os.environ.get("CC", "gcc")
COMMON_FLAGS = ["-march=native", "-fopenmp"]
SHAPES = {"CLUSTERS": kmeans.CLUSTERS, "DIMENSIONS": kmeans.DIMENSIONS, "BINS": histogram.BINS}
HAS_AVX512 = get_host_cpu_features().get("avx512f", False)

PLAIN, FAST = "C -O3", "C -Ofast"
WIDEST = ("-mprefer-vector-width=512",) * HAS_AVX512
BUILDS = {
    PLAIN: ("-O3",),
    FAST: ("-Ofast", *WIDEST),
    f"{FAST} (unrolled)": ("-Ofast", *WIDEST, "-funroll-loops", "-fvariable-expansion-in-unroller"),
}
if HAS_AVX512:
    BUILDS[f"{FAST} (256-bit)"] = ("-Ofast", "-mprefer-vector-width=256")


@functools.cache
def library(source, flags):
    if shutil.which(COMPILER) is None:
        raise SystemExit(f"The C baseline needs {COMPILER}. Install it, or name another compiler in CC.")
    shapes = [f"-D{name}={value}" for name, value in SHAPES.items()]
    with tempfile.TemporaryDirectory() as directory:
        code, shared = f"{directory}/code.o", f"{directory}/code.so"
        path = Path(__file__).with_name(source)
        subprocess.run(
            [COMPILER, *flags, *COMMON_FLAGS, *shapes, "-fPIC", "-c", path, "-o", code], check=True
        )
        # Linked with -Ofast, it would turn off subnormal numbers for every contender in the process.
        subprocess.run([COMPILER, "-fopenmp", "-shared", code, "-o", shared, "-lm"], check=True)
        return ctypes.CDLL(shared)


def bind(build, name, *arguments, fills=None):
    """A call of a function of baseline.c, ready to be timed.

    It returns a double, unless `fills` is the shape and dtype of an array of zeros that it takes last.
    """
    call = bound(library("baseline.c", BUILDS[build]), name, *arguments)
    if fills is None:
        return call

    def fill():
        result = np.zeros(*fills)
        call(_to_c(result))
        return result

    return fill


def bound(code, name, *arguments):
    function = code[name]
    function.restype = ctypes.c_double
    return functools.partial(function, *map(_to_c, arguments))


def set_threads(threads):
    bind(PLAIN, "set_threads", threads)()


def version():
    output = subprocess.run([COMPILER, "--version"], capture_output=True, text=True, check=True).stdout
    return output.splitlines()[0]


def _to_c(argument):
    if isinstance(argument, np.ndarray):
        assert argument.flags.c_contiguous
        return argument.ctypes.data_as(ctypes.c_void_p)  # which keeps the array alive
    return ctypes.c_double(argument) if isinstance(argument, float) else ctypes.c_int64(argument)
