"""Windows by count. Window k covers a key's tuples from number k * slide up to k * slide + length."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.stream.bolts.windows.arrivals import Released
from fanfold.stream.bolts.windows.rows import Closed, Rows, joined, places_by_key


@dataclass
class _Key:
    """It always holds its latest row, from which a restart learns its count."""

    count: int = 0
    window: int = 0  # the first that is open
    held: list[Rows] = field(default_factory=list)


class ByCount:
    def __init__(self, length: int, slide: int) -> None:
        self._length, self._slide = length, slide
        self._keys: dict[Any, _Key] = {}
        self._full: dict[Any, _Key] = {}
        self.size = 0

    def facts(self) -> dict[str, Any]:
        return {}

    def restore(self, facts: dict[str, Any], parts: list[Rows]) -> None:
        for key, rows in _by_key(joined(parts)) if parts else ():
            count = int(rows.times[-1]) + 1
            state = self._keys[key] = _Key(count, max((count - self._length) // self._slide + 1, 0), [rows])
            self.size += rows.size
            self._trim(state)

    def held(self) -> list[Rows]:
        return [rows for state in self._keys.values() for rows in state.held]

    def admit(self, lane: str, released: Released) -> tuple[Rows, NDArray[np.intp]]:
        values, keys, _ = released.columns
        zeros = np.zeros(len(released.offsets), np.int64)
        parts = []
        for key, rows in _by_key(Rows(values, keys, zeros, zeros, released.offsets, zeros)):
            state = self._keys.setdefault(key, _Key())
            parts.append(rows._replace(times=np.arange(state.count, state.count + rows.size)))
            state.held.append(parts[-1])
            state.count += rows.size
            self.size += rows.size
            self._full[key] = state
        return joined(parts), np.zeros(0, np.intp)

    def close(self, waited_for: set[str] | None) -> Iterator[Closed]:
        """The windows that are full; or with None, every window that has a tuple."""
        needed = 1 if waited_for is None else self._length
        for state in (self._keys if waited_for is None else self._full).values():
            if state.window * self._slide + needed <= state.count:
                state.held = [rows := joined(state.held)]
                first = int(rows.times[0])
                while (start := state.window * self._slide) + needed <= state.count:
                    end = min(start + self._length, state.count)
                    yield Closed(start, end, rows.select(slice(start - first, end - first)))
                    state.window += 1
            self._trim(state)
        self._full.clear()
        if waited_for is None:
            self._keys, self.size = {}, 0

    def _trim(self, state: _Key) -> None:
        if (surplus := min(state.window * self._slide, state.count - 1) - int(state.held[0].times[0])) > 0:
            rows = joined(state.held)
            state.held = [rows.select(np.arange(surplus, rows.size))]  # a copy, which frees the rest
            self.size -= surplus


def _by_key(rows: Rows) -> Iterator[tuple[Any, Rows]]:
    if rows.keys is None:
        yield None, rows
    else:
        for key, places in places_by_key(rows.keys).items():
            yield key, rows.select(np.array(places))
