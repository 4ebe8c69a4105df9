"""The collective reductions, with every rank in this process and no MPI."""

import collections
import functools
import itertools
import time

import numpy as np
import pytest
from bits import assert_same_bits
from partial_jobs import JOBS, RECORDS, Planned

import fanfold as ff
from fanfold.cluster import collectives
from fanfold.cluster.collectives.flights import Window
from fanfold.cluster.collectives.reduction import reduce
from fanfold.cluster.collectives.shuffling import shuffle, shuffled
from fanfold.cluster.wire import flat
from fanfold.partials import exact
from fanfold.partials.formats import Digits


class Network:
    def __init__(self, size):
        self.size = size
        self.calls = collections.defaultdict(dict)
        self.messages = collections.defaultdict(collections.deque)
        self.operations = []
        self.exchanged = []  # the bytes that a rank sent, for each Alltoallv

    def wait_until(self, is_ready):
        deadline = time.monotonic() + 60
        while not is_ready():
            assert time.monotonic() < deadline
            time.sleep(1e-4)


class Lane:
    def __init__(self, network, rank):
        self.network, self.rank, self.size = network, rank, network.size
        self.calls = itertools.count()

    def allgather(self, value):
        call = self.network.calls[next(self.calls)]
        call[self.rank] = flat.packed(value)
        yield [lambda: len(call) == self.size]
        return [flat.unpacked(call[rank].copy()) for rank in range(self.size)]

    def greatest(self, words):
        return np.array((yield from self.allgather(words)), np.int64).max(axis=0).tolist()

    def alltoall(self, chunks):
        chunks = [np.empty(0, np.uint8) if chunk is None else chunk for chunk in chunks]
        self.network.exchanged.append(sum(map(len, chunks)))
        rows = yield from self.allgather(chunks)
        return [row[self.rank] for row in rows] if any(len(each) for row in rows for each in row) else None

    def reduce(self, arrays):
        totals, *others = yield from self.allgather([array for array, _ in arrays])
        for other in others if self.rank == 0 else ():
            for total, incoming, (_, operation) in zip(totals, other, arrays, strict=True):
                if isinstance(operation, str):
                    assert total.dtype == np.int64
                    {"sum": np.add, "min": np.minimum, "or": np.bitwise_or}[operation](
                        total, incoming, out=total
                    )
                else:
                    operation(incoming, total)
                self.network.operations.append(operation if isinstance(operation, str) else "user's")
        return totals

    def send(self, chunk, receiver):
        self.network.messages[self.rank, receiver].append(chunk.copy())
        yield []

    def receive(self, sender):
        yield [self.network.messages[sender, self.rank].__len__]
        return self.network.messages[sender, self.rank].popleft()


def delivered(reduction, wire, partials, network=None):
    network = network or Network(len(partials))
    window, deliveries = Window(network), []
    for rank, partial in enumerate(partials):
        window.start(reduction(Lane(network, rank), wire, partial, None if rank else deliveries.append))
    window.narrow(0)
    return deliveries


def value_of(job, deliveries):
    return job.work.finish(functools.reduce(job.work.merge, deliveries))


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("on", ["cpu", "python"])
def test_any_number_of_ranks_gives_the_bits_of_one(on, name):
    job = Planned(*JOBS[name], on)
    expected = job.work.finish(job.partial((0, RECORDS)))
    for reduction, ranks in (reduce, 2), (shuffle, 3), (reduce, 19):  # the last leaves some with no records
        assert_same_bits(value_of(job, delivered(reduction, job.wire, job.partials(ranks))), expected)


@pytest.mark.parametrize("name", ["numbers", "texts", "nested"])
def test_keys_past_the_budget_go_in_bounded_steps(name, monkeypatch):
    job = Planned(*JOBS[name], "cpu")
    expected = job.work.finish(job.partial((0, RECORDS)))
    monkeypatch.setenv("FANFOLD_MEMORY", "400K")
    deliveries = delivered(reduce, job.wire, job.partials(3))
    assert len(deliveries) > 10
    assert_same_bits(value_of(job, deliveries), expected)

    network = Network(3)
    assert_same_bits(value_of(job, delivered(shuffle, job.wire, job.partials(3), network)), expected)
    assert max(network.exchanged) < 400 * 1024 / 24 < sum(network.exchanged) / 3


@pytest.mark.parametrize(
    ("reducer", "operations"),
    [(ff.stats, {"sum", "min", "or"}), (ff.by_key(ff.max), {"min", "or"}), (ff.top(2), {"user's"})],
    ids=["stats", "keyed max", "top"],
)
def test_operations_are_built_in_where_the_partial_allows(reducer, operations):
    job, network = Planned(lambda i: (i % 5, i / 3), reducer, "cpu"), Network(2)
    delivered(reduce, job.wire, job.partials(2), network)
    assert set(network.operations) == operations


@pytest.mark.parametrize("digit", [2**63 - 1, -(2**63), 2**61, 2**60])
def test_limbs_do_not_overflow(digit):
    wire = Planned(lambda i: i / 2, ff.sum, "cpu").wire
    parts = [Digits(low, np.full((2, 1), digit), np.zeros(1, np.uint8)) for low in (-1, 0, 0, 0, 0)]
    ((total,),) = delivered(reduce, wire, [(part,) for part in parts])
    expected = functools.reduce(exact.Exact.plus, map(exact.read, parts))
    assert exact.read(total) == expected


def test_what_a_users_function_raises_inside_an_operation_comes_out():
    def add(a, b):
        assert a + b < 1500, "too many"
        return a + b

    job = Planned(lambda i: (0, 1), ff.by_key(ff.reducer(add, 0), keys=2), "cpu")
    with pytest.raises(AssertionError, match="too many"):
        delivered(reduce, job.wire, job.partials(2))


def test_a_window_is_checked():
    assert collectives.named("pipelined").window == 5
    with pytest.raises(ff.Error, match="window= must be from 1 to 64"):
        collectives.named("pipelined", window=0)
    with pytest.raises(ff.Error, match="has no window"):
        collectives.named("collective", window=2)


@pytest.mark.parametrize("on", ["cpu", "python"])
def test_a_rank_that_only_deals_is_given_no_keys(on):
    job, values = Planned(*JOBS["numbers"], on), {}

    def finished(lane, wire, partial, _):
        values[lane.rank] = job.work.finish((yield from shuffled(lane, wire, partial, first=1)))

    delivered(finished, job.wire, job.partials(3))
    assert not values[0] and values[1] and values[2]
    assert_same_bits({**values[1], **values[2]}, dict(job.work.finish(job.partial((0, RECORDS)))))
