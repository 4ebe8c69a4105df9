from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

import fanfold as ff
from fanfold.devices.gpu.accumulators import dictionary, hash_table, members
from fanfold.devices.gpu.runtime.context import Context
from fanfold.devices.selection import select
from fanfold.reducers import hashed

pytestmark = pytest.mark.suite("opencl", "oclgrind", "cuda", "gpu")


@pytest.fixture
def gpu(on, monkeypatch):
    """With small tables and several groups."""
    monkeypatch.setattr(dictionary, "_FIRST_SLOTS", 16)
    monkeypatch.setattr(Context, "resident_groups", lambda *_: 3)
    return replace(*select(on), threads=32)


def similar_texts(count):
    """Of every size, and differing in one byte or only in their size."""
    texts = [bytes(size) for size in range(20)]
    for size in 1, 7, 8, 9, 16, 17:
        texts += [bytes(at) + b"\xff" + bytes(size - 1 - at) for at in range(size)]
    return [texts[place] for place in np.random.default_rng(0).integers(0, len(texts), count)]


@pytest.mark.parametrize("room", [120_000, 1 << 30])
def test_every_kind_of_owned_accumulator_survives_tables_that_overflow(gpu, monkeypatch, room):
    monkeypatch.setattr(members.Host, "growing_bytes", room)
    rng, count = np.random.default_rng(1), 400
    keys = np.where(rng.random(count) < 0.4, 0, rng.integers(-60, 60, count))
    values = rng.integers(1, 1000, count) * 2.0 ** rng.integers(-40, 40, count)
    reducers = ff.count, ff.sum, ff.min, ff.argmax, ff.top(3), ff.collect, ff.reducer(max, 0.0)
    found = ff.mapreduce(_pair, ff.by_key(reducers), keys, values, on=gpu)
    expected = ff.mapreduce(_pair, ff.by_key(reducers), keys, values, on="python")
    assert list(found) == sorted(set(keys.tolist()))
    for key, results in expected.items():
        for ours, theirs in zip(found[key], results, strict=True):
            assert np.array_equal(ours, theirs), key


def _pair(key, value):
    return key, value


def test_keys_of_several_integers_are_packed_or_written_out(gpu):
    def emit(a, b, c):
        return {"packed": ((a, b), 1), "written": ((c, a, b), 1)}

    rng = np.random.default_rng(2)
    a, b = rng.choice(np.array([-128, -1, 0, 127], np.int8), 300), rng.integers(-2, 2, 300, np.int32)
    c = rng.choice(np.array([0, 1 << 63, (1 << 64) - 1], np.uint64), 300)
    found = ff.mapreduce(
        emit, {"packed": ff.by_key(ff.count), "written": ff.by_key(ff.count)}, a, b, c, on=gpu
    )
    assert dict(found["packed"]) == Counter(zip(a.tolist(), b.tolist(), strict=True))
    assert dict(found["written"]) == Counter(zip(c.tolist(), a.tolist(), b.tolist(), strict=True))


def test_texts_with_the_same_hash_are_told_apart(gpu, monkeypatch):
    colliding = hash_table._HASHING.replace("return mixed * multiplier ^", "return 0 &")
    assert colliding != hash_table._HASHING
    monkeypatch.setattr(hash_table, "_HASHING", colliding)
    firsts = similar_texts(120)
    seconds = [text[:1] for text in reversed(firsts)]
    found = ff.mapreduce(lambda a, b: ((a, b), a), ff.by_key(ff.collect), firsts, seconds, on=gpu)
    expected = defaultdict(list)
    for a, b in zip(firsts, seconds, strict=True):
        expected[a, b].append(a)
    assert {key: list(texts) for key, texts in found.items()} == expected


def test_one_record_may_have_more_keys_than_the_capacity_and_the_memory(gpu, monkeypatch):
    monkeypatch.setattr(members.Host, "growing_bytes", 2000)
    monkeypatch.setattr(hashed, "_CAPACITY", 8)

    def emit(count):
        for key in range(count):
            yield (key, -key), 1

    found = ff.mapreduce(emit, ff.by_key(ff.count), [3, 300, 2], on=gpu)
    assert dict(found) == Counter((key, -key) for count in (3, 300, 2) for key in range(count))


def test_an_error_is_raised_through_a_table_that_overflows(gpu):
    def emit(number):
        return number, 1 // (number - 170)

    with pytest.raises(ZeroDivisionError) as raised:
        ff.mapreduce(emit, ff.by_key(ff.sum), range(200), on=gpu)
    assert "record 170" in "".join([str(raised.value), *getattr(raised.value, "__notes__", ())])
