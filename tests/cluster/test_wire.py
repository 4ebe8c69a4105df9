"""Partials sent as chunks, and split by key."""

import itertools

import numpy as np
import pytest
from bits import assert_same_bits
from partial_jobs import JOBS, RECORDS, Planned

import fanfold as ff
from fanfold.cluster.wire import bounds_of, flat


def through(chunks):
    assembler = flat.Assembler()
    *before, last = [assembler.add(chunk.copy()) for chunk in chunks]
    assert not any(before)
    return last[0]


@pytest.mark.parametrize("limit", [16, 100, 1 << 20])
def test_values_come_back_whole_from_bounded_chunks(limit):
    grid = np.arange(60.0).reshape(5, 12)
    records = np.array([(1, 2.5)], [("a", "i1"), ("b", ">f4")])
    value = [grid, grid.T, grid[:, 3:5], np.zeros((0, 3)), np.array(7), records, np.array([None, "x"]), -0.0]
    chunks = list(flat.chunks(value, limit))
    assert all(len(chunk) <= limit and len(chunk) % flat.ALIGNMENT == 0 for chunk in chunks)
    assert_same_bits(through(chunks), value)
    assert_same_bits(flat.unpacked(flat.packed(value)), value)


def test_an_array_past_2_gib_is_sent_from_where_it_lies():
    array = np.zeros(2**31 + 5, np.uint8)  # its pages are never touched
    chunks = list(flat.chunks(array))
    assert max(map(len, chunks)) == flat.CHUNK_BYTES
    assert sum(map(len, chunks)) == flat.size_of(chunks[0]) > 2**31
    assert all(np.shares_memory(chunk, array) for chunk in chunks[1:-1])


def gathered(wire, partials, limit):
    """The chunks of all the senders arrive mixed."""
    inbox, ends = wire.inbox(), 0
    for chunks in itertools.zip_longest(*(wire.chunks(partial, limit) for partial in partials)):
        for sender, chunk in enumerate(chunks):
            if chunk is not None:
                assert len(chunk) <= limit
                ends += inbox.add(chunk.copy(), sender)
    assert ends == len(partials)
    return inbox.take()


def shuffled(job, count):
    partials = job.partials(count)
    bounds = bounds_of(map(job.wire.sample, partials), count)
    shares = [job.wire.split(partial, bounds, count) for partial in partials]
    return [gathered(job.wire, column, 5000) for column in zip(*shares, strict=True)]


@pytest.mark.parametrize("memory", ["", "128K"], ids=["in memory", "spilled"])
@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("on", ["cpu", "python"])
def test_partials_that_are_split_and_sent_give_the_same_value(on, name, memory, monkeypatch):
    job = Planned(*JOBS[name], on)
    expected = job.work.finish(job.partial((0, RECORDS)))
    monkeypatch.setenv("FANFOLD_MEMORY", memory)
    shares = shuffled(job, 3)
    if isinstance(expected, ff.KeyedResult):
        parts = [list(job.work.finish(share).items()) for share in shares]
        assert_same_bits([pair for part in parts for pair in part], list(expected.items()))
        assert min(map(len, parts)) > (0 if memory else len(expected) / 5)  # these runs have few blocks
    assert_same_bits(job.work.finish(gathered(job.wire, shares, 3000)), expected)


@pytest.mark.parametrize(
    "mapper", [lambda i: (frozenset([i % 9]), 1), lambda i: (i if i < 130 else str(i), 1)]
)
def test_keys_with_no_order_stay_together(mapper):
    job = Planned(mapper, ff.by_key(ff.sum), "python")
    first, second = map(job.work.finish, shuffled(job, 2))
    assert_same_bits(first, ff.mapreduce(mapper, ff.by_key(ff.sum), range(RECORDS), on="python"))
    assert not second


@pytest.mark.parametrize("on", ["cpu", "python"])
def test_there_may_be_more_shares_than_keys(on):
    job = Planned(lambda i: (i, 1) if i < 2 else None, ff.by_key(ff.sum), on)
    assert [dict(job.work.finish(share)) for share in shuffled(job, 4)] == [{0: 1}, {1: 1}, {}, {}]
