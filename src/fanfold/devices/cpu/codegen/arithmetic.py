"""Each of the IR's operations on scalars or vectors, without branches."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from fanfold.compiler.types import Type
from fanfold.devices.cpu.codegen.conversions import convert
from fanfold.devices.cpu.codegen.words import Word, element_of


def compute(opcode: str, source: Type, result: Type, operands: Sequence[Word]) -> Word:
    if opcode == "convert":
        return convert(operands[0], source, result)
    if opcode == "bitcast":
        return operands[0].bitcast(element_of(result))
    if opcode in _UNTYPED:
        return _UNTYPED[opcode](*operands)
    return _TYPED[opcode](source, *operands)


def _intrinsic(name: str, flag: bool = False) -> Callable[..., Word]:
    return lambda first, *others: first.intrinsic(name, *others, flag=flag)


def _shift_amount(type: Type, amount: Word) -> Word:
    """LLVM would make poison of a constant that is out of range."""
    return amount if amount.number is None else amount & (type.bits - 1)


def _shift_right(type: Type, a: Word, amount: Word) -> Word:
    return a.binary("ashr" if type.is_signed else "lshr", _shift_amount(type, amount))


def _add_overflows(a: Word, b: Word) -> Word:
    if not (a.lanes or b.lanes):
        return a.with_overflow("add", b)[1]
    total = a + b
    return ((a ^ total) & (b ^ total)).lt(0)


def _sub_overflows(a: Word, b: Word) -> Word:
    if not (a.lanes or b.lanes):
        return a.with_overflow("sub", b)[1]
    return ((a ^ b) & (a ^ (a - b))).lt(0)


def _mul_overflows(type: Type, a: Word, b: Word) -> Word:
    if not (a.lanes or b.lanes):
        return a.with_overflow("mul", b)[1]
    if a.number is not None:
        a, b = b, a
    if b.number is not None:
        factor = int(b.number) or 1
        low, high = (type.low, type.high) if factor > 0 else (type.high, type.low)
        return a.lt(-(-low // factor)) | a.gt(min(high // factor, type.high))
    wide = f"i{2 * type.bits}"
    product = a.resize(wide) * b.resize(wide)
    return product.resize(a.element).resize(wide).ne(product)


def divide(type: Type, a: Word, b: Word) -> tuple[Word, Word]:
    """Python's quotient and remainder, which never trap. LLVM multiplies where the divisor is constant."""
    divisor = None if b.number is None else int(b.number) % (1 << type.bits)
    if divisor is not None and 0 < divisor <= type.high:
        if divisor.bit_count() == 1:
            return _shift_right(type, a, b.like(divisor.bit_length() - 1)), a & (divisor - 1)
        # For a negative number, a // b is ~(~a // b).
        sign = a.ashr(type.bits - 1) if type.is_signed else a.like(0)
        quotient = (a ^ sign).binary("udiv", b) ^ sign
        return quotient, a - quotient * b
    if not type.is_signed:
        safe = b.intrinsic("umax", 1)
        return a.binary("udiv", safe), a.binary("urem", safe)
    traps = (b + 1).le(1, signed=False)  # 0 does, and -1 may
    safe = traps.select(b.like(1), b)
    quotient, remainder = a.binary("sdiv", safe), a.binary("srem", safe)
    rounded_up = remainder.ne(0) & (remainder ^ b).lt(0)
    quotient = traps.select(-a, rounded_up.select(quotient - 1, quotient))
    return quotient, rounded_up.select(remainder + b, remainder)


_UNTYPED: dict[str, Callable[..., Word]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": lambda a: a.intrinsic("fabs") if a.is_float else a.intrinsic("abs", flag=True),
    "div": lambda a, b: a.binary("div", b),
    "add_overflows": _add_overflows,
    "sub_overflows": _sub_overflows,
    "wrap_index": lambda index, length: index.lt(0).select(index + length, index),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "leading_zeros": _intrinsic("ctlz", flag=True),
    "trailing_zeros": _intrinsic("cttz", flag=True),
    "count_ones": _intrinsic("ctpop"),
    "select": Word.select,
    "fma": _intrinsic("fma"),
    "sqrt": _intrinsic("sqrt"),
    "floor": _intrinsic("floor"),
    "ceil": _intrinsic("ceil"),
    "trunc": _intrinsic("trunc"),
    "rint": _intrinsic("rint"),
    "copysign": _intrinsic("copysign"),
}

_TYPED: dict[str, Callable[..., Word]] = {
    "floordiv": lambda type, a, b: divide(type, a, b)[0],
    "mod": lambda type, a, b: divide(type, a, b)[1],
    "min": lambda type, a, b: a.intrinsic("smin" if type.is_signed else "umin", b),
    "max": lambda type, a, b: a.intrinsic("smax" if type.is_signed else "umax", b),
    "mul_overflows": _mul_overflows,
    "shl": lambda type, a, amount: a << _shift_amount(type, amount),
    "shr": _shift_right,
    "eq": lambda type, a, b: ~(a ^ b) if type is Type.BOOL else a.eq(b),
    "ne": lambda type, a, b: a ^ b if type is Type.BOOL else a.ne(b),
    "lt": lambda type, a, b: a.lt(b, type.is_signed),
    "le": lambda type, a, b: a.le(b, type.is_signed),
}
