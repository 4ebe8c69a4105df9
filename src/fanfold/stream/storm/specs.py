"""A topology described for the Java adapter and for its children."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from fanfold.stream.graph import Graph
from fanfold.stream.protocol import Spout

SPEC, KEY, MONITOR = "spec.json", "key", "fanfold.monitor"
KEY_BYTES = 32

_CONFIG = {
    "topology.enable.message.timeouts": True,  # LocalCluster turns them off
    "topology.disable.loadaware.messaging": True,
    # An idle executor would spin, and take a core from Python.
    "topology.bolt.wait.progressive.level2.count": 20,
}


def spec_of(graph: Graph, file: str, arguments: Sequence[str], config: Mapping[str, Any]) -> dict[str, Any]:
    """`file` is absolute, or within the spec's folder."""
    return {
        "name": graph.name,
        "components": components_of(graph),
        "config": {**_CONFIG, **config},
        "python": sys.executable,
        "file": file,
        "arguments": list(arguments),
        "cwd": os.getcwd(),
        "scratch": None,  # for the state of a topology that has no folder for it
        "page": None,
    }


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
