"""Applies a fold's function to pairs of rows, as merging partials needs."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from fanfold.compiler import ir, survey
from fanfold.compiler.interpreter import CheckFailed, Machine
from fanfold.devices.protocol import CancelFlag, Plan, Program, RecordFailed, Span
from fanfold.library.subroutines import without_calls
from fanfold.partials.formats import Columns, Runs

# Interpreting this many statements is quicker than building a kernel for them.
_INTERPRETED_WORK = 1 << 14


def combine(
    plan: Plan, fold: ir.Fold, left: Columns, right: Columns, load: Callable[[Plan], Program]
) -> Columns:
    count = len(left[0]) if left else 0
    if not count:
        return tuple(np.empty(0, value.type.dtype) for value in fold.left)
    kernel, places = _pairwise(plan.kernel, fold)
    columns = (
        np.ascontiguousarray(*each)
        for each in zip(left + right, 2 * [v.type.dtype for v in fold.left], strict=True)
    )
    pairs = Plan(kernel, (*(plan.arguments[place] for place in places), *columns), None)
    reads_arrays = any(isinstance(plan.kernel.arguments[place], ir.Array) for place in places)
    if not reads_arrays and count * survey.work(fold.body.statements) <= _INTERPRETED_WORK:
        return _interpreted(pairs, count)
    accumulator = load(pairs).open(CancelFlag(0))
    try:
        accumulator.feed(Span(0, count))
    except RecordFailed as failed:
        raise failed.exception from None
    (part,) = accumulator.drain()
    assert isinstance(part, Runs)
    runs = [columns for _, columns in sorted(part.runs, key=lambda run: run[0])]
    return tuple(map(np.concatenate, zip(*runs, strict=True)))


def _interpreted(pairs: Plan, count: int) -> Columns:
    machine, (results,) = Machine(without_calls(pairs.kernel), pairs.arguments), pairs.kernel.accumulators
    assert isinstance(results, ir.Append)
    try:
        rows = [row for position in range(count) for _, _, row in machine.record(position)]
    except CheckFailed as failed:
        raise failed.exception from None
    return tuple(
        np.array(column, type.dtype)
        for column, type in zip(zip(*rows, strict=True), results.types, strict=True)
    )


@functools.lru_cache(64)
def _pairwise(kernel: ir.Kernel, fold: ir.Fold) -> tuple[ir.Kernel, list[int]]:
    """A kernel that collects the function of each pair of rows, and the places of the arguments it keeps."""
    buffers = [each.buffer for each in ir.walk(fold.body) if isinstance(each, ir.Load)]
    read = {
        *survey.free_values(fold.body),
        *map(ir.memory_behind, buffers),
    }
    places = [place for place, argument in enumerate(kernel.arguments) if argument in read]
    columns = {
        value: ir.Array(value.type, value.name, value.type.dtype.itemsize) for value in fold.left + fold.right
    }
    results = ir.Append("combined", tuple(value.type for value in fold.left))
    loads = (ir.Load(value, column, kernel.position) for value, column in columns.items())
    body = ir.Block((*loads, *fold.body.statements, ir.Emit(results, None, fold.body.outputs)))
    arguments = (*(kernel.arguments[place] for place in places), *columns.values())
    return ir.Kernel(fold.name, kernel.position, arguments, (results,), body), places
