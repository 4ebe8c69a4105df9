"""What each kind of accumulator drains into. An unkeyed accumulator is written as one with one key."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.types import Number
from fanfold.structs import dataclass

if TYPE_CHECKING:
    from fanfold.partials.spilling import Stored

# A text is two columns: all its bytes end to end as uint8, then each row's length as int64.
Columns: TypeAlias = tuple[NDArray[Any], ...]


@dataclass(frozen=True)
class Digits:
    """An `ir.Sum`: digits[r, key] counts units of 2 ** (ir.DIGIT_BITS * (low + r)), and may be any int64."""

    low: int
    digits: NDArray[np.int64]  # (rows, keys); there may be no rows
    specials: NDArray[np.uint8]  # (keys,), of ir.SAW_ flags

    def cut(self, keys: slice | NDArray[np.intp]) -> Digits:
        return Digits(self.low, self.digits[:, keys], self.specials[keys])

    def contiguous_rows(self) -> NDArray[np.int64]:
        """The digits as a native loop reads them: a row's keys are adjacent, though rows may lie apart."""
        return self.digits if self.digits.strides[1] == self.digits.itemsize else self.digits.copy()


@dataclass(frozen=True)
class Rows:
    """An `ir.Least`: each key's first `filled[key]` rows count, in no particular order."""

    rows: NDArray[np.int64]  # (keys, at most keep, words)
    filled: NDArray[np.int64]  # (keys,)

    def cut(self, keys: slice) -> Rows:
        return Rows(self.rows[keys], self.filled[keys])


@dataclass(frozen=True)
class Runs:
    """An `ir.Append`: for each span in any order, its first position and its rows in order."""

    runs: tuple[tuple[int, Columns], ...]
    is_canonical: bool = False  # whether every NaN is known to have the bits that results give it


@dataclass(frozen=True)
class Nodes:
    """An unkeyed `ir.Fold`: disjoint nodes of the fixed tree, that together cover the positions fed.

    Node (level, index) covers positions from index << level up to (index + 1) << level. Its row is None
    if nothing was emitted there.
    """

    nodes: dict[tuple[int, int], tuple[Number, ...] | None]


@dataclass(frozen=True)
class Cells:
    """A keyed `ir.Fold`."""

    present: NDArray[np.bool_]  # (keys,)
    columns: Columns  # each (keys,)


@dataclass(frozen=True)
class Interned:
    """One filling of an `ir.Dictionary`: its distinct keys in order of number, and what it owns.

    The parts are in the kernel's order, and cut down to `count * cells` keys.
    """

    count: int
    keys: Columns
    parts: tuple[Part, ...]
    ordered: bool = False  # true only of what `fillings.merged` makes


# Ordered fillings pickled on disk, each with its first key. All the keys of one are below those of the next.
Run: TypeAlias = "tuple[tuple[tuple[int | bytes, ...], Stored], ...]"


@dataclass(frozen=True)
class Keyed:
    """An `ir.Dictionary` with all that it owns. A key may be in several fillings."""

    fillings: tuple[Interned, ...]
    runs: tuple[Run, ...] = ()


@dataclass(frozen=True)
class Owned:
    """Holds the place of an accumulator whose data is in its dictionary's part."""


Part: TypeAlias = Digits | Rows | Runs | Nodes | Cells | Keyed | Owned

# Applies a fold's function to each pair of rows, and raises what the function raises.
Combine: TypeAlias = Callable[[ir.Fold, Columns, Columns], Columns]
