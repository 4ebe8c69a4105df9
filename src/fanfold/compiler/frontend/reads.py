"""Records what the front end reads from the caller's objects, so that later calls can read it again.

Each read fetches one object from an earlier one, and says what must hold of it for the kernel to apply.
Numbers and arrays become the kernel's arguments, so their values are never stale.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, TypeAlias

from fanfold.compiler import ir
from fanfold.compiler.frontend.symbols import Symbol
from fanfold.structs import dataclass

Fetch: TypeAlias = Callable[[Any], Any]
Guard: TypeAlias = Callable[[Any], Any]
Path: TypeAlias = tuple[Hashable, ...]  # names a read, and is the same each time that a job is traced

ROOT = 0


@dataclass(frozen=True, slots=True)
class Read:
    parent: int
    fetch: Fetch
    guard: Guard
    path: Path
    frozen: bool  # inside a Snapshot


def anything(value: object) -> bool:
    return True


def same_number(number: Any) -> Guard:
    cls, text = type(number), repr(number)
    if isinstance(number, int):
        return lambda value: type(value) is cls and value == number
    return lambda value: type(value) is cls and repr(value) == text  # tells the zeros apart, and NaN is NaN


class Reads:
    def __init__(self, roots: object, pinned: set[Path], converted: set[Path]) -> None:
        self.reads = [Read(ROOT, anything, anything, (), False)]
        self.objects: list[Any] = [roots]
        self.symbols: dict[tuple[int, Hashable], Symbol] = {}
        self.arguments: dict[ir.Value | ir.Array, int] = {}
        self.pinned = pinned  # paths of the numbers that the kernel needs as constants
        self.converted = converted  # and of the small dicts that it needs as lookup tables
        self.origins: dict[int, int] = {}  # the read that each small dict's symbol came from, by its id

    def add(self, parent: int, key: Hashable, fetch: Fetch) -> int:
        self.objects.append(fetch(self.objects[parent]))
        above = self.reads[parent]
        self.reads.append(Read(parent, fetch, anything, (*above.path, key), above.frozen))
        return len(self.reads) - 1

    def guard(self, read: int, guard: Guard) -> None:
        self.reads[read] = replace(self.reads[read], guard=guard)

    def freeze(self, read: int) -> None:
        self.reads[read] = replace(self.reads[read], frozen=True)

    def is_pinned(self, read: int) -> bool:
        return self.reads[read].path in self.pinned

    def pin(self, read: int) -> Any:
        """Make a number part of the kernel's identity."""
        self.pinned.add(self.reads[read].path)
        self.guard(read, same_number(self.objects[read]))
        return self.objects[read]


def replayer(reads: list[Read], wanted: list[int]) -> Callable[[object], tuple[Any, ...] | None]:
    """A function from new roots to the objects of the wanted reads, or None if a guard fails."""
    steps = [(read.parent, read.fetch, read.guard) for read in reads[1:]]

    def replay(roots: object) -> tuple[Any, ...] | None:
        objects = [roots]
        try:
            for parent, fetch, guard in steps:
                fetched = fetch(objects[parent])
                if not guard(fetched):
                    return None
                objects.append(fetched)
        except (AttributeError, LookupError, ValueError):
            return None  # tracing again says what has gone
        return tuple([objects[read] for read in wanted])

    return replay


def branch_replayer(
    reads: list[Read], wanted: list[int], branch: Hashable
) -> Callable[[object, tuple[Any, ...]], tuple[Any, ...] | None]:
    """As `replayer`, but only for the reads under one of the roots. The others keep their given objects."""
    kept = [ROOT, *(index for index, read in enumerate(reads) if read.path[:1] == (branch,))]
    renumbered = {index: place for place, index in enumerate(kept)}
    places = [place for place, read in enumerate(wanted) if read in renumbered]
    replay = replayer(
        [replace(reads[index], parent=renumbered[reads[index].parent]) for index in kept],
        [renumbered[wanted[place]] for place in places],
    )

    def replay_branch(roots: object, earlier: tuple[Any, ...]) -> tuple[Any, ...] | None:
        fresh = replay(roots)
        if fresh is None:
            return None
        objects = list(earlier)
        for place, fetched in zip(places, fresh, strict=True):
            objects[place] = fetched
        return tuple(objects)

    return replay_branch
