"""Emitting: the calls of `compiler.emission`, and the loop that hands a mapper's values to a reducer."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from fanfold.compiler import emission, intrinsics, ir
from fanfold.compiler.builder import constant
from fanfold.compiler.emission import Path, Slot
from fanfold.compiler.frontend import layouts, sequences, storage
from fanfold.compiler.frontend.control import arrive, attempt, branch, leave
from fanfold.compiler.frontend.diagnostics import Misuse, NotUnrolled, Refusal
from fanfold.compiler.frontend.forms.addresses import open_scratch
from fanfold.compiler.frontend.forms.table import Forms
from fanfold.compiler.frontend.limits import MAX_FORCED_UNROLL
from fanfold.compiler.frontend.scalars import as_index, as_scalar, exact, present
from fanfold.compiler.frontend.stand_ins import view_values
from fanfold.compiler.frontend.symbols import (
    NONE,
    UNBOUND,
    Dict,
    Generator,
    Known,
    Maybe,
    Scalar,
    Symbol,
    Tuple,
    literal,
)
from fanfold.compiler.frontend.trace import Scope, Trace, Unreachable
from fanfold.compiler.types import Layout, Type

FORMS = Forms()
EMITTED = "emitted"  # the key of the mapper's own layout; a fold's is its path
_ONE, _NO = literal(1), literal(False)


class Widened(Exception):
    """A layout has grown since code was traced for it, so its scope has to be traced again."""


def _values_of(result: Any) -> Any:
    """What a mapper yields, or its one result."""
    raise NotImplementedError


def _conformed(value: Any) -> Any:
    """A value in the layout that all of the mapper's values share."""
    raise NotImplementedError


def _feed(result: Any, position: int, step: Callable[[Slot, Any], Any]) -> None:
    ordinal = 0
    for value in _values_of(result):
        if value is not None:
            if step(Slot((), None, 0, position, ordinal), _conformed(value)):
                break
            ordinal = int(np.int64(ordinal) + 1)  # with no check, which would keep it alive


FORMS[_values_of] = lambda trace, result: result if isinstance(result, Generator) else Tuple((result,))
FORMS[intrinsics.columns] = lambda trace, value: Tuple(tuple(layouts.columns(trace, value)))


def feed(trace: Trace, result: Symbol, position: ir.Value, step: Symbol) -> None:
    """Hand over one record's values, then emit what its unkeyed folds have come to."""
    trace.call(Known(_feed), result, Scalar(position, True), step)
    for path, accumulator in trace.scope.accumulators.items():
        row = trace.state.pop((trace.scope, path), UNBOUND)
        if isinstance(row, Maybe):
            taken = lambda row=row, accumulator=accumulator: _emit_and_leave(trace, accumulator, row.payload)  # noqa: E731
            arrive(trace, branch(trace, row.present, taken, lambda: leave(trace, EMITTED)), EMITTED)
        elif row is not UNBOUND:
            _emit_and_leave(trace, accumulator, row)


def _emit_and_leave(trace: Trace, accumulator: ir.Accumulator, row: Symbol) -> Any:
    trace.builder.append(ir.Emit(accumulator, None, _values(trace, row), trace.builder.location))
    return leave(trace, EMITTED)


def _row(trace: Trace, row: Symbol) -> tuple[tuple[ir.Value, ...], tuple[int, ...]]:
    """A row's values, and which of them are the addresses of texts."""
    values: list[ir.Value] = []
    texts = []
    for column in layouts.columns(trace, row):
        if isinstance(column, Scalar):
            values.append(exact(trace, column).value)
        else:
            texts.append(len(values))
            values += view_values(trace, column)
    return tuple(values), tuple(texts)


def _values(trace: Trace, row: Symbol) -> tuple[ir.Value, ...]:
    values, texts = _row(trace, row)
    if texts:
        raise Misuse("this reducer takes numbers, and the mapper emits text")
    return values


def _widen(scope: Scope, key: Hashable, layout: Layout, subject: str) -> Layout:
    known = scope.layouts.setdefault(key, layout)
    scope.layouts[key] = layouts.join(known, layout, subject)
    if scope.layouts[key] != known:
        raise Widened(scope)
    return known


@FORMS.of(_conformed)
def _conform(trace: Trace, value: Symbol) -> Symbol:
    value = present(trace, value)
    layout = _widen(trace.scope, EMITTED, layouts.layout_of(trace, value), "a mapper that emits")
    return layouts.conform(trace, value, layout)


def _place(trace: Trace, slot: Symbol) -> tuple[Path, str, int | None, ir.Value | None]:
    """A slot's path, a name made of that, its number of keys and its key."""
    assert isinstance(slot, Tuple)
    try:
        path: Any = sequences.constant_of(trace, slot.items[0], "a reducer's path")
    except Refusal:  # each item of a tuple has accumulators of its own
        what = f"a tuple of more than {MAX_FORCED_UNROLL:,} items for this reducer"
        raise NotUnrolled(what, "Emit an array.") from None
    keys: Any = sequences.constant_of(trace, slot.items[1], "a number of keys")
    key = None
    if keys is not None:
        scalar = as_scalar(trace, slot.items[2])
        key = scalar.value if scalar.type is Type.I32 else as_index(trace, scalar)
    return path, "_".join(map(str, path)) or "result", None if keys is None else int(keys), key


def _emit(
    trace: Trace, path: Path, new: ir.Accumulator, key: ir.Value | None, values: tuple[ir.Value, ...]
) -> Symbol:
    accumulator = trace.scope.accumulators.setdefault(path, new)
    trace.builder.append(ir.Emit(accumulator, key, values, trace.builder.location))
    return NONE


@FORMS.of(emission.add)
def _add(trace: Trace, slot: Symbol, number: Symbol) -> Symbol:
    path, name, keys, key = _place(trace, slot)
    values = _values(trace, number)
    return _emit(trace, path, ir.Sum(name, keys, values[0].type), key, values)


@FORMS.of(emission.keep_least)
def _keep_least(trace: Trace, slot: Symbol, row: Symbol, keep: Symbol = _ONE, stops: Symbol = _NO) -> Symbol:
    path, name, keys, key = _place(trace, slot)
    values = _values(trace, row)
    options: Any = sequences.constant_of(trace, Tuple((keep, stops)), "a number of rows to keep")
    least = ir.Least(name, keys, tuple(value.type for value in values), int(options[0]), bool(options[1]))
    return _emit(trace, path, least, key, values)


@FORMS.of(emission.summarise)
def _summarise(trace: Trace, slot: Symbol, *children: Symbol) -> Symbol:
    path, _, keys, _ = _place(trace, slot)
    if keys is None:
        trace.scope.summaries[path] = sequences.constant_of(trace, Tuple(children), "a summary's names")
    return NONE


def summaries_of(scope: Scope) -> tuple[ir.Summary, ...]:
    places = {path: place for place, path in enumerate(scope.accumulators)}
    return tuple(
        ir.Summary(
            places[path],
            tuple((places[(*path, name)], int(power)) for name, power in squares if (*path, name) in places),
            places[(*path, least)],
            places[(*path, greatest)],
        )
        for path, (squares, least, greatest) in scope.summaries.items()
    )


@FORMS.of(emission.append)
def _append(
    trace: Trace,
    slot: Symbol,
    row: Symbol,
    cells: Symbol = _ONE,
    keep: Symbol = _NO,
    descending: Symbol = _NO,
) -> Symbol:
    path, name, _, _ = _place(trace, slot)
    values, texts = _row(trace, row)
    options: Any = sequences.constant_of(trace, Tuple((cells, keep, descending)), "a number of rows to keep")
    types = tuple(value.type for value in values)
    new = ir.Append(name, types, None, texts, int(options[0]), int(options[1]), bool(options[2]))
    return _emit(trace, path, new, None, values)


@FORMS.of(emission.intern)
def _intern(trace: Trace, slot: Symbol, key: Symbol, capacity: Symbol) -> Symbol:
    path, name, _, _ = _place(trace, slot)
    values, texts = _row(trace, key)
    most = trace.pinned_size(as_index(trace, capacity), "a number of keys")
    new = ir.Dictionary(name, tuple(value.type for value in values), texts, most)
    dictionary = trace.scope.accumulators.setdefault(path, new)
    assert isinstance(dictionary, ir.Dictionary)
    number = ir.Value(Type.I32, "key_number")
    trace.builder.append(ir.Intern(number, dictionary, values, trace.builder.location))
    return Scalar(number)


@FORMS.of(emission.fold)
def _fold(trace: Trace, slot: Symbol, value: Symbol, combine: Symbol, identity: Symbol) -> Symbol:
    path, name, keys, key = _place(trace, slot)
    subject = "a reducer that has"
    layout = layouts.layout_of(trace, value)
    if path not in trace.scope.layouts and identity != NONE:
        layout = layouts.join(layout, layouts.layout_of(trace, identity), subject)
    layout = _widen(trace.scope, path, layout, subject)

    def combined(left: Symbol, right: Symbol) -> Symbol:
        result = present(trace, trace.call(combine, left, right))
        _widen(trace.scope, path, layouts.layout_of(trace, result), subject)
        return Tuple(tuple(map(Scalar, _values(trace, layouts.conform(trace, result, layout)))))

    def rebuilt(row: tuple[ir.Value, ...]) -> Symbol:
        remaining = iter(row)
        return layouts.build(trace, layout, lambda _: next(remaining))

    row = _values(trace, layouts.conform(trace, value, layout))
    if path not in trace.scope.accumulators:
        left, right = (tuple(ir.Value(column.type, side) for column in row) for side in ("left", "right"))
        location = trace.builder.location
        with trace.aside() as body:
            try:
                outputs = _values(trace, combined(rebuilt(left), rebuilt(right)))
            except Unreachable:
                outputs = left
        trace.builder.location = location
        trace.scope.accumulators[path] = ir.Fold(name, keys, left, right, ir.Block(tuple(body), outputs))
    if keys is not None:
        return _emit(trace, path, trace.scope.accumulators[path], key, row)

    def keep(so_far: Symbol | None) -> Any:
        first = Tuple(tuple(map(Scalar, row)))
        result = first if so_far is None else combined(rebuilt(_values(trace, so_far)), rebuilt(row))
        trace.state[trace.scope, path] = result
        return leave(trace, EMITTED)

    match trace.state.get((trace.scope, path), UNBOUND):
        case Maybe(has_row, so_far):
            arrive(trace, branch(trace, has_row, lambda: keep(so_far), lambda: keep(None)), EMITTED)
        case so_far:
            keep(None if so_far is UNBOUND else so_far)
    return NONE


@FORMS.of(emission.spread)
def _spread(trace: Trace, count: Symbol, values_at: Symbol, step: Symbol) -> Symbol:
    outer, location = trace.scope, trace.builder.location
    steps, index = as_index(trace, count), ir.Value(Type.I64, "inner")
    learnt: dict[Hashable, Layout] = {}

    def record() -> Any:
        feed(trace, trace.call(values_at, Scalar(index, True)), index, step)
        return {}

    while True:
        scope = trace.scope = Scope(learnt, trace.serial)
        try:
            with trace.aside() as body, trace.catching(None):
                open_scratch(trace)
                attempt(trace, record)
            break
        except Widened:
            continue
        finally:
            trace.scope = outer

    accumulators, totals = [], {}
    for path, accumulator in scope.accumulators.items():
        if (
            not isinstance(accumulator, ir.Sum | ir.Least)
            or accumulator.keys
            or getattr(accumulator, "keep", 1) > 1
        ):
            raise Refusal(
                "this reducer inside a mapper", "Use sum, count, mean, stats, min, max or the like."
            )
        accumulators.append(accumulator)
        totals[path] = storage.unwritten_array(trace, Type.I64, [_size_of_total(accumulator)])
    trace.builder.location = location
    locals = tuple(local for _, local in totals.values())
    trace.builder.append(
        ir.Spread(steps, index, ir.Block(tuple(body)), tuple(accumulators), locals, location)
    )
    example = (
        layouts.build(trace, learnt[EMITTED], lambda type: constant(type, 0)) if EMITTED in learnt else NONE
    )
    return Tuple((example, Dict.of({path: array for path, (array, _) in totals.items()})), emission.Totals)


def _size_of_total(accumulator: ir.Sum | ir.Least) -> int:
    if isinstance(accumulator, ir.Least):
        return len(accumulator.types) + 1
    return ir.FLOAT_DIGITS + 1 if accumulator.type.is_float else ir.INTEGER_DIGITS
