"""A dictionary's table: open addressing, in memory reserved for its largest size.

A search tries `home ^ 0`, `home ^ 1` and so on, which uses up one cache line before it needs another.

An entry is a key's signature, its number plus one, and each text's offset in its arena. The entries are
also listed in order of number. The table grows in place, by being cleared and filled again from that list.
If keys collide far more than chance would have them, it is filled again with another multiplier.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from fanfold.compiler import ir
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators import heap, signatures
from fanfold.devices.cpu.codegen.function import Module
from fanfold.devices.cpu.codegen.text import pointer_to
from fanfold.devices.cpu.codegen.words import Word

# The slots of the state. SHIFT takes a hash to an index. ROOM is the count at which the table is rebuilt,
# CREDIT the bytes that may be added before the host is asked, and PATIENCE the collisions to put up with.
TABLE, SHIFT, MULTIPLIER, LIST, COUNT, ROOM, CREDIT, PATIENCE, HOST, ARENAS = range(10)
# What `find` gives instead of a number.
ASK_HOST, NO_MEMORY = -1, -2

_FIRST_BITS = 9
# A collision costs a mispredicted branch, and an empty entry costs nothing while the table is in the
# cache. For tables of up to so many bits, one entry in so many is used. Integers are found so quickly
# that a second cache miss for one key in thirty would show.
_TEXT_SPARSENESS = ((15, 16), (17, 4), (64, 2))
_INTEGER_SPARSENESS = ((15, 16), (18, 8), (64, 4))
_FIRST_PATIENCE, _PATIENCE_PER_KEY = 256, 2
_MULTIPLIERS_TRIED = 4
_AHEAD = 64


class HashTable:
    def __init__(self, dictionary: ir.Dictionary) -> None:
        self.dictionary = dictionary
        self.words = len(dictionary.types)
        self.listed_slots = self.words + 1 + len(dictionary.texts)
        self.entry_slots = max(1 << (self.listed_slots - 1).bit_length(), 2)
        self.state_slots = ARENAS + len(dictionary.texts) * heap.ARENA_SLOTS
        self._sparseness = _TEXT_SPARSENESS if dictionary.texts else _INTEGER_SPARSENESS
        self.most_bits = next(bits for bits in range(1, 64) if self.room_in(bits) >= dictionary.capacity)
        self.first_bits = min(_FIRST_BITS, self.most_bits)
        # A table that has just grown is half as full as it may be.
        self.key_bytes = (2 * self._sparseness[-1][1] * self.entry_slots + self.listed_slots) * frame.SLOT

    def room_in(self, bits: int) -> int:
        return (1 << bits) // next(sparseness for most, sparseness in self._sparseness if bits <= most)

    def initial_state(self, bits: int) -> dict[int, int]:
        golden_ratio = signatures.GOLDEN_RATIO - (1 << 64)
        return {
            SHIFT: 64 - bits,
            MULTIPLIER: golden_ratio,
            ROOM: self.room_in(bits),
            PATIENCE: _FIRST_PATIENCE,
        }

    def home(self, state: Word, signature: Sequence[Word]) -> Word:
        """The index at which the search for a key starts."""
        hashed = signatures.hash_of(signature, state.slot(MULTIPLIER).load("i64"))
        return hashed >> state.slot(SHIFT).load("i64")

    def entry(self, table: Word, index: Word) -> Word:
        return table.slot(index * self.entry_slots)

    def holds(self, entry: Word, signature: Sequence[Word]) -> Word:
        """An empty entry seems to hold the key whose words are all zero."""
        differences = [entry.slot(place).load("i64") ^ word for place, word in enumerate(signature)]
        return functools.reduce(operator.or_, differences, entry.code.constant("i64", 0)).eq(0)

    def number_in(self, entry: Word) -> Word:
        """Negative if the entry is empty."""
        return entry.slot(self.words).load("i32") - 1

    def write_find(self, module: Module, name: str, key_bytes: int, width: int) -> None:
        """`name(state, *key)` gives a key's number. Whatever the credit, one gang's keys are let in."""
        parameters = {"state": "ptr"} | {f"column{place}": "i64" for place in range(self.words)}
        code = module.function(name, "i32", parameters, "internal")
        state, *key = code.parameters
        signature = signatures.signature(self.dictionary, key)
        with code.loop("attempt") as attempts:
            vacancy, collisions = self._search(state, key, signature)
            count = state.slot(COUNT).load("i64")
            is_over = state.slot(CREDIT).load("i64").lt(0) & count.gt(width - 1)
            with code.when(count.eq(self.dictionary.capacity) | is_over, likely=False):
                code.give(ASK_HOST)
            patience = state.slot(PATIENCE).update(lambda old: old + _PATIENCE_PER_KEY - collisions)
            attempts.leave_unless(count.eq(state.slot(ROOM).load("i64")) | patience.lt(0))
            code.do(module.call("void", self._rebuilder(module, name), [state]))
        offsets, cost = [], count.like(key_bytes)
        for number, place in enumerate(self.dictionary.texts):
            offsets.append(heap.append_text(_arena(state, number), key[place], key[place + 1], NO_MEMORY))
            cost += key[place + 1]
        for target in vacancy, self._listed(state, count):
            for place, word in enumerate([*signature, count + 1, *offsets]):
                target.slot(place).store(word)
        state.slot(COUNT).store(count + 1)
        state.slot(CREDIT).update(lambda credit: credit - cost)
        code.do(f"ret {count.resize('i32')}")

    def _listed(self, state: Word, number: Word) -> Word:
        return state.slot(LIST).load("ptr").slot(number * self.listed_slots)

    def _search(
        self, state: Word, key: Sequence[Word] | None, signature: Sequence[Word]
    ) -> tuple[Word, Word]:
        """The first empty entry and the steps to it. The function returns early if it finds the `key`."""
        code, table, home = state.code, state.slot(TABLE).load("ptr"), self.home(state, signature)
        steps = code.holding(home.like(0))
        with code.loop("probe") as probes:
            entry = self.entry(table, home ^ steps.get())
            number = self.number_in(entry)
            probes.leave_unless(number.gt(-1))
            if key is not None:
                with code.when(self.holds(entry, signature)), code.when(self._has_texts(state, entry, key)):
                    code.give(number)
            steps.set(steps.get() + 1)
        return entry, steps.get()

    def _has_texts(self, state: Word, entry: Word, key: Sequence[Word]) -> Word:
        code = state.code
        same = code.holding(code.constant("i1", True))
        for number, place in enumerate(self.dictionary.texts):
            address, size = key[place : place + 2]
            with code.when(size.gt(signatures.SHORT_TEXT)):
                texts = _arena(state, number).slot(heap.ARENA_ADDRESS).load("ptr")
                kept = texts.at(entry.slot(self.words + 1 + number).load("i64"))
                same.set(same.get() & _are_equal(kept, pointer_to(address), size))
        return same.get()

    def _rebuilder(self, module: Module, stem: str) -> str:
        name = f"{stem}.rebuild"
        code = module.function(name, "void", {"state": "ptr"}, "internal")
        (state,) = code.parameters
        count, multiplier = state.slot(COUNT).load("i64"), state.slot(MULTIPLIER)
        code.either(
            count.eq(state.slot(ROOM).load("i64")),
            lambda: self._enlarge(state),
            lambda: multiplier.update(signatures.next_multiplier),
        )
        with code.counting(_MULTIPLIERS_TRIED) as tried:
            allowed = count * _PATIENCE_PER_KEY + _FIRST_PATIENCE
            is_last = tried.eq(_MULTIPLIERS_TRIED - 1)
            with code.when(self._refill(state, count, is_last.select(count.like(1 << 62), allowed))):
                # The next attempt is paid for by the collisions that bring it about.
                state.slot(PATIENCE).store(is_last.select(count.like(1 << 62), count + _FIRST_PATIENCE))
                code.do("ret void")
                code.begin(code.label("unreached"))
            multiplier.update(signatures.next_multiplier)
        code.do("unreachable")
        return name

    def _enlarge(self, state: Word) -> None:
        shift = state.slot(SHIFT).update(lambda old: old - 1)
        size = room = shift.like(1) << (shift.like(64) - shift)
        for most, sparseness in reversed(self._sparseness):
            room = shift.gt(63 - most).select(size >> sparseness.bit_length() - 1, room)
        state.slot(ROOM).store(room)

    def _refill(self, state: Word, count: Word, allowed: Word) -> Word:
        """Whether all the listed entries went in with no more collisions than are allowed."""
        code, table = state.code, state.slot(TABLE).load("ptr")
        entries = (count.like(-1) >> state.slot(SHIFT).load("i64")) + 1
        code.clear(table, entries * (self.entry_slots * frame.SLOT))
        left, number = code.holding(allowed), code.holding(count.like(0))

        def listed(number: Word) -> list[Word]:
            return [self._listed(state, number).slot(place).load("i64") for place in range(self.listed_slots)]

        with code.loop("refill") as loop:
            loop.leave_unless(number.get().lt(count) & left.get().gt(-1))
            later = listed((number.get() + _AHEAD).intrinsic("smin", count - 1))
            self.entry(table, self.home(state, later[: self.words])).prefetch()
            words = listed(number.get())
            vacancy, collisions = self._search(state, None, words[: self.words])
            for place, word in enumerate(words):
                vacancy.slot(place).store(word)
            left.set(left.get() - collisions)
            number.set(number.get() + 1)
        return left.get().gt(-1)


def _arena(state: Word, number: int) -> Word:
    return state.slot(ARENAS + number * heap.ARENA_SLOTS)


def _are_equal(a: Word, b: Word, size: Word) -> Word:
    """For texts of at least sixteen bytes, which are nearly sure to be equal."""
    code = a.code

    def difference(offset: Word) -> Word:
        return a.at(offset).load("i8", 16) ^ b.at(offset).load("i8", 16)

    differences = code.holding(difference(size.like(0)) | difference(size - 16))
    with code.counting(size - 32, 16) as offset:
        differences.set(differences.get() | difference(offset + 16))
    return ~differences.get().ne(0).any()
