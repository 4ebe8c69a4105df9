"""Live streams: topologies of spouts and bolts, run in this process or on Apache Storm."""

from fanfold.stream.bolts.kernels import kernel, native
from fanfold.stream.bolts.windows import Window, window
from fanfold.stream.embedded import Running
from fanfold.stream.kafka import from_kafka, to_kafka
from fanfold.stream.messages import DeadLetter
from fanfold.stream.metrics import Metrics
from fanfold.stream.protocol import Context
from fanfold.stream.redis import from_redis_list, from_redis_stream, to_redis_list, to_redis_stream
from fanfold.stream.sinks.files import to_csv, to_jsonl
from fanfold.stream.spouts.following import follow
from fanfold.stream.spouts.iterables import replayable
from fanfold.stream.topology import Stream, Topology

__all__ = [
    "Context",
    "DeadLetter",
    "Metrics",
    "Running",
    "Stream",
    "Topology",
    "Window",
    "follow",
    "from_kafka",
    "from_redis_list",
    "from_redis_stream",
    "kernel",
    "native",
    "replayable",
    "to_csv",
    "to_jsonl",
    "to_kafka",
    "to_redis_list",
    "to_redis_stream",
    "window",
]
