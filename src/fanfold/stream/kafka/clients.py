"""Making confluent-kafka's clients, and finding a topic."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from fanfold.errors import InputError, ServerError
from fanfold.extras import missing

DEFAULT_SERVERS = "localhost:9092"
ANSWER_SECONDS = 10.0


def library() -> Any:
    try:
        import confluent_kafka
    except ImportError:
        raise missing("stream", "Kafka needs confluent-kafka") from None
    return confluent_kafka


def checked_topic(topic: Any) -> str:
    if not isinstance(topic, str) or not re.fullmatch("[A-Za-z0-9._-]{1,249}", topic):
        raise InputError(f"a Kafka topic's name is up to 249 letters, digits, dots, - and _, not {topic!r}.")
    return topic


def connect(kind: str, config: Mapping[str, Any], topic: str) -> tuple[Any, list[int]]:
    """A "Consumer" or a "Producer", and the topic's partitions."""
    kafka = library()
    try:
        client = getattr(kafka, kind)(dict(config))
    except kafka.KafkaException as error:
        raise InputError(f"config= is not valid for Kafka: {error.args[0].str()}") from None
    try:
        return client, partitions_of(client, topic, ANSWER_SECONDS)
    except kafka.KafkaException as error:
        client.close()
        place = config["bootstrap.servers"]
        raise ServerError(
            f"cannot use the topic {topic} of Kafka at {place}: {error.args[0].str()}"
        ) from None


def partitions_of(client: Any, topic: str, seconds: float) -> list[int]:
    metadata = client.list_topics(topic, timeout=seconds).topics[topic]
    if metadata.error is not None:
        raise library().KafkaException(metadata.error)
    return sorted(metadata.partitions)
