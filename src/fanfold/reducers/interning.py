"""Slots under a dictionary, in compiled code, and the same on the host once the job has run."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fanfold.compiler.emission import Path, Slot, intern
from fanfold.partials import keyed
from fanfold.partials.fillings import Ownership
from fanfold.partials.formats import Keyed
from fanfold.partials.texts import Column, joined
from fanfold.reducers.base import Block, Gathered


def dictionary_path(path: Path) -> Path:
    """Kernel language. It does not start with `path`, so no dictionary around that one owns it."""
    return ("keyed", *path, "keys")


def interned_slot(slot: Slot, key: tuple[Any, ...], capacity: int) -> Slot:
    """Kernel language: the slot for a row of integers and texts. Any keys around it go first in the row."""
    cells = cells_of(slot)
    if cells > 1:
        key = (slot.key % np.int32(cells), *key)
    if slot.interned is not None:
        key = (*slot.interned[0], *key)
    path = dictionary_path(slot.path)
    number = intern(Slot(path, None, 0, slot.position, slot.ordinal), key, capacity)
    return Slot((*path, "values"), capacity, number, slot.position, slot.ordinal, (key, capacity))


def cells_of(slot: Slot) -> int:
    """Kernel language: how many dense keys lie between a slot and the dictionary above it, or the top."""
    if slot.keys is None:
        return 1
    return slot.keys if slot.interned is None else slot.keys // slot.interned[1]


def cells_around(gathered: Gathered) -> int:
    """The slot's `cells_of`."""
    return math.prod(gathered.shape[0 if gathered.block is None else 1 :])


class Interning:
    """What was emitted through an `interned_slot`."""

    def __init__(self, gathered: Gathered) -> None:
        outline = gathered.outline
        self._gathered = gathered
        self._path = dictionary_path(gathered.path)
        place = outline.numbers[self._path]
        self._ownership = Ownership.of(outline.accumulators, outline.owners, place, gathered.combine)
        part = gathered.partial[place]
        assert isinstance(part, Keyed)
        self._part = part
        self.is_spilled = keyed.is_spilled(self._ownership, part)

    @classmethod
    def at(cls, gathered: Gathered) -> Interning | None:
        """None if the kernel can never emit there."""
        return cls(gathered) if dictionary_path(gathered.path) in gathered.outline.numbers else None

    def blocks(self) -> Iterator[tuple[list[Column], Gathered]]:
        """In key order and at least once: some keys' columns, and what those keys were given."""
        first = 0
        nested: dict[Path, Any] = {}
        for filling in keyed.in_order(self._ownership, self._part):
            partial = list(self._gathered.partial)
            for place, part in zip(self._ownership.owned, filling.parts, strict=True):
                partial[place] = part
            keys = joined([filling.keys], self._ownership.dictionary.texts)
            path, block = (*self._path, "values"), Block(first, len(keys), nested)
            yield (
                keys,
                self._gathered._replace(partial=partial, path=path, shape=(filling.count,), block=block),
            )
            first += filling.count
