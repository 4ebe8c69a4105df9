"""A Kafka topic as a spout. Tasks divide its partitions among them, and commit what has been acked."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fanfold.errors import ServerError
from fanfold.stream.encoding import Parse, checked_function, parsed_chunk
from fanfold.stream.kafka import clients
from fanfold.stream.protocol import CHUNK_BYTES, Chunk, Context, Reader, Spout
from fanfold.stream.spouts.floor import Floor

_MOST_MESSAGES = 4096
_COMMIT_SECONDS = 0.2
_DISCOVERY_SECONDS = 60.0
_PREFETCH_KILOBYTES = 16 << 10


def from_kafka(
    topic: str,
    *,
    servers: str = clients.DEFAULT_SERVERS,
    parse: Parse = json.loads,
    config: Mapping[str, Any] | None = None,
) -> Spout:
    """What `parse` makes of each message's value, from the topic's start the first time.

    `config` has librdkafka's settings. The "group.id" is named for the topology and the spout by default.
    """
    settings = {"bootstrap.servers": servers, **(config or {})}
    return _Topic(clients.checked_topic(topic), checked_function(parse, "parse"), settings)


@dataclass(frozen=True)
class _Topic(Spout):
    topic: str
    parse: Parse
    config: dict[str, Any] = field(repr=False)

    forgets = True
    most_tasks = None

    def open(self, context: Context) -> Reader:
        return _TopicReader(self, context)


@dataclass
class _Partition:
    lane: str
    floor: Floor
    next: int  # where the next chunk's stretch begins: offsets can have gaps
    committed: int


class _TopicReader(Reader):
    def __init__(self, spout: _Topic, context: Context) -> None:
        self._spout, self._context, self._kafka = spout, context, clients.library()
        config = {
            "group.id": f"{context.topology}.{context.component}",
            "auto.offset.reset": "earliest",
            "queued.max.messages.kbytes": _PREFETCH_KILOBYTES,
            "fetch.queue.backoff.ms": 10,
            **spout.config,
            "enable.auto.commit": False,
        }
        self._consumer, numbers = clients.connect("Consumer", config, spout.topic)
        self._partitions: dict[int, _Partition] = {}
        self._fetched: dict[int, list[Any]] = {}
        self._message_bytes = CHUNK_BYTES
        self._committed_at = self._discovered_at = time.monotonic()
        self._assign(numbers)

    def read(self, most: int, timeout: float) -> Chunk | None:
        self._keep_house()
        if not self._fetched:
            self._fetch(min(most, _MOST_MESSAGES, CHUNK_BYTES // self._message_bytes or 1), timeout)
        if not self._fetched:
            return None
        messages = self._fetched.pop(number := next(iter(self._fetched)))
        items, offsets = [each.value() for each in messages], np.array([each.offset() for each in messages])
        self._message_bytes = len(messages[0]) + 1
        partition = self._partitions[number]
        start, partition.next = partition.next, max(partition.next, int(offsets[-1]) + 1)
        return parsed_chunk(
            items, self._spout.parse, partition.lane, offsets, (partition, start, partition.next)
        )

    def ack(self, chunks: Sequence[Chunk]) -> None:
        for partition, start, stop in [chunk.handle for chunk in chunks]:
            if start < stop:
                partition.floor.ack(start, stop)

    def floors(self) -> Mapping[str, int]:
        return {partition.lane: partition.floor.value for partition in self._partitions.values()}

    def close(self, completed: bool) -> None:
        self._commit(is_last=True)
        self._consumer.close()

    def _assign(self, numbers: list[int]) -> None:
        context, topic = self._context, self._spout.topic
        new = [
            each for each in numbers if each % context.tasks == context.task and each not in self._partitions
        ]
        for number in new:
            self._partitions[number] = _Partition(f"{context.component}:{topic}[{number}]", Floor(0), 0, 0)
        if new:
            self._consumer.incremental_assign([self._kafka.TopicPartition(topic, number) for number in new])

    def _fetch(self, most: int, timeout: float) -> None:
        # `consume` would wait out its timeout for a full batch.
        if (first := self._consumer.poll(timeout)) is None:
            return
        for message in [first, *(self._consumer.consume(most - 1, 0) if most > 1 else ())]:
            if (error := message.error()) is None:
                self._fetched.setdefault(message.partition(), []).append(message)
            elif error.fatal() or error.code() > 0:  # the client rides out the others, which are its own
                raise ServerError(f"cannot read the Kafka topic {self._spout.topic}: {error.str()}")

    def _keep_house(self) -> None:
        now = time.monotonic()
        if now - self._committed_at >= _COMMIT_SECONDS:
            self._committed_at = now
            self._commit(is_last=False)
        if now - self._discovered_at >= _DISCOVERY_SECONDS:
            self._discovered_at = now
            with contextlib.suppress(self._kafka.KafkaException):
                self._assign(clients.partitions_of(self._consumer, self._spout.topic, 1.0))

    def _commit(self, is_last: bool) -> None:
        """A commit that is lost costs only a replay."""
        offsets = []
        for number, partition in self._partitions.items():
            if partition.floor.value > (0 if is_last else partition.committed):
                partition.committed = partition.floor.value
                offsets.append(self._kafka.TopicPartition(self._spout.topic, number, partition.committed))
        if offsets:
            with contextlib.suppress(self._kafka.KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=not is_last)
