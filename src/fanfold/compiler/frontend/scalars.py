"""Promotion and conversion of numbers, by NumPy 2's rules with Python's numbers weak."""

from __future__ import annotations

import math

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.builder import TRUE, constant
from fanfold.compiler.frontend.diagnostics import PLAIN_DATA, Refusal
from fanfold.compiler.frontend.stand_ins import as_view, is_text
from fanfold.compiler.frontend.symbols import (
    Known,
    Live,
    Maybe,
    Scalar,
    Symbol,
    Text,
    describe,
    literal,
    number_of,
)
from fanfold.compiler.frontend.trace import Trace, usable
from fanfold.compiler.types import ScalarLayout, Type, type_of_dtype

INT_OVERFLOW = "a compiled int has 64 bits, and this result needs more"
_WEAK_ORDER = (Type.BOOL, Type.I64, Type.U64, Type.F64)


def layout_of_scalar(scalar: Scalar) -> ScalarLayout:
    return ScalarLayout(scalar.type, scalar.weak)


def message(*parts: str | Scalar) -> Text:
    """The text of a run-time error, with numbers in it."""
    return Text(
        tuple(part if isinstance(part, str) else ir.Field(layout_of_scalar(part)) for part in parts),
        tuple(part.value for part in parts if isinstance(part, Scalar)),
    )


def promote(a: ScalarLayout, b: ScalarLayout) -> ScalarLayout:
    if a.weak and b.weak:
        return a if _WEAK_ORDER.index(a.type) >= _WEAK_ORDER.index(b.type) else b
    if a.weak or b.weak:
        weak, strong = (a, b) if a.weak else (b, a)
        if weak.type.is_float and not strong.type.is_float:
            return ScalarLayout(Type.F64, False)
        if weak.type.is_integer and strong.type is Type.BOOL:
            return ScalarLayout(Type.I64, False)
        return strong
    if a.type is b.type:
        return a
    type = type_of_dtype(np.promote_types(a.type.dtype, b.type.dtype))
    assert type is not None
    if type.is_float and a.type.is_integer and b.type.is_integer:
        raise Refusal(
            f"a mix of {a.type.dtype} and {b.type.dtype} (NumPy would make it a float64)",
            "Cast one side with np.uint64(...) or np.int64(...).",
        )
    return ScalarLayout(type, False)


def present(trace: Trace, symbol: Symbol) -> Symbol:
    """A value that is about to be used as something other than None."""
    if isinstance(symbol, Maybe):
        trace.require(symbol.present, TypeError, f"{describe(symbol.payload)} is needed here, not None")
        symbol = symbol.payload
    refuse_message(symbol)
    return as_view(trace, symbol) if isinstance(symbol, Live) and is_text(symbol) else usable(symbol)


def refuse_message(symbol: Symbol) -> None:
    if isinstance(symbol, Text):
        raise Refusal(
            "this use of an f-string, str() or repr() of a run-time value",
            "It serves only as the message of a raise or an assert. Use the value itself, a tuple of "
            "values as a key, or + to join text.",
        )


def as_scalar(trace: Trace, symbol: Symbol) -> Scalar:
    symbol = present(trace, symbol)
    if isinstance(symbol, Scalar):
        return symbol
    if isinstance(symbol, Known) and isinstance(symbol.value, int):
        # A constant past 64 bits, which a mask may yet cut down.
        return Scalar(constant(Type.I64, symbol.value), True, ((TRUE, trace.builder.location),))
    advice = PLAIN_DATA
    if isinstance(symbol, Known) and isinstance(symbol.value, complex):
        advice = "Keep the real and imaginary parts in two floats."
    raise Refusal(f"{describe(symbol)} where a real number is needed", advice)


def exact(trace: Trace, scalar: Scalar) -> Scalar:
    """Raise now if an int has overflowed. No handler catches that, as plain Python would not have raised."""
    if not scalar.overflows:
        return scalar
    here = trace.builder.location
    for overflowed, location in scalar.overflows:
        trace.builder.location = location
        trace.builder.check(trace.op("not", overflowed), ir.Failure(OverflowError, (INT_OVERFLOW,)))
    trace.builder.location = here
    return Scalar(scalar.value, True)


def coerce(trace: Trace, scalar: Scalar, layout: ScalarLayout) -> Scalar:
    """Convert as NumPy does: its own integers wrap, but a Python int or any float has to fit."""
    scalar = exact(trace, scalar)
    value, type = scalar.value, layout.type
    if value.type is type:
        return scalar if scalar.weak == layout.weak else Scalar(value, layout.weak)
    if type.is_integer and value.type.is_float:
        _require_float_fits(trace, scalar, type)
    elif type.is_integer and scalar.weak and value.type.is_integer:
        low, high = max(type.low, value.type.low), min(type.high, value.type.high)
        above_low = TRUE if low == value.type.low else trace.op("le", constant(value.type, low), value)
        below_high = TRUE if high == value.type.high else trace.op("le", value, constant(value.type, high))
        for fits in (above_low, below_high):
            if layout.weak:
                trace.builder.check(fits, ir.Failure(OverflowError, (INT_OVERFLOW,)))
            else:
                trace.require(
                    fits,
                    OverflowError,
                    message("Python integer ", scalar, f" out of bounds for {type.dtype}"),
                )
    elif type is Type.F32 and scalar.weak:
        value = trace.builder.convert(value, Type.F64)  # NumPy rounds a Python int twice
    return Scalar(trace.builder.convert(value, type), layout.weak)


def _require_float_fits(trace: Trace, scalar: Scalar, type: Type) -> None:
    value = scalar.value
    trace.require(trace.op("eq", value, value), ValueError, "cannot convert float NaN to integer")
    below = constant(value.type, float(type.low - 1))
    above_low = trace.op("le" if below.number == type.low else "lt", below, value)
    below_high = trace.op("lt", value, constant(value.type, float(type.high + 1)))
    text = message("cannot convert float ", scalar, f" to {type.dtype}")
    trace.require(trace.op("and", above_low, below_high), OverflowError, text)


def cast(trace: Trace, symbol: Symbol, type: Type, *, weak: bool = False) -> Scalar:
    if type.is_float and isinstance(symbol, Known) and isinstance(symbol.value, int):
        too_large = abs(symbol.value) >= 2**1024 - 2**970
        symbol = literal(
            math.copysign(math.inf, -(symbol.value < 0) or 1) if too_large else float(symbol.value)
        )
    return coerce(trace, as_scalar(trace, symbol), ScalarLayout(type, weak))


def as_index(trace: Trace, symbol: Symbol, what: str = "an index") -> ir.Value:
    scalar = as_scalar(trace, symbol)
    if scalar.type.is_float:
        raise Refusal(f"a float as {what}", "Convert it with int().")
    return coerce(trace, to_python_number(trace, scalar), ScalarLayout(Type.I64, True)).value


def to_python_number(trace: Trace, scalar: Scalar) -> Scalar:
    """What `item()` gives."""
    if scalar.weak:
        return scalar
    type = scalar.type
    wide = Type.F64 if type.is_float else type if type in (Type.BOOL, Type.U64) else Type.I64
    return Scalar(trace.builder.convert(scalar.value, wide), True)


def join_layouts(a: Scalar, b: Scalar) -> ScalarLayout:
    """The type of a number where paths join. A constant that a small integer type cannot hold widens it."""
    layout = promote(layout_of_scalar(a), layout_of_scalar(b))
    for number in (number_of(a.value), number_of(b.value)):
        if (
            layout.type.is_integer
            and number is not None
            and not layout.type.low <= number <= layout.type.high
        ):
            wide = ScalarLayout(Type.I64 if number <= Type.I64.high else Type.U64, layout.weak)
            return wide if layout.weak else promote(layout, wide)
    return layout
