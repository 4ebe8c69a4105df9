"""Objects that play Python's own classes in compiled code, and the special methods that let them."""

from __future__ import annotations

from types import FunctionType
from typing import Any

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.addresses import View, padded
from fanfold.compiler.frontend import host
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.symbols import (
    Array,
    Dict,
    Known,
    Live,
    Method,
    NotConstant,
    Ref,
    Scalar,
    Struct,
    Symbol,
    Tuple,
    apparent_class,
    class_of,
    int64,
    to_python,
)  # fmt: skip
from fanfold.compiler.frontend.trace import Restart, Trace
from fanfold.compiler.intrinsics import Converted


def special_method(trace: Trace, symbol: Symbol, name: str) -> Method | None:
    """The method of that name, if the symbol's class has one that is written in Python."""
    is_subclassed = isinstance(symbol, Array) and id(symbol) in trace.reads.subclassed
    if is_subclassed or isinstance(symbol, Struct | Ref | Live | Tuple | Known):
        cls = class_of(symbol)
        method = getattr(cls, name, None)
        if isinstance(method, FunctionType) and not (
            issubclass(cls, type) or hasattr(method, "is_host_only")
        ):
            return Method(host.member(trace, Known(cls), name, host.attribute(name)), symbol)
    return None


def is_view(symbol: Symbol) -> bool:
    return isinstance(symbol, Struct) and issubclass(symbol.cls, View)


def is_text(symbol: Symbol) -> bool:
    return is_view(symbol) or (isinstance(symbol, Known | Live) and isinstance(symbol.value, bytes | str))


def view_class(trace: Trace, cls: type) -> type:
    with trace.aside():
        return as_view(trace, Known(cls())).cls


def as_view(trace: Trace, text: Symbol) -> Struct:
    if isinstance(text, Struct):
        return text
    assert isinstance(text, Known | Live)
    cls = str if isinstance(text.value, str) else bytes
    if isinstance(text, Known):
        view = trace.call_overload(Converted(cls), Known(cls(text.value)))
        assert isinstance(view, Struct)
        return view
    data = host.member(trace, text, ".bytes", _encoded)
    assert isinstance(data, Array) and isinstance(data.storage, ir.Array)
    address = trace.builder.load(ir.AddressOf(data.storage), int64(0))
    return Struct(view_class(trace, cls), Dict(("address", "size"), (Scalar(address), Scalar(data.shape[0]))))


def _encoded(text: Any) -> Any:
    return padded(np.frombuffer(text.encode() if isinstance(text, str) else text, np.uint8))


def view_values(trace: Trace, text: Symbol) -> tuple[ir.Value, ...]:
    """A text's address and size."""
    return tuple(field.value for field in as_view(trace, text).fields.items if isinstance(field, Scalar))


def own_class(trace: Trace, symbol: Symbol) -> type:
    """What `apparent_class` gives, but for a small dict of the caller's, which may be of a subclass."""
    read = trace.reads.origins.get(id(symbol))
    return apparent_class(symbol) if read is None else type(trace.reads.objects[read])


def may_find(trace: Trace, mapping: Dict, key: Symbol, *methods: str) -> bool:
    """Whether its class may answer for a constant key that the dict lacks, as a Counter's does."""
    cls = own_class(trace, mapping)
    is_replaced = any(getattr(cls, name, None) is not getattr(dict, name, None) for name in methods)
    return is_replaced and to_python(key) not in mapping.keys


def as_table(trace: Trace, container: Symbol) -> Symbol | None:
    """A dict, set or list as the library's lookup table, if it can be one."""
    read = trace.reads.origins.get(id(container))
    if read is not None and isinstance(container, Array):  # a long list of numbers, which stays an array too
        converter = host.converter_of(trace, trace.reads.objects[read])
        return converter and host.read(trace, read, ".stand-in", converter)
    if read is not None:
        path = trace.reads.reads[read].path
        if path not in trace.reads.converted:
            trace.reads.converted.add(path)
            raise Restart
        return None
    try:
        value = to_python(container)
    except NotConstant:
        return None
    convert = host.converter_of(trace, value)
    if convert is None:
        return None
    try:
        table = convert(value)
    except TypeError as error:
        raise Refusal(f"this lookup ({error})") from None
    return None if table is value else host.from_constant(trace, table)
