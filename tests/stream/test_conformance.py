"""What holds on both runners. A JVM is slow to start, so one run of one topology serves most of the tests."""

import csv
import json
import math
import os
import random
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from commands import TOPOLOGIES, Ledger, Run, eventually, tasks_among, written
from servers import Redis

pytestmark = pytest.mark.suite("storm")

RUNNERS = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("embedded", "storm")]
TIMEOUT = 5  # Storm fails a tuple after between one and two of these
RNG = random.Random(0)
EVENTS = [
    {"at": at, "key": "abcd"[at % 4], "value": RNG.random() * 10 ** RNG.randrange(9)} for at in range(95)
]
LATE = {"at": 3, "key": "a", "value": 1.0}


@pytest.fixture(scope="module", params=RUNNERS)
def ran(request, tmp_path_factory):
    runner, folder = request.param, tmp_path_factory.mktemp("everything")
    redis = Redis(tmp_path_factory.mktemp("redis"))
    request.addfinalizer(redis.kill)
    with redis.client.pipeline() as pipeline:
        pipeline.rpush("left", *range(100)).rpush("right", *range(0, -101, -1))
        pipeline.rpush("list", *range(50), "{", *range(50, 100))
        for number in range(100, 200):
            pipeline.xadd("stream", {"data": number})
        pipeline.execute()
    append(folder / "events", [*EVENTS, LATE])
    append(folder / "probes", range(10))
    arguments = redis.url, str(2 * TIMEOUT + 1 if runner == "storm" else 0.1)
    config = [f"topology.message.timeout.secs={TIMEOUT}"]
    with Run(folder, TOPOLOGIES / "everything.py", *arguments, runner=runner, config=config) as run:

        def until_acked(**counts):
            run.until(lambda: counts.items() <= run.totals("acked").items())

        until_acked(probes=10)
        append(folder / "updates", [{"scale": 3}])
        until_acked(updates=1)
        append(folder / "probes", range(10, 20))
        until_acked(probes=20, numbers=200, events=len(EVENTS) + 1, pairs=100, list=100, stream=100, once=1)
        listening = addresses_listened_on(run.pids)
        os.killpg(run.process.pid, signal.SIGINT)  # as a terminal does
        assert run.wait() == 0, run.said
        left = run.pids
    return SimpleNamespace(
        runner=runner, folder=folder, redis=redis.client, run=run, listening=listening, left=left
    )


def append(path, values):
    with path.open("a") as file:
        file.writelines(f"{json.dumps(value)}\n" for value in values)


def addresses_listened_on(pids):
    """In hexadecimal, as Linux lists them."""
    links = {os.path.realpath(path) for pid in pids for path in Path(f"/proc/{pid}/fd").iterdir()}
    sockets = {link.rpartition("/")[2] for link in links}
    tables = [path for name in ("tcp", "tcp6", "udp", "udp6") if (path := Path("/proc/net", name)).exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return [row[1].partition(":")[0] for row in rows if row[3] != "01" and f"socket:[{row[9]}]" in sockets]


def results(ran, tag):
    return sorted(tuple(rest) for first, *rest in written(ran.folder / "results.jsonl") if first == tag)


def shares(ran, grouping):
    """The numbers that each of the two tasks got."""
    rows = results(ran, grouping)
    return [[number for task, tasks, number in rows if (task, tasks) == (each, 2)] for each in range(2)]


def letters(ran, component):
    dead = [each for each in written(ran.folder / "dead.jsonl") if each["component"] == component]
    return sorted(dead, key=lambda letter: letter["offset"])


def test_a_shuffle_shares_evenly(ran):
    first, second = shares(ran, "shuffle")
    assert sorted(first + second) == list(range(200)) and abs(len(first) - len(second)) <= 20


def test_fields_keep_a_key_together_in_the_same_task_on_every_runner(ran):
    """Stored state depends on which task that is."""
    first, second = shares(ran, "fields")
    assert sorted(first + second) == list(range(200))
    assert [{number % 10 for number in share} for share in (first, second)] == [
        {0, 1, 2, 3, 7, 8, 9},
        {4, 5, 6},
    ]


def test_all_and_global_groupings(ran):
    assert shares(ran, "all") == [list(range(200))] * 2
    assert shares(ran, "global") == [list(range(200)), []]


def test_every_task_is_cleaned_up(ran):
    assert len(list(ran.folder.glob("cleaned-*"))) == 8


def test_a_kernel_emits_none_or_many_and_goes_on_past_a_bad_tuple(ran):
    pairs = [(n, divisor) for n in range(200) for divisor in (2, 3, 4) if n % divisor == 0 and n != 12]
    assert results(ran, "divisors") == [(n, 100 // (n - 12) + divisor) for n, divisor in pairs]
    [letter] = letters(ran, "divisors")
    assert (letter["value"], letter["offset"]) == (12, 12) and "ZeroDivisionError" in letter["error"]


def test_new_params_reach_every_task(ran):
    assert results(ran, "scaled") == [(number, number * (1 if number < 10 else 3)) for number in range(20)]


def test_windows_are_exact_and_the_open_ones_are_emitted_by_a_drain(ran):
    out = written(ran.folder / "windows.jsonl")
    expected = []
    for key in "abcd":
        for start in range(-10, 100, 10):
            values = [each["value"] for each in EVENTS if each["key"] == key and 0 <= each["at"] - start < 20]
            expected.append((key, start, start + 20, math.fsum(values)))
    assert sorted(tuple(each.values()) for each in out if "start" in each) == expected
    assert [each for each in out if "at" in each] == [LATE]


def test_redis_lists_and_streams(ran):
    assert sorted(map(int, ran.redis.lrange("merged", 0, -1))) == list(range(200))
    assert [letter["value"] for letter in letters(ran, "list")] == ["{"]
    assert ran.redis.xpending("stream", "everything:stream")["pending"] == 0
    assert not [key for key in ran.redis.keys("fanfold:*") if ran.redis.type(key) == b"list"]


def test_paired_lists_stay_in_step(ran):
    pairs = [json.loads(fields[b"data"]) for _, fields in ran.redis.xrange("paired")]
    assert pairs == [[number, -number] for number in range(100)]
    assert ran.redis.lrange("right", 0, -1) == [b"-100"]


def test_a_bolt_may_print_raise_and_emit_what_cannot_be_pickled(ran):
    assert "a stray print" in ran.run.said and "a stray write" in ran.run.said
    with (ran.folder / "rows.csv").open(encoding="utf-8") as file:
        rows = {int(row["number"]): row["text"] for row in csv.DictReader(file)}
    rows.pop(2, None)  # the lock, if it got that far
    assert rows == {number: f"é{number}" for number in (0, *range(3, 200))}
    raised, *unpicklable = letters(ran, "unruly")
    assert (raised["value"], raised["error"]) == (1, "ValueError: one is unlucky")
    assert [(each["offset"], "cannot pickle" in each["error"]) for each in unpicklable] == (
        [(2, True)] if ran.runner == "storm" else []
    )


def test_a_bolt_or_kernel_that_is_slower_than_the_timeout_causes_no_replay(ran):
    assert results(ran, "dawdled") == results(ran, "held") == [(7,)]
    assert ran.run.summary()["once"] == {"emitted": 1, "acked": 1, "failed": 0, "replayed": 0}


def test_ctrl_c_finishes_all_that_was_read(ran):
    figures = ran.run.summary()["ticks"]
    assert figures["emitted"] == figures["acked"] > 0
    assert results(ran, "tick") == [(tick,) for tick in range(figures["emitted"])]


def test_it_listens_only_on_loopback_and_leaves_nothing_behind(ran):
    assert len(ran.listening) == (2 if ran.runner == "storm" else 1)  # the page, and ZooKeeper
    assert set(ran.listening) <= {"0100007F", "0000000000000000FFFF00000100007F"}
    assert not ran.left and not list(ran.run.scratch.iterdir())


def is_all_acked(redis):
    taken = [key for key in redis.client.keys("fanfold:*") if redis.client.type(key) == b"list"]
    return not taken and not redis.client.xpending("odds", "ledger:odds")["pending"]


def ledger_run(folder, redis, runner, *config):
    return Run(folder, TOPOLOGIES / "ledger.py", redis.url, runner=runner, config=config)


@pytest.mark.parametrize("runner", ["embedded", "storm"])
def test_faults_in_mid_stream_lose_nothing_and_count_nothing_twice(runner, redis, tmp_path):
    ledger = Ledger(tmp_path, redis)
    # With no ticks, a stalled bolt does not renew its tuples' timeouts.
    config = "topology.message.timeout.secs=2", "topology.tick.tuple.freq.secs=3600"
    with ledger_run(tmp_path, redis, runner, *config) as run:
        with ledger.in_flight(run.until):
            redis.kill()
            run.until(lambda: "waiting for Redis" in run.said)
            redis.start()
        run.until(ledger.is_written)
        if runner == "storm":
            with ledger.in_flight(run.until):
                before = run.totals("replayed")["evens"]
                run.until(lambda: run.totals("replayed")["evens"] > before)
            for victims in ["gate:0", "gate:1"], ["sums:0", "each:0"], ["evens:0", "odds:0", "out:0"]:
                run.until(ledger.is_written)
                with ledger.in_flight(run.until):
                    for pid in map(tasks_among(run.pids).__getitem__, victims):
                        os.kill(pid, signal.SIGKILL)
            run.until(lambda: ledger.is_written() and is_all_acked(redis))
        with ledger.in_flight(run.until):
            run.process.terminate()
            run.until(lambda: "finishing the tuples in flight" in run.said)
        assert run.wait() == 0 and not run.pids
    assert is_all_acked(redis)

    with ledger_run(tmp_path, redis, runner) as run, ledger.in_flight(run.until):
        run.process.kill()
        eventually(lambda: not run.pids)
        assert not list(run.scratch.iterdir())

    with ledger_run(tmp_path, redis, "embedded") as run:  # the state is the same on both
        ledger.finish(run.until)
