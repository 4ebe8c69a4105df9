"""Builds baseline.c, and calls its functions."""

import ctypes
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from examples import histogram, kmeans

COMPILER = os.environ.get("CC", "gcc")
FLAGS = ["-O3", "-march=native", "-fopenmp"]
SHAPES = {"CLUSTERS": kmeans.CLUSTERS, "DIMENSIONS": kmeans.DIMENSIONS, "BINS": histogram.BINS}


@functools.cache
def library():
    if shutil.which(COMPILER) is None:
        raise SystemExit(f"The C baseline needs {COMPILER}. Install it, or name another compiler in CC.")
    source = Path(__file__).with_suffix(".c")
    shapes = [f"-D{name}={value}" for name, value in SHAPES.items()]
    with tempfile.TemporaryDirectory() as directory:
        output = f"{directory}/baseline.so"
        subprocess.run(
            [COMPILER, *FLAGS, *shapes, "-shared", "-fPIC", source, "-o", output, "-lm"], check=True
        )
        return ctypes.CDLL(output)


def call(name, *arguments):
    """Call a function that returns a double."""
    function = getattr(library(), name)
    function.restype = ctypes.c_double
    return function(*map(_to_c, arguments))


def fill(name, shape, dtype, *arguments):
    """Call a function that writes to its last argument, an array of zeros, and return that."""
    result = np.zeros(shape, dtype)
    getattr(library(), name)(*map(_to_c, (*arguments, result)))
    return result


def set_threads(threads):
    library().set_threads(_to_c(threads))


def version():
    output = subprocess.run([COMPILER, "--version"], capture_output=True, text=True, check=True).stdout
    return output.splitlines()[0]


def _to_c(argument):
    if isinstance(argument, np.ndarray):
        assert argument.flags.c_contiguous
        return ctypes.c_void_p(argument.ctypes.data)
    return ctypes.c_double(argument) if isinstance(argument, float) else ctypes.c_int64(argument)
