"""Tuples and dicts of reducers, and `as_reducer`, which reads what the user wrote."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, TypeAlias

from fanfold.compiler.emission import Slot
from fanfold.compiler.intrinsics import static
from fanfold.compiler.types import DictLayout, Layout
from fanfold.errors import ArgumentError, CompileError, InputError
from fanfold.reducers.base import Gathered, Reducer, Shape, Tally
from fanfold.reducers.values import sequence
from fanfold.structs import dataclass

Several: TypeAlias = tuple[Any, ...] | dict[Any, Any]  # reducers that run in one pass

MAX_MEMBERS, MAX_DEPTH = 1024, 16

_MISMATCH = "the mapper emits a dict, so its keys must be those of the dict of reducers"

_ARGUMENTS = {
    "top": "ff.top(10)",
    "histogram": "ff.histogram(100, range=(0, 1))",
    "reducer": "ff.reducer(combine, identity)",
    "by_key": "ff.by_key(ff.sum)",
    "group": "ff.group(function)",
}
# Names that a reducer has elsewhere in Python.
_SYNONYMS = {
    **{name: name for name in ("sum", "count", "mean", "stats", "min", "max", "argmin", "argmax")},
    **{name: name for name in ("any", "all", "first", "collect")},
    "fsum": "sum",
    "add": "sum",
    "len": "count",
    "average": "mean",
    "fmean": "mean",
    "list": "collect",
    "amin": "min",
    "amax": "max",
    "minimum": "min",
    "maximum": "max",
    "std": "stats",
    "var": "stats",
}


@dataclass(frozen=True, repr=False)
class Group(Reducer):
    """Several reducers in one pass. They have `names` if they came in a dict."""

    members: tuple[Reducer, ...]
    cls: type
    names: tuple[Any, ...] | None

    def step(self, slot: Slot, value: Any) -> bool:
        settled, number = True, 0
        for member in self.members:  # always unrolled, which a loop over many indexes is not
            settled = member.step(slot.child(number), self.share(number, value)) and settled
            number += 1
        return settled

    def share(self, number: int, value: Any) -> Any:
        """Kernel language: what one member takes of an emitted value."""
        if self.names is None or not isinstance(value, dict):
            return value
        name = static(self.names[number])
        if len(value) != len(self.names) or name not in value:
            raise CompileError(f"{_MISMATCH}: {tuple(value)} is not {static(self.names)}")
        return value[name]

    def finish(self, gathered: Gathered, layout: Layout | None) -> Any:
        layouts = [layout] * len(self.members)
        if self.names is not None and isinstance(layout, DictLayout):
            layouts = [layout.items[layout.keys.index(name)] for name in self.names]
        return self.pack(
            member.finish(gathered.child(number), layouts[number])
            for number, member in enumerate(self.members)
        )

    def pack(self, results: Iterable[Any]) -> Any:
        if self.names is None:
            return sequence(self.cls, results)
        return dict(zip(self.names, results, strict=True))

    def tally(self) -> Tally:
        return _GroupTally(self, [member.tally() for member in self.members])

    def keyed_tally(self) -> Tally:
        return _GroupTally(self, [member.keyed_tally() for member in self.members])

    @property
    def stops(self) -> bool:
        return all(member.stops for member in self.members)

    @property
    def grows(self) -> bool:
        return any(member.grows for member in self.members)

    @property
    def cells(self) -> int:
        return max(member.cells for member in self.members)

    def __repr__(self) -> str:
        return repr(self.pack(self.members))


class _GroupTally(Tally):
    def __init__(self, group: Group, tallies: list[Tally]) -> None:
        self.group = group
        self.tallies = tallies

    def add(self, position: int, value: Any, key: int = 0) -> bool:
        settled = True
        for tally, share in zip(self.tallies, self._shares(value), strict=True):
            settled &= tally.add(position, share, key)
        return settled

    def _shares(self, value: Any) -> Sequence[Any]:
        names = self.group.names
        if names is None or not isinstance(value, dict):
            return [value] * len(self.tallies)
        if value.keys() != set(names):
            raise ArgumentError(f"{_MISMATCH}: {tuple(value)} is not {names}")
        return [value[name] for name in names]

    def decided_at(self) -> int | None:
        positions = [position for tally in self.tallies if (position := tally.decided_at()) is not None]
        return max(positions) if len(positions) == len(self.tallies) else None

    def cover(self, start: int, stop: int) -> None:
        for tally in self.tallies:
            tally.cover(start, stop)

    def outermost(self) -> list[Tally]:
        return [inner for tally in self.tallies for inner in tally.outermost()]

    def trust(self) -> None:
        for tally in self.tallies:
            tally.trust()

    def merge(self, other: Self) -> None:
        for mine, theirs in zip(self.tallies, other.tallies, strict=True):
            mine.merge(theirs)

    def result(self, shape: Shape = ()) -> Any:
        return self.group.pack(tally.result(shape) for tally in self.tallies)


def as_reducer(spec: Any) -> Reducer:
    """A reducer, or nested tuples, NamedTuples or dicts of them, as one reducer."""
    return spec if isinstance(spec, Reducer) else _read(spec, itertools.count(), 0)


def _read(spec: Any, numbers: Iterator[int], depth: int) -> Reducer:
    if next(numbers) > MAX_MEMBERS or depth > MAX_DEPTH:
        raise InputError(
            f"tuples and dicts of reducers may have {MAX_MEMBERS:,} members in all, nested {MAX_DEPTH} deep. "
            "One reducer takes a whole array, or use ff.by_key."
        )
    if isinstance(spec, Reducer):
        return spec
    if isinstance(spec, dict) and spec:
        return Group(tuple([_read(each, numbers, depth + 1) for each in spec.values()]), dict, tuple(spec))
    if isinstance(spec, tuple) and spec:
        return Group(tuple([_read(each, numbers, depth + 1) for each in spec]), type(spec), None)
    raise ArgumentError(_advice(spec))


def _advice(spec: Any) -> str:
    name = spec if isinstance(spec, str) else getattr(spec, "__name__", None)
    if inspect.isfunction(spec) and spec.__module__.startswith("fanfold.") and name in _ARGUMENTS:
        return f"ff.{name} must be called to make a reducer, as in {_ARGUMENTS[name]}"
    if isinstance(name, str) and name in _SYNONYMS:
        return f"{name!r} is not one of fanfold's reducers: write ff.{_SYNONYMS[name]}"
    if callable(spec):
        return (
            f"the function {name or type(spec).__name__} is not a reducer. If it combines two values, write "
            "ff.reducer(combine, identity); if it is the mapper, that comes first."
        )
    if isinstance(spec, tuple | dict):
        return f"a {type(spec).__name__} of reducers needs at least one"
    if isinstance(spec, list | set) and any(isinstance(item, Reducer) for item in spec):
        return (
            f"several reducers go in a tuple or a dict, not a {type(spec).__name__}: write (ff.min, ff.max)"
        )
    return f"expected a reducer such as ff.sum after the mapper, and got {type(spec).__name__}"
