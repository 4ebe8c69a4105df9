"""Binds a later call to a translation, by reading again what the front end read. It needs no front end.

The reads become one straight-line Python function, which is most of the work of a warm call.
"""

from __future__ import annotations

import functools
import marshal
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.emission import Path
from fanfold.compiler.types import Layout
from fanfold.structs import dataclass

Fetch: TypeAlias = Callable[[Any], Any]
Guard: TypeAlias = Callable[[Any], Any]
# The number of the object to fetch from, how, and what must hold. Object 0 is the roots.
Step: TypeAlias = tuple[int, Fetch, Guard | None]


class Roots(NamedTuple):
    """All that a job reads is reached from these.

    For each position, what `mapper(*source.record(position), **params)` returns or yields goes to
    `reducer.step(slot, value)`, until that returns true.
    """

    source: Any
    mapper: Callable[..., Any]
    params: Mapping[str, Any]
    reducer: Any


@dataclass(frozen=True, eq=False)
class Translation:
    kernel: ir.Kernel
    emitted: Layout | None  # None if the mapper can emit nothing
    paths: tuple[Path, ...]  # one for each of the kernel's accumulators
    folded: dict[Path, Layout]  # the rows of each fold
    bind: Replay  # gives the kernel's arguments for any roots, or None if they need another translation
    rebind: BranchReplay  # those arguments with only the source changed, so that the rest is read once


def is_library(module_name: str | None) -> bool:
    """Whether a module is fanfold's own, and so stays as it is."""
    package, _, rest = (module_name or "").partition(".")
    return package == "fanfold" and not rest.startswith(("cli", "examples"))


class Formula:
    """A fetch or a guard as an expression, in which {0} is the object and {1} onwards are constants.

    Unlike a lambda, it can be written into a replay, and pickled.
    """

    def __init__(self, text: str, *constants: object) -> None:
        self.text, self.constants = text, constants

    def __call__(self, value: object) -> Any:
        return _as_function(self.text, 1 + len(self.constants))(value, *self.constants)


@functools.cache
def _as_function(text: str, arity: int) -> Any:
    names = [f"x{place}" for place in range(arity)]
    return eval(f"lambda {', '.join(names)}: {text.format(*names)}", {})


def spelled_out(keys: Iterable[object]) -> list[object]:
    """Keys in a form that tells apart those that are only equal, such as 1, 1.0 and True, or the zeros."""
    return [
        (type(key), spelled_out(key) if isinstance(key, tuple) else repr(key) if _is_float(key) else key)
        for key in keys
    ]


def _is_float(value: object) -> bool:
    return isinstance(value, float | np.floating)


class SameCode:
    """A function's code, which another process, or a cell that is run again, has a copy of."""

    def __init__(self, seen: CodeType | None, content: bytes | None = None) -> None:
        self.seen, self._content = seen, content

    def admits(self, code: CodeType) -> bool:
        if content_of(code) != self._contents():
            return False
        self.seen = code
        return True

    def _contents(self) -> bytes:
        if self._content is None:
            assert self.seen is not None
            self._content = content_of(self.seen)
        return self._content

    def __reduce__(self) -> tuple[Any, ...]:
        return SameCode, (None, self._contents())


def content_of(code: CodeType) -> bytes:
    """All of it, down to its place in its file. Raises ValueError for constants that no source could give."""
    return marshal.dumps(code, 2)  # later versions depend on reference counts


class Replay:
    """From roots to the wanted objects, or None if a guard fails. Step n fetches object n + 1."""

    def __init__(self, steps: Sequence[Step], wanted: Sequence[int]) -> None:
        self._steps, self._wanted = steps, wanted
        self.function = _written(steps, wanted)

    def __call__(self, roots: tuple[Any, ...]) -> tuple[Any, ...] | None:
        return self.function(roots)

    def __reduce__(self) -> tuple[Any, ...]:
        return Replay, (self._steps, self._wanted)


class BranchReplay:
    """A replay of the reads under one root, whose objects go to these places among the earlier ones."""

    def __init__(self, steps: Sequence[Step], wanted: Sequence[int], places: Sequence[int]) -> None:
        self._steps, self._wanted, self._places = steps, wanted, places
        self._replay: Replay | None = None  # most jobs never ask

    def __call__(self, roots: tuple[Any, ...], earlier: tuple[Any, ...]) -> tuple[Any, ...] | None:
        if self._replay is None:
            self._replay = Replay(self._steps, self._wanted)
        fresh = self._replay(roots)
        if fresh is None:
            return None
        objects = list(earlier)
        for place, fetched in zip(self._places, fresh, strict=True):
            objects[place] = fetched
        return tuple(objects)


def _written(steps: Sequence[Step], wanted: Sequence[int]) -> Callable[[Any], tuple[Any, ...] | None]:
    scope: dict[str, Any] = {}

    def named(constant: object) -> str:
        scope[name := f"k{len(scope)}"] = constant
        return name

    def applied(function: Callable[[Any], Any], number: int) -> str:
        if isinstance(function, Formula):
            return function.text.format(f"x{number}", *map(named, function.constants))
        return f"{named(function)}(x{number})"

    lines = ["def replay(x0):", "  try:"]
    for number, (parent, fetch, guard) in enumerate(steps, 1):
        lines.append(f"    x{number} = {applied(fetch, parent)}")
        if guard is not None:
            lines.append(f"    if not ({applied(guard, number)}): return None")
    lines += [
        f"    return ({''.join(f'x{number}, ' for number in wanted)})",
        "  except (AttributeError, LookupError, ValueError):",
        "    return None",  # tracing again says what has gone
    ]
    exec(compile("\n".join(lines), "<replay>", "exec"), scope)
    replay: Callable[[Any], tuple[Any, ...] | None] = scope.pop("replay")
    return replay
