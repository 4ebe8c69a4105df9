"""Tuples, lists, dicts, ranges and records: their lengths, items and iteration."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.builder import FALSE, TRUE, constant
from fanfold.compiler.frontend import arrays, open_lists, storage
from fanfold.compiler.frontend.control import Exits, conditional, leave, unroll
from fanfold.compiler.frontend.diagnostics import PLAIN_DATA, Refusal
from fanfold.compiler.frontend.host import from_constant, has_steady_order
from fanfold.compiler.frontend.joins import same_value
from fanfold.compiler.frontend.limits import MAX_FORCED_UNROLL, MAX_LOCAL_BYTES, UNROLL_STEPS
from fanfold.compiler.frontend.repetition import repeat
from fanfold.compiler.frontend.scalars import as_index, cast, exact, present
from fanfold.compiler.frontend.stand_ins import as_table, as_view, is_text, may_find, special_method
from fanfold.compiler.frontend.symbols import (
    NONE,
    UNBOUND,
    Array,
    Dict,
    Generator,
    Known,
    Live,
    Maybe,
    Memory,
    Method,
    NotConstant,
    OpenList,
    Range,
    Records,
    Ref,
    Scalar,
    Slice,
    Symbol,
    Tuple,
    class_of,
    describe,
    int64,
    is_constant,
    literal,
    number_of,
    to_python,
)  # fmt: skip
from fanfold.compiler.frontend.trace import Trace, usable
from fanfold.compiler.types import Type


def new_list(trace: Trace, items: tuple[Symbol, ...]) -> Ref:
    return Ref(trace.allocate(Tuple(items)), list)


def is_list(symbol: Symbol) -> bool:
    return isinstance(symbol, Ref) and symbol.cls is list


def constant_of(trace: Trace, symbol: Symbol, what: str) -> object:
    """The Python value of something that has to be known while compiling."""
    try:
        return to_python(pinned(trace, symbol))
    except NotConstant:
        raise Refusal(
            f"{what} that is not known until the record runs", "Use a constant or a param."
        ) from None


def pinned(trace: Trace, symbol: Symbol) -> Symbol:
    """The symbol with as many of its numbers as possible made constant."""
    match symbol:
        case Scalar(value, weak):
            number = trace.pin(value)
            return symbol if number is None else Scalar(constant(value.type, number), weak)
        case Tuple(items, cls):
            return Tuple(tuple(pinned(trace, item) for item in items), cls)
        case Ref(address) if is_list(symbol) and isinstance(contents := trace.contents(address), Tuple):
            return pinned(trace, Tuple(contents.items, list))
        case Slice(start, stop, step):
            return Slice(pinned(trace, start), pinned(trace, stop), pinned(trace, step))
    return usable(symbol)


def _as_sequence(trace: Trace, symbol: Symbol) -> Symbol:
    """What iterating goes over, for things that only hold constants or other symbols."""
    match symbol := present(trace, symbol):
        case Tuple(_, cls) if cls is set:  # its items may repeat, and have no order
            raise Refusal("this use of a set that the mapper makes", "It serves only for `in`: use a tuple.")
        case Dict(keys):
            return from_constant(trace, keys)
        case Known(frozenset() | set() as members):
            return from_constant(
                trace, tuple(members if has_steady_order(members) else sorted(members, key=repr))
            )
        case Known(str() | bytes() as text):
            return from_constant(trace, tuple(text))
        case Records(fields, 0):
            return Tuple(fields.items)
    return symbol


def iterator_of(trace: Trace, symbol: Symbol) -> Symbol:
    """The generator that an object's `__iter__` gives, or else the object."""
    symbol = present(trace, symbol)
    method = special_method(trace, symbol, "__iter__")
    return symbol if method is None else trace.call(method)


def _in_loops(trace: Trace, symbol: Symbol, name: str) -> Method | None:
    """A loop over a list or tuple takes no notice of a subclass's `__len__` and `__getitem__`."""
    return None if isinstance(symbol, Tuple | Array) else special_method(trace, symbol, name)


def length(trace: Trace, symbol: Symbol) -> ir.Value:
    """How many items a loop would see."""
    symbol = present(trace, symbol)
    if method := _in_loops(trace, symbol, "__len__"):
        return as_index(trace, trace.call(method))
    match symbol := _as_sequence(trace, symbol):
        case Tuple(items):
            return int64(len(items))
        case Ref(address) if is_list(symbol):
            return open_lists.size_of(trace.contents(address))
        case Array():
            return arrays.length_along(trace, symbol, 0)
        case Records(fields):
            return length(
                trace,
                next((item for item in fields.items if isinstance(item, Array | Records)), fields.items[0]),
            )
        case Range(start, stop, step):
            return arrays.count_steps(trace, start, stop, step)
    raise Refusal(f"{describe(symbol)} as a sequence", PLAIN_DATA)


def require_countable(trace: Trace, steps: Range, unless: ir.Value = FALSE) -> None:
    """A longer range can be looped over, but `length` does not tell where it ends."""
    if number_of(steps.start) == 0 and (number_of(steps.step) or 0) > 0:
        return
    count = arrays.count_all_steps(trace, steps.start, steps.stop, steps.step)
    fits = trace.op("le", count, constant(Type.U64, Type.I64.high))
    trace.require(
        trace.op("or", unless, fits), OverflowError, "the length of this range does not fit 64 bits"
    )


def _is_from_start(trace: Trace, index: Symbol) -> ir.Value:
    """Whether an index or a slice means the same however long the sequence is."""
    parts = (index.start, index.stop, index.step) if isinstance(index, Slice) else (index,)
    if isinstance(index, Slice) and index.stop == NONE:
        return FALSE
    signs = [trace.op("le", int64(0), as_index(trace, part)) for part in parts if part != NONE]
    return functools.reduce(functools.partial(trace.op, "and"), signs)


def item_at(trace: Trace, symbol: Symbol, index: ir.Value) -> Symbol:
    """An item at an index that is in bounds and not negative."""
    if method := _in_loops(trace, symbol, "__getitem__"):
        return trace.call(method, Scalar(index, True))
    match symbol := _as_sequence(trace, symbol):
        case Tuple():
            return _choose(trace, symbol, index)
        case Ref(address) if is_list(symbol):
            contents = trace.contents(address)
            if isinstance(contents, OpenList):
                return open_lists.load(trace, contents, index)
            if isinstance(contents, Tuple) and not _all_numbers(contents):
                return _choose(trace, contents, index)
            return usable(storage.load_item(trace, address, index))
        case Array():
            return arrays.row(trace, symbol, index)
        case Records(fields, ndim):
            return _map_fields(fields, ndim - 1, lambda field: item_at(trace, field, index))
        case Range(start, _, step):
            return Scalar(trace.op("add", start, trace.op("mul", index, step)), True)
    raise Refusal(f"an index into {describe(symbol)}", PLAIN_DATA)


def _map_fields(fields: Dict, ndim: int, function: Callable[[Symbol], Symbol]) -> Records:
    # A field of an unsupported dtype is no trouble until it is used.
    items = (function(field) if isinstance(field, Array | Records) else field for field in fields.items)
    return Records(Dict(fields.keys, tuple(items)), ndim)


def _all_numbers(items: Tuple) -> bool:
    return all(isinstance(item, Scalar) for item in items.items)


def _choose(trace: Trace, choices: Tuple, index: ir.Value) -> Symbol:
    items = choices.items
    if isinstance(index, ir.Constant):
        return usable(items[int(index.number)])
    if _all_numbers(choices):
        return storage.load_item(trace, trace.allocate(Tuple(items)), index)

    def among(start: int, stop: int) -> Symbol:
        if stop - start == 1:
            return items[start]
        middle = (start + stop) // 2
        is_lower = trace.op("lt", index, int64(middle))
        return conditional(trace, is_lower, lambda: among(start, middle), lambda: among(middle, stop))

    if not items:
        trace.fail(IndexError, "index out of range")
    return among(0, len(items))


def items_of(trace: Trace, symbol: Symbol) -> tuple[Symbol, ...]:
    """Every item of something whose length is known while compiling."""
    symbol = _as_sequence(trace, iterator_of(trace, symbol))
    if isinstance(symbol, Generator):
        symbol = trace.call_overload(list, symbol)
    contents = trace.contents(symbol.address) if isinstance(symbol, Ref) and is_list(symbol) else symbol
    if isinstance(contents, Tuple):
        return contents.items
    count = trace.pinned_size(length(trace, symbol), "a list or tuple of a length")
    storage.require_local_size(count, Type.I64)
    return tuple(item_at(trace, symbol, int64(index)) for index in range(count))


def listed(trace: Trace, symbol: Symbol) -> Symbol:
    """`list()`."""
    symbol = _as_sequence(trace, iterator_of(trace, symbol))
    if _has_fixed_length(trace, symbol):
        return new_list(trace, items_of(trace, symbol))
    return trace.call_overload(list, symbol)


def _has_fixed_length(trace: Trace, symbol: Symbol) -> bool:
    """False for what has to be run to find out."""
    if isinstance(symbol, Generator) or special_method(trace, symbol, "__iter__"):
        return False
    return trace.pin(length(trace, symbol)) is not None


def unpack(trace: Trace, symbol: Symbol, count: int) -> tuple[Symbol, ...]:
    symbol = present(trace, symbol)
    if method := special_method(trace, symbol, "__unpack__"):
        return items_of(trace, trace.call(method, literal(count)))
    if isinstance(symbol := iterator_of(trace, symbol), Generator):
        return items_of(trace, trace.call_overload(tuple.__new__, symbol, literal(count)))
    if isinstance(symbol, Scalar):
        raise Refusal(f"unpacking a number into {count} variables", "It has no items.")
    if isinstance(symbol, Array | Range | Ref) and number_of(actual := length(trace, symbol)) is None:
        trace.require(
            trace.op("le", int64(count), actual),
            ValueError,
            f"not enough values to unpack (expected {count})",
        )
        trace.require(
            trace.op("le", actual, int64(count)), ValueError, f"too many values to unpack (expected {count})"
        )
        return tuple(item_at(trace, symbol, int64(index)) for index in range(count))
    items = items_of(trace, symbol)
    if len(items) != count:
        raise Refusal(f"unpacking {len(items)} values into {count} variables", "Their numbers must be equal.")
    return items


def get_item(trace: Trace, container: Symbol, index: Symbol) -> Symbol:
    container, index = present(trace, container), usable(index)
    if isinstance(container, Known) and is_text(container) and not is_constant(index):
        container = as_view(trace, container)
    if (
        isinstance(container, Dict)
        and container.default != UNBOUND
        and id(container) not in trace.reads.origins
    ):
        return _get_or_default(trace, container, index)
    if isinstance(container, Dict) and (
        not is_constant(index) or may_find(trace, container, index, "__getitem__", "__missing__")
    ):
        table = as_table(trace, container)
        if table is None:
            return trace.call_overload(dict.__getitem__, container, index)
        container = table
    if method := special_method(trace, container, "__getitem__"):
        return trace.call(method, index)
    match container:
        case Array():
            return arrays.get_item(trace, container, index)
        case Records(fields) if isinstance(index, Known) and isinstance(index.value, str):
            return field_of(container, index.value)
        case Records(fields, ndim) if ndim:
            parts = index.items if isinstance(index, Tuple) else (index,)
            taken = sum(not isinstance(part, Slice) for part in parts)
            return _map_fields(fields, ndim - taken, lambda field: get_item(trace, field, index))
        case Dict():
            found = container.entries.get(to_python(index))
            return usable(found or trace.call_overload(dict.__getitem__, Dict((), ()), index))  # which raises
        case Live(dict()):
            raise Refusal(
                "a lookup in this dict", "Its keys and values must be numbers, text or tuples of those."
            )
        case Known(value):
            try:
                return from_constant(
                    trace, value[constant_of(trace, index, f"an index into {describe(container)}")]
                )
            except IndexError as error:
                trace.fail(IndexError, str(error))
            except TypeError:
                raise Refusal(f"an index into {describe(container)}", PLAIN_DATA) from None
        case Scalar():
            raise Refusal("an index into a number", "It has no items.")
    if isinstance(container, Range):
        require_countable(trace, container, unless=_is_from_start(trace, index))
    if not isinstance(index, Slice):
        return item_at(trace, container, arrays.checked_index(trace, index, length(trace, container)))
    if isinstance(container, Range):
        first, step, count = arrays.slice_indexes(trace, index, length(trace, container))
        start = trace.op("add", container.start, trace.op("mul", first, container.step))
        step = trace.op("mul", step, container.step)
        return Range(start, trace.op("add", start, trace.op("mul", count, step)), step)
    if is_list(container) and (open_lists.of(trace, container) or not is_constant(pinned(trace, index))):
        return trace.call_overload(list.__getitem__, container, index)
    part = constant_of(trace, index, "a slice of a list or tuple")
    assert isinstance(part, slice)
    arrays.slice_indexes(trace, index, int64(0))  # for its checks
    items = items_of(trace, container)[part]
    return new_list(trace, items) if class_of(container) is list else Tuple(items)


def _get_or_default(trace: Trace, mapping: Dict, key: Symbol) -> Symbol:
    """In a Counter or defaultdict that the record picks, perhaps from among plain dicts."""
    plain, default = Dict(mapping.keys, mapping.items), mapping.default
    if not isinstance(default, Maybe):
        return usable(get(trace, plain, key, default))
    lenient = functools.partial(get, trace, plain, key, default.payload)
    return conditional(trace, default.present, lenient, lambda: get_item(trace, plain, key))


def get(trace: Trace, mapping: Symbol, key: Symbol, default: Symbol = NONE, /) -> Symbol:
    """`dict.get`."""
    assert isinstance(mapping, Dict)
    if is_constant(key) and not may_find(trace, mapping, key, "get"):
        return mapping.entries.get(to_python(key), default)
    table = as_table(trace, mapping)
    if table is None:
        return trace.call_overload(dict.__getitem__, mapping, key, default)
    return trace.call(trace.call(Known(getattr), table, Known("get")), key, default)


def field_of(records: Records, name: str) -> Symbol:
    if name not in records.fields.keys:
        raise Refusal(f"the unknown field {name!r}", f"The fields are {', '.join(records.fields.keys)}.")
    return usable(records.fields.entries[name])


def set_item(trace: Trace, container: Symbol, index: Symbol, value: Symbol) -> None:
    container = present(trace, container)
    if isinstance(container, Array):
        if isinstance(index, Array):
            is_alike = storage.static_shape(trace, index) == storage.static_shape(trace, container)
            if index.type is not Type.BOOL or not is_alike or arrays.is_array_like(value):
                raise Refusal("this assignment through an array of indexes", "Use np.where, or a loop.")
            index, value = (
                Known(...),
                trace.call(Known(np.where), index, cast(trace, value, container.type), container),
            )
        arrays.assign(trace, arrays.view(trace, container, index), value)
    elif not (isinstance(container, Ref) and is_list(container)):
        raise Refusal(
            f"an assignment to an item of {describe(container)}",
            "A mapper can change only the lists and arrays that it makes: return the value to a reducer.",
        )
    elif isinstance(index, Slice):
        part, items = constant_of(trace, index, "a slice of a list"), list(items_of(trace, container))
        assert isinstance(part, slice)
        items[part] = items_of(trace, value)
        storage.write(trace, container.address, Tuple(tuple(items)))
    else:
        place = arrays.checked_index(trace, index, length(trace, container))
        if contents := open_lists.of(trace, container):
            open_lists.store(trace, container.address, contents, place, value)
        else:
            storage.store_item(trace, container.address, place, value)


def own_list(target: Symbol) -> Ref:
    if not isinstance(target, Ref):
        raise Refusal("a change to a list that the mapper did not make", "Work on a copy, from list().")
    return target


def append(trace: Trace, target: Symbol, *items: Symbol) -> None:
    address = own_list(target).address
    if not open_lists.of(trace, target):
        storage.write(trace, address, Tuple(items_of(trace, target) + items))
        return
    for item in items:
        open_lists.append(trace, address, item)


def extend(trace: Trace, target: Symbol, others: Symbol) -> None:
    if not isinstance(others, Tuple):
        others = listed(trace, others)  # first, as they may be the target's own items
    if open_lists.of(trace, others):
        trace.call_overload(list.extend, own_list(target), others)
    else:
        append(trace, target, *items_of(trace, others))


def combine(trace: Trace, sign: str, left: Symbol, right: Symbol) -> Symbol:
    """`+` and `*` of lists and tuples."""
    if sign == "*" and isinstance(left, Scalar):
        left, right = right, left
    is_a_list = class_of(left) is list
    if sign == "+" and not isinstance(right, Scalar) and is_a_list == (class_of(right) is list):
        if is_a_list and not (_has_fixed_length(trace, left) and _has_fixed_length(trace, right)):
            return trace.call_overload(list.__add__, left, right)
        items = items_of(trace, left) + items_of(trace, right)
        storage.require_local_size(len(items), Type.I64)
    elif sign == "*" and isinstance(right, Scalar):
        items = items_of(trace, left)
        times = trace.pinned_size(as_index(trace, right, "a count"), "a list or tuple of a length")
        storage.require_local_size(len(items) * times, Type.I64)
        items *= min(times, MAX_LOCAL_BYTES)
    else:
        raise Refusal(
            f"{sign} of {describe(left)} and {describe(right)}", "For arithmetic, use np.array([...])."
        )
    return new_list(trace, items) if is_a_list else Tuple(items)


def truth(trace: Trace, symbol: Symbol) -> ir.Value:
    if method := special_method(trace, symbol, "__bool__") or special_method(trace, symbol, "__len__"):
        symbol = trace.call(method)
    match symbol := usable(symbol):
        case Live() if is_text(symbol):
            return TRUE
        case Scalar():
            return trace.builder.convert(exact(trace, symbol).value, Type.BOOL)
        case Maybe(is_present, payload):
            is_true = conditional(
                trace, is_present, lambda: Scalar(truth(trace, payload), True), lambda: literal(False)
            )
            return truth(trace, is_true)
        case Known(value):
            return TRUE if value else FALSE
        case Array(cls=np.ndarray):
            if any(number_of(size) != 1 for size in symbol.shape):
                raise Refusal("the truth of an array", "It is ambiguous: use any() or all().")
            return truth(trace, storage.load_element(trace, symbol, []))
        case Tuple() | Dict() | Range() | Array():
            return trace.op("lt", int64(0), length(trace, symbol))
        case Ref() if is_list(symbol):
            return trace.op("lt", int64(0), length(trace, symbol))
    if any(hasattr(class_of(symbol), name) for name in ("__bool__", "__len__")):
        raise Refusal(f"the truth of {describe(symbol)}", "Compare it with None, or test one of its numbers.")
    return TRUE


def is_same(trace: Trace, a: Symbol, b: Symbol) -> ir.Value:
    """`a is b`."""
    if isinstance(b, Maybe) or a == NONE:
        a, b = b, a
    if isinstance(a, Maybe) and b == NONE:
        return trace.op("not", a.present)
    if isinstance(a, Maybe) and not isinstance(b, Maybe):
        return trace.op("and", a.present, is_same(trace, a.payload, b))
    if isinstance(a, Scalar) and isinstance(b, Scalar) and class_of(a) is class_of(b) is bool:
        return trace.op("eq", a.value, b.value)
    if isinstance(a, Known) or isinstance(b, Known) or isinstance(a, Ref) or class_of(a) is not class_of(b):
        return TRUE if a == b else FALSE
    raise Refusal(f"`is` between {describe(a)} and {describe(b)}", "Use ==.")


def is_heterogeneous(trace: Trace, symbol: Symbol) -> bool:
    """Whether a loop over it is always unrolled, so that each step may see another type."""
    symbol = _as_sequence(trace, symbol)
    contents = trace.contents(symbol.address) if isinstance(symbol, Ref) and is_list(symbol) else symbol
    if isinstance(contents, Memory) or not isinstance(contents, Tuple):
        return False
    count = len(contents.items)
    return count <= UNROLL_STEPS or (count <= MAX_FORCED_UNROLL and not _all_numbers(contents))


def iterate(trace: Trace, symbol: Symbol, again: Hashable, body: Callable[[Symbol], Exits]) -> Exits:
    symbol = _as_sequence(trace, symbol)
    if isinstance(symbol, Scalar):
        raise Refusal("a loop over a number", "Loop over range(n).")
    count = length(trace, symbol)

    def step(index: ir.Value) -> Exits:
        exits = body(item_at(trace, symbol, index))
        if isinstance(symbol, Ref):
            for exit in exits.values():
                contents = exit.state.get(symbol.address)
                if isinstance(contents, Tuple | OpenList) and not same_value(
                    open_lists.size_of(contents), count
                ):
                    raise Refusal("a loop over a list that it makes longer or shorter", "Loop over a copy.")
        return exits

    if is_heterogeneous(trace, symbol):
        steps = (functools.partial(step, int64(index)) for index in range(number_of(count)))
        return unroll(trace, leave(trace, again), again, steps)
    return repeat(trace, count, again, step)
