"""A topology described for the Java adapter and for its children."""

from __future__ import annotations

import json
import os
import secrets
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from fanfold.stream.graph import Graph
from fanfold.stream.protocol import Spout
from fanfold.stream.topology import Topology, graph_of

SPEC, KEY, MONITOR = "spec.json", "key", "fanfold.monitor"
VERSION = 1  # of the spec, the frames and the payloads
_KEY_BYTES = 32

_CONFIG = {
    "topology.enable.message.timeouts": True,  # LocalCluster turns them off
    "topology.tick.tuple.freq.secs": 1,  # on each tick, a bolt renews the timeouts of what it holds
    # A cluster's own defaults for these would lose acks or tasks, or keep batches from filling.
    "topology.acker.executors": None,
    "topology.max.spout.pending": None,
    "topology.max.task.parallelism": None,
    "topology.disable.loadaware.messaging": True,
    # An idle executor would spin, and take a core from Python.
    "topology.bolt.wait.progressive.level2.count": 20,
}


def spec_of(
    topology: Topology, file: str, arguments: Sequence[str], config: Mapping[str, Any]
) -> dict[str, Any]:
    """`file` is absolute, or within the spec's folder."""
    return {
        "version": VERSION,
        "name": topology.name,
        "components": components_of(graph_of(topology)),
        "config": {**_CONFIG, **config},
        "python": sys.executable,
        "file": file,
        "arguments": list(arguments),
        "cwd": os.getcwd(),
        "state": topology.state and str(topology.state),
        "resumes": topology.state is not None,
        "page": None,
    }


def files_of(spec: Mapping[str, Any]) -> dict[str, bytes]:
    """What the spec's folder holds. Each run has a new key."""
    return {SPEC: json.dumps(spec).encode(), KEY: secrets.token_bytes(_KEY_BYTES)}


def components_of(graph: Graph) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "is_spout": isinstance(component.step, Spout),
            "tasks": component.tasks,
            "sources": sorted({each.source for each in component.inputs}),
        }
        for name, component in graph.components.items()
    ]
