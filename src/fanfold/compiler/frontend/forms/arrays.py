"""NumPy's functions that make arrays or views."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

import numpy as np

from fanfold.compiler import intrinsics
from fanfold.compiler.frontend import arrays, host, lazy_arrays, sequences, storage
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.forms.numbers import dtype_of
from fanfold.compiler.frontend.forms.table import Forms
from fanfold.compiler.frontend.repetition import filled, tabulate
from fanfold.compiler.frontend.scalars import as_index, as_scalar, cast, present, to_python_number
from fanfold.compiler.frontend.symbols import (
    NONE,
    Array,
    Generator,
    Known,
    Range,
    Scalar,
    Symbol,
    Tuple,
    describe,
    literal,
)
from fanfold.compiler.frontend.trace import Trace
from fanfold.compiler.types import Type

FORMS = Forms()


def _lengths(trace: Trace, shape: Symbol) -> list[int]:
    shape = present(trace, shape)
    lengths = (shape,) if isinstance(shape, Scalar) else sequences.items_of(trace, shape)
    return [
        trace.pinned_size(as_index(trace, length, "a length"), "an array of a size") for length in lengths
    ]


def _new_shape(trace: Trace, shape: Symbol) -> list[int]:
    lengths = _lengths(trace, shape)
    if min(lengths, default=0) < 0:
        trace.fail(ValueError, "negative dimensions are not allowed")
    return lengths


def _array(trace: Trace, symbol: Symbol) -> Array:
    array = arrays.as_array(trace, symbol)
    if not isinstance(array, Array):
        raise Refusal(f"{describe(array)} where an array is needed", "Make one with np.array([...]).")
    return array


@FORMS.of(np.full)
def _full(trace: Trace, shape: Symbol, fill_value: Symbol, dtype: Symbol = NONE) -> Symbol:
    type = as_scalar(trace, fill_value).type if dtype == NONE else dtype_of(trace, dtype)
    return arrays.element_or_view(
        trace, filled(trace, _new_shape(trace, shape), cast(trace, fill_value, type).value)
    )


def _full_of(number: float, trace: Trace, shape: Symbol, dtype: Symbol = NONE) -> Symbol:
    return _full(trace, shape, literal(number), dtype)


# np.empty gives zeros, as reading what was left there would give other bits on each device.
FORMS[np.zeros] = FORMS[np.empty] = functools.partial(_full_of, 0.0)
FORMS[np.ones] = functools.partial(_full_of, 1.0)


@FORMS.of(np.asarray, np.asanyarray)
def _asarray(trace: Trace, a: Symbol, dtype: Symbol = NONE) -> Symbol:
    type = None if dtype == NONE else dtype_of(trace, dtype)
    if isinstance(a, Range):
        return tabulate(
            trace,
            _lengths(trace, Scalar(sequences.length(trace, a), True)),
            lambda indexes: cast(trace, sequences.item_at(trace, a, indexes[0]), type or Type.I64),
        )
    if isinstance(a, Generator):
        raise Refusal("an array from a generator", "Use a list comprehension.")
    array = arrays.as_array(trace, a, type)
    return array if isinstance(array, Array) else cast(trace, array, type or as_scalar(trace, array).type)


@FORMS.of(np.array, np.copy, np.ndarray.copy, np.ndarray.astype)
def _copy(trace: Trace, a: Symbol, dtype: Symbol = NONE) -> Symbol:
    if isinstance(a := present(trace, a), Array):
        source = _array(trace, a)
        return arrays.copied(trace, source, source.type if dtype == NONE else dtype_of(trace, dtype))
    return _asarray(trace, a, dtype)


@FORMS.of(np.flatnonzero)
def _flatnonzero(trace: Trace, a: Symbol) -> Symbol:
    array = _array(trace, a)
    return lazy_arrays.places_of(
        trace, array if len(array.shape) == 1 else arrays.reshape(trace, array, [-1])
    )


@FORMS.of(intrinsics.writable_copy)
def _writable_copy(trace: Trace, a: Symbol, dtype: Symbol) -> Symbol:
    is_open_ended = isinstance(a, Array) and lazy_arrays.is_open_ended(trace, a)
    return _copy(trace, sequences.listed(trace, a) if is_open_ended else a, dtype)


@FORMS.of(np.ndarray.item)
def _item(trace: Trace, a: Symbol) -> Symbol:
    if isinstance(a, Array):
        a = storage.load_element(trace, arrays.reshape(trace, a, ()), [])
    return to_python_number(trace, as_scalar(trace, a))


@FORMS.of(np.reshape, np.ndarray.reshape)
def _reshape(trace: Trace, a: Symbol, shape: Symbol, *more: Symbol) -> Symbol:
    lengths = _lengths(trace, Tuple((shape, *more)) if more else shape)
    return arrays.element_or_view(trace, arrays.reshape(trace, _array(trace, a), lengths))


@FORMS.of(np.transpose, np.ndarray.transpose)
def _transpose(trace: Trace, a: Symbol, axes: Symbol = NONE, *more: Symbol) -> Symbol:
    array = _array(trace, a)
    order: Any = (
        range(len(array.shape))[::-1]
        if axes == NONE
        else _lengths(trace, Tuple((axes, *more)) if more else axes)
    )
    return arrays.transpose(array, order)


@FORMS.of(intrinsics.tabulate)
def _tabulate(trace: Trace, shape: Symbol, element: Symbol) -> Symbol:
    lengths = _new_shape(trace, shape)
    if not lengths:
        return trace.call(element)
    return tabulate(
        trace, lengths, lambda indexes: trace.call(element, *(Scalar(index, True) for index in indexes))
    )


@FORMS.of(intrinsics.once_per_call)
def _once_per_call(trace: Trace, function: Known, array: Symbol) -> Symbol:
    return host.derived(trace, _array(trace, array), function.value) or NONE


@FORMS.of(intrinsics.elementwise)
def _elementwise(trace: Trace, function: Symbol, *operands: Symbol) -> Symbol:
    code: Any = function.value if isinstance(function, Known) else None
    is_closed = isinstance(code, FunctionType) and not code.__closure__
    is_pure = is_closed and all(isinstance(each, Scalar | Array) for each in operands)
    return arrays.elementwise(trace, functools.partial(trace.call, function), *operands, is_pure=is_pure)
