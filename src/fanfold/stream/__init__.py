"""Live streams: topologies of spouts and bolts, run in this process or on Apache Storm."""

from fanfold.stream.bolts.windows import Window, window
from fanfold.stream.embedded import Running
from fanfold.stream.messages import DeadLetter
from fanfold.stream.metrics import Metrics
from fanfold.stream.protocol import Context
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
    "replayable",
    "window",
]
