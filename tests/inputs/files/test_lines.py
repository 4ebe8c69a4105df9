import bz2
import codecs
import gzip
import io
import lzma
import os
import pickle
import random
import subprocess
import sys
import tarfile
import threading
import zipfile

import pytest
from scripts import PATIENCE, command

import fanfold as ff
from fanfold.inputs.files import lines as lines_module
from fanfold.inputs.files import listing, streams

try:
    from compression import zstd
except ImportError:
    import zstandard as zstd

both = pytest.mark.parametrize("on", ["python", ff.cpu(3)], ids=["python", "cpu"])
COMPRESSORS = {"gzip": gzip.compress, "zstd": zstd.compress, "bzip2": bz2.compress, "xz": lzma.compress}
WORDS = "première\nzweite Straße\n\nthird €\n"


def units(line):
    """Every byte and then a mark, as numbers."""
    for byte in line.encode() if isinstance(line, str) else line:
        yield int(byte)
    yield -1


def read(paths, encoding=None, *, on):
    numbers = ff.mapreduce(units, ff.collect, ff.lines(paths, encoding), on=on).tolist()
    found, line = [], []
    for number in numbers:
        if number >= 0:
            line.append(number)
        else:
            found.append(bytes(line) if encoding is None else bytes(line).decode())
            line = []
    return found


def expected(data):
    return [line.removesuffix(b"\n").removesuffix(b"\r") for line in io.BytesIO(data)]


def count(paths, encoding=None, *, on="cpu"):
    return ff.mapreduce(len, ff.count, ff.lines(paths, encoding), on=on)


def ragged(seed, size=600):
    rng = random.Random(seed)
    parts = [b"\n", b"\n", b"\r\n", b"\r", b"a", b"bcd", b"\xff", b"x" * 150, b"\n" * 70]
    return b"start\n" + b"".join(rng.choices(parts, [9, 9, 9, 3, 20, 20, 2, 1, 0.3], k=size))


@both
@pytest.mark.parametrize(
    "data", [b"", b"\n", b"\r\n", b"a", b"a\n", b"a\r", b"a\r\nb", b"\n\na\n\n", b"a\n\r", b"a\rb\nc\r\r\n"]
)
def test_endings(write, data, on):
    assert read(write(data), on=on) == expected(data)


@both
@pytest.mark.parametrize("size", [1, 2, 7, 64, 1000])
@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_pieces_may_end_at_any_byte(write, piece_bytes, compress, size, on):
    piece_bytes(size)
    data = ragged(size, 20 * min(size, 100))
    assert read(write(compress(data)), on=on) == expected(data)


def test_pieces_of_the_real_size(write):
    data = ragged(0, 20_000) * 110
    assert len(data) > 2 * lines_module.PIECE_BYTES
    sizes = list(map(len, expected(data)))
    for path in (
        write(data),
        write(zstd.compress(data), "data.zst"),
        write(gzip.compress(data, 1), "data.gz"),
    ):
        assert ff.mapreduce(len, ff.collect, ff.lines(path)).tolist() == sizes


@pytest.mark.parametrize("size", [4095, 4096, 8192])
def test_a_file_that_ends_with_its_page(write, piece_bytes, size):
    piece_bytes(3000)
    data = (b"abc\n" * size)[: size - 1] + b"z"
    assert read(write(data), on="cpu") == expected(data)


@both
@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_long_lines_up_to_the_limit(write, piece_bytes, monkeypatch, compress, on):
    piece_bytes(100_000)
    monkeypatch.setattr(lines_module, "MAX_LINE_BYTES", 1 << 20)
    path = write(compress(b"a\n" + b"x" * (1 << 20) + b"\nbb"))
    assert ff.mapreduce(len, ff.collect, ff.lines(path), on=on).tolist() == [1, 1 << 20, 2]
    for rest in (b"\nbb", b"", b"x" * 500_000):
        with pytest.raises(ff.InputError, match=r"data\.txt, line 2: the line is longer than 1 MiB"):
            count(write(compress(b"a\n" + b"x" * ((1 << 20) + 1) + rest)), on=on)


@both
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("saved", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_names_the_encoding(write, piece_bytes, saved, ending, on):
    piece_bytes(8)
    path = write(("\ufeff" + WORDS.replace("\n", ending)).encode(saved))
    assert read(path, on=on) == WORDS.encode().splitlines()
    assert read(path, "utf-8", on=on) == read(path, "cp1252", on=on) == WORDS.splitlines()


@both
def test_a_mark_alone_is_an_empty_file(write, on):
    assert count([write(codecs.BOM_UTF8), write(codecs.BOM_UTF16_LE, "wide.txt")], on=on) == 0


@both
@pytest.mark.parametrize(
    ("saved", "given"),
    [("cp1252", "cp1252"), ("gb18030", "GB18030"), ("utf-16-be", "utf-16"), ("utf-8", "utf-8-sig")],
)
def test_encodings(write, piece_bytes, saved, given, on):
    piece_bytes(4)
    assert read(write(WORDS.encode(saved)), given, on=on) == WORDS.splitlines()


@pytest.mark.parametrize("saved", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_wide_text_with_no_mark_is_named(write, saved):
    with pytest.raises(ff.InputError, match=f'Pass encoding="{saved}"'):
        count(write(WORDS.encode(saved)))


@both
@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["plain", "gzip"])
@pytest.mark.parametrize(
    ("encoding", "bad"), [("utf-8", b"\xe9"), ("cp1252", b"\x81"), ("ascii", b"\xc3\xa9")]
)
def test_undecodable_text_names_its_file_and_line(write, piece_bytes, encoding, bad, compress, on):
    piece_bytes(50)
    files = [write(b"ok\n" * 9, "good.txt"), write(compress(b"ok\n" * 40 + b"last\nx" + bad + b"y\nok\n"))]
    with pytest.raises(
        ff.InputError, match=rf"data\.txt, line 42: byte 0x{bad[0]:x} is not valid {encoding}"
    ):
        count(files, encoding, on=on)
    assert ff.mapreduce(lambda line: len(line) == 4, ff.any, ff.lines(files, encoding), on=on)


@both
def test_text_that_ends_inside_a_character(write, on):
    for data in ("a\né".encode()[:-1], "a\né".encode("utf-16")[:-1]):
        with pytest.raises(ff.InputError, match="line 2: byte"):
            count(write(data), "utf-8", on=on)


@both
@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstd.compress], ids=["plain", "gzip", "zstd"])
def test_a_failing_record_names_its_file_and_line(write, piece_bytes, compress, on):
    piece_bytes(64)
    files = [write(b"12\n" * 100, "a.log"), write(compress(b"34\n" * 76 + b"\n" * 50), "b.log")]
    with pytest.raises(ZeroDivisionError) as caught:
        ff.mapreduce(lambda line: 1 // len(line), ff.sum, ff.lines(files), on=on)
    assert caught.value.__notes__[0].startswith(f"in record 176 ({files[1]}, line 77)")


@both
def test_two_files_side_by_side(write, piece_bytes, on):
    piece_bytes(64)
    left, right = write(b"abc\n" * 99 + b"abcde\n", "left"), write(b"defgh\n" * 100, "right")
    job = ff.Job(lambda a, b: 2 // (len(b) - len(a)), ff.sum)
    with pytest.raises(ZeroDivisionError) as caught:
        job(ff.lines(left), ff.lines(right), on=on)
    assert f"({left}, line 100 and {right}, line 100)" in caught.value.__notes__[0]


@pytest.mark.parametrize("name", COMPRESSORS)
def test_archives_of_several_members(write, piece_bytes, name):
    piece_bytes(300)
    compress, data = COMPRESSORS[name], ragged(3)
    stored = compress(data[:501]) + compress(b"") + compress(data[501:])
    assert read(write(stored + bytes(512)), on="cpu") == expected(data)
    assert count(write(compress(b""))) == 0


@pytest.mark.parametrize("name", COMPRESSORS)
@pytest.mark.parametrize("others", [0, 1])
def test_a_damaged_archive_is_never_a_short_count(write, name, others):
    stored = COMPRESSORS[name](ragged(4, 3000))
    files = [write(b"x\n", "other.txt")] * others
    for size in (12, len(stored) // 2, len(stored) - 5, len(stored) - 1):
        with pytest.raises(ff.InputError, match=f"data.txt is truncated: its {name} data"):
            count([*files, write(stored[:size])])
    with pytest.raises(ff.InputError, match=f"data.txt is a damaged {name} file"):
        count([*files, write(stored + b"and then some other text")])


def test_a_wrong_checksum_is_noticed(write):
    stored = bytearray(gzip.compress(b"abc\n" * 100))
    stored[-6] ^= 1
    with pytest.raises(ff.InputError, match="damaged gzip"):
        count([write(stored)] * 2)


def test_missing_zstd_support_is_named(write, monkeypatch):
    path = write(zstd.compress(b"a\n"))
    monkeypatch.setitem(sys.modules, "zstandard", None)
    monkeypatch.setitem(sys.modules, "compression.zstd", None)
    with pytest.raises(ff.InputError, match="pip install 'zstandard"):
        count(path)


def test_small_gzip_files_are_single_pieces(write):
    files = [write(gzip.compress(ragged(seed)), f"{seed}.gz") for seed in range(4)]
    pieces = list(ff.lines(files).open(compiled=True).listed(0))
    assert [len(pickle.dumps(piece)) < 1000 for piece in pieces] == [True] * 4
    assert read(files, on="cpu") == [line for seed in range(4) for line in expected(ragged(seed))]


def test_containers_are_not_read_as_text(write, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", "a\n")
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as archive:
        archive.add(write(b"a\n"), "a.txt")
    for name, kind in (("a.zip", "a zip archive"), ("a.tgz", "a tar archive")):
        with pytest.raises(ff.InputError, match=kind):
            count(tmp_path / name)


@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_pieces_are_the_same_each_time_and_can_be_skipped(write, piece_bytes, monkeypatch, compress):
    piece_bytes(200)
    monkeypatch.setattr(listing, "_SMALL_STORED", 0)
    source = ff.lines([write(compress(ragged(5)))] * 2)

    def loaded(skip):
        pieces = filter(None, source.open(compiled=False).listed(skip))
        return [pickle.loads(pickle.dumps(piece)).load().array for piece in pieces]

    whole = loaded(0)
    monkeypatch.setattr(streams, "_CHUNK_BYTES", 11)
    assert loaded(7) == whole[7:]


@pytest.fixture
def pipe(tmp_path):
    """A named pipe, and a way to start its writer, which keeps it open until the test ends if told to."""
    if not hasattr(os, "mkfifo"):
        pytest.skip("no named pipes")
    over = threading.Event()

    def start(data, *, stays=False):
        path = tmp_path / "pipe"
        os.mkfifo(path)

        def send():
            with open(path, "wb") as stream:
                stream.write(data)
                stream.flush()
                over.wait(None if stays else 0)

        threading.Thread(target=send, daemon=True).start()
        return path

    yield start
    over.set()


@both
@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_pipe_is_streamed(pipe, piece_bytes, compress, on):
    piece_bytes(500)
    path = pipe(compress(ragged(6)))
    assert ff.lines(path).open(compiled=True).fingerprint() is None
    assert read(path, on=on) == expected(ragged(6))


@both
@pytest.mark.parametrize("compress", [bytes, zstd.compress], ids=["plain", "zstd"])
def test_a_job_is_decided_while_its_pipe_stays_open(pipe, compress, on):
    path = pipe(compress(b"a\nbbb\ncc"), stays=True)
    assert ff.mapreduce(lambda line: len(line) == 3, ff.any, ff.lines(path), on=on)


@pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/stdin")
def test_standard_input_and_ctrl_c_while_it_is_silent():
    script = command("""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        job = ff.Job(len, ff.sum)
        job(ff.lines("/dev/null"))
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        try:
            job(ff.lines("/dev/stdin"))
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        print(job(ff.lines("/dev/stdin")))
    """)
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"interrupted\n"
        assert child.communicate(b"abc\nde", timeout=PATIENCE)[0] == b"5\n"


def test_the_progress_bar_counts_stored_bytes(write, piece_bytes, capsys):
    piece_bytes(100)
    files = [write(b"abc\n" * 100), write(gzip.compress(b"abc\n" * 900), "more.gz")]
    total = sum(file.stat().st_size for file in files)
    ff.mapreduce(len, ff.sum, ff.lines(files), progress=True)
    assert f"| {total}/{total} [" in capsys.readouterr().err
