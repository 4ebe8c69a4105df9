"""Exact sums without keys.

A float is split without error against a running scale. Adding 1.5 * 2**k to it rounds it to a multiple of
2**(k - 52), and leaves that multiple in the sum's low bits, where integer adds can total it. What was
rounded away meets a second, finer scale. A gang with a value that does not fit joins the `misfits`.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu.accumulators import misfits
from fanfold.devices.cpu.accumulators.digits import DOUBLE, SINGLE, add_to_digit
from fanfold.devices.cpu.accumulators.misfits import MARGIN, scale_at
from fanfold.devices.cpu.accumulators.tally import Feeder, Tally
from fanfold.devices.cpu.codegen.function import Function
from fanfold.devices.cpu.codegen.gang import Gang, Routine
from fanfold.devices.cpu.codegen.words import Word
from fanfold.devices.cpu.frame import Layout, Memory
from fanfold.partials.formats import Digits
from fanfold.structs import dataclass

# Each place that emits has slots of its own: the first scale's exponent field, the bounds of the magnitudes
# that fit, and counts of the adds to each lane and of the misfits. Then come the scales (each with
# its sum with the next), the totals and the queue.
FIELD, _LEAST, _GREATEST, _ADDS, _QUEUED, _LARGEST = range(6)
_SCALES, _TOTALS, _QUEUE, _REGISTER_SLOTS = 8, 24, 88, 8
# The scales are this many binades apart, so that their sum is exact.
LEVEL_BITS = 51
# An add changes a total by less than 2**52, and a flush may come one gang late.
_ADDS_PER_FLUSH = 1024
# A new scale leaves this many binades to spare above the largest value.
_HEADROOM = 3
# Misfits move the scale down if it has this many more to spare.
_SLACK = 8


@dataclass(frozen=True)
class Splitter:
    """The code for one place that emits. Its state, the site, has a register of totals for each part."""

    levels: int  # floats need one, and doubles two
    lanes: int  # of a register of totals

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.levels}.{self.lanes}"

    @property
    def fields(self) -> range:
        """Those that the first scale may have."""
        rebias = DOUBLE.bias - SINGLE.bias if self.levels == 1 else 0
        return range(rebias + self.reach + 1, misfits.GREATEST_SCALE + 1)

    @property
    def margin(self) -> int:
        return MARGIN

    @property
    def reach(self) -> int:
        """From the first scale's field down to that of the least number whose last bit a scale holds."""
        source = SINGLE if self.levels == 1 else DOUBLE
        return DOUBLE.fraction_bits - source.fraction_bits + LEVEL_BITS * (self.levels - 1)

    def scale_fields(self, field: Word) -> list[Word]:
        return [field - level * LEVEL_BITS for level in range(self.levels)]

    def parts(self, site: Word, doubles: Word) -> list[Word]:
        """What a gang adds to each total."""
        return [self.total_of(word) for word in split(site, doubles, 0, self.levels)]

    def total_of(self, word: Word) -> Word:
        return word.bitcast("i64").fold(operator.add, self.lanes)

    def flush(self, digits: Word, site: Word, adds: Word) -> None:
        for level in range(self.levels):
            self.flush_level(digits, site, adds, level)

    def flush_level(self, digits: Word, site: Word, adds: Word, level: int) -> Word:
        """Gives each lane's multiple of the scale's last bit."""
        scale = site.slot(_SCALES + 2 * level).load("i64")
        multiples = self.take_total(site, level) - adds * scale
        self.add_lanes(digits, multiples, DOUBLE.place(DOUBLE.field(scale)))
        return multiples

    def take_total(self, site: Word, number: int) -> Word:
        total = site.slot(_TOTALS + number * _REGISTER_SLOTS)
        lanes = total.load("i64", self.lanes)
        total.store(lanes.like(0))
        return lanes

    def add_lanes(self, digits: Word, multiples: Word, place: Word) -> None:
        digits.code.run(misfits.add_lanes, digits, multiples, place)

    def before_adding_queue(self, digits: Word, queue: Word, count: Word) -> None:
        pass


def split(site: Word, doubles: Word, level: int, levels: int) -> list[Word]:
    """Doubles whose low bits are the numbers' multiples of the last bits of one scale, or two."""
    first, both = (site.slot(_SCALES + 2 * level + part).load("double") for part in (0, 1))
    shifted = doubles + first
    return [shifted, doubles + (both - shifted)][:levels]


def bits_of(numbers: Word) -> Word:
    """Frozen, or LLVM would load the floats twice: once as integers."""
    bits = numbers.bitcast(f"i{numbers.bits}")
    return bits.code.pure(bits.element, bits.lanes, f"freeze {bits}", bits)


class FloatSum(Feeder):
    def __init__(self, accumulator: ir.Sum, layout: Layout) -> None:
        self.slots = ir.FLOAT_DIGITS + 1
        self.slot = layout.reserve(self.slots)
        self.levels = 1 if accumulator.type is Type.F32 else 2
        self._sites: list[int] = []

    def splitter(self, routine: Routine) -> Splitter:
        return Splitter(self.levels, routine.code.target.register_bits // 64)

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        if gang.width == 1:  # rare or heavy code, for which a scale is not worth keeping
            digits = gang.routine.frame.slot(self.slot)
            gang.code.run(misfits.add_double, digits, values[0].cast("fpext", "double"))
        else:
            self.add_vector(gang.routine, gang.masked(bits_of(values[0])))

    def add_vector(self, routine: Routine, numbers: Word) -> None:
        """`numbers` are the floats' bits."""
        code, splitter = routine.code, self.splitter(routine)
        self._sites.append(routine.layout.reserve(_QUEUE + misfits.SLOTS))
        digits, site = routine.frame.slot(self.slot), routine.frame.slot(self._sites[-1])
        while numbers.lanes < splitter.lanes:
            numbers = numbers.concatenate(numbers.like(0))

        def doubles() -> Word:
            return numbers.bitcast("float" if self.levels == 1 else "double").cast("fpext", "double")

        def add_to_totals() -> None:
            for number, part in enumerate(splitter.parts(site, doubles())):
                site.slot(_TOTALS + number * _REGISTER_SLOTS).update(part.__add__, "i64", part.lanes)
            adds = site.slot(_ADDS).update(lambda adds: adds + numbers.lanes // splitter.lanes)
            with code.when(adds.gt(_ADDS_PER_FLUSH), likely=False):
                code.run(_flush_totals, digits, site, splitter=splitter)

        def add_to_queue() -> None:
            queued = site.slot(_QUEUED).load("i64")
            site.slot(_QUEUE).slot(queued).store(doubles())
            site.slot(_QUEUED).store(queued + numbers.lanes)
            with code.when((queued + numbers.lanes).gt(misfits.FULL - 1), likely=False):
                code.run(_flush_queue, digits, site, splitter=splitter)

        code.either(_has_misfit(numbers, site), add_to_queue, add_to_totals, likely=False)

    def finish(self, routine: Routine) -> None:
        digits, splitter = routine.frame.slot(self.slot), self.splitter(routine)
        for site in self._sites:
            routine.code.run(_flush_site, digits, routine.frame.slot(site), splitter=splitter)

    def open(self, memory: Memory) -> Tally:
        return _FloatTally(memory[self.slot : self.slot + self.slots])


def _has_misfit(bits: Word, site: Word) -> Word:
    """Whether a number is too large for the scales, or so small that they might lose its last bit.

    Doubling its bits drops the sign, and subtracting one then puts zero above everything. A double's halves
    are compared apart, as AVX2 can: the bounds' low halves let anything pass.
    """
    magnitudes = bits + bits
    excess = []
    for slot, extreme, word in (_GREATEST, "umax", magnitudes), (_LEAST, "umin", magnitudes - 1):
        bound = site.slot(slot).load(bits.element).broadcast(min(bits.lanes, bits.register_lanes))
        bound = bound.reinterpret("i32")
        furthest = word.reinterpret("i32").furthest(extreme)
        excess.append(furthest.intrinsic(extreme, bound) ^ bound)
    return (excess[0] | excess[1]).ne(0).any()


def _flush_site(code: Function, digits: Word, site: Word, *, splitter: Splitter) -> None:
    with code.when(site.slot(_QUEUED).load("i64").ne(0)):
        code.run(_flush_queue, digits, site, splitter=splitter)
    code.run(_flush_totals, digits, site, splitter=splitter)


def _flush_totals(code: Function, digits: Word, site: Word, *, splitter: Splitter) -> None:
    adds = site.slot(_ADDS).load("i64")
    site.slot(_ADDS).store(adds.like(0))
    # Until there are scales only zeros fit, and they leave the totals at zero.
    with code.when(adds.ne(0) & site.slot(FIELD).load("i64").ne(0)):
        splitter.flush(digits, site, adds)


def _flush_queue(code: Function, digits: Word, site: Word, *, splitter: Splitter) -> None:
    """Adds the misfits, and then suits the scales to the largest of them."""
    queue, count = site.slot(_QUEUE), site.slot(_QUEUED).load("i64")
    site.slot(_QUEUED).store(count.like(0))
    misfits.pad(queue, count)
    splitter.before_adding_queue(digits, queue, count)
    code.run(misfits.add_queue, digits, queue, count, site.slot(_LARGEST))
    largest = site.slot(_LARGEST).load("i64")
    old = site.slot(FIELD).load("i64")
    wanted = (largest + (splitter.margin + _HEADROOM)).intrinsic("smin", splitter.fields[-1])
    wanted = wanted.intrinsic("smax", splitter.fields[0])
    moves = (wanted - old).gt(_HEADROOM) | (wanted - old).lt(-_SLACK)
    with code.when(old.eq(0) | (moves & largest.gt(0))):
        code.run(_flush_totals, digits, site, splitter=splitter)
        _set_scales(site, wanted, splitter)


def _set_scales(site: Word, field: Word, splitter: Splitter) -> None:
    site.slot(FIELD).store(field)
    found = [scale_at(each).bitcast("double") for each in splitter.scale_fields(field)]
    for level, scale in enumerate(found):
        site.slot(_SCALES + 2 * level).store(scale)
        site.slot(_SCALES + 2 * level + 1).store(scale + found[min(level + 1, len(found) - 1)])
    source, element = (SINGLE, "i32") if splitter.levels == 1 else (DOUBLE, "i64")
    field -= DOUBLE.bias - source.bias
    least = field - splitter.reach
    too_large = (field - (splitter.margin - 1)).intrinsic("smin", source.special_field)
    shift = source.fraction_bits + 1
    site.slot(_LEAST).store(least.gt(1).select(least << shift, 0).resize(element))
    site.slot(_GREATEST).store(((too_large << shift) - 1).resize(element))


class _FloatTally(Tally):
    def __init__(self, slots: Memory) -> None:
        self._slots, self._digits, self._column = slots, slots[:-1], slots[:-1, None]
        self._specials = slots[-1:].view(np.uint8)[:1]

    def drain(self) -> Digits:
        used = self._digits.nonzero()[0].tolist()
        low, high = (used[0], used[-1] + 1) if used else (0, 0)
        part = Digits(ir.FLOAT_LOW_DIGIT + low, self._column[low:high].copy(), self._specials.copy())
        self._slots.fill(0)
        return part


class IntegerSum(Feeder):
    def __init__(self, accumulator: ir.Sum, layout: Layout) -> None:
        self.slots = ir.INTEGER_DIGITS
        self.slot = layout.reserve(self.slots)
        self._type = accumulator.type

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        (word,), digits = values, gang.routine.frame.slot(self.slot)
        if self._type is Type.BOOL or word.number == 1:
            # There is no time to count to 2**63.
            bits = gang.active_bits(word if self._type is Type.BOOL else None)
            digits.update(lambda count: count + bits.intrinsic("ctpop"))
        elif self._type.bits < 64:
            wide = gang.masked(word).resize("i32" if self._type.bits < 32 else "i64", self._type.is_signed)
            add_to_digit(digits, wide.reduce(operator.add).resize("i64"))
        else:
            # The wrapped sum and the sum of the high halves give that of the low halves.
            word, bias = gang.masked(word), 1 << 63 if self._type.is_signed else 0
            high = ((word ^ bias) >> ir.DIGIT_BITS).reduce(operator.add) - gang.width * (
                bias >> ir.DIGIT_BITS
            )
            add_to_digit(digits, word.reduce(operator.add) - (high << ir.DIGIT_BITS))
            add_to_digit(digits.slot(1), high)

    def open(self, memory: Memory) -> Tally:
        return _IntegerTally(memory[self.slot : self.slot + self.slots])


class _IntegerTally(Tally):
    def __init__(self, slots: Memory) -> None:
        self._slots = slots

    def drain(self) -> Digits:
        part = Digits(0, self._slots[:, None].copy(), np.zeros(1, np.uint8))
        self._slots.fill(0)
        return part
