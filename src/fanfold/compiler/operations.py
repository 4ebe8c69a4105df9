"""The IR's operations: one row each, with its typing rule and its meaning.

Integers wrap. Floats are IEEE 754, rounded to nearest even, with subnormals; the sign and payload of a
NaN are unspecified. Where a row says "unspecified", a device may give any value but must not trap.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from fanfold.compiler.types import Number, Type
from fanfold.structs import dataclass

_F32 = struct.Struct("f")


@dataclass(frozen=True)
class Operation:
    arity: int
    kinds: str  # the NumPy kinds that the operands, all of one type, may have
    # "same": the operands' type. "given": any. "select": a bool, then two operands of the result's type.
    result: Literal["same", "bool", "given", "select"]
    compute: Callable[..., Any]
    typed: bool = False  # `compute` takes the operand type and the result type first
    commutative: bool = False


def fit(number: Number, type: Type) -> Number:
    """The number as the type holds it: wrapped, rounded once, or tested against zero."""
    if type is Type.BOOL:
        return bool(number)
    if type.is_integer:
        return (int(number) - type.low) % (1 << type.bits) + type.low
    if type is Type.F64:
        return float(number)
    if not isinstance(number, float):
        number = _round_to_odd(number, 0)
    if abs(number) >= 2.0**128 - 2.0**103:
        return math.copysign(math.inf, number)
    return float(_F32.unpack(_F32.pack(number))[0])


def _round_to_odd(integer: int, exponent: int) -> float:
    """integer * 2**exponent, with inexactness kept in the last bit so that rounding again is harmless."""
    excess = max(abs(integer).bit_length() - 53, 0)
    kept = integer >> excess
    return math.ldexp(kept | (kept << excess != integer), exponent + excess)


def fused_multiply_add(type: Type, a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return fit(a * b + c, type)
    if not math.isfinite(c):
        return c
    (a_top, a_bottom), (b_top, b_bottom), (c_top, c_bottom) = (x.as_integer_ratio() for x in (a, b, c))
    top = a_top * b_top * c_bottom + c_top * a_bottom * b_bottom
    bottom = a_bottom * b_bottom * c_bottom
    if type is Type.F32:
        return fit(_round_to_odd(top, 1 - bottom.bit_length()), type)
    try:
        return top / bottom
    except OverflowError:
        return math.inf if top > 0 else -math.inf


def _divide(a: float, b: float) -> float:
    return a / b if b != 0 else a * math.copysign(math.inf, b)


def _rounder(to_integer: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(to_integer(x), x) if math.isfinite(x) else x


def _convert(source: Type, target: Type, number: Number) -> Number:
    return 0 if target.is_integer and not math.isfinite(number) else number


def _bitcast(source: Type, target: Type, number: Number) -> Any:
    return np.array(number, source.dtype).view(target.dtype).item()


def _overflows(exact: Callable[[int, int], int]) -> Operation:
    return Operation(2, "i", "bool", lambda type, _, a, b: not type.low <= exact(a, b) <= type.high, True)


def _unsigned(type: Type, integer: int) -> int:
    return integer % (1 << type.bits)


OPERATIONS: dict[str, Operation] = {
    "add": Operation(2, "iuf", "same", operator.add, commutative=True),
    "sub": Operation(2, "iuf", "same", operator.sub),
    "mul": Operation(2, "iuf", "same", operator.mul, commutative=True),
    "neg": Operation(1, "iuf", "same", operator.neg),
    "abs": Operation(1, "if", "same", abs),
    "div": Operation(2, "f", "same", _divide),
    # Python's rounding toward minus infinity; unspecified for a zero divisor.
    "floordiv": Operation(2, "iu", "same", lambda a, b: a // b if b else 0),
    "mod": Operation(2, "iu", "same", lambda a, b: a % b if b else 0),
    "min": Operation(2, "iu", "same", min, commutative=True),
    "max": Operation(2, "iu", "same", max, commutative=True),
    "add_overflows": _overflows(operator.add),
    "sub_overflows": _overflows(operator.sub),
    "mul_overflows": _overflows(operator.mul),
    # A Python index into a length that is not negative.
    "wrap_index": Operation(2, "i", "same", lambda index, length: index + length if index < 0 else index),
    "and": Operation(2, "biu", "same", operator.and_, commutative=True),
    "or": Operation(2, "biu", "same", operator.or_, commutative=True),
    "xor": Operation(2, "biu", "same", operator.xor, commutative=True),
    "not": Operation(1, "biu", "same", lambda a: not a if isinstance(a, bool) else ~a),
    # Unspecified unless 0 <= amount < bits. A signed right shift copies the sign.
    "shl": Operation(2, "iu", "same", lambda a, amount: a << (amount & 63)),
    "shr": Operation(2, "iu", "same", lambda a, amount: a >> (amount & 63)),
    "leading_zeros": Operation(1, "iu", "same", lambda t, _, a: t.bits - _unsigned(t, a).bit_length(), True),
    "trailing_zeros": Operation(
        1, "iu", "same", lambda t, _, a: (~a & a - 1 & t.high - t.low).bit_count(), True
    ),
    "count_ones": Operation(1, "iu", "same", lambda t, _, a: _unsigned(t, a).bit_count(), True),
    # Only "ne" is true of a NaN.
    "eq": Operation(2, "biuf", "bool", operator.eq, commutative=True),
    "ne": Operation(2, "biuf", "bool", operator.ne, commutative=True),
    "lt": Operation(2, "iuf", "bool", operator.lt),
    "le": Operation(2, "iuf", "bool", operator.le),
    "select": Operation(3, "biuf", "select", lambda condition, a, b: a if condition else b),
    "fma": Operation(3, "f", "same", lambda type, _, a, b, c: fused_multiply_add(type, a, b, c), True),
    "sqrt": Operation(1, "f", "same", lambda x: math.sqrt(x) if x >= 0 else math.nan),
    "floor": Operation(1, "f", "same", _rounder(math.floor)),
    "ceil": Operation(1, "f", "same", _rounder(math.ceil)),
    "trunc": Operation(1, "f", "same", _rounder(math.trunc)),
    "rint": Operation(1, "f", "same", _rounder(round)),
    "copysign": Operation(2, "f", "same", math.copysign),
    # As `fit`, never to bool. A float is truncated to an integer: unspecified if that is out of range.
    "convert": Operation(1, "biuf", "given", _convert, True),
    # Between a float and an integer of its size.
    "bitcast": Operation(1, "iuf", "given", _bitcast, True),
}


def evaluate(opcode: str, operand_type: Type, result_type: Type, operands: Sequence[Number]) -> Number:
    operation = OPERATIONS[opcode]
    if operation.typed:
        return fit(operation.compute(operand_type, result_type, *operands), result_type)
    return fit(operation.compute(*operands), result_type)
