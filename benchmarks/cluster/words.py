"""Word count on two cores, beside PySpark and Dask. Their servers listen on loopback alone."""

import collections
import contextlib
import functools
import logging
import os
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import fanfold as ff
from benchmarks.cluster.ranks import STRATEGIES
from benchmarks.cluster.turns import times
from benchmarks.tables import print_heading, print_row, verdict
from examples import word_count

LINES = 1_600_000
TIMES_FASTER = 5
LOOPBACK = "127.0.0.1"


def against_peers(scale, rounds):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "text.txt")
        word_count.write_text(path, int(LINES * scale))
        size, ours = path.stat().st_size, _fanfold(path)
        seconds = times(ours, rounds)
        # One peer is up at a time, as an idle one still takes some of the two cores.
        check = dict([next(iter(ours.items()))])
        for peer in (_spark, _dask):
            with peer(path) as contenders:
                seconds = {**times({**check, **contenders}, rounds), **seconds}
    best = {name: min(runs) for name, runs in seconds.items()}
    fastest_peer = min(best[name] for name in best if name not in ours)
    print(f"Word count of {size / 1e6:.0f} MB. PySpark {version('pyspark')}, Dask {version('dask')}.\n")
    print_heading("On two cores", "Seconds", "MB/s", "Against the fastest peer", f"{TIMES_FASTER}x")
    for name in sorted(best, key=best.get):
        ratio = fastest_peer / best[name]
        judged = (f"{ratio:.1f}x", verdict(ratio >= TIMES_FASTER)) if name in ours else ("", "")
        print_row(name, f"{best[name]:.3f}", f"{size / best[name] / 1e6:.0f}", *judged)


def _fanfold(path):
    count = functools.partial(word_count.count_words, ff.lines(path))
    return {
        f"fanfold, {strategy or 'automatic'}": (
            functools.partial(count, on=ff.mpi(2, on=ff.cpu(threads=1), strategy=strategy)),
            lambda counts: dict(counts.items()),
        )
        for strategy in STRATEGIES
    }


def _from_arrow(table):
    words, counts = table.to_pydict().values()
    return dict(zip(map(str.encode, words), counts, strict=True))


@contextlib.contextmanager
def _spark(path):
    """DataFrames, which stay in the JVM, with a partition for each core. They split at single spaces."""
    os.environ.update(
        SPARK_LOCAL_IP=LOOPBACK, SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable
    )
    from pyspark.sql import SparkSession, functions

    settings = {
        "spark.driver.bindAddress": LOOPBACK,
        "spark.driver.host": LOOPBACK,
        "spark.driver.memory": "2g",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.log.level": "ERROR",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.adaptive.enabled": False,
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.warehouse.dir": str(path.parent / "warehouse"),
    }
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()

    def count():
        words = spark.read.text(str(path)).select(functions.explode(functions.split("value", " ")))
        return words.groupBy("col").count().toArrow()

    try:
        count()  # one run more than the others get, for the JVM's compiler
        yield {"PySpark, DataFrame": (count, _from_arrow)}
    finally:
        spark.stop()


@contextlib.contextmanager
def _dask(path):
    """Two worker processes. A bag's own `frequencies` is many times slower than either of these."""
    os.environ["ACERO_ALIGNMENT_HANDLING"] = "ignore"  # Arrow would warn of each table that Dask has moved
    import dask
    from dask.bytes import read_bytes
    from distributed import Client, LocalCluster

    def counting(count, add):
        _, (blocks,) = read_bytes(
            str(path), delimiter=b"\n", blocksize=path.stat().st_size // 8 + 1, sample=False
        )
        return dask.delayed(add)([dask.delayed(count)(block) for block in blocks]).compute()

    options = {"dashboard_address": None, "worker_dashboard_address": f"{LOOPBACK}:0", "host": LOOPBACK}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=logging.ERROR, **options) as cluster,
        Client(cluster),
    ):
        yield {
            "Dask, Counter on blocks": (functools.partial(counting, _counter, _add_counters), dict),
            "Dask, Arrow on blocks": (functools.partial(counting, _arrow_counts, _add_tables), _from_arrow),
        }


def _counter(block):
    return collections.Counter(block.split())


def _add_counters(counters):
    return sum(counters, collections.Counter())


def _arrow_counts(block):
    import pyarrow as pa
    import pyarrow.compute as pc

    words = pc.ascii_split_whitespace(pa.array([block.strip()], pa.large_string())).flatten()
    return pa.Table.from_struct_array(words.value_counts())


def _add_tables(tables):
    import pyarrow as pa

    totals = pa.concat_tables(tables).group_by("values", use_threads=False).aggregate([("counts", "sum")])
    return totals.select(["values", "counts_sum"])
