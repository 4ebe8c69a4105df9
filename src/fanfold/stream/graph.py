"""The components of a topology, and the edges between them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from fanfold.stream.groupings import Field
from fanfold.stream.protocol import DEAD, MARKS, Bolt, Context, Spout

Grouping: TypeAlias = Literal["shuffle", "fields", "all", "global"]


@dataclass(frozen=True)
class Input:
    """A component's stream, grouped for a bolt to take."""

    source: str
    stream: str
    grouping: Grouping
    fields: tuple[Field, ...] = ()
    role: str = "tuples"


@dataclass(frozen=True)
class Component:
    name: str
    step: Spout | Bolt
    tasks: int
    inputs: tuple[Input, ...] = ()


@dataclass(frozen=True)
class Edge:
    input: Input
    target: Component


@dataclass(frozen=True)
class Graph:
    """Components come after those that they read, so there is no cycle. Marks and dead letters have edges."""

    name: str
    components: Mapping[str, Component]

    def edges_from(self, name: str) -> list[Edge]:
        targets = self.components.values()
        return [Edge(each, target) for target in targets for each in target.inputs if each.source == name]

    def context(self, component: Component, task: int, state: Path | None) -> Context:
        senders = [self.components[each.source] for each in component.inputs if each.stream == MARKS]
        sources = tuple([f"{sender.name}:{place}" for sender in senders for place in range(sender.tasks)])
        has_params = any(each.role == "params" for each in component.inputs)
        return Context(
            self.name, component.name, task, component.tasks, state, sources, state is not None, has_params
        )

    def holds_after(self, name: str) -> int:
        """How many tuples the bolts downstream may wait for."""
        targets = {
            edge.target.name: edge.target for edge in self.edges_from(name) if edge.input.stream != DEAD
        }
        return sum(
            target.step.holds * target.tasks + self.holds_after(target.name)
            for target in targets.values()
            if isinstance(target.step, Bolt) and not target.step.stateful
        )


def sources_of(inputs: tuple[Input, ...], components: Mapping[str, Component]) -> dict[str, Component]:
    """The spouts and stateful bolts whose lanes the tuples of these inputs are in."""
    sources = {}
    for component in [components[each.source] for each in inputs if each.role == "tuples"]:
        if isinstance(component.step, Spout) or component.step.stateful:
            sources[component.name] = component
        else:
            sources |= sources_of(component.inputs, components)
    return sources
