"""The tuples that a window holds, as columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fanfold.stream.values import Columns, Selection, Values, concatenate, select


class Window(NamedTuple):
    """What a window emits. It covers times, or a key's tuples by number, from `start` up to `end`."""

    key: Any
    start: Any
    end: Any
    value: Any


class Rows(NamedTuple):
    """Stored state holds these by name and in this order."""

    values: Values
    keys: Values | None
    times: NDArray[Any]  # in a window by count, each tuple's number among its key's
    cutoffs: NDArray[Any]  # it came too late for windows that end by this time
    offsets: NDArray[np.int64]
    lanes: NDArray[np.int64]  # a digest of each lane's name

    @property
    def size(self) -> int:
        return len(self.times)

    def select(self, selection: Selection) -> Rows:
        return Rows._make(None if column is None else select(column, selection) for column in self)


def joined(parts: Sequence[Rows]) -> Rows:
    values, keys, *numbers = zip(*parts, strict=True)
    return Rows._make(
        (concatenate(values), None if keys[0] is None else concatenate(keys), *map(np.concatenate, numbers))
    )


class Closed(NamedTuple):
    """A window of every key that has rows, which are in the order in which they are reduced."""

    start: Any
    end: Any
    rows: Rows


def places_by_key(keys: Values) -> dict[Any, list[int]]:
    """In order of each key's first row."""
    places: dict[Any, list[int]] = {}
    for place, key in enumerate(_hashable(keys)):
        places.setdefault(key, []).append(place)
    return places


def _hashable(keys: Values) -> Sequence[Any]:
    if isinstance(keys, Columns):
        return list(zip(*map(_hashable, keys.fields), strict=True))
    return keys if isinstance(keys, list) else keys.tolist()
