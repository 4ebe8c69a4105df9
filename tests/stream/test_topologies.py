"""Spouts, plain bolts, groupings and dead letters, on the embedded runner."""

import collections
import ctypes
import datetime
import errno
import itertools
import os
import threading
import time
from typing import NamedTuple

import numpy as np
import pytest

import fanfold as ff
from fanfold import stream
from fanfold.stream.groupings import tasks_by_fields
from fanfold.stream.values import Columns

PATIENCE = 30


def run(topology):
    return topology.start().wait(PATIENCE)


def through(source, *bolts, **spout_options):
    """What comes out, the dead letters, and the metrics."""
    topology, out, dead = stream.Topology("test"), [], []
    tuples = topology.spout("in", source, **spout_options)
    for place, bolt in enumerate(bolts):
        tuples = topology.bolt(f"bolt{place}", bolt, tuples)
    topology.sink("out", out.append, tuples)
    topology.dead_letters(dead.append)
    return out, dead, run(topology)


@pytest.mark.parametrize(
    "make",
    [list, tuple, iter, np.array, lambda items: items, lambda items: lambda context: items],
    ids=["list", "tuple", "iterator", "array", "range", "function"],
)
@pytest.mark.parametrize("count", [0, 1, 10_001])
def test_any_iterable_is_a_spout(make, count):
    out, dead, metrics = through(make(range(count)))
    assert out == list(range(count)) and dead == []
    assert metrics["in"].emitted == metrics["in"].acked == metrics["out"].acked == count


def test_array_batches_may_reuse_their_buffer():
    def batches():
        buffer = np.empty(1000)
        for number in range(20):
            buffer[:] = number
            yield buffer, buffer.astype(np.float32)
        yield buffer[:0], buffer[:0]

    out, _, _ = through(ff.batches(batches()))
    assert out == [(number, number) for number in range(20) for _ in range(1000)]
    assert tuple(map(type, out[0])) == (float, np.float32)


def test_a_bolt_emits_none_one_or_many():
    def words(line):
        yield from line.split()

    out, _, metrics = through(
        ["a b", "", "c", "skip d"], words, lambda word: None if word == "skip" else word * 2
    )
    assert out == ["aa", "bb", "cc", "dd"]
    assert (metrics["bolt0"].emitted, metrics["bolt1"].emitted) == (5, 4)


def test_a_bad_tuple_goes_to_the_dead_letters_and_the_rest_go_on():
    def twice(number):
        yield number
        yield 1 // (number - 4)

    out, dead, metrics = through([1, 0, 2, "x", 3], lambda number: 12 // number, twice)
    assert out == [12, 0, 6, 0]
    assert [
        (each.value, each.component, each.offset) for each in sorted(dead, key=lambda each: each.offset)
    ] == [
        (0, "bolt0", 1),
        ("x", "bolt0", 3),
        (4, "bolt1", 4),
    ]
    assert all("ZeroDivisionError" in each.error or "TypeError" in each.error for each in dead)
    assert metrics["bolt0"].failed == 2 and metrics["in"].acked == 5


def test_a_bolt_that_raises_stop_iteration_loses_only_that_tuple():
    out, dead, _ = through([[1], [], [3]], lambda items: next(iter(items)))
    assert out == [1, 3] and [each.value for each in dead] == [[]]


def test_dead_letters_are_printed_by_default(capsys):
    topology = stream.Topology("test")
    topology.sink("out", float, topology.spout("in", ["1", "oops"]))
    run(topology)
    assert "out dropped 'oops' (in:0 at 1): ValueError" in capsys.readouterr().err


class Tagger:
    def prepare(self, context):
        self.task = context.task

    def execute(self, value):
        return self.task, value


class Trade(NamedTuple):
    symbol: str
    size: int


TRADES = [Trade(f"s{number % 17}", number) for number in range(3000)]


def tasks_of(grouping):
    topology, out = stream.Topology("test"), []
    trades = topology.spout("in", TRADES, parallelism=2)
    topology.sink("out", out.append, topology.bolt("tag", Tagger(), grouping(trades), parallelism=3))
    run(topology)
    seen = collections.defaultdict(list)
    for task, trade in out:
        seen[task].append(trade)
    return seen


def test_shuffle_shares_evenly():
    seen = tasks_of(lambda trades: trades)
    assert sorted(itertools.chain(*seen.values())) == sorted(TRADES)
    assert all(900 < len(seen[task]) < 1100 for task in range(3))


@pytest.mark.parametrize(
    "field", [0, "symbol", lambda trade: trade.symbol.upper()], ids=["0", "name", "function"]
)
def test_fields_keep_a_key_on_one_task(field):
    seen = tasks_of(lambda trades: trades.fields(field))
    assert sorted(itertools.chain(*seen.values())) == sorted(TRADES)
    assert len(seen) == 3 and sum(len({trade.symbol for trade in trades}) for trades in seen.values()) == 17


def test_all_and_global():
    assert {task: sorted(seen) for task, seen in tasks_of(stream.Stream.all).items()} == dict.fromkeys(
        range(3), sorted(TRADES)
    )
    assert {task: sorted(seen) for task, seen in tasks_of(stream.Stream.global_).items()} == {
        0: sorted(TRADES)
    }


def test_a_keys_task_is_fixed_however_it_is_held():
    numbers = np.arange(-4, 4)
    places = tasks_by_fields(Columns((numbers,)), [0], 5)[0].tolist()
    for kind in int, float, np.int8:
        assert tasks_by_fields([(kind(number),) for number in numbers], [0], 5)[0].tolist() == places
    # Stored window state depends on these.
    assert places == [0, 3, 3, 1, 0, 4, 2, 2]
    assert tasks_by_fields([["a"], [b"b"], [0.5], [("a", 1)], [None]], [0], 1000)[0].tolist() == [
        943,
        360,
        69,
        211,
        0,
    ]


def test_equal_moments_share_a_task():
    def tasks(*keys):
        return set(tasks_by_fields([(key,) for key in keys], [0], 1000)[0].tolist())

    day, noon = datetime.date(1960, 1, 2), datetime.datetime(1960, 1, 2, 12)
    assert tasks(day, np.datetime64(day), datetime.datetime(1960, 1, 2)) == tasks(day) != tasks(noon) != {-1}
    zoned = datetime.datetime.fromisoformat("1960-01-02T14:00+02:00")
    assert tasks(np.datetime64(noon, "ns"), zoned, zoned.astimezone(datetime.UTC)) == tasks(noon)


def test_another_topologys_stream_is_refused_though_its_name_is_known():
    one, other = stream.Topology("one"), stream.Topology("other")
    one.spout("in", [1])
    with pytest.raises(ff.InputError, match="not in this topology"):
        one.sink("out", print, other.spout("in", [2]))


def test_options_of_the_wrong_type_are_named():
    with pytest.raises(ff.ArgumentError, match="state="):
        stream.Topology("test", state=5)
    for option in "field", "claim_after":
        with pytest.raises(ff.ArgumentError, match=f"{option}="):
            stream.from_redis_stream("queue", **{option: ["soon"]})


def test_a_tuple_without_the_grouping_field_is_a_dead_letter():
    topology, out, dead = stream.Topology("test"), [], []
    topology.sink(
        "out", out.append, topology.spout("in", [{"k": 1}, {}, {"k": 2}]).fields("k"), parallelism=2
    )
    topology.dead_letters(dead.append)
    run(topology)
    assert len(out) == 2 and [(each.value, each.component) for each in dead] == [({}, "out")]


def test_a_slow_sink_holds_the_source_back():
    pulled, gate = itertools.count(), threading.Event()
    topology = stream.Topology("test")
    topology.sink(
        "out", lambda value: gate.wait(), topology.spout("in", (next(pulled) for _ in range(10**9)))
    )
    with topology.start():
        time.sleep(0.3)
        assert next(pulled) < 500
        gate.set()


def test_stopping_finishes_every_tuple_that_was_pulled():
    pulled, out = [], []

    def numbers():
        for number in itertools.count():
            pulled.append(number)
            yield number

    topology = stream.Topology("test")
    topology.sink("out", out.append, topology.bolt("slow", lambda n: n, topology.spout("in", numbers())))
    with topology.start():
        while len(out) < 50_000:
            time.sleep(0.01)
    assert out == pulled


def test_a_tuple_from_a_quiet_source_is_not_kept_waiting():
    arrived, over = threading.Event(), threading.Event()

    def quiet():
        yield 1
        over.wait()

    topology = stream.Topology("test")
    topology.sink("out", lambda value: arrived.set(), topology.spout("in", quiet()))
    with topology.start():
        assert arrived.wait(PATIENCE)
    over.set()


def test_a_source_that_raises_ends_the_run_after_its_earlier_tuples():
    def broken():
        yield from range(5000)
        raise OSError("cable cut")

    topology, out = stream.Topology("test"), []
    topology.sink("out", out.append, topology.spout("in", broken()))
    with pytest.raises(OSError, match="cable cut") as caught:
        run(topology)
    assert out == list(range(5000)) and "'in'" in caught.value.__notes__[0]


def test_nothing_is_read_if_a_bolt_cannot_be_prepared():
    class Unprepared(Tagger):
        def prepare(self, context):
            raise KeyError("no model")

    numbers, topology = iter(range(10)), stream.Topology("test")
    topology.sink("out", Unprepared, topology.spout("in", numbers))
    with pytest.raises(KeyError, match="no model"):
        run(topology)
    assert next(numbers) == 0


def test_a_restart_goes_on_where_a_replayable_source_left_off(tmp_path):
    def build(out):
        topology = stream.Topology("test", state=tmp_path)
        numbers = topology.spout("in", stream.replayable(iter(range(3000))))
        topology.sink("out", lambda number: (out.append(number), gate.wait()), numbers)
        return topology

    first, second, gate = [], [], threading.Event()
    with build(first).start():
        while not first:
            time.sleep(0.001)
        with pytest.raises(ff.CheckpointError, match="running already"):
            run(build([]))
        threading.Timer(0.1, gate.set).start()
    run(build(second))
    assert first and second and first + second == list(range(3000))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda t, s: t.spout("in", []), "named 'in' already"),
        (lambda t, s: t.spout("a b", []), "letters, digits"),
        (lambda t, s: t.spout("file", "log.txt"), "stream.follow"),
        (lambda t, s: t.spout("x", 3), "iterable of tuples"),
        (lambda t, s: t.spout("x", iter([]), parallelism=2), "cannot be split"),
        (lambda t, s: t.bolt("x", abs), "needs an input"),
        (lambda t, s: t.bolt("x", abs, "in"), "what spout"),
        (lambda t, s: t.bolt("x", 3, s), "function of one tuple"),
        (lambda t, s: t.bolt("x", abs, s, s), "same stream twice"),
        (lambda t, s: t.bolt("x", abs, s, parallelism=0), "parallelism="),
        (lambda t, s: t.bolt("x", abs, s, s.params()), "only a kernel"),
        (lambda t, s: s.late, "only a window"),
        (lambda t, s: s.fields(), "one or more"),
        (lambda t, s: stream.Topology("empty").run(), "no spout"),
    ],
)
def test_a_mistake_is_named(build, message):
    topology = stream.Topology("test")
    with pytest.raises(ff.Error, match=message):
        build(topology, topology.spout("in", []))


def test_a_function_that_a_call_would_not_run_is_refused():
    async def later(value): ...

    def lazily(value):
        yield value

    topology = stream.Topology("test")
    tuples = topology.spout("in", [1])
    for add, function in (topology.bolt, later), (topology.sink, later), (topology.sink, lazily):
        with pytest.raises(ff.ArgumentError, match=r"cannot (be async|yield)"):
            add("step", function, tuples)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="FE_UPWARD differs between processors")
def test_tasks_do_not_inherit_a_rounding_mode():
    libm = ctypes.CDLL(None)
    libm.fesetround(0x800)
    try:
        out, _, _ = through([1e-30], lambda small: 1.0 + small)
    finally:
        libm.fesetround(0)
    assert out == [1.0]


@pytest.mark.parametrize("number", [errno.EPIPE, errno.ENOSPC])
def test_a_sink_that_cannot_write_ends_the_run_and_acks_nothing(number):
    def write(value):
        raise OSError(number, os.strerror(number))

    topology = stream.Topology("test")
    topology.sink("out", write, topology.spout("in", range(10)))
    running = topology.start()
    with pytest.raises(OSError, match=os.strerror(number)):
        running.wait(PATIENCE)
    assert running.metrics()["in"].acked == 0


def test_tables_and_nulls_are_not_read_as_arrays():
    pa = pytest.importorskip("pyarrow")
    table = pa.table({"id": [2**60 + 1], "price": [0.5]})
    for source in table, ff.batches([table]):
        with pytest.raises(ff.ArgumentError, match="cannot read a Table"):
            through(source)
    with pytest.raises(ff.InputError, match="holds nulls"):
        through(ff.batches([pa.array([1, None])]))
    assert through(ff.batches([tuple(table.columns)]))[0] == [(2**60 + 1, 0.5)]
