"""Identities that hold for every operand, to the bit.

A rule returns what may stand for an operation, or None. Its operands are not all constants, a constant
operand of a commutative operation is on the right, and equal constants are the same object.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeAlias

import numpy as np

from fanfold.compiler.ir import Constant, Op, Value
from fanfold.compiler.operations import evaluate, fit
from fanfold.compiler.types import Number, Type


class Context(Protocol):
    definitions: dict[Value, Op]

    def op(self, opcode: str, *operands: Value, type: Type | None = None) -> Value: ...

    def constant(self, type: Type, number: Number) -> Constant: ...


Rule: TypeAlias = Callable[..., Value | None]  # takes the context, the result's type and the operands

_SIGNIFICAND_BITS = {Type.F32: 24, Type.F64: 53}


def holds_all(wide: Type, narrow: Type) -> bool:
    """Whether converting from `narrow` to `wide` never changes a number."""
    if narrow.is_float:
        return wide.is_float and wide.bits >= narrow.bits
    if wide.is_float:
        return narrow.bits <= _SIGNIFICAND_BITS[wide]
    return wide.low <= narrow.low and narrow.high <= wide.high


def _match(context: Context, opcode: str, value: Value) -> tuple[Value, ...]:
    """The value's operands if it comes from this operation, and otherwise nothing."""
    definition = context.definitions.get(value)
    return definition.operands if definition is not None and definition.opcode == opcode else ()


def _widened(context: Context, value: Value) -> Value | None:
    """What the value was converted from, if that changed nothing but its type."""
    source = _match(context, "convert", value)
    return source[0] if source and holds_all(value.type, source[0].type) else None


def _is_negation(context: Context, a: Value, b: Value) -> bool:
    return _match(context, "not", a) == (b,) or _match(context, "not", b) == (a,)


def _reassociate(context: Context, opcode: str, a: Value, b: Constant) -> Value | None:
    """(x op c) op b as x op (c op b), for integers."""
    inner = _match(context, opcode, a)
    if inner and isinstance(inner[1], Constant):
        return context.op(opcode, inner[0], context.op(opcode, inner[1], b))
    return None


def _is_never_negative_zero(context: Context, value: Value) -> bool:
    match context.definitions.get(value):
        case Op(opcode="abs"):
            return True
        case Op(opcode="convert", operands=(source,)):
            return not source.type.is_float
        case Op(opcode="mul", operands=(a, b)):
            return a is b
    return False


def _add(context: Context, type: Type, a: Value, b: Value) -> Value | None:
    if isinstance(b, Constant):
        if not type.is_float:
            return a if b.number == 0 else _reassociate(context, "add", a, b)
        neutral = b.number == 0 and (math.copysign(1, b.number) < 0 or _is_never_negative_zero(context, a))
        return a if neutral else None
    for x, y in (a, b), (b, a):
        if (definition := context.definitions.get(y)) is None:
            continue
        if definition.opcode == "neg":
            return context.op("sub", x, *definition.operands)
        if definition.opcode == "sub" and definition.operands[1] is x and not type.is_float:
            return definition.operands[0]
    return None


def _sub(context: Context, type: Type, a: Value, b: Value) -> Value | None:
    if isinstance(b, Constant) and (b.number == 0 or not type.is_float):
        return context.op("add", a, context.op("neg", b))
    if negated := _match(context, "neg", b):
        return context.op("add", a, *negated)
    if type.is_float:
        return None
    if a is b:
        return context.constant(type, 0)
    if b in (terms := _match(context, "add", a)):
        return terms[0] if terms[1] is b else terms[1]
    return None


def _mul(context: Context, type: Type, a: Value, b: Value) -> Value | None:
    if not isinstance(b, Constant):
        return None
    if b.number == 1:
        return a
    if b.number == -1:
        return context.op("neg", a)
    if type.is_float:
        return None
    return b if b.number == 0 else _reassociate(context, "mul", a, b)


def _div(context: Context, type: Type, a: Value, b: Value) -> Value | None:
    if isinstance(b, Constant) and abs(math.frexp(b.number)[0]) == 0.5:
        reciprocal = context.constant(type, 1 / b.number)
        if reciprocal.number * b.number == 1:
            return context.op("mul", a, reciprocal)
    return None


def _power_of_two(value: Value) -> int | None:
    if isinstance(value, Constant) and value.number > 0 and int(value.number).bit_count() == 1:
        return int(value.number).bit_length() - 1
    return None


def _floordiv(context: Context, type: Type, a: Value, b: Value) -> Value | None:
    power = _power_of_two(b)
    return None if power is None else context.op("shr", a, context.constant(type, power))


def _mod(context: Context, type: Type, a: Value, b: Value) -> Value | None:
    power = _power_of_two(b)
    return None if power is None else context.op("and", a, context.constant(type, (1 << power) - 1))


def _sub_overflows(context: Context, type: Type, a: Value, b: Value) -> Value | None:
    if isinstance(b, Constant) and b.number != b.type.low:
        return context.op("add_overflows", a, context.op("neg", b))  # in step with `_sub`
    return None


def _involution(opcode: str, context: Context, type: Type, a: Value) -> Value | None:
    inner = _match(context, opcode, a)
    return inner[0] if inner and inner[0].type is type else None


def _abs(context: Context, type: Type, a: Value) -> Value | None:
    inner = _match(context, "abs", a) or _match(context, "neg", a)
    return context.op("abs", *inner) if inner else None


def _extreme(opcode: str, context: Context, type: Type, a: Value, b: Value) -> Value | None:
    if a is b:
        return a
    return _reassociate(context, opcode, a, b) if isinstance(b, Constant) else None


def _wrap_index(context: Context, type: Type, index: Value, length: Value) -> Value | None:
    if isinstance(index, Constant):
        return index if index.number >= 0 else context.op("add", length, index)
    return None


def _lattice(opcode: str, context: Context, type: Type, a: Value, b: Value) -> Value | None:
    """The rules of `and` and of `or`, which are duals."""
    dual, absorbing = ("or", 0) if opcode == "and" else ("and", -1)
    if a is b:
        return a
    if isinstance(b, Constant):
        if b.number == fit(absorbing, type):
            return b
        if b.number == fit(~absorbing, type):
            return a
        if opcode == "and" and (source := _widened(context, a)) and source.type.low == 0:
            if int(b.number) & source.type.high == source.type.high:
                return a
        return _reassociate(context, opcode, a, b)
    if type is not Type.BOOL:
        return None
    if _is_negation(context, a, b):
        return context.constant(type, absorbing)
    for x, y in (a, b), (b, a):
        if x in _match(context, opcode, y):
            return y
        if terms := _match(context, dual, y):
            if x in terms:
                return x
            for term, other in terms, terms[::-1]:
                if _is_negation(context, x, term):
                    return context.op(opcode, x, other)
    return None


def _xor(context: Context, type: Type, a: Value, b: Value) -> Value | None:
    if a is b:
        return context.constant(type, 0)
    if not isinstance(b, Constant):
        return None
    if b.number == 0:
        return a
    return context.op("not", a) if type is Type.BOOL else _reassociate(context, "xor", a, b)


def _shift(opcode: str, context: Context, type: Type, a: Value, amount: Value) -> Value | None:
    if not isinstance(amount, Constant):
        return None
    if amount.number == 0:
        return a
    inner = _match(context, opcode, a)
    if inner and isinstance(inner[1], Constant) and 0 <= inner[1].number + amount.number < type.bits:
        return context.op(opcode, inner[0], context.op("add", inner[1], amount))
    return None


def _compare(opcode: str, context: Context, type: Type, a: Value, b: Value) -> Value | None:
    if a is b and (opcode == "lt" or not a.type.is_float):
        return context.constant(type, opcode in ("eq", "le"))
    if not isinstance(a, Constant) and not isinstance(b, Constant):
        x, y = _widened(context, a), _widened(context, b)
        if x and y and x.type is y.type and (x.type is not Type.BOOL or opcode in ("eq", "ne")):
            return context.op(opcode, x, y)
        return None
    variable, bound = (b, a) if isinstance(a, Constant) else (a, b)
    assert isinstance(bound, Constant)

    def outcome(number: Number) -> Constant:
        numbers = (number, bound.number) if variable is a else (bound.number, number)
        return context.constant(type, evaluate(opcode, a.type, type, numbers))

    match _match(context, "select", variable):
        case condition, Constant(number=if_true), Constant(number=if_false):
            return context.op("select", condition, outcome(if_true), outcome(if_false))
    source = variable if variable.type is Type.BOOL else _widened(context, variable)
    if source is None or math.isnan(bound.number):
        return None
    if source.type is Type.BOOL:
        return context.op("select", source, outcome(1), outcome(0))
    if source.type.is_integer and not source.type.low <= bound.number <= source.type.high:
        return outcome(0)
    below, above = _neighbours(bound.number, source.type)
    if opcode in ("eq", "ne") and below != above:
        return context.constant(type, opcode == "ne")
    narrow = context.constant(source.type, above if (opcode == "lt") == (variable is a) else below)
    return context.op(opcode, source, narrow) if variable is a else context.op(opcode, narrow, source)


def _neighbours(number: Number, type: Type) -> tuple[Number, Number]:
    """The type's nearest values on either side of a number: both are the number if the type has it."""
    if type.is_integer:
        return math.floor(number), math.ceil(number)
    nearest = fit(number, type)
    if nearest == number:
        return number, number
    other = next_float(nearest, math.inf if nearest < number else -math.inf, type)
    return min(nearest, other), max(nearest, other)


def next_float(number: float, toward: float, type: Type) -> float:
    with np.errstate(all="ignore"):
        return float(np.nextafter(type.dtype.type(number), type.dtype.type(toward)))


def _select(context: Context, type: Type, condition: Value, a: Value, b: Value) -> Value | None:
    if isinstance(condition, Constant):
        return a if condition.number else b
    if a is b:
        return a
    if type is Type.BOOL and (logic := _select_bool(context, condition, a, b)):
        return logic
    if negated := _match(context, "not", condition):
        return context.op("select", *negated, b, a)
    if (inner := _match(context, "select", a)) and inner[0] is condition:
        return context.op("select", condition, inner[1], b)
    if (inner := _match(context, "select", b)) and inner[0] is condition:
        return context.op("select", condition, a, inner[2])
    if type.is_integer:
        compared = _match(context, "lt", condition) or _match(context, "le", condition)
        if compared in ((a, b), (b, a)):
            return context.op("min" if compared[0] is a else "max", a, b)
    return None


def _select_bool(context: Context, condition: Value, a: Value, b: Value) -> Value | None:
    if isinstance(a, Constant):
        if a.number:
            return context.op("or", condition, b)
        return context.op("and", context.op("not", condition), b)
    if isinstance(b, Constant):
        if b.number:
            return context.op("or", context.op("not", condition), a)
        return context.op("and", condition, a)
    if condition in (a, b):
        return context.op("or", condition, b) if condition is a else context.op("and", condition, a)
    return None


# Done in f64 on f32 operands and rounded to f32, these give what they give in f32: f64 has more than
# twice the precision, so that rounding twice is harmless.
_ROUNDED_ONCE = frozenset(
    {"add", "sub", "mul", "div", "sqrt", "neg", "abs", "floor", "ceil", "trunc", "rint"}
)


def _convert(context: Context, type: Type, a: Value) -> Value | None:
    if a.type is type:
        return a
    definition = context.definitions.get(a)
    if definition is None:
        return None
    if definition.opcode == "convert":
        (source,) = definition.operands
        keeps_low_bits = source.type.is_integer and a.type.is_integer and type.is_integer
        if holds_all(a.type, source.type) or (keeps_low_bits and type.bits <= a.type.bits):
            return context.op("convert", source, type=type)
    elif definition.opcode == "select":
        condition, *arms = definition.operands
        if all(isinstance(arm, Constant) for arm in arms):
            return context.op("select", condition, *(context.op("convert", arm, type=type) for arm in arms))
    elif type is Type.F32 and a.type is Type.F64 and definition.opcode in _ROUNDED_ONCE:
        if all(_holds_single(context, operand) for operand in definition.operands):
            singles = (context.op("convert", operand, type=type) for operand in definition.operands)
            return context.op(definition.opcode, *singles)
    return None


def _holds_single(context: Context, value: Value) -> bool:
    if isinstance(value, Constant):
        return fit(value.number, Type.F32) == value.number
    source = _widened(context, value)
    return source is not None and holds_all(Type.F32, source.type)


RULES: dict[str, Rule] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "div": _div,
    "floordiv": _floordiv,
    "mod": _mod,
    "sub_overflows": _sub_overflows,
    "abs": _abs,
    "wrap_index": _wrap_index,
    "xor": _xor,
    "select": _select,
    "convert": _convert,
    **{opcode: partial(_involution, opcode) for opcode in ("neg", "not", "bitcast")},
    **{opcode: partial(_extreme, opcode) for opcode in ("min", "max")},
    **{opcode: partial(_lattice, opcode) for opcode in ("and", "or")},
    **{opcode: partial(_shift, opcode) for opcode in ("shl", "shr")},
    **{opcode: partial(_compare, opcode) for opcode in ("eq", "ne", "lt", "le")},
}
