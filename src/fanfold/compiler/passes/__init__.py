"""Rewrites that every device shares. None changes a bit of a result, or which error is raised."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from fanfold.compiler import ir
from fanfold.compiler.passes.dead_code import remove_dead_code
from fanfold.compiler.passes.hoisting import hoist
from fanfold.compiler.passes.if_conversion import convert_ifs
from fanfold.compiler.passes.narrowing import narrow
from fanfold.compiler.passes.pruning import prune
from fanfold.compiler.passes.ranges import find_ranges
from fanfold.compiler.passes.rewriter import with_fold_bodies
from fanfold.compiler.passes.simplify import Memo, simplify
from fanfold.compiler.passes.uniformity import varying_values

Bounds = Mapping[ir.Value, tuple[int, int]]


def optimize(
    kernel: ir.Kernel, bounds: Bounds | None = None, inspect: Callable[[ir.Kernel], None] | None = None
) -> ir.Kernel:
    """A kernel with the same meaning, position and arguments. Its folds are new, in the same order.

    `bounds` has the least and greatest values that the caller promises for the position or for integer
    arguments. `inspect` is shown the kernel after each pass.
    """
    bounds = {kernel.position: (0, ir.MAX_POSITIONS - 1), **(bounds or {})}

    kernel = with_fold_bodies(
        kernel, lambda fold: optimize_block(fold.body, {*fold.left, *fold.right}, bounds)
    )
    for body in _stages(kernel.body, {kernel.position}, {kernel.position}, bounds):
        kernel = replace(kernel, body=body)
        if inspect:
            inspect(kernel)
    return kernel


def optimize_block(block: ir.Block, parameters: set[ir.Value], bounds: Bounds | None = None) -> ir.Block:
    *_, block = _stages(block, parameters, set(), bounds or {})
    return block


def _stages(
    block: ir.Block, parameters: set[ir.Value], counters: set[ir.Value], bounds: Bounds
) -> Iterator[ir.Block]:
    """The block after each pass. `parameters` differ between lanes; `counters` are those that count them."""
    memo = Memo()
    yield (block := remove_dead_code(block))
    yield (block := simplify(block, memo))
    # A device may give a Spread's indexes to lanes.
    spread_indexes = {statement.index for statement in ir.walk(block) if isinstance(statement, ir.Spread)}
    seeds = parameters | spread_indexes

    # Ranges come before if-conversion, which would hide what holds in each arm.
    ranges = find_ranges(block, bounds)
    yield (block := prune(block, ranges))
    yield (block := remove_dead_code(block))
    yield (block := narrow(block, ranges, varying_values(block, seeds), counters | spread_indexes))
    yield (block := simplify(block, memo))
    yield (block := remove_dead_code(block))

    yield (block := convert_ifs(block, varying_values(block, seeds)))
    yield (block := hoist(block, parameters))
    yield (block := simplify(block, memo))
    yield remove_dead_code(block)
