"""Kafka, against librdkafka's mock cluster, which listens on loopback."""

import pytest
from live import PATIENCE, pour, tap, until
from servers import free_port

import fanfold as ff
from fanfold import stream
from fanfold.stream.kafka import clients
from fanfold.stream.protocol import Context

pytestmark = pytest.mark.suite("stream")


@pytest.fixture
def servers():
    from confluent_kafka import Producer

    owner = Producer({"test.mock.num.brokers": 2, "log_level": 0})
    yield ",".join(f"{each.host}:{each.port}" for each in owner.list_topics(timeout=10).brokers.values())
    owner.close()


@pytest.mark.parametrize("parallelism", [1, 3])
def test_what_the_sink_wrote_the_spout_reads_once_and_each_key_in_order(parallelism, servers):
    for first in 0, 3000:
        tuples = [[number % 7, number] for number in range(first, first + 3000)]
        assert pour(tuples, stream.to_kafka("numbers", servers=servers, key=0)) == []
        topology, out, _ = tap(stream.from_kafka("numbers", servers=servers), parallelism=parallelism)
        with topology.start():
            until(lambda out=out: len(out) >= 3000)
        assert sorted(out, key=lambda each: each[0]) == sorted(tuples)


def test_only_what_is_acked_without_a_gap_is_committed(servers):
    pour(range(10), stream.to_kafka("numbers", servers=servers, key=lambda number: "one partition"))
    spout = stream.from_kafka("numbers", servers=servers)
    reader, chunks = spout.open(Context("test", "in", 0, 1)), []
    while len(chunks) < 3:
        chunks += filter(None, [reader.read(1, 0.05)])
    reader.ack([chunks[0], chunks[2]])
    reader.close(False)
    topology, out, _ = tap(spout)
    with topology.start():
        until(lambda: len(out) >= 9)
    assert out == list(range(1, 10))


def test_windows_over_every_partition(servers, tmp_path):
    pour(range(1000), stream.to_kafka("times", servers=servers, key=lambda number: number))
    topology, out = stream.Topology("test", state=tmp_path), []
    times = topology.spout("in", stream.from_kafka("times", servers=servers), parallelism=2)
    topology.sink("out", out.append, topology.bolt("sums", stream.window(ff.sum, 100, time=int), times))
    with topology.start():
        until(lambda: len(out) == 9)
    assert [each.value for each in out] == [sum(range(start, start + 100)) for start in range(0, 900, 100)]


def test_bad_messages_are_dead_letters(servers):
    dead = pour(
        [b"{oops", b"x" * (2 << 20), 3, b"4"],
        stream.to_kafka("raw", servers=servers, format=lambda each: each),
    )
    assert [each.offset for each in dead] == [1, 2] and "too large" in dead[0].error
    topology, out, dead = tap(stream.from_kafka("raw", servers=servers))
    with topology.start():
        until(lambda: out and dead)
    assert (out, dead[0].value) == ([4], b"{oops")


def test_mistakes_are_named(monkeypatch):
    monkeypatch.setattr(clients, "ANSWER_SECONDS", 0.3)
    nobody = f"127.0.0.1:{free_port()}"
    with pytest.raises(ff.ServerError, match="cannot use the topic a of Kafka at 127"):
        tap(stream.from_kafka("a", servers=nobody, config={"log_level": 0}))[0].start().wait(PATIENCE)
    with pytest.raises(ff.InputError, match=r"no\.such"):
        pour([1], stream.to_kafka("a", servers=nobody, config={"no.such": 1}))
