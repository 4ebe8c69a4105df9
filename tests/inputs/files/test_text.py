import gzip
import random

import numpy as np
import pytest

import fanfold as ff

both = pytest.mark.parametrize("on", ["python", ff.cpu(3)], ids=["python", "cpu"])
DATA = random.Random(0).randbytes(700)


def ends(window):
    return len(window) << 16 | window[0] << 8 | window[-1]


def expected(data, width):
    return [ends(data[start : start + width]) for start in range(len(data))]


def read(source, width, on):
    return ff.mapreduce(ends, ff.collect, ff.text(source, width), on=on).tolist()


@both
@pytest.mark.parametrize("width", [1, 5, 64, 200, 1000])
def test_windows_cross_pieces_but_not_files(write, piece_bytes, width, on):
    piece_bytes(64)
    files = [
        write(DATA),
        write(b"", "empty"),
        write(gzip.compress(DATA[:130]), "short.gz"),
        write(b"z", "one"),
    ]
    assert read(files, width, on) == expected(DATA, width) + expected(DATA[:130], width) + expected(
        b"z", width
    )
    assert read(write(gzip.compress(DATA)), width, on) == expected(DATA, width)


@both
def test_bytes_in_memory(piece_bytes, on):
    piece_bytes(100)
    for data in (DATA, b"", bytearray(DATA), memoryview(DATA)[3:], np.frombuffer(DATA, np.uint8)[::-2]):
        assert read(data, 4, on) == expected(bytes(data), 4)


@both
def test_wide_text_is_searched_as_utf8(write, on):
    assert read(write("café\n".encode("utf-16")), 3, on) == expected("café\n".encode(), 3)


@both
def test_a_failing_record_names_its_file_and_offset(write, piece_bytes, on):
    piece_bytes(64)
    files = [write(b"a" * 100, "first"), write(b"a" * 150 + b"\0a")]
    with pytest.raises(ZeroDivisionError) as caught:
        ff.mapreduce(lambda window: 1 // window[0], ff.sum, ff.text(files, 2), on=on)
    assert caught.value.__notes__[0].startswith(f"in record 250 ({files[1]}, offset 150)")


def test_bad_arguments():
    with pytest.raises(ff.InputError, match="width from 1"):
        ff.text(b"abc", 0)
    with pytest.raises(ff.ArgumentError, match="integer for width"):
        ff.text(b"abc", 2.0)
    with pytest.raises(ff.ArgumentError, match="single bytes"):
        ff.text(np.zeros(3), 2)
    with pytest.raises(FileNotFoundError, match="there is no file 'some words'"):
        read("some words", 2, "cpu")
