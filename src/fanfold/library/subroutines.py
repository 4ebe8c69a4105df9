"""The IR of the library's subroutines, which is made only when a device asks for it."""

from __future__ import annotations

import copy
import functools
from dataclasses import replace

from fanfold.compiler import ir
from fanfold.compiler.passes import optimize_block
from fanfold.compiler.passes.rewriter import Rewriter, rewritten


@functools.cache
def definition_of(subroutine: ir.Subroutine) -> ir.Definition:
    from fanfold.compiler.frontend import translate_subroutine
    from fanfold.library.overloads import OVERLOADS

    parameters, body = translate_subroutine(subroutine, OVERLOADS)
    body = optimize_block(body, set(parameters))
    checks = [each.failure for each in ir.walk(body) if isinstance(each, ir.Check)]
    assert not checks, f"the passes could not show that {subroutine.name} never fails: {checks}"
    return ir.Definition(parameters, body)


def without_calls(kernel: ir.Kernel) -> ir.Kernel:
    """With a copy of a subroutine in place of each Call. Its folds may be new, in the same order."""
    return rewritten(kernel, _Inliner) if ir.subroutines_of(kernel) else kernel


class _Inliner(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._locals: dict[ir.Local, ir.Local] = {}  # nothing in them outlasts a call, so calls share them

    def visit_call(self, call: ir.Call) -> None:
        parameters, body = definition_of(call.subroutine)
        kept: dict[int, object] = dict(zip(map(id, parameters), self.values(call.operands), strict=True))
        for access in ir.walk(body):
            if isinstance(access, ir.Load | ir.Store):
                memory = ir.memory_behind(access.buffer)
                kept[id(memory)] = self._own(memory) if isinstance(memory, ir.Local) else memory
        self.replace(call.results, self.inline(copy.deepcopy(body, kept)))

    def _own(self, local: ir.Local) -> ir.Local:
        return self._locals.setdefault(local, replace(local))

    def visit_spread(self, spread: ir.Spread) -> None:
        outer, self._locals = self._locals, {}
        super().visit_spread(spread)
        self._locals = outer
