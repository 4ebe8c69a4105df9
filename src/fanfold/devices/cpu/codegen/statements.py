"""Runs blocks of IR on a gang: branches and loops, uniform or under masks."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from fanfold.compiler import ir, survey
from fanfold.compiler.types import Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.codegen.calls import run_call
from fanfold.devices.cpu.codegen.divergence import Running, conjuncts, fixed_step
from fanfold.devices.cpu.codegen.exchanges import Exchange, with_exchanges
from fanfold.devices.cpu.codegen.function import Variable
from fanfold.devices.cpu.codegen.gang import Collector, Gang, to_memory
from fanfold.devices.cpu.codegen.memory import run_exchange, run_load, run_store
from fanfold.devices.cpu.codegen.operations import run_op
from fanfold.devices.cpu.codegen.ordering import in_order_of_need
from fanfold.devices.cpu.codegen.remarks import Cost
from fanfold.devices.cpu.codegen.words import Word, element_of

# An arm of at most this many operations runs without asking whether any lane wants it.
_SPECULATED_OPS = 24
# A loop that may run more statements than this polls the cancel flag, and is never run ahead of need.
_BRIEF_WORK = 1 << 16
_STALL_STEPS = 1 << 22


def run_block(gang: Gang, block: ir.Block) -> list[Word]:
    for statement in with_exchanges(in_order_of_need(block, gang.varying), gang.varying):
        if isinstance(statement, Exchange):
            gang.routine.remarks.writing = statement.store
            run_exchange(gang, *statement)
            continue
        results = ir.results_of(statement)
        gang.code.name_after(results[0].name if results else "")
        if isinstance(statement, ir.Op):
            if statement.result not in gang.preset:
                run_op(gang, statement)
        elif _is_invariant(gang, statement):
            _hoist(gang, statement)
        else:
            _run(gang, statement)
    return [gang.word(output) for output in block.outputs]


def _run(gang: Gang, statement: ir.Statement) -> None:
    gang.routine.remarks.writing = statement
    match statement:
        case ir.Load():
            run_load(gang, statement)
        case ir.Store():
            run_store(gang, statement)
        case ir.Check():
            _run_check(gang, statement)
        case ir.Emit():
            key = None if statement.key is None else gang.word(statement.key)
            gang.routine.sinks[statement.accumulator].emit(gang, key, [*map(gang.word, statement.values)])
        case ir.Intern():
            numbering = gang.routine.numberings[statement.dictionary]
            gang.words[statement.result] = numbering.intern(gang, [*map(gang.word, statement.values)])
        case ir.Call():
            run_call(gang, statement)
        case ir.If() if not gang.word(statement.condition).lanes:
            _run_uniform_if(gang, statement)
        case ir.If() if statement.rare:
            _run_rare_if(gang, statement)
        case ir.If():
            _run_divergent_if(gang, statement)
        case ir.Loop() if statement not in gang.routine.shared_loops:
            _run_loop(gang, statement)
        case ir.Loop() | ir.Spread():
            # Imported here because a spread's body is itself a block to run.
            from fanfold.devices.cpu.codegen.spread import run_spread, share_loop

            if isinstance(statement, ir.Loop):
                share_loop(gang, statement)
            else:
                run_spread(gang, statement)


def _is_invariant(gang: Gang, statement: ir.Statement) -> bool:
    """Whether the statement depends on the arguments alone, and can safely run before it is reached."""
    if gang.code.in_prologue or not all(gang.word(value).invariant for value in ir.operands_of(statement)):
        return False
    whole = ir.Block((statement,))
    for inner in ir.walk(whole):
        if isinstance(inner, ir.Store | ir.Check | ir.Emit | ir.Intern | ir.Spread):
            return False
        if isinstance(inner, ir.Load) and ir.local_behind(inner.buffer):
            return False
        if isinstance(inner, ir.Load) and isinstance(inner.buffer, ir.Bytes | ir.Matches | ir.Sieve):
            return False  # an address has no bounds to test
    needs = survey.free_values(whole)
    return survey.work([statement]) <= _BRIEF_WORK and all(gang.word(value).invariant for value in needs)


def _hoist(gang: Gang, statement: ir.Statement) -> None:
    hoisted, results = gang.routine.hoisted, ir.results_of(statement)
    # A statement is written again for masked gangs, and a fold's body for each emit, with other operands.
    key = statement, *(gang.word(value).text for value in survey.free_values(ir.Block((statement,))))
    if key not in hoisted:
        with gang.code.prologue():
            _run(replace(gang, width=1, mask=None, diverged=False), statement)
        hoisted[key] = [replace(gang.words[result], invariant=True) for result in results]
    gang.words.update(zip(results, hoisted[key], strict=True))


def _run_check(gang: Gang, check: ir.Check) -> None:
    if check.condition in gang.foreseen:
        return
    code, condition, line = gang.code, gang.word(check.condition), gang.line(check.condition)
    if gang.width == 1:
        with code.when(~condition, likely=False):
            record = gang.routine.frame.slot(gang.escape.record)
            record.slot(frame.FAILED_CHECK).store(code.constant("i64", gang.routine.checks[check]))
            record.slot(frame.FAILED_POSITION).store(gang.first)
            for slot, operand in enumerate(check.operands, frame.FAILED_OPERANDS):
                record.slot(slot).store(to_memory(gang.word(operand), operand.type))
            code.escape(gang.escape.label)
        return
    if line is None or gang.in_loop:
        gang.routine.remarks.note(Cost.CHECK)
    suspect = gang.active(~condition).any() if line is None else ~(line.holds & line.base)
    with code.when(suspect, likely=False), gang.serially((check.condition, *check.operands)) as (single, _):
        _run_check(single, check)


def _variables(gang: Gang, values: Sequence[ir.Value]) -> list[Variable]:
    variables = []
    for value in values:
        gang.code.name_after(value.name)
        variables.append(gang.code.variable(*gang.shape_of(value)))
    return variables


def _assign(variables: Sequence[Variable], words: Sequence[Word]) -> None:
    for variable, word in zip(variables, words, strict=True):
        variable.set(word)


def _define(gang: Gang, values: Sequence[ir.Value], variables: Sequence[Variable]) -> None:
    gang.words.update(zip(values, [variable.get() for variable in variables], strict=True))


def _run_uniform_if(gang: Gang, branch: ir.If) -> None:
    results = _variables(gang, branch.results)
    gang.code.either(
        gang.word(branch.condition),
        lambda: _assign(results, run_block(gang, branch.then)),
        lambda: _assign(results, run_block(gang, branch.otherwise)),
        likely=False if branch.rare else None,
    )
    _define(gang, branch.results, results)


def _run_divergent_if(gang: Gang, branch: ir.If) -> None:
    condition = gang.word(branch.condition)
    taken = _run_arm(gang, branch.then, condition)
    others = _run_arm(gang, branch.otherwise, ~condition)
    outputs = zip(branch.then.outputs, branch.otherwise.outputs, strict=True)
    for result, (a, b), then, otherwise in zip(branch.results, outputs, taken, others, strict=True):
        gang.code.name_after(result.name)
        if isinstance(a, ir.Undefined):
            gang.words[result] = otherwise
        elif isinstance(b, ir.Undefined) or a is b:
            gang.words[result] = then
        elif result.type is Type.BOOL:
            gang.words[result] = ((condition & then) | (~condition & otherwise)).broadcast(gang.width)
        else:
            gang.words[result] = condition.select(then, otherwise)


def _run_arm(gang: Gang, arm: ir.Block, condition: Word) -> list[Word]:
    """The arm's outputs, which mean nothing in the lanes that do not take it."""
    code, mask = gang.code, gang.active(condition)
    if len(arm.statements) <= _SPECULATED_OPS and all(isinstance(each, ir.Op) for each in arm.statements):
        return run_block(gang.under(mask), arm)
    inner = {result for statement in arm.statements for result in ir.results_of(statement)}
    made = [output for output in dict.fromkeys(arm.outputs) if output in inner]
    variables = _variables(gang, made)
    _assign(variables, [code.constant(variable.element, 0) for variable in variables])
    with code.when(mask.any()):
        run_block(gang.under(mask), arm)
        _assign(variables, [gang.word(output) for output in made])
    words = dict(zip(made, [variable.get() for variable in variables], strict=True))
    return [words.get(output) or gang.word(output) for output in arm.outputs]


def _run_rare_if(gang: Gang, branch: ir.If) -> None:
    """The rare arm is scalar code, so that it is short however wide the gang is."""
    code, condition = gang.code, gang.word(branch.condition)
    results = _variables(gang, branch.results)
    usual = _run_arm(gang, branch.otherwise, ~condition)
    _assign(results, usual)
    with code.when(gang.active(condition).any(), likely=False):
        collectors = {
            place: Collector(gang, result.type, usual[place])
            for place, result in enumerate(branch.results)
            if results[place].lanes
        }
        with gang.serially(survey.free_values(branch.then), condition) as (single, lane):
            for place, word in enumerate(run_block(single, branch.then)):
                if place in collectors:
                    collectors[place].set(lane, word)
                elif not isinstance(branch.then.outputs[place], ir.Undefined):
                    results[place].set(word)
        for place, collector in collectors.items():
            results[place].set(collector.vector())
    _define(gang, branch.results, results)


def _run_loop(gang: Gang, loop: ir.Loop) -> None:
    code = gang.code
    count = None if loop.count is None else gang.word(loop.count)
    carried = _variables(gang, loop.carried)
    _assign(carried, [gang.word(value) for value in loop.initial])
    counter = code.holding(code.constant(element_of(loop.index.type), 0))
    diverges = gang.width > 1 and (loop.count in gang.varying or loop.body.outputs[0] in gang.varying)
    # The carried values run on in lanes that have left, so those that are wanted afterwards are set aside.
    wanted = [place for place, result in enumerate(loop.results) if diverges and result in gang.routine.used]
    kept = _variables(gang, [loop.results[place] for place in wanted])
    _assign(kept, [gang.word(loop.initial[place]) for place in wanted])

    is_search = diverges and _is_search(gang, loop)
    running = code.constant("i1", True) if count is None else count.gt(0)
    if diverges:
        gang.routine.remarks.note(Cost.DIVERGENT_LOOP)
        running = gang.active(running)
        active = Running(gang, running)
    with code.when(running.any(), likely=True), code.loop() as steps:
        index = gang.words[loop.index] = counter.get()
        _define(gang, loop.carried, carried)
        if survey.work([loop]) > _BRIEF_WORK:
            gang.routine.poll()
        mask = active.get() if diverges else None
        inner = replace(gang if mask is None else gang.under(mask), in_loop=True, in_search=is_search)
        if count is None:
            _report_stall(inner, index)
        again, *outputs = run_block(inner, loop.body)
        _assign(carried, outputs)
        counter.set(index + 1)
        more = code.constant("i1", True) if count is None else (index + 1).lt(count)
        if mask is None:
            steps.leave_unless(again & more)
        else:
            leaving = (mask & ~again).any() | ~more if is_search else None
            with nullcontext() if leaving is None else code.when(leaving, likely=False):
                for place, variable in zip(wanted, kept, strict=True):
                    step = fixed_step(inner, loop, place)
                    latest = outputs[place] if step is None or is_search else variable.get() + step
                    variable.set(mask.select(latest, variable.get()))
                conditions = [*map(inner.word, conjuncts(loop.body, loop.body.outputs[0])), more]
                steps.leave_unless(active.keep([each for each in conditions if each.lanes]))
                for condition in conditions:
                    if not condition.lanes:
                        steps.leave_unless(condition)
    _define(gang, loop.results, carried)
    _define(gang, [loop.results[place] for place in wanted], kept)


def _is_search(gang: Gang, loop: ir.Loop) -> bool:
    """Whether it is long, over shared data, and carries nothing. Few of its steps see a lane leave."""
    if loop.count is None or loop.count in gang.varying or survey.work([loop]) <= _BRIEF_WORK:
        return False
    loads = [each for each in loop.body.statements if isinstance(each, ir.Load)]
    is_shared = bool(loads) and gang.varying.isdisjoint(load.index for load in loads)
    return is_shared and set(loop.carried).isdisjoint(
        (*survey.reads(loop.body.statements), *loop.body.outputs)
    )


def _report_stall(gang: Gang, step: Word) -> None:
    """Every so many steps, tells the host the lowest record that is still looping."""
    code, routine = gang.code, gang.routine
    if routine.watcher is None:
        return
    with code.when(((step + 1) & (_STALL_STEPS - 1)).eq(0), likely=False):
        position = gang.escape.owner or gang.first + gang.active_bits().intrinsic("cttz", flag=True)
        watcher = routine.frame.slot(routine.watcher).load("ptr")
        status = code.value("i32", 0, f"call i32 {watcher.text}({position})")
        with code.when(status.ne(frame.Status.DONE)):
            code.give(status)
