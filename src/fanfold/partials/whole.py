"""A kernel's partials, with a part for each accumulator: merging them, and seeing if the job is decided."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from fanfold.compiler import ir
from fanfold.partials.formats import Combine, Keyed, Nodes, Owned, Part, Rows
from fanfold.partials.merging import merge_parts

Partial: TypeAlias = tuple[Part, ...]


def merge(
    accumulators: Sequence[ir.Accumulator],
    partials: Sequence[Partial],
    combine: Combine,
    owners: Sequence[tuple[int, int]] = (),
) -> Partial:
    """The partials of disjoint spans as one, leaving them as they were. Of none, the empty partial."""
    if len(partials) == 1 and not any(isinstance(part, Nodes) for part in partials[0]):
        return partials[0]
    owned = dict(owners)
    merged: list[Part] = []
    for place, accumulator in enumerate(accumulators):
        parts: list[Any] = [partial[place] for partial in partials]
        if place in owned:
            merged.append(Owned())
        elif isinstance(accumulator, ir.Dictionary):
            from fanfold.partials.fillings import Ownership  # most jobs have no dictionary
            from fanfold.partials.keyed import merge_keyed

            merged.append(merge_keyed(Ownership.of(accumulators, owners, place, combine), parts))
        else:
            merged.append(merge_parts(accumulator, parts, combine))
    return tuple(merged)


def decided_at(accumulators: Sequence[ir.Accumulator], partial: Partial) -> int | None:
    """The position after which no record can change the value, if there is one yet.

    Dictionaries have no say. In a job that stops they hold only the text of a `first`, beside its position.
    """
    positions = []
    for accumulator, part in zip(accumulators, partial, strict=True):
        if isinstance(part, Keyed | Owned):
            continue
        stops = isinstance(accumulator, ir.Least) and accumulator.stops
        if not (stops and isinstance(part, Rows) and part.filled[0]):
            return None
        positions.append(int(part.rows[0, 0, 0]))
    return max(positions, default=None)
