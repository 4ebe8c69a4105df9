"""Integers in hardware, each with its range. What the ranges decide costs nothing.

Operators are written once, for the general case, on these wires. A test that the ranges settle is a
constant, a choice on a constant is no choice, and what is then unused is never built. So a multiplier whose
operands cannot be subnormal loses its shifter, with no second version of the multiplier.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

# "shr" and "shl" shift by `amount`. "cat" puts its second input above the first, which has `amount` bits.
Kind: TypeAlias = Literal[
    "input",
    "constant",
    "add",
    "sub",
    "mul",
    "lt",
    "eq",
    "mux",
    "and",
    "or",
    "xor",
    "shr",
    "shl",
    "cat",
    "digit_times",
]


def width_of(low: int, high: int) -> int:
    """The bits that hold a range, in two's complement if it has negative numbers."""
    if low >= 0:
        return high.bit_length()
    return max(~low, high).bit_length() + 1


@dataclass(frozen=True, eq=False, slots=True)
class Wire:
    """`kind` is applied to the inputs as unbounded integers, and the result wraps to the range's width."""

    kind: Kind
    low: int
    high: int
    inputs: tuple[Wire, ...] = ()
    amount: int = 0

    @property
    def width(self) -> int:
        return width_of(self.low, self.high)

    @property
    def is_constant(self) -> bool:
        return self.low == self.high

    @property
    def changing_bits(self) -> int:
        """How many of the low bits vary. The range fixes the rest."""
        return self.width if self.low < 0 else (self.low ^ self.high).bit_length()

    def within(self, low: int, high: int) -> Wire:
        """A promise that, wherever the value matters, it is in this range. Elsewhere it becomes garbage."""
        low, high = max(low, self.low), min(high, self.high)
        if low >= high:
            return constant(low)
        if (low, high) == (self.low, self.high):
            return self
        if self.kind == "add" and self.inputs[1].is_constant:
            return replace(self, low=low, high=high)
        return Wire("shr", low, high, (self,))

    def bits(self, start: int, stop: int) -> Wire:
        """These bits of the two's complement, as an unsigned number."""
        size = max(stop - start, 0)
        low, high = self.low >> start, self.high >> start
        if (start, low >> size, high >> size) == (0, 0, 0):
            return self
        if low >> size == high >> size:
            return _wire("shr", low & ones(size), high & ones(size), self, amount=start)
        return _wire("shr", 0, ones(size), self, amount=start)

    def bit(self, index: int) -> Wire:
        return self.bits(index, index + 1)

    def wrapped(self, bits: int, *, signed: bool) -> Wire:
        if not signed:
            return self.bits(0, bits)
        half = 1 << bits - 1
        return self if -half <= self.low and self.high < half else Wire("shr", -half, half - 1, (self,))

    def __rshift__(self, amount: int) -> Wire:
        if amount <= 0:
            return self << -amount
        return _wire("shr", self.low >> amount, self.high >> amount, self, amount=amount)

    def __lshift__(self, amount: int) -> Wire:
        if amount < 0:
            return self >> -amount
        return _wire("shl", self.low << amount, self.high << amount, self, amount=amount) if amount else self

    def __add__(self, other: Wire | int) -> Wire:
        other = as_wire(other)
        (a, a_offset), (b, b_offset) = _split_offset(self), _split_offset(other)
        if b.is_constant or a.is_constant:
            total = a if b.is_constant else b
        else:
            total = Wire("add", a.low + b.low, a.high + b.high, (a, b))
        return _offset(total, a_offset + b_offset).within(self.low + other.low, self.high + other.high)

    __radd__ = __add__

    def __sub__(self, other: Wire | int) -> Wire:
        other = as_wire(other)
        if other.is_constant:
            return self + -other.low
        (a, a_offset), (b, b_offset) = _split_offset(self), _split_offset(other)
        offset = a_offset - b_offset
        if a.is_constant:
            a, offset = constant(offset), 0
        difference = Wire("sub", a.low - b.high, a.high - b.low, (a, b))
        return _offset(difference, offset).within(self.low - other.high, self.high - other.low)

    def __rsub__(self, other: int) -> Wire:
        return constant(other) - self

    def __neg__(self) -> Wire:
        return 0 - self

    def __lt__(self, other: Wire | int) -> Wire:
        other = as_wire(other)
        if self.high < other.low or self.low >= other.high:
            return constant(self.high < other.low)
        (a, a_offset), (b, b_offset) = _split_offset(self), _split_offset(other)
        if a.is_constant:
            return ~(b < a_offset - b_offset + 1)
        if not b.is_constant:
            return Wire("lt", 0, 1, (self, other))
        if b_offset == a_offset and a.low < 0:
            return a.bit(a.width - 1)
        return Wire("lt", 0, 1, (a, constant(b_offset - a_offset)))

    def __gt__(self, other: Wire | int) -> Wire:
        return as_wire(other) < self

    def __le__(self, other: Wire | int) -> Wire:
        return ~(self > other)

    def __ge__(self, other: Wire | int) -> Wire:
        return ~(self < other)

    def equals(self, other: Wire | int) -> Wire:
        other = as_wire(other)
        if self.high < other.low or other.high < self.low:
            return FALSE
        if self.is_constant and other.is_constant:
            return TRUE
        if other.is_constant and (self.low, self.high) == (0, 1):
            return self if other.low else ~self
        return Wire("eq", 0, 1, (self, other))

    def any(self) -> Wire:
        return ~self.equals(0)

    def __invert__(self) -> Wire:
        """Logical: for a single bit."""
        return self.inputs[0] if self.kind == "xor" and self.inputs[1] is TRUE else self ^ TRUE

    def __and__(self, other: Wire | int) -> Wire:
        """Like `|`, only for numbers that are not negative."""
        a, b = _constant_last(self, as_wire(other))
        if a.is_constant:
            return constant(a.low & b.low)
        if b.is_constant and ones(a.width) & ~b.low == 0:
            return a
        return _wire("and", 0, min(a.high, b.high), a, b)

    def __or__(self, other: Wire | int) -> Wire:
        a, b = _constant_last(self, as_wire(other))
        if a.is_constant:
            return constant(a.low | b.low)
        if b.high == 0:
            return a
        return _wire("or", max(a.low, b.low), ones(max(a.width, b.width)), a, b)

    def __xor__(self, other: Wire | int) -> Wire:
        a, b = _constant_last(self, as_wire(other))
        if a.is_constant:
            return constant(a.low ^ b.low)
        if b.low == b.high == 0:
            return a
        if b.low == b.high == -1:
            return Wire("xor", ~a.high, ~a.low, (a, b))
        high = ones(max(a.high, b.high, ~a.low, ~b.low).bit_length())
        return Wire("xor", 0 if min(a.low, b.low) >= 0 else ~high, high, (a, b))

    def __bool__(self) -> bool:
        raise TypeError("a wire has no truth until the hardware runs; use mux()")


FALSE, TRUE = Wire("constant", 0, 0), Wire("constant", 1, 1)


def ones(count: int) -> int:
    return (1 << count) - 1


def constant(number: int) -> Wire:
    return (FALSE, TRUE)[number] if 0 <= number <= 1 else Wire("constant", number, number)


def as_wire(value: Wire | int) -> Wire:
    return value if isinstance(value, Wire) else constant(value)


def _wire(kind: Kind, low: int, high: int, *inputs: Wire, amount: int = 0) -> Wire:
    return constant(low) if low == high else Wire(kind, low, high, inputs, amount)


def _constant_last(a: Wire, b: Wire) -> tuple[Wire, Wire]:
    return (b, a) if a.is_constant else (a, b)


def _split_offset(wire: Wire) -> tuple[Wire, int]:
    """Constant terms are gathered, so that a chain of them, such as exponents' biases, takes one adder."""
    if wire.is_constant:
        return FALSE, wire.low
    if wire.kind == "add" and wire.inputs[1].is_constant:
        return wire.inputs[0], wire.inputs[1].low
    return wire, 0


def _offset(wire: Wire, offset: int) -> Wire:
    return _wire("add", wire.low + offset, wire.high + offset, wire, constant(offset)) if offset else wire


def mux(condition: Wire, then: Wire | int, otherwise: Wire | int) -> Wire:
    then, otherwise = as_wire(then), as_wire(otherwise)
    if condition.is_constant or then is otherwise:
        return then if condition.low else otherwise
    low, high = min(then.low, otherwise.low), max(then.high, otherwise.high)
    return _wire("mux", low, high, condition, then, otherwise)


def cat(below: Wire | int, width: int, above: Wire | int) -> Wire:
    """below + above * 2**width, where `below` is unsigned and fits in `width` bits."""
    below, above = as_wire(below), as_wire(above)
    if below.high == 0:
        return above << width
    if above.low == above.high == 0:
        return below
    low, high = below.low + (above.low << width), below.high + (above.high << width)
    return _wire("cat", low, high, below, above, amount=width)


def tile(a: Wire, b: Wire) -> Wire:
    """A product that fits one of the chip's multipliers."""
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return _wire("mul", min(corners), max(corners), a, b)


def digit_times(code: Wire, wire: Wire) -> Wire:
    """For the codes 0 to 3: ~wire, 0, wire and twice wire."""
    low, high = min(~wire.high, 2 * wire.low), max(~wire.low, 2 * wire.high)
    return Wire("digit_times", low, high, (code, wire))


def inverted_if(condition: Wire, wire: Wire) -> Wire:
    return wire ^ condition.wrapped(1, signed=True) if not condition.is_constant else wire ^ -condition.low


def add_with_carry(a: Wire, b: Wire, carry: Wire) -> Wire:
    """One carry chain, not two."""
    if carry.is_constant and (carry.low == 0 or a.is_constant or b.is_constant):
        return a + b + carry
    return (cat(1, 1, a) + cat(carry, 1, b)) >> 1


def negated_if(condition: Wire, wire: Wire) -> Wire:
    return mux(condition, -wire, wire)


def at_most(wire: Wire, limit: int) -> Wire:
    return mux(wire > limit, limit, wire.within(wire.low, limit)) if wire.low < limit else constant(limit)


def at_least(wire: Wire, limit: int) -> Wire:
    return mux(wire < limit, limit, wire.within(limit, wire.high)) if wire.high > limit else constant(limit)
