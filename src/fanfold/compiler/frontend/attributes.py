"""Reads and writes attributes."""

from __future__ import annotations

import functools
import inspect
import operator
from types import FunctionType
from typing import Any

import numpy as np

from fanfold.compiler.frontend import advice, arrays, host, sequences, storage
from fanfold.compiler.frontend.diagnostics import PLAIN_DATA, Refusal
from fanfold.compiler.frontend.scalars import present
from fanfold.compiler.frontend.stand_ins import as_view, special_method
from fanfold.compiler.frontend.symbols import (
    UNBOUND,
    Array,
    Dict,
    Known,
    Live,
    Maybe,
    Method,
    Range,
    Records,
    Ref,
    Scalar,
    Slice,
    Struct,
    Symbol,
    Tuple,
    apparent_class,
    class_of,
    describe,
    int64,
    literal,
)  # fmt: skip
from fanfold.compiler.frontend.trace import Trace, usable


class NoAttribute(Refusal):
    def __init__(self, owner: Symbol, name: str) -> None:
        members = vars(owner.cls) if isinstance(owner, Ref) else {}
        methods = [
            key for key, member in members.items() if isinstance(member, FunctionType) and key[0] != "_"
        ]
        advice = "It has none of that name." + f" Its methods are {', '.join(sorted(methods))}." * bool(
            methods
        )
        super().__init__(f"the attribute {name!r} of {describe(owner)}", advice)


def get_attribute(trace: Trace, owner: Symbol, name: str) -> Symbol:
    # Where the library looks into an argument, Python's own function would have raised TypeError.
    if isinstance(owner, Maybe) and not (trace.frame and trace.frame.is_library):
        trace.require(owner.present, AttributeError, f"'NoneType' object has no attribute {name!r}")
        owner = owner.payload
    owner = present(trace, owner)
    if isinstance(owner, Ref | Tuple) and (method := special_method(trace, owner, "__getattribute__")):
        return trace.call(method, Known(name))
    return get_as_object(trace, owner, name)


def get_as_object(trace: Trace, owner: Symbol, name: str) -> Symbol:
    """`object.__getattribute__`."""
    match owner := present(trace, owner):
        case Scalar() if _is_own_attribute(original := trace.reads.subclassed.get(id(owner)), name):
            assert original is not None
            return get_as_object(trace, original, name)
        case Known(str() | bytes() as text):
            if hasattr(type(text), name):
                return Method(Known(getattr(type(text), name)), owner)
            return get_attribute(trace, as_view(trace, owner), name)
        case Struct(_, fields) if name in fields.keys:
            return usable(fields.items[fields.keys.index(name)])
        case Slice() if name in ("start", "stop", "step"):
            return usable(getattr(owner, name))
        case Live(value) if method := host.fixed_method(trace, value, name):
            return Method(Known(method), owner)
        case Known() | Live():
            try:
                return usable(host.member(trace, owner, name, host.attribute(name)))
            except AttributeError:
                host.guard_absence(trace, owner, name)
                raise NoAttribute(owner, name) from None
        case Ref(address) if (
            isinstance(attributes := trace.contents(address), Dict) and name in attributes.keys
        ):
            return bound(
                trace, attributes.items[attributes.keys.index(name)], AttributeError, f"no attribute {name!r}"
            )
        case Tuple(items, cls) if name in getattr(cls, "_fields", ()):
            return usable(items[cls._fields.index(name)])  # type: ignore[attr-defined]
        case Tuple(items, cls) if name in (names := getattr(cls, "__match_args__", ())):  # sys.float_info
            return usable(items[names.index(name)])
        case Tuple(_, cls) if name == "_replace" and hasattr(cls, "_fields"):
            return Method(Known(replace_fields), owner)
        case Records(fields, ndim):
            if ndim and name not in fields.keys and name in ("shape", "ndim", "size"):
                shape = Tuple(tuple(_shape(trace, _first_array(owner)).items[:ndim]))
                return {"shape": shape, "ndim": literal(ndim), "size": _product(trace, shape)}[name]
            return sequences.field_of(owner, name)
        case Range() if name in ("start", "stop", "step"):
            return Scalar(getattr(owner, name), True)
        case Scalar(_, False) | Array(cls=np.ndarray) if (
            found := _numpy_attribute(trace, owner, name)
        ) is not None:
            return found
    return _class_attribute(trace, owner, name)


def _is_own_attribute(number: Live | None, name: str) -> bool:
    """Whether a number of a subclass, such as an IntEnum's member, has it otherwise than a plain one."""
    if number is None:
        return False
    plain = float if isinstance(number.value, float) else int
    return inspect.getattr_static(number.value, name, None) is not inspect.getattr_static(plain, name, None)


def replace_fields(record: Any, /, **changes: Any) -> Any:
    """Every NamedTuple has a `_replace` of its own. This stands for them all."""
    return record._replace(**changes)


def bound(trace: Trace, symbol: Symbol, exception: type[Exception], message: str) -> Symbol:
    """The value of a variable or attribute that may not have been set."""
    if symbol is UNBOUND:
        trace.fail(exception, message)
    if isinstance(symbol, Maybe) and symbol.missing is UNBOUND:
        trace.require(symbol.present, exception, message)
        return symbol.payload
    return usable(symbol)


def _first_array(records: Records) -> Array:
    field = next(item for item in records.fields.items if isinstance(item, Array | Records))
    return field if isinstance(field, Array) else _first_array(field)


def _shape(trace: Trace, owner: Symbol) -> Tuple:
    if not isinstance(owner, Array):
        return Tuple(())
    return Tuple(
        tuple(Scalar(arrays.length_along(trace, owner, axis), True) for axis in range(len(owner.shape)))
    )


def _product(trace: Trace, shape: Tuple) -> Scalar:
    lengths = [length.value for length in shape.items if isinstance(length, Scalar)]
    return Scalar(functools.reduce(lambda a, b: trace.op("mul", a, b), lengths, int64(1)), True)


def _numpy_attribute(trace: Trace, owner: Scalar | Array, name: str) -> Symbol | None:
    ndim = len(owner.shape) if isinstance(owner, Array) else 0
    match name:
        case "dtype":
            return Known(owner.type.dtype)
        case "itemsize":
            return literal(owner.type.dtype.itemsize)
        case "ndim":
            return literal(ndim)
        case "shape":
            return _shape(trace, owner)
        case "size":
            return _product(trace, _shape(trace, owner))
        case "T":
            return arrays.transpose(owner, range(ndim)[::-1]) if isinstance(owner, Array) else owner
        case "flat":
            return trace.call_overload(np.ndarray.flat, owner)
    return None


def _class_attribute(trace: Trace, owner: Symbol, name: str) -> Symbol:
    cls = class_of(owner)
    if name == "real" and isinstance(owner, Scalar):
        return owner
    if name == "__class__":
        return Known(apparent_class(owner))
    try:
        raw = inspect.getattr_static(cls, name)
    except AttributeError:
        if method := special_method(trace, owner, "__getattr__"):
            return trace.call(method, Known(name))
        if hasattr(apparent_class(owner), name):
            raise Refusal(
                f"{apparent_class(owner).__name__}.{name}", advice.instead_of_method(name)
            ) from None
        host.guard_absence(trace, Known(cls), name)
        raise NoAttribute(owner, name) from None
    if isinstance(raw, property):
        getter = host.member(trace, Known(cls), name, operator.attrgetter(f"{name}.fget"))
        return trace.call(getter, owner)
    if inspect.ismethoddescriptor(raw) and not isinstance(raw, staticmethod | classmethod):
        # NumPy's scalars and arrays share their methods here.
        shared = getattr(np.ndarray, name, raw) if issubclass(cls, np.generic) else raw
        return Method(Known(shared), owner)
    if inspect.isdatadescriptor(raw):
        raise Refusal(f"the attribute {name!r} of {describe(owner)}", PLAIN_DATA)
    found = host.member(trace, Known(cls), name, operator.attrgetter(name))
    return Method(found, owner) if isinstance(raw, FunctionType) else usable(found)


def set_attribute(trace: Trace, owner: Symbol, name: str, value: Symbol) -> None:
    owner = present(trace, owner)
    if isinstance(owner, Ref) and isinstance(owner.cls.__setattr__, FunctionType):
        trace.call(get_as_object(trace, owner, "__setattr__"), Known(name), value)
    else:
        set_as_object(trace, owner, name, value)


def set_as_object(trace: Trace, owner: Symbol, name: str, value: Symbol) -> None:
    """`object.__setattr__`."""
    raw = inspect.getattr_static(class_of(owner), name, None)
    if isinstance(raw, property):
        if raw.fset is None:
            trace.fail(AttributeError, f"property {name!r} of {describe(owner)} has no setter")
        setter = host.member(
            trace, Known(class_of(owner)), (name, "set"), operator.attrgetter(f"{name}.fset")
        )
        trace.call(setter, owner, value)
        return
    if inspect.isdatadescriptor(raw) and not inspect.ismemberdescriptor(raw):
        raise Refusal(f"an assignment to the attribute {name!r} of {describe(owner)}", PLAIN_DATA)
    attributes = trace.contents(owner.address) if isinstance(owner, Ref) else None
    if not (isinstance(owner, Ref) and isinstance(attributes, Dict)):
        raise Refusal(
            f"an assignment to an attribute of {describe(owner)}",
            "A mapper can change only the objects that it makes: return the value to a reducer.",
        )
    storage.write(trace, owner.address, Dict.of(attributes.entries | {name: value}))
