"""The kernel bolt, against the same function as a plain bolt."""

import itertools
import queue
import time
from typing import NamedTuple

import numpy as np
import pytest
from bits import assert_same_bits
from live import PATIENCE, until

import fanfold as ff
from fanfold import stream
from fanfold.stream.bolts.kernels.sizing import Limits, Sizer


def through(source, bolt):
    topology, out, dead = stream.Topology("test"), [], []
    topology.sink("out", out.append, topology.bolt("work", bolt, topology.spout("in", source)))
    topology.dead_letters(dead.append)
    metrics = topology.start().wait(PATIENCE)
    return out, sorted(dead, key=lambda letter: letter.offset), metrics["work"]


class Trade(NamedTuple):
    symbol: str
    price: float


def divisors(number):
    for divisor in range(1, 7):
        if number % divisor == 0:
            yield number, divisor


def words(line):
    yield from line.split()


def total(values):
    return len(values), ff.mapreduce(lambda value: value, ff.sum, values)


RNG = np.random.default_rng(0)
CASES = {
    "numbers": (lambda x: x * 0.5 if x % 3 else None, range(1000)),
    "lists out": (lambda x: (x, [x + 1, x + 2]), range(5)),
    "many": (divisors, range(300)),
    "text": (words, ["a bb", "", "ccc é d"] * 30),
    "named": (lambda trade: Trade(trade.symbol, trade.price * 2), [Trade("x" * n, n / 3) for n in range(50)]),
    "json": (
        lambda each: {"cost": each["n"] * each["at"]},
        [{"n": n, "at": [2, 2.5][n % 2], "z": None} for n in range(50)],
    ),
    "varying sizes": (total, [RNG.random(size) for size in RNG.integers(1, 90, 60)]),
    "varying small shapes": (
        lambda vector: float(vector @ vector),
        [np.arange(2.0 + n % 2) for n in range(20)],
    ),
    "rows": (lambda row: row * np.float32(2), RNG.random((200, 3), np.float32)),
    "wide arrays": (lambda pair: (pair[0] * 2, pair[1]), [(RNG.random((3, 17)), n) for n in range(20)]),
    "failures": (lambda x: 100 // (x % 7), range(100)),
    "strangers": (lambda x: x + 1, ["one", 1, None, 2.5, object(), 3, (4,)]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_kernel_does_what_the_plain_bolt_does(name, on):
    function, tuples = CASES[name]
    expected, expected_dead, _ = through(tuples, function)
    for batch in None, 7:
        out, dead, _ = through(tuples, stream.kernel(function, on=on, batch=batch, deadline=0.001))
        assert_same_bits(out, expected)
        assert [each.offset for each in dead] == [each.offset for each in expected_dead]


def test_a_dead_letter_has_the_error_and_its_line():
    _, dead, _ = through([1, 0, 2**70], stream.kernel(lambda x: 1 // x))
    assert dead[0].error.startswith("ZeroDivisionError") and "lambda x: 1 // x" in dead[0].error
    assert "record" not in dead[0].error and "64 bits" in dead[1].error


def test_a_dict_with_a_key_that_is_not_text_is_a_dead_letter():
    out, dead, _ = through([{"a": 1}, {"a": 1, 2: 3}, {"a": 1, "b": 2}], stream.kernel(lambda x: len(x)))
    assert out == [1, 2] and [each.offset for each in dead] == [1] and "keys are strings" in dead[0].error


def test_a_mapper_that_cannot_be_compiled_ends_the_run_and_drops_nothing():
    with pytest.raises(ff.CompileError, match="open"):
        through(range(10), stream.kernel(lambda x: open(x)))


@pytest.mark.parametrize(
    ("options", "size"), [({"batch": 50}, 50), ({"batch": 500, "batch_bytes": 200}, 25), ({"batch": 1}, 1)]
)
def test_batches_are_cut_by_count_and_bytes(options, size):
    out, _, metrics = through(range(1000), stream.kernel(lambda x: x, deadline=PATIENCE, **options))
    assert out == list(range(1000)) and metrics.batch_size == size


def test_a_batch_that_does_not_fill_goes_at_its_deadline():
    out, _, metrics = through(range(3), stream.kernel(lambda x: x, batch=1000, deadline=0.05))
    assert out == [0, 1, 2] and metrics.latency(50) >= 0.05


@pytest.mark.parametrize(
    ("overhead", "each", "expected"), [(1e-4, 1e-7, 99_000), (0, 1e-3, 10), (0.2, 1e-4, 2000), (0, 1, 1)]
)
def test_batches_are_sized_to_the_latency_unless_their_fixed_cost_rules_that_out(overhead, each, expected):
    sizer = Sizer(Limits(None, 1 << 30, 0, latency=0.03))
    for _ in range(30):
        sizer.measure(sizer.count, overhead + sizer.count * each)
    assert sizer.count == pytest.approx(expected, rel=0.1)


def test_params_are_replaced_while_it_runs_and_survive_a_restart(tmp_path):
    def look_up(index, *, table, scale):
        return table[index] * scale

    def start(updates):
        def ticks():
            for _ in itertools.count():
                time.sleep(0.002)
                yield 1

        topology = stream.Topology("test", state=tmp_path)
        kernel = stream.kernel(look_up, params={"table": np.array([0, 10]), "scale": 1})
        inputs = topology.spout("in", ticks()), topology.spout("updates", iter(updates.get, None)).params()
        topology.sink("out", out.append, topology.bolt("work", kernel, *inputs, parallelism=2))
        topology.dead_letters(dead.append)
        return topology.start()

    out, dead, updates = [], [], queue.Queue()
    with start(updates):
        until(lambda: 10 in out)
        for update in {"typo": 1}, {"table": np.array([0, 7, 9]), "scale": 3}, None:
            updates.put(update)
        until(lambda: out[-4:] == [21] * 4)
    assert set(out) == {10, 21} and "no param 'typo'" in dead[0].error
    out.clear()
    with start(updates):
        until(lambda: out)
    updates.put(None)
    assert set(out) == {21}


def test_a_stored_update_that_cannot_be_used_is_named(tmp_path, monkeypatch):
    def start(params, tuples):
        topology = stream.Topology("test", state=tmp_path)
        kernel = stream.kernel(lambda x, *, by: x * by, params=params)
        inputs = topology.spout("in", tuples), topology.spout("updates", iter(updates.get, None)).params()
        topology.bolt("work", kernel, *inputs)
        topology.dead_letters(dead.append)
        return topology.start()

    monkeypatch.setattr("fanfold.stream.bolts.kernels.batcher._DOUBT_SECONDS", 0)
    dead, updates = [], queue.Queue()
    with start({"by": 1}, []) as running:
        updates.put({"by": lambda: 1})
        updates.put({"by": None})
        until(lambda: running.metrics()["updates"].acked == 2)
    assert "stored with pickle" in dead[0].error
    with pytest.raises(ff.CompileError, match=r"replaced by\. Delete .*work\.0\.sqlite"):
        start({"by": 1}, [1]).wait(PATIENCE)
    with pytest.raises(ff.CheckpointError, match=r"work\.0\.sqlite: the kernel has no param 'by'"):
        start({"other": 1}, [1]).wait(PATIENCE)
    for _ in range(3):
        updates.put(None)


def test_an_integer_in_a_list_is_not_rounded():
    out, dead, _ = through([[1.0, 1e30], [-1, 2**63 + 1]], stream.kernel(lambda items: items[1]))
    assert out == [1e30] and "64 bits" in dead[0].error


def test_mpi_is_refused_at_once():
    with pytest.raises(ff.DeviceError, match="cannot run on MPI"):
        stream.kernel(divisors, on=ff.mpi(2))
