"""Adding a queue of floats to their keys' totals, exactly.

As in `sums`, a value is split without error into multiples of two scales. Here all keys share the scales,
and a key's two totals lie side by side, so a value takes one vector add. What does not fit the scales, and
a total that nears overflow, goes to wide digits laid out [digit][key].
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

from fanfold.compiler.types import Type
from fanfold.devices.cpu.accumulators import digits, queue
from fanfold.devices.cpu.accumulators.digits import DOUBLE
from fanfold.devices.cpu.codegen.function import Function
from fanfold.devices.cpu.codegen.words import Word, element_of
from fanfold.structs import dataclass

# The rest of a queue's state. SCALE is the first scale's exponent field, _PATIENCE the misfits to put up
# with before that may move, and _UNSCANNED the adds since the last look for crowded totals.
WIDE, SPECIALS, SCALE, _PATIENCE, IS_USED, _UNSCANNED, ROWS_FROM_TOP, ROWS_FROM_BOTTOM = range(
    queue.OWN, queue.OWN + 8
)
LEVEL_BITS = 51
LEAST_SCALE = LEVEL_BITS + 1
# A scale holds values that are this many binades below it; a new one leaves a few more to spare.
_MARGIN, _HEADROOM = 2, 6
_LEAST_PATIENCE = 1024
# An add changes a total by at most 2**51, so 3584 cannot take one from below this to overflow.
_CROWDED = 1 << 60
# A small table is scanned for crowded totals now and then. In a large one, each add is watched.
_SCANNED_SLOTS, _ADDS_PER_SCAN = 4096, 3583 - queue.MOST_TAKEN
SCAN_STEP = 32  # slots, which may reach past the last key


@dataclass(frozen=True)
class Shape:
    """Of a bank: sums whose states follow one another, and that share the first one's keys and table."""

    type: Type
    keys: int
    sums: int

    def __str__(self) -> str:
        return f"{self.type}.{self.keys}.{self.sums}"

    @property
    def levels(self) -> int:
        return self.type.bits // 32

    @property
    def cell_slots(self) -> int:
        return self.levels << (self.sums - 1).bit_length()

    @property
    def is_small(self) -> bool:
        return self.keys * self.cell_slots <= _SCANNED_SLOTS

    @property
    def key_factor(self) -> int:
        """Keys are queued as their cells' slots if those fit, which saves a shift for each add."""
        return self.cell_slots if self.keys * self.cell_slots <= Type.I32.high else 1

    @property
    def pitch(self) -> int:
        return queue.pitch(self.keys)

    def members(self, state: Word) -> list[Word]:
        return [state.slot(number * queue.slots_for(self.type)) for number in range(self.sums)]


def add_queued_floats(code: Function, state: Word, used: Word, is_last: Word, *, shape: Shape) -> None:
    members = shape.members(state)
    is_large = code.constant("i1", False) if shape.is_small else used.gt(_SCANNED_SLOTS // shape.cell_slots)
    # With registers to spare, two steps share one test for misfits.
    steps = 2 if shape.sums == 1 and code.target.register_bits == 512 else 1
    start, stop = queue.take(members, shape.type, is_large, is_last, steps * queue.STEP)
    table = state.slot(queue.TABLE).load("ptr")
    crowding = code.holding(code.constant("i64", 0, shape.levels))

    def cell(keys: Word, lane: int) -> Word:
        return table.slot(queue.key_in(keys, lane) * (shape.cell_slots // shape.key_factor))

    def add(first: Word, amounts: Sequence[Word]) -> list[Word]:
        return [
            first.slot(number * amounts[0].lanes).update(word.__add__, "i64", word.lanes)
            for number, word in enumerate(amounts)
        ]

    def add_step(position: Word, lanes: Sequence[Sequence[Word]]) -> None:
        keys = queue.keys_at(state, position)
        for lane, amounts in enumerate(lanes):
            add(cell(keys, lane), amounts)

    def add_and_watch(position: Word, lanes: Sequence[Sequence[Word]]) -> None:
        keys, later = queue.keys_at(state, position), queue.keys_at(state, position + queue.LAG)
        for lane, amounts in enumerate(lanes):
            cell(later, lane).prefetch()
            for totals in add(cell(keys, lane), amounts):
                crowding.set(crowding.get() | (totals + _CROWDED).fold(operator.or_, shape.levels))

    def relieve(key: Word) -> None:
        for member in members:
            totals = member.slot(queue.TABLE).load("ptr").slot(key * shape.cell_slots)
            with code.when(_is_crowded(totals.load("i64", shape.levels) + _CROWDED)):
                code.run(_move_totals, member, key, shape=shape)

    def add_to_few() -> None:
        _split_each(state, start, stop, used, shape, add_step, steps)
        unscanned = state.slot(_UNSCANNED).update(lambda adds: adds + (stop - start))
        with code.when(unscanned.gt(_ADDS_PER_SCAN), likely=False):
            state.slot(_UNSCANNED).store(unscanned.like(0))
            scanned = code.holding(code.constant("i64", 0, queue.STEP))
            with code.counting(used * shape.cell_slots, SCAN_STEP) as first:
                totals = table.slot(first).load("i64", SCAN_STEP)
                scanned.set(scanned.get() | (totals + _CROWDED).fold(operator.or_, queue.STEP))
            with code.when(_is_crowded(scanned.get()), likely=False), code.counting(used) as key:
                relieve(key)

    def add_to_many() -> None:
        _split_each(state, start, stop, used, shape, add_and_watch, 1)
        with code.when(_is_crowded(crowding.get()), likely=False), code.counting(stop - start) as offset:
            relieve(_key_at(state, start + offset, shape))

    with code.when(start.ne(stop), likely=True):
        code.either(is_large, add_to_many, add_to_few)
        for member in members:
            member.slot(IS_USED).store(used.like(1))


def _is_crowded(offset_totals: Word) -> Word:
    """Of totals plus _CROWDED, or several such joined by `|`."""
    return (offset_totals & -2 * _CROWDED).ne(0).any()


def _split_each(
    state: Word,
    start: Word,
    stop: Word,
    used: Word,
    shape: Shape,
    add: Callable[[Word, Sequence[Sequence[Word]]], None],
    together: int,
) -> None:
    """Gives `add` each step's position and amounts. A step with a misfit starts again once those are gone."""
    code, members = state.code, shape.members(state)
    position = code.holding(start)
    # Narrow registers would run out.
    lanes = queue.STEP if shape.sums == 1 or code.target.register_bits == 512 else queue.STEP // 2
    with code.loop("rescaled") as attempts:
        scales = [_scales(member, shape, lanes) for member in members]
        with code.loop("step") as steps:
            first = position.get()
            faults: list[Word] = []
            amounts: list[list[Word]] = []
            for offset in range(0, together * lanes, lanes):
                values = [_value_at(member, first, shape, lanes, offset) for member in members]
                parts, found = zip(*map(_amounts, values, scales), strict=True)
                faults += found
                amounts += _by_lane(parts)
            with code.when(_has_misfit(functools.reduce(operator.or_, faults)), likely=False):
                code.escape(steps.exit)
            add(first, amounts)
            position.set(first + together * lanes)
            with code.when(~position.get().lt(stop)):
                code.escape(attempts.exit)
        for member in members:
            is_empty = member.slot(IS_USED).load("i64").eq(0) & position.get().eq(start)
            with code.when(member.slot(_PATIENCE).load("i64").le(0)):
                code.run(_move_scales, member, used, is_empty, shape=shape)
            code.run(_remove_misfits, member, state, position.get(), stop, shape=shape)


def _by_lane(parts: Sequence[Sequence[Word]]) -> list[list[Word]]:
    """From a vector for each sum and level, to each lane's amounts: a vector for every few sums."""
    lanes = parts[0][0].lanes
    if len(parts[0]) == 1:
        if len(parts) == 1:
            return [[parts[0][0].shuffle([lane])] for lane in range(lanes)]
        # Two sums of one level lie as one sum of two does.
        singles = [each[0] for each in parts] + [parts[0][0].like(0)] * (len(parts) % 2)
        parts = list(zip(singles[::2], singles[1::2], strict=True))
    # x86 is quickest at pairing even lanes or odd ones, and then at moving halves of registers.
    orders = [[lane + side for lane in range(odd, lanes, 2) for side in (0, lanes)] for odd in (0, 1)]
    paired = [[first.shuffle(order, second) for order in orders] for first, second in parts]
    if len(parts) > 2 and lanes == queue.STEP:
        paired += [[paired[0][0].like(0)] * 2] * (4 - len(parts))
        cells = [_transposed_pairs([each[odd] for each in paired]) for odd in (0, 1)]
        return [[cells[lane & 1][lane // 2]] for lane in range(lanes)]

    def amounts(lane: int, sums: Sequence[Sequence[Word]]) -> Word:
        places = [number * lanes + (lane & ~1) + level for number in range(len(sums)) for level in (0, 1)]
        return sums[0][lane & 1].shuffle(places, sums[-1][lane & 1])

    return [[amounts(lane, paired[at : at + 2]) for at in range(0, len(parts), 2)] for lane in range(lanes)]


def _transposed_pairs(rows: list[Word]) -> list[Word]:
    """Of four vectors that each hold four pairs."""
    for _ in range(2):
        rows = [
            rows[at].shuffle([pair * 2 + side for pair in range(odd, 8, 2) for side in (0, 1)], rows[at + 1])
            for odd in (0, 1)
            for at in (0, 2)
        ]
    return rows


def _key_at(state: Word, position: Word, shape: Shape) -> Word:
    return queue.key_in(queue.keys_at(state, position), 0).ashr(shape.key_factor.bit_length() - 1)


def _value_at(state: Word, position: Word, shape: Shape, lanes: int = 0, offset: int = 0) -> Word:
    values = queue.values_at(state, position, shape.type).at(offset, element_of(shape.type))
    return values.load(element_of(shape.type), lanes).cast("fpext", "double")


def _scales(state: Word, shape: Shape, lanes: int) -> list[Word]:
    field, one_and_a_half = state.slot(SCALE).load("i64"), 1 << DOUBLE.fraction_bits - 1
    fields = [field - level * LEVEL_BITS for level in range(shape.levels)]
    return [(each << DOUBLE.fraction_bits | one_and_a_half).broadcast(lanes) for each in fields]


def _amounts(values: Word, scales: Sequence[Word]) -> tuple[list[Word], Word]:
    """The values' multiples of each scale, and words whose sign or exponent is set for a misfit."""
    doubles = [scale.bitcast("double") for scale in scales]
    offset = doubles[0]
    shifted = [values + offset]
    if len(scales) == 2:
        offset = (doubles[0] + doubles[1]) - shifted[0]
        shifted.append(values + offset)
    faults = (shifted[-1] - offset).ne(values).as_mask("i64") | (shifted[0].bitcast("i64") ^ scales[0])
    return [word.bitcast("i64") - scale for word, scale in zip(shifted, scales, strict=True)], faults


def _has_misfit(faults: Word) -> Word:
    high_bits = (faults & -(1 << DOUBLE.fraction_bits)).fold(operator.or_)
    return high_bits.code.call("i64", f"llvm.vector.reduce.or.v{high_bits.lanes}i64", high_bits).ne(0)


def _remove_misfits(
    code: Function, state: Word, leader: Word, start: Word, stop: Word, *, shape: Shape
) -> None:
    """Adds them to the wide digits, and leaves zeros in their places."""
    lanes = queue.STEP // 2
    scales, element = _scales(state, shape, lanes), element_of(shape.type)
    with code.counting(stop - start, lanes) as offset:
        _, faults = _amounts(_value_at(state, start + offset, shape, lanes), scales)
        with code.each_bit((faults >> DOUBLE.fraction_bits).ne(0).lane_bits()) as lane:
            position = start + offset + lane
            key = _key_at(leader, position, shape)
            _add_misfit(state, key, _value_at(state, position, shape), shape)
            queue.values_at(state, position, shape.type).store(code.constant(element, 0))
            state.slot(_PATIENCE).update(lambda patience: patience - 1)


def _move_scales(code: Function, state: Word, used: Word, is_empty: Word, *, shape: Shape) -> None:
    """Suits the scales to the ring's largest value. The misfits so far pay for emptying every total."""
    fields = code.holding(code.constant("i32", 0, queue.STEP))
    with code.counting(queue.LENGTH, queue.STEP) as position:
        field = DOUBLE.field(_value_at(state, position, shape, queue.STEP).bitcast("i64")).resize("i32")
        # Infinities and NaN wrap round to the least field.
        fields.set(fields.get().intrinsic("smax", (field + 1 & DOUBLE.special_field) - 1))
    largest = fields.get().reduce(lambda a, b: a.intrinsic("smax", b)).resize("i64")
    wanted = (largest + (_MARGIN + _HEADROOM)).intrinsic("smax", LEAST_SCALE)
    wanted = wanted.intrinsic("smin", DOUBLE.special_field - 2)
    with code.when(largest.ne(0)):
        state.slot(_PATIENCE).store(used + _LEAST_PATIENCE)
        with code.when((wanted - state.slot(SCALE).load("i64")).intrinsic("abs", flag=True).gt(_HEADROOM)):
            with code.when(~is_empty), code.counting(used) as key:
                code.run(_move_totals, state, key, shape=shape)
            state.slot(SCALE).store(wanted)


def _move_totals(code: Function, state: Word, key: Word, *, shape: Shape) -> None:
    for level in range(shape.levels):
        total = state.slot(queue.TABLE).load("ptr").slot(key * shape.cell_slots + level)
        amount = total.load("i64")
        with code.when(amount.ne(0)):
            total.store(amount.like(0))
            _add_wide(state, key, amount, state.slot(SCALE).load("i64") - level * LEVEL_BITS, shape)


def _add_misfit(state: Word, key: Word, number: Word, shape: Shape) -> None:
    bits = number.bitcast("i64")
    state.code.either(
        DOUBLE.field(bits).eq(DOUBLE.special_field),
        lambda: state.slot(SPECIALS).load("ptr").at(key).update(DOUBLE.flag(bits).resize("i8").__or__, "i8"),
        lambda: _add_wide(state, key, DOUBLE.mantissa(bits), DOUBLE.field(bits), shape),
    )


def _add_wide(state: Word, key: Word, amount: Word, field: Word, shape: Shape) -> None:
    """Adds a multiple of the last bit of a double with this exponent field."""
    row, shift = digits.row_and_shift(DOUBLE.place(field))
    digit = state.slot(WIDE).load("ptr").slot(row * shape.pitch + key)

    def reach(slot: int, rows: Word) -> None:
        state.slot(slot).update(lambda old: old.intrinsic("smax", rows))

    reach(ROWS_FROM_TOP, row.like(DOUBLE.digits) - row)
    reach(ROWS_FROM_BOTTOM, row + 2)
    for above, part in enumerate(digits.straddle(amount, shift)):
        target = digit.slot(above * shape.pitch)
        digits.add_to_digit(target, part, shape.pitch, lambda: reach(ROWS_FROM_BOTTOM, row + 4))
