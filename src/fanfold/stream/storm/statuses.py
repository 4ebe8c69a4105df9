"""What each task says of itself several times a second, and the whole topology's figures from those."""

from __future__ import annotations

from dataclasses import dataclass

from fanfold.stream.graph import Graph
from fanfold.stream.metrics import Metrics


@dataclass(frozen=True)
class Status:
    component: str
    task: int
    process: int
    metrics: Metrics
    done: bool = False  # a spout has finished, or a bolt has settled
    completed: bool = False


class Statuses:
    def __init__(self, graph: Graph) -> None:
        self.latest: dict[tuple[str, int], Status | None] = {
            (name, task): None
            for name, component in graph.components.items()
            for task in range(component.tasks)
        }
        self._of_the_dead = dict.fromkeys(graph.components, Metrics())

    def note(self, status: Status) -> None:
        earlier = self.latest[status.component, status.task]
        if earlier is not None and earlier.process != status.process:
            self._of_the_dead[status.component] += earlier.metrics
        self.latest[status.component, status.task] = status

    def metrics(self) -> dict[str, Metrics]:
        totals = dict(self._of_the_dead)
        for status in filter(None, list(self.latest.values())):
            totals[status.component] += status.metrics
        return totals
