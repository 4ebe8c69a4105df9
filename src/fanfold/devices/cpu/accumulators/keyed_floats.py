"""Exact sums of floats by key, with one vector add for each value.

As in `sums`, a value is split without error into multiples of two scales. Here all keys share the scales,
and a key's two totals lie side by side. What does not fit the scales, and a total that nears overflow, goes
to wide digits laid out [digit][key], of which only the rows in use are ever touched.

Gangs only queue their keys and values. For a full queue, vector code splits the values, and then a loop
with no branch adds them one by one, since values may share a key.
"""

from __future__ import annotations

from collections.abc import Sequence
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

# The rest of a queue's state. _PATIENCE is the misfits to put up with before the scales may move.
_WIDE, _SPECIALS, _SCALE, _PATIENCE, _MISFITS, _ROWS_FROM_TOP, _ROWS_FROM_BOTTOM = range(
    queue.OWN, queue.OWN + 7
)
_LEVEL_BITS = 51
# A scale holds values that are this many binades below it; a new one leaves a few more to spare.
_MARGIN, _HEADROOM = 2, 6
_LEAST_PATIENCE = 1024
# A whole queue cannot take a total from below this to overflow.
_CROWDED = 1 << 62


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
    queued, levels = queue.close(state, shape.type), shape.levels
    amounts, misfits = code.stack(queue.CAPACITY * levels), code.stack(queue.CAPACITY)
    code.run(_split, state, queued, amounts, misfits, shape=shape)
    with code.when(state.slot(_MISFITS).load("i64").ne(0), likely=False):
        patience = state.slot(_PATIENCE).update(lambda old: old - state.slot(_MISFITS).load("i64"))
        with code.when(patience.lt(0)):
            _move_scales(state, queued, used, shape)
            code.run(_split, state, queued, amounts, misfits, shape=shape)
        with (
            code.counting(queued, queue.STEP) as first,
            code.each_bit(misfits.slot(first).load("i64")) as lane,
        ):
            _add_misfit(
                state, queue.key_at(state, first + lane), _value_at(state, first + lane, shape), shape
            )

    table = state.slot(queue.TABLE).load("ptr")
    crowding = code.holding(code.constant("i64", 0, levels))

    def cell(index: Word) -> Word:
        return table.slot(queue.key_at(state, index) * levels)

    def add(index: Word) -> None:
        totals = cell(index).update(amounts.slot(index * levels).load("i64", levels).__add__, "i64", levels)
        crowding.set(crowding.get() | (totals + _CROWDED))

    queue.each_item(queued, used, add, lambda index: cell(index).prefetch())
    with code.when(crowding.get().lt(0).any(), likely=False), code.counting(queued) as index:
        with code.when((cell(index).load("i64", levels) + _CROWDED).lt(0).any()):
            code.run(_move_totals, state, queue.key_at(state, index), shape=shape)


def _value_at(state: Word, index: Word, shape: _Shape, lanes: int = 0) -> Word:
    element = element_of(shape.type)
    return state.slot(queue.VALUES).at(index, element).load(element, lanes).cast("fpext", "double")


def _split(code: Function, state: Word, queued: Word, amounts: Word, misfits: Word, *, shape: _Shape) -> None:
    """Leaves each value's amounts, which are zero for a misfit, and for each step a bit for each misfit."""
    field = state.slot(_SCALE).load("i64")

    def scaled(below: int, fraction: int) -> Word:
        """Zero until there are scales, so that only zeros fit."""
        bits = field.eq(0).select(field, (field - below) << DOUBLE.fraction_bits | fraction)
        return bits.bitcast("double").broadcast(queue.STEP)

    scales = [scaled(level * _LEVEL_BITS, 1 << DOUBLE.fraction_bits - 1) for level in range(shape.levels)]
    bound, count = scaled(_MARGIN - 1, 0), code.holding(queued.like(0))
    with code.counting(queued, queue.STEP) as first:
        rest = _value_at(state, first, shape, queue.STEP)
        fits, parts = rest.intrinsic("fabs").le(bound), []
        for scale in scales:
            shifted = rest + scale
            parts.append(shifted.bitcast("i64") - scale.bitcast("i64"))
            before, taken = rest, shifted - scale
            rest = before - taken
        fits &= before.eq(taken)
        low, *high = [fits.select(part, 0) for part in parts]
        order = [lane + side * queue.STEP for lane in range(queue.STEP) for side in range(2)]
        amounts.slot(first * shape.levels).store(low.shuffle(order, *high) if high else low)
        bits = fits.lane_bits() ^ ((1 << queue.STEP) - 1)
        misfits.slot(first).store(bits)
        count.set(count.get() + bits.intrinsic("ctpop"))
    state.slot(_MISFITS).store(count.get())


def _move_scales(state: Word, queued: Word, used: Word, shape: _Shape) -> None:
    """Suits the scales to the queue's largest value. The misfits so far pay for emptying every total."""
    code = state.code
    largest = code.holding(queued.like(0))
    with code.counting(queued) as index:
        # Infinities and NaN wrap round to the least field.
        field = (DOUBLE.field(_value_at(state, index, shape).bitcast("i64")) + 1) & DOUBLE.special_field
        largest.set(largest.get().intrinsic("smax", field - 1))
    wanted = (largest.get() + (_MARGIN + _HEADROOM)).intrinsic("smax", _LEVEL_BITS + 1)
    wanted, present = wanted.intrinsic("smin", DOUBLE.special_field - 2), state.slot(_SCALE).load("i64")
    with code.when(largest.get().ne(0) & (wanted - present).intrinsic("abs", flag=True).gt(_HEADROOM)):
        with code.when(present.ne(0)), code.counting(used) as key:
            code.run(_move_totals, state, key, shape=shape)
        state.slot(_SCALE).store(wanted)
    state.slot(_PATIENCE).store(
        state.slot(_SCALE).load("i64").eq(0).select(used.like(0), used + _LEAST_PATIENCE)
    )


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

    def _wide_rows(self) -> range:
        return range(DOUBLE.digits - self._state[_ROWS_FROM_TOP], self._state[_ROWS_FROM_BOTTOM])

    def size(self, keys: int) -> int:
        return keys * frame.SLOT * (self._shape.levels * bool(self._state[_SCALE]) + len(self._wide_rows()))

    def drain(self) -> Digits:
        return self.cut(self._shape.keys)

    def cut(self, keys: int) -> Digits:
        self.before_feed()
        (totals, wide, specials), self._tables = self._tables, []
        field, rows, levels = int(self._state[_SCALE]), self._wide_rows(), self._shape.levels
        self._state.fill(0)
        low, found = _as_digits(
            totals[: keys * levels].reshape(keys, levels)[:, : levels * bool(field)], field
        )
        part = Digits(low, found, specials.view(np.uint8)[:keys].copy())
        if not rows:
            return part
        wide = wide.reshape(DOUBLE.digits, -1)[rows.start : rows.stop, :keys]
        return merge_digits([part, Digits(DOUBLE.low_digit + rows.start, wide, part.specials)], keys)


def _as_digits(totals: frame.Memory, field: int) -> tuple[int, frame.Memory]:
    """The lowest digit and the rows, as few as can be, for totals that are all below _CROWDED."""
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
