"""Finds the row of a column that holds a key."""

from __future__ import annotations

from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import at
from fanfold.errors import InputError
from fanfold.library.lookup.columns import Column, Integers

MAX_KEYS = 1 << 30
_TAG_BITS = 31
_ROW_BITS = 32
_EMPTY = np.uint64(2**64 - 1)  # above every tag
# A table that stays in the cache can afford more gaps, which make probes end predictably.
_CACHED_KEYS = 1 << 12
_DENSE_SLACK = 8  # integers are looked up directly if at least one in this many is a key


class Index:
    """Open addressing with linear probing. A slot holds a tag, the top of a key's hash, and then its row.

    Slots are in order of tag, and the last run goes past the end instead of wrapping. So one sort places
    all the keys, and a probe stops at the first greater tag.
    """

    def __init__(self, keys: Column, size: int) -> None:
        if size > MAX_KEYS:
            raise InputError(f"a lookup table has at most {MAX_KEYS:,} keys, not {size:,}")
        bits = min((size - 1).bit_length() + (3 if size <= _CACHED_KEYS else 1), _TAG_BITS)
        self.keys = keys
        self.shift = np.uint64(_TAG_BITS - bits)
        rows = np.arange(size)
        entries = np.sort(keys.hashes(size) >> 64 - _TAG_BITS << _ROW_BITS | rows.view(np.uint64))
        homes = (entries >> _ROW_BITS + self.shift).view(np.int64)
        places = np.maximum.accumulate(homes - rows) + rows
        self.slots = np.full(max(1 << bits, int(places[-1]) + 1) + 1, _EMPTY)
        self.slots[places] = entries

    def find(self, key: Any) -> Any:
        """The key's row, or -1."""
        return _probe(self, key)


def _probe(index: Index, key: Any) -> Any:
    tag = index.keys.hash_of(key) >> 64 - _TAG_BITS
    place = np.int64(tag >> (index.shift & 63))
    while True:
        entry = at(index.slots, place)
        row = np.int64(np.uint32(entry))
        if entry >> _ROW_BITS > tag:
            return np.int64(-1)
        if entry >> _ROW_BITS == tag and index.keys.holds(row, key):
            return row
        place += 1


class IntegerIndex(Index):
    """Keys that lie close together need no hash. Which way is taken is decided at run time."""

    keys: Integers

    def __init__(self, keys: Integers, size: int) -> None:
        low, high = int(keys.data.min()), int(keys.data.max())
        self.is_dense = high - low < min(_DENSE_SLACK * size + _CACHED_KEYS, MAX_KEYS)
        super().__init__(*((Integers(keys.data[:1], False), 1) if self.is_dense else (keys, size)))
        self.keys = keys
        self.low = np.uint64(low % 2**64)
        self.span = np.uint64(high - low + 1 if self.is_dense else 0)
        self.rows = np.full(int(self.span) + 1, -1, np.int32)
        if self.is_dense:
            self.rows[(keys.data.astype(np.uint64) - self.low).view(np.int64)] = np.arange(size)

    def find(self, key: Any) -> Any:
        if key is None:
            return np.int64(-1)
        if not self.is_dense:
            return _probe(self, key)
        bits, fits = self.keys.bits_of(key)
        return np.int64(at(self.rows, np.int64(min(bits - self.low, self.span) if fits else self.span)))


def index_of(keys: Column, size: int) -> Index:
    """For one or more keys, which are distinct."""
    return IntegerIndex(keys, size) if isinstance(keys, Integers) else Index(keys, size)
