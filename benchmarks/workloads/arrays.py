"""Jobs that read large arrays, and do little with each element."""

import math

import numpy as np

import fanfold as ff
from benchmarks import peers
from benchmarks.workloads.demands import arithmetic, reading
from benchmarks.workloads.workload import SEED, Peer, Workload
from examples import dot, matrix_matrix, matrix_vector


def dot_product(dtype, length):
    a, b = np.random.default_rng(SEED).random((2, length), dtype)
    return Workload(
        length,
        "elements",
        lambda on: dot.dot(a, b, on=on),
        peers.c(f"dot_f{8 * a.itemsize}", length, a, b) | peers.numba("dot", a, b) | peers.blas(a, b),
        reading(2 * a.itemsize),
        rounding=1e-2 if dtype is np.float32 else 1e-9,  # BLAS adds in float32
    )


def _reduction(reducer, values, rivals, **checking):
    job = ff.Job(lambda x: x, reducer)
    return Workload(
        len(values), "elements", lambda on: job(values, on=on), rivals, reading(values.itemsize), **checking
    )


def total(dtype, length):
    values = np.random.default_rng(SEED).random(length, dtype)
    rivals = (
        peers.c(f"sum_f{8 * values.itemsize}", length, values)
        | peers.numba("total", values)
        | peers.jax("total", values)
        | {peers.NUMPY: peers.in_parts(np.sum, sum, values)}
    )
    if dtype is np.float64:
        rivals["xsum"] = Peer(lambda: _xsum(values))
    return _reduction(ff.sum, values, rivals, rounding=1e-4 if dtype is np.float32 else 1e-9)


def _xsum(values):
    """The one peer whose sum is exact too."""
    import xsum

    def add(part):
        accumulator = xsum.xsum_large_accumulator()
        xsum.xsum_add(accumulator, part)
        return xsum.xsum_round(accumulator)

    return peers.in_parts(add, math.fsum, values).prepare()


def stats(dtype, length):
    values = np.random.default_rng(SEED).random(length, dtype)
    rivals = peers.c(f"stats_f{8 * values.itemsize}", length, values, fills=(4, np.float64))
    rivals |= peers.numba("stats", values)
    return _reduction(ff.stats, values, rivals, answer=lambda s: (s.mean, s.var, s.min, s.max), rounding=1e-7)


def least(dtype, length):
    values = np.random.default_rng(SEED).random(length, dtype)
    values[length // 3] = -1  # which only a contender that reads that far finds
    rivals = (
        peers.c(f"min_f{8 * values.itemsize}", length, values)
        | peers.numba("least", values)
        | peers.jax("least", values)
        | {peers.NUMPY: peers.in_parts(np.min, min, values)}
    )
    return _reduction(ff.min, values, rivals, rounding=0.0)


def matrix_times_vector(elements, columns=4096):
    rows = max(elements // columns, 1)
    rng = np.random.default_rng(SEED)
    matrix, vector = rng.random((rows, columns)), rng.standard_normal(columns)
    return Workload(
        matrix.size,
        "products",
        lambda on: matrix_vector.matrix_vector(matrix, params={"vector": vector}, on=on),
        peers.c("row_products", rows, 1, columns, matrix, vector, fills=(rows, np.float64))
        | peers.numba("row_products", matrix, vector[np.newaxis])
        | peers.blas(matrix, vector),
        reading(matrix.itemsize),
    )


def matrix_times_matrix(products):
    size = round(products ** (1 / 3))
    a, b = np.random.default_rng(SEED).random((2, size, size))
    columns = b.T.copy()  # the layout that suits the peers' loops best, made outside their time
    return Workload(
        size**3,
        "products",
        lambda on: matrix_matrix.matmul(a, b, on),
        peers.c("row_products", size, size, size, a, columns, fills=(a.shape, np.float64))
        | peers.numba("row_products", a, columns)
        | peers.blas(a, b),
        arithmetic(multiply=2, add=2),
    )
