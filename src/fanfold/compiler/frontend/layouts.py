"""The layouts of emitted values: finding them, joining them, and fitting a value to one."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.frontend import arrays, sequences, storage
from fanfold.compiler.frontend.diagnostics import Misuse, Refusal
from fanfold.compiler.frontend.limits import MAX_EMITTED_COLUMNS, MAX_EMITTED_ELEMENTS, MAX_EMITTED_ITEMS
from fanfold.compiler.frontend.scalars import (
    as_scalar,
    coerce,
    layout_of_scalar,
    present,
    promote,
    refuse_message,
)
from fanfold.compiler.frontend.stand_ins import as_view, is_text
from fanfold.compiler.frontend.symbols import (
    Array,
    Dict,
    Known,
    Maybe,
    Records,
    Scalar,
    Struct,
    Symbol,
    Tuple,
    apparent_class,
    class_of,
    describe,
)
from fanfold.compiler.frontend.trace import Trace, usable
from fanfold.compiler.types import (
    ArrayLayout,
    DictLayout,
    Layout,
    ScalarLayout,
    StandInLayout,
    TextLayout,
    TupleLayout,
    Type,
)

_EMITTED_NONE = (
    "a compiled mapper cannot emit None as a key or inside a value. Return None alone to skip the record, "
    'or put something in its place, as in `name or ""`'
)


def layout_of(trace: Trace, symbol: Symbol) -> Layout:
    refuse_message(symbol)
    match symbol := usable(symbol):
        case Maybe(_, payload):
            return layout_of(trace, payload)
        case _ if is_text(symbol):
            return TextLayout(str if issubclass(apparent_class(symbol), str) else bytes)
        case Struct(cls, fields) if hasattr(cls, "restored"):
            return StandInLayout(tuple(layout_of(trace, item) for item in fields.items), cls)
        case Scalar() | Known(int()):
            return layout_of_scalar(as_scalar(trace, symbol))
        case Array(cls=np.ndarray):
            advice = "To emit each of its elements, write `yield from` it."
            shape = tuple(
                trace.pinned_size(size, "emitting an array of a length", advice) for size in symbol.shape
            )
            _require_size(shape, MAX_EMITTED_ELEMENTS, "")
            return ArrayLayout(symbol.type, shape)
        case Dict(keys, items):
            return DictLayout(keys, tuple(layout_of(trace, item) for item in items))
        case Records(fields, 0):
            return layout_of(trace, Tuple(fields.items))
    if not arrays.is_array_like(symbol):
        raise Refusal(
            f"emitting {describe(symbol)}",
            "A compiled mapper emits numbers, text, small arrays, and tuples, lists and dicts of those.",
        )
    items = sequences.items_of(trace, symbol)
    _require_few(items)
    return TupleLayout(tuple(layout_of(trace, item) for item in items), class_of(symbol))


def _require_few(items: Sequence[Symbol]) -> None:
    found = list(items)
    for item in found:
        if len(found) > MAX_EMITTED_ITEMS:
            raise Refusal(f"emitting more than {MAX_EMITTED_ITEMS:,} items in tuples", "Emit an array.")
        if isinstance(item, Tuple):
            found += item.items


def _require_size(
    shape: Sequence[int], most: int = MAX_EMITTED_COLUMNS, to: str = " to this reducer"
) -> None:
    if math.prod(shape) > most:
        raise Refusal(
            f"emitting an array of more than {most:,} elements{to}",
            "Yield (index, element) pairs to ff.by_key(..., keys=n).",
        )


def join(a: Layout, b: Layout, subject: str) -> Layout:
    match a, b:
        case ScalarLayout(), ScalarLayout():
            return promote(a, b)
        case (TextLayout(), TextLayout()) | (StandInLayout(), StandInLayout()) if a == b:
            return a
        case ArrayLayout(), ArrayLayout() if a.shape == b.shape:
            return ArrayLayout(
                promote(ScalarLayout(a.type, False), ScalarLayout(b.type, False)).type, a.shape
            )
        case TupleLayout(), TupleLayout() if len(a.items) == len(b.items) and _are_alike(a.cls, b.cls):
            items = tuple(join(x, y, subject) for x, y in zip(a.items, b.items, strict=True))
            return TupleLayout(items, b.cls if a.cls is tuple else a.cls)
        case DictLayout(), DictLayout() if set(a.keys) == set(b.keys):
            others = (b.items[b.keys.index(key)] for key in a.keys)
            return DictLayout(
                a.keys, tuple(join(x, y, subject) for x, y in zip(a.items, others, strict=True))
            )
    raise Refusal(
        f"{subject} {_describe(a)} in one place and {_describe(b)} in another", "They must have one shape."
    )


def _are_alike(a: type, b: type) -> bool:
    return issubclass(a, b) or issubclass(b, a)


def _describe(layout: Layout) -> str:
    match layout:
        case ScalarLayout():
            return "a number"
        case TextLayout() | StandInLayout():
            return getattr(layout.cls, "stands_for", layout.cls).__name__
        case ArrayLayout():
            return f"an array of shape {layout.shape}"
        case TupleLayout():
            return f"a {layout.cls.__name__} of {len(layout.items)}"
        case DictLayout():
            return f"a dict with keys {', '.join(map(repr, layout.keys))}"


def conform(trace: Trace, symbol: Symbol, layout: Layout) -> Symbol:
    """The value with the types of a layout that its own joins into."""
    if isinstance(symbol, Maybe):
        trace.require(symbol.present, TypeError, _EMITTED_NONE)
        symbol = symbol.payload
    symbol = present(trace, symbol)
    match layout:
        case TextLayout():
            return as_view(trace, symbol)
        case StandInLayout():
            assert isinstance(symbol, Struct)
            fields = zip(symbol.fields.items, layout.items, strict=True)
            return Struct(
                symbol.cls, Dict(symbol.fields.keys, tuple(conform(trace, *pair) for pair in fields))
            )
        case ScalarLayout():
            return coerce(trace, as_scalar(trace, symbol), layout)
        case ArrayLayout():
            array = arrays.as_array(trace, symbol, layout.type)
            assert isinstance(array, Array)
            return arrays.broadcast_to(trace, array, layout.shape)
        case TupleLayout():
            pairs = zip(sequences.items_of(trace, symbol), layout.items, strict=True)
            return Tuple(tuple(conform(trace, *pair) for pair in pairs), layout.cls)
        case DictLayout():
            assert isinstance(symbol, Dict)
            entries = symbol.entries
            return Dict(
                layout.keys,
                tuple(
                    conform(trace, entries[key], item)
                    for key, item in zip(layout.keys, layout.items, strict=True)
                ),
            )


def columns(trace: Trace, symbol: Symbol) -> Iterator[Scalar | Struct]:
    """Its numbers, and views of its texts."""
    match symbol := present(trace, symbol):
        case _ if is_text(symbol):
            yield as_view(trace, symbol)
        case Struct(_, fields):
            yield from columns(trace, fields)
        case Array():
            _require_size(shape := storage.static_shape(trace, symbol))
            for indexes in storage.every_index(shape):
                yield storage.load_element(trace, symbol, indexes)
        case Dict() | Records() | Tuple():
            for item in symbol.items if isinstance(symbol, Dict) else sequences.items_of(trace, symbol):
                yield from columns(trace, item)
        case _ if sequences.is_list(symbol):
            yield from columns(trace, Tuple(sequences.items_of(trace, symbol)))
        case _:
            yield as_scalar(trace, symbol)


def build(trace: Trace, layout: Layout, next_column: Callable[[Type], ir.Value]) -> Symbol:
    """A value of this layout, from its columns in order."""
    match layout:
        case TextLayout():
            raise Misuse('this reducer cannot keep text in a compiled job: use on="python"')
        case StandInLayout():
            names = tuple(field.name for field in dataclasses.fields(layout.cls))
            return Struct(
                layout.cls, Dict(names, tuple(build(trace, item, next_column) for item in layout.items))
            )
        case ScalarLayout():
            return Scalar(next_column(layout.type), layout.weak)
        case ArrayLayout():
            _require_size(layout.shape)
            values = [next_column(layout.type) for _ in range(math.prod(layout.shape))]
            return storage.array_of(trace, layout.type, layout.shape, values)
        case TupleLayout():
            return Tuple(tuple(build(trace, item, next_column) for item in layout.items), layout.cls)
        case DictLayout():
            return Dict(layout.keys, tuple(build(trace, item, next_column) for item in layout.items))
