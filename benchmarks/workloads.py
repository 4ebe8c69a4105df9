"""Each example's own job, with the peers that compute the same thing from the same inputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import fanfold as ff
from benchmarks import baseline, numba_kernels
from examples import (
    asian_option,
    dot,
    european_option,
    histogram,
    kmeans,
    mandelbrot,
    matrix_matrix,
    matrix_vector,
    nbody,
    pi,
    random_dot,
    rc4_search,
)

SEED = 1


@dataclass(frozen=True)
class Workload:
    count: int
    unit: str
    fanfold: Callable[[Any], Any]  # takes the device
    c: Callable[[], Any]
    numba: tuple[Any, ...]  # a function of numba_kernels, then its arguments
    blas: Callable[[], Any] | None = None
    # How far a peer's answer may be from fanfold's, as a fraction: by rounding, and by its own generator.
    rounding: float = 1e-9
    noise: float = 0.0


def _dot(dtype, length):
    a, b = np.random.default_rng(SEED).random((2, length), dtype)
    return Workload(
        length,
        "elements",
        fanfold=lambda on: dot.dot(a, b, on=on),
        c=lambda: baseline.call(f"dot_f{8 * a.itemsize}", length, a, b),
        numba=(numba_kernels.dot, a, b),
        blas=lambda: np.dot(a, b),
        rounding=1e-3 if dtype is np.float32 else 1e-9,
    )


def _random_dot(length):
    return Workload(
        length,
        "elements",
        fanfold=lambda on: random_dot.random_dot(ff.trials(length, seed=SEED), on=on),
        c=lambda: baseline.call("random_dot", length, SEED),
        numba=(numba_kernels.random_dot, length),
        noise=8 / math.sqrt(length),
    )


def _matrix_vector(elements, columns=4096):
    rows = max(elements // columns, 1)
    rng = np.random.default_rng(SEED)
    matrix, vector = rng.standard_normal((rows, columns)), rng.standard_normal(columns)
    return Workload(
        matrix.size,
        "products",
        fanfold=lambda on: matrix_vector.matrix_vector(matrix, params={"vector": vector}, on=on),
        c=lambda: baseline.fill("row_products", rows, np.float64, rows, 1, columns, matrix, vector),
        numba=(numba_kernels.row_products, matrix, vector[np.newaxis]),
    )


def _matrix_matrix(products):
    size = round(products ** (1 / 3))
    a, b = np.random.default_rng(SEED).random((2, size, size))
    columns = b.T.copy()  # the layout that suits the peers' loops best, made outside their time
    return Workload(
        size**3,
        "products",
        fanfold=lambda on: matrix_matrix.matmul(a, b, on),
        c=lambda: baseline.fill("row_products", a.shape, np.float64, size, size, size, a, columns),
        numba=(numba_kernels.row_products, a, columns),
    )


def _pi(generator, trials):
    return Workload(
        trials,
        "trials",
        fanfold=lambda on: pi.count_hits(ff.trials(trials, seed=SEED, generator=generator), on=on),
        c=lambda: baseline.call(f"count_hits_{generator}", trials, SEED),
        numba=(numba_kernels.count_hits, trials),
        rounding=1e-6,
        noise=5 / math.sqrt(trials),
    )


def _european(dtype, paths):
    terms = european_option.OPTION
    params = {**terms, "dtype": dtype}
    return Workload(
        paths,
        "paths",
        fanfold=lambda on: european_option.price(ff.trials(paths, seed=SEED), params=params, on=on),
        c=lambda: baseline.call(f"european_f{np.finfo(dtype).bits}", paths, SEED, *terms.values()),
        numba=(numba_kernels.european, paths, dtype, *terms.values()),
        rounding=1e-5 if dtype is np.float32 else 1e-9,
        noise=20 / math.sqrt(paths),
    )


def _asian(paths):
    terms = asian_option.OPTION

    def moments(on):
        stats = asian_option.price(ff.trials(paths, seed=SEED), params=terms, on=on)
        return stats.mean, stats.var * (paths - 1) / paths + stats.mean**2

    return Workload(
        paths,
        "paths",
        fanfold=moments,
        c=lambda: baseline.fill("asian", 2, np.float64, paths, SEED, *terms.values()),
        numba=(numba_kernels.asian, paths, *terms.values()),
        rounding=1e-5,
        noise=30 / math.sqrt(paths),
    )


def _rc4(keys):
    # The answer is the last key, so that everyone tries them all.
    stop = rc4_search.KEY + 1
    start = stop - keys
    known = rc4_search.KEY_STREAM
    return Workload(
        keys,
        "keys",
        fanfold=lambda on: rc4_search.search(range(start, stop), params={"key_stream": known}, on=on),
        c=lambda: baseline.call("rc4_search", start, stop, len(known), known),
        numba=(numba_kernels.rc4_search, start, stop, known),
        rounding=0.0,
    )


def _nbody(interactions):
    count = math.isqrt(interactions)
    positions, masses = map(np.ascontiguousarray, nbody.random_bodies(count))
    params = {"positions": positions, "masses": masses}
    return Workload(
        count**2,
        "interactions",
        fanfold=lambda on: nbody.accelerations(positions, params=params, on=on),
        c=lambda: baseline.fill("nbody", (count, 3), np.float32, count, positions, masses, nbody.SOFTENING),
        numba=(numba_kernels.nbody, *positions.T.copy(), masses, np.float32(nbody.SOFTENING)),
        rounding=1e-4,
    )


def _kmeans(count):
    points = np.random.default_rng(SEED).standard_normal((count, kmeans.DIMENSIONS), np.float32)
    centres = points[: kmeans.CLUSTERS].copy()
    return Workload(
        count,
        "points",
        fanfold=lambda on: kmeans.step(points, params={"centres": centres}, on=on),
        c=lambda: baseline.fill("kmeans", centres.shape, np.float64, count, points, centres),
        numba=(numba_kernels.kmeans, points, centres),
        rounding=1e-5,
    )


def _mandelbrot(pixels):
    size = math.isqrt(pixels)
    imaginary, real = mandelbrot.axes(size)
    return Workload(
        size**2,
        "pixels",
        fanfold=lambda on: mandelbrot.escape_times(ff.product(imaginary, real), on=on),
        c=lambda: baseline.fill("mandelbrot", size**2, np.int64, size, imaginary, real, mandelbrot.LIMIT),
        numba=(numba_kernels.mandelbrot, imaginary, real, mandelbrot.LIMIT),
        rounding=1e-4,
    )


def _histogram(count):
    values = np.random.default_rng(SEED).standard_normal(count)
    return Workload(
        count,
        "values",
        fanfold=lambda on: histogram.histogram(values, on=on).values,
        c=lambda: baseline.fill("histogram", histogram.BINS, np.int64, count, values, *histogram.RANGE),
        numba=(numba_kernels.histogram, values, histogram.BINS, *histogram.RANGE),
        rounding=1e-6,
    )


# How to build each workload, and from how many of its units.
WORKLOADS: dict[str, tuple[Callable[[int], Workload], int]] = {
    "dot-f32": (partial(_dot, np.float32), 2**25),
    "dot-f64": (partial(_dot, np.float64), 2**25),
    "random-dot": (_random_dot, 2**24),
    "matrix-vector": (_matrix_vector, 2**24),
    "matrix-matrix": (_matrix_matrix, 500**3),
    "pi": (partial(_pi, "threefry"), 2**24),
    "pi-philox": (partial(_pi, "philox"), 2**24),
    "european-f32": (partial(_european, np.float32), 2**23),
    "european-f64": (partial(_european, np.float64), 2**22),
    "asian": (_asian, 2**18),
    "rc4": (_rc4, 2**18),
    "nbody": (_nbody, 16_384**2),
    "kmeans": (_kmeans, 2**22),
    "mandelbrot": (_mandelbrot, 1024**2),
    "histogram": (_histogram, 2**24),
}


def build(name, scale):
    builder, count = WORKLOADS[name]
    return builder(max(round(count * scale), 1024))
