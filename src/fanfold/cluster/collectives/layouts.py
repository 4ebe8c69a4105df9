"""Parts with a fixed number of keys, laid out alike on every rank so that MPI can reduce them.

Each rank says what room its part needs, as a few words. The greatest of each word settles the layout.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.partials.formats import Cells, Combine, Digits, Part, Rows
from fanfold.partials.merging import merge_cells, merge_rows, trimmed

if TYPE_CHECKING:
    from fanfold.cluster.collectives.lanes import Operation

_GREATEST = 2**63 - 1
_NO_DIGIT = -(2**31)


class Layout(Protocol):
    def needs(self) -> list[int]: ...

    def arrays(self, needs: Sequence[int], ranks: int) -> list[tuple[NDArray[Any], Operation]]:
        """This rank's, given the greatest needs of all."""

    def part(self, needs: Sequence[int], totals: Sequence[NDArray[Any]]) -> Part | None:
        """From the reduced arrays. None if a user's function raised on the way."""


def layout_of(
    accumulator: ir.Accumulator, part: Part, combine: Combine, errors: list[Exception]
) -> Layout | None:
    """None for a part whose size varies. What a user's function raises on this rank is put in `errors`."""
    match accumulator, part:
        case ir.Sum(), Digits():
            return _Limbs(trimmed(part))
        case ir.Least(keep=1, types=(_,)), Rows():
            return _Minima(part)
        case ir.Least() as least, Rows():
            return _LeastRows(least, part)
        case ir.Fold() as fold, Cells():
            return _FoldedCells(fold, part, combine, errors)
    return None


@dataclass(frozen=True)
class _Limbs:
    """An exact sum. If the ranks' digits together might overflow, each first carries its upper half."""

    mine: Digits

    def needs(self) -> list[int]:
        low, digits, specials = self.mine.low, self.mine.digits, int(self.mine.specials.any())
        if not len(digits):
            return [_NO_DIGIT, _NO_DIGIT, 0, specials]
        return [-low, low + len(digits), min(max(int(digits.max()), -int(digits.min())), _GREATEST), specials]

    def arrays(self, needs: Sequence[int], ranks: int) -> list[tuple[NDArray[Any], Operation]]:
        below, high, largest, has_specials = needs
        digits, start = self.mine.digits, self.mine.low + below
        crowded = largest * ranks >= _GREATEST
        shape = max(high + below, 0) + crowded, digits.shape[1]
        if digits.shape == shape:
            limbs = np.ascontiguousarray(digits)
        else:
            limbs = np.zeros(shape, np.int64)
            if crowded and len(digits):
                limbs[start : start + len(digits)] = digits & (1 << ir.DIGIT_BITS) - 1
                limbs[start + 1 : start + 1 + len(digits)] += digits >> ir.DIGIT_BITS
            elif len(digits):
                limbs[start : start + len(digits)] = digits
        return [(limbs, "sum"), (_as_words(self.mine.specials[: None if has_specials else 0]), "or")]

    def part(self, needs: Sequence[int], totals: Sequence[NDArray[Any]]) -> Part:
        limbs, specials = totals
        keys = limbs.shape[1]
        flags = specials.view(np.uint8)[:keys] if len(specials) else np.zeros(keys, np.uint8)
        return Digits(-needs[0] if len(limbs) else 0, limbs, flags)


def _as_words(flags: NDArray[Any]) -> NDArray[np.int64]:
    words = np.zeros(-(-len(flags) // 8), np.int64)
    words.view(np.uint8)[: len(flags)] = flags
    return words


@dataclass(frozen=True)
class _Minima:
    """One word for each key."""

    mine: Rows

    def needs(self) -> list[int]:
        return []

    def arrays(self, needs: Sequence[int], ranks: int) -> list[tuple[NDArray[Any], Operation]]:
        words = np.full(len(self.mine.filled), _GREATEST, np.int64)
        if self.mine.rows.shape[1]:
            np.copyto(words, self.mine.rows[:, 0, 0], where=self.mine.filled > 0)
        return [(words, "min"), (_as_words(self.mine.filled), "or")]

    def part(self, needs: Sequence[int], totals: Sequence[NDArray[Any]]) -> Part:
        words, filled = totals
        return Rows(words.reshape(-1, 1, 1), filled.view(np.uint8)[: len(words)].astype(np.int64))


@dataclass(frozen=True)
class _LeastRows:
    """A record for each key, with room for as many rows as all the ranks might have."""

    least: ir.Least
    mine: Rows

    def needs(self) -> list[int]:
        return [int(self.mine.filled.max(initial=0))]

    def arrays(self, needs: Sequence[int], ranks: int) -> list[tuple[NDArray[Any], Operation]]:
        depth = max(min(needs[0] * ranks, self.least.keep), 1)
        dtype = [("rows", np.int64, (depth, len(self.least.types))), ("filled", np.int64)]
        records = np.zeros(len(self.mine.filled), dtype)
        self._write(self.mine, records)
        return [(records, self._fold)]

    def _fold(self, incoming: NDArray[Any], total: NDArray[Any]) -> None:
        self._write(merge_rows(self.least, [self._read(incoming), self._read(total)], len(total)), total)

    @staticmethod
    def _write(part: Rows, records: NDArray[Any]) -> None:
        rows = part.rows[:, : records["rows"].shape[1]]
        records["rows"][:, : rows.shape[1]], records["filled"] = rows, part.filled

    @staticmethod
    def _read(records: NDArray[Any]) -> Rows:
        return Rows(records["rows"].copy(), records["filled"].copy())

    def part(self, needs: Sequence[int], totals: Sequence[NDArray[Any]]) -> Part:
        return self._read(totals[0])


@dataclass(frozen=True)
class _FoldedCells:
    """A record for each key. An exception cannot pass through MPI, so the records are marked instead."""

    fold: ir.Fold
    mine: Cells
    combine: Combine
    errors: list[Exception] = field(repr=False)

    def needs(self) -> list[int]:
        return []

    def arrays(self, needs: Sequence[int], ranks: int) -> list[tuple[NDArray[Any], Operation]]:
        columns = [(f"column{number}", value.type.dtype) for number, value in enumerate(self.fold.left)]
        dtype = np.dtype([*columns, ("present", np.bool_), ("failed", np.bool_)], align=True)
        records = np.zeros(len(self.mine.present), dtype)
        self._write(self.mine, records)
        return [(records, self._fold)]

    def _fold(self, incoming: NDArray[Any], total: NDArray[Any]) -> None:
        total["failed"] |= incoming["failed"]
        try:
            parts = [self._read(incoming), self._read(total)]
            self._write(merge_cells(self.fold, parts, len(total), self.combine), total)
        except Exception as error:
            self.errors.append(error)
            total["failed"] = True

    @staticmethod
    def _write(part: Cells, records: NDArray[Any]) -> None:
        records["present"] = part.present
        for number, column in enumerate(part.columns):
            records[f"column{number}"] = column

    def _read(self, records: NDArray[Any]) -> Cells:
        columns = tuple(records[f"column{number}"].copy() for number in range(len(self.fold.left)))
        return Cells(records["present"].copy(), columns)

    def part(self, needs: Sequence[int], totals: Sequence[NDArray[Any]]) -> Part | None:
        return None if totals[0]["failed"].any() else self._read(totals[0])
