"""Exact sums of floats by key, with one vector add for each value.

As in `sums`, a value is split without error into multiples of two scales. Here all keys share the scales,
and a key's two totals lie side by side. What does not fit the scales, and a total that nears overflow, goes
to wide digits laid out [digit][key], of which only the rows in use are ever touched.

Gangs only queue their keys and values. For a full queue, vector code splits the values and adds them one
by one, since values may share a key.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators import digits, queue
from fanfold.devices.cpu.accumulators.digits import DOUBLE
from fanfold.devices.cpu.accumulators.tally import Feeder, Owner, Tally
from fanfold.devices.cpu.codegen.function import Function
from fanfold.devices.cpu.codegen.gang import Gang, Routine
from fanfold.devices.cpu.codegen.words import Word, element_of
from fanfold.partials.formats import Digits
from fanfold.partials.merging import merge_digits

# The rest of a queue's state. _SCALE is the first scale's exponent field, _PATIENCE the misfits to put up
# with before that may move, and _QUEUES how many have been added.
_WIDE, _SPECIALS, _SCALE, _PATIENCE, _QUEUES = range(queue.OWN, queue.OWN + 5)
_ROWS_FROM_TOP, _ROWS_FROM_BOTTOM = _QUEUES + 1, _QUEUES + 2
_LEVEL_BITS = 51
_LEAST_SCALE = _LEVEL_BITS + 1
# A scale holds values that are this many binades below it; a new one leaves a few more to spare.
_MARGIN, _HEADROOM = 2, 6
_LEAST_PATIENCE = 1024
# The share of a scale that can be added to it or taken from it without changing its exponent.
_BOUND = 0.25
# An add changes a total by at most 2**51, so five queues cannot take one from below this to overflow.
_CROWDED = 1 << 62
# A small table is scanned for crowded totals now and then. In a large one, each add is watched.
_SCANNED_KEYS, _QUEUES_PER_SCAN = 2048, 4


@dataclass(frozen=True)
class _Shape:
    type: Type
    keys: int

    def __str__(self) -> str:
        return f"{self.type}.{self.keys}"

    @property
    def levels(self) -> int:
        return self.type.bits // 32

    @property
    def pitch(self) -> int:
        return queue.pitch(self.keys)


class KeyedFloats(Feeder):
    def __init__(self, accumulator: ir.Sum, owner: Owner | None, layout: frame.Layout) -> None:
        assert accumulator.keys is not None
        self._shape, self._owner = _Shape(accumulator.type, accumulator.keys), owner
        self._slot = queue.reserve(layout, accumulator)

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        assert key is not None
        with gang.code.when(queue.push(gang, self._slot, key, values[0]), likely=False):
            self.finish(gang.routine)

    def finish(self, routine: Routine) -> None:
        used = queue.keys_in_use(routine, self._shape.keys, self._owner)
        routine.code.run(_add_queued_floats, routine.frame.slot(self._slot), used, shape=self._shape)

    def open(self, memory: frame.Memory) -> Tally:
        return _FloatsTally(self._shape, memory[self._slot : self._slot + queue.KEYS])


def _add_queued_floats(code: Function, state: Word, used: Word, *, shape: _Shape) -> None:
    queued, table = queue.close(state, shape.type), state.slot(queue.TABLE).load("ptr")
    crowding = code.holding(code.constant("i64", 0, shape.levels))

    def cell(index: Word) -> Word:
        return table.slot(queue.key_at(state, index) * shape.levels)

    def add(index: Word, amounts: Word) -> Word:
        return cell(index).update(amounts.__add__, "i64", shape.levels)

    def add_and_watch(index: Word, amounts: Word) -> None:
        cell(index + queue.AHEAD).prefetch()
        crowding.set(crowding.get() | (add(index, amounts) + _CROWDED))

    def add_to_few() -> None:
        _split_each(state, queued, used, shape, add)
        with code.when((queues & (_QUEUES_PER_SCAN - 1)).eq(0)):
            scanned = code.holding(code.constant("i64", 0, queue.STEP))
            with code.counting(used * shape.levels, queue.STEP) as first:
                scanned.set(scanned.get() | (table.slot(first).load("i64", queue.STEP) + _CROWDED))
            with code.when(scanned.get().lt(0).any(), likely=False), code.counting(used) as key:
                _relieve(state, key, shape)

    def add_to_many() -> None:
        _split_each(state, queued, used, shape, add_and_watch)
        with code.when(crowding.get().lt(0).any(), likely=False), code.counting(queued) as index:
            _relieve(state, queue.key_at(state, index), shape)

    with code.when(queued.ne(0)):
        queues = state.slot(_QUEUES).update(lambda count: count + 1)
        code.either(used.le(_SCANNED_KEYS), add_to_few, add_to_many)


def _split_each(
    state: Word, queued: Word, used: Word, shape: _Shape, add: Callable[[Word, Word], object]
) -> None:
    """Gives `add` each index and its amounts. A step with a misfit starts again once all those are gone."""
    code = state.code
    position = code.holding(queued.like(0))
    with code.loop("rescaled") as attempts:
        scales = _scales(state, shape)
        with code.loop("step") as steps:
            first = position.get()
            with code.when(~first.lt(queued)):
                code.escape(attempts.exit)
            parts, misfits = _amounts(_value_at(state, first, shape, queue.STEP), scales)
            with code.when(misfits.any(), likely=False):
                code.escape(steps.exit)
            for lane in range(queue.STEP):
                lanes = [lane + level * queue.STEP for level in range(shape.levels)]
                add(first + lane, parts[0].shuffle(lanes, parts[-1]))
            position.set(first + queue.STEP)
        code.run(_remove_misfits, state, position.get(), queued, used, shape=shape)


def _relieve(state: Word, key: Word, shape: _Shape) -> None:
    totals = state.slot(queue.TABLE).load("ptr").slot(key * shape.levels).load("i64", shape.levels)
    with state.code.when((totals + _CROWDED).lt(0).any()):
        state.code.run(_move_totals, state, key, shape=shape)


def _value_at(state: Word, index: Word, shape: _Shape, lanes: int = 0) -> Word:
    element = element_of(shape.type)
    return state.slot(queue.VALUES).at(index, element).load(element, lanes).cast("fpext", "double")


def _scales(state: Word, shape: _Shape) -> list[Word]:
    field, one_and_a_half = state.slot(_SCALE).load("i64"), 1 << DOUBLE.fraction_bits - 1
    fields = [field - level * _LEVEL_BITS for level in range(shape.levels)]
    return [(each << DOUBLE.fraction_bits | one_and_a_half).broadcast(queue.STEP) for each in fields]


def _amounts(values: Word, scales: Sequence[Word]) -> tuple[list[Word], Word]:
    """The values' multiples of each scale, and which values do not fit."""
    doubles = [scale.bitcast("double") for scale in scales]
    offset, bound = doubles[0], doubles[0] * _BOUND
    shifted = [values + offset]
    if len(scales) == 2:
        offset = (doubles[0] + doubles[1]) - shifted[0]
        shifted.append(values + offset)
    fits = (shifted[-1] - offset).eq(values) & values.intrinsic("fabs").le(bound)
    return [word.bitcast("i64") - scale for word, scale in zip(shifted, scales, strict=True)], ~fits


def _remove_misfits(
    code: Function, state: Word, start: Word, queued: Word, used: Word, *, shape: _Shape
) -> None:
    """Adds those from `start` on to the wide digits, and leaves zeros in their places."""
    with code.when(state.slot(_PATIENCE).load("i64").le(0)):
        is_empty = state.slot(_QUEUES).load("i64").eq(1) & start.eq(0)
        _move_scales(state, queued, used, is_empty, shape)
    scales, element = _scales(state, shape), element_of(shape.type)
    with code.counting(queued - start, queue.STEP) as offset:
        _, misfits = _amounts(_value_at(state, start + offset, shape, queue.STEP), scales)
        with code.each_bit(misfits.lane_bits()) as lane:
            index = start + offset + lane
            _add_misfit(state, queue.key_at(state, index), _value_at(state, index, shape), shape)
            state.slot(queue.VALUES).at(index, element).store(code.constant(element, 0))
            state.slot(_PATIENCE).update(lambda patience: patience - 1)


def _move_scales(state: Word, queued: Word, used: Word, is_empty: Word, shape: _Shape) -> None:
    """Suits the scales to the queue's largest value. The misfits so far pay for emptying every total."""
    code = state.code
    largest = code.holding(queued.like(0))
    with code.counting(queued) as index:
        # Infinities and NaN wrap round to the least field.
        field = (DOUBLE.field(_value_at(state, index, shape).bitcast("i64")) + 1) & DOUBLE.special_field
        largest.set(largest.get().intrinsic("smax", field - 1))
    wanted = (largest.get() + (_MARGIN + _HEADROOM)).intrinsic("smax", _LEAST_SCALE)
    wanted = wanted.intrinsic("smin", DOUBLE.special_field - 2)
    with code.when(largest.get().ne(0)):
        state.slot(_PATIENCE).store(used + _LEAST_PATIENCE)
        with code.when((wanted - state.slot(_SCALE).load("i64")).intrinsic("abs", flag=True).gt(_HEADROOM)):
            with code.when(~is_empty), code.counting(used) as key:
                code.run(_move_totals, state, key, shape=shape)
            state.slot(_SCALE).store(wanted)


def _move_totals(code: Function, state: Word, key: Word, *, shape: _Shape) -> None:
    for level in range(shape.levels):
        total = state.slot(queue.TABLE).load("ptr").slot(key * shape.levels + level)
        amount = total.load("i64")
        with code.when(amount.ne(0)):
            total.store(amount.like(0))
            _add_wide(state, key, amount, state.slot(_SCALE).load("i64") - level * _LEVEL_BITS, shape)


def _add_misfit(state: Word, key: Word, number: Word, shape: _Shape) -> None:
    bits = number.bitcast("i64")
    state.code.either(
        DOUBLE.field(bits).eq(DOUBLE.special_field),
        lambda: state.slot(_SPECIALS).load("ptr").at(key).update(DOUBLE.flag(bits).resize("i8").__or__, "i8"),
        lambda: _add_wide(state, key, DOUBLE.mantissa(bits), DOUBLE.field(bits), shape),
    )


def _add_wide(state: Word, key: Word, amount: Word, field: Word, shape: _Shape) -> None:
    """Adds a multiple of the last bit of a double with this exponent field."""
    row, shift = digits.row_and_shift(DOUBLE.place(field))
    digit = state.slot(_WIDE).load("ptr").slot(row * shape.pitch + key)

    def reach(slot: int, rows: Word) -> None:
        state.slot(slot).update(lambda old: old.intrinsic("smax", rows))

    reach(_ROWS_FROM_TOP, row.like(DOUBLE.digits) - row)
    reach(_ROWS_FROM_BOTTOM, row + 2)
    for above, part in enumerate(digits.straddle(amount, shift)):
        target = digit.slot(above * shape.pitch)
        digits.add_to_digit(target, part, shape.pitch, lambda: reach(_ROWS_FROM_BOTTOM, row + 4))


class _FloatsTally(Tally):
    def __init__(self, shape: _Shape, state: frame.Memory) -> None:
        self._shape, self._state = shape, state
        self._tables: list[frame.Memory] = []  # the totals, the wide digits and the specials

    def before_feed(self) -> None:
        if self._tables:
            return
        levels, pitch = self._shape.levels, self._shape.pitch
        sizes = levels * pitch, DOUBLE.digits * pitch, pitch // frame.SLOT
        memory = frame.zeros(sum(sizes), dense=sizes[0])
        totals, wide, specials = np.split(memory, [sizes[0], sizes[0] + sizes[1]])
        self._tables = [totals[levels * queue.SPARE_CELLS :], wide, specials]
        for slot, table in zip((queue.TABLE, _WIDE, _SPECIALS), self._tables, strict=True):
            self._state[slot] = frame.address_of(table)
        self._state[_SCALE] = _LEAST_SCALE

    def _wide_rows(self) -> range:
        return range(DOUBLE.digits - self._state[_ROWS_FROM_TOP], self._state[_ROWS_FROM_BOTTOM])

    def size(self, keys: int) -> int:
        return keys * frame.SLOT * (self._shape.levels * bool(self._state[_QUEUES]) + len(self._wide_rows()))

    def drain(self) -> Digits:
        return self.cut(self._shape.keys)

    def cut(self, keys: int) -> Digits:
        self.before_feed()
        (totals, wide, specials), self._tables = self._tables, []
        field, rows, levels = int(self._state[_SCALE]), self._wide_rows(), self._shape.levels
        totals = totals[: keys * levels].reshape(keys, levels)
        low, found = _as_digits(totals, field) if self._state[_QUEUES] else (0, totals.T[:0].copy())
        self._state.fill(0)
        part = Digits(low, found, specials.view(np.uint8)[:keys].copy())
        if not rows:
            return part
        wide = wide.reshape(DOUBLE.digits, -1)[rows.start : rows.stop, :keys]
        return merge_digits([part, Digits(DOUBLE.low_digit + rows.start, wide, part.specials)], keys)


def _as_digits(totals: frame.Memory, field: int) -> tuple[int, frame.Memory]:
    """The lowest digit and the rows, as few as can be, for a table of totals."""
    rows: dict[int, frame.Memory] = {}
    for level, column in enumerate(totals.T):
        row, shift = divmod(field - level * _LEVEL_BITS - DOUBLE.bias - DOUBLE.fraction_bits, ir.DIGIT_BITS)
        lower, upper = (column << shift) & digits.DIGIT_MASK, column >> ir.DIGIT_BITS - shift
        for place, amounts in enumerate((lower, upper), row):
            if amounts.any():
                rows[place] = np.add(amounts, rows[place], out=amounts) if place in rows else amounts
    low = min(rows, default=0)
    found = np.zeros((max(rows, default=-1) + 1 - low, len(totals)), np.int64)
    for place, amounts in rows.items():
        found[place - low] = amounts
    return low, found
