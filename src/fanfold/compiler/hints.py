"""Why a mapper may be slow, by line of its source."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeGuard

from fanfold.compiler import ir
from fanfold.compiler.passes.dead_code import remove_dead_code
from fanfold.compiler.passes.uniformity import varying_values
from fanfold.compiler.types import Type

_UNKNOWN_STEPS = 16
_WIDENED = (
    "float32 is about twice as fast. math.* and float() give float64, as do float64 arrays and draws with "
    "no dtype=; np.* and ff.math.* keep float32."
)


class Hint(NamedTuple):
    location: ir.Location | None
    cause: str
    advice: str
    frequency: int = 1  # about how often a record meets it


def frequencies(block: ir.Block, frequency: int = 1) -> dict[ir.Statement, int]:
    """About how often a record runs each statement: 0 for those in rare branches."""
    found: dict[ir.Statement, int] = {}
    for statement in block.statements:
        found[statement] = frequency
        match statement:
            case ir.If():
                found |= frequencies(statement.then, 0 if statement.rare else frequency)
                found |= frequencies(statement.otherwise, frequency)
            case ir.Loop(count=count) | ir.Spread(count=count):
                steps = max(int(count.number), 0) if isinstance(count, ir.Constant) else _UNKNOWN_STEPS
                found[statement] = frequency * steps
                found |= frequencies(statement.body, frequency * steps)
    return found


def widenings(kernel: ir.Kernel, emits_f64: bool) -> list[Hint]:
    """Places where float32 turns into float64, and each record then computes with that.

    Library code has its caller's location. So a float64 that never leaves its location is a float32
    function's own business, or the reducer's, unless the mapper emits it.
    """
    body = remove_dead_code(kernel.body)
    inner = {each.index for each in ir.walk(body) if isinstance(each, ir.Spread)}
    varying, frequency = varying_values(body, {kernel.position, *inner}), frequencies(body)
    origins: dict[ir.Value, ir.Op] = {}  # the conversion that a value comes of
    found: dict[ir.Op, None] = {}
    for statement in _inside_out(body):
        if _widens(statement):
            origins[statement.result] = statement
            continue
        outputs = (value for block in ir.blocks_of(statement) for value in block.outputs)
        for value in (*ir.operands_of(statement), *outputs):
            if (origin := origins.get(value)) is None:
                continue
            results = ir.results_of(statement)
            origins.update((result, origin) for result in results if result.type is not Type.F32)
            is_computed = value is not origin.result and value in varying
            if isinstance(statement, ir.Emit):
                leaves = emits_f64 and is_computed
            else:
                computes = any(result.type is Type.F64 and result in varying for result in results)
                leaves = statement.location != origin.location and (is_computed or computes)
            if leaves and value.type is Type.F64 and frequency[origin]:
                found[origin] = None
    return [Hint(op.location, "float32 becomes float64", _WIDENED, frequency[op]) for op in found]


def _widens(statement: ir.Statement) -> TypeGuard[ir.Op]:
    match statement:
        case ir.Op(result, "convert", (source,)):
            return (source.type, result.type) == (Type.F32, Type.F64)
    return False


def _inside_out(block: ir.Block) -> Iterator[ir.Statement]:
    for statement in block.statements:
        for inner in ir.blocks_of(statement):
            yield from _inside_out(inner)
        yield statement
