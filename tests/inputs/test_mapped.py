import sys

import numpy as np
import pytest
from scripts import output_of

import fanfold as ff
from fanfold.inputs import mapped


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(mapped, "PIECE_BYTES", 10_000)


@pytest.mark.parametrize("on", ["python", "cpu"])
@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_a_memmap_gives_what_its_array_does(tmp_path, mode, on):
    values = np.random.default_rng(0).random(9000)
    np.save(tmp_path / "values.npy", values)
    array = np.load(tmp_path / "values.npy", mmap_mode=mode)
    if mode != "r":
        array[::100] = values[::100] = 5.0  # changes that are not yet on the disk must survive
    job = ff.Job(lambda x, y, i: x * y + i, (ff.sum, ff.argmax))
    for part in (slice(None), slice(7, None, 2), slice(None, None, -1)):
        numbers = range(len(values[part]))
        assert job(array[part], array[part], numbers, on=on) == job(values[part], values[part], numbers)
    assert (array == values).all()


@pytest.mark.parametrize("order", ["C", "F"])
def test_rows_of_a_memmap(tmp_path, order):
    array = np.memmap(tmp_path / "rows", np.int32, "w+", offset=70_000, shape=(5000, 3), order=order)
    array[:] = np.arange(15_000).reshape(5000, 3)
    assert ff.mapreduce(lambda row: row[0] + row[2], ff.sum, array) == array[:, ::2].sum()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("source", ["np.memmap(path, 'u1', 'r').reshape(-1, 64)", "ff.lines(path)"])
def test_resident_memory_stays_flat(tmp_path, source):
    growth = output_of(f"""
        def peak():
            with open("/proc/self/status") as status:
                return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) >> 10

        path = {str(tmp_path / "data")!r}
        for mebibytes in (24, 192):
            with open(path, "wb") as file:
                for _ in range(mebibytes):
                    file.write((b"x" * 63 + b"\\n") * (1 << 14))
            before = peak()
            assert ff.mapreduce(lambda row: row[0] == 120, ff.sum, {source}, on=ff.cpu(2)) == mebibytes << 14
        open(path, "wb").close()
        print(peak() - before)
    """)
    assert int(growth) < 64
