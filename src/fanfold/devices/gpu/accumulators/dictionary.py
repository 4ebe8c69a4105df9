"""The host's side of a dictionary: it sizes the table, and sets fillings aside.

A table is never rehashed. Once full it is set aside with all that it owns, and a larger one starts empty.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fanfold.devices.gpu.accumulators.hash_table import HashTable
from fanfold.devices.gpu.accumulators.members import Host, Live, MemberTally
from fanfold.devices.gpu.accumulators.storage import WORD, Storage, Words
from fanfold.devices.gpu.drivers.protocol import OutOfDeviceMemory
from fanfold.devices.gpu.tallies import Launch
from fanfold.partials.formats import Interned, Keyed
from fanfold.partials.keyed import Gatherer

_LEAST_SLOTS, _FIRST_SLOTS, _MOST_SLOTS = 4, 1 << 12, 1 << 30
_GROWTH = 8
_LEAST_BYTES = 1 << 15  # however small the host's budget, or there would be a launch for every few records
_TEXT_WORDS = 2  # that a text is first expected to take


class DictionaryTally(MemberTally):
    def __init__(
        self,
        table: HashTable,
        owned: Sequence[tuple[MemberTally, int]],
        host: Host,
        storage: Storage,
        gatherer: Gatherer,
    ) -> None:
        """Each tally that it owns comes with its cells for each key."""
        self._table, self._owned, self._storage, self._gatherer = table, owned, storage, gatherer
        self._workers = host.workers
        self._record_words = table.has_records * (
            len(table.numbers) + _TEXT_WORDS * len(table.dictionary.texts)
        )
        self._size = self._words = 0  # of the table and of the records
        self._keys = self._used_words = self._last_keys = 0
        self._is_fed = False
        self._is_outgrown = False  # whether the keys are too many for the largest table

    def renew(self, keys: int) -> None:
        if not self._size:
            self.limit_bytes = min(self.limit_bytes, max(self._gatherer.limit_bytes, _LEAST_BYTES))
            for tally, _ in self._owned:
                tally.limit_bytes = self.limit_bytes
                tally.renew(0)
            wanted = min(_FIRST_SLOTS, 2 << self._table.dictionary.capacity.bit_length())
            self._size = self._slots_within_limit(wanted, _LEAST_SLOTS)
            # Every thread may be writing a record at once.
            self._words = min((self._size + self._workers) * self._record_words, self._most_words())
        self._keys = self._used_words = self._last_keys = 0
        self._is_fed = False
        self._storage.renew(self._table.slots, self._size + 1)
        self._storage.renew(self._table.records, self._words)
        for tally, cells in self._owned:
            tally.renew((self._size + 1) * cells)

    def _slots_within_limit(self, wanted: int, least: int) -> int:
        slot_bytes = WORD * (1 + self._record_words) + sum(
            each.key_bytes * cells for each, cells in self._owned
        )
        fitting = 1 << max(self.limit_bytes // slot_bytes, 1).bit_length() - 1
        return max(min(wanted, fitting, _MOST_SLOTS), least)

    def _most_words(self) -> int:
        return self.limit_bytes // (2 * WORD)

    def _free_keys(self) -> int:
        return self._size * 5 // 8 - self._keys

    def plan(self, launch: Launch) -> None:
        if self._last_keys > self._free_keys():  # this launch may well be wasted
            larger = self._slots_within_limit(self._size * _GROWTH, self._size)
            if larger > self._size or self._is_outgrown:
                self._start_again(larger, self._words)
        table, storage = self._table, self._storage
        storage.set(table.size, self._size)
        storage.set(table.free_keys, self._free_keys())
        storage.set(table.used_words, self._used_words)
        storage.set(table.free_words, self._words - self._used_words)

    def after(self, launch: Launch, status: Words) -> None:
        self._is_fed, self._last_keys = True, int(status[self._table.new_keys])
        self._keys += self._last_keys
        self._used_words += int(status[self._table.new_words])
        if sum(tally.held_bytes for tally, _ in self._owned) > self.limit_bytes:
            self._start_again(self._size, self._words)

    def make_room(self, status: Words, force: bool) -> bool:
        size, words, is_fed = self._size, self._words, self._is_fed
        needed_words = self._used_words + int(status[self._table.new_words])
        lacks_slots, lacks_words = int(status[self._table.new_keys]) > self._free_keys(), needed_words > words
        if not lacks_slots and not lacks_words:
            return False
        force = force and not is_fed
        if lacks_slots and force and size == _MOST_SLOTS:
            raise OutOfDeviceMemory('one record emits more keys than a GPU\'s table can hold. Use on="cpu".')
        if lacks_slots:
            size = self._slots_within_limit(size * _GROWTH, size * (1 + force))
        if lacks_words:
            words = 2 * needed_words if force else max(min(_GROWTH * needed_words, self._most_words()), words)
        has_grown = size > self._size or words > self._words
        self._is_outgrown = not has_grown
        self._start_again(size, words)
        return is_fed or has_grown

    def _start_again(self, size: int, words: int) -> None:
        self._set_aside()
        self._words = max(words, min(self._words * size // self._size, self._most_words()))
        self._size = size
        self.renew(0)

    def _set_aside(self) -> None:
        if not self._is_fed:
            return
        slots = self._storage.read(self._table.slots)
        live = np.flatnonzero(slots)
        if len(live):
            keys = self._table.keys(slots, live, self._storage.read(self._table.records, self._used_words))
            parts = tuple(tally.take(Live(live, len(slots), cells)) for tally, cells in self._owned)
            self._gatherer.add(Interned(len(live), keys, parts))

    def take(self, live: Live | None) -> Keyed:
        self._set_aside()
        return self._gatherer.take()
