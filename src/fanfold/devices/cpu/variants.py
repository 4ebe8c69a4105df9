"""The variants of a kernel, and choosing one for a job's size and arguments."""

from __future__ import annotations

from fanfold.devices.protocol import Arguments
from fanfold.structs import dataclass


@dataclass(frozen=True)
class Variant:
    width: int
    rows: int | None = None  # which of `find_rows` the gangs keep within
    shares_loops: bool = False  # records run one at a time, and lanes take the steps of their loops


@dataclass(frozen=True)
class RowLength:
    argument: int | None
    constant: int

    def of(self, arguments: Arguments) -> int:
        return self.constant if self.argument is None else int(arguments[self.argument])


@dataclass(frozen=True)
class Traits:
    """All that the choice needs to know of an optimised kernel, for one target."""

    width: int
    register_lanes: int
    is_heavy: bool  # a record is worth a core of its own
    row_lengths: tuple[RowLength, ...]
    shares_loops: bool
    scanned: tuple[int, ...]  # the arguments that are arrays which every record scans
    has_light_spreads: bool

    @property
    def has_variants(self) -> bool:
        return self.is_heavy or bool(self.row_lengths or self.scanned)

    def variant(self, arguments: Arguments, share: int | None) -> Variant:
        """`share` is each thread's positions. Idle lanes cost time, so a few heavy records go narrow."""
        if self.shares_loops:
            return Variant(1, shares_loops=True)
        width, one_register = self.width, self.register_lanes
        if self.is_heavy and share is not None:
            width = min(width, 1 if share <= 1 else one_register if share <= one_register else width)
        long_enough = [
            (length, place)
            for place, row in enumerate(self.row_lengths)
            if (length := row.of(arguments)) >= width > 1
        ]
        return Variant(width, min(long_enough)[1] if long_enough else None)

    def allows(self, variant: Variant, arguments: Arguments) -> bool:
        return variant.rows is None or self.row_lengths[variant.rows].of(arguments) >= 0
