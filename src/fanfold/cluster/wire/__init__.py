"""How partials travel between ranks, and how they are split by key. Nothing here uses MPI."""

from fanfold.cluster.wire.compiled import CompiledWire
from fanfold.cluster.wire.flat import CHUNK_BYTES, Chunk
from fanfold.cluster.wire.plain import PlainWire
from fanfold.cluster.wire.protocol import Inbox, Wire
from fanfold.cluster.wire.ranges import Bounds, Sample, bounds_of

__all__ = [
    "CHUNK_BYTES",
    "Bounds",
    "Chunk",
    "CompiledWire",
    "Inbox",
    "PlainWire",
    "Sample",
    "Wire",
    "bounds_of",
]
