"""Casts, and the functions of numbers that are single operations."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from fanfold.compiler import intrinsics, ir
from fanfold.compiler.builder import constant
from fanfold.compiler.frontend import arithmetic, arrays, sequences
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.forms.table import Forms
from fanfold.compiler.frontend.scalars import as_scalar, cast, exact, layout_of_scalar, present, promote
from fanfold.compiler.frontend.stand_ins import is_text, special_method
from fanfold.compiler.frontend.symbols import Known, Live, Maybe, Scalar, Symbol, literal
from fanfold.compiler.frontend.trace import Trace
from fanfold.compiler.types import ScalarLayout, Type, type_of_dtype

FORMS = Forms()
_ZERO = literal(0)

_OPERATORS = {
    np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/", np.floor_divide: "//", np.remainder: "%",
    np.power: "**", np.left_shift: "<<", np.right_shift: ">>", np.bitwise_and: "&", np.bitwise_or: "|",
    np.bitwise_xor: "^", np.equal: "==", np.not_equal: "!=", np.less: "<", np.less_equal: "<=",
    np.greater: ">", np.greater_equal: ">=",
}  # fmt: skip
_UNARY_OPERATORS = {np.negative: "-", np.positive: "+", np.invert: "~", np.absolute: "abs"}
_FLOAT_OPERATIONS = {
    np.sqrt: "sqrt", np.rint: "rint", np.copysign: "copysign", np.fabs: "abs", np.floor: "floor",
    np.ceil: "ceil", np.trunc: "trunc", intrinsics.fma: "fma",
}  # fmt: skip


def dtype_of(trace: Trace, symbol: Symbol) -> Type:
    given: Any = sequences.constant_of(trace, symbol, "a dtype")
    try:
        type = type_of_dtype(np.dtype(given))
    except TypeError:
        type = None
    if type is None:
        name = getattr(given, "__name__", given)
        raise Refusal(f"the dtype {name}", "Use bool, an integer type, float32 or float64.")
    return type


def _parsed(trace: Trace, cls: Any, symbol: Symbol, *base: Symbol) -> Symbol:
    """Text or another object as an int or a float. Anything else stays as it is."""
    if isinstance(symbol, Maybe | Live):
        symbol = present(trace, symbol)
    if isinstance(symbol, Known) and is_text(symbol):
        try:
            return literal(
                cls(symbol.value, *(sequences.constant_of(trace, each, "a base") for each in base))
            )
        except ValueError as error:
            trace.fail(ValueError, str(error))
    method = special_method(trace, symbol, f"__{cls.__name__}__")
    return symbol if method is None else trace.call(method, *base)


def _cast(type: Type, trace: Trace, symbol: Symbol = _ZERO, /) -> Symbol:
    symbol = _parsed(trace, float if type.is_float else int, symbol)
    return arrays.elementwise(trace, lambda item: cast(trace, item, type), symbol)


def _float_operation(opcode: str, trace: Trace, *operands: Symbol) -> Symbol:
    scalars = [as_scalar(trace, operand) for operand in operands]
    layout = functools.reduce(promote, map(layout_of_scalar, scalars))
    if not layout.type.is_float:
        if opcode in ("floor", "ceil", "trunc"):
            return scalars[0]
        layout = ScalarLayout(Type.F64, layout.weak)
    return Scalar(trace.op(opcode, *(cast(trace, each, layout.type).value for each in operands)), layout.weak)


def _operator(sign: str, trace: Trace, *operands: Symbol) -> Symbol:
    return (arithmetic.binary if len(operands) == 2 else arithmetic.unary)(trace, sign, *operands)


FORMS.update(
    {ufunc: functools.partial(_operator, sign) for ufunc, sign in (_OPERATORS | _UNARY_OPERATORS).items()}
)
FORMS.update(
    {function: functools.partial(_float_operation, opcode) for function, opcode in _FLOAT_OPERATIONS.items()}
)
FORMS.update({type.dtype.type: functools.partial(_cast, type) for type in Type})
FORMS.update({np.longlong: FORMS[np.int64], np.ulonglong: FORMS[np.uint64]})
FORMS[float] = lambda trace, x=_ZERO: cast(trace, _parsed(trace, float, x), Type.F64, weak=True)


@FORMS.of(int)
def _int(trace: Trace, symbol: Symbol = _ZERO, /, base: Symbol | None = None) -> Symbol:
    symbol = _parsed(trace, int, symbol, *([] if base is None else [base]))
    if isinstance(symbol, Known) and isinstance(symbol.value, int):
        return symbol
    return arithmetic.to_int(trace, as_scalar(trace, symbol))


@FORMS.of(np.ndarray.view)
def _view(trace: Trace, symbol: Symbol, dtype: Symbol) -> Symbol:
    return arithmetic.view_bits(trace, as_scalar(trace, symbol), dtype_of(trace, dtype))


@FORMS.of(intrinsics.bounded)
def _bounded(trace: Trace, x: Symbol, limit: Symbol) -> Symbol:
    assert isinstance(x, Scalar), "only a float has a bound"
    if isinstance(value := x.value, ir.Constant):
        return x
    size: Any = sequences.constant_of(trace, limit, "a bound")
    anything = ir.Undefined(value.type)
    value = trace.op("select", trace.op("lt", constant(value.type, size), value), anything, value)
    value = trace.op("select", trace.op("lt", value, constant(value.type, -size)), anything, value)
    return Scalar(value, x.weak)


@FORMS.of(intrinsics.truncate)
def _truncate(trace: Trace, x: Symbol, integer_type: Symbol) -> Symbol:
    value = trace.builder.convert(as_scalar(trace, x).value, dtype_of(trace, integer_type))
    return Scalar(value, integer_type == Known(int))


def _count_zeros(opcode: str, trace: Trace, integer: Symbol) -> Symbol:
    return Scalar(trace.op(opcode, exact(trace, as_scalar(trace, integer)).value))


FORMS[intrinsics.leading_zeros] = functools.partial(_count_zeros, "leading_zeros")
FORMS[intrinsics.trailing_zeros] = functools.partial(_count_zeros, "trailing_zeros")


@FORMS.of(np.bitwise_count)
def _count_ones(trace: Trace, integer: Symbol) -> Symbol:
    scalar = as_scalar(trace, arithmetic.unary(trace, "abs", integer))
    if not scalar.type.is_integer:
        raise Refusal(f"a count of the bits of a {scalar.type.dtype}", "It needs an integer.")
    return Scalar(trace.builder.convert(trace.op("count_ones", scalar.value), Type.U8))
