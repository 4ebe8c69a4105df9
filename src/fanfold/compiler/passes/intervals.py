"""Interval arithmetic on the IR's operations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fanfold.compiler.operations import evaluate, fit
from fanfold.compiler.types import Number, Type


class Interval(NamedTuple):
    """Both ends are included. For a float they bound only the values that are not NaN."""

    low: Any
    high: Any
    nan: bool = False

    def join(self, other: Interval | None) -> Interval:
        if other is None:
            return self
        return Interval(min(self.low, other.low), max(self.high, other.high), self.nan or other.nan)

    def meet(self, other: Interval) -> Interval:
        """What is in both. If nothing is, the code is dead or the value NaN, and any answer will do."""
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Interval(low, high, self.nan and other.nan) if low <= high else self

    def within(self, other: Interval | Type) -> bool:
        return bool(other.low <= self.low and self.high <= other.high)


FULL = {t: Interval(-math.inf, math.inf, True) if t.is_float else Interval(t.low, t.high) for t in Type}
TRUE, FALSE = Interval(1, 1), Interval(0, 0)


def exactly(number: Number, type: Type) -> Interval:
    return FULL[type] if number != number else Interval(number, number)


def join(a: Interval | None, b: Interval | None) -> Interval | None:
    """None is the interval of an undefined value."""
    return b if a is None else a.join(b)


def _hull(*numbers: int) -> Interval:
    return Interval(min(numbers), max(numbers))


def _ones(integer: int) -> int:
    """The least 2**k - 1 that covers the integer's bits, sign apart."""
    return (1 << (~integer if integer < 0 else integer).bit_length()) - 1


def _abs(a: Interval) -> Interval:
    return Interval(max(a.low, -a.high, 0), max(-a.low, a.high), a.nan)


def _floordiv(a: Interval, b: Interval) -> Interval | None:
    if b.low <= 0 <= b.high:
        return None
    return _hull(a.low // b.low, a.low // b.high, a.high // b.low, a.high // b.high)


def _mod(a: Interval, b: Interval) -> Interval | None:
    if b.low > 0:
        return Interval(0, min(a.high, b.high - 1) if a.low >= 0 else b.high - 1)
    return Interval(b.low + 1, 0) if b.high < 0 else None


def _wrap_index(index: Interval, length: Interval) -> Interval:
    if index.low >= 0:
        return index
    wrapped = Interval(index.low + length.low, min(index.high, -1) + length.high)
    return wrapped if index.high < 0 else wrapped.join(Interval(0, index.high))


def _bitwise(a: Interval, b: Interval) -> Interval:
    ones = _ones(max(a.high, b.high, ~a.low, ~b.low))
    return Interval(0 if a.low >= 0 and b.low >= 0 else ~ones, ones)


def _and(a: Interval, b: Interval) -> Interval:
    if a.low >= 0:
        return Interval(0, min(a.high, b.high) if b.low >= 0 else a.high)
    return Interval(0, b.high) if b.low >= 0 else _bitwise(a, b)


def _shl(a: Interval, b: Interval) -> Interval:
    return _hull(a.low << b.low, a.low << b.high, a.high << b.low, a.high << b.high)


def _shr(a: Interval, b: Interval) -> Interval:
    return Interval(a.low >> (b.low if a.low < 0 else b.high), a.high >> (b.high if a.high < 0 else b.low))


# On unbounded integers. None where the result may be unspecified.
EXACT: dict[str, Callable[..., Interval | None]] = {
    "add": lambda a, b: Interval(a.low + b.low, a.high + b.high),
    "sub": lambda a, b: Interval(a.low - b.high, a.high - b.low),
    "mul": lambda a, b: _hull(a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high),
    "neg": lambda a: Interval(-a.high, -a.low),
    "abs": _abs,
    "floordiv": _floordiv,
    "mod": _mod,
    "min": lambda a, b: Interval(min(a.low, b.low), min(a.high, b.high)),
    "max": lambda a, b: Interval(max(a.low, b.low), max(a.high, b.high)),
    "wrap_index": _wrap_index,
    "and": _and,
    "or": _bitwise,
    "xor": _bitwise,
    "not": lambda a: Interval(~a.high, ~a.low),
    "shl": _shl,
    "shr": _shr,
}


def integer_result(opcode: str, type: Type, operands: tuple[Interval, ...]) -> Interval | None:
    """The result of an operation on integers of this type, or None if it may wrap or be unspecified."""
    if opcode in ("shl", "shr") and not 0 <= operands[1].low <= operands[1].high < type.bits:
        return None
    if opcode not in EXACT:
        return Interval(0, type.bits) if opcode in ("leading_zeros", "trailing_zeros", "count_ones") else None
    result = EXACT[opcode](*operands)
    return result if result is not None and type.low <= result.low and result.high <= type.high else None


def deciding_operand(opcode: str, type: Type, operands: tuple[Interval, ...]) -> int | None:
    """Which operand the result always is, if any."""
    a, b = operands[0], operands[-1]
    match opcode:
        case "select" if a.low == a.high:
            return 1 if a.low else 2
        case "wrap_index" | "abs" if a.low >= 0 and type.is_integer:
            return 0
        case "mod" if a.low >= 0 and a.high < b.low:
            return 0
        case "min" | "max" if a.high <= b.low or b.high <= a.low:
            return 0 if (a.high <= b.low) == (opcode == "min") else 1
    return None


_MONOTONIC = frozenset({"neg", "floor", "ceil", "trunc", "rint", "sqrt"})
_MONOTONIC_IF_FINITE = frozenset({"add", "sub", "mul", "div"})


def float_result(opcode: str, type: Type, operands: tuple[Interval, ...]) -> Interval | None:
    """Rounding keeps order, so the extremes are at the corners, computed as the kernel would."""
    a, b = operands[0], operands[-1]
    if opcode == "abs":
        return _abs(a)
    if opcode in _MONOTONIC and (opcode != "sqrt" or a.low >= 0):
        corners = [evaluate(opcode, type, type, [float(x)]) for x in a[:2]]
    elif opcode in _MONOTONIC_IF_FINITE and math.isfinite(a.high - a.low + b.high - b.low):
        if opcode == "div" and b.low <= 0 <= b.high:
            return None
        corners = [evaluate(opcode, type, type, [float(x), float(y)]) for x in a[:2] for y in b[:2]]
    else:
        return None
    return Interval(min(corners), max(corners), a.nan or b.nan)


def converted(a: Interval, target: Type) -> Interval | None:
    """None if the conversion may wrap or be unspecified."""
    if target.is_float:
        return Interval(fit(a.low, target), fit(a.high, target), a.nan)
    if a.nan or not (target.low - 1 < a.low and a.high < target.high + 1):
        return None
    return Interval(int(a.low), int(a.high))


def truth(opcode: str, type: Type, operands: tuple[Interval, ...]) -> Interval | None:
    """TRUE or FALSE if the operands, of this type, decide an operation that gives a bool."""
    a, b = operands[0], operands[-1]
    numbers = not (a.nan or b.nan)
    match opcode:
        case "not":
            always, never = a.high == 0, a.low == 1
        case "and":
            always, never = a.low == b.low == 1, a.high == 0 or b.high == 0
        case "or":
            always, never = a.low == 1 or b.low == 1, a.high == b.high == 0
        case "lt":
            always, never = numbers and a.high < b.low, a.low >= b.high
        case "le":
            always, never = numbers and a.high <= b.low, a.low > b.high
        case "eq" | "ne" | "xor":
            always, never = numbers and a.low == a.high == b.low == b.high, a.high < b.low or b.high < a.low
            if opcode != "eq":
                always, never = never, always
        case _:
            always, never = (
                False,
                integer_result(opcode.removesuffix("_overflows"), type, operands) is not None,
            )
    return TRUE if always else FALSE if never else None
