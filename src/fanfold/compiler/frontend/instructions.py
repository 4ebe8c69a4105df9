"""What each instruction does to the stack and the variables, short of ending a block."""

from __future__ import annotations

import dataclasses
import importlib
from collections.abc import Callable
from types import CellType
from typing import Any, TypeAlias, TypeVar

from fanfold.compiler import ir
from fanfold.compiler.binding import Formula
from fanfold.compiler.builder import FALSE, TRUE
from fanfold.compiler.frontend import attributes, host, operators, sequences, storage, text
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.stand_ins import special_method
from fanfold.compiler.frontend.symbols import (
    NULL,
    UNBOUND,
    Address,
    Array,
    Caught,
    Dict,
    Function,
    Known,
    Maybe,
    Memory,
    OuterCell,
    Ref,
    Scalar,
    Slice,
    Symbol,
    Tuple,
    describe,
    literal,
)  # fmt: skip
from fanfold.compiler.frontend.trace import Frame, Trace, usable

Stack: TypeAlias = list[Symbol]
Handler: TypeAlias = Callable[[Trace, Frame, Stack, Any], Symbol | None]
H = TypeVar("H", bound=Handler)

# A handler's result, if it has one, is pushed.
INSTRUCTIONS: dict[str, Handler] = {
    "nothing": lambda trace, frame, stack, _: None,
    "null": lambda trace, frame, stack, _: NULL,
    "constant": lambda trace, frame, stack, value: host.from_constant(trace, value),
    "copy": lambda trace, frame, stack, depth: stack[-depth],
    "take": lambda trace, frame, stack, name: trace.state.pop((frame, name), UNBOUND),
    "attribute": lambda trace, frame, stack, name: attributes.get_attribute(trace, stack.pop(), name),
    "import_from": lambda trace, frame, stack, name: attributes.get_attribute(trace, stack[-1], name),
    "unary": lambda trace, frame, stack, sign: operators.unary(trace, sign, stack.pop()),
    "binary": lambda trace, frame, stack, sign: operators.binary(trace, sign, *_pop(stack, 2)),
    "not": lambda trace, frame, stack, _: Scalar(trace.op("not", sequences.truth(trace, stack.pop())), True),
    "is": lambda trace, frame, stack, _: Scalar(sequences.is_same(trace, *_pop(stack, 2)), True),
    "in": lambda trace, frame, stack, _: operators.contains(trace, _members(stack.pop()), stack.pop()),
    "item": lambda trace, frame, stack, _: sequences.get_item(trace, *_pop(stack, 2)),
    "tuple": lambda trace, frame, stack, count: Tuple(_pop(stack, count)),
    "set": lambda trace, frame, stack, count: Tuple(_pop(stack, count), set),
    "list": lambda trace, frame, stack, count: sequences.new_list(trace, _pop(stack, count)),
    "freeze": lambda trace, frame, stack, _: Tuple(sequences.items_of(trace, stack.pop())),
    "slice": lambda trace, frame, stack, count: Slice(*(*_pop(stack, count), Known(None))[:3]),
    "join_text": lambda trace, frame, stack, count: text.concatenate(_pop(stack, count)),
    "function": lambda trace, frame, stack, _: Function(_constant(trace, stack.pop()), frame.function.owner),
}


def _instruction(handler: H) -> H:
    INSTRUCTIONS[handler.__name__.strip("_")] = handler
    return handler


def _pop(stack: Stack, count: int) -> tuple[Any, ...]:
    items = tuple(stack[len(stack) - count :])
    del stack[len(stack) - count :]
    return items


def _members(container: Symbol) -> Symbol:
    return Tuple(container.items) if isinstance(container, Tuple) and container.cls is set else container


def _constant(trace: Trace, symbol: Symbol, what: str = "a dict key") -> Any:
    return sequences.constant_of(trace, symbol, what)


@_instruction
def pop(trace: Trace, frame: Frame, stack: Stack, _: None) -> None:
    stack.pop()


@_instruction
def swap(trace: Trace, frame: Frame, stack: Stack, depth: int) -> None:
    stack[-1], stack[-depth] = stack[-depth], stack[-1]


def _bound(trace: Trace, symbol: Symbol, name: str) -> Symbol:
    return attributes.bound(trace, symbol, UnboundLocalError, f"the variable {name!r} has no value yet")


@_instruction
def load(trace: Trace, frame: Frame, stack: Stack, name: str) -> Symbol:
    return _bound(trace, trace.state.get((frame, name), UNBOUND), name)


def name_value(trace: Trace, symbol: Symbol, name: str, *, overwrite: bool) -> None:
    """Let the generated code show which variable a value was."""
    if isinstance(symbol, Scalar) and name.isidentifier() and symbol.value not in trace.reads.arguments:
        if not isinstance(symbol.value, ir.Constant) and (overwrite or not symbol.value.name):
            symbol.value.name = name
    elif isinstance(symbol, Array | Ref) and overwrite:
        address = symbol.storage if isinstance(symbol, Array) else symbol.address
        if isinstance(address, Address) and isinstance(contents := trace.state.get(address), Memory):
            if contents.local.name == "local":
                object.__setattr__(contents.local, "name", name)  # a hint, and no part of its identity


@_instruction
def store(trace: Trace, frame: Frame, stack: Stack, name: str) -> None:
    trace.state[frame, name] = symbol = stack.pop()
    name_value(trace, symbol, name, overwrite=not frame.is_library)


@_instruction
def delete(trace: Trace, frame: Frame, stack: Stack, name: str) -> None:
    trace.state.pop((frame, name), None)


@_instruction
def make_cell(trace: Trace, frame: Frame, stack: Stack, name: str) -> None:
    contents = Dict((name,), (trace.state.get((frame, name), UNBOUND),))
    trace.state[frame, name] = Ref(trace.allocate(contents), CellType)


@_instruction
def load_cell(trace: Trace, frame: Frame, stack: Stack, name: str) -> Symbol:
    cell = usable(trace.state[frame, name])
    if isinstance(cell, OuterCell):
        fetch = Formula("{0}.__closure__[{1}].cell_contents", cell.index)
        try:
            return usable(host.member(trace, cell.owner, ("cell", name), fetch))
        except ValueError:
            raise Refusal(
                f"the variable {name!r}, which has no value yet", "Set it before the job runs."
            ) from None
    assert isinstance(cell, Ref)
    contents = trace.contents(cell.address)
    assert isinstance(contents, Dict)
    return _bound(trace, contents.items[0], name)


@_instruction
def store_cell(trace: Trace, frame: Frame, stack: Stack, name: str) -> None:
    cell = usable(trace.state[frame, name])
    if not isinstance(cell, Ref):
        raise Refusal(f"an assignment to {name!r}, outside the mapper", "Return the value to a reducer.")
    name_value(trace, stack[-1], name, overwrite=not frame.is_library)
    storage.write(trace, cell.address, Dict((name,), (stack.pop(),)))


@_instruction
def load_global(trace: Trace, frame: Frame, stack: Stack, name: str) -> Symbol:
    fetch = Formula("{0}.__globals__[{1}] if {1} in {0}.__globals__ else {0}.__builtins__[{1}]", name)
    owner = frame.function.owner
    try:
        if frame.is_library:
            return usable(host.from_constant(trace, fetch(owner.value)))
        return usable(host.member(trace, owner, ("global", name), fetch))
    except KeyError:
        raise Refusal(
            f"the name {name!r}, which is not defined", "Define or import it before the job runs."
        ) from None


@_instruction
def import_(trace: Trace, frame: Frame, stack: Stack, name: str) -> Symbol:
    level, names = (_constant(trace, symbol) for symbol in _pop(stack, 2))
    if level:
        raise Refusal("a relative import", "Import it outside the function.")
    return Known(importlib.__import__(name, fromlist=names or ()))


@_instruction
def store_attribute(trace: Trace, frame: Frame, stack: Stack, name: str) -> None:
    attributes.set_attribute(trace, stack.pop(), name, stack.pop())


@_instruction
def store_item(trace: Trace, frame: Frame, stack: Stack, _: None) -> None:
    value, container, index = _pop(stack, 3)
    sequences.set_item(trace, container, index, value)


@_instruction
def dict_(trace: Trace, frame: Frame, stack: Stack, count: int) -> Symbol:
    parts = _pop(stack, 2 * count)
    return Dict.of({_constant(trace, key): value for key, value in zip(parts[::2], parts[1::2], strict=True)})


@_instruction
def dict_of_keys(trace: Trace, frame: Frame, stack: Stack, count: int) -> Symbol:
    keys = _constant(trace, stack.pop())
    return Dict.of(dict(zip(keys, _pop(stack, count), strict=True)))


def _entries(symbol: Symbol) -> dict[Any, Symbol]:
    if not isinstance(symbol := usable(symbol), Dict):
        raise Refusal(f"** of {describe(symbol)}", "It needs a dict with constant keys.")
    return symbol.entries


@_instruction
def update(trace: Trace, frame: Frame, stack: Stack, depth: int) -> None:
    entries = _entries(stack.pop())
    stack[-depth] = Dict.of(_entries(stack[-depth]) | entries)


@_instruction
def insert(trace: Trace, frame: Frame, stack: Stack, depth: int) -> None:
    key, value = _pop(stack, 2)
    stack[-depth] = Dict.of(_entries(stack[-depth]) | {_constant(trace, key): value})


@_instruction
def append(trace: Trace, frame: Frame, stack: Stack, depth: int) -> None:
    item = stack.pop()
    sequences.append(trace, stack[-depth], item)


@_instruction
def extend(trace: Trace, frame: Frame, stack: Stack, depth: int) -> None:
    items = stack.pop()
    sequences.extend(trace, stack[-depth], items)


@_instruction
def unpack(trace: Trace, frame: Frame, stack: Stack, count: int) -> None:
    stack += reversed(sequences.unpack(trace, stack.pop(), count))


@_instruction
def unpack_starred(trace: Trace, frame: Frame, stack: Stack, counts: tuple[int, int]) -> None:
    if method := special_method(trace, stack[-1], "__unpack_starred__"):
        stack[-1:] = reversed(sequences.items_of(trace, trace.call(method, *map(literal, counts))))
        return
    items = sequences.items_of(trace, stack.pop())
    before, rest = counts[0], len(items) - counts[1]
    if before > rest:
        raise Refusal(
            f"unpacking {len(items)} values into at least {sum(counts)} variables", "There are too few."
        )
    stack += reversed([*items[:before], sequences.new_list(trace, items[before:rest]), *items[rest:]])


@_instruction
def format_(trace: Trace, frame: Frame, stack: Stack, conversion: str) -> Symbol:
    value, spec = _pop(stack, 2)
    return text.formatted(trace, value, conversion, _constant(trace, spec, "a format"))


@_instruction
def attach(trace: Trace, frame: Frame, stack: Stack, part: str) -> Symbol:
    value, function = _pop(stack, 2)
    assert isinstance(function, Function)
    return function if part == "annotations" else dataclasses.replace(function, **{part: value})


@_instruction
def matches(trace: Trace, frame: Frame, stack: Stack, _: None) -> Symbol:
    classes, caught = _constant(trace, stack.pop(), "an exception class"), stack[-1]
    assert isinstance(caught, Caught)
    chosen = [
        values for site, values in caught.sites.entries.items() if issubclass(site.failure.exception, classes)
    ]
    if len(chosen) == len(caught.sites.keys):
        return literal(True)
    result: ir.Value = FALSE
    for values in chosen:
        result = trace.op("or", result, values.present if isinstance(values, Maybe) else TRUE)
    return Scalar(result, True)


def _callee(stack: Stack) -> list[Symbol]:
    """The callable, then `self` if there is one."""
    return [slot for slot in _pop(stack, 2) if slot is not NULL]


@_instruction
def call(trace: Trace, frame: Frame, stack: Stack, count: int) -> Symbol:
    names = _constant(trace, stack.pop())
    arguments = _pop(stack, count)
    callee, *receiver = _callee(stack)
    positional = count - len(names)
    keywords = dict(zip(names, arguments[positional:], strict=True))
    return trace.call(callee, *receiver, *arguments[:positional], **keywords)


@_instruction
def call_unpacked(trace: Trace, frame: Frame, stack: Stack, _: None) -> Symbol:
    arguments, keywords = _pop(stack, 2)
    entries = {} if keywords is NULL else _entries(keywords)
    return trace.call(*_callee(stack), *sequences.items_of(trace, arguments), **entries)
