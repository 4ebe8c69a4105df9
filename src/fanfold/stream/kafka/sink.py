"""A Kafka topic as a sink."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fanfold.errors import ServerError
from fanfold.stream.encoding import Parse, as_bytes, checked_function, to_json
from fanfold.stream.failures import Failure
from fanfold.stream.groupings import Field, field_of
from fanfold.stream.kafka import clients
from fanfold.stream.protocol import Bolt, Collector, Context, Processor, Received
from fanfold.stream.values import as_list

_WAIT_SECONDS = 0.1


def to_kafka(
    topic: str,
    *,
    servers: str = clients.DEFAULT_SERVERS,
    key: Field | None = None,
    format: Parse = to_json,
    config: Mapping[str, Any] | None = None,
) -> Bolt:
    """A message for each tuple: JSON, or the bytes or text that `format` makes of it.

    `key` is a position, name or function of the tuple. `config` has librdkafka's settings.
    """
    # Messages are tried for ever, in order, until every replica in step has them.
    settings = {"bootstrap.servers": servers, "enable.idempotence": True, "message.timeout.ms": 0}
    format = as_bytes(checked_function(format, "format"))
    return _KafkaSink(clients.checked_topic(topic), key, format, {**settings, **(config or {})})


@dataclass(frozen=True)
class _KafkaSink(Bolt):
    topic: str
    key: Field | None
    format: Parse
    config: dict[str, Any] = field(repr=False)

    def open(self, context: Context, collector: Collector) -> Processor:
        return _Producing(self, collector)


class _Producing(Processor):
    def __init__(self, sink: _KafkaSink, collector: Collector) -> None:
        self._sink, self._collector, self._kafka = sink, collector, clients.library()
        self._producer, _ = clients.connect("Producer", sink.config, sink.topic)
        self._unacked: list[tuple[Received, list[Failure]]] = []

    def execute(self, received: Received) -> None:
        failures: list[Failure] = []
        self._unacked.append((received, failures))
        for place, value in enumerate(as_list(received.message.values)):
            try:
                key, message = self._key_of(value), self._sink.format(value)
            except Exception as error:
                failures.append((place, error))
            else:
                self._produce(key, message, functools.partial(self._report, failures, place))

    def flush(self) -> None:
        while self._unacked and self._producer.flush(_WAIT_SECONDS):
            pass
        for received, failures in self._unacked:
            self._collector.reject(received, failures)
            self._collector.ack(received)
        self._unacked.clear()

    def close(self, completed: bool) -> None:
        self._producer.purge()
        with contextlib.suppress(ServerError):  # the reports of what was purged
            self._producer.close()

    def _key_of(self, value: Any) -> bytes | str | None:
        key = None if self._sink.key is None else field_of(value, self._sink.key)
        return key if key is None or isinstance(key, bytes | str) else to_json(key)

    def _produce(self, key: bytes | str | None, message: bytes, report: Any) -> None:
        while True:
            try:
                self._producer.produce(self._sink.topic, message, key, on_delivery=report)
            except BufferError:
                self._producer.poll(_WAIT_SECONDS)
                continue
            except self._kafka.KafkaException as error:
                report(error.args[0], None)
            return

    def _report(self, failures: list[Failure], place: int, error: Any, message: Any) -> None:
        if error is not None:
            cause = ServerError(f"Kafka refused a message for {self._sink.topic}: {error.str()}")
            codes = self._kafka.KafkaError
            if error.code() not in (codes.MSG_SIZE_TOO_LARGE, codes.INVALID_RECORD):
                raise cause  # it is not this tuple's fault
            failures.append((place, cause))
