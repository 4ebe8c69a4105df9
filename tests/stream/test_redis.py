"""Redis lists and streams, against a real server."""

import json
import threading

import pytest
from live import PATIENCE, pour, tap, until
from servers import free_port

import fanfold as ff
from fanfold import stream
from fanfold.stream.protocol import Context

pytestmark = pytest.mark.suite("stream")

KINDS = {
    "list": (stream.from_redis_list, stream.to_redis_list),
    "stream": (stream.from_redis_stream, stream.to_redis_stream),
}


def abandon(spout, reads, task=0, tasks=1):
    """As a task that crashes: it reads, and acks nothing."""
    reader = spout.open(Context("test", "in", task, tasks))
    chunks = []
    while len(chunks) < reads:
        chunks += filter(None, [reader.read(3, 0)])
    reader.close(False)
    return chunks


@pytest.mark.parametrize("parallelism", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_what_a_sink_wrote_a_spout_reads_once(kind, parallelism, redis):
    read, write = KINDS[kind]
    tuples = [{"n": number} for number in range(5000)]
    pour(tuples, write("queue", url=redis.url))
    for expected in tuples, []:
        topology, out, _ = tap(read("queue", url=redis.url), parallelism=parallelism)
        pour([{"n": 5000}], write("queue", url=redis.url))
        with topology.start():
            until(lambda out=out, expected=expected: len(out) > len(expected))
        assert sorted(out, key=lambda each: each["n"]) == [*expected, {"n": 5000}]


def test_paired_queues_stay_in_step_after_a_crash(redis):
    redis.client.rpush("a", *range(20))
    redis.client.rpush("b", *range(100, 110))
    spout = stream.from_redis_list("a", "b", url=redis.url)
    abandon(spout, 2)
    abandon(spout, 1, task=1, tasks=2)
    topology, out, _ = tap(spout)
    with topology.start():
        until(lambda: len(out) == 10)
        redis.client.rpush("b", 110)
        until(lambda: len(out) == 11)
    assert sorted(out) == [(number, 100 + number) for number in range(11)]
    assert redis.client.llen("a") == 9
    assert redis.client.keys("fanfold:test:in:*:*") == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_replay_has_the_same_offsets(kind, redis):
    read, write = KINDS[kind]
    pour(range(9), write("queue", url=redis.url))
    first, again = (abandon(read("queue", url=redis.url), 2) for _ in range(2))
    assert [(each.lane, list(each.offsets), each.values) for each in first] == [
        (each.lane, list(each.offsets), each.values) for each in again
    ]


def test_options_in_the_url_do_not_change_the_replies(redis):
    redis.client.xadd("queue", {"data": 1})
    url = f"{redis.url}?protocol=3&decode_responses=True"
    assert abandon(stream.from_redis_stream("queue", url=url, claim_after=float("inf")), 1)[0].values == [1]
    with pytest.raises(ff.InputError, match=r"does not take.*typo"):
        abandon(stream.from_redis_list("queue", url=f"{redis.url}?typo=1"), 1)


def test_a_dead_consumers_entries_are_claimed_and_trimmed_ones_are_reported(redis):
    ids = [redis.client.xadd("queue", {"data": number}) for number in range(6)]
    spout = stream.from_redis_stream("queue", url=redis.url, claim_after=0.05)
    abandon(spout, 2, task=7, tasks=8)
    redis.client.xdel("queue", ids[1])
    topology, out, dead = tap(spout)
    with topology.start():
        until(lambda: len(out) == 5 and dead)
    assert sorted(out) == [0, 2, 3, 4, 5] and "trimmed" in dead[0].error
    assert redis.client.xpending("queue", "test:in")["pending"] == 0


def test_an_entry_that_keeps_killing_its_reader_is_a_dead_letter(redis):
    redis.client.xadd("queue", {"data": 1})
    spout = stream.from_redis_stream("queue", url=redis.url, most_deliveries=2)
    abandon(spout, 1)
    abandon(spout, 1)
    topology, out, dead = tap(spout)
    with topology.start():
        until(lambda: dead)
    assert out == [] and dead[0].value == {"data": b"1"} and "read 2 times" in dead[0].error


def test_items_that_cannot_be_parsed_are_dead_letters(redis):
    redis.client.rpush("list", "1", "{oops", "3")
    redis.client.xadd("stream", {"name": "Ada"})
    for spout, values, letters in [
        (stream.from_redis_list("list", url=redis.url), [1, 3], [b"{oops"]),
        (stream.from_redis_stream("stream", url=redis.url), [], [{"name": b"Ada"}]),
        (stream.from_redis_stream("stream", url=redis.url, field=None, group="other"), [{"name": "Ada"}], []),
    ]:
        topology, out, dead = tap(spout)
        with topology.start():
            until(lambda out=out, dead=dead, expected=values + letters: len(out + dead) == len(expected))
        assert (out, [each.value for each in dead]) == (values, letters)


@pytest.mark.parametrize("kind", KINDS)
def test_a_restart_of_redis_loses_nothing_and_a_window_counts_nothing_twice(kind, redis, tmp_path):
    read, write = KINDS[kind]
    pour(range(6000), write("queue", url=redis.url))
    midway = [threading.Event(), threading.Event()]

    def interrupt(number):
        if number in (1000, 4000) and not midway[number // 4000].is_set():
            redis.kill()
            threading.Timer(0.3, redis.start).start()
            midway[number // 4000].set()
        return number

    topology = stream.Topology("test", state=tmp_path)
    numbers = topology.bolt("interrupt", interrupt, topology.spout("in", read("queue", url=redis.url)))
    sums = topology.bolt("sums", stream.window(ff.sum, 100), numbers)
    topology.sink("out", stream.to_redis_list("sums", url=redis.url), sums)
    topology.sink("seen", (seen := []).append, sums)
    with topology.start():
        until(lambda: len(seen) >= 60)
    written = {each["start"]: each["value"] for each in map(json.loads, redis.client.lrange("sums", 0, -1))}
    assert written == {start: sum(range(start, start + 100)) for start in range(0, 6000, 100)}


def test_mistakes_are_named_without_the_password(redis):
    redis.client.set("text", 1)
    for spout, message in [
        (stream.from_redis_list("text", url=redis.url), "holds a string, not a list"),
        (
            stream.from_redis_list("a", url=f"redis://:hunter2@127.0.0.1:{free_port()}"),
            "cannot use Redis at 127",
        ),
        (stream.from_redis_stream("a", url="localhost"), "url= must look like"),
    ]:
        with pytest.raises(ff.Error, match=message) as caught:
            tap(spout)[0].start().wait(PATIENCE)
        assert "hunter2" not in str(caught.value) + repr(spout)
    topology = stream.Topology("test")
    with pytest.raises(ff.InputError, match="state="):
        topology.bolt("sums", stream.window(ff.sum, 5), topology.spout("in", stream.from_redis_list("a")))
