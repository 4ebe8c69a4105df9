"""Records what the front end reads from the caller's objects, so that later calls can read it again.

Each read fetches one object from an earlier one, and says what must hold of it for the kernel to apply.
Numbers and arrays become the kernel's arguments, so their values are never stale.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, TypeAlias

from fanfold.compiler import ir
from fanfold.compiler.binding import BranchReplay, Fetch, Formula, Guard, Replay
from fanfold.compiler.frontend.symbols import Live, Symbol
from fanfold.structs import dataclass

Path: TypeAlias = tuple[Hashable, ...]  # names a read, and is the same each time that a job is traced

ROOT = 0


@dataclass(frozen=True, slots=True)
class Read:
    parent: int
    fetch: Fetch
    guard: Guard | None
    path: Path
    frozen: bool  # inside a Snapshot


def same_number(number: Any) -> Guard:
    if isinstance(number, int):
        return Formula("type({0}) is {1} and {0} == {2}", type(number), number)
    # This tells the zeros apart, and NaN is NaN.
    return Formula("type({0}) is {1} and repr({0}) == {2}", type(number), repr(number))


class Reads:
    def __init__(self, roots: object, pinned: set[Path], converted: set[Path]) -> None:
        self.reads = [Read(ROOT, Formula("{0}"), None, (), False)]
        self.objects: list[Any] = [roots]
        self.symbols: dict[tuple[int, Hashable], Symbol] = {}
        self.arguments: dict[ir.Value | ir.Array, int] = {}
        self.pinned = pinned  # paths of the numbers that the kernel needs as constants
        self.converted = converted  # and of the small dicts that it needs as lookup tables
        self.origins: dict[int, int] = {}  # the read that each small dict's symbol came from, by its id
        self.subclassed: dict[int, Live] = {}  # by symbol's id, the numbers and long lists of a subclass

    def add(self, parent: int, key: Hashable, fetch: Fetch) -> int:
        self.objects.append(fetch(self.objects[parent]))
        above = self.reads[parent]
        self.reads.append(Read(parent, fetch, None, (*above.path, key), above.frozen))
        return len(self.reads) - 1

    def guard(self, read: int, text: str, *constants: object) -> None:
        """Say, as a `Formula`, what must hold of the object."""
        self._set_guard(read, Formula(text, *constants))

    def _set_guard(self, read: int, guard: Guard) -> None:
        self.reads[read] = replace(self.reads[read], guard=guard)

    def freeze(self, read: int) -> None:
        self.reads[read] = replace(self.reads[read], frozen=True)

    def is_pinned(self, read: int) -> bool:
        return self.reads[read].path in self.pinned

    def pin(self, read: int) -> Any:
        """Make a number part of the kernel's identity."""
        self.pinned.add(self.reads[read].path)
        self._set_guard(read, same_number(self.objects[read]))
        return self.objects[read]


def replayer(reads: list[Read], wanted: list[int]) -> Replay:
    return Replay([(read.parent, read.fetch, read.guard) for read in reads[1:]], wanted)


def branch_replayer(reads: list[Read], wanted: list[int], branch: Hashable) -> BranchReplay:
    """Only for the reads under one of the roots."""
    kept = [index for index, read in enumerate(reads) if read.path[:1] == (branch,)]
    renumbered = {index: place for place, index in enumerate([ROOT, *kept])}
    places = [place for place, read in enumerate(wanted) if read in renumbered]
    steps = [(renumbered[reads[index].parent], reads[index].fetch, reads[index].guard) for index in kept]
    return BranchReplay(steps, [renumbered[wanted[place]] for place in places], places)
