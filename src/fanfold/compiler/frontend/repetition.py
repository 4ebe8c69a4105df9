"""Chooses between unrolling a loop and keeping it."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Hashable, Sequence

from fanfold.compiler import ir
from fanfold.compiler.frontend import storage
from fanfold.compiler.frontend.control import Exits, ListGrew, arrive, attempt, leave, loop, unroll
from fanfold.compiler.frontend.diagnostics import NotUnrolled, Refusal
from fanfold.compiler.frontend.limits import (
    MAX_FORCED_UNROLL,
    REGISTER_ELEMENTS,
    UNROLL_STATEMENTS,
    UNROLL_STEPS,
)
from fanfold.compiler.frontend.scalars import as_scalar, coerce
from fanfold.compiler.frontend.symbols import Array, Scalar, Symbol, int64, number_of
from fanfold.compiler.frontend.trace import Trace, Unreachable, always_failing, size_of
from fanfold.compiler.types import ScalarLayout, Type


def repeat(trace: Trace, count: ir.Value, again: Hashable, body: Callable[[ir.Value], Exits]) -> Exits:
    """`body(index)` leaves for `again` to go on, and so does the whole when it has run `count` times."""
    steps = number_of(count)
    if steps is None:
        # A loop that makes a list has to be unrolled, which it can be if only arguments decide its count.
        frame = trace.frame
        try:
            with trace.aside() as rolled:
                exits = loop(trace, count, again, body, may_unroll=True)
        except ListGrew:
            trace.frame, steps = frame, trace.pin(count)
        else:
            trace.builder.statements += rolled
            return exits
    if steps is None or steps > MAX_FORCED_UNROLL:
        return loop(trace, count, again, body)

    def unrolled(exits: Exits, start: int) -> Exits:
        return unroll(trace, exits, again, (functools.partial(body, int64(i)) for i in range(start, steps)))

    if steps <= 0:
        return leave(trace, again)
    if steps <= UNROLL_STEPS and again not in trace.headers:
        with trace.aside() as first:
            exits = attempt(trace, functools.partial(body, int64(0)))
        if steps == 1 or size_of(first) * steps <= UNROLL_STATEMENTS:
            trace.builder.statements += first
            return unrolled(exits, 1)
    frame = trace.frame
    try:
        with trace.aside() as rolled:
            exits = loop(trace, count, again, body, may_unroll=True)
    except (ListGrew, Refusal) as obstacle:
        if steps > UNROLL_STEPS and not isinstance(obstacle, ListGrew | NotUnrolled):
            raise
        trace.frame = frame
        return unrolled(leave(trace, again), 0)
    trace.builder.statements += rolled
    return exits


def for_each_index(
    trace: Trace, shape: Sequence[ir.Value], action: Callable[[list[ir.Value]], object]
) -> None:
    def nest(indexes: list[ir.Value]) -> None:
        if len(indexes) == len(shape):
            action(indexes)
            return
        again = object()

        def body(index: ir.Value) -> Exits:
            nest([*indexes, index])
            return leave(trace, again)

        arrive(trace, repeat(trace, shape[len(indexes)], again, body), again)

    nest([])


def tabulate(trace: Trace, shape: Sequence[int], element: Callable[[list[ir.Value]], Symbol]) -> Array:
    """A new local array of `element(indexes)`, called in C order."""
    size = math.prod(shape)
    is_protected = trace.catcher is not None  # then the first is only a trial, as its checks go nowhere
    start: list[ir.Value] = [int64(0) if size else ir.Value(Type.I64) for _ in shape]
    first_value = None
    with trace.aside() as first_statements, trace.catching(None), contextlib.suppress(Unreachable):
        first = as_scalar(trace, element(start))
        layout = ScalarLayout(Type.I64 if first.weak and first.type is Type.U64 else first.type, False)
        first_value, after_first = coerce(trace, first, layout).value, trace.state
    if first_value is None:
        if size:
            element(start)  # fails again, and this time its check is kept
        raise always_failing()

    def value_at(indexes: list[ir.Value]) -> ir.Value:
        return coerce(trace, as_scalar(trace, element(indexes)), layout).value

    if size == 0:
        return storage.array_of(trace, layout.type, shape, [])
    if size == 1 or (size <= REGISTER_ELEMENTS and size * size_of(first_statements) <= UNROLL_STATEMENTS):
        values = []
        if not is_protected:
            trace.builder.statements += first_statements
            trace.state, values = after_first, [first_value]
        values += map(value_at, list(storage.every_index(shape))[len(values) :])
        return storage.array_of(trace, layout.type, shape, values)
    array, local = storage.unwritten_array(trace, layout.type, shape)

    def fill(indexes: list[ir.Value]) -> None:
        value = value_at(indexes)
        trace.builder.store(local, storage.offset_of(trace, array, indexes), value)

    for_each_index(trace, array.shape, fill)
    return array


def filled(trace: Trace, shape: Sequence[int], value: ir.Value) -> Array:
    storage.require_local_size(math.prod(shape), value.type)
    return tabulate(trace, shape, lambda _: Scalar(value))
