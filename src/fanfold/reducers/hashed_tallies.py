"""Hashed keys in plain Python: any that can be hashed, each with a tally of its own."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fanfold.errors import ArgumentError, InputError
from fanfold.reducers.base import Reducer, Shape, Tally
from fanfold.reducers.values import object_array, sequence
from fanfold.results import KeyedResult
from fanfold.results.building import column_of

NOT_A_PAIR = "under ff.by_key and ff.group a mapper emits (key, value) pairs: to count keys, emit (key, 1)"

_CHECKED_KEYS = 4  # whose values are tried against the laws of a user's reducer


class _Entry:
    __slots__ = ("key", "rank", "tally")

    def __init__(self, key: Any, rank: tuple[int, int], tally: Tally) -> None:
        self.key = key  # of those that are equal, such as 1 and 1.0, the first emitted
        self.rank = rank  # sorts keys by when they were first emitted
        self.tally = tally

    def __reduce__(self) -> tuple[Any, ...]:
        return _Entry, (self.key, self.rank, self.tally)


class HashedTally(Tally):
    def __init__(self, reducer: Reducer, finish: Callable[[Any, Any], Any] | None = None) -> None:
        """`finish(key, tally)`, if given, makes each key's value. It leaves a key out by giving None."""
        self._reducer = reducer
        self._finish = finish
        self._cells: dict[int, dict[Any, _Entry]] = {}  # one for each dense key around these
        self._checked_keys = _CHECKED_KEYS

    def add(self, position: int, value: Any, key: int = 0) -> bool:
        if not isinstance(value, tuple | list) or len(value) != 2:
            raise ArgumentError(NOT_A_PAIR)
        name, item = value
        try:
            entry = self._cells[key][name]
        except (KeyError, TypeError):
            entry = None
        if entry is None:
            entry = self._enter(self._cells.setdefault(key, {}), _plain(name), position)
        entry.tally.add(position, item)
        return False

    def _enter(self, entries: dict[Any, _Entry], key: Any, position: int) -> _Entry:
        try:
            entry = entries.get(key)
        except TypeError as error:
            raise ArgumentError(f"a key must be hashable ({error}): use a tuple or a frozenset") from None
        if entry is None:
            entry = entries[key] = _Entry(key, (position, len(entries)), self._reducer.keyed_tally())
        return entry

    def merge(self, other: Self) -> None:
        for cell, theirs in other._cells.items():
            entries = self._cells.setdefault(cell, {})
            for key, entry in theirs.items():
                if (mine := entries.setdefault(key, entry)) is not entry:
                    mine.tally.merge(entry.tally)
                    if entry.rank < mine.rank:
                        mine.key, mine.rank = entry.key, entry.rank

    def trust(self) -> None:
        self._checked_keys = 0

    def result(self, shape: Shape = ()) -> Any:
        results = [self._mapping(self._cells.get(cell, {})) for cell in range(math.prod(shape))]
        return object_array(results, shape) if shape else results[0]

    def _mapping(self, entries: dict[Any, _Entry]) -> KeyedResult:
        by_key = _in_key_order(list(entries.values()))
        ordered = sorted(entries.values(), key=operator.attrgetter("rank")) if by_key is None else by_key
        for entry in ordered[self._checked_keys :]:
            entry.tally.trust()
        if self._finish is None:
            pairs = [(entry.key, entry.tally.result()) for entry in ordered]
        else:
            finished = ((entry.key, self._finish(entry.key, entry.tally)) for entry in ordered)
            pairs = [pair for pair in finished if pair[1] is not None]
        keys, values = ([pair[side] for pair in pairs] for side in (0, 1))
        return KeyedResult(column_of(keys), column_of(values), ordered=by_key is not None)


def _in_key_order(entries: list[_Entry]) -> list[_Entry] | None:
    """None if the keys do not all compare, as numbers and strings do not, or have no total order, as sets."""
    try:
        entries.sort(key=operator.attrgetter("key"))
        return entries if all(a.key < b.key for a, b in itertools.pairwise(entries)) else None
    except TypeError:
        return None


def _plain(key: Any) -> Any:
    """With Python's numbers and texts for NumPy's."""
    if isinstance(key, np.number | np.bool_ | np.character | np.void):
        key = key.item()
    if type(key) is tuple or (isinstance(key, tuple) and hasattr(key, "_fields")):
        return sequence(type(key), map(_plain, key))
    if isinstance(key, float) and math.isnan(key):
        raise InputError("NaN cannot be a key, as it does not equal itself")
    return key
