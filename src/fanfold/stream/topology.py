"""`Topology`: spouts and bolts, and how their tuples flow."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fanfold.checks import positive_integer
from fanfold.errors import ArgumentError, InputError
from fanfold.stream.bolts.plain import as_bolt, as_sink, print_dead_letter
from fanfold.stream.embedded import Running
from fanfold.stream.graph import Component, Graph, Input, sources_of
from fanfold.stream.groupings import Field
from fanfold.stream.metrics import Metrics
from fanfold.stream.protocol import DEAD, LATE, MAIN, MARKS, Bolt, Spout
from fanfold.stream.spouts.iterables import as_spout

MOST_TASKS = 1024
MOST_COMPONENTS = 256
DEAD_LETTERS = "dead-letters"


@dataclass(frozen=True)
class Stream:
    """What a component emits. A bolt that is given it as it is takes it shuffled."""

    _topology: Topology
    _component: str
    _stream: str = MAIN

    def shuffle(self) -> Input:
        """Tuples are shared evenly among the bolt's tasks."""
        return Input(self._component, self._stream, "shuffle")

    def fields(self, *fields: Field) -> Input:
        """Tuples that agree in these positions, keys, attributes or functions go to the same task."""
        if not fields or not all(callable(field) or isinstance(field, int | str) for field in fields):
            raise ArgumentError("fields() takes one or more positions, names or functions of a tuple.")
        return Input(self._component, self._stream, "fields", fields)

    def all(self) -> Input:
        """Every task gets every tuple."""
        return Input(self._component, self._stream, "all")

    def global_(self) -> Input:
        """The first task gets every tuple."""
        return Input(self._component, self._stream, "global")

    def params(self) -> Input:
        """For a kernel bolt: each tuple is a dict, which replaces those params in every task."""
        return Input(self._component, self._stream, "all", role="params")

    @property
    def late(self) -> Stream:
        """The tuples that came after their windows had closed."""
        step = self._topology._components[self._component].step
        if not isinstance(step, Bolt) or not step.stateful:
            raise ArgumentError(f"only a window has late tuples, and {self._component!r} is not one.")
        return replace(self, _stream=LATE)


class Topology:
    """The same one runs embedded, with `run`, and on Storm, with `fanfold stream`.

    `state` is a folder where windows and spouts keep what a restart needs.
    """

    def __init__(self, name: str, *, state: str | os.PathLike[str] | None = None) -> None:
        self.name = _checked_name(name)
        if not isinstance(state, str | os.PathLike | None):
            raise ArgumentError(f"state= is the path of a folder, not {state!r}.")
        self.state = None if state is None else Path(state).expanduser().absolute()
        self._components: dict[str, Component] = {}
        self._dead_letters = as_sink(print_dead_letter)

    def spout(self, name: str, source: Any, *, parallelism: int = 1) -> Stream:
        """A source of tuples: any iterable, `ff.batches` of arrays, or one of `fanfold.stream`'s spouts."""
        return self._add(name, as_spout(source), parallelism, ())

    def bolt(self, name: str, bolt: Any, *inputs: Stream | Input, parallelism: int = 1) -> Stream:
        """A step: a function of one tuple, which returns or yields tuples; a kernel; or a window."""
        return self._add(name, as_bolt(bolt), parallelism, self._inputs(name, inputs))

    def sink(self, name: str, sink: Any, *inputs: Stream | Input, parallelism: int = 1) -> None:
        """An end: a function of one tuple, or one of `fanfold.stream`'s sinks."""
        self._add(name, as_sink(sink), parallelism, self._inputs(name, inputs))

    def dead_letters(self, sink: Any) -> None:
        """Where tuples go that a component could not handle, as DeadLetters. By default, stderr."""
        if (bolt := as_sink(sink)).stateful:
            raise ArgumentError("dead letters go to a function or a sink, not to a window.")
        self._dead_letters = bolt

    def start(self, *, page: int | str | None = None) -> Running:
        """Run it on threads of this process, and return at once.

        `page` is where to serve the live page: a port on loopback, 0 for any that is free, or "host:port".
        """
        return Running(graph_of(self), self.state, page)

    def run(self, *, page: int | str | None = None) -> dict[str, Metrics]:
        """Run it until its spouts run out, or until Ctrl-C or SIGTERM has drained it."""
        return self.start(page=page).wait()

    def _add(self, name: str, step: Spout | Bolt, parallelism: int, inputs: tuple[Input, ...]) -> Stream:
        if _checked_name(name).lower() in (*map(str.lower, self._components), DEAD_LETTERS):
            raise InputError(f"the topology has a component named {name!r} already.")
        if len(self._components) == MOST_COMPONENTS:
            raise InputError(f"a topology can have at most {MOST_COMPONENTS} components.")
        tasks = positive_integer(parallelism, "parallelism=", MOST_TASKS)
        if step.most_tasks is not None and tasks > step.most_tasks:
            raise InputError(f"{name!r} cannot be split among {tasks} tasks: leave out parallelism=.")
        if isinstance(step, Bolt):
            if not step.takes_params and any(each.role == "params" for each in inputs):
                raise ArgumentError(f"only a kernel bolt takes a stream of params, and {name!r} is not one.")
            step.check(name, [each.grouping for each in inputs if each.role == "tuples"], tasks)
            inputs += self._marks(name, inputs) if step.stateful else ()
        self._components[name] = Component(name, step, tasks, inputs)
        return Stream(self, name)

    def _marks(self, name: str, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
        sources = sources_of(inputs, self._components)
        for source in sources.values():
            if isinstance(source.step, Spout) and source.step.forgets and self.state is None:
                raise InputError(
                    f"a crash would lose the open windows of {name!r}, since {source.name!r} cannot read "
                    "their tuples again. Give them a folder to be kept in: Topology(name, state=...)."
                )
        return tuple([Input(source, MARKS, "all", role="marks") for source in sources])

    def _inputs(self, name: str, inputs: tuple[Stream | Input, ...]) -> tuple[Input, ...]:
        for each in inputs:
            if not isinstance(each, Stream | Input):
                raise ArgumentError(f"{name!r} takes what spout() or bolt() returned, not {each!r}.")
            if isinstance(each, Stream) and each._topology is not self:
                raise InputError(f"{name!r} reads {each._component!r}, which is not in this topology.")
        grouped = tuple([each.shuffle() if isinstance(each, Stream) else each for each in inputs])
        if not any(each.role == "tuples" for each in grouped):
            raise ArgumentError(f"{name!r} needs an input: pass it what spout() or bolt() returned.")
        if len({(each.source, each.stream, each.role) for each in grouped}) < len(grouped):
            raise InputError(f"{name!r} is given the same stream twice.")
        for each in grouped:
            if each.source not in self._components:
                raise InputError(f"{name!r} reads {each.source!r}, which is not in this topology.")
        return grouped

    def __repr__(self) -> str:
        return f"<Topology {self.name}: {', '.join(self._components)}>"


def graph_of(topology: Topology) -> Graph:
    """What a runner is given: the components, and after them the sink of dead letters."""
    if not topology._components:
        raise InputError(f"the topology {topology.name!r} has no spout.")
    letters = tuple([Input(name, DEAD, "global") for name in topology._components])
    sink = Component(DEAD_LETTERS, topology._dead_letters, 1, letters)
    return Graph(topology.name, {**topology._components, DEAD_LETTERS: sink})


def _checked_name(name: str) -> str:
    """Names become file names, Redis keys, Storm's ids and Prometheus labels."""
    if not isinstance(name, str) or not re.fullmatch("[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise InputError(
            f"a name is up to 64 letters, digits, - and _, starting with a letter or digit, not {name!r}."
        )
    return name
