"""CSV. Any bytes give rows or an `ff.InputError`, and what the csv module writes is read back."""

import contextlib
import csv
import io

import fanfold as ff
from fanfold.inputs.tables.csv import blocks, cutting, dialect, files, moments, numerals, records, spelling
from fuzzers.files import pieces_of, written

STEERING = (blocks, cutting, dialect, files, moments, numerals, records, spelling)
_JOB = ff.Job(lambda row: repr(tuple(row)), ff.collect)


def seeds():
    texts = [
        'day,city,qty\n2024-01-31,"Zü""rich\n",1200\r\n2024-02-01,Lima,N/A\n',
        "sep=;\nTitle\n\nat;price;ok\n31.01.2024 10:00:01+01:00;1.234,5;true\n1.2.2024 1:00 PM;(12);false",
        'a\tb\tc\r"$1,234.50"\tJanuary 31, 2024\t10:11:12\r12-\t31 Jan 2024\t01:02:03.5\r',
    ]
    return [b"\x20" + text.encode() for text in texts]


def _rows(contents, size, **options):
    with pieces_of(size):
        return list(_JOB(ff.table(written(contents, "data.csv"), **options), on="python", progress=False))


def check(data):
    size, contents = max(sum(data[:1]), len(data) // 8, 1), data[1:]
    with contextlib.suppress(ff.InputError):
        _rows(contents, size)
    # The letters keep a field from being empty, which is null, or from being padded.
    fields = [f"x{field}x" for field in contents.decode(errors="ignore").replace("\0", "").split("1")]
    rows = list(zip(fields[::2], fields[1::2], strict=False))
    csv.writer(file := io.StringIO()).writerows([("a", "b"), *rows])
    found = _rows(file.getvalue().encode(), size, separator=",", header=1, types={"a": str, "b": str})
    assert found == list(map(repr, rows)), found
