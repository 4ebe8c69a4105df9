"""What the page shows: the graph, each component's totals, and its recent past."""

from __future__ import annotations

import collections
import math
import time
from collections.abc import Mapping
from typing import Any

from fanfold.stream.graph import Graph
from fanfold.stream.metrics import Metrics
from fanfold.stream.protocol import DEAD, MARKS, Spout

SAMPLE_SECONDS = 1.0
_SAMPLES_KEPT = 600
_PERCENTILES = 50, 90, 99


class History:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._began = self._sampled_at = time.monotonic()
        self._totals = dict.fromkeys(graph.components, Metrics())
        self._samples: dict[str, collections.deque[dict[str, Any]]] = {
            name: collections.deque(maxlen=_SAMPLES_KEPT) for name in graph.components
        }

    def sample(self, totals: Mapping[str, Metrics]) -> None:
        now = time.monotonic()
        for name, total in totals.items():
            # A worker that restarts counts from nothing again.
            recent = total - self._totals[name] if total.acked >= self._totals[name].acked else Metrics()
            rate = recent.acked / (now - self._sampled_at)
            self._samples[name].append({"time": now - self._began, "rate": rate, **_levels(recent)})
        self._totals, self._sampled_at = {**self._totals, **totals}, now

    def status(self) -> dict[str, Any]:
        components = [
            {
                "name": name,
                "kind": "spout" if isinstance(component.step, Spout) else "bolt",
                "tasks": component.tasks,
                "inputs": [
                    {
                        "source": each.source,
                        "stream": each.stream,
                        "grouping": "params" if each.role == "params" else each.grouping,
                    }
                    for each in component.inputs
                    if each.stream not in (DEAD, MARKS)
                ],
                **{
                    field: getattr(self._totals[name], field)
                    for field in ("emitted", "acked", "failed", "replayed")
                },
                **_levels(self._totals[name]),
                "samples": list(self._samples[name]),
            }
            for name, component in self._graph.components.items()
        ]
        return {"name": self._graph.name, "seconds": time.monotonic() - self._began, "components": components}


def _levels(metrics: Metrics) -> dict[str, float | None]:
    levels = {f"p{each}": metrics.latency(each) for each in _PERCENTILES} | {
        "batch": metrics.batch_size or math.nan
    }
    return {name: None if math.isnan(level) else level for name, level in levels.items()}
