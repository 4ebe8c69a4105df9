"""Lists whose length only the record decides. A list becomes one where paths join with different lengths.

Its items are all alike, and each number in them has a column of local memory.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from fanfold.compiler import ir
from fanfold.compiler.frontend import storage
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.limits import MAX_OPEN_LIST
from fanfold.compiler.frontend.scalars import coerce, layout_of_scalar, promote
from fanfold.compiler.frontend.stand_ins import as_view, is_text
from fanfold.compiler.frontend.symbols import (
    Address,
    Array,
    Dict,
    Known,
    Live,
    Maybe,
    Memory,
    OpenList,
    Range,
    Records,
    Ref,
    Scalar,
    Struct,
    Symbol,
    Tuple,
    describe,
    int64,
)  # fmt: skip
from fanfold.compiler.frontend.trace import Trace, usable
from fanfold.compiler.types import ScalarLayout, Type

_SUBJECT = "a list whose length is not known until the record runs"
_FULL = (
    f"a list whose length depends on the record holds at most {MAX_OPEN_LIST:,} items. "
    "Use a generator expression, or an array and a count"
)
_COMPOSITES = Tuple | Dict | Struct | Records | Range | Maybe
_interned = functools.lru_cache(1024)(int64)  # values compare by identity, and patterns must be equal


def of(trace: Trace, symbol: Symbol) -> OpenList | None:
    contents = trace.contents(symbol.address) if isinstance(symbol, Ref) else None
    return contents if isinstance(contents, OpenList) else None


def _take_apart(trace: Trace, item: Symbol) -> tuple[Any, list[Scalar]]:
    """The item's pattern, which has the class of each of its numbers in that number's place, and those."""
    numbers: list[Scalar] = []

    def extent(value: ir.Value) -> Any:
        if isinstance(value, ir.Constant):
            return _interned(value.number)
        return value if value in trace.reads.arguments else pattern(value)

    def pattern(part: Any) -> Any:
        match part := usable(part):
            case Scalar() | ir.Value():
                numbers.append(part if isinstance(part, Scalar) else Scalar(part))
                return Scalar if isinstance(part, Scalar) else ir.Value
            case Known() | Live():
                return pattern(as_view(trace, part)) if is_text(part) else part
            case Dict(keys, items, default):
                return Dict(keys, pattern(items), pattern(default))
            case Array(ir.Array() | ir.Table(), _, offset, shape, strides):
                part = replace(part, offset=pattern(offset), shape=tuple(map(extent, shape)))
                return replace(part, strides=tuple(map(extent, strides)))
            case tuple():
                return tuple(map(pattern, part))
            case type() | int():
                return part
        if isinstance(part, _COMPOSITES):
            return type(part)(*(pattern(getattr(part, name)) for name in part.__slots__))
        raise Refusal(
            f"{_SUBJECT}, and that holds {describe(part)}",
            "It can hold numbers, text, tuples, and rows of inputs or params.",
        )

    return pattern(item), numbers


def _assemble(pattern: Any, numbers: Iterator[Scalar]) -> Any:
    if pattern is Scalar or pattern is ir.Value:
        return next(numbers) if pattern is Scalar else next(numbers).value
    if type(pattern) is tuple:
        return tuple([_assemble(part, numbers) for part in pattern])
    if isinstance(pattern, _COMPOSITES | Array):
        return type(pattern)(*[_assemble(getattr(pattern, name), numbers) for name in pattern.__slots__])
    return pattern


def _kinds(trace: Trace, contents: Symbol) -> list[tuple[Any, list[ScalarLayout]]]:
    """The pattern and the layouts of each item, or of all at once."""
    if isinstance(contents, OpenList):
        return [(contents.pattern, list(map(storage.element_layout, contents.columns)))]
    if isinstance(contents, Memory):
        return [(Scalar, [storage.element_layout(contents)])]
    assert isinstance(contents, Tuple)
    with trace.aside():
        parts = [_take_apart(trace, item) for item in contents.items]
    return [(pattern, list(map(layout_of_scalar, numbers))) for pattern, numbers in parts]


def able_to_hold(trace: Trace, home: Address, size: ir.Value, sources: Sequence[Symbol]) -> OpenList:
    """A list in the memory of `home` that the items of any of these contents would fit. It is not filled."""
    if any(
        not isinstance(each, OpenList) and storage.length_of_contents(each) > MAX_OPEN_LIST
        for each in sources
    ):
        raise Refusal(f"{_SUBJECT}, and may be above {MAX_OPEN_LIST:,}", "Use an array and a count.")
    patterns, layouts = zip(*(kind for contents in sources for kind in _kinds(trace, contents)), strict=True)
    if any(pattern != patterns[0] for pattern in patterns):
        raise Refusal(f"{_SUBJECT}, and whose items are not alike", "Use a list for each kind of item.")
    columns = tuple(
        storage.memory_for(trace, (home, place), functools.reduce(promote, choices), MAX_OPEN_LIST)
        for place, choices in enumerate(zip(*layouts, strict=True))
    )
    return OpenList(home, size, patterns[0], columns)


def size_of(contents: Symbol) -> ir.Value:
    return contents.size if isinstance(contents, OpenList) else int64(storage.length_of_contents(contents))


def fill(trace: Trace, target: OpenList, contents: Symbol) -> None:
    if isinstance(contents, Tuple):
        for index, item in enumerate(contents.items):
            _store(trace, target, int64(index), item)
        return
    sources: Any = contents.columns if isinstance(contents, OpenList) else (contents,)
    for source, column in zip(sources, target.columns, strict=True):
        storage.copy_memory(trace, source, column, size_of(contents))


def copy_to(trace: Trace, home: Address, contents: OpenList, *newcomers: Symbol) -> OpenList:
    """Columns that are there already, with types wide enough for the newcomers, cost nothing."""
    target = able_to_hold(trace, home, contents.size, (contents, Tuple(newcomers)))
    fill(trace, target, contents)
    return target


def _store(trace: Trace, target: OpenList, index: ir.Value, item: Symbol) -> None:
    for number, column in zip(_take_apart(trace, item)[1], target.columns, strict=True):
        trace.builder.store(column.local, index, coerce(trace, number, storage.element_layout(column)).value)


def load(trace: Trace, contents: OpenList, index: ir.Value) -> Symbol:
    numbers = (Scalar(trace.builder.load(column.local, index), column.weak) for column in contents.columns)
    item: Symbol = _assemble(contents.pattern, numbers)
    return item


def store(trace: Trace, address: Address, contents: OpenList, index: ir.Value, item: Symbol) -> OpenList:
    contents = copy_to(trace, address, contents, item)
    storage.write(trace, address, contents)
    _store(trace, contents, index, item)
    return contents


def append(trace: Trace, address: Address, item: Symbol) -> None:
    contents = trace.contents(address)
    assert isinstance(contents, OpenList)
    with trace.catching(None):  # plain Python would not have raised
        trace.require(trace.op("lt", contents.size, int64(MAX_OPEN_LIST)), OverflowError, _FULL)
    _resize(trace, address, store(trace, address, contents, contents.size, item), 1)


def pop(trace: Trace, address: Address, contents: OpenList) -> Symbol:
    trace.require(trace.op("lt", int64(0), contents.size), IndexError, "pop from empty list")
    return load(trace, contents, _resize(trace, address, contents, -1))


def _resize(trace: Trace, address: Address, contents: OpenList, change: int) -> ir.Value:
    size = trace.op("add", contents.size, int64(change))
    storage.write(trace, address, replace(contents, size=size))
    return size


def as_vector(trace: Trace, contents: OpenList, type: Type | None) -> Array:
    """What `np.array` makes of it."""
    if contents.pattern is not Scalar:
        raise Refusal(f"an array from {_SUBJECT}, unless it holds numbers", "Make one for each column.")
    (column,), address = contents.columns, trace.new_address()
    layout = ScalarLayout(type or column.local.type, False)
    memory = trace.state[address] = storage.memory_for(trace, address, layout, MAX_OPEN_LIST)
    storage.copy_memory(trace, column, memory, contents.size)
    return replace(storage.array_at(address, layout.type, [MAX_OPEN_LIST]), shape=(contents.size,))
