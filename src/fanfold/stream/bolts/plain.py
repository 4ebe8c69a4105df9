"""Bolts and sinks in plain Python, which see one tuple at a time."""

from __future__ import annotations

import copy
import errno
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import GeneratorType
from typing import Any

import numpy as np

from fanfold.errors import ArgumentError
from fanfold.results.brief import cut_repr
from fanfold.stream.failures import Failure
from fanfold.stream.messages import DeadLetter
from fanfold.stream.protocol import Bolt, Collector, Context, Processor, Received
from fanfold.stream.values import as_list

# These are no fault of a tuple, and every later one would be dropped too.
_CANNOT_WRITE = errno.EPIPE, errno.ENOSPC, errno.EDQUOT


@dataclass(frozen=True)
class Plain(Bolt):
    """A function, or an object with `execute(value)` and perhaps `prepare(context)` and `cleanup()`."""

    user: Any
    emits: bool

    def open(self, context: Context, collector: Collector) -> Processor:
        user = self.user
        if isinstance(user, type) and hasattr(user, "execute"):
            user = user()
        elif hasattr(user, "execute") and context.tasks > 1:
            user = copy.deepcopy(user)  # tasks share nothing, as on Storm
        if hasattr(user, "execute"):
            if hasattr(user, "prepare"):
                user.prepare(context)
            return _Calls(user.execute, getattr(user, "cleanup", None), self.emits, collector)
        return _Calls(user, None, self.emits, collector)


@dataclass
class _Calls(Processor):
    function: Callable[[Any], Any]
    cleanup: Callable[[], Any] | None
    emits: bool
    collector: Collector

    def execute(self, received: Received) -> None:
        values = as_list(received.message.values)
        results: list[Any] = []
        failures: list[Failure] = []
        calls = map(self.function, values)
        while len(results) < len(values):
            try:
                results.extend(calls)  # which keeps what came before an exception
                if len(results) < len(values):
                    raise RuntimeError("the function raised StopIteration")
            except Exception as error:
                if not self.emits and isinstance(error, OSError) and error.errno in _CANNOT_WRITE:
                    raise
                failures.append((len(results), error))
                results.append(None)
        if self.emits:
            self._emit(received, results, failures)
        self.collector.reject(received, failures)
        self.collector.ack(received)

    def _emit(self, received: Received, results: list[Any], failures: list[Failure]) -> None:
        if {GeneratorType, type(None)}.isdisjoint(map(type, results)):
            return self.collector.emit(received, results)
        outputs, parents = [], []
        for place, result in enumerate(results):
            if type(result) is GeneratorType:
                try:
                    yielded = [each for each in result if each is not None]
                except Exception as error:
                    failures.append((place, error))
                    continue
                outputs += yielded
                parents += [place] * len(yielded)
            elif result is not None:
                outputs.append(result)
                parents.append(place)
        self.collector.emit(received, outputs, np.array(parents, np.intp))

    def close(self, completed: bool) -> None:
        if self.cleanup is not None:
            self.cleanup()


def as_bolt(bolt: Any) -> Bolt:
    return bolt if isinstance(bolt, Bolt) else Plain(_checked(bolt, "bolt"), emits=True)


def as_sink(sink: Any) -> Bolt:
    return sink if isinstance(sink, Bolt) else Plain(_checked(sink, "sink"), emits=False)


def _checked(user: Any, kind: str) -> Any:
    if not callable(function := getattr(user, "execute", user)):
        raise ArgumentError(
            f"a {kind} is a function of one tuple, or has a method execute(), unlike {user!r}."
        )
    # Calling these runs none of their code, so their tuples would be acked and lost.
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise ArgumentError(f"a {kind} cannot be async. Call it with asyncio.run() from a plain function.")
    if kind == "sink" and inspect.isgeneratorfunction(function):
        raise ArgumentError("a sink emits nothing, so it cannot yield. Make it a bolt.")
    return user


def print_dead_letter(letter: DeadLetter) -> None:
    place = f"{letter.source} at {letter.offset}"
    print(
        f"fanfold: {letter.component} dropped {cut_repr(letter.value)} ({place}): {letter.error}",
        file=sys.stderr,
    )
