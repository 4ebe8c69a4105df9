"""Keys that are not known in advance, taken a range at a time and numbered alike on every rank."""

from __future__ import annotations

from collections.abc import Sequence

from fanfold.partials import sorting
from fanfold.partials.fillings import Key, Ordered, Ownership, merged_parts
from fanfold.partials.formats import Columns, Interned, Keyed
from fanfold.partials.keyed import in_order
from fanfold.partials.spilling import size_of
from fanfold.partials.texts import joined, packed


class KeyCursor:
    """Walks one rank's keys in order, from memory or from disk."""

    def __init__(self, ownership: Ownership, part: Keyed, step_bytes: int) -> None:
        self._ownership = ownership
        self._step_bytes = step_bytes
        self._fillings = in_order(ownership, part)
        self._following: Interned | None = next(self._fillings)
        self._move_on()

    def _move_on(self) -> None:
        assert self._following is not None
        self._filling = self._following
        self._following = next((filling for filling in self._fillings if filling.count), None)
        self._ordered = Ordered(self._ownership, self._filling)
        self._row = 0

    def proposal(self) -> Key | None:
        """A key such that those below it fill about one step. None if all that are left do."""
        if self._row == self._filling.count and self._following is not None:
            self._move_on()
        count = self._filling.count
        stop = self._row + max(self._step_bytes * count // max(size_of(self._filling), 1), 1)
        if stop < count:
            return self._ordered.key(stop)
        return None if self._following is None else Ordered(self._ownership, self._following).key(0)

    def below(self, bound: Key | None) -> Interned:
        """Its next keys, up to the least of the ranks' proposals."""
        start = self._row
        self._row = self._filling.count if bound is None else self._ordered.count_below(bound)
        return self._ordered.cut(start, self._row)


def widened(ownership: Ownership, mine: Interned, keys: Sequence[Columns], rank: int) -> Interned:
    """This rank's filling over the keys of every rank, in order. It has the identity for those it lacks."""
    texts = ownership.dictionary.texts
    union, places = sorting.distinct(joined(keys, texts))
    start = sum(len(columns[-1]) for columns in keys[:rank])  # the last column has one item for each key
    count = len(union[0])
    return Interned(
        count, packed(union), merged_parts(ownership, [mine], places[start:], count), ordered=True
    )
