"""Exact sums of integers and bools by key, in a table laid out [digit][key].

The upper rows are touched only by carries.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators import digits, queue
from fanfold.devices.cpu.accumulators.tally import Feeder, Owner, Tally
from fanfold.devices.cpu.codegen.function import Function
from fanfold.devices.cpu.codegen.gang import Gang, Routine
from fanfold.devices.cpu.codegen.words import Word, element_of
from fanfold.partials.formats import Digits

_CARRIED = queue.OWN
_CACHED_KEYS = 1 << 14


class KeyedIntegers(Feeder):
    def __init__(self, accumulator: ir.Sum, owner: Owner | None, layout: frame.Layout) -> None:
        assert accumulator.keys is not None
        self._keys, self._type, self._owner = accumulator.keys, accumulator.type, owner
        self._slot = queue.reserve(layout, accumulator)
        self._queues = True

    def begin(self, routine: Routine, width: int) -> None:
        self._queues = width > 1

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        assert key is not None
        if gang.width == 1:
            state = gang.routine.frame.slot(self._slot)
            cell = state.slot(queue.TABLE).load("ptr").slot(key.resize("i64", signed=False))
            _add(state, cell, values[0], self._type, self._keys)
            return
        is_small = self._keys <= _CACHED_KEYS
        if self._type is Type.BOOL:  # only the keys of those that are true
            is_due = queue.push_keys(gang, self._slot, key, values[0], is_small=is_small)
        else:
            queue.put_values(gang, self._slot, self._slot, values[0])
            is_due = queue.push_keys(gang, self._slot, key, is_small=is_small)
        with gang.code.when(is_due):
            self._add_queued(gang.routine, is_last=False)

    def finish(self, routine: Routine) -> None:
        if self._queues:
            self._add_queued(routine, is_last=True)

    def _add_queued(self, routine: Routine, *, is_last: bool) -> None:
        state, used = routine.frame.slot(self._slot), queue.keys_in_use(routine, self._keys, self._owner)
        flag = routine.code.constant("i1", is_last)
        routine.code.run(_add_queued, state, used, flag, type=self._type, keys=self._keys)

    def open(self, memory: frame.Memory) -> Tally:
        return _IntegersTally(self._type, self._keys, memory[self._slot : self._slot + queue.KEYS])


def _add(state: Word, cell: Word, value: Word, type: Type, keys: int) -> None:
    integer, pitch = value.resize("i64", type.is_signed), queue.pitch(keys)
    if type is Type.BOOL or integer.number == 1:  # there is no time to count to 2**63
        cell.update(integer.__add__)
        return

    def note_carry() -> None:
        state.slot(_CARRIED).store(integer.like(1))

    amounts = [integer & digits.DIGIT_MASK, integer >> ir.DIGIT_BITS] if type is Type.U64 else [integer]
    for above, amount in enumerate(amounts):
        digits.add_to_digit(cell.slot(above * pitch), amount, pitch, note_carry)


def _add_queued(code: Function, state: Word, used: Word, is_last: Word, *, type: Type, keys: int) -> None:
    is_large = used.gt(_CACHED_KEYS) if keys > _CACHED_KEYS else code.constant("i1", False)
    start, stop = queue.take([state], type, is_large, is_last)
    table, element = state.slot(queue.TABLE).load("ptr"), element_of(type)

    def add_all(fetches: bool) -> None:
        with code.counting(stop - start, queue.STEP) as offset:
            position = start + offset
            own, later = queue.keys_at(state, position), queue.keys_at(state, position + queue.LAG)
            values = queue.values_at(state, position, type)
            for lane in range(queue.STEP):
                for row in range(_usual_rows(type) if fetches else 0):
                    table.slot(queue.key_in(later, lane)).slot(row * queue.pitch(keys)).prefetch()
                is_bool = type is Type.BOOL
                value = code.constant("i64", 1) if is_bool else values.at(lane, element).load(element)
                _add(state, table.slot(queue.key_in(own, lane)), value, type, keys)

    code.either(is_large, lambda: add_all(True), lambda: add_all(False))


def _usual_rows(type: Type) -> int:
    return 2 if type is Type.U64 else 1


class _IntegersTally(Tally):
    def __init__(self, type: Type, keys: int, state: frame.Memory) -> None:
        self._type, self._keys = type, keys
        self._state = state
        self._table: frame.Memory | None = None

    def before_feed(self) -> None:
        if self._table is None:
            pitch = queue.pitch(self._keys)
            self._table = frame.zeros(ir.INTEGER_DIGITS * pitch, dense=pitch).reshape(-1, pitch)
            self._state[queue.TABLE] = frame.address_of(self._table) + queue.SPARE_CELLS * frame.SLOT

    def _rows(self) -> int:
        return _usual_rows(self._type) + 2 * int(self._state[_CARRIED])

    def size(self, keys: int) -> int:
        return self._rows() * keys * frame.SLOT

    def cut(self, keys: int) -> Digits:
        return Digits(0, self._take(keys).copy(), np.zeros(keys, np.uint8))

    def drain(self) -> Digits:
        """Hands the table over rather than copy it."""
        return Digits(0, self._take(self._keys), np.zeros(self._keys, np.uint8))

    def _take(self, keys: int) -> frame.Memory:
        self.before_feed()
        assert self._table is not None
        rows, self._table = self._table[: self._rows(), queue.SPARE_CELLS :][:, :keys], None
        self._state.fill(0)
        return rows
