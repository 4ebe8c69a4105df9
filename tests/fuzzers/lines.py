"""`ff.lines`, against `bytes.split`. An input is two bytes of settings, and then a file's contents."""

import codecs
import gzip

import fanfold as ff
from fanfold.inputs.files import compression, encodings, lines, listing, streams
from fuzzers.files import pieces_of, written

STEERING = (lines, listing, streams, encodings, compression)
_ENCODINGS = (None, "utf-8", "cp1252", "utf-16-le")
_MARKS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_NOT_TEXT = ("is not text", "is a tar archive", "with no byte order mark")
_JOB = ff.Job(lambda line: line, ff.collect)


def seeds():
    text = "one\r\n\r\ntwo\rthrée\n\n" + "long " * 30 + "\n\U0001f600\r"
    contents = [text.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")]
    contents += [b"a\rb\r\rc", gzip.compress(b"a\nb", mtime=0)]
    return [bytes([number * 5, 7]) + each for number, each in enumerate(contents)]


def _expected(contents, encoding):
    """None if it cannot be decoded."""
    marked = next((name for name in _MARKS if contents.startswith("\ufeff".encode(name))), None)
    contents = contents.removeprefix("\ufeff".encode(marked) if marked else b"")
    if encoding is not None or marked not in (None, "utf-8"):
        try:
            contents = codecs.decode(contents, marked or encoding).encode()
        except UnicodeError:
            return None
    *ended, last = contents.split(b"\n" if b"\n" in contents else b"\r")
    found = [line.removesuffix(b"\r") for line in (*ended, *[last] * bool(last))]
    return found if encoding is None else [line.decode() for line in found]


def check(data):
    settings, size, contents = *data[:2].ljust(2), data[2:]
    encoding, on = _ENCODINGS[settings & 3], "python" if settings & 4 else ff.cpu(2)
    is_archive = compression.format_of(contents) is not None
    path = written(gzip.compress(contents) if settings & 8 and not is_archive else contents)
    try:
        with pieces_of(max(size, len(contents) // 16, 1)):
            found = list(_JOB(ff.lines(path, encoding), on=on, progress=False))
    except ff.InputError as error:
        if is_archive or any(cause in str(error) for cause in _NOT_TEXT):
            return
        found = None
    assert is_archive or found == _expected(contents, encoding), found
