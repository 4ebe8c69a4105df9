"""Python's and NumPy's operators on scalars."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.builder import FALSE, TRUE, constant
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.scalars import (
    as_scalar,
    cast,
    coerce,
    exact,
    layout_of_scalar,
    promote,
    to_python_number,
)  # fmt: skip
from fanfold.compiler.frontend.symbols import (
    Known,
    NotConstant,
    Overflow,
    Scalar,
    Symbol,
    int64,
    literal,
    number_of,
    to_python,
)  # fmt: skip
from fanfold.compiler.frontend.trace import Trace
from fanfold.compiler.types import ScalarLayout, Type

BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "**": operator.pow, "<<": operator.lshift, ">>": operator.rshift, "&": operator.and_,
    "|": operator.or_, "^": operator.xor, "@": operator.matmul,
}  # fmt: skip
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt,
    ">=": operator.ge,
}  # fmt: skip

_OPCODES = {
    "+": "add", "-": "sub", "*": "mul", "/": "div", "//": "floordiv", "%": "mod", "&": "and", "|": "or",
    "^": "xor", "==": "eq", "!=": "ne", "<": "lt", "<=": "le",
}  # fmt: skip
_BITWISE = ("&", "|", "^")
_INT = ScalarLayout(Type.I64, True)
_BIG_INT = ScalarLayout(Type.U64, True)
_MAX_CONSTANT_BITS = 1 << 16


def _constant_int(symbol: Symbol) -> int | None:
    """A Python int or bool that is known now, however large."""
    try:
        number = to_python(symbol)
    except NotConstant:
        return None
    return number if isinstance(number, int) else None


def binary(trace: Trace, sign: str, left: Symbol, right: Symbol) -> Symbol:
    x, y = _constant_int(left), _constant_int(right)
    if x is not None and y is not None and _is_worth_folding(sign, x, y):
        return literal((BINARY | COMPARISONS)[sign](x, y))
    a, b = as_scalar(trace, left), as_scalar(trace, right)
    if a.type.is_float and b.overflows:
        b = cast(trace, right, Type.F64, weak=True)
    elif b.type.is_float and a.overflows:
        a = cast(trace, left, Type.F64, weak=True)
    if sign in COMPARISONS:
        if not (a.type.is_float or b.type.is_float):
            # A constant past 64 bits is beyond every other integer.
            if isinstance(left, Known) or isinstance(right, Known):
                exact(trace, b if isinstance(left, Known) else a)
                return Scalar(constant(Type.BOOL, COMPARISONS[sign](x or 0, y or 0)), a.weak and b.weak)
        return compare(trace, sign, a, b)
    if sign == "@":
        raise Refusal("@ between numbers", "Use *.")
    if sign == "**":
        return _power(trace, a, b)
    if a.weak and b.weak and not (a.type.is_float or b.type.is_float):
        if sign == "%" and y is not None and 0 < y <= 1 << 64 and y.bit_count() == 1:
            return binary(trace, "&", left, literal(y - 1))
        if sign == "/" and (isinstance(left, Known) or isinstance(right, Known)):
            return binary(trace, sign, *(cast(trace, each, Type.F64, weak=True) for each in (left, right)))
        return _python_ints(trace, sign, a, b)
    if sign == "/" and not (a.type.is_float or b.type.is_float):
        a, b = cast(trace, left, Type.F64), cast(trace, right, Type.F64)
    layout = promote(layout_of_scalar(a), layout_of_scalar(b))
    if layout.type is Type.BOOL and sign not in _BITWISE:
        if sign == "-":
            raise Refusal("the difference of two NumPy bools", "Use ^, or convert one with int().")
        sign = {"+": "|", "*": "&"}.get(sign, sign)
        layout = layout if sign in _BITWISE else ScalarLayout(Type.I8, False)
    a, b = coerce(trace, a, layout), coerce(trace, b, layout)
    return _floats(trace, sign, a, b) if layout.type.is_float else _numpy_ints(trace, sign, a, b)


def _is_worth_folding(sign: str, x: int, y: int) -> bool:
    if sign in ("/", "//", "%"):
        return y != 0 and (sign != "/" or x.bit_length() < 1000)
    if sign in ("**", "<<", ">>"):
        return 0 <= y * max(x.bit_length() if sign == "**" else 1, 1) <= _MAX_CONSTANT_BITS
    return sign != "@" and x.bit_length() + y.bit_length() <= _MAX_CONSTANT_BITS


def _floats(trace: Trace, sign: str, a: Scalar, b: Scalar) -> Symbol:
    if sign in ("//", "%"):
        return trace.call_overload(BINARY[sign], a, b)
    if sign not in ("+", "-", "*", "/"):
        raise Refusal(f"{sign} of a float", "It needs integers: convert with int().")
    return Scalar(trace.op(_OPCODES[sign], a.value, b.value), a.weak)


def _require_divisor(trace: Trace, divisor: ir.Value, message: str) -> None:
    trace.require(trace.op("ne", divisor, constant(divisor.type, 0)), ZeroDivisionError, message)


def _numpy_ints(trace: Trace, sign: str, a: Scalar, b: Scalar) -> Scalar:
    if sign in ("<<", ">>"):
        return Scalar(_shift(trace, sign, a.value, b.value))
    if sign in ("//", "%"):
        _require_divisor(trace, b.value, "integer division or modulo by zero")
    return Scalar(trace.op(_OPCODES[sign], a.value, b.value))


def _shift(trace: Trace, sign: str, value: ir.Value, amount: ir.Value) -> ir.Value:
    """An amount that is too large, or negative, shifts everything out."""
    type = value.type
    most, zero = constant(type, type.bits - 1), constant(type, 0)
    in_range = trace.op("le", amount, most)
    if type.is_signed:
        in_range = trace.op("and", in_range, trace.op("le", zero, amount))
        if sign == ">>":
            return trace.op("shr", value, trace.op("select", in_range, amount, most))
    return trace.op("select", in_range, trace.op("shl" if sign == "<<" else "shr", value, amount), zero)


def _overflow(trace: Trace, condition: ir.Value) -> tuple[Overflow, ...]:
    return () if number_of(condition) is False else ((condition, trace.builder.location),)


def _is_negative(trace: Trace, value: ir.Value) -> ir.Value:
    return trace.op("lt", value, constant(value.type, 0)) if value.type.is_signed else FALSE


def _wrapped(trace: Trace, scalar: Scalar) -> Scalar:
    """A Python int as an i64 with the same low bits."""
    value = trace.builder.convert(scalar.value, Type.I64)
    lost = _overflow(trace, _is_negative(trace, value)) if scalar.type is Type.U64 else ()
    return Scalar(value, True, scalar.overflows + lost)


def _python_ints(trace: Trace, sign: str, a: Scalar, b: Scalar) -> Symbol:
    if sign in _BITWISE:
        return _python_bitwise(trace, sign, a, b)
    if sign in ("+", "-", "*"):
        a, b, opcode = _wrapped(trace, a), _wrapped(trace, b), _OPCODES[sign]
        overflows = _overflow(trace, trace.op(f"{opcode}_overflows", a.value, b.value))
        return Scalar(trace.op(opcode, a.value, b.value), True, _union(a, b) + overflows)
    if sign in ("<<", ">>"):
        return _python_shift(trace, sign, a, coerce(trace, b, _INT).value)
    is_big = Type.U64 in (a.type, b.type)
    if sign == "/":
        a, b = (coerce(trace, each, _BIG_INT if each.type is Type.U64 else _INT) for each in (a, b))
        _require_divisor(trace, b.value, "division by zero")
        return trace.call_overload(operator.truediv, a, b)
    x, y = (coerce(trace, each, _BIG_INT if is_big else _INT).value for each in (a, b))
    _require_divisor(trace, y, "integer division or modulo by zero")
    result = trace.op(_OPCODES[sign], x, y)
    if sign == "%":
        return Scalar(result if b.type is Type.U64 else trace.builder.convert(result, Type.I64), True)
    if is_big:
        return Scalar(result, True)
    is_lowest = trace.op("eq", x, int64(Type.I64.low))
    return Scalar(result, True, _overflow(trace, trace.op("and", is_lowest, trace.op("eq", y, int64(-1)))))


def _union(a: Scalar, b: Scalar) -> tuple[Overflow, ...]:
    return tuple(dict.fromkeys(a.overflows + b.overflows))


def _python_bitwise(trace: Trace, sign: str, a: Scalar, b: Scalar) -> Scalar:
    if a.type is b.type is Type.BOOL:
        return Scalar(trace.op(_OPCODES[sign], a.value, b.value), True)
    type = Type.U64 if Type.U64 in (a.type, b.type) else Type.I64
    overflows = _union(a, b)
    if sign == "&":
        # A mask that is not negative bounds the result, whatever has overflowed on the other side.
        masks = [each for each in (b, a) if not each.overflows]
        sure = [each for each in masks if number_of(_is_negative(trace, each.value)) is False]
        if sure:
            type = Type.U64 if all(each.type is Type.U64 for each in sure) else Type.I64
            overflows = ()
        elif masks and overflows:
            negative = _is_negative(trace, masks[0].value)
            overflows = tuple((trace.op("and", flag, negative), place) for flag, place in overflows)
    elif type is Type.U64:
        overflows += _overflow(
            trace, trace.op("or", _is_negative(trace, a.value), _is_negative(trace, b.value))
        )
    x, y = (trace.builder.convert(each.value, type) for each in (a, b))
    return Scalar(trace.op(_OPCODES[sign], x, y), True, overflows)


def _python_shift(trace: Trace, sign: str, a: Scalar, amount: ir.Value) -> Scalar:
    trace.require(trace.op("le", int64(0), amount), ValueError, "negative shift count")
    if sign == ">>":
        value = coerce(trace, a, _BIG_INT if a.type is Type.U64 else _INT).value
        shifted = _shift(trace, sign, value, trace.builder.convert(amount, value.type))
        return Scalar(trace.builder.convert(shifted, Type.I64) if number_of(amount) else shifted, True)
    a = _wrapped(trace, a)
    shifted = _shift(trace, sign, a.value, amount)
    places = number_of(amount)
    if places is not None and places < 63:
        # Two comparisons, which value ranges can decide.
        too_low = trace.op("lt", a.value, int64(Type.I64.low >> places))
        lost = trace.op("or", too_low, trace.op("lt", int64(Type.I64.high >> places), a.value))
    else:
        lost = trace.op("ne", _shift(trace, ">>", shifted, amount), a.value)
    return Scalar(shifted, True, a.overflows + _overflow(trace, lost))


def _power(trace: Trace, base: Scalar, exponent: Scalar) -> Symbol:
    layout = promote(layout_of_scalar(base), layout_of_scalar(exponent))
    power = number_of(exact(trace, exponent).value)
    if layout.type is Type.BOOL:
        layout = _INT if layout.weak else ScalarLayout(Type.I8, False)
    if layout.weak and layout.type.is_integer and power is not None and power < 0:
        _require_divisor(trace, exact(trace, base).value, "0 cannot be raised to a negative power")
        layout = ScalarLayout(Type.F64, True)
    if not (layout.weak and layout.type.is_integer):
        base, exponent = coerce(trace, base, layout), coerce(trace, exponent, layout)
    if layout.type.is_float and number_of(base.value) == 2:
        # The library writes its constants this way, and tracing `pow` for each would double a compilation.
        folded, most = number_of(exponent.value), np.finfo(layout.type.dtype).maxexp - 2
        if folded is not None and abs(folded) <= most and folded == int(folded):
            return Scalar(constant(layout.type, 2.0**folded), layout.weak)
    if layout.type.is_float or power is None or power < 0:
        return trace.call_overload(operator.pow, base, exponent)
    result: Symbol = coerce(trace, Scalar(int64(1), True), _INT if layout.weak else layout)
    for bit in f"{int(power):b}":
        result = binary(trace, "*", result, result)
        if bit == "1":
            result = binary(trace, "*", result, base)
    return result


def compare(trace: Trace, sign: str, a: Scalar, b: Scalar) -> Scalar:
    if sign in (">", ">="):
        sign, a, b = sign.replace(">", "<"), b, a
    a, b = exact(trace, a), exact(trace, b)
    weak = a.weak and b.weak
    if a.type.is_float or b.type.is_float:
        if weak and not (_is_exact_as_float(a) and _is_exact_as_float(b)) and not _has_small_float(a, b):
            # Python compares an int with a float exactly.
            order = as_scalar(trace, trace.call_overload(float.__lt__, a, b))
            return compare(trace, sign, order, Scalar(constant(Type.F64, 0.0), True))
        layout = promote(layout_of_scalar(a), layout_of_scalar(b))
        x, y = coerce(trace, a, layout).value, coerce(trace, b, layout).value
        return Scalar(trace.op(_OPCODES[sign], x, y), weak)
    return Scalar(_compare_integers(trace, sign, a, b), weak)


def _is_exact_as_float(scalar: Scalar) -> bool:
    number = number_of(scalar.value)
    return not scalar.type.is_integer or (number is not None and abs(number) <= 2**53)


def _has_small_float(a: Scalar, b: Scalar) -> bool:
    """Rounding an int cannot carry it past a float below 2 ** 53."""
    number = number_of((a if a.type.is_float else b).value)
    return number is not None and abs(number) < 2**53


def _compare_integers(trace: Trace, sign: str, a: Scalar, b: Scalar) -> ir.Value:
    """Exactly, whatever the two types."""

    def holds(type: Type, scalar: Scalar) -> bool:
        number = number_of(scalar.value)
        low, high = (scalar.type.low, scalar.type.high) if number is None else (number, number)
        return bool(type.low <= low and high <= type.high)

    candidates = sorted((a.type, b.type, Type.I32, Type.I64), key=lambda type: type.bits)
    common = next(
        (type for type in candidates if type.is_integer and holds(type, a) and holds(type, b)), None
    )
    x, y = (trace.builder.convert(each.value, common or Type.U64) for each in (a, b))
    result = trace.op(_OPCODES[sign], x, y)
    if common:
        return result
    is_less = sign in ("<", "<=")
    if_negative = TRUE if sign == "!=" or (is_less and a.type.is_signed) else FALSE
    return trace.op("select", _is_negative(trace, (a if a.type.is_signed else b).value), if_negative, result)


def unary(trace: Trace, sign: str, operand: Symbol) -> Symbol:
    """`sign` is "+", "-", "~" or "abs"."""
    number = _constant_int(operand)
    if number is not None:
        return literal({"+": +number, "-": -number, "~": -number - 1, "abs": abs(number)}[sign])
    scalar = as_scalar(trace, operand)
    if scalar.type.is_float:
        if sign == "~":
            raise Refusal("~ of a float", "It needs an integer: convert with int().")
        return (
            scalar
            if sign == "+"
            else Scalar(trace.op("neg" if sign == "-" else sign, scalar.value), scalar.weak)
        )
    if not scalar.weak:
        if scalar.type is Type.BOOL and sign in "+-":
            raise Refusal(f"{sign} of a NumPy bool", "Use ~ or not, or convert it with int().")
        if sign == "+" or (sign == "abs" and not scalar.type.is_signed):
            return scalar
        return Scalar(trace.op({"-": "neg", "~": "not"}.get(sign, sign), scalar.value))
    if sign == "-":
        return binary(trace, "-", literal(0), scalar)
    if scalar.type is Type.U64 and sign != "~":
        return scalar
    scalar = _wrapped(trace, scalar)
    if sign != "abs":
        return scalar if sign == "+" else Scalar(trace.op("not", scalar.value), True, scalar.overflows)
    value = exact(trace, scalar).value
    return Scalar(trace.op("abs", value), True, _overflow(trace, trace.op("eq", value, int64(Type.I64.low))))


def to_int(trace: Trace, scalar: Scalar) -> Scalar:
    """What `int()` gives."""
    if scalar.type.is_float or scalar.type is Type.BOOL:
        return coerce(trace, scalar, _INT)
    return to_python_number(trace, scalar)


def view_bits(trace: Trace, scalar: Scalar, type: Type) -> Scalar:
    if scalar.type.bits != type.bits or Type.BOOL in (scalar.type, type):
        raise Refusal(
            f"a view of {scalar.type.dtype} as {np.dtype(type.dtype)}", "Their sizes must be equal."
        )
    if scalar.type.is_float == type.is_float:
        return Scalar(trace.builder.convert(scalar.value, type))
    return Scalar(trace.op("bitcast", scalar.value, type=type))
