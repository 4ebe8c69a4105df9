"""Files that change under a job. A missed fault would kill the process, so those tests have their own."""

import gc
import gzip
import os
import random
import signal
import subprocess
import sys

import pytest
from scripts import PATIENCE, command, output_of

import fanfold as ff
from fanfold.inputs.files import extents, listing

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="files are mapped on Linux only")


def changing(source, change, on):
    """Make the change once the first records have run."""
    values = ff.Job(len, ff.count).watch(source, on=on)
    next(values)
    change()
    return list(values)[-1]


@pytest.mark.parametrize("on", ["python", "cpu"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_what_may_happen_to_a_file(write, piece_bytes, monkeypatch, compress, on):
    piece_bytes(1000)
    monkeypatch.setattr(listing, "_SMALL_STORED", 0)
    monkeypatch.setattr(extents, "new_guard", lambda: None)  # as on systems that have no guard
    stored = compress(random.Random(0).randbytes(200_000).hex("\n", 4).encode())
    first, second = write(stored, "first"), write(b"a\n", "second")
    source = ff.lines([first, second])
    assert changing(source, lambda: write(b"a\nb\nc\n", "second"), on) == 50_001
    with pytest.raises(ff.InputError, match="second was replaced during the job"):
        changing(source, lambda: os.replace(write(b"d\n" * 9), second), on)
    with pytest.raises(FileNotFoundError, match="second was removed during the job"):
        changing(source, second.unlink, on)
    with pytest.raises(ff.InputError, match="first shrank during the job"):
        changing(ff.lines(first), lambda: os.truncate(first, len(stored) - 1), on)


@on_linux
def test_a_mapped_file_that_shrinks_is_an_error(tmp_path):
    printed = output_of(f"""
        import faulthandler, os
        path = {str(tmp_path / "data")!r}
        rows = lambda: np.memmap(path, "u1", "r").reshape(-1, 8)
        for make in (lambda: ff.lines(path), lambda: ff.text(path, 2), rows):
            for size in (0, 100_000, 20_000_000 - 1):
                with open(path, "wb") as file:
                    file.write(b"1234567\\n" * 2_500_000)
                values = ff.Job(lambda record: 1 // int(record[0]), ff.sum).watch(make())
                next(values)
                os.truncate(path, size)
                try:
                    list(values)
                except ff.InputError as error:
                    print("shrank" in str(error) or "shrunk" in str(error))
            faulthandler.enable()
    """)
    assert printed.split() == ["True"] * 9


@on_linux
def test_a_file_that_shrinks_and_grows_again_is_noticed(tmp_path):
    printed = output_of(f"""
        import os
        from fanfold.inputs.files.extents import extent
        from fanfold.inputs.files.paths import find
        path = {str(tmp_path / "data")!r}
        with open(path, "wb") as file:
            file.write(b"x" * 1_000_000)
        part = extent(find(path, "test")[0], 0, 1_000_000, mapped=True)
        os.truncate(path, 8192)
        print(part.buffer[500_000], part.buffer[0])
        os.truncate(path, 1_000_000)
        try:
            part.check()
        except ff.InputError as error:
            print(error)
    """)
    assert printed.startswith("0 120\n")
    assert "shrank during the job" in printed


@on_linux
@pytest.mark.parametrize("reported", [True, False])
@pytest.mark.parametrize("cause", ["pages[0]", "signal.raise_signal(signal.SIGBUS)"])
def test_other_faults_are_passed_on(tmp_path, cause, reported):
    script = f"""
        import faulthandler, mmap, resource, signal
        from fanfold.inputs.files.guard import new_guard
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        new_guard().close()
        if {reported}:
            faulthandler.enable()
        new_guard().close()
        with open({str(tmp_path / "data")!r}, "w+b") as file:
            file.truncate(10)
            pages = mmap.mmap(file.fileno(), 10)
            file.truncate(0)
        {cause}
    """
    done = subprocess.run(command(script), capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == -signal.SIGBUS
    assert ("Bus error" in done.stderr) == reported


@on_linux
def test_a_job_leaves_nothing_open(write, piece_bytes):
    piece_bytes(5000)
    files = [write(b"abc\n" * 50_000), write(gzip.compress(random.Random(0).randbytes(300_000)), "b.gz")]
    job = ff.Job(lambda line: len(line) == 3, ff.any)
    job(ff.lines(files))
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    for path in files:
        assert job(ff.lines(path))
        with pytest.raises(ZeroDivisionError):
            ff.mapreduce(lambda line: 1 // (len(line) - 3), ff.sum, ff.lines(path))
    gc.collect()  # a traceback holds the piece that failed
    assert len(os.listdir("/proc/self/fd")) <= before
