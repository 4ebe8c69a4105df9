"""Sends each operator to scalars, arrays or sequences."""

from __future__ import annotations

import functools
import operator
from types import FunctionType, NotImplementedType

import numpy as np

from fanfold.compiler.binding import Formula, is_library
from fanfold.compiler.frontend import arithmetic, arrays, sequences
from fanfold.compiler.frontend.arithmetic import BINARY, COMPARISONS
from fanfold.compiler.frontend.control import conditional
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.host import from_constant, member
from fanfold.compiler.frontend.scalars import present
from fanfold.compiler.frontend.stand_ins import as_table, as_view, is_text, may_find, special_method
from fanfold.compiler.frontend.symbols import (
    NONE,
    Array,
    Dict,
    Known,
    Live,
    Maybe,
    NotConstant,
    Ref,
    Scalar,
    Symbol,
    Text,
    Tuple,
    class_of,
    describe,
    is_constant,
    literal,
    to_python,
)  # fmt: skip
from fanfold.compiler.frontend.text import concatenate, formatted
from fanfold.compiler.frontend.trace import Trace, usable

_SPECIAL_METHODS = {sign: function.__name__.strip("_") for sign, function in (BINARY | COMPARISONS).items()}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_COMPARED = 6  # a constant set with more members than this is hashed


def _is_ndarray(symbol: Symbol) -> bool:
    return isinstance(symbol, Array) and symbol.cls is np.ndarray


def _is_number(symbol: Symbol) -> bool:
    return isinstance(symbol, Scalar) or (isinstance(symbol, Known) and isinstance(symbol.value, int))


def binary(trace: Trace, sign: str, left: Symbol, right: Symbol) -> Symbol:
    if sign in ("+", "+=") and Text in (type(left), type(right)):
        return concatenate([formatted(trace, each) if is_text(each) else each for each in (left, right)])
    if sign not in _SPECIAL_METHODS:
        return _in_place(trace, sign[:-1], present(trace, left), right)
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        return arithmetic.binary(trace, sign, left, right)
    if sign in ("==", "!=") and (isinstance(left, Maybe) or isinstance(right, Maybe)):
        maybe, other = (left, right) if isinstance(left, Maybe) else (right, left)
        assert isinstance(maybe, Maybe)
        with_payload, with_none = (
            functools.partial(binary, trace, sign, each, other) for each in (maybe.payload, NONE)
        )
        return conditional(trace, maybe.present, with_payload, with_none)
    left, right = present(trace, left), present(trace, right)
    if _is_number(left) and _is_number(right):
        return arithmetic.binary(trace, sign, left, right)
    if _is_ndarray(left) or _is_ndarray(right):
        if sign == "@":
            return trace.call_overload(np.matmul, left, right)
        return arrays.elementwise(trace, functools.partial(arithmetic.binary, trace, sign), left, right)
    if is_text(left) and is_text(right) and isinstance(left, Known) and not isinstance(right, Known):
        if sign in _MIRRORED:  # the view goes first, so that the other stays a constant
            return binary(trace, _MIRRORED[sign], right, left)
        left = as_view(trace, left)
    if sign == "*" and not (is_constant(left) and is_constant(right)):
        left, right = (as_view(trace, each) if is_text(each) else each for each in (left, right))
    if not (is_text(left) and is_text(right)) and sign in ("==", "!=") and NONE in (left, right):
        return _against_none(trace, sign, left, right)
    if result := _by_special_method(trace, sign, left, right):
        return result
    is_sequence = [arrays.is_array_like(each) for each in (left, right)]
    if sign in COMPARISONS and all(is_sequence):
        if (class_of(left) is list) != (class_of(right) is list) and sign in ("==", "!="):
            return literal(sign == "!=")
        try:
            return literal(COMPARISONS[sign](to_python(left), to_python(right)))
        except NotConstant:
            return trace.call_overload(tuple.__lt__, left, right, Known(COMPARISONS[sign]))
    if sign not in COMPARISONS and any(is_sequence) and not isinstance(left, Known):
        return sequences.combine(trace, sign, left, right)
    return _of_constants(trace, sign, left, right)


def _against_none(trace: Trace, sign: str, left: Symbol, right: Symbol) -> Symbol:
    other = right if left == NONE else left
    cls = class_of(other)
    if not is_library(cls.__module__) and any(
        isinstance(method, FunctionType) for method in (cls.__eq__, cls.__ne__)
    ):
        if isinstance(other, Known | Live):  # whose method need not be one that compiles
            return member(trace, other, (f"{sign} None",), Formula(f"{{0}} {sign} None"))
        if result := _by_special_method(trace, sign, left, right):
            return result
    return literal((left == right) == (sign == "=="))


def _by_special_method(trace: Trace, sign: str, left: Symbol, right: Symbol) -> Symbol | None:
    name = _SPECIAL_METHODS[sign]
    reflected = _SPECIAL_METHODS[_MIRRORED[sign]] if sign in _MIRRORED else f"r{name}"
    if isinstance(left, Known) and isinstance(right, Known):
        return None
    attempts = [(left, f"__{name}__", right), (right, f"__{reflected}__", left)]
    if _goes_first(class_of(right), class_of(left), None if sign in _MIRRORED else f"__{reflected}__"):
        attempts.reverse()
    is_declined = False
    for owner, special, other in attempts:
        if method := special_method(trace, owner, special):
            result = trace.call(method, other)
            if class_of(result) is not NotImplementedType:
                return result
            is_declined = True
    if sign == "==" and is_declined and not (arrays.is_array_like(left) and arrays.is_array_like(right)):
        return Scalar(sequences.is_same(trace, left, right), True)
    if sign == "!=" and (equal := _by_special_method(trace, "==", left, right)):
        return Scalar(trace.op("not", sequences.truth(trace, equal)), True)
    return None


def _goes_first(right: type, left: type, reflected: str | None) -> bool:
    """Python asks a subclass first: in arithmetic, only if it has a reflected method of its own."""
    if right is left or not issubclass(right, left):
        return False
    return reflected is None or getattr(right, reflected, None) is not getattr(left, reflected, None)


def _of_constants(trace: Trace, sign: str, left: Symbol, right: Symbol) -> Symbol:
    try:
        return from_constant(trace, (BINARY | COMPARISONS)[sign](to_python(left), to_python(right)))
    except (NotConstant, TypeError):
        if sign in ("==", "!=") and any(
            isinstance(each, Known) and isinstance(each.value, str | None) for each in (left, right)
        ):
            return literal(sign == "!=")
    advice = (
        "Keep the real and imaginary parts in two floats." if complex in map(class_of, (left, right)) else ""
    )
    raise Refusal(f"{sign} of {describe(left)} and {describe(right)}", advice)


def _in_place(trace: Trace, sign: str, target: Symbol, operand: Symbol) -> Symbol:
    if isinstance(target, Ref) and target.cls is list and sign == "+":
        sequences.extend(trace, target, operand)
        return target
    name = f"__i{_SPECIAL_METHODS[sign]}__"
    if hasattr(getattr(class_of(target), name, None), "__code__"):
        result = trace.call(trace.call(Known(getattr), Known(class_of(target)), Known(name)), target, operand)
        if class_of(result) is not NotImplementedType:
            return result
    result = binary(trace, sign, target, operand)
    if isinstance(target, Ref) and target.cls is list:
        trace.call(Known(operator.setitem), target, from_constant(trace, slice(None)), result)
        return target
    if not (isinstance(target, Array) and isinstance(result, Array)):
        return result
    if not np.can_cast(result.type.dtype, target.type.dtype, "same_kind"):
        raise Refusal(
            f"{sign}= of {result.type.dtype} into an array of {target.type.dtype}",
            "NumPy refuses it too: use astype().",
        )
    arrays.assign(trace, target, result)
    return target


def unary(trace: Trace, sign: str, operand: Symbol) -> Symbol:
    operand = present(trace, operand)
    if _is_ndarray(operand):
        return arrays.elementwise(trace, functools.partial(arithmetic.unary, trace, sign), operand)
    name = {"+": "__pos__", "-": "__neg__", "~": "__invert__", "abs": "__abs__"}[sign]
    if method := special_method(trace, operand, name):
        return trace.call(method)
    original = trace.reads.subclassed.get(id(operand))
    if original and isinstance(getattr(type(original.value), name, None), FunctionType):
        return member(trace, original, (name,), operator.methodcaller(name))  # as for ~ of an IntFlag
    return arithmetic.unary(trace, sign, operand)


def _is_worth_hashing(trace: Trace, container: Symbol) -> bool:
    if isinstance(container, Tuple):
        return len(container.items) > _COMPARED and all(map(is_text, container.items))
    if class_of(container) is frozenset:
        return len(to_python(container)) > _COMPARED
    return isinstance(container, Dict) or id(container) in trace.reads.origins


def contains(trace: Trace, container: Symbol, item: Symbol) -> Symbol:
    container = present(trace, container)
    try:
        constant = to_python(usable(item))
        if not isinstance(container, Dict):
            return literal(constant in to_python(container))
        if not may_find(trace, container, item, "__contains__"):
            return literal(constant in container.keys)
    except NotConstant:
        pass
    except TypeError as error:
        raise Refusal(f"this test ({error})") from None
    if is_text(container):
        container = as_view(trace, container)
    elif _is_worth_hashing(trace, container):
        container = as_table(trace, container) or container
    if method := special_method(trace, container, "__contains__"):
        return Scalar(sequences.truth(trace, trace.call(method, item)), True)
    return trace.call_overload(operator.contains, container, item)
