"""Windows, against a plain model that sees the tuples one at a time and calls ff.mapreduce."""

import datetime
import math
import random
import sys
import time
from fractions import Fraction

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff
from fanfold import stream
from fanfold.stream import embedded

PATIENCE = 60


IN_ORDER = ff.reducer(lambda a, b: (a[0] * b[1] + b[0], a[1] * b[1]), (0.0, 1.0))
REDUCERS = {"sum": ff.sum, "stats": ff.stats, "argmax": ff.argmax, "collect": ff.collect, "top": ff.top(2)}


def reduced(reducer, values):
    return ff.mapreduce(lambda value: value, reducer, values)


def by_time(events, length, slide, grace):
    """Events are (time, key, value). Gives each window's values in order, and the late events."""
    windows, late, latest = {}, [], -math.inf
    for offset, (when, key, value) in enumerate(events):
        starts = [k * slide for k in range(-100, 400) if k * slide <= when < k * slide + length]
        still_open = [start for start in starts if start + length > latest - grace]
        for start in still_open:
            windows.setdefault((key, start, start + length), []).append((when, offset, value))
        late += [(when, key, value)] if starts and not still_open else []
        latest = max(latest, when)
    return {window: [value for _, _, value in sorted(rows)] for window, rows in windows.items()}, late


def by_count(events, length, slide):
    windows = {}
    for key in {key for _, key, _ in events}:
        values = [value for _, each, value in events if each == key]
        for start in range(0, len(values), slide):
            windows[key, start, min(start + length, len(values))] = values[start : start + length]
    return windows


def events_of(rng, count, keys):
    return [
        (n // 8 + rng.choice([0, 0, 0, -1, -3, -9]), rng.randrange(keys), rng.gauss()) for n in range(count)
    ]


def build(events, window, out, late, state=None, detour=1, tasks=1):
    topology = stream.Topology("test", state=state)
    tuples = topology.bolt("detour", lambda event: event, topology.spout("in", events), parallelism=detour)
    windows = topology.bolt("window", window, tuples.fields(1), parallelism=tasks)
    topology.sink("out", out.append, windows)
    topology.sink("late", late.append, windows.late)
    return topology


def assert_windows(out, expected, reducer):
    got = {window[:3]: window.value for window in out}
    assert sorted(got) == sorted(expected)
    for window, values in expected.items():
        assert_same_bits(got[window], reduced(reducer, values))


@pytest.mark.parametrize("seed", range(24))
def test_windows_by_time(seed):
    rng = random.Random(seed)
    events, reducer = events_of(rng, 600, rng.choice([1, 3, 40])), rng.choice(list(REDUCERS.values()))
    length, slide, grace = rng.choice([(5, 5, 0), (10, 10, 2), (12, 4, 1), (3, 7, 0), (10, 3, 20)])
    window = stream.window(reducer, length, slide=slide, time=0, key=1, value=2, grace=grace)
    out, late = [], []
    build(events, window, out, late, detour=rng.choice([1, 3])).start().wait(PATIENCE)
    expected, expected_late = by_time(events, length, slide, grace)
    assert len(out) == len(expected) and late == expected_late
    assert_windows(out, expected, reducer)


@pytest.mark.parametrize(("length", "slide"), [(1, 1), (10, 10), (10, 3), (3, 10), (1000, 1000)])
@pytest.mark.parametrize("tasks", [1, 3])
def test_windows_by_count(length, slide, tasks):
    events, out = events_of(random.Random(length), 300, 4), []
    window = stream.window(ff.collect, length, slide=slide, key=1, value=2)
    build(events, window, out, [], detour=3, tasks=tasks).start().wait(PATIENCE)
    assert len(out) == len(by_count(events, length, slide))
    assert_windows(out, by_count(events, length, slide), ff.collect)


def windows_of(source, window, *bolts):
    topology, out, dead = stream.Topology("test"), [], []
    tuples = topology.spout("in", source)
    for place, bolt in enumerate([window, *bolts]):
        tuples = topology.bolt(f"bolt{place}", bolt, tuples)
    topology.sink("out", out.append, tuples)
    topology.dead_letters(dead.append)
    topology.start().wait(PATIENCE)
    return out, dead


def test_a_reducer_that_depends_on_order_sees_event_time_and_then_offset():
    rng = random.Random(5)
    events = [(rng.randrange(20), (rng.random(), rng.random() + 0.5)) for _ in range(500)]
    out, _ = windows_of(events, stream.window(IN_ORDER, 20, time=0, value=1, grace=20))
    ordered = [value for _, value in sorted(events, key=lambda event: event[0])]
    assert_same_bits([each.value for each in out], [reduced(IN_ORDER, ordered)])


@pytest.mark.parametrize("reducer", [ff.sum, ff.count, ff.mean, ff.stats, ff.min, ff.max], ids=repr)
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint64])
def test_many_keys_in_arrays_give_each_keys_own_value(reducer, dtype):
    rng = np.random.default_rng(0)
    keys, values = rng.integers(0, 30, 500), (rng.random(500) * 100).astype(dtype)
    window = stream.window(reducer, 1, time=0, key=1, value=2)
    out, _ = windows_of(ff.batches([(np.zeros(500), keys, values)]), window)
    assert_windows(out, {(key, 0, 1): values[keys == key] for key in range(30)}, reducer)


def test_windows_of_a_tenth_meet_exactly():
    times = [float(Fraction(n, 10)) for n in range(100)]
    out, _ = windows_of(times, stream.window(ff.count, 0.1, time=lambda when: when))
    assert [(each.start, each.value) for each in out] == [(when, 1) for when in times]


def test_times_may_be_dates():
    times = ["2026-01-01T00:00:10Z", datetime.datetime(2026, 1, 1, 0, 0, 50), "2026-01-01T01:01:05+01:00"]
    times.append(np.datetime64("2026-01-01T00:01:59.5"))
    window = stream.window(ff.sum, datetime.timedelta(minutes=1), time="at", value="n")
    out, _ = windows_of([{"at": when, "n": 1} for when in times], window)
    midnight = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
    minute = datetime.timedelta(minutes=1)
    assert out == [
        (None, midnight, midnight + minute, 2),
        (None, midnight + minute, midnight + 2 * minute, 2),
    ]


def test_bad_and_late_tuples_are_dead_letters_and_the_window_goes_on():
    events = [(0, 1.5), (math.nan, 2.0), (1, "three"), (2,), (3, 4.0), (25, 1.0), (4, 8.0), (26, None)]
    out, dead = windows_of(events, stream.window(ff.sum, 10, time=0, value=1))
    assert [(each.start, each.value) for each in out] == [(0, 5.5), (20, 1.0)]
    assert sorted(each.offset for each in dead) == [1, 2, 3, 6, 7]
    assert "after its window had closed" in next(each.error for each in dead if each.offset == 6)


def test_windows_of_windows():
    seconds = stream.window(ff.sum, 10, time=lambda n: n)
    minutes = stream.window(ff.max, 60, time="start", value="value")
    out, _ = windows_of(range(600), seconds, minutes)
    assert [each.value for each in out] == [sum(range(start + 50, start + 60)) for start in range(0, 600, 60)]


def test_a_window_closes_while_the_stream_is_live_and_waits_for_every_source():
    gates = {"early": [0, 15], "slow": [1]}

    def source(name):
        while gates[name] is not None:
            yield from [gates[name].pop(0)] if gates[name] else []
            time.sleep(0.002)

    topology, out = stream.Topology("test"), []
    spouts = [topology.spout(name, source(name)) for name in gates]
    topology.sink("out", out.append, topology.bolt("window", stream.window(ff.sum, 10, time=int), *spouts))
    with topology.start():
        time.sleep(0.2)
        assert out == []
        gates["slow"] += [2, 11]
        deadline = time.monotonic() + PATIENCE
        while not out and time.monotonic() < deadline:
            time.sleep(0.005)
        assert out == [(None, 0, 10, 3)]
    gates.update(early=None, slow=None)
    assert out[1:] == [(None, 10, 20, 26)]


@pytest.fixture
def unreliable(monkeypatch):
    """As on Storm: some trees time out though they were delivered, and some messages are lost."""
    rng, send = random.Random(0), embedded._Transport.send

    def lossy(transport, deliveries, tree):
        if rng.random() < 0.15:
            tree.unacked += 10**9
            tree.spout.fail(tree.id)
            deliveries = [each for each in deliveries if rng.random() < 0.5]
        send(transport, deliveries, tree)

    monkeypatch.setattr(embedded._Transport, "send", lossy)


@pytest.mark.parametrize("by", ["time", "count"])
def test_a_replayed_tuple_is_not_counted_twice(by, unreliable):
    events, out = events_of(random.Random(1), 2000, 3), []

    def twice(event):
        yield from (event, event)

    options = {"time": 0, "grace": 20} if by == "time" else {}
    topology = stream.Topology("test")
    tuples = topology.bolt("twice", twice, topology.spout("in", events), parallelism=3)
    windows = topology.bolt("window", stream.window(ff.collect, 50, key=1, value=2, **options), tuples)
    topology.sink("out", out.append, windows)
    assert topology.start().wait(PATIENCE)["in"].replayed > 0
    doubled = [event for event in events for _ in range(2)]
    expected = by_time(doubled, 50, 50, 20)[0] if by == "time" else by_count(doubled, 50, 50)
    assert_windows(out, expected, ff.collect)
    assert len({(*each[:3], each.value.tobytes()) for each in out}) == len(expected)


@pytest.mark.parametrize("by", ["time", "count"])
def test_windows_survive_restarts(by, tmp_path):
    events, out, late = events_of(random.Random(2), 2400, 5), [], []
    window = stream.window(ff.stats, 24, slide=8, key=1, value=2, **({"time": 0} if by == "time" else {}))
    for stop in range(100, len(events), 460):
        reached = []

        def until_stop(stop=stop, reached=reached):
            yield from events[:stop]
            reached.append(stop)
            while stop in reached:
                time.sleep(0.001)

        with build(stream.replayable(until_stop()), window, out, late, tmp_path).start():
            while not reached:
                time.sleep(0.001)
        reached.clear()
    build(events, window, out, late, tmp_path).start().wait(PATIENCE)
    expected, expected_late = by_time(events, 24, 8, 0) if by == "time" else (by_count(events, 24, 8), [])
    assert len(out) == len(expected) and late == expected_late
    assert_windows(out, expected, ff.stats)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"length": 0}, "more than 0"),
        ({"length": -1, "time": 0}, "cannot be -1"),
        ({"length": "1m"}, "number or a timedelta"),
        ({"length": np.timedelta64(5, "s"), "time": 0}, "number or a timedelta"),
        ({"length": 1.5}, "count tuples"),
        ({"length": 5, "grace": 1}, "no grace"),
        ({"length": 10**6, "slide": 1}, "100,000 times"),
        ({"length": 5, "key": 1.5}, "key= is a position"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(ff.Error, match=message):
        stream.window(ff.sum, **options)


def test_a_window_is_not_split_among_tasks_by_chance():
    topology = stream.Topology("test")
    with pytest.raises(ff.InputError, match="part of a window"):
        topology.bolt("window", stream.window(ff.sum, 5, key=0), topology.spout("in", []), parallelism=2)


def sums_and_dead(events, length, **options):
    topology, out, dead = stream.Topology("test"), [], []
    window = stream.window(ff.sum, length, time=0, value=1, **options)
    topology.sink("out", out.append, topology.bolt("window", window, topology.spout("in", events)))
    topology.dead_letters(dead.append)
    topology.start().wait(PATIENCE)
    return [each.value for each in out], [letter.value for letter in dead]


@pytest.mark.parametrize("length", [datetime.timedelta(seconds=10), 0.1])
@pytest.mark.parametrize("columns", [False, True])
def test_a_time_that_no_window_can_hold_is_a_dead_letter(length, columns):
    events = [(1, 1), (1_700_000_000 * 10**9, 2), (1, 4)]
    source = ff.batches([tuple(np.array(events).T)]) if columns else events
    assert sums_and_dead(source, length) == ([5], [events[1]])


def test_windows_reach_the_first_and_last_dates():
    events = [("0001-01-01", 1), ("9999-12-31T23:59:59", 2)]
    assert sums_and_dead(events, datetime.timedelta(days=7)) == ([1, 2], [])


@pytest.mark.parametrize("grace", [sys.maxsize, 1e30])
def test_a_vast_grace_keeps_every_window_open(grace):
    assert sums_and_dead([(-5, 1), (22, 2), (2, 4)], 10, grace=grace) == ([1, 4, 2], [])


def test_nan_inside_a_key_is_a_dead_letter():
    sums, dead = sums_and_dead([(1, 1, (0, math.nan)), (1, 2, (0, 0.5))], 10, key=2)
    assert sums == [2] and len(dead) == 1


def test_only_a_reducer_that_takes_no_value_ends_the_run():
    assert sums_and_dead([(1, "x"), (12, 2)], 10) == ([2], ["x"])
    assert sums_and_dead([(1, "x", "a"), (1, 2, "b")], 10, key=2) == ([2], ["x"])
    with pytest.raises(ff.CompileError, match="takes numbers"):
        sums_and_dead([(1, "x"), (12, "y")], 10)


def test_any_tuples_can_be_counted():
    events = [{"at": 1, "user": "ada"}, {"at": 2, "tags": [None]}, {"at": 30}]
    topology, out = stream.Topology("test"), []
    window = stream.window(ff.count, 10, time="at")
    topology.sink("out", out.append, topology.bolt("window", window, topology.spout("in", events)))
    topology.start().wait(PATIENCE)
    assert out == [(None, 0, 10, 2), (None, 30, 40, 1)]
