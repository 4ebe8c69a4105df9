import csv
import gzip
import io
import os
import random
import threading
from datetime import UTC, date, datetime, time

import pytest

import fanfold as ff
from fanfold.inputs.files import streams
from fanfold.inputs.tables.csv import cutting

both = pytest.mark.parametrize("on", ["cpu", "python"])

CLEAN = "day,city,qty,price\n2024-01-31,Zürich,1200,1234.5\n2024-02-01,Lima,,0.25\n"
ROWS = [(date(2024, 1, 31), "Zürich", 1200, 1234.5), (date(2024, 2, 1), "Lima", None, 0.25)]


def with_dates(first, second):
    return CLEAN.replace("2024-01-31", first).replace("2024-02-01", second)


SAVED = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN[:-1],
    "bars": CLEAN.replace(",", "|"),
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "title": "\nSales, by city\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "title as wide as the table": "Sales, by day, city, and price\n" + CLEAN,
    "comments as wide as the table": "# from,a,b,c\n# Source: x\n# to,a,b,c\n" + CLEAN,
    "labels as wide as the table": "Report:,Sales,Author:,Ann\nExported,2024-03-01,by,Ann\n\n" + CLEAN,
    "empty rows": CLEAN.replace("5\n", '5\n\n,,,\n  \n"","","",""\n'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": CLEAN.replace("5\n", "5,,\n"),
    "header case": CLEAN.replace("day,city,qty", "DAY, City ,Qty"),
    "padding": CLEAN.replace(",", ", ").replace("Lima", '"Lima"'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "missing": CLEAN.replace(",,", ",N/A,"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "german groups": CLEAN.replace(",", ";").replace(".", ",").replace(";12", ";1.2"),
    "groups": CLEAN.replace("1200,1234.5", '"1,200","$1,234.50"'),
    "year first": with_dates("2024/01/31", "2024/2/1"),
    "dots": with_dates("31.01.2024", "01.02.2024"),
    "day first": with_dates("31/01/2024", "01/02/2024"),
    "month first": with_dates("1/31/24", "2/1/24"),
    "month names": with_dates("31 Jan 2024", '"February 1st, 2024"'),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streams, "_CHUNK_BYTES", 50)
    monkeypatch.setattr(streams, "HEAD_BYTES", 200)
    for name, size in {"FIRST_BYTES": 200, "BLOCK_BYTES": 100, "_PROBE_BYTES": 30, "_PROBES": 2}.items():
        monkeypatch.setattr(cutting, name, size)


def rows_of(source, **options):
    rows = []
    ff.mapreduce(lambda row: rows.append(tuple(row)), ff.count, ff.table(source, **options), on="python")
    return rows


def total(source, on="cpu", **options):
    return ff.mapreduce(lambda row: row.x, ff.sum, ff.table(source, **options), on=on)


def summary(row):
    return row.day.toordinal(), row.city == "Zürich", row.qty or 0, row.price, 1


@pytest.mark.parametrize("name", SAVED)
def test_csv_as_people_save_it(name, saved):
    path = saved(SAVED[name])
    assert rows_of(path) == ROWS
    days = ROWS[0][0].toordinal() + ROWS[1][0].toordinal()
    assert ff.mapreduce(summary, ff.sum, ff.table(path)) == (days, 1, 1200, 1234.75, 2)
    assert ff.mapreduce(lambda row: 1, ff.sum, ff.table(path)) == 2


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["TRUE", "false"], [True, False]),
        (["NA", "DE"], ["NA", "DE"]),
        (["0x1F", "0xFFFFFFFFFFFFFFFF"], ["0x1F", "0xFFFFFFFFFFFFFFFF"]),
        (["1", "123456789012345678901234"], ["1", "123456789012345678901234"]),
        (["(1.5)", "+2e3", "\N{MINUS SIGN}3", "1 000.5", "7-"], [-1.5, 2000.0, -3.0, 1000.5, -7.0]),
        (["2024-01-31 13:05", "2024-01-31"], [datetime(2024, 1, 31, 13, 5), datetime(2024, 1, 31)]),
        (["1/31/2024 12:05:09.25 AM"], [datetime(2024, 1, 31, 0, 5, 9, 250_000)]),
        (["2024-01-31T13:05:00+01:00"], [datetime(2024, 1, 31, 12, 5, tzinfo=UTC)]),
        (["31 Jan 2024 13:05 -0130"], [datetime(2024, 1, 31, 14, 35, tzinfo=UTC)]),
        (["9:05:00", "23:59:59"], [time(9, 5), time(23, 59, 59)]),
        (["1.2.10", "10.0.0.1"], ["1.2.10", "10.0.0.1"]),
        (['5" disk', "x"], ['5" disk', "x"]),
        (["", ""], [None, None]),
    ],
)
def test_spellings(texts, values, saved):
    path = saved("n,x\n" + "".join(f"1,{text}\n" for text in texts))
    assert [x for _, x in rows_of(path)] == values


@pytest.mark.parametrize(
    ("content", "message", "options", "first"),
    [
        (
            "x,n\n01/02/2024,1\n",
            "line 2: '01/02/2024' .* dayfirst=True",
            {"dayfirst": True},
            date(2024, 2, 1),
        ),
        ("x;n\n1.234;1\n", "line 2: '1.234' .* decimal=", {"decimal": ","}, 1234),
        ("x\tn\n1,234\t1\n", "line 2: '1,234' .* decimal=", {"decimal": ","}, 1.234),
        ("x\n1\n\n2\noops\n", "line 5: 'oops' in the column 'x' is not a number", {"types": {"x": str}}, "1"),
        ("x\n2024-01-01\n2024-02-30\n", "line 3: .* not a date", {"types": {"x": str}}, "2024-01-01"),
        ("Oslo;1.5\nLima;2.5\n", "line 1 looks like data", {"header": ["x", "y"]}, "Oslo"),
        ("Oslo,1.5\nLima,oops\nRome,2\n", "line 1 looks like data", None, None),
        ("Sales,Oslo\nx,y\n1,2\n3,4\n", "line 2: 'x' .* pass header=2", {"header": 2}, 1),
        ("1,2\n3,4\n", "line 1 looks like data", {"header": ["x", "y"]}, 1),
        ("a,b\nx,y\n1,2,3\n", "line 3: this row has 3 fields", None, None),
        ('x,y\n"a\nb",2\n3\n', "line 4: this row has 1 field and the header has 2", None, None),
        ("x,y\na,b,c\n", "line 2: this row has 3 fields", None, None),
        ("x,y\n1,2,3\n4,5,6\n", "line 2: this row has 3 fields", None, None),
        ('x,y\n1,a\n2,"b\n3,c\n', "line 3: a quote opens", None, None),
        ('x,y\n1,"a\n2,"b"\n3,c\n', "line 2: a quote opens", None, None),
        (b"x\na\n\x81\n", "line 3: byte 0x81", {"encoding": "cp850"}, "a"),
        (b"PK\x03\x04...", "spreadsheet", None, None),
        (gzip.compress(b"x\n" + b"1\n" * 999, mtime=0)[:-9], "truncated|ends", None, None),
    ],
)
@both
def test_a_message_names_the_cause_and_the_way_out(content, message, options, first, saved, on):
    path = saved(content)
    with pytest.raises(ff.InputError, match=rf"t\.csv.*({message})"):
        ff.mapreduce(lambda row: row[0] is None, ff.count, ff.table(path), on=on)
    if options:
        assert rows_of(path, **options)[0][0] == first


def test_other_columns_settle_a_spelling(saved):
    path = saved("a;b;c;d\n1.234;0,5;01/02/2024;01/13/2024\n")
    assert rows_of(path) == [(1234, 0.5, date(2024, 1, 2), date(2024, 1, 13))]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("# Exported: today\n# Source: lab\nx\n1.5\n2.5\n", [1.5, 2.5]),
        ("Staff, by city\n\nx,city\nAnn,Oslo\nBo,Lima\nCy,Oslo\n", ["Ann", "Bo", "Cy"]),
        ("x,city\n\nAnn,Oslo\nBo,Lima\n", ["Ann", "Bo"]),
        ("x, city\nAnn,Oslo\nBo,Lima\nCy,Oslo\n", ["Ann", "Bo", "Cy"]),
        ("x,#n\nAnn,N/A\nBo,2\nCy,3\n", ["Ann", "Bo", "Cy"]),
        ("x,2024\nAnn,none yet\nBo,2\nCy,3\n", ["Ann", "Bo", "Cy"]),
    ],
)
def test_titles_are_skipped_and_rows_are_not(content, rows, saved):
    assert ff.mapreduce(lambda row: row.x, ff.collect, ff.table(saved(content)), on="python").tolist() == rows


def test_a_name_is_found_however_its_accents_are_stored(saved):
    path = saved("cafe\N{COMBINING ACUTE ACCENT},t \N{MICRO SIGN}s\n1,2\n")
    assert ff.mapreduce(lambda row: row.café + row.t_μs, ff.sum, ff.table(path), on="python") == 3


def test_the_header_can_be_named_by_its_line(saved):
    assert rows_of(saved("from,to\nx,2024\n1,2\n"), header=2) == [(1, 2)]


@pytest.mark.parametrize("seed", range(6))
def test_quoted_fields_across_blocks(seed, saved, small_blocks):
    rng = random.Random(seed)
    rows = [(n, "w" + "".join(rng.choices('ab,"\n é', k=rng.randrange(60 * seed + 5)))) for n in range(150)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\r\n" if seed % 2 else "\n").writerows([("x", "text"), (0, "w"), *rows])
    stray = '7,5" disk\n' * (seed > 3)  # which makes the count of quotes useless
    path = saved(text.getvalue().replace("\n", "\n" + stray, 1))
    assert rows_of(path)[-150:] == rows
    found = ff.mapreduce(lambda row: len(row.text), ff.collect, ff.table(path))
    assert found.tolist()[-150:] == [len(text) for _, text in rows]


@both
def test_values_that_come_late(saved, small_blocks, on):
    ones = "1,1\n" * 500
    assert total(saved(f"x,n\n{ones}0.5,1\n"), on) == 500.5
    assert total(saved("x,n\n" + ",1\n" * 500 + "2.5,1\n" + ",1\n" * 500), on) == 2.5
    path = saved(f"x,n\n{ones}0.5,1\n{ones}")
    with pytest.raises(ff.InputError, match=r"line 502: '0.5' in the column 'x' .* types=\{'x': float\}"):
        total(path, on)
    assert total(path, on, types={"x": float}) == 1000.5
    assert ff.mapreduce(lambda row: row.n, ff.sum, ff.table(path), on=on) == 1001
    assert ff.mapreduce(lambda row: row.x == 1, ff.any, ff.table(path), on=on)


def test_a_late_date_settles_the_order_and_a_late_letter_the_encoding(saved, small_blocks):
    same = "01/02/2024,a\n" * 100
    rows = rows_of(saved(f"x,s\n{same}13/02/2024,é\n{same}".encode("cp1252")))
    assert (rows[0], rows[100]) == ((date(2024, 2, 1), "a"), (date(2024, 2, 13), "é"))


def test_a_mapper_cannot_swallow_a_bad_value(saved):
    def careless(row):
        try:
            return row.x
        except ValueError:
            return None

    with pytest.raises(ff.InputError, match="line 4"):
        ff.mapreduce(careless, ff.sum, ff.table(saved("x\n1\n2\noops\n")), on="python")


@both
@pytest.mark.parametrize("content", ["", "\n\n", "x,y", "x,y\n,\n"])
def test_no_rows(content, saved, on):
    assert ff.mapreduce(
        lambda row: row.x * len(row.y), (ff.sum, ff.count), ff.table(saved(content)), on=on
    ) == (0, 0)


@both
def test_files_of_one_glob(saved, tmp_path, on):
    for number in range(20):
        saved(["", "x,y\n1,a\n", "Y;X\nb;0,5\n", "x,y\n"][number % 4], f"{number:02}.csv")
    assert total(tmp_path / "*.csv", on) == 7.5
    saved("y,z\n1,2\n", "07.csv")
    with pytest.raises(ff.InputError, match=r"no column 'x' in .*07\.csv"):
        total(tmp_path / "*.csv", on)


@both
def test_a_mappers_error_names_the_file_and_row(saved, small_blocks, on):
    paths = [saved("x\n1\n", "a.csv"), saved("x\n" + "1\n" * 400 + "0\n", "b.csv")]
    with pytest.raises(ZeroDivisionError) as caught:
        ff.mapreduce(lambda row: 1 // int(row.x), ff.sum, ff.table(paths), on=on)
    assert "b.csv, row 401" in caught.value.__notes__[0]


def test_a_file_that_shrinks(saved, small_blocks):
    path = saved("x\n" + "1\n" * 5000)
    with pytest.raises(ff.InputError, match="shrank"):
        ff.mapreduce(lambda row: os.truncate(path, 1000), ff.count, ff.table(path), on="python")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path, small_blocks):
    os.mkfifo(path := tmp_path / "pipe")
    writer = threading.Thread(target=path.write_text, args=("x\n" + "2\n" * 5000,), daemon=True)
    writer.start()
    assert total(path) == 10_000
    writer.join()
