"""Histograms, and sums by key."""

import numpy as np
import polars as pl

import fanfold as ff
from benchmarks import peers, worker
from benchmarks.answers import by_first_column
from benchmarks.workloads.demands import reading
from benchmarks.workloads.workload import SEED, Peer, Workload
from examples.histogram import BINS, RANGE, histogram

LOW, HIGH = RANGE
SCALE = BINS / (HIGH - LOW)


def _dense(length):
    """From a table of the keys that were seen to arrays with a place for every key."""

    def answer(table):
        keys, columns = by_first_column(table)
        places = np.zeros((len(columns), length))
        places[:, keys] = columns
        return places

    return answer


def _binned_by_databases(columns, sql_figures, polars_figures):
    query = f"""
        SELECT floor((value - {LOW}) * {SCALE})::INTEGER, {sql_figures} FROM sample
        WHERE value >= {LOW} AND value < {HIGH} GROUP BY 1"""
    value = pl.col("value")
    inside = pl.LazyFrame(columns).filter(value.is_between(LOW, HIGH, closed="left"))
    binned = inside.group_by(bin=((value - LOW) * SCALE).cast(pl.Int32, strict=False)).agg(**polars_figures)
    return peers.duckdb(query, answer=_dense(BINS), sample=columns) | peers.polars(binned, _dense(BINS))


def _boost(values, storage, **weights):
    import boost_histogram as bh

    threads = worker.threads() if worker.threads() > 1 else None
    empty = bh.Histogram(bh.axis.Regular(BINS, *RANGE), storage=getattr(bh.storage, storage)())
    return lambda: empty.copy().fill(values, threads=threads, **weights)


def counts_in_bins(count):
    values = np.random.default_rng(SEED).standard_normal(count)
    return Workload(
        count,
        "values",
        lambda on: histogram(values, on=on).values,
        peers.c("histogram", count, values, *RANGE, fills=(BINS, np.int64))
        | peers.numba("histogram", values, BINS, *RANGE)
        | {
            peers.NUMPY: peers.in_parts(lambda part: np.histogram(part, BINS, RANGE)[0], sum, values),
            peers.BOOST: Peer(lambda: _boost(values, "Int64"), lambda filled: filled.values()),
        }
        | _binned_by_databases({"value": values}, "count(*)", {"count": pl.len()}),
        reading(values.itemsize),
        rounding=1e-6,
    )


def weights_in_bins(count):
    """Everyone sums the weights and their squares, which give a bin's variance."""
    rng = np.random.default_rng(SEED)
    values, weights = rng.standard_normal(count), rng.random(count)
    job = ff.Job(lambda value, weight: (value, weight), ff.histogram(BINS, RANGE, weighted=True))
    figures = {"total": pl.col("weight").sum(), "squares": (pl.col("weight") * pl.col("weight")).sum()}
    columns = {"value": values, "weight": weights}

    def with_numpy(values, weights):
        return np.array(
            [np.histogram(values, BINS, RANGE, weights=each)[0] for each in (weights, weights**2)]
        )

    return Workload(
        count,
        "values",
        lambda on: job(values, weights, on=on),
        peers.c(
            "weighted_histogram",
            count,
            values,
            weights,
            *RANGE,
            fills=((BINS, 2), np.float64),
            answer=np.transpose,
        )
        | peers.numba("weighted_histogram", values, weights, BINS, *RANGE, answer=np.transpose)
        | {
            peers.NUMPY: peers.in_parts(with_numpy, sum, values, weights),
            peers.BOOST: Peer(
                lambda: _boost(values, "Weight", weight=weights),
                lambda filled: (filled.values(), filled.variances()),
            ),
        }
        | _binned_by_databases(columns, "sum(weight), sum(weight * weight)", figures),
        reading(values.itemsize + weights.itemsize),
        answer=lambda filled: (filled.values, filled.variances),
        rounding=1e-6,
    )


def _summed_by_databases(keys, values, answer):
    columns = {"key": keys, "value": values}
    query = pl.LazyFrame(columns).group_by("key").agg(pl.col("value").sum())
    sql = "SELECT key, sum(value) FROM pairs GROUP BY key"
    return peers.duckdb(sql, answer=answer, pairs=columns) | peers.polars(query, answer)


def dense_sum(distinct, rows):
    rng = np.random.default_rng(SEED)
    keys, values = rng.integers(0, distinct, rows), rng.random(rows)
    job = ff.Job(lambda key, value: (key, value), ff.by_key(ff.sum, keys=distinct))
    bincount = peers.in_parts(lambda keys, values: np.bincount(keys, values, distinct), sum, keys, values)
    return Workload(
        rows,
        "rows",
        lambda on: job(keys, values, on=on),
        peers.c("keyed_sum", rows, keys, values, distinct, fills=(distinct, np.float64))
        | peers.numba("keyed_sum", keys, values, distinct, worker.threads())
        | peers.jax("keyed_sum", keys, values, distinct)
        | {f"{peers.NUMPY} (bincount)": bincount}
        | _summed_by_databases(keys, values, _dense(distinct)),
        reading(keys.itemsize + values.itemsize),
    )


def hashed_sum(distinct, rows):
    rng = np.random.default_rng(SEED)
    # Scattered, so that nobody can use a key as an index.
    keys, values = rng.integers(0, 2**62, distinct)[rng.integers(0, distinct, rows)], rng.random(rows)
    job = ff.Job(lambda key, value: (key, value), ff.by_key(ff.sum))
    return Workload(
        rows,
        "rows",
        lambda on: job(keys, values, on=on),
        _summed_by_databases(keys, values, by_first_column),
        reading(keys.itemsize + values.itemsize),
        answer=lambda sums: by_first_column(sums.to_arrow()),
    )
