"""Built-in functions and methods on sequences and types."""

from __future__ import annotations

import dataclasses
import functools
import operator
import typing
from typing import Any

from fanfold.compiler import intrinsics, ir
from fanfold.compiler.defaults import with_default
from fanfold.compiler.frontend import attributes, open_lists, operators, sequences, storage, text
from fanfold.compiler.frontend.arithmetic import BINARY, COMPARISONS
from fanfold.compiler.frontend.control import conditional
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.forms.table import Forms
from fanfold.compiler.frontend.host import from_constant
from fanfold.compiler.frontend.scalars import as_index, present
from fanfold.compiler.frontend.stand_ins import own_class, special_method
from fanfold.compiler.frontend.symbols import (
    NONE,
    Address,
    Array,
    Dict,
    Generator,
    Known,
    Maybe,
    Range,
    Ref,
    Scalar,
    Slice,
    Symbol,
    Tuple,
    apparent_class,
    class_of,
    describe,
    int64,
    is_constant,
    literal,
)  # fmt: skip
from fanfold.compiler.frontend.trace import Trace, usable

FORMS = Forms()
_EMPTY = Tuple(())


def _operator(sign: str, trace: Trace, left: Symbol, right: Symbol, /) -> Symbol:
    return operators.binary(trace, sign, left, right)


FORMS.update(
    {function: functools.partial(_operator, sign) for sign, function in (BINARY | COMPARISONS).items()}
)
FORMS[operator.neg] = lambda trace, x: operators.unary(trace, "-", x)
FORMS[operator.invert] = lambda trace, x: operators.unary(trace, "~", x)
FORMS[abs] = FORMS[operator.abs] = lambda trace, x: operators.unary(trace, "abs", x)
FORMS[operator.getitem] = sequences.get_item
FORMS[bool] = FORMS[operator.truth] = lambda trace, x=NONE: Scalar(sequences.truth(trace, x), True)
FORMS[tuple] = lambda trace, x=_EMPTY: Tuple(sequences.items_of(trace, x))
FORMS[list] = FORMS[list.copy] = lambda trace, x=_EMPTY: sequences.listed(trace, x)
FORMS[repr] = lambda trace, x: text.formatted(trace, x, "r")
FORMS[typing.cast] = lambda trace, cls, x: x
FORMS[dict.keys] = lambda trace, mapping: from_constant(trace, mapping.keys)
FORMS[dict.values] = lambda trace, mapping: Tuple(mapping.items)
FORMS[dict.get] = sequences.get
FORMS[with_default] = lambda trace, entries, default: dataclasses.replace(entries, default=default)
FORMS[intrinsics.walkable] = sequences.iterator_of
FORMS[intrinsics.at] = lambda trace, items, index: sequences.item_at(trace, items, as_index(trace, index))


@FORMS.of(len)
def _len(trace: Trace, symbol: Symbol, /) -> Symbol:
    symbol = present(trace, symbol)
    if not (trace.frame and trace.frame.is_library):  # which counts the steps of a loop
        if method := special_method(trace, symbol, "__len__"):
            return Scalar(as_index(trace, trace.call(method)), True)
        if isinstance(symbol, Range):
            sequences.require_countable(trace, symbol)
    return Scalar(sequences.length(trace, symbol), True)


@FORMS.of(operator.setitem)
def _set_item(trace: Trace, container: Symbol, index: Symbol, value: Symbol) -> Symbol:
    sequences.set_item(trace, container, index, value)
    return NONE


@FORMS.of(isinstance)
def _isinstance(trace: Trace, symbol: Symbol, classes: Symbol) -> Symbol:
    wanted: Any = sequences.constant_of(trace, classes, "a class")
    try:
        original = trace.reads.subclassed.get(id(symbol), usable(symbol))
        matches = any(issubclass(cls, wanted) for cls in (class_of(original), own_class(trace, symbol)))
    except TypeError:
        raise Refusal(
            f"isinstance() with {describe(classes)}", "It needs a class, or a tuple of them."
        ) from None
    if isinstance(symbol, Maybe) and matches != isinstance(None, wanted):
        return Scalar(symbol.present if matches else trace.op("not", symbol.present), True)
    return literal(matches)


@FORMS.of(type)
def _type(trace: Trace, symbol: Symbol, /) -> Symbol:
    in_library = trace.frame is not None and trace.frame.is_library
    return Known((class_of if in_library else apparent_class)(present(trace, symbol)))


@FORMS.of(str)
def _str(trace: Trace, symbol: Symbol, /, *encoding: Symbol) -> Symbol:
    if encoding:
        return trace.call(attributes.get_attribute(trace, symbol, "decode"), *encoding)
    if apparent_class(symbol) is not str:
        return text.formatted(trace, symbol, "s")
    if isinstance(symbol, Maybe):
        return conditional(trace, symbol.present, lambda: symbol.payload, lambda: Known("None"))
    return symbol


@FORMS.of(bytes)
def _bytes(trace: Trace, symbol: Symbol, /, *encoding: Symbol) -> Symbol:
    if encoding:
        return trace.call(attributes.get_attribute(trace, symbol, "encode"), *encoding)
    if apparent_class(symbol) is bytes:
        return symbol
    content: Any = sequences.constant_of(trace, symbol, "bytes() of a value")
    return Known(bytes(content))


@FORMS.of(intrinsics.is_constant)
def _is_constant(trace: Trace, symbol: Symbol) -> Symbol:
    return literal(is_constant(symbol))


@FORMS.of(getattr)
def _getattr(trace: Trace, owner: Symbol, name: Symbol, default: Symbol | None = None) -> Symbol:
    if isinstance(owner, Maybe) and default is not None:
        found = functools.partial(_getattr, trace, owner.payload, name, default)
        return conditional(trace, owner.present, found, lambda: _getattr(trace, NONE, name, default))
    try:
        return attributes.get_attribute(trace, owner, str(sequences.constant_of(trace, name, "a name")))
    except attributes.NoAttribute:
        if default is None:
            raise
        return default


@FORMS.of(object.__getattribute__)
def _getattribute(trace: Trace, owner: Symbol, name: Symbol, /) -> Symbol:
    return attributes.get_as_object(trace, owner, str(sequences.constant_of(trace, name, "a name")))


@FORMS.of(object.__setattr__)
def _setattr(trace: Trace, owner: Symbol, name: Symbol, value: Symbol, /) -> Symbol:
    attributes.set_as_object(trace, owner, str(sequences.constant_of(trace, name, "a name")), value)
    return NONE


@FORMS.of(tuple.__new__)
def _new_tuple(trace: Trace, cls: Symbol, items: Symbol, /) -> Symbol:
    kind: Any = sequences.constant_of(trace, cls, "a class")
    return Tuple(sequences.items_of(trace, items), kind)


@FORMS.of(attributes.replace_fields)
def _replace(trace: Trace, record: Any, /, **changes: Symbol) -> Symbol:
    fields = dict(zip(record.cls._fields, record.items, strict=True))
    if unknown := changes.keys() - fields.keys():
        raise Refusal(f"the unknown field {min(unknown)!r}", f"The fields are {', '.join(fields)}.")
    return Tuple(tuple((fields | changes).values()), record.cls)


@FORMS.of(hasattr)
def _hasattr(trace: Trace, owner: Symbol, name: Symbol) -> Symbol:
    absent = Known(object())
    return literal(_getattr(trace, owner, name, absent) is not absent)


@FORMS.of(range)
def _range(
    trace: Trace, first: Symbol, second: Symbol | None = None, third: Symbol | None = None, /
) -> Symbol:
    bounds = [
        as_index(trace, bound, "a bound of a range") for bound in (first, second, third) if bound is not None
    ]
    start, stop, step = (int64(0), *bounds, int64(1)) if second is None else (*bounds, int64(1))[:3]
    trace.require(trace.op("ne", step, int64(0)), ValueError, "range() arg 3 must not be zero")
    return Range(start, stop, step)


@FORMS.of(slice)
def _slice(trace: Trace, first: Symbol, second: Symbol | None = None, step: Symbol = NONE, /) -> Symbol:
    return Slice(NONE, first, NONE) if second is None else Slice(first, second, step)


@FORMS.of(dict)
def _dict(trace: Trace, source: Symbol = _EMPTY, /, **entries: Symbol) -> Symbol:
    if isinstance(source, Dict):
        return Dict.of(source.entries | entries)
    pairs = (sequences.unpack(trace, pair, 2) for pair in sequences.items_of(trace, source))
    return Dict.of({sequences.constant_of(trace, key, "a dict key"): value for key, value in pairs} | entries)


@FORMS.of(dict.items)
def _dict_items(trace: Trace, mapping: Dict) -> Symbol:
    return Tuple(tuple(Tuple((from_constant(trace, key), item)) for key, item in mapping.entries.items()))


@FORMS.of(list.append)
def _append(trace: Trace, target: Symbol, item: Symbol) -> Symbol:
    sequences.append(trace, target, item)
    return NONE


@FORMS.of(list.extend)
def _extend(trace: Trace, target: Symbol, items: Symbol) -> Symbol:
    sequences.extend(trace, target, items)
    return NONE


@FORMS.of(list.pop)
def _pop(trace: Trace, target: Symbol, index: Symbol | None = None) -> Symbol:
    target = sequences.own_list(target)
    if contents := open_lists.of(trace, target):
        if index is None:
            return open_lists.pop(trace, target.address, contents)
        return trace.call_overload(list.pop, target, index)
    place: Any = -1 if index is None else sequences.constant_of(trace, index, "an index to pop")
    items = list(sequences.items_of(trace, target))
    if not -len(items) <= place < len(items):
        trace.fail(IndexError, "pop index out of range")
    item = items.pop(place)
    storage.write(trace, target.address, Tuple(tuple(items)))
    return item


@FORMS.of(intrinsics.static)
def _static(trace: Trace, symbol: Symbol) -> Symbol:
    fixed = sequences.pinned(trace, symbol)
    if isinstance(fixed, Scalar) and not isinstance(fixed.value, ir.Constant):
        raise Refusal(
            f"{describe(symbol)} that has to be known before the record runs", "Use a constant or a param."
        )
    return fixed


@FORMS.of(intrinsics.detached)
def _detached(trace: Trace, iterable: Symbol) -> Symbol:
    match iterable := present(trace, iterable):
        case Generator() | Tuple():  # a list goes to memory once, and a tuple at each run-time index
            return sequences.listed(trace, iterable)
        case Ref() if contents := open_lists.of(trace, iterable):
            copy = trace.new_address()
            trace.state[copy] = open_lists.copy_to(trace, copy, contents)
            return Ref(copy, list)
        case Ref(address) if sequences.is_list(iterable):
            return Ref(storage.duplicate(trace, address), list)
        case Array(Address() as address, shape=(_,)):  # with more axes, the items are views
            return dataclasses.replace(iterable, storage=storage.duplicate(trace, address))
    return iterable


@FORMS.of(intrinsics.rarely)
def _rarely(trace: Trace, condition: Symbol) -> Symbol:
    value = sequences.truth(trace, condition)
    trace.rare.add(value)
    return Scalar(value, True)
