"""Integers and bools that change by the same step from each lane to the next.

A load at such an index needs no gather, and a check on one needs only the gang's first and last lanes.
"""

from __future__ import annotations

from collections.abc import Sequence

from fanfold.compiler.types import Type
from fanfold.devices.cpu.codegen.arithmetic import compute
from fanfold.devices.cpu.codegen.words import Word, element_of
from fanfold.structs import dataclass


@dataclass(frozen=True, slots=True)
class Line:
    """Where `holds`, lane i has base + i * stride, wrapping. All three are scalars; a bool's stride is 0.

    Unless it is exact, it says nothing of the lanes beyond a gang's last record.
    """

    base: Word
    stride: Word
    holds: Word
    may_wrap: bool = True

    @staticmethod
    def of(base: Word, stride: int = 0) -> Line:
        """For a uniform value, or for positions, which never wrap."""
        return Line(base, base.like(stride), base.code.constant("i1", True), may_wrap=False)

    @property
    def is_exact(self) -> bool:
        return bool(self.holds.number)

    @property
    def is_flat(self) -> bool:
        return self.stride.number == 0

    def at(self, lane: Word) -> Word:
        return self.base + lane.resize(self.base.element) * self.stride

    def vector(self, width: int) -> Word:
        code, element = self.base.code, self.base.element
        if self.stride.number is None:
            return self.base + self.stride * code.sequence(element, range(width))
        if self.is_flat:
            return self.base
        return self.base + code.sequence(element, [int(self.stride.number) * lane for lane in range(width)])

    def last(self, type: Type, lane: Word) -> tuple[Word, Word]:
        """The value in the last lane, and whether the line holds and gets there without wrapping."""
        if self.is_flat or not self.may_wrap:
            return self.at(lane), self.holds
        if type is Type.I64 and self.stride.number is not None and abs(self.stride.number) <= Type.I32.high:
            last, wraps = self.base.with_overflow("add", self.stride * lane)
            return last, self.holds & ~wraps
        wide = "i128" if type.bits == 64 else "i64"
        exact = self.base.resize(wide, type.is_signed) + self.stride.resize(wide) * lane.resize(wide)
        last = exact.resize(self.base.element)
        return last, self.holds & last.resize(wide, type.is_signed).eq(exact)

    def converted(self, source: Type, target: Type, last_lane: Word) -> Line:
        element = element_of(target)
        holds = self.last(source, last_lane)[1] if target.bits > source.bits else self.holds
        return Line(self.base.resize(element, source.is_signed), self.stride.resize(element), holds)


def derive(opcode: str, source: Type, result: Type, operands: Sequence[Line], last_lane: Word) -> Line | None:
    """The line of an operation's result, if it has one."""
    a, b = operands[0], operands[-1]
    holds = a.holds
    for operand in operands[1:]:
        holds &= operand.holds

    def apply(*words: Word) -> Word:
        return compute(opcode, source, result, words)

    if all(operand.is_flat for operand in operands):
        base = apply(*(operand.base for operand in operands))
        return Line(base, base.like(0), holds)
    match opcode:
        case "add" | "sub":
            return Line(apply(a.base, b.base), apply(a.stride, b.stride), holds)
        case "neg":
            return Line(-a.base, -a.stride, holds)
        case "mul" if a.is_flat or b.is_flat:
            return Line(a.base * b.base, a.stride * b.base if b.is_flat else b.stride * a.base, holds)
        case "shl" if b.is_flat:
            return Line(apply(a.base, b.base), a.stride * apply(a.base.like(1), b.base), holds)
        case "convert":
            return a.converted(source, result, last_lane)
        case "select":
            return _chosen(a, operands[1], b)
        case "lt" | "le":
            return _compared(opcode, source, a, b, last_lane)
        case "min" | "max":
            less = _compared("lt", source, a, b, last_lane)
            return _chosen(less, a, b) if opcode == "min" else _chosen(less, b, a)
        case "wrap_index" if b.is_flat:
            negative = _compared("lt", source, a, Line.of(a.base.like(0)), last_lane)
            return Line(apply(a.base, b.base), a.stride, negative.holds & b.holds, may_wrap=False)
        case "add_overflows" | "sub_overflows" | "mul_overflows" if (
            opcode != "mul_overflows" or a.is_flat or b.is_flat
        ):
            (a_last, a_holds), (b_last, b_holds) = a.last(source, last_lane), b.last(source, last_lane)
            never = holds.like(False)
            return Line(never, never, a_holds & b_holds & ~(apply(a.base, b.base) | apply(a_last, b_last)))
    return None


def _compared(opcode: str, type: Type, a: Line, b: Line, last_lane: Word) -> Line:
    """Two lines cross at most once, so what is true at both ends is true between them."""
    (a_last, a_holds), (b_last, b_holds) = a.last(type, last_lane), b.last(type, last_lane)
    first = compute(opcode, type, Type.BOOL, (a.base, b.base))
    last = compute(opcode, type, Type.BOOL, (a_last, b_last))
    return Line(first, first.like(0), a_holds & b_holds & ~(first ^ last))


def _chosen(condition: Line, a: Line, b: Line) -> Line:
    same = a.stride.number is not None and a.stride.number == b.stride.number
    stride = a.stride if same else condition.base.select(a.stride, b.stride)
    return Line(condition.base.select(a.base, b.base), stride, condition.holds & a.holds & b.holds)
