"""Each kind of peer, in all the settings that might be its fastest. Libraries are imported on first use."""

import functools
import importlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks import baseline, worker
from benchmarks.answers import by_first_column
from benchmarks.workloads.workload import Peer

C, FAST_C, NUMBA, NUMPY = baseline.PLAIN, baseline.FAST, "Numba", "NumPy"
DUCKDB, POLARS, BOOST, STRINGZILLA = "DuckDB", "Polars", "boost-histogram", "StringZilla"


def library_of(name):
    return name.partition(" (")[0]


def c(function, *arguments, fills=None, **options):
    """Each build of a function of baseline.c. See `baseline.bind`."""
    return {
        build: Peer(functools.partial(baseline.bind, build, function, *arguments, fills=fills), **options)
        for build in baseline.BUILDS
    }


def numba(kernel, *arguments, fills=None, **options):
    """`fills` is the shape and dtype of a last argument. NumPy allocates it, in huge pages if it is large."""

    def prepare(fastmath):
        kernels = importlib.import_module("benchmarks.numba_kernels")
        call = functools.partial(kernels.compiled(getattr(kernels, kernel), fastmath), *arguments)
        return call if fills is None else lambda: call(np.empty(*fills))

    return {
        NUMBA: Peer(lambda: prepare(fastmath=False), **options),
        f"{NUMBA} (fastmath)": Peer(lambda: prepare(fastmath=True), **options),
    }


def drjit(kernel, *arguments, **options):
    def prepare():
        return getattr(importlib.import_module("benchmarks.drjit_kernels"), kernel)(*arguments)

    return {"Dr.Jit": Peer(prepare, **options)}


def jax(kernel, *arguments, **options):
    def prepare():
        kernels = importlib.import_module("benchmarks.jax_kernels")
        return kernels.compiled(getattr(kernels, kernel), *arguments)

    return {"JAX": Peer(prepare, **options)}


def blas(left, right):
    return {f"{NUMPY} (BLAS)": Peer(lambda: lambda: left @ right)}


def in_parts(function, combine, *arrays, **options):
    """A peer with no threads of its own is given an equal part of the arrays on each."""

    def prepare():
        parts = [np.array_split(array, worker.threads()) for array in arrays]
        return lambda: combine(list(_pool().map(function, *parts)))

    return Peer(prepare, **options)


@functools.cache
def _pool():
    return ThreadPoolExecutor(worker.threads())


def duckdb(query, *parameters, answer=by_first_column, **tables):
    def prepare():
        import duckdb
        import pyarrow as pa

        connection = duckdb.connect(config={"threads": worker.threads(), "preserve_insertion_order": False})
        connection.execute("SET enable_progress_bar = false")
        for name, columns in tables.items():  # its own storage is its fastest
            connection.register("source", pa.table(columns))
            connection.execute(f"CREATE TABLE {name} AS SELECT * FROM source")
        return lambda: connection.sql(query, params=parameters or None).to_arrow_table()

    return {DUCKDB: Peer(prepare, answer)}


def polars(query, answer=by_first_column):
    """`query` is a lazy frame. The in-memory engine is at best level with this one, and mostly far behind."""
    return {POLARS: Peer(lambda: lambda: query.collect(engine="streaming"), answer)}
