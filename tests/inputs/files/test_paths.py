import os
import sys

import pytest

import fanfold as ff


def sizes(paths):
    return ff.mapreduce(len, ff.collect, ff.lines(paths), on="python").tolist()


@pytest.fixture
def files(write, tmp_path, monkeypatch):
    for size, name in enumerate(["a.txt", "b.txt", "c.txt/d.txt", "c.txt/e/f.txt", "[ab].log", "a.log"], 1):
        write(b"x" * size, name)
    monkeypatch.chdir(tmp_path)


def test_globs_are_sorted_and_lists_keep_their_order(files, tmp_path):
    assert sizes("*.txt") == [1, 2]
    assert sizes(tmp_path / "**" / "*.txt") == [1, 2, 3, 4]
    assert sizes([b"b.txt", "?.log", "b.txt"]) == [2, 6, 2]
    assert sizes({"b.txt", "a.txt"}) == [1, 2]
    assert sizes(tmp_path.glob("a.t*")) == [1]


def test_a_name_that_exists_is_not_a_glob(files):
    assert sizes("[ab].log") == [5]


def test_files_are_found_afresh_for_each_job(files, write):
    source, job = ff.lines("*.txt"), ff.Job(len, ff.sum)
    before = source.open(compiled=True).fingerprint()
    assert job(source) == 3
    assert source.open(compiled=True).fingerprint() == before
    write(b"1234", "b.txt")
    assert job(source) == 5
    assert source.open(compiled=True).fingerprint() != before


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("nothing.txt", "there is no file 'nothing.txt' in"),
        ("*.csv", r"no file matches '\*.csv'"),
        ("", "no file"),
    ],
)
def test_a_missing_file_is_reported_before_any_work(files, path, message):
    seen = []
    with pytest.raises(FileNotFoundError, match=message) as caught:
        ff.mapreduce(seen.append, ff.count, ff.lines(["a.txt", path]), on="python")
    assert isinstance(caught.value, ff.InputError)
    assert not seen


def test_bad_arguments(files):
    with pytest.raises(ff.InputError, match=r"is a directory\. For its files, pass 'c\.txt.\*'"):
        sizes("c.txt")
    with pytest.raises(ff.InputError, match="no paths"):
        ff.lines([])
    with pytest.raises(ff.ArgumentError, match="not int"):
        ff.lines([3])
    with pytest.raises(ff.ArgumentError, match="/dev/stdin"):
        ff.lines(sys.stdin)
    for encoding in ("utf-9", "hex"):
        with pytest.raises(ff.InputError, match="unknown text encoding"):
            ff.lines("a.txt", encoding)
    with pytest.raises(ff.ArgumentError, match="part of another input"):
        ff.mapreduce(lambda a, b: 1, ff.sum, ff.product(ff.lines("a.txt"), range(3)))


def test_a_bare_path_points_to_lines(files, tmp_path):
    for path in ("a.txt", b"a.txt", tmp_path / "a.txt"):
        with pytest.raises(ff.ArgumentError, match=r"ff\.lines\(path\)"):
            ff.mapreduce(len, ff.sum, path)
    assert ff.mapreduce(lambda byte: byte, ff.sum, b"\1\2\0") == 3


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="needs /proc")
def test_a_file_that_claims_to_be_empty_is_still_read():
    with open("/proc/self/status", "rb") as status:
        assert len(sizes("/proc/self/status")) == len(status.readlines())
