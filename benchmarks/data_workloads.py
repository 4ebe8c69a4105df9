"""Jobs on files and keys, each with the peers that compute the same thing from the same data.

A contender is a function to time, and one that turns its result into a dict for checking.
"""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import ahocorasick_rs
import boost_histogram as bh
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

import fanfold as ff
from benchmarks.timing import FANFOLD
from examples import billion_rows, string_search, word_count

DUCKDB, POLARS, BOOST, AHO_CORASICK = "DuckDB", "Polars", "boost-histogram", "ahocorasick-rs"
ROWS, LINES, VALUES = 20_000_000, 1_600_000, 2**25


@dataclass(frozen=True)
class Workload:
    count: int
    unit: str
    contenders: dict


def measurements(folder, rows):
    path = folder / f"measurements-{rows}.txt"
    if not path.exists():
        billion_rows.write_measurements(path, rows)
    return path


def text(folder, lines):
    path = folder / f"text-{lines}.txt"
    if not path.exists():
        word_count.write_text(path, lines)
    return path


def _duckdb(threads, query, *parameters, **tables):
    connection = duckdb.connect(config={"threads": threads, "preserve_insertion_order": False})
    connection.execute("SET enable_progress_bar = false")
    for name, columns in tables.items():  # its own storage is its fastest, and is filled outside its time
        connection.register("source", pa.table(columns))
        connection.execute(f"CREATE TABLE {name} AS SELECT * FROM source")
    return lambda: connection.sql(query, params=parameters or None).to_arrow_table(), _by_first_column


def _polars(query):
    """Its two engines, as each is the faster on some of these jobs."""
    return {
        f"{POLARS} {engine}": (lambda engine=engine: query.collect(engine=engine), _by_first_column)
        for engine in ("in-memory", "streaming")
    }


def _by_first_column(table):
    keys, *columns = pa.table(table).to_pydict().values()
    return {
        key.encode() if isinstance(key, str) else key: row for key, *row in zip(keys, *columns, strict=True)
    }


def _billion_rows(folder, scale, threads):
    rows = int(ROWS * scale)
    path = measurements(folder, rows)
    query = """
        SELECT station, min(temperature), avg(temperature), max(temperature)
        FROM read_csv(?, delim=';', header=false, auto_detect=false, quote='', escape='',
                      columns={'station': 'VARCHAR', 'temperature': 'DOUBLE'})
        GROUP BY station ORDER BY station"""
    schema = {"station": pl.String, "temperature": pl.Float64}
    frame = pl.scan_csv(path, separator=";", has_header=False, schema=schema, quote_char=None)
    figures = {name: getattr(pl.col("temperature"), name)() for name in ("min", "mean", "max")}

    def degrees(stations):
        return {
            name: [low / 10, total / count / 10, high / 10]
            for name, (low, high, total, count) in stations.items()
        }

    contenders = {
        FANFOLD: (lambda: billion_rows.summarise(ff.lines(path), on=ff.cpu(threads)), degrees),
        DUCKDB: _duckdb(threads, query, str(path)),
        **_polars(frame.group_by("station").agg(**figures).sort("station")),
    }
    return Workload(rows, "rows", contenders)


def _scan_lines(path):
    return pl.scan_csv(path, separator="\n", has_header=False, schema={"line": pl.String}, quote_char=None)


def _word_count(folder, scale, threads):
    path = text(folder, int(LINES * scale))
    # The peers split at single spaces, which is their fastest way and is enough for this text.
    query = """
        SELECT word, count(*) FROM (
            SELECT unnest(string_split(line, ' ')) AS word
            FROM read_csv(?, delim='|', header=false, auto_detect=false, quote='', escape='',
                          columns={'line': 'VARCHAR'}))
        GROUP BY word"""
    words = _scan_lines(path).select(word=pl.col("line").str.split(" ")).explode("word")
    contenders = {
        FANFOLD: (lambda: word_count.count_words(ff.lines(path), on=ff.cpu(threads)), dict),
        DUCKDB: _duckdb(threads, query, str(path)),
        **_polars(words.group_by("word").len()),
    }
    return Workload(path.stat().st_size, "bytes", contenders)


keyed_sum = ff.Job(lambda key, value: (key, value), ff.by_key(ff.sum))


def _keyed_sum(distinct, folder, scale, threads):
    rng = np.random.default_rng(1)
    rows = int(VALUES * scale)
    # Scattered, so that nobody can use a key as an index.
    keys, values = rng.integers(0, 2**62, distinct)[rng.integers(0, distinct, rows)], rng.random(rows)
    columns = {"key": keys, "value": values}
    contenders = {
        FANFOLD: (lambda: keyed_sum(keys, values, on=ff.cpu(threads)), dict),
        DUCKDB: _duckdb(threads, "SELECT key, sum(value) FROM pairs GROUP BY key", pairs=columns),
        **_polars(pl.DataFrame(columns).lazy().group_by("key").agg(pl.col("value").sum())),
    }
    return Workload(rows, "rows", contenders)


def _weighted_histogram(folder, scale, threads, bins=100, edges=(-4.0, 4.0)):
    rng = np.random.default_rng(1)
    values, weights = rng.standard_normal(int(VALUES * scale)), rng.random(int(VALUES * scale))
    job = ff.Job(lambda value, weight: (value, weight), ff.histogram(bins, edges, weighted=True))

    def boost():
        histogram = bh.Histogram(bh.axis.Regular(bins, *edges), storage=bh.storage.Weight())
        return histogram.fill(values, weight=weights, threads=threads if threads > 1 else None)

    contenders = {
        FANFOLD: (lambda: job(values, weights, on=ff.cpu(threads)), lambda h: {0: h.values, 1: h.variances}),
        BOOST: (boost, lambda h: {0: h.values(), 1: h.variances()}),
    }
    return Workload(len(values), "values", contenders)


def _search(count, folder, scale, threads):
    path = text(folder, int(LINES * scale))
    content = path.read_bytes()
    vocabulary = sorted({word for word in content[: 1 << 20].split() if len(word) >= 6})
    needles = np.random.default_rng(1).permutation(vocabulary)[:count].tolist()
    # The peers have the text in memory already, and need not count the matches of each pattern apart.
    automaton = ahocorasick_rs.BytesAhoCorasick(needles, implementation=ahocorasick_rs.Implementation.DFA)
    parts = _split_at_lines(content, threads)
    found = pl.col("line").str.find_many([needle.decode() for needle in needles], overlapping=True)

    def aho_corasick():
        with ThreadPoolExecutor(threads) as pool:  # it releases the GIL
            return sum(
                pool.map(lambda part: len(automaton.find_matches_as_indexes(part, overlapping=True)), parts)
            )

    lines = _scan_lines(path).collect().lazy()
    contenders = {
        FANFOLD: (
            lambda: string_search.search(path, needles, ff.cpu(threads)),
            lambda counts: {0: counts.sum()},
        ),
        AHO_CORASICK: (aho_corasick, lambda total: {0: total}),
        **_polars(lines.select(key=0, matches=found.list.len().sum())),
    }
    return Workload(len(content), "bytes", contenders)


def _split_at_lines(content, parts):
    cuts = [
        0,
        *(content.index(b"\n", len(content) * part // parts) for part in range(1, parts)),
        len(content),
    ]
    return [content[start:stop] for start, stop in itertools.pairwise(cuts)]


WORKLOADS = {
    "billion-rows": _billion_rows,
    "word-count": _word_count,
    "keyed-sum-1e3": partial(_keyed_sum, 10**3),
    "keyed-sum-1e6": partial(_keyed_sum, 10**6),
    "weighted-histogram": _weighted_histogram,
    "search-10": partial(_search, 10),
    "search-1000": partial(_search, 1000),
}
