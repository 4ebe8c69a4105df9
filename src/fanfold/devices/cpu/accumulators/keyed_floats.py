"""Exact sums of floats by key. Gangs queue their keys and values, and `float_totals` adds them.

Sums that are always given the same key, such as those of weights and their squares, form a bank. They share
one queue of keys, and a key's totals share a cache line.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators import queue
from fanfold.devices.cpu.accumulators.digits import DOUBLE
from fanfold.devices.cpu.accumulators.float_totals import (
    IS_USED,
    LEAST_SCALE,
    ROWS_FROM_BOTTOM,
    ROWS_FROM_TOP,
    SCALE,
    SCAN_STEP,
    SPECIALS,
    WIDE,
    Shape,
    add_queued_floats,
)
from fanfold.devices.cpu.accumulators.tally import Feeder, Owner, Tally
from fanfold.devices.cpu.accumulators.total_digits import as_digits
from fanfold.devices.cpu.codegen.gang import Gang, Routine
from fanfold.devices.cpu.codegen.words import Word
from fanfold.partials.formats import Digits
from fanfold.partials.merging import merge_digits

_LARGEST_BANK = 4


def find_banks(kernel: ir.Kernel) -> dict[int, list[int]]:
    """For the place of each float sum that could share a bank, the places of all that are in it."""
    statements = list(ir.walk(kernel.body))
    emits = Counter(each.accumulator for each in statements if isinstance(each, ir.Emit))
    places, owners = {each: place for place, each in enumerate(kernel.accumulators)}, dict(kernel.owners)
    banks: dict[int, list[int]] = {}
    for block in kernel.body, *(inner for each in statements for inner in ir.blocks_of(each)):
        latest: dict[object, list[int]] = {}
        for emit in block.statements:
            match emit:
                case ir.Emit(ir.Sum(keys=int(keys), type=Type.F32 | Type.F64) as total, key) if (
                    emits[total] == 1
                ):
                    place = places[total]
                    kind = key, keys, total.type, owners.get(place)
                    bank = latest.get(kind)
                    if bank is None or len(bank) == _LARGEST_BANK or place < bank[-1]:
                        bank = latest[kind] = []
                    bank.append(place)
                    banks[place] = bank
    return banks


class KeyedFloats(Feeder):
    """One of a bank's sums. They are made, emitted to and opened in the same order."""

    def __init__(self, shape: Shape, slot: int, number: int, owner: Owner | None) -> None:
        self._shape, self._bank_slot, self._number, self._owner = shape, slot, number, owner
        self._slot = slot + number * queue.slots_for(shape.type)

    @classmethod
    def bank(cls, first: ir.Sum, sums: int, owner: Owner | None, layout: frame.Layout) -> list[KeyedFloats]:
        assert first.keys is not None
        shape, slot = Shape(first.type, first.keys, sums), queue.reserve(layout, first, sums)
        members = [cls(shape, slot, number, owner) for number in range(sums)]
        for member in members[1:]:
            member.leader = members[0]
        return members

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        assert key is not None
        queue.put_values(gang, self._bank_slot, self._slot, values[0])
        if self._number == self._shape.sums - 1:
            is_small, factor = self._shape.is_small, self._shape.key_factor
            with gang.code.when(
                queue.push_keys(gang, self._bank_slot, key, is_small=is_small, factor=factor)
            ):
                self._add_queued(gang.routine, is_last=False)

    def finish(self, routine: Routine) -> None:
        if self._number == self._shape.sums - 1:
            self._add_queued(routine, is_last=True)

    def _add_queued(self, routine: Routine, *, is_last: bool) -> None:
        code, state = routine.code, routine.frame.slot(self._bank_slot)
        used = queue.keys_in_use(routine, self._shape.keys, self._owner)
        code.run(add_queued_floats, state, used, code.constant("i1", is_last), shape=self._shape)

    def open(self, memory: frame.Memory) -> Tally:
        state = memory[self._slot : self._slot + queue.KEYS]
        return _FloatsTally(self._shape, self._number, state, self._owner is not None)


class _FloatsTally(Tally):
    def __init__(self, shape: Shape, number: int, state: frame.Memory, is_owned: bool) -> None:
        self._shape, self._number, self._state, self._is_owned = shape, number, state, is_owned
        self._leader: _FloatsTally | None = None
        self._tables: list[frame.Memory] = []  # the bank's totals, the wide digits and the specials

    def follow(self, leader: Tally) -> None:
        assert isinstance(leader, _FloatsTally)
        self._leader = leader

    def before_feed(self) -> None:
        if self._tables:
            return
        shape = self._shape
        end = DOUBLE.digits * shape.pitch
        memory = frame.zeros(end + shape.pitch // frame.SLOT)
        self._tables = [
            self._leader._tables[0] if self._leader else self._totals(),
            memory[:end],
            memory[end:],
        ]
        for slot, table in zip((queue.TABLE, WIDE, SPECIALS), self._tables, strict=True):
            self._state[slot] = frame.address_of(table)
        self._state[queue.TABLE] += self._number * shape.levels * frame.SLOT
        self._state[SCALE] = LEAST_SCALE

    def _totals(self) -> frame.Memory:
        """They are read several vectors at a time, so some slots follow the last."""
        shape = self._shape
        memory = (frame.growing if self._is_owned else frame.whole)(
            shape.cell_slots * shape.pitch + SCAN_STEP
        )
        return memory[shape.cell_slots * queue.SPARE_CELLS :]

    def _wide_rows(self) -> range:
        return range(DOUBLE.digits - self._state[ROWS_FROM_TOP], self._state[ROWS_FROM_BOTTOM])

    def size(self, keys: int) -> int:
        has_totals = self._leader is None and bool(self._state[IS_USED])
        return keys * frame.SLOT * (self._shape.cell_slots * has_totals + len(self._wide_rows()))

    def drain(self) -> Digits:
        return self.cut(self._shape.keys)

    def cut(self, keys: int) -> Digits:
        if not self._state[IS_USED]:
            self._tables = []
            return Digits(0, np.zeros((0, keys), np.int64), np.zeros(keys, np.uint8))
        shape, field, rows = self._shape, int(self._state[SCALE]), self._wide_rows()
        (totals, wide, specials), self._tables = self._tables, []
        self._state.fill(0)
        low, found = as_digits(totals[self._number * shape.levels :], keys, field, shape)
        part = Digits(low, found, specials.view(np.uint8)[:keys].copy())
        if not rows:
            return part
        wide = wide.reshape(DOUBLE.digits, -1)[rows.start : rows.stop, :keys]
        return merge_digits([part, Digits(DOUBLE.low_digit + rows.start, wide, part.specials)], keys)
