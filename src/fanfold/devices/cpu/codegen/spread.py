"""A map-reduce inside a record, or a loop of independent steps: a whole gang for one record's indexes."""

from __future__ import annotations

from dataclasses import replace

from fanfold.compiler import ir, survey
from fanfold.compiler.passes.uniformity import varying_values
from fanfold.compiler.types import Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators.least import LeastRow, stopper
from fanfold.devices.cpu.accumulators.sums import FloatSum, IntegerSum
from fanfold.devices.cpu.codegen.gang import Gang
from fanfold.devices.cpu.codegen.memory import allocate, element_address
from fanfold.devices.cpu.codegen.sweep import Sweep
from fanfold.devices.cpu.codegen.widths import gang_width
from fanfold.devices.cpu.codegen.words import Word


def run_spread(gang: Gang, spread: ir.Spread) -> None:
    with gang.serially(survey.free_values(ir.Block((spread,)))) as (single, _):
        _run_for_one(single, spread)


def _run_for_one(gang: Gang, spread: ir.Spread) -> None:
    routine, code = gang.routine, gang.code
    width = gang_width(spread.body, varying_values(spread.body, {spread.index}), code.target)
    if isinstance(spread.count, ir.Constant):
        width = min(width, 1 << max(int(spread.count.number) - 1, 0).bit_length())
    written = survey.written_locals(spread.body)
    private = [
        local for local in survey.locals_of(spread.body) if local in written or local not in gang.storage
    ]
    storage = gang.storage | {local: allocate(routine, local, width) for local in private}

    sinks = [_sink_for(accumulator, routine.layout) for accumulator in spread.accumulators]
    routine.sinks.update(zip(spread.accumulators, sinks, strict=True))
    for sink in sinks:
        code.clear(routine.frame.slot(sink.slot), sink.slots * frame.SLOT)
        sink.begin(routine, width)
    record = routine.layout.reserve(routine.failure_slots)
    stopped, owner = stopper(routine, sinks), gang.escape.owner or gang.first
    sweep = Sweep(
        routine, width, spread.index, spread.body, record, gang.words, storage, None, stopped, owner
    )
    failed = sweep.run(code.constant("i64", 0), gang.word(spread.count).resize("i64"))
    for sink in sinks:  # even after a failure, as the records before this one will run again
        sink.finish(routine)
    _pass_on(gang, sweep, failed)
    for sink, total in zip(sinks, spread.totals, strict=True):
        with code.counting(sink.slots) as index:
            element_address(gang, total, index).store(routine.frame.slot(sink.slot).slot(index).load("i64"))


def share_loop(gang: Gang, loop: ir.Loop) -> None:
    """For a gang of one. What is left after the full gangs goes to one that is just wide enough."""
    assert gang.width == 1 and isinstance(loop.count, ir.Constant)
    routine, code, count = gang.routine, gang.code, int(loop.count.number)
    step, statements = loop.index, loop.body.statements
    if step.type is not Type.I64:
        step = ir.Value(Type.I64, step.name)
        statements = ir.Op(loop.index, "convert", (step,)), *statements
    body = ir.Block(statements)
    widest = gang_width(body, varying_values(body, {step}), code.target)
    storage = {local: replace(place, lane=code.constant("i64", 0)) for local, place in gang.storage.items()}
    record, whole = routine.layout.reserve(routine.failure_slots), count - count % widest
    for start, stop in (0, whole), (whole, count):
        if start < stop:
            width = min(widest, 1 << (stop - start - 1).bit_length())
            sweep = Sweep(routine, width, step, body, record, gang.words, storage, owner=gang.first)
            _pass_on(gang, sweep, sweep.run(code.constant("i64", start), code.constant("i64", stop)))


def _pass_on(gang: Gang, sweep: Sweep, failed: Word) -> None:
    """A failure within a sweep is the record's."""
    routine, code = gang.routine, gang.code
    with code.when(failed, likely=False):
        outer = routine.frame.slot(gang.escape.record)
        code.copy(outer, routine.frame.slot(sweep.record), routine.failure_slots * frame.SLOT)
        outer.slot(frame.FAILED_POSITION).store(gang.first)
        code.escape(gang.escape.label)


def _sink_for(accumulator: ir.Sum | ir.Least, layout: frame.Layout) -> FloatSum | IntegerSum | LeastRow:
    """These keep their state in the frame just as `ir.Spread` describes its totals."""
    if isinstance(accumulator, ir.Least):
        return LeastRow(accumulator, layout)
    return FloatSum(accumulator, layout) if accumulator.type.is_float else IntegerSum(accumulator, layout)
