"""A followed file, and the JSON Lines and CSV sinks."""

import codecs
import csv
import dataclasses
import datetime
import gzip
import json
import math
import types

import numpy as np
import pytest
from live import PATIENCE, pour, tap, until

import fanfold as ff
from fanfold import stream
from fanfold.stream.spouts import following

LINES = ["first", "", "Ċੁ 日本", "last"]
TEXT = "".join(f"{line}\n" for line in LINES)


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-32"),
        TEXT.replace("\n", "\r").encode("utf-16"),
    ],
    ids=["plain", "windows", "classic mac", "utf-16", "utf-16-be", "utf-32", "classic utf-16"],
)
@pytest.mark.parametrize("encoding", ["utf-8", None])
def test_a_file_gives_the_same_lines_however_it_was_saved(data, encoding, tmp_path):
    (tmp_path / "log").write_bytes(data)
    topology, out, dead = tap(stream.follow(tmp_path / "log", encoding=encoding))
    with topology.start():
        until(lambda: len(out) >= len(LINES))
    assert out == [line if encoding else line.encode() for line in LINES] and dead == []


def test_lines_come_as_they_are_finished_through_rotation_and_truncation(tmp_path):
    log = tmp_path / "log"
    topology, out, _ = tap(stream.follow(log))
    with topology.start():
        log.write_bytes(b"one\ntw")
        until(lambda: out == ["one"])
        append(log, b"o\n" + b"x" * 100_000 + b"\n")
        until(lambda: len(out) == 3)
        log.rename(tmp_path / "log.1")
        append(tmp_path / "log.1", b"unfinished")
        log.write_bytes(b"new file\n")
        until(lambda: len(out) == 5)
        log.write_bytes(b"truncated and longer\n")
        until(lambda: len(out) == 6)
    assert out == ["one", "two", "x" * 100_000, "unfinished", "new file", "truncated and longer"]


@pytest.mark.parametrize(
    ("data", "lines"),
    [(b"9%\r" * 100 + b"\n", ["9%\r" * 99 + "9%"]), (b"x" * 300 + b"\rnext\r", ["x" * 300, "next"])],
    ids=["progress bar", "classic mac"],
)
def test_a_long_first_line_does_not_hide_how_lines_end(data, lines, tmp_path):
    (tmp_path / "log").write_bytes(data)
    reader = stream.follow(tmp_path / "log").open(stream.Context("test", "in", 0, 1))
    assert reader.read(9, 0).values == lines
    reader.close(False)


def test_another_file_with_an_empty_logs_inode_is_not_read(tmp_path):
    (log := tmp_path / "log").touch()
    context = stream.Context("test", "in", 0, 1, state=tmp_path / "state")
    reader = stream.follow(log).open(context)
    assert reader.read(9, 0) is None
    reader.close(False)
    append(log.rename(tmp_path / "other"), b"not a line of the log\n")
    log.write_bytes(b"new\n")
    reader = stream.follow(log).open(context)
    assert reader.read(9, 0).values == ["new"]
    reader.close(False)


def test_a_last_line_with_no_ending_is_left_with_a_word(tmp_path, capsys):
    (tmp_path / "log").write_bytes(b"one\ntwo")
    reader = stream.follow(tmp_path / "log").open(stream.Context("test", "in", 0, 1))
    assert reader.read(9, 0).values == ["one"] and reader.read(9, 0) is None
    reader.close(False)
    assert "has no ending, so it was not read" in capsys.readouterr().err


def test_a_restart_goes_on_where_it_left_off_though_the_file_was_rotated(tmp_path):
    log, seen = tmp_path / "log", []
    log.write_bytes(b"1\n2\n")
    for expected in 2, 4:
        topology, out, _ = tap(stream.follow(log, parse=int), state=tmp_path / "state")
        with topology.start():
            until(lambda out=out: len(out) >= 2)
        seen += out
        append(log, b"3\n")
        log.rename(tmp_path / f"log.{expected}")
        log.write_bytes(b"4\n")
    assert seen == [1, 2, 3, 4]


def test_a_line_that_cannot_be_read_is_a_dead_letter_with_its_place(tmp_path):
    (tmp_path / "log").write_bytes(b'{"a": 1}\n\n{oops\n\xff\n{"a": 2}\n')
    topology, out, dead = tap(stream.follow(tmp_path / "log", parse=json.loads))
    with topology.start():
        until(lambda: len(out) == 2)
    assert out == [{"a": 1}, {"a": 2}]
    assert [(each.value, each.source, each.offset) for each in dead] == [
        (b"{oops", "in:log", 10),
        (b"\xff", "in:log", 16),
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(b"a\n", mtime=0), "compressed"),
        (b"x" * 5000, "a line of over"),
        ("abcd\n".encode("utf-16-le"), "utf-16-le"),
    ],
    ids=["gzip", "long", "unmarked"],
)
def test_a_file_that_cannot_be_followed_says_why(data, message, tmp_path, monkeypatch):
    monkeypatch.setattr(following, "MAX_LINE_BYTES", 4096)
    monkeypatch.setattr(following, "CHUNK_BYTES", 1024)
    (tmp_path / "log").write_bytes(data)
    with pytest.raises(ff.InputError, match=message):
        tap(stream.follow(tmp_path / "log"))[0].start().wait(PATIENCE)


def test_a_missing_folder_is_an_error_at_once(tmp_path):
    with pytest.raises(ff.MissingFileError, match="no folder"):
        tap(stream.follow(tmp_path / "no" / "log"))[0].start().wait(PATIENCE)
    with pytest.raises(ff.InputError, match="cannot write"):
        pour([1], stream.to_jsonl(tmp_path / "no" / "out"))


@dataclasses.dataclass
class Point:
    x: float


def test_json_lines(tmp_path):
    day = datetime.date(2026, 1, 2)
    tuples = [(1, "é\n"), stream.Window(b"k", day, np.datetime64(day), Point(np.float32(0.5))), object()]
    tuples += [np.array([[1.0, math.nan]]), {(1, 2): math.inf}, np.array([(1, 2.5)], "i4,f4")[0]]
    dead = pour(tuples, stream.to_jsonl(tmp_path / "out"))
    assert list(map(json.loads, (tmp_path / "out").read_bytes().splitlines())) == [
        [1, "é\n"],
        {"key": "k", "start": "2026-01-02", "end": "2026-01-02", "value": {"x": 0.5}},
        [[1.0, None]],
        {"[1,2]": None},
        {"f0": 1, "f1": 2.5},
    ]
    assert [each.offset for each in dead] == [2] and "cannot be written as JSON" in dead[0].error


@pytest.mark.parametrize(("before", "kept"), [(b'[1]\n{"a": 1', b"[1]\n"), (b"[1]\n[2]", b"[1]\n[2]\n")])
def test_half_a_line_from_a_crash_is_dropped_and_a_whole_one_is_kept(before, kept, tmp_path):
    (tmp_path / "out").write_bytes(before)
    pour([3], stream.to_jsonl(tmp_path / "out"))
    assert (tmp_path / "out").read_bytes() == kept + b"3\n"


def crash_while_writing(sink, tuples, size):
    writer = sink.open(stream.Context("test", "out", 0, 1), None)
    with writer._file as file:

        def write(data):
            file.write(data[:size])
            raise SystemExit

        writer._file = types.SimpleNamespace(write=write, fileno=file.fileno)
        with pytest.raises(SystemExit):
            writer.write(list(map(writer.format, tuples)))


@pytest.mark.parametrize(
    ("sink", "tuples", "rows"),
    [
        (stream.to_csv, [{"a": 'x\r\n"\n'}, {"a": 123}], [b"a\r\n", b'"x\r\n""\n"\r\n', b"123\r\n"]),
        (stream.to_jsonl, [123, None], [b"123\n", b"null\n"]),
    ],
    ids=["csv", "jsonl"],
)
def test_only_whole_rows_are_left_wherever_a_write_is_cut(sink, tuples, rows, tmp_path):
    path, ends = tmp_path / "out", np.cumsum(list(map(len, rows)))
    for size in range(ends[-1] + 1):
        crash_while_writing(sink(path), tuples, size)
        sink(path).open(stream.Context("test", "out", 0, 1), None).close(True)
        assert path.read_bytes() == b"".join(rows[: sum(ends <= size)])
        path.unlink()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("own", [b"a,b", b"a,b\r\n1", b'a,b\r\n1,2"'])
def test_a_csv_file_of_the_users_own_is_never_cut(own, tmp_path):
    crash_while_writing(stream.to_csv(tmp_path / "out"), [{"c": "long enough"}], 5)
    (tmp_path / "out").write_bytes(own)
    pour([(3, 4)], stream.to_csv(tmp_path / "out"))
    assert (tmp_path / "out").read_bytes() == own + b"\n3,4\r\n"


@pytest.mark.parametrize("blank", [b"", b"\n", codecs.BOM_UTF8])
def test_a_blank_csv_file_gets_a_header_that_the_next_run_knows(blank, tmp_path):
    (tmp_path / "out").write_bytes(blank)
    assert "no fields" in pour([{}, {"'a": 1, "-b": 2}], stream.to_csv(tmp_path / "out"))[0].error
    pour([{"-b": 4, "'a": 3}], stream.to_csv(tmp_path / "out"))
    assert (tmp_path / "out").read_bytes() == blank + b"'a,'-b\r\n1,2\r\n3,4\r\n"


def test_csv_has_one_header_and_keeps_text_as_text(tmp_path):
    path = tmp_path / "out.csv"
    pour([stream.Window('a,"b"\n', 0, 1, {"sum": -1.5})], stream.to_csv(path))
    dead = pour([{"value": {"sum": 2}, "key": "=1+1"}, {"other": 1}, (1, 2)], stream.to_csv(path))
    with path.open(newline="") as file:
        assert list(csv.reader(file)) == [
            ["key", "start", "end", "value.sum"],
            ['a,"b"\n', "0", "1", "-1.5"],
            ["'=1+1", "", "", "2"],
        ]
    assert "no column 'other'" in dead[0].error and "2 fields" in dead[1].error
    with pytest.raises(ff.InputError, match="its columns are"):
        pour([(1,)], stream.to_csv(path, ["x"]))


@pytest.mark.parametrize("sink", [stream.to_csv, stream.to_jsonl])
def test_any_dead_letter_can_be_written(sink, tmp_path):
    topology = stream.Topology("test")
    topology.sink("out", float, topology.spout("in", [{"a": 1}, object(), b"\xff", {"b": 2}]))
    topology.dead_letters(sink(tmp_path / "dead"))
    topology.start().wait(PATIENCE)
    assert (tmp_path / "dead").read_text().count("Error") == 4
