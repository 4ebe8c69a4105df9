"""The fixed tree in which an unkeyed user reducer is folded."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias, TypeVar

T = TypeVar("T")
# (level, index): the positions from index << level up to (index + 1) << level.
Node: TypeAlias = tuple[int, int]
CombinePairs: TypeAlias = Callable[[Sequence[T], Sequence[T]], Sequence[T]]


def nodes_covering(start: int, stop: int) -> Iterator[Node]:
    """The fewest nodes that cover these positions."""
    while start < stop:
        level = (stop - start).bit_length() - 1
        if start:
            level = min(level, (start & -start).bit_length() - 1)
        yield level, start >> level
        start += 1 << level


def coalesce(nodes: Iterable[tuple[Node, T | None]], combine: CombinePairs[T]) -> dict[Node, T | None]:
    """Disjoint nodes, with every two siblings replaced by their parent. An empty node holds None."""
    levels = _by_level(nodes)
    kept: dict[Node, T | None] = {}
    while levels:
        level = min(levels)
        row = levels.pop(level)
        kept.update({(level, index): row[index] for index in row if index ^ 1 not in row})
        if parents := [index >> 1 for index in row if index & 1 and index ^ 1 in row]:
            levels[level + 1].update(_parents(row, parents, combine))
    return kept


def root(nodes: Iterable[tuple[Node, T | None]], combine: CombinePairs[T]) -> T | None:
    """The value of the whole tree, if nothing was emitted outside these nodes."""
    levels = _by_level((node, value) for node, value in nodes if value is not None)
    while levels:
        level = min(levels)
        row = levels.pop(level)
        if len(row) == 1 and not levels:
            return row.popitem()[1]
        levels[level + 1].update(_parents(row, {index >> 1 for index in row}, combine))
    return None


def _by_level(nodes: Iterable[tuple[Node, T | None]]) -> defaultdict[int, dict[int, T | None]]:
    levels: defaultdict[int, dict[int, T | None]] = defaultdict(dict)
    for (level, index), value in nodes:
        levels[level][index] = value
    return levels


def _parents(
    row: dict[int, T | None], wanted: Iterable[int], combine: CombinePairs[T]
) -> dict[int, T | None]:
    parents: dict[int, T | None] = {}
    pairs: list[tuple[int, T, T]] = []
    for index in sorted(wanted):
        left, right = row.get(2 * index), row.get(2 * index + 1)
        if left is None or right is None:
            parents[index] = right if left is None else left
        else:
            pairs.append((index, left, right))
    if pairs:
        indexes, lefts, rights = zip(*pairs, strict=True)
        parents.update(zip(indexes, combine(lefts, rights), strict=True))
    return parents
