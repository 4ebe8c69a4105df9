"""The walk that rewriting passes share. On its own it copies a block, replacing values as it is told."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from fanfold.compiler import ir
from fanfold.compiler.builder import Builder


class Rewriter(Builder):
    """Each `visit_` method appends what stands for one statement, and notes what replaces its results."""

    def __init__(self) -> None:
        super().__init__()
        self.replacements: dict[ir.Value, ir.Value] = {}
        self.visitors: dict[type, Callable[[Any], None]] = {
            ir.Op: self.visit_op,
            ir.Load: self.visit_load,
            ir.Store: self.visit_store,
            ir.Check: self.visit_check,
            ir.Emit: self.visit_emit,
            ir.Intern: self.visit_intern,
            ir.Call: self.visit_call,
            ir.If: self.visit_if,
            ir.Loop: self.visit_loop,
            ir.Spread: self.visit_spread,
        }

    def value(self, value: ir.Value) -> ir.Value:
        return self.replacements.get(value, value)

    def values(self, values: Iterable[ir.Value]) -> tuple[ir.Value, ...]:
        return tuple(map(self.value, values))

    def replace(self, old: Iterable[ir.Value], new: Iterable[ir.Value]) -> None:
        self.replacements.update(zip(old, new, strict=True))

    def inline(self, block: ir.Block) -> tuple[ir.Value, ...]:
        """Visit a block's statements here, and return its outputs."""
        visitors = self.visitors
        for statement in block.statements:
            visitors[type(statement)](statement)
        return self.values(block.outputs)

    def block(self, block: ir.Block) -> ir.Block:
        with self.into([]) as statements:
            outputs = self.inline(block)
        return ir.Block(tuple(statements), outputs)

    def visit_op(self, op: ir.Op) -> None:
        if not self.replacements.keys().isdisjoint(op.operands):
            op = ir.Op(op.result, op.opcode, self.values(op.operands), op.location)
        self.statements.append(op)

    def visit_load(self, load: ir.Load) -> None:
        self.append(ir.Load(load.result, load.buffer, self.value(load.index), load.location))

    def visit_store(self, store: ir.Store) -> None:
        self.append(ir.Store(store.buffer, self.value(store.index), self.value(store.value), store.location))

    def visit_check(self, check: ir.Check) -> None:
        operands = self.values(check.operands)
        self.append(ir.Check(self.value(check.condition), check.failure, operands, check.location))

    def visit_emit(self, emit: ir.Emit) -> None:
        key = emit.key and self.value(emit.key)
        self.append(ir.Emit(emit.accumulator, key, self.values(emit.values), emit.location))

    def visit_intern(self, intern: ir.Intern) -> None:
        self.append(replace(intern, values=self.values(intern.values)))

    def visit_call(self, call: ir.Call) -> None:
        self.append(replace(call, operands=self.values(call.operands)))

    def visit_if(self, branch: ir.If) -> None:
        then, otherwise = self.block(branch.then), self.block(branch.otherwise)
        self.append(replace(branch, condition=self.value(branch.condition), then=then, otherwise=otherwise))

    def visit_loop(self, loop: ir.Loop) -> None:
        count = loop.count and self.value(loop.count)
        self.append(replace(loop, count=count, initial=self.values(loop.initial), body=self.block(loop.body)))

    def visit_spread(self, spread: ir.Spread) -> None:
        self.append(replace(spread, count=self.value(spread.count), body=self.block(spread.body)))


class _Retargeter(Rewriter):
    def __init__(self, accumulators: Mapping[ir.Accumulator, ir.Accumulator]) -> None:
        super().__init__()
        self.accumulators = accumulators

    def visit_emit(self, emit: ir.Emit) -> None:
        self.append(replace(emit, accumulator=self.accumulators.get(emit.accumulator, emit.accumulator)))


def with_fold_bodies(kernel: ir.Kernel, body_of: Callable[[ir.Fold], ir.Block]) -> ir.Kernel:
    """Its folds are new, in the same order."""
    folds: dict[ir.Accumulator, ir.Accumulator] = {
        fold: replace(fold, body=body_of(fold)) for fold in kernel.accumulators if isinstance(fold, ir.Fold)
    }
    if not folds:
        return kernel
    accumulators = tuple(folds.get(accumulator, accumulator) for accumulator in kernel.accumulators)
    return replace(kernel, accumulators=accumulators, body=_Retargeter(folds).block(kernel.body))


def rewritten(kernel: ir.Kernel, rewriter: Callable[[], Rewriter]) -> ir.Kernel:
    """With a new rewriter applied to its body and to that of each fold."""
    kernel = with_fold_bodies(kernel, lambda fold: rewriter().block(fold.body))
    return replace(kernel, body=rewriter().block(kernel.body))


def written_locals(block: ir.Block) -> set[ir.Local]:
    written: set[ir.Local] = set()
    for statement in block.statements:
        if isinstance(statement, ir.Store):
            written.add(statement.buffer)
        elif not isinstance(statement, ir.Op):
            written.update(*map(written_locals, ir.blocks_of(statement)))
            if isinstance(statement, ir.Spread):
                written.update(statement.totals)
    return written


def always_runs(loop: ir.Loop) -> bool:
    """Whether the body is known to run at least once."""
    return loop.count is None or (isinstance(loop.count, ir.Constant) and loop.count.number > 0)
