"""Kafka topics, as spouts and sinks."""

from fanfold.stream.kafka.sink import to_kafka
from fanfold.stream.kafka.spout import from_kafka

__all__ = ["from_kafka", "to_kafka"]
