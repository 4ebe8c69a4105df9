"""The sum, the sum of squares and the extremes of floats, all behind one test that they fit the scales."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Sequence
from dataclasses import replace

from fanfold.compiler import ir
from fanfold.compiler.passes.rewriter import Rewriter
from fanfold.compiler.types import Type
from fanfold.devices.cpu.accumulators import misfits
from fanfold.devices.cpu.accumulators.digits import DOUBLE, SINGLE
from fanfold.devices.cpu.accumulators.least import LeastRow
from fanfold.devices.cpu.accumulators.sums import FIELD, LEVEL_BITS, FloatSum, Splitter, bits_of, split
from fanfold.devices.cpu.accumulators.tally import Feeder
from fanfold.devices.cpu.codegen.function import Function
from fanfold.devices.cpu.codegen.gang import Gang, Routine
from fanfold.devices.cpu.codegen.words import Word
from fanfold.devices.cpu.frame import CACHE_LINE, Layout
from fanfold.structs import dataclass

# Between these powers of two, a double's square neither overflows nor loses bits of its error to underflow.
_TINY, _HUGE = -484, 511
# Within this many binades of 1, a scale's square has scales of its own.
_SCALE_RANGE = 400
# A scale's last bit is 2**(field - _LAST_BIT).
_LAST_BIT = DOUBLE.bias + DOUBLE.fraction_bits
# As integers, a float's bits run up through the positives and then down through the negatives, so the least
# and the greatest float are among these three.
_EXTREMES = ("smin", "smax", "umax")


def without_summarised(kernel: ir.Kernel) -> ir.Kernel:
    """Without the emits that `summary_feeders` make up for."""
    places = [
        place for each in kernel.summaries for place in (*dict(each.squares), each.least, each.greatest)
    ]
    if not places:
        return kernel
    return replace(kernel, body=_Dropper({kernel.accumulators[place] for place in places}).block(kernel.body))


class _Dropper(Rewriter):
    def __init__(self, dropped: set[ir.Accumulator]) -> None:
        super().__init__()
        self.dropped = dropped

    def visit_emit(self, emit: ir.Emit) -> None:
        if emit.accumulator not in self.dropped:
            self.append(emit)


def summary_feeders(kernel: ir.Kernel, layout: Layout) -> dict[int, Feeder]:
    feeders: dict[int, Feeder] = {}
    for summary in kernel.summaries:
        total, least, greatest = (
            kernel.accumulators[place] for place in (summary.total, summary.least, summary.greatest)
        )
        assert isinstance(total, ir.Sum) and isinstance(least, ir.Least) and isinstance(greatest, ir.Least)
        leader = feeders[summary.total] = _Summary(total, layout)
        for place, power in summary.squares:
            feeders[place] = squares = FloatSum(replace(total, type=Type.F64), layout)
            leader.squares.setdefault(power, squares.slot - leader.slot)
        leader.extremes = _Extreme(least, layout), _Extreme(greatest, layout)
        feeders[summary.least], feeders[summary.greatest] = leader.extremes
    return feeders


class _Extreme(LeastRow):
    """Has no lanes of its own."""

    def begin(self, routine: Routine, width: int) -> None:
        pass

    def finish(self, routine: Routine) -> None:
        pass

    def offer(self, routine: Routine, word: Word) -> None:
        row, present = routine.frame.slot(self.slot), routine.frame.slot(self.slot + 1)
        word = word.resize("i64")
        row.update(lambda old: present.load("i64").ne(0).select(old.intrinsic("smin", word), word))
        present.store(word.like(1))


class _Summary(FloatSum):
    extremes: tuple[_Extreme, _Extreme]

    def __init__(self, accumulator: ir.Sum, layout: Layout) -> None:
        super().__init__(accumulator, layout)
        self.squares: dict[int, int] = {}  # by their power of two, how far their digits are from the sum's
        self._integers = Type.I32 if accumulator.type is Type.F32 else Type.I64
        self._furthest = [layout.reserve_bytes(CACHE_LINE) for _ in _EXTREMES]

    def splitter(self, routine: Routine) -> Splitter:
        target = routine.code.target
        cls = _IntegerSquares if target.multiplies_52_bits else _FloatSquares
        return cls(self.levels, target.register_bits // 64, tuple(sorted(self.squares.items())))

    def _identities(self, routine: Routine) -> list[Word]:
        type, code = self._integers, routine.code
        lanes = code.target.register_bits // type.bits
        return [code.constant(f"i{type.bits}", number, lanes) for number in (type.high, type.low, 0)]

    def begin(self, routine: Routine, width: int) -> None:
        for slot, identity in zip(self._furthest, self._identities(routine), strict=True):
            routine.frame.slot(slot).store(identity)

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        routine, bits = gang.routine, bits_of(values[0])
        for slot, extreme, identity in zip(self._furthest, _EXTREMES, self._identities(routine), strict=True):
            word = gang.masked(bits, int(identity.number or 0)).furthest(extreme)
            state = routine.frame.slot(slot)
            state.store(state.load(word.element, word.lanes).intrinsic(extreme, word))
        self.add_vector(routine, gang.masked(bits))

    def finish(self, routine: Routine) -> None:
        super().finish(routine)
        type, format = self._integers, SINGLE if self.levels == 1 else DOUBLE
        found = [
            routine.frame.slot(slot).load(like.element, like.lanes).furthest(extreme, 1).lane(0)
            for slot, extreme, like in zip(self._furthest, _EXTREMES, self._identities(routine), strict=True)
        ]
        least, greatest, last = found
        with routine.code.when(least.le(greatest)):
            infinity = format.special_field << format.fraction_bits
            saw_nan = (greatest & type.high).gt(infinity) | (last & type.high).gt(infinity)
            lowest = last.lt(0).select(last ^ type.high, least)
            highest = greatest.lt(0).select(least ^ type.high, greatest)
            for extreme, word in zip(self.extremes, (lowest, ~highest), strict=True):
                extreme.offer(routine, saw_nan.select(word.like(type.low), word))


@dataclass(frozen=True)
class _Squares(Splitter):
    squares: tuple[tuple[int, int], ...]  # as in `_Summary`, in order

    def __str__(self) -> str:
        return ".".join([super().__str__(), *(str(offset) for _, offset in self.squares)])

    @property
    def fields(self) -> range:
        return range(max(super().fields[0], DOUBLE.bias - _SCALE_RANGE), DOUBLE.bias + _SCALE_RANGE)

    def ordinary_digits(self, digits: Word) -> Word:
        return digits.slot(dict(self.squares)[0])

    def before_adding_queue(self, digits: Word, queue: Word, count: Word) -> None:
        """Each magnitude goes to the sum whose power of two makes its square an ordinary double."""
        code = digits.code
        edges = [_bits_of(math.ldexp(1, _TINY if power <= 0 else _HUGE)) for power, _ in self.squares[1:]]
        ranges = itertools.pairwise([0, *edges, 1 << 63])
        for (power, offset), (low, high) in zip(self.squares, ranges, strict=True):
            bounds = code.constant("i64", low), code.constant("i64", high - 1)
            factor = code.constant("double", math.ldexp(1, -power // 2))
            code.run(_add_squares, digits.slot(offset), queue, count, *bounds, factor, levels=self.levels)


def _bits_of(number: float) -> int:
    return int.from_bytes(struct.pack("<d", number), "little")


def _add_squares(
    code: Function,
    digits: Word,
    queue: Word,
    count: Word,
    low: Word,
    high: Word,
    factor: Word,
    *,
    levels: int,
) -> None:
    """Of the queued numbers whose magnitudes have bits from `low` to `high`. A float's square is exact."""
    terms, found = code.stack(levels * misfits.SLOTS), code.holding(count.like(0))
    with code.counting(count, misfits.STEP) as first:
        bits = queue.slot(first).load("i64", misfits.STEP) & Type.I64.high
        chosen = ~(bits.lt(low) | bits.gt(high)) & bits.ne(0)
        with code.when(chosen.any()):
            numbers = chosen.select(bits, 0).bitcast("double") * factor
            squares, end = numbers * numbers, found.get()
            terms.slot(end).store(squares)
            if levels == 2:
                errors = numbers.intrinsic("fma", numbers, -squares)
                terms.slot(end + misfits.STEP).store(squares.lt(math.inf).select(errors, 0))
            found.set(end + levels * misfits.STEP)
    code.run(misfits.add_queue, digits, terms, found.get(), code.stack(1))


class _FloatSquares(_Squares):
    """Splits each square, and its rounding error, against two more scales."""

    @property
    def reach(self) -> int:
        """An error's last bit is the square of its number's."""
        return super().reach if self.levels == 1 else (LEVEL_BITS - 1) // 2

    def scale_fields(self, field: Word) -> list[Word]:
        first = field + field - (_LAST_BIT - LEVEL_BITS)
        steps = (0, 1) if self.levels == 1 else (0, 1, 1, 2)
        return [*super().scale_fields(field), *(first - step * LEVEL_BITS for step in steps)]

    def parts(self, site: Word, doubles: Word) -> list[Word]:
        squares = doubles * doubles
        words = split(site, squares, self.levels, 2)
        if self.levels == 2:
            words += split(site, doubles.intrinsic("fma", doubles, -squares), 4, 2)
        return [*super().parts(site, doubles), *map(self.total_of, words)]

    def flush(self, digits: Word, site: Word, adds: Word) -> None:
        super().flush(digits, site, adds)
        for level in range(self.levels, 3 * self.levels):
            self.flush_level(self.ordinary_digits(digits), site, adds, level)


class _IntegerSquares(_Squares):
    """A split leaves each multiple, plus 2**51, in the 52 bits that AVX-512 IFMA multiplies."""

    @property
    def margin(self) -> int:
        """So that no multiple is rounded up to 2**51."""
        return super().margin + 1

    @property
    def _pairs(self) -> list[tuple[int, int]]:
        return list(itertools.combinations_with_replacement(range(self.levels), 2))

    def parts(self, site: Word, doubles: Word) -> list[Word]:
        code = site.code
        words = [word.bitcast("i64") for word in split(site, doubles, 0, self.levels)]
        parts = list(map(self.total_of, words))
        for (left, right), half in itertools.product(self._pairs, "lh"):
            total = code.constant("i64", 0, self.lanes)
            for first in range(0, doubles.lanes, self.lanes):
                factors = [words[side].shuffle(range(first, first + self.lanes)) for side in (left, right)]
                name = f"llvm.x86.avx512.vpmadd52{half}.uq.512"
                total = code.value("i64", self.lanes, code.module.call(total.type, name, [total, *factors]))
            parts.append(total)
        return parts

    def flush(self, digits: Word, site: Word, adds: Word) -> None:
        multiples = [self.flush_level(digits, site, adds, level) for level in range(self.levels)]
        squares, field = self.ordinary_digits(digits), site.slot(FIELD).load("i64")
        for number, (left, right) in enumerate(self._pairs):
            low, high = (self.take_total(site, self.levels + 2 * number + half) for half in (0, 1))
            # With B = 2**51, a * b is (a + B) * (b + B) - B * (a + b + B). Two unlike levels meet twice.
            excess = multiples[left] + multiples[right] + (adds << LEVEL_BITS)
            place = DOUBLE.place(field) + field - (_LAST_BIT + (left + right) * LEVEL_BITS - (left != right))
            self.add_lanes(squares, low, place)
            self.add_lanes(squares, high + high - excess, place + LEVEL_BITS)
