import os
import random
import re
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import fanfold as ff
from fanfold.inputs.tables import parquet, passes

both = pytest.mark.parametrize("on", ["cpu", "python"])


def write(path, columns, **options):
    pq.write_table(pa.table(columns), path, **options)
    return path


def values_of(source, on="cpu", **options):
    return ff.mapreduce(lambda row: row.x, ff.collect, ff.table(source, **options), on=on).tolist()


@both
def test_only_touched_columns_are_read(tmp_path, on):
    path = write(tmp_path / "t.parquet", {"x": range(1000), "y": range(1000)}, use_dictionary=False)
    with open(path, "r+b") as file:
        file.seek(pq.read_metadata(path).row_group(0).column(1).data_page_offset)
        file.write(b"\xff" * 100)
    assert values_of(path, on) == list(range(1000))
    with pytest.raises(ff.InputError, match=r"t\.parquet is truncated or corrupt"):
        ff.mapreduce(lambda row: row.y, ff.sum, ff.table(path), on=on)


@both
def test_a_huge_row_group_comes_in_batches(tmp_path, monkeypatch, on):
    monkeypatch.setattr(parquet, "GROUP_ROWS", 100)
    monkeypatch.setattr(passes, "COMPILED_ROWS", 64)
    monkeypatch.setattr(passes, "PLAIN_ROWS", 64)
    path = write(tmp_path / "t.parquet", {"x": range(1000)}, row_group_size=450)
    assert values_of(path, on) == list(range(1000))
    pieces = ff.table(path).open(compiled=False)
    assert max(piece.load().length for piece in pieces.listed(0)) == 100


@both
def test_files_whose_schemas_differ(tmp_path, on):
    write(tmp_path / "a.parquet", {"x": pa.array([1, 2], pa.int32()), "s": ["a", "b"], "only": [0, 0]})
    write(tmp_path / "b.parquet", {"other": pa.nulls(0)})
    write(tmp_path / "c.parquet", {"s": [7, 8], "X": [0.5, None]})
    (tmp_path / "_SUCCESS").touch()
    assert values_of(tmp_path / "*", on) == [1.0, 2.0, 0.5]
    with pytest.raises(ff.InputError, match=r"'s' is string in .*a\.parquet, but int64 in .*c\.parquet"):
        ff.mapreduce(lambda row: len(row.s), ff.sum, ff.table(tmp_path / "*"), on=on)
    assert (
        ff.mapreduce(lambda row: len(row.s), ff.sum, ff.table(tmp_path / "*", types={"s": str}), on=on) == 4
    )
    with pytest.raises(ff.InputError, match=r"no column 'only' in .*c\.parquet"):
        ff.mapreduce(lambda row: row.only, ff.sum, ff.table(tmp_path / "*"), on=on)


@both
def test_a_late_null_in_a_list_of_numbers(tmp_path, monkeypatch, on):
    monkeypatch.setattr(parquet, "_SAMPLED_ROWS", 1)
    path = write(tmp_path / "t.parquet", {"x": [[1], [2, None]]})

    def total(row):
        return sum(item or 100 for item in row.x)

    with pytest.raises(ff.InputError, match=r"types=\{'x': list\}"):
        ff.mapreduce(total, ff.sum, ff.table(path), on=on)
    assert ff.mapreduce(total, ff.sum, ff.table(path, types={"x": list}), on=on) == 103


@both
def test_a_mappers_error_names_the_file_and_row(tmp_path, on):
    write(tmp_path / "a.parquet", {"x": [1, 1, 1]})
    write(tmp_path / "b.parquet", {"x": [1, 1, 1, 0]}, row_group_size=2)
    with pytest.raises(ZeroDivisionError) as caught:
        ff.mapreduce(lambda row: 1 // int(row.x), ff.sum, ff.table(tmp_path / "*"), on=on)
    assert "b.parquet, row 4" in caught.value.__notes__[0]


@pytest.mark.parametrize("kept", [0, 3, 4, 100, -9, -1])
def test_a_truncated_file(tmp_path, kept):
    path = write(tmp_path / "t.parquet", {"x": range(100)})
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ff.InputError, match="truncated or corrupt"):
        values_of(path)


def test_damage_anywhere_is_an_error_or_leaves_the_count(tmp_path):
    columns = {"x": range(300), "s": ["ab", "cde", None] * 100, "v": [[1, 2], []] * 150}
    whole = write(tmp_path / "t.parquet", columns, row_group_size=200, compression="none").read_bytes()
    rng, counts = random.Random(5), set()
    job = ff.Job(lambda row: (row.x is None) + (row.s == "ab") + len(row.v), ff.count)
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
        (tmp_path / "t.parquet").write_bytes(damaged)
        try:
            counts.add(job(ff.table(tmp_path / "t.parquet")))
        except (ff.Error, TypeError):  # a list may have become a null
            counts.add("error")
    assert counts == {300, "error"}


def test_a_file_that_shrinks(tmp_path):
    path = write(tmp_path / "t.parquet", {"x": range(1000)}, row_group_size=10)

    def shrink(row):
        os.truncate(path, 100)
        return row.x

    with pytest.raises(ff.InputError, match="shrank"):
        ff.mapreduce(shrink, ff.sum, ff.table(path), on="python")


def test_parquet_beside_csv(tmp_path):
    write(tmp_path / "a", {"x": [1]})
    (tmp_path / "b").write_text("x\n1\n")
    with pytest.raises(ff.InputError, match="is Parquet, but"):
        values_of(tmp_path / "*")


def test_a_filter_on_dates_and_numbers_is_vector_code(tmp_path):
    days = [None if i == 900 else date(1993, 6, 1) + timedelta(i) for i in range(1000)]
    path = write(tmp_path / "t.parquet", {"day": days, "price": np.arange(1000.0)}, row_group_size=300)

    def revenue(row):
        if row.day is not None and date(1994, 1, 1) <= row.day < date(1995, 1, 1):
            return row.price

    job = ff.Job(revenue, ff.sum)
    assert job(ff.table(path)) == sum(i for i, day in enumerate(days) if day and day.year == 1994)
    assert int(re.search(r"gangs of (\d+)", job.explain(ff.table(path)))[1]) > 1


@pytest.mark.parametrize("kind", ["parquet", "csv", "memory"])
def test_processes_and_checkpoints(tmp_path, kind):
    table = pa.table({"x": range(40_000), "s": ["a", "bc"] * 20_000})
    source = table if kind == "memory" else tmp_path / "t"
    if kind == "parquet":
        pq.write_table(table, source, row_group_size=9000)
    elif kind == "csv":
        pyarrow.csv.write_csv(table, source)
    job = ff.Job(lambda row: (row.s, row.x), ff.by_key(ff.sum))
    expected = {"a": sum(range(0, 40_000, 2)), "bc": sum(range(1, 40_000, 2))}
    assert dict(job(ff.table(source), on=ff.python(processes=2))) == expected
    assert dict(job(ff.table(source), checkpoint=tmp_path / "checkpoint")) == expected
