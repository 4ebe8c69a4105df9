"""What every reducer does: step in compiled code, finish a partial, and tally in plain Python."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, Self, TypeAlias

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.emission import Path, Slot
from fanfold.compiler.types import Layout
from fanfold.errors import CompileError, InputError
from fanfold.partials.formats import Combine, Part
from fanfold.results.typed import Value

# The leading shape that the keys around a reducer give its results; () outside `by_key`.
Shape: TypeAlias = tuple[int, ...]

MAX_CELLS = 1 << 24


class NoValueError(InputError):
    """Nothing has been emitted, and the reducer has no identity."""

    @classmethod
    def of(cls, reducer: Reducer) -> Self:
        return cls(f"{reducer!r} has no value: the input is empty, or the mapper emitted nothing")


class Outline:
    """What compiling a job showed about its accumulators. Make one for each translation, and keep it."""

    def __init__(
        self,
        emitted: Layout | None,
        accumulators: Sequence[ir.Accumulator],
        paths: Sequence[Path],
        folded: Mapping[Path, Layout],
        owners: Sequence[tuple[int, int]] = (),
    ) -> None:
        self.emitted = emitted
        self.accumulators = accumulators
        self.numbers = {path: number for number, path in enumerate(paths)}
        self.folded = folded
        self.owners = owners
        # The warning, if any, for each user reducer whose laws have been checked.
        self.verdicts: dict[object, str | None] = {}


class Block(NamedTuple):
    """Some consecutive hashed keys. They are the first axis of the shape of what is finished under them."""

    first: int  # how many keys come before them
    width: int  # the columns of a key
    nested: dict[Path, Any]  # what the dictionaries under them have finished; the same for every block


class Gathered(NamedTuple):
    """The share of a partial that was emitted through one slot."""

    outline: Outline
    partial: Sequence[Part]
    combine: Combine
    path: Path = ()
    shape: Shape = ()
    block: Block | None = None

    @property
    def keys(self) -> int:
        return math.prod(self.shape)

    @property
    def gives_columns(self) -> bool:
        """Whether the keys are hashed ones alone. Any part of the result may then be a `Column`."""
        return self.block is not None and len(self.shape) == 1

    def child(self, name: str | int) -> Gathered:
        return Gathered(self.outline, self.partial, self.combine, (*self.path, name), self.shape, self.block)

    def keyed(self, shape: Shape) -> Gathered:
        return Gathered(self.outline, self.partial, self.combine, self.path, self.shape + shape, self.block)

    def part(self, *names: str) -> Any:
        """The part here, or further down. None if the kernel can never emit to it."""
        number = self.outline.numbers.get(self.path + names)
        return None if number is None else self.partial[number]


class Tally(ABC):
    """A reducer at work in plain Python. Only `by_key` and `histogram` pass `key` and `shape`."""

    @abstractmethod
    def add(self, position: int, value: Any, key: int = 0) -> bool:
        """Take a value; true once nothing later can matter.

        Positions never fall. Other tallies may take those between the spans that this one covers.
        """

    def cover(self, start: int, stop: int) -> None:  # noqa: B027
        """Note that all that was added came from this span, now over. It keeps merged tallies small."""

    def trust(self) -> None:  # noqa: B027
        """Skip the checks of a user's reducer, which the tallies of other hashed keys are to make."""

    def outermost(self) -> list[Tally]:
        """Itself or, if it only passes values on, the tallies that take them."""
        return [self]

    def decided_at(self) -> int | None:
        """For a reducer that stops: the position after which nothing can matter, if there is one yet."""
        return None

    @abstractmethod
    def merge(self, other: Self) -> None:
        """Take over the tally of other spans, earlier or later. That tally is used up."""

    @abstractmethod
    def result(self, shape: Shape = ()) -> Any:
        """The value so far."""


class Reducer(ABC, Generic[Value]):
    """Turns the values that a mapper emits into a `Value`."""

    @abstractmethod
    def step(self, slot: Slot, value: Any) -> bool:
        """Kernel language: emit a value. True if the rest of this record cannot matter."""

    @abstractmethod
    def finish(self, gathered: Gathered, layout: Layout | None) -> Any:
        """The result of stepping values of this layout, which is None if none can be emitted."""

    @abstractmethod
    def tally(self) -> Tally: ...

    def keyed_tally(self) -> Tally:
        """A tally that will be given keys."""
        return self.tally()

    @property
    def stops(self) -> bool:
        """Whether it can end a job before its input does."""
        return False

    @property
    def grows(self) -> bool:
        """Whether its tally may keep every value."""
        return False

    @property
    def cells(self) -> int:
        """How many cells its largest accumulator needs for each key around it."""
        return 1


def finish(reducer: Reducer, outline: Outline, partial: Sequence[Part], combine: Combine) -> Any:
    """A job's value, leaving the partial as it was. Raises NoValueError if there is none yet."""
    return reducer.finish(Gathered(outline, partial, combine), outline.emitted)


def keyed_slot(slot: Slot, size: int, index: Any) -> Slot:
    """Kernel language: one of `size` cells, an np.int32, within each of the slot's own."""
    keys = size if slot.keys is None else slot.keys * size
    if keys > MAX_CELLS:
        raise CompileError(f"keys times emitted elements make {keys} cells, and the limit is {MAX_CELLS}")
    key = index if slot.keys is None else slot.key * np.int32(size) + index
    return Slot(slot.path, keys, key, slot.position, slot.ordinal, slot.interned)
