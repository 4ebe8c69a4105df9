"""Keys divided into ranges of about equal weight, from a sample of each rank's.

Ranges rather than hashes, so that the shares laid end to end are the result in key order.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

SAMPLED_KEYS = 256  # of each table on each rank


class Keys(NamedTuple):
    """A sample of one table."""

    kind: Hashable  # keys of one kind have a total order; None if these may have none
    weighed: list[tuple[Any, float]]  # each key, and the bytes from it up to the next


# These have an item for each of a job's outermost tables of hashed keys.
Sample: TypeAlias = Mapping[int, Keys]
Bounds: TypeAlias = Mapping[int, Sequence[Any]]  # the least key of each share but the first, and of no more


def bounds_of(samples: Iterable[Sample], count: int) -> Bounds:
    """For `count` shares. Later ones may get no keys, and keys with no order all stay in the first."""
    tables: dict[int, list[Keys]] = {}
    for sample in samples:
        for table, keys in sample.items():
            tables.setdefault(table, []).append(keys)
    return {table: _bounds([each for each in keys if each.weighed], count) for table, keys in tables.items()}


def _bounds(samples: list[Keys], count: int) -> list[Any]:
    kinds = {sample.kind for sample in samples}
    if len(kinds) != 1 or None in kinds:
        return []
    weighed = sorted((pair for sample in samples for pair in sample.weighed), key=itemgetter(0))
    total = sum(weight for _, weight in weighed)
    bounds: list[Any] = []
    before = 0.0
    for key, pairs in itertools.groupby(weighed, itemgetter(0)):
        weight = sum(weight for _, weight in pairs)
        if before and len(bounds) + 1 < count and before + weight / 2 >= total * (len(bounds) + 1) / count:
            bounds.append(key)
        before += weight
    return bounds


def thinned(weighed: list[tuple[Any, float]]) -> list[tuple[Any, float]]:
    """At most about SAMPLED_KEYS of them, each with the weight of those that it stands for."""
    weighed = sorted(weighed, key=itemgetter(0))
    step = sum(weight for _, weight in weighed) / SAMPLED_KEYS
    kept: list[tuple[Any, float]] = []
    for key, weight in weighed:
        if kept and kept[-1][1] + weight <= step:
            kept[-1] = kept[-1][0], kept[-1][1] + weight
        else:
            kept.append((key, weight))
    return kept
