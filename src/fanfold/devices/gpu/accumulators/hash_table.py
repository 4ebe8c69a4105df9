"""A dictionary on the device: open addressing, where a key is put in by one compare-and-swap.

A key of up to 64 bits is its slot's word. Any other is first written out as a record, and the slot holds part
of its hash and where that record is. So a key is whole before any thread can see it, and none has to wait.
A thread that loses the race for a slot to the same key leaves a record that nothing uses.

The accumulators that the dictionary owns are indexed by slot. After the table comes one more slot: that of
the key whose word would be zero, and of any key that finds no room.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.devices.gpu.accumulators.primitives import column_of, to_word
from fanfold.devices.gpu.accumulators.storage import SCRATCH, WORD, Layout, Words
from fanfold.devices.gpu.codegen.sinks import Site
from fanfold.partials.formats import Columns
from fanfold.partials.texts import gathered

_PLACE_BITS = 40

_HASHING = """
DEVICE u64 stir(u64 hash, u64 word) {
    const u64 mixed = hash ^ word, multiplier = 0x9e3779b97f4a7c15ul;
    return mixed * multiplier ^ mul_high_u64(mixed, multiplier);
}

// The first bytes of a word, or all eight.
DEVICE u64 first_bytes(u64 word, i64 count) { return count < 8 ? word & (((u64)1 << 8 * count) - 1) : word; }
"""


class HashTable:
    """A record is the key's integers and its texts' sizes, then each text padded with zeros to a word."""

    def __init__(self, dictionary: ir.Dictionary, layout: Layout) -> None:
        self.dictionary = dictionary
        self.has_records = bool(dictionary.texts) or sum(type.bits for type in dictionary.types) > 64
        self.numbers = [place for place in range(len(dictionary.types)) if place not in dictionary.texts]
        self._shifts = list(itertools.accumulate((type.bits for type in dictionary.types), initial=0))
        self.slots, self.records = layout.region(lasts=True), layout.region(lasts=True)
        self.size, self.free_keys = layout.setting(), layout.setting()
        self.used_words, self.free_words = layout.setting(), layout.setting()
        self.new_keys, self.new_words = layout.status(), layout.status()

    def begin(self, site: Site) -> None:
        site.code.define(_HASHING)
        self._slots, self._size = self.slots.pointer(site, "slots"), self.size.load(site, "u32", "size")
        if self.has_records:
            self._records = self.records.pointer(site, "records")
        self.slot = site.code.variable("u32", "key_slot", "0")

    def find(self, site: Site, key: Sequence[str]) -> None:
        """Sets `slot`."""
        code, slot, size = site.code, self.slot, self._size
        words = [to_word(key[place], self.dictionary.types[place]) for place in self.numbers]
        if self.has_records:
            hash, entry = self._hash(site, key, words), code.variable("u64", "entry", "0")
        else:
            packed = " | ".join(
                f"{word} << {shift}" for word, shift in zip(words, self._shifts, strict=False)
            )
            entry = code.let("u64", "entry", packed or "0")
            hash = code.let("u64", "hash", f"stir(stir(0, {entry}), 0)")
            with code.block(f"if (!{entry})"):
                code.line(
                    f"{slot} = {size};\nif (!peek({self._slots} + {slot})) poke({self._slots} + {slot}, 1);"
                )
        probes, count = code.name("probes"), f"{SCRATCH} + {self.new_keys}"
        with code.block(f"{'' if self.has_records else 'else '}for (u32 {probes} = 0;; ++{probes})"):
            code.line(f"{slot} = ((u32){hash} + {probes}) & ({size} - 1);")
            seen = code.variable("u64", "seen", f"peek({self._slots} + {slot})")
            with code.block(f"if (!{seen})"):
                if self.has_records:
                    with code.block(f"if (!{entry})"):
                        self._write_record(site, key, words, hash, entry)
                code.line(f"{seen} = global_cas_u64({self._slots} + {slot}, 0, {entry});")
                with code.block(f"if (!{seen})"):
                    number = code.let("u64", "number", f"take_number({count})")
                    self._give_up_if(site, f"{number} >= {self.free_keys.load(site, 'u64', 'free')}")
                    code.line("break;")
            if self.has_records:
                with code.block(f"if (!(({seen} ^ {hash}) >> {_PLACE_BITS}))"):
                    code.line(f"if ({self._matches(site, key, words, seen)}) break;")
            else:
                code.line(f"if ({seen} == {entry}) break;")
            with code.block(f"if ({probes} % 16 == 15)"):  # a launch that is lost may fill the table up
                is_lost = f"peek({count}) > {self.free_keys.load(site, 'u64', 'free')}"
                self._give_up_if(site, f"{probes} >= {size} || {is_lost}")

    def _give_up_if(self, site: Site, condition: str) -> None:
        with site.code.block(f"if ({condition})"):
            site.out_of_room(quits=True)
            site.code.line(f"{self.slot} = {self._size};\nbreak;")

    def _hash(self, site: Site, key: Sequence[str], words: Sequence[str]) -> str:
        hash = site.code.variable("u64", "hash", "0x243f6a8885a308d3ul")
        for word in words:
            site.code.line(f"{hash} = stir({hash}, {word});")
        for place in self.dictionary.texts:
            with _each_word(site, *key[place : place + 2]) as word:
                site.code.line(f"{hash} = stir({hash}, {word});")
        site.code.line(f"{hash} = stir({hash}, 0);")
        return hash

    def _write_record(
        self, site: Site, key: Sequence[str], words: Sequence[str], hash: str, entry: str
    ) -> None:
        code, texts = site.code, self.dictionary.texts
        size = code.let(
            "u64", "words", " + ".join([str(len(words)), *(f"({key[each + 1]} + 7) / 8" for each in texts)])
        )
        place = code.variable("u64", "place", f"global_add_u64({SCRATCH} + {self.new_words}, {size})")
        self._give_up_if(site, f"{place} + {size} > {self.free_words.load(site, 'u64', 'free')}")
        code.line(f"{place} += {self.used_words.load(site, 'u64', 'used')};")
        code.line(f"{entry} = {hash} >> {_PLACE_BITS} << {_PLACE_BITS} | ({place} + 1);")
        for word in words:
            code.line(f"poke({self._records} + {place}++, {word});")
        for each in texts:
            with _each_word(site, *key[each : each + 2]) as word:
                code.line(f"poke({self._records} + {place}++, {word});")
        code.line("fence();")

    def _matches(self, site: Site, key: Sequence[str], words: Sequence[str], entry: str) -> str:
        """The loads need no fence: their addresses depend on the entry, and they bypass the local cache."""
        code = site.code
        first = f"{self._records} + ({entry} << {64 - _PLACE_BITS} >> {64 - _PLACE_BITS}) - 1"
        record = code.name("record")
        code.line(f"GLOBAL u64 *{record} = {first};")
        same = code.variable(
            "bool", "same", " & ".join(f"(peek({record} + {n}) == {word})" for n, word in enumerate(words))
        )
        if self.dictionary.texts:
            code.line(f"{record} += {len(words)};")
        for place in self.dictionary.texts:
            with code.block(f"if ({same})"), _each_word(site, *key[place : place + 2]) as word:
                code.line(f"{same} &= peek({record}++) == {word};")
        return same

    def keys(self, slots: Words, live: NDArray[np.int64], records: Words) -> Columns:
        """On the host: the keys of the live slots."""
        types, entries = self.dictionary.types, slots[live]
        if not self.has_records:
            entries[live == len(slots) - 1] = 0
            return tuple(
                column_of(entries >> np.uint64(shift), type)
                for shift, type in zip(self._shifts, types, strict=False)
            )
        starts = (entries & np.uint64((1 << _PLACE_BITS) - 1)).astype(np.int64) - 1
        columns = {
            place: column_of(records[starts + n], types[place]) for n, place in enumerate(self.numbers)
        }
        starts += len(self.numbers)
        for place in self.dictionary.texts:
            sizes = columns[place + 1].astype(np.int64)
            columns[place] = gathered(records.view(np.uint8), starts * WORD, sizes).content
            starts += -(-sizes // WORD)
        return tuple(columns[place] for place in range(len(types)))


@contextmanager
def _each_word(site: Site, address: str, size: str) -> Iterator[str]:
    byte = site.code.name("byte")
    with site.code.block(f"for (i64 {byte} = 0; {byte} < {size}; {byte} += 8)"):
        yield f"first_bytes({site.load_bytes('u64', f'({address} + {byte})')}, {size} - {byte})"
