"""Jobs on text files."""

import ahocorasick_rs
import numpy as np
import polars as pl

import fanfold as ff
from benchmarks import peers
from benchmarks.answers import Keyed, by_first_column
from benchmarks.blocks import blocks_of
from benchmarks.workloads.demands import reading
from benchmarks.workloads.workload import SEED, Peer, Workload
from examples import billion_rows, string_search, word_count

MOST_FOR_STRINGZILLA = 100  # it takes a pass for each pattern


def written(write, folder, lines):
    path = folder / f"{write.__name__}-{lines}.txt"
    if not path.exists():
        write(path, lines)
    return path


def stations(rows, folder):
    path = written(billion_rows.write_measurements, folder, rows)
    query = """
        SELECT station, min(temperature), avg(temperature), max(temperature)
        FROM read_csv(?, delim=';', header=false, auto_detect=false, quote='', escape='',
                      columns={'station': 'VARCHAR', 'temperature': 'DOUBLE'})
        GROUP BY station ORDER BY station"""
    schema = {"station": pl.String, "temperature": pl.Float64}
    frame = pl.scan_csv(path, separator=";", has_header=False, schema=schema, quote_char=None)
    figures = {name: getattr(pl.col("temperature"), name)() for name in ("min", "mean", "max")}

    def degrees(summary):
        names, (low, high, total, count) = by_first_column(summary.to_arrow())
        return Keyed(names, [low / 10, total / count / 10, high / 10])

    return Workload(
        rows,
        "rows",
        lambda on: billion_rows.summarise(ff.lines(path), on=on),
        peers.duckdb(query, str(path))
        | peers.polars(frame.group_by("station").agg(**figures).sort("station")),
        reading(path.stat().st_size / rows),
        answer=degrees,
    )


def _scan_lines(path):
    return pl.scan_csv(path, separator="\n", has_header=False, schema={"line": pl.String}, quote_char=None)


def words(lines, folder):
    path = written(word_count.write_text, folder, lines)
    # The peers split at single spaces, which is their fastest way and is enough for this text.
    query = """
        SELECT word, count(*) FROM (
            SELECT unnest(string_split(line, ' ')) AS word
            FROM read_csv(?, delim='|', header=false, auto_detect=false, quote='', escape='',
                          columns={'line': 'VARCHAR'}))
        GROUP BY word"""
    each_word = _scan_lines(path).select(word=pl.col("line").str.split(" ")).explode("word")
    return Workload(
        path.stat().st_size,
        "bytes",
        lambda on: word_count.count_words(ff.lines(path), on=on),
        peers.duckdb(query, str(path)) | peers.polars(each_word.group_by("word").len()),
        reading(1),
        answer=lambda counts: by_first_column(counts.to_arrow()),
        rounding=0.0,
    )


def search(patterns, lines, folder):
    """Everyone has the text in memory. The peers need not count the matches of each pattern apart."""
    path = written(word_count.write_text, folder, lines)
    content = path.read_bytes()
    vocabulary = sorted({word for word in content[: 1 << 20].split() if len(word) >= 6})
    needles = np.random.default_rng(SEED).permutation(vocabulary)[:patterns].tolist()
    automaton = ahocorasick_rs.BytesAhoCorasick(needles, implementation=ahocorasick_rs.Implementation.DFA)

    def with_automaton(blocks):  # it releases the GIL
        return sum(len(automaton.find_matches_as_indexes(block, overlapping=True)) for block in blocks)

    job = ff.Job(string_search.occurrences, ff.by_key(ff.count, keys=len(needles)))
    params, width = {"patterns": ff.patterns(needles)}, max(map(len, needles))
    found = pl.col("line").str.find_many([needle.decode() for needle in needles], overlapping=True)
    query = _scan_lines(path).collect().lazy().select(found.list.len().sum())
    rivals = {"ahocorasick-rs": peers.in_parts(with_automaton, sum, np.array(blocks_of(content), object))}
    rivals |= peers.polars(query, pl.DataFrame.item)
    if patterns <= MOST_FOR_STRINGZILLA:
        rivals[peers.STRINGZILLA] = Peer(lambda: _stringzilla(path, needles))
    return Workload(
        len(content),
        "bytes",
        lambda on: job(ff.text(content, width), params=params, on=on),
        rivals,
        reading(1),
        answer=np.sum,
        rounding=0.0,
    )


def _stringzilla(path, needles):
    from benchmarks.stringzilla_search import searcher

    return searcher(path, needles)
