"""Turns real Python objects into symbols: constants as they are, the caller's objects through reads."""

from __future__ import annotations

import builtins
import dataclasses
import inspect
import math
import operator
from collections.abc import Hashable, Iterable
from enum import Enum
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.binding import Fetch, Formula, SameCode, is_library, spelled_out
from fanfold.compiler.builder import constant
from fanfold.compiler.defaults import default_of
from fanfold.compiler.frontend.diagnostics import PLAIN_DATA, Refusal
from fanfold.compiler.frontend.limits import CONSTANT_TEXT, MAX_DEPTH, MAX_READS, SHORT_SEQUENCE, SMALL_AXIS
from fanfold.compiler.frontend.reads import ROOT
from fanfold.compiler.frontend.storage import packed_strides
from fanfold.compiler.frontend.symbols import (
    Array,
    Dict,
    Known,
    Live,
    Method,
    Poison,
    Range,
    Records,
    Scalar,
    Slice,
    Struct,
    Symbol,
    Tuple,
    int64,
    literal,
    scalar_type,
)  # fmt: skip
from fanfold.compiler.frontend.trace import Trace
from fanfold.compiler.intrinsics import Converted, FloatFunction, StandIn
from fanfold.compiler.memmaps import whole
from fanfold.compiler.snapshot import Snapshot, unchanging
from fanfold.compiler.types import Type, type_of_dtype
from fanfold.dlpack import borrow, is_on_gpu

_MAX_DICT = 256
_BY_IDENTITY = (
    type(None), type(...), type, ModuleType, type(len), type(str.upper), np.ufunc, type(np.sum),
    FloatFunction, Enum, type(dataclasses._HAS_DEFAULT_FACTORY),  # type: ignore[attr-defined]
)  # fmt: skip
_AS_BYTES = Formula("{1}({0}, {2})", np.frombuffer, np.uint8)
_UNCHANGING_PACKAGES = {
    "builtins", "math", "operator", "_operator", "numpy", "functools", "itertools", "datetime",
}  # fmt: skip


def from_constant(trace: Trace, value: Any) -> Symbol:
    match value:
        case np.str_() | np.bytes_():
            return Known(value.item())
        case bool() | int() | float() | np.generic() if not isinstance(value, np.datetime64 | np.timedelta64):
            return literal(value)
        case tuple() | list():
            return Tuple(tuple(from_constant(trace, item) for item in value), type(value))
        case dict():
            return Dict(tuple(value), tuple(from_constant(trace, item) for item in value.values()))
        case slice():
            return Slice(*(from_constant(trace, part) for part in (value.start, value.stop, value.step)))
        case range():
            return Range(int64(value.start), int64(value.stop), int64(value.step))
        case MethodType():
            return Method(Known(value.__func__), from_constant(trace, value.__self__))
        case StandIn():
            names = _field_names(value)
            return Struct(
                type(value), Dict(names, tuple(from_constant(trace, getattr(value, name)) for name in names))
            )
        case np.ndarray():
            # Kept with its object, so that the id stays taken and one table serves every use.
            return trace.constants.setdefault(id(value), (value, _table(value)))[1]
    if not isinstance(value, str | bytes | set | frozenset) and (convert := converter_of(trace, value)):
        if (stand_in := convert(value)) is not value:
            return from_constant(trace, stand_in)
    return Known(value)


def has_steady_order(members: Iterable[Any]) -> bool:
    """Whether a set of these has one order in every process. The hashes of text and of None vary."""
    return all(
        has_steady_order(each) if isinstance(each, tuple) else isinstance(each, int | float | np.number)
        for each in members
    )


def _field_names(stand_in: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(stand_in))


def converter_of(trace: Trace, value: object) -> Fetch | None:
    for cls in type(value).__mro__:
        for key in (cls, f"{cls.__module__}.{cls.__qualname__}"):
            if convert := trace.overloads.get(Converted(key)):
                return convert
    return None


def _table(array: Any) -> Symbol:
    element = type_of_dtype(array.dtype)
    if element is None:
        return _unsupported_dtype(array.dtype)
    table = ir.Table(element, "table", np.ascontiguousarray(array, element.dtype).reshape(-1))
    strides = packed_strides(array.shape)
    return Array(table, element, int64(0), tuple(map(int64, array.shape)), tuple(map(int64, strides)))


def _unsupported_dtype(dtype: np.dtype[Any]) -> Poison:
    return Poison(
        f"data of dtype {dtype}", "Convert it with astype() to bool, an integer type, float32 or float64."
    )


def attribute(name: str) -> Fetch:
    """attrgetter is quicker, but would follow the dots in a name given to getattr()."""
    return Formula("getattr({0}, {1})", name) if "." in name else operator.attrgetter(name)


def member(trace: Trace, owner: Known | Live, key: Hashable, fetch: Fetch) -> Symbol:
    """What `fetch` finds in an object. It is read at every call, unless it is fanfold's or NumPy's own."""
    if isinstance(owner, Live):
        return read(trace, owner.read, key, fetch)
    holder = owner.value
    if _is_fixed(holder):
        found = fetch(holder)
        if not (isinstance(holder, ModuleType) and _is_planted(found)):
            return from_constant(trace, found)
    return read(trace, ROOT, (id(holder), key), Formula("{1}({2})", fetch, holder))


def guard_absence(trace: Trace, owner: Known | Live, name: str) -> None:
    """A kernel that was made for want of an attribute does not apply once there is one."""
    reads = trace.reads
    if isinstance(owner, Live):
        index = reads.add(owner.read, (".lacks", name), Formula("hasattr({0}, {1})", name))
    elif not _is_fixed(holder := owner.value):
        index = reads.add(ROOT, (id(holder), ".lacks", name), Formula("hasattr({1}, {2})", holder, name))
    else:
        return
    reads.guard(index, "{0} is {1}", reads.objects[index])


def _is_fixed(holder: object) -> bool:
    module = holder.__name__ if isinstance(holder, ModuleType) else getattr(holder, "__module__", None)
    if not isinstance(holder, ModuleType | type | FunctionType | Enum):
        return True
    return _is_unchanging(module) and holder is not builtins  # where programs keep globals of their own


def _is_unchanging(module: str | None) -> bool:
    return is_library(module) or (module or "").partition(".")[0] in _UNCHANGING_PACKAGES


def _is_planted(member: object) -> bool:
    """Whether it is someone else's function, such as a test puts in place of a module's own for a while."""
    return isinstance(member, FunctionType) and not _is_unchanging(member.__globals__.get("__name__"))


def read(trace: Trace, parent: int, key: Hashable, fetch: Fetch) -> Symbol:
    symbols = trace.reads.symbols
    if (parent, key) not in symbols:
        index = trace.reads.add(parent, key, fetch)
        if len(trace.reads.reads[index].path) > MAX_DEPTH:
            return Poison(f"data or calls nested more than {MAX_DEPTH} deep", PLAIN_DATA)
        if index > MAX_READS:
            raise Refusal(
                f"more than {MAX_READS:,} separate values in params, globals and records",
                "Gather them in arrays.",
            )
        symbols[parent, key] = _from_live(trace, index)
    return symbols[parent, key]


def _name(trace: Trace, index: int) -> str:
    """The nearest attribute, key or variable name on the way to a read."""
    keys = (key[-1] if isinstance(key, tuple) else key for key in reversed(trace.reads.reads[index].path))
    return next((key for key in keys if isinstance(key, str) and key.isidentifier()), "argument")


def _from_live(trace: Trace, index: int) -> Symbol:
    reads = trace.reads
    value = reads.objects[index]
    cls = type(value)
    reads.guard(index, "type({0}) is {1}", cls)

    def guard(text: str, *constants: object) -> None:
        """What must hold besides the type. The constants are {2} onwards."""
        reads.guard(index, "type({0}) is {1} and " + text, cls, *constants)

    def part(key: Hashable, fetch: Fetch) -> Symbol:
        return read(trace, index, key, fetch)

    if isinstance(value, str | bytes):
        if len(value) > CONSTANT_TEXT:
            guard("len({0}) > {2}", CONSTANT_TEXT)
            return Live(value, index)
        guard("{0} == {2}", value)
        return from_constant(trace, value)
    if is_on_gpu(value):
        return _from_live(trace, reads.add(index, ".borrowed", borrow))
    if (stand_in := _converted(trace, index)) is not None:
        return stand_in
    if isinstance(value, np.memmap):
        return _array(trace, reads.add(index, ".whole", whole), np.ndarray)
    if isinstance(value, np.ndarray | np.void):
        return _array(trace, index, np.ndarray)
    if isinstance(value, bool | int | float | np.number | np.bool_):
        number = _number(trace, index)
        if cls not in (bool, int, float) and not isinstance(value, np.generic):
            reads.subclassed[id(number)] = Live(value, index)
        return number
    if isinstance(value, frozenset) and has_steady_order(value):
        guard("tuple({0}) == {2}", tuple(value))  # equal sets may differ in order
        return Known(value)
    if isinstance(value, np.dtype | frozenset):
        guard("{0} == {2}", value)
        return Known(value)
    if isinstance(value, _BY_IDENTITY) or _is_fixed_function(trace, value):
        reads.guard(index, "{0} is {1}", value)
        return Known(value)
    match value:
        case Snapshot():
            reads.freeze(index)
            return part(".value", operator.attrgetter("value"))
        case StandIn():
            fields = _field_names(value)
            return Struct(cls, Dict(fields, tuple(part(name, operator.attrgetter(name)) for name in fields)))
        case FunctionType():
            guard("({0}.__code__ is {2}.seen or {2}.admits({0}.__code__))", SameCode(value.__code__))
        case MethodType():
            function = part(".function", operator.attrgetter("__func__"))
            return Method(function, part(".self", operator.attrgetter("__self__")))
        case range():
            bounds = [part(f".{name}", operator.attrgetter(name)) for name in ("start", "stop", "step")]
            values = [each.value for each in bounds if isinstance(each, Scalar) and each.type is Type.I64]
            return Range(*values) if len(values) == 3 else Poison("a range beyond 64 bits", "")
        case bytearray():
            return _array(trace, reads.add(index, ".bytes", _AS_BYTES), cls)
        case tuple() | list() if _is_long_and_numeric(value):
            guard("{2}({0})", _is_long_and_numeric)
            numbers = _array(trace, reads.add(index, ".array", _packed), cls)
            reads.origins[id(numbers)] = index
            if cls not in (tuple, list):
                reads.subclassed[id(numbers)] = Live(value, index)
            return numbers
        case tuple() | list() if any(
            isinstance(each, FunctionType) for each in (cls.__len__, cls.__getitem__)
        ):
            base: Any = tuple if isinstance(value, tuple) else list  # which has the items as they are stored
            length = base.__len__(value)
            guard("{2}.__len__({0}) == {3}", base, length)
            stored = (part(i, Formula("{1}.__getitem__({0}, {2})", base, i)) for i in range(length))
            return Tuple(tuple(stored), cls)
        case tuple() | list():
            length = len(value)
            guard("len({0}) == {2}", length)
            names = getattr(cls, "_fields", range(length))
            return Tuple(tuple(part(name, operator.itemgetter(i)) for i, name in enumerate(names)), cls)
        case dict() if len(value) <= _MAX_DICT:
            keys = tuple(value)
            if all(isinstance(key, str) for key in keys):
                guard("tuple({0}) == {2}", keys)
            else:
                guard("{2}({0}) == {3}", spelled_out, spelled_out(keys))
            entries = Dict(keys, tuple(part(("item", key), operator.itemgetter(key)) for key in keys))
            default = part(".default", default_of) if hasattr(cls, "__missing__") else None
            if isinstance(default, Tuple) and default.items:
                entries = dataclasses.replace(entries, default=default.items[0])
            reads.origins[id(entries)] = index
            return entries
    return Live(value, index)


def _converted(trace: Trace, index: int) -> Symbol | None:
    """An object's stand-in, unless it has none or is a container that does better without."""
    reads = trace.reads
    value, place = reads.objects[index], reads.reads[index]
    if isinstance(value, tuple | list) and (len(value) <= SHORT_SEQUENCE or _is_long_and_numeric(value)):
        return None
    if isinstance(value, dict) and len(value) <= _MAX_DICT and place.path not in reads.converted:
        return None
    convert = converter_of(trace, value)
    if convert is None or place.path[-1] == ".stand-in":
        return None
    if isinstance(reads.objects[place.parent], Snapshot):
        converted = reads.add(place.parent, ".stand-in", Formula("{0}.converted({1})", convert))
    else:
        converted = reads.add(index, ".stand-in", convert)
    if reads.objects[converted] is value:
        reads.guard(converted, "not isinstance({0}, {1})", StandIn)
        return None
    return _from_live(trace, converted)


def fixed_method(trace: Trace, value: object, name: str) -> FunctionType | None:
    """A method of one of fanfold's own classes, which a warm call need not look up again."""
    if not is_library(type(value).__module__) or name in getattr(value, "__dict__", ()):
        return None
    found = inspect.getattr_static(type(value), name, None)
    return found if _is_fixed_function(trace, found) else None


def _is_fixed_function(trace: Trace, value: object) -> bool:
    if not isinstance(value, FunctionType):
        return False
    is_numpys = (value.__module__ or "").partition(".")[0] == "numpy"
    return is_numpys or value in trace.overloads or (is_library(value.__module__) and not value.__closure__)


def _is_long_and_numeric(items: Any) -> bool:
    return (
        len(items) > SHORT_SEQUENCE
        and not hasattr(items, "_fields")
        and set(map(type, items)) <= {bool, int, float}
    )


def _packed(items: Any) -> Any:
    """Left to itself, NumPy would make floats of integers on both sides of 2 ** 63."""
    array = np.array(items)
    if array.dtype.kind == "f" and float not in map(type, items):
        return np.array(items, np.uint64 if min(items) >= 0 else object)
    return array


def _number(trace: Trace, index: int) -> Symbol:
    reads = trace.reads
    number = reads.objects[index]
    typed = scalar_type(number)
    if typed is None:
        is_numpys = isinstance(number, np.generic)
        return _unsupported_dtype(number.dtype) if is_numpys else Known(reads.pin(index))
    element, weak = typed
    if not weak:
        index = reads.add(index, ".item", np.generic.item)
    if reads.reads[index].frozen or reads.is_pinned(index):
        return Scalar(constant(element, reads.pin(index)), weak)
    if weak and element.is_integer:
        low, high = (Type.I64.low, Type.I64.high) if element is Type.I64 else (1 << 63, Type.U64.high)
        reads.guard(index, "type({0}) is {1} and {2} <= {0} <= {3}", type(number), low, high)
    argument = ir.Value(element, _name(trace, index))
    reads.arguments[argument] = index
    return Scalar(argument, weak)


def _array(trace: Trace, index: int, cls: type, *, is_field: bool = False) -> Symbol:
    reads = trace.reads
    array = reads.objects[index]
    kind, dtype, ndim = type(array), array.dtype, array.ndim
    is_alike = "type({0}) is {1} and ({0}.dtype is {2} or {0}.dtype == {2}) and {0}.ndim == {3}"
    reads.guard(index, is_alike, kind, dtype, ndim)
    if kind.__name__ in ("MaskedArray", "matrix"):
        return Poison(
            f"a {kind.__name__}", "Pass a plain array, from filled(), compressed() or np.asarray()."
        )
    if ndim == 0 and dtype.names is None:
        return read(trace, index, ".scalar", operator.itemgetter(()))
    if dtype.names is not None:
        fields = [reads.add(index, name, operator.itemgetter(name)) for name in dtype.names]
        items = (
            _array(trace, each, cls, is_field=True) if ndim else _from_live(trace, each) for each in fields
        )
        return Records(Dict(dtype.names, tuple(items)), ndim)
    element = type_of_dtype(dtype)
    if element is None:
        return _unsupported_dtype(dtype)

    unit = 1 if any(stride % dtype.itemsize for stride in array.strides) else dtype.itemsize
    name = _name(trace, index)
    buffer = ir.Array(element, name, unit, swapped=not dtype.isnative)
    is_constant = reads.reads[index].frozen and ".stand-in" in reads.reads[index].path
    reads.arguments[buffer] = reads.add(index, ".unchanging", unchanging) if is_constant else index
    shape = [_length(trace, index, axis, name) for axis in range(ndim)]
    strides = []
    for axis in range(ndim):
        inner = [size.number for size in shape[axis + 1 :] if isinstance(size, ir.Constant)]
        packed = math.prod(inner) if len(inner) == ndim - axis - 1 else 1
        strides.append(_stride(trace, index, axis, buffer, None if is_field else (1, int(packed))))
    whole = Array(buffer, element, int64(0), tuple(shape), tuple(strides), cls)
    if ".borrowed" not in reads.reads[index].path:  # its data is on a GPU
        trace.whole_arrays[buffer] = whole, index
    return whole


def derived(trace: Trace, array: Array, function: Fetch) -> Symbol | None:
    """What a function makes of one of the caller's arrays at every call. None for any other array."""
    if not isinstance(array.storage, ir.Array):
        return None
    whole, index = trace.whole_arrays.get(array.storage, (None, ROOT))
    if whole != dataclasses.replace(array, cls=getattr(whole, "cls", None)):
        return None
    return read(trace, index, (".derived", function.__name__.strip("_")), function)


def _length(trace: Trace, array: int, axis: int, name: str) -> ir.Value:
    index = trace.reads.add(array, ("length", axis), Formula("{0}.shape[{1}]", axis))
    may_vary = Formula("{0} > {1}", SMALL_AXIS if axis else -1)
    return _extent(trace, index, f"{name}_length{axis or ''}", may_vary)


def _stride(
    trace: Trace, array: int, axis: int, buffer: ir.Array, special: tuple[int, ...] | None
) -> ir.Value:
    """Strides that allow contiguous loads are constants, as are all those of a structured array's fields."""
    in_units = "None if {0}.strides[{1}] % {2} else {0}.strides[{1}] // {2}"
    if special is None:
        fetch, may_vary = Formula(in_units, axis, buffer.unit), Formula("False")
    else:
        # An empty sample gives code for packed data.
        fetch = Formula("{3} if not {0}.size else " + in_units, axis, buffer.unit, special[-1])
        may_vary = Formula("{0} not in {1}", (*special, None))
    index = trace.reads.add(array, ("stride", axis), fetch)
    return _extent(trace, index, f"{buffer.name}_stride{axis or ''}", may_vary)


def _extent(trace: Trace, index: int, name: str, may_vary: Formula) -> ir.Value:
    reads = trace.reads
    if reads.is_pinned(index) or not may_vary(reads.objects[index]):
        return int64(reads.pin(index))
    reads.guard(index, may_vary.text, *may_vary.constants)
    argument = ir.Value(Type.I64, name)
    reads.arguments[argument] = index
    return argument
