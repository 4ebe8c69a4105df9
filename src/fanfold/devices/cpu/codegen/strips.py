"""Long runs of an Append's columns that are an array's elements, and can be copied by a loop.

Code for each column would take LLVM minutes, and keep thousands of vectors alive.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from fanfold.compiler import ir, survey
from fanfold.compiler.types import Type

SHORTEST = 17


class Strip(NamedTuple):
    """Its first column is given the address of the first element, and its second the bytes to the next."""

    columns: range
    results: tuple[ir.Value, ...]  # of loads that only the emit reads
    step: int  # from each load's index to the next


def find_strips(kernel: ir.Kernel, place: int) -> tuple[list[range], list[Strip]]:
    """The columns that are strips at every emit to the accumulator, and all those strips."""
    rows = kernel.accumulators[place]
    if (
        not isinstance(rows, ir.Append)
        or len(rows.types) < SHORTEST
        or rows.texts
        or place in dict(kernel.owners)
    ):
        return [], []
    statements = list(ir.walk(kernel.body))
    uses = Counter(survey.reads(kernel.body.statements))
    sums = {
        each.result: each.operands for each in statements if isinstance(each, ir.Op) and each.opcode == "add"
    }
    sites = []
    for block in kernel.body, *(inner for each in statements for inner in ir.blocks_of(each)):
        loads: dict[ir.Value, ir.Load] = {}
        for each in block.statements:
            if isinstance(each, ir.Load) and uses[each.result] == 1 and _is_plain(each.buffer):
                loads[each.result] = each
            elif isinstance(each, ir.Emit) and each.accumulator is rows:
                sites.append(list(_runs([loads.get(value) for value in each.values], sums)))
            elif isinstance(each, ir.Store) or ir.blocks_of(each):
                loads = {result: load for result, load in loads.items() if isinstance(load.buffer, ir.Array)}
    common = [
        strip.columns
        for strip in (sites[0] if sites else ())
        if all(any(other.columns == strip.columns for other in site) for site in sites)
    ]
    return common, [strip for site in sites for strip in site if strip.columns in common]


def _is_plain(buffer: ir.Buffer) -> bool:
    if isinstance(buffer, ir.Array):
        return not buffer.swapped and buffer.type is not Type.BOOL
    return isinstance(buffer, ir.Local)


def _runs(loads: list[ir.Load | None], sums: dict[ir.Value, tuple[ir.Value, ...]]) -> Iterator[Strip]:
    places = [None if load is None else (load.buffer, *_split(load.index, sums)) for load in loads]

    def step_to(column: int) -> int | None:
        before, here = places[column - 1], places[column]
        return here[2] - before[2] if before and here and before[:2] == here[:2] else None

    start = 0
    while start + SHORTEST <= len(loads):
        step, stop = step_to(start + 1), start + 1
        while step is not None and stop < len(loads) and step_to(stop) == step:
            stop += 1
        if step is None or stop - start < SHORTEST:
            start += 1
            continue
        yield Strip(range(start, stop), tuple(load.result for load in loads[start:stop] if load), step)
        start = stop


def _split(index: ir.Value, sums: dict[ir.Value, tuple[ir.Value, ...]]) -> tuple[ir.Value | None, int]:
    """An index as a value, if any, plus a number."""
    if isinstance(index, ir.Constant):
        return None, int(index.number)
    if index in sums and isinstance(number := sums[index][1], ir.Constant):
        base, offset = _split(sums[index][0], sums)
        return base, offset + int(number.number)
    return index, 0
