"""Inputs in pieces give what one array of the same records gives."""

import pickle
import random
import threading
import time
from dataclasses import dataclass

import numpy as np
import pytest

import fanfold as ff
from fanfold.inputs.arrays import Elements
from fanfold.inputs.pieces import InPieces, Piece, Pieces, Unreadable, placed
from fanfold.job import Job, prepare

DEVICES = ["python", ff.cpu(1), ff.cpu(4)]


@dataclass(eq=False)
class Chunk(Piece):
    values: np.ndarray
    fault: str | None = None
    first_of_file: bool = False
    delay: float = 0.0

    @property
    def opens_file(self):
        return self.first_of_file

    def load(self):
        time.sleep(self.delay)
        if self.fault == "load":
            raise OSError("cannot load")
        if self.fault == "record":
            raise Unreadable(Elements(self.values), "garbled")
        return Elements(self.values)

    def check(self, loaded):
        if self.fault == "check":
            raise ff.InputError("it changed")

    def where(self, number):
        return f"row {number + 1}"


class Chunks(InPieces, Pieces):
    def __init__(self, chunks):
        self.chunks = chunks
        self.skipped = None
        self.closed = False

    def open(self, *, compiled):
        return self

    def sample(self):
        return Elements(np.zeros(0, np.int64))

    def listed(self, skip):
        self.skipped = skip
        for chunk in self.chunks if skip == 0 else self.chunks[skip:]:
            yield None
            if chunk.fault == "list":
                raise OSError("cannot list")
            yield chunk

    def close(self):
        self.closed = True


def cut(values, seed=0, count=25):
    """Uneven pieces, some empty, that finish loading out of order."""
    rng = random.Random(seed)
    cuts = sorted(rng.choices(range(len(values) + 1), k=count))
    parts = np.split(values, [0, *cuts, cuts[-1]])
    return Chunks([Chunk(part.copy(), delay=rng.choice([0, 0, 0.002])) for part in parts])


def tens(faults):
    return Chunks([Chunk(np.arange(10 * i, 10 * i + 10), faults.get(i)) for i in range(8)])


VALUES = np.random.default_rng(1).integers(-(10**6), 10**6, 20_000)


@pytest.mark.parametrize("on", DEVICES)
def test_positions_are_record_numbers(on):
    total, lowest, every = ff.mapreduce(lambda x: x, (ff.sum, ff.argmin, ff.collect), cut(VALUES), on=on)
    assert (total, lowest) == (VALUES.sum(), VALUES.argmin())
    assert every.tolist() == VALUES.tolist()


@pytest.mark.parametrize("on", DEVICES)
def test_a_fold_keeps_its_tree(on):
    job = Job(lambda x: x / 7, ff.reducer(lambda a, b: a + b, 0.0))
    assert job(cut(VALUES), on=on) == job(VALUES, on="python")


@pytest.mark.parametrize("on", DEVICES)
@pytest.mark.parametrize("count", [0, 100, 8192, 20_000])
def test_watch_and_until_look_at_the_same_prefixes(on, count):
    job, values = Job(lambda x: x, ff.sum), VALUES[:count]
    assert list(job.watch(cut(values), on=on)) == list(job.watch(values, on=on))
    wanted = values[:6144].sum()
    result = job.run(cut(values), on=on, until=lambda total: total == wanted)
    assert (result.value, result.report.records) == (wanted, min(count, 6144))


@pytest.mark.parametrize("on", DEVICES)
def test_other_inputs_keep_step(on):
    def weighted(rng, x, y):
        return rng.random() * x + y

    job, numbers = Job(weighted, ff.sum), np.arange(3000)
    wanted = job(ff.trials(), VALUES[:3000], numbers, on="cpu")
    for beside in (numbers, cut(numbers, seed=5), ff.batches(np.array_split(numbers, 7))):
        assert job(ff.trials(), cut(VALUES[:3000]), beside, on=on) == wanted


@pytest.mark.parametrize("count", [0, 79, 81])
@pytest.mark.parametrize("kind", [np.asarray, cut])
def test_unequal_lengths(kind, count):
    with pytest.raises(ff.InputError, match="unequal lengths"):
        ff.mapreduce(lambda x, y: x + y, ff.sum, tens({}), kind(np.arange(count)))


@pytest.mark.parametrize("on", DEVICES)
@pytest.mark.parametrize("fault", ["load", "list", "check", "record"])
def test_a_fault_of_the_input_has_its_place(on, fault):
    message = {"load": "cannot load", "list": "cannot list", "check": "changed", "record": "row 41: garbled"}
    with pytest.raises((OSError, ff.InputError), match=message[fault]):
        ff.mapreduce(lambda x: 1 // (int(x) - 45), ff.sum, tens({3: fault, 6: "load"}), on=on)
    with pytest.raises(ZeroDivisionError):
        ff.mapreduce(lambda x: 1 // (int(x) - 29), ff.sum, tens({3: fault}), on=on)
    assert ff.mapreduce(lambda x: x if x == 29 else None, ff.first, tens({3: fault}), on=on) == 29


@pytest.mark.parametrize("on", DEVICES)
def test_records_that_cannot_be_trusted_neither_decide_nor_take_the_blame(on):
    with pytest.raises(ff.InputError, match="changed"):
        ff.mapreduce(lambda x: x == 30, ff.any, tens({3: "check"}), on=on)
    with pytest.raises(ff.InputError, match="changed"):
        ff.mapreduce(lambda x: 1 // (int(x) - 30), ff.sum, tens({3: "check"}), on=on)
    with pytest.raises(ff.InputError, match="changed"):
        ff.mapreduce(lambda x, y: x == 30, ff.any, tens({}), tens({3: "check"}), on=on)


@pytest.mark.parametrize("on", DEVICES)
def test_a_failing_record_is_named_by_its_place_in_its_file(on):
    pieces = tens({})
    pieces.chunks[2].first_of_file = True
    with pytest.raises(ZeroDivisionError) as caught:
        ff.mapreduce(lambda x: 1 // (int(x) - 45), ff.sum, pieces, on=on)
    assert caught.value.__notes__[0].startswith("in record 45 (row 26), at")
    assert pieces.closed


def test_the_lowest_failure_is_reported_whatever_order_pieces_run_in():
    job = Job(lambda x: 1 // int(x), ff.sum)
    for seed in range(60):
        values = np.ones(200_000, np.int64)
        failing = np.random.default_rng(seed).integers(0, len(values), 4)
        values[failing] = 0
        with pytest.raises(ZeroDivisionError) as caught:
            job(cut(values, seed), on=ff.cpu(6))
        assert caught.value.__notes__[0].startswith(f"in record {failing.min()} ")


def test_few_pieces_are_alive_at_once():
    alive, most, lock = set(), [0], threading.Lock()

    class Counted(Chunk):
        def load(self):
            with lock:
                alive.add(self)
                most[0] = max(most[0], len(alive))
            return super().load()

        def release(self, loaded):
            with lock:
                alive.remove(self)

    pieces = Chunks([Counted(np.arange(100), delay=0.02 * (i == 3)) for i in range(300)])
    assert ff.mapreduce(lambda x: 1, ff.sum, pieces, on=ff.cpu(3)) == 30_000
    assert not alive
    assert most[0] <= 9


def test_pieces_load_at_the_same_time():
    together = threading.Barrier(3, timeout=20)

    class Meeting(Chunk):
        def load(self):
            together.wait()
            return super().load()

    assert ff.mapreduce(lambda x: x, ff.sum, Chunks([Meeting(np.arange(5))] * 3), on=ff.cpu(3)) == 30


def test_one_piece_of_heavy_records_is_shared_out(monkeypatch):
    from fanfold.devices.cpu.program import CpuAccumulator

    feed, together, seen = CpuAccumulator.feed, threading.Barrier(3, timeout=20), set()

    def meet_and_feed(accumulator, span):
        if accumulator not in seen:
            seen.add(accumulator)
            together.wait()
        feed(accumulator, span)

    monkeypatch.setattr(CpuAccumulator, "feed", meet_and_feed)
    assert ff.mapreduce(lambda x: x + 1, ff.sum, Chunks([Chunk(np.arange(3))]), on=ff.cpu(3)) == 6


def test_an_endless_listing_is_stopped():
    endless = Chunks(Chunk(np.arange(i, i + 50)) for i in range(0, 2**62, 50))
    assert ff.mapreduce(lambda x: x if x > 5000 else None, ff.first, endless, on=ff.cpu(3)) == 5001


@pytest.mark.parametrize("on", DEVICES)
@pytest.mark.parametrize("position", [30, 45, 80])
def test_a_cursor_resumes_without_loading_earlier_pieces(on, position, tmp_path, monkeypatch):
    monkeypatch.setattr(Chunks, "fingerprint", lambda self: "tens")
    job = Job(lambda x: x, ff.collect)
    before = prepare(job, (tens({}),), None, on, None, False, tmp_path / "saved")
    before._start()
    before._advance(position)
    before._save(before._checkpoint)

    pieces = tens(dict.fromkeys(range(position // 10), "load"))
    after = job.run(pieces, on=on, checkpoint=tmp_path / "saved")
    assert (after.value.tolist(), after.report.resumed) == (list(range(80)), position)


def test_a_placed_piece_travels_as_its_descriptor():
    chunk = Chunk(np.arange(5))
    copy = pickle.loads(pickle.dumps(placed(Elements(np.zeros(5)), 100, chunk)))
    assert copy.record(103) == (3,)
