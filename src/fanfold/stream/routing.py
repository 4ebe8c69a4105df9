"""From a task's output to deliveries."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from fanfold.stream.failures import Failure
from fanfold.stream.graph import Edge, Graph
from fanfold.stream.groupings import tasks_by_fields
from fanfold.stream.messages import Batch, DeadLetter, Delivery, Mark, as_array, describe
from fanfold.stream.metrics import Meter
from fanfold.stream.protocol import DEAD, Context
from fanfold.stream.values import as_list


class Router:
    def __init__(self, graph: Graph, context: Context, meter: Meter) -> None:
        self._component, self._meter = context.component, meter
        self._edges: dict[str, list[Edge]] = {}
        for edge in graph.edges_from(context.component):
            self._edges.setdefault(edge.input.stream, []).append(edge)
        self._turns = itertools.count(context.task)

    def has_readers(self, stream: str) -> bool:
        return stream in self._edges

    def deliveries(self, stream: str, message: Batch | Mark) -> list[Delivery]:
        deliveries, turn = [], next(self._turns)
        for edge in self._edges.get(stream, ()):
            target, grouping = edge.target, edge.input.grouping
            shares: Sequence[tuple[int, Batch | Mark]]
            if grouping == "all" or isinstance(message, Mark):
                shares = [(task, message) for task in range(target.tasks)]
            elif grouping == "global" or target.tasks == 1:
                shares = [(0, message)]
            elif grouping == "shuffle":
                shares = _dealt(message, target.tasks, turn)
            else:
                places, failures = tasks_by_fields(message.values, edge.input.fields, target.tasks)
                deliveries += self.dead_letters(message, failures, target.name) if stream != DEAD else []
                places = np.maximum(places, 0) if stream == DEAD else places
                picks = [(task, np.flatnonzero(places == task)) for task in range(target.tasks)]
                shares = [(task, message.select(pick)) for task, pick in picks if len(pick)]
            deliveries += [Delivery(target.name, task, share, edge.input.role) for task, share in shares]
        return deliveries

    def dead_letters(
        self, batch: Batch, failures: Sequence[Failure], component: str | None = None
    ) -> list[Delivery]:
        if not failures:
            return []
        failures = sorted(failures, key=lambda failure: failure[0])
        if not self.has_readers(DEAD):  # this is the sink of dead letters
            raise failures[0][1]
        places = np.array([place for place, _ in failures], np.intp)
        bad, component = batch.select(places), component or self._component
        letters = [
            DeadLetter(value, component, describe(error), batch.lane, offset)
            for value, offset, (_, error) in zip(
                as_list(bad.values), as_array(bad.offsets).tolist(), failures, strict=True
            )
        ]
        self._meter.count(failed=len(letters))
        return self.deliveries(DEAD, bad.derive(letters, None, f"{component}.{DEAD}"))


def _dealt(batch: Batch, tasks: int, turn: int) -> list[tuple[int, Batch]]:
    count = min(tasks, len(batch))
    cuts = [len(batch) * place // count for place in range(count + 1)]
    return [
        ((turn * count + place) % tasks, batch.select(slice(start, stop)))
        for place, (start, stop) in enumerate(itertools.pairwise(cuts))
    ]
