"""The code generator's remarks on a kernel, in the user's terms."""

from __future__ import annotations

from collections.abc import Iterator

from fanfold.compiler import ir
from fanfold.compiler.hints import Hint, frequencies
from fanfold.devices.cpu.blueprint import Blueprint
from fanfold.devices.cpu.codegen.remarks import Cost
from fanfold.devices.cpu.codegen.text import reads_text
from fanfold.devices.cpu.codegen.widths import locals_fit

_GATHER = "Read neighbouring elements for neighbouring records, or the same element for all of them."
_ROWS = "Pass each column as an input of its own, or the array in Fortran order."
_LOCAL = "An index that is the same for all records, such as a loop's counter, needs one vector access."
_DIVERGENCE = (
    "A gang of records runs until its slowest is done. A fixed number of steps, or like records side by "
    "side, keeps the lanes busy."
)
_CHECKS: dict[type[BaseException], str] = {
    IndexError: "Loop over the array itself or over range(len(array)), or mask the index into a fixed shape.",
    OverflowError: "NumPy's integers wrap unchecked, and so does an int whose excess a mask discards.",
    ZeroDivisionError: "A divisor that is a literal or an ff.const needs no check.",
}
_TEXT = "That suits text. Numbers that are parsed again and again are quicker from ff.table or an array."
_LOCALS = "Smaller local arrays let more records share the cache."


def hints_for(blueprint: Blueprint) -> Iterator[Hint]:
    blueprint.source()
    body = blueprint.kernel.body
    frequency = frequencies(body)
    spreads = [each for each in ir.walk(body) if isinstance(each, ir.Spread)]
    # What else stands at a nested job's location rounds its totals: once, and not as the user wrote it.
    nested = {spread.location for spread in spreads}
    inner = {each for spread in spreads for each in ir.walk(spread.body)}
    for cost, statement in blueprint.remarks.noted:
        if frequency.get(statement) and (statement in inner or statement.location not in nested):
            if said := _describe(cost, statement):
                yield Hint(_location(statement), *said, frequency[statement])
    if blueprint.variant.width == 1 and not blueprint.variant.shares_loops and not spreads:
        yield from _why_no_lanes(body)


def _describe(cost: Cost, statement: ir.Statement) -> tuple[str, str] | None:
    match cost, statement:
        case Cost.GATHER, ir.Load(buffer=buffer):
            advice = _LOCAL if isinstance(buffer, ir.Local) else _GATHER
            return "a gather: each lane reads a place of its own", advice
        case Cost.STRIDE, ir.Load(buffer=ir.Array(name=name)):
            return f"a gather: neighbouring records' elements of `{name}` are far apart", _ROWS
        case Cost.SCATTER, _:
            return "a scatter: each lane writes a place of its own", _LOCAL
        case Cost.DIVERGENT_LOOP, _:
            return "a divergent loop: records leave it at different times", _DIVERGENCE
        case Cost.CHECK, ir.Check(failure=ir.Failure(exception)):
            raised = next(each for each in exception.__mro__ if not each.__module__.startswith("fanfold."))
            return f"a check for {raised.__name__} that could not be removed", _CHECKS.get(raised, "")
    return None


def _location(statement: ir.Statement) -> ir.Location | None:
    """For a loop, that of its first line."""
    whole = statement.location
    if whole is None or not isinstance(statement, ir.Loop):
        return whole
    inner = [each.location for each in ir.walk(statement.body) if each.location]
    own = [each for each in inner if (each.file, each.function) == (whole.file, whole.function)]
    return min([whole, *own], key=lambda location: location.line)


def _why_no_lanes(body: ir.Block) -> Iterator[Hint]:
    if reads_text(body):
        yield Hint(None, "records run one at a time, with their bytes in the lanes", _TEXT)
    elif not locals_fit(body, 2):
        yield Hint(None, "records run one at a time, as their local arrays are large", _LOCALS)
