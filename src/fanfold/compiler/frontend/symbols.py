"""What the front end knows of a Python value while compiling. Symbols are immutable."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field
from types import CodeType, FunctionType, GeneratorType, MethodType
from typing import Any, TypeAlias

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.builder import constant
from fanfold.compiler.types import Type, type_of_dtype
from fanfold.structs import dataclass

Overflow: TypeAlias = tuple[ir.Value, ir.Location | None]


@dataclass(frozen=True, slots=True)
class Scalar:
    """A NumPy scalar or, if weak, a Python bool, float or int. An int is an i64, or a u64 after a mask.

    An int's low 64 bits are right even if one of its `overflows` is true, so that is only an error
    once something needs more than those.
    """

    value: ir.Value
    weak: bool = False
    overflows: tuple[Overflow, ...] = ()

    @property
    def type(self) -> Type:
        return self.value.type


@dataclass(frozen=True, slots=True, eq=False)
class Known:
    """An object that is part of the kernel's identity."""

    value: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Known):
            return False
        by_value = isinstance(self.value, str | bytes | int | frozenset) and type(self.value) is type(
            other.value
        )
        return self.value is other.value or (by_value and self.value == other.value)


NONE = Known(None)
UNBOUND = Known(object())
NULL = Known(object())


@dataclass(frozen=True, slots=True)
class Live:
    """One of the caller's objects, whose attributes are read again at every call."""

    value: Any = field(compare=False)
    read: int  # its place among the recorded reads


@dataclass(frozen=True, slots=True)
class Tuple:
    """A tuple or NamedTuple, a list that may not change, or the contents of a list or small local array."""

    items: tuple[Symbol, ...]
    cls: type = tuple


@dataclass(frozen=True, slots=True)
class Dict:
    """A dict with constant keys, or an object's attributes."""

    keys: tuple[Any, ...]
    items: tuple[Symbol, ...]
    default: Symbol = field(default_factory=lambda: UNBOUND)  # for any other key, as in a Counter

    @staticmethod
    def of(entries: dict[Any, Symbol]) -> Dict:
        return Dict(tuple(entries), tuple(entries.values()))

    @property
    def entries(self) -> dict[Any, Symbol]:
        return dict(zip(self.keys, self.items, strict=True))


@dataclass(frozen=True, slots=True)
class Struct:
    """An `intrinsics.StandIn`."""

    cls: type
    fields: Dict


@dataclass(frozen=True, slots=True, eq=False)
class Address:
    """The identity of something mutable. The state maps it to its contents."""

    serial: int


@dataclass(frozen=True, slots=True)
class Ref:
    """A list, a closure's cell, or an instance that the mapper made."""

    address: Address
    cls: type


@dataclass(frozen=True, slots=True)
class Memory:
    """The contents of a list or local array that is too large for registers, or has had a run-time index."""

    local: ir.Local
    weak: bool


@dataclass(frozen=True, slots=True)
class OpenList:
    """The contents of a list whose length only the record decides. See `open_lists`."""

    home: Address  # of the list that the columns were made for
    size: ir.Value
    pattern: Any
    columns: tuple[Memory, ...]


@dataclass(frozen=True, slots=True)
class Lazy:
    """Elements that are computed whenever they are read, as `load(trace, index, memo, *operands)`."""

    load: Callable[..., Scalar]
    operands: tuple[Symbol, ...]


@dataclass(frozen=True, slots=True)
class Array:
    """A view. If `cls` is not ndarray, it stands for a long list or tuple of Python numbers."""

    storage: Address | Lazy | ir.Array | ir.Table
    type: Type
    offset: ir.Value
    shape: tuple[ir.Value, ...]
    strides: tuple[ir.Value, ...]
    cls: Any = np.ndarray
    writable: bool = False


@dataclass(frozen=True, slots=True)
class Records:
    """A structured array, as its fields' arrays; with no dimensions, one record."""

    fields: Dict
    ndim: int


@dataclass(frozen=True, slots=True)
class Range:
    start: ir.Value
    stop: ir.Value
    step: ir.Value


@dataclass(frozen=True, slots=True)
class Slice:
    start: Symbol
    stop: Symbol
    step: Symbol


@dataclass(frozen=True, slots=True)
class Function:
    """`owner` is the real function whose globals this one sees: itself, or one that it is nested in."""

    code: CodeType
    owner: Known | Live
    closure: Tuple = Tuple(())
    defaults: Tuple = Tuple(())
    keyword_defaults: Dict = Dict((), ())


@dataclass(frozen=True, slots=True)
class OuterCell:
    """A cell of a real function's closure."""

    owner: Known | Live
    index: int


@dataclass(frozen=True, slots=True)
class Method:
    function: Symbol
    receiver: Symbol


@dataclass(frozen=True, slots=True)
class Generator:
    """A generator that has not started. It runs inside the loop that consumes it."""

    function: Function
    variables: Dict
    consumed: Address


@dataclass(frozen=True, slots=True)
class Text:
    """An f-string of run-time values, fit only for a message: `parts` has a field for each of `values`."""

    parts: tuple[str | ir.Field, ...]
    values: tuple[ir.Value, ...] = ()


@dataclass(frozen=True, slots=True)
class Raised:
    cls: type[BaseException]
    message: Text


@dataclass(frozen=True, slots=True)
class Caught:
    """An exception on its way to a handler. Each place that may have raised it, an `ir.Check` with no
    operands, has a Tuple of its message's values on the paths where it did."""

    sites: Dict


@dataclass(frozen=True, slots=True)
class Maybe:
    """The payload on some paths, and NONE or UNBOUND on the others."""

    present: ir.Value
    payload: Symbol
    missing: Known


@dataclass(frozen=True, slots=True)
class Poison:
    """A value that cannot be compiled, which matters only if it is used."""

    what: str
    advice: str


Symbol: TypeAlias = (
    Scalar | Known | Live | Tuple | Dict | Ref | Memory | Array | Records | Range | Slice | Function
    | OuterCell | Method | Generator | Text | Raised | Caught | Struct | Maybe | Poison | OpenList | Lazy
)  # fmt: skip

_WEAK_CLASSES = {Type.BOOL: bool, Type.I64: int, Type.U64: int, Type.F64: float}
_CLASSES: dict[type, type] = {
    Dict: dict, Range: range, Slice: slice, Function: FunctionType, Method: MethodType, Text: str,
    Caught: Exception,
    Generator: GeneratorType,
}  # fmt: skip


def scalar_type(number: object) -> tuple[Type, bool] | None:
    """A number's type, and whether that is weak. None for anything else, ints past 64 bits included."""
    if isinstance(number, np.generic):
        type = type_of_dtype(number.dtype)
        return None if type is None else (type, False)
    if isinstance(number, bool):
        return Type.BOOL, True
    if isinstance(number, int) and Type.I64.low <= number <= Type.U64.high:
        return Type.I64 if number <= Type.I64.high else Type.U64, True
    return (Type.F64, True) if isinstance(number, float) else None


def literal(number: Any) -> Scalar | Known:
    typed = scalar_type(number)
    if typed is None:
        return Known(number)
    type, weak = typed
    return Scalar(constant(type, number if weak else number.item()), weak)


def int64(number: int) -> ir.Value:
    return ir.Constant(Type.I64, number=number)


def number_of(value: ir.Value) -> Any:
    """The value's number if it is a constant, else None."""
    return value.number if isinstance(value, ir.Constant) else None


class NotConstant(Exception):
    pass


def to_python(symbol: Symbol) -> Any:
    match symbol:
        case Known(value):
            return value
        case Scalar(ir.Constant() as value, weak, ()):
            return value.number if weak else value.type.dtype.type(value.number)
        case Tuple(items, cls):
            objects = [to_python(item) for item in items]
            return cls(*objects) if hasattr(cls, "_fields") else cls(objects)
        case Dict(keys, items):
            return dict(zip(keys, map(to_python, items), strict=True))
        case Slice(start, stop, step):
            return slice(to_python(start), to_python(stop), to_python(step))
    raise NotConstant


def is_constant(symbol: Symbol) -> bool:
    try:
        to_python(symbol)
    except NotConstant:
        return False
    return True


def class_of(symbol: Symbol) -> type:
    """What `type()` would say in plain Python."""
    match symbol:
        case Scalar():
            return _WEAK_CLASSES[symbol.type] if symbol.weak else symbol.type.dtype.type
        case Known(value) | Live(value):
            return type(value)
        case Tuple() | Ref() | Array() | Raised() | Struct():
            return symbol.cls
        case Records():
            return np.ndarray if symbol.ndim else np.void
        case Maybe():
            return class_of(symbol.payload)
    return _CLASSES.get(type(symbol), object)


def apparent_class(symbol: Symbol) -> type:
    """The class that the mapper sees."""
    cls = class_of(symbol)
    if isinstance(symbol, Known | Live) and hasattr(cls, "stands_for"):
        cls = symbol.value  # a lookup table says which class it was made from
    return getattr(cls, "stands_for", cls)


def describe(symbol: Symbol) -> str:
    """A few words for an error message."""
    match symbol:
        case Scalar():
            return "a number"
        case Known(None):
            return "None"
        case Known(str() as text):
            return f"the string {text!r}"
        case Known(value) | Live(value) if hasattr(value, "__name__"):
            return str(value.__name__)
        case Tuple(items, cls):
            return f"a {cls.__name__} of {len(items)}"
        case Dict(keys):
            return f"a dict with keys {', '.join(map(repr, keys))}" if keys else "an empty dict"
        case Array() if symbol.cls is np.ndarray:
            sizes = [str(size.number) if isinstance(size, ir.Constant) else "n" for size in symbol.shape]
            return f"an array of shape ({', '.join(sizes)}{',' * (len(sizes) == 1)})"
        case Records():
            return "a structured array" if symbol.ndim else "a structured record"
        case Maybe():
            return f"{describe(symbol.payload)} or None"
    name = apparent_class(symbol).__name__
    if name == "bytes":
        return name
    return f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"
