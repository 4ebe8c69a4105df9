"""ff.const of a table."""

import numpy as np
import pandas as pd
import pytest

import fanfold as ff
from fanfold.compiler.snapshot import is_unchanging
from fanfold.inputs.reading import as_source


def spent(row):
    return row.city, row.price or 0.0


def test_files_are_read_once(on, tmp_path):
    (tmp_path / "a.csv").write_text("city,price\nOslo,1.5\nRome,\n")
    (tmp_path / "b.csv").write_text("city,price\nOslo,2\n")
    table = ff.const(ff.table(tmp_path / "*.csv"))
    (tmp_path / "a.csv").unlink()
    assert dict(ff.mapreduce(spent, ff.by_key(ff.sum), table, on=on)) == {"Oslo": 3.5, "Rome": 0}
    assert ff.mapreduce(lambda row, n: len(row.city) * n, ff.sum, ff.product(table, range(3)), on=on) == 36


def test_later_changes_to_a_frame_do_not_reach_it_and_devices_may_keep_it():
    prices = np.arange(4.0)
    table = ff.const(ff.table(pd.DataFrame({"price": prices}, copy=False)))
    prices[:] = 0
    assert ff.mapreduce(lambda row: row.price, ff.sum, table) == 6
    assert is_unchanging(as_source(table, compiled=True).loaded[0].values)


def test_an_empty_table_and_a_faulty_one(on, tmp_path):
    (tmp_path / "a.csv").write_text("city,price\n")
    assert ff.mapreduce(lambda row: row.price, ff.count, ff.const(ff.table(tmp_path / "a.csv")), on=on) == 0
    (tmp_path / "a.csv").write_text("city,price\nOslo,1\nRome,dear\n")
    with pytest.raises(ff.InputError, match="dear"):
        ff.const(ff.table(tmp_path / "a.csv", types={"price": float}))
