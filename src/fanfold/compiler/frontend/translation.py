"""Translates a whole job into a kernel, and binds later calls to it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from fanfold.compiler import ir
from fanfold.compiler.binding import Formula, Roots, Translation
from fanfold.compiler.emission import Path
from fanfold.compiler.frontend import host, sequences
from fanfold.compiler.frontend.attributes import get_attribute
from fanfold.compiler.frontend.calls import call
from fanfold.compiler.frontend.diagnostics import BadCall, Refusal, compile_error
from fanfold.compiler.frontend.forms.addresses import open_scratch
from fanfold.compiler.frontend.forms.emission import EMITTED, Widened, feed, summaries_of
from fanfold.compiler.frontend.reads import ROOT, Reads, branch_replayer, replayer
from fanfold.compiler.frontend.scalars import as_scalar
from fanfold.compiler.frontend.symbols import Dict, Known, Scalar
from fanfold.compiler.frontend.trace import Overloads, Restart, Scope, Trace, Unreachable
from fanfold.compiler.types import Layout, Type
from fanfold.errors import ArgumentError


def translate(roots: Roots, overloads: Overloads) -> Translation:
    """Tracing starts over when it learns a wider layout, or that a number it has used must be a constant."""
    pinned: set[tuple[Hashable, ...]] = set()
    converted: set[tuple[Hashable, ...]] = set()
    layouts: dict[Hashable, Layout] = {}
    while True:
        trace = Trace(Reads(roots, pinned, converted), overloads, Scope(layouts), call)
        position = ir.Value(Type.I64, "position")
        try:
            _trace_record(trace, position)
        except (Widened, Restart):
            continue
        except RecursionError:
            refusal = Refusal("calls, branches and loops nested this deeply", "Use a table or a loop.")
            raise compile_error(refusal, trace.builder.location) from None
        except Refusal as refusal:
            if isinstance(refusal, BadCall) and trace.builder.location is None:
                raise ArgumentError(
                    f"{refusal.what}. A mapper gets its records by position and its params by name."
                ) from None
            raise compile_error(refusal, trace.builder.location) from None
        body = ir.Block(tuple(trace.builder.statements))
        accumulators = trace.scope.accumulators
        used = _used([body, *(each.body for each in accumulators.values() if isinstance(each, ir.Fold))])
        arguments = {argument: read for argument, read in trace.reads.arguments.items() if argument in used}
        if not any(map(trace.reads.is_pinned, arguments.values())):
            break
    name = getattr(roots.mapper, "__name__", "mapper").strip("<>")
    relations = _owners(accumulators), summaries_of(trace.scope)
    return Translation(
        ir.Kernel(name, position, tuple(arguments), tuple(accumulators.values()), body, *relations),
        layouts.get(EMITTED),
        tuple(accumulators),
        {path: layouts[path] for path, each in accumulators.items() if isinstance(each, ir.Fold)},
        replayer(trace.reads.reads, list(arguments.values())),
        branch_replayer(trace.reads.reads, list(arguments.values()), ".source"),
    )


def translate_subroutine(subroutine: ir.Subroutine, overloads: Overloads) -> ir.Definition:
    trace = Trace(Reads(None, set(), set()), overloads, Scope({}), call)
    open_scratch(trace)
    parameters = tuple(map(ir.Value, subroutine.parameters))
    results = sequences.items_of(trace, trace.call(Known(subroutine.function), *map(Scalar, parameters)))
    outputs = [as_scalar(trace, result).value for result in results]
    body = ir.Block(tuple(trace.builder.statements), tuple(outputs))
    assert tuple(output.type for output in outputs) == subroutine.results and not trace.reads.arguments
    return ir.Definition(parameters, body)


def _trace_record(trace: Trace, position: ir.Value) -> None:
    source, mapper, params, reducer = (
        host.read(trace, ROOT, f".{name}", Formula("{0}[{1}]", place))
        for place, name in enumerate(Roots._fields)
    )
    if not isinstance(params, Dict):
        raise Refusal("this many params", "Gather them in arrays or tuples.")
    open_scratch(trace)
    try:
        record = trace.call(get_attribute(trace, source, "record"), Scalar(position, True))
        result = trace.call(mapper, *sequences.items_of(trace, record), **params.entries)
        feed(trace, result, position, get_attribute(trace, reducer, "step"))
    except Unreachable:
        pass  # every record fails, at the check that was just added


def _owners(accumulators: Mapping[Path, ir.Accumulator]) -> tuple[tuple[int, int], ...]:
    paths = list(accumulators)
    dictionaries = [path for path in paths if isinstance(accumulators[path], ir.Dictionary)]
    return tuple(
        (place, paths.index(owner))
        for place, path in enumerate(paths)
        for owner in dictionaries
        if path != owner and path[: len(owner)] == owner
    )


def _used(blocks: list[ir.Block]) -> set[object]:
    used: set[object] = set()
    for block in blocks:
        used.update(block.outputs)
        for statement in ir.walk(block):
            used.update(ir.operands_of(statement))
            used.update(output for inner in ir.blocks_of(statement) for output in inner.outputs)
            if isinstance(statement, ir.Load):
                used.add(ir.memory_behind(statement.buffer))
    return used
