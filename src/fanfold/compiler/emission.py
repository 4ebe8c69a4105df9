"""How a reducer's kernel-language `step` reaches accumulators. These calls exist only in compiled code.

An accumulator is made by the first call that names its path, and found by that path afterwards.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from fanfold.compiler.intrinsics import compiled_only

Path: TypeAlias = tuple[str | int, ...]


class Slot(NamedTuple):
    """Where an emitted value goes. `path` and `keys` are known while compiling."""

    path: Path
    keys: int | None  # how many cells the accumulators here have
    key: Any  # the cell, an integer below `keys`; 0 if there are no keys
    position: int  # the record's number
    ordinal: int  # how many values the record emitted before this one
    interned: Any = None  # if a dictionary owns what is here: the row that it was given, and its capacity

    def child(self, name: str | int) -> Slot:
        return Slot((*self.path, name), self.keys, self.key, self.position, self.ordinal, self.interned)


def add(slot: Slot, number: Any) -> None:
    """Emit to an `ir.Sum` of the number's type."""
    compiled_only()


def keep_least(slot: Slot, row: tuple[Any, ...], keep: int = 1, stops: bool = False) -> None:
    """Emit a row of signed integers to an `ir.Least`."""
    compiled_only()


def summarise(slot: Slot, squares: tuple[tuple[str, int], ...], least: str, greatest: str) -> None:
    """Make the promise of an `ir.Summary`, for the slot's float sum and those of its children that exist."""
    compiled_only()


def append(slot: Slot, row: tuple[Any, ...], cells: int = 1, keep: int = 0, descending: bool = False) -> None:
    """Emit a row of scalars and texts to an `ir.Append`. That has no keys: put the slot's key in the row."""
    compiled_only()


def intern(slot: Slot, key: tuple[Any, ...], capacity: int) -> Any:
    """The np.int32 number of a row of integers and texts in an `ir.Dictionary`, at the slot's path.

    The dictionary owns the accumulators whose paths start with its own. Dictionaries do not nest.
    """
    compiled_only()


def fold(slot: Slot, value: Any, combine: Callable[[Any, Any], Any], identity: Any) -> None:
    """Emit to an `ir.Fold`, whose layout is the join of the value's, the identity's and `combine`'s."""
    compiled_only()


def spread(count: int, values_at: Callable[[int], Any], step: Callable[[Slot, Any], Any]) -> Totals:
    """Run an `ir.Spread`: `step` takes what `values_at(index)` returns or yields, as in a whole job."""
    compiled_only()


class Totals(NamedTuple):
    """What a `spread` leaves."""

    example: Any  # a value of the layout that was emitted, holding zeros; None if nothing can be
    arrays: dict[Path, Any]  # each accumulator's int64 array, as `ir.Spread` describes
