"""Builds the IR's Ifs and Loops from code that may leave by several ways.

Tracing a piece of code gives its exits: for each place that control can go next, the condition under
which it does and the state that it arrives with. `break`, `return` and `or` all come down to that.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from fanfold.compiler import ir
from fanfold.compiler.builder import FALSE, TRUE
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.joins import STACK, Join, Side, defined_in, same_value
from fanfold.compiler.frontend.limits import MAX_NESTING
from fanfold.compiler.frontend.symbols import Address, Dict, Scalar, Symbol, Tuple
from fanfold.compiler.frontend.trace import State, Trace, Unreachable, usable
from fanfold.compiler.types import Type
from fanfold.structs import dataclass

_MAX_WIDENINGS = 64


@dataclass(frozen=True, slots=True)
class Exit:
    when: ir.Value
    state: State


# Exactly one exit is taken, unless the record fails.
Exits: TypeAlias = dict[Hashable, Exit]
Action: TypeAlias = Callable[[], Exits]


class _Arm(NamedTuple):
    block: list[ir.Statement]
    exits: Exits


class ListGrew(Exception):
    """A loop that may be unrolled changes a list's length, so it has to be."""


def leave(trace: Trace, target: Hashable) -> Exits:
    return {target: Exit(TRUE, trace.state)}


def attempt(trace: Trace, action: Action) -> Exits:
    """Trace an action. What came after each of its diversions becomes the other arm of a branch."""
    outer, trace.diversions = trace.diversions, []
    try:
        try:
            exits = _certain_if_alone(action())
        except Unreachable:
            exits = {}
        for diversion in reversed(trace.diversions):
            statements = trace.builder.statements
            rest = statements[diversion.place :]
            del statements[diversion.place :]
            trace.rare.add(diversion.when)
            diverted = _Arm([], {diversion.target: Exit(TRUE, diversion.state)})
            joined = _join_arms(
                trace, diversion.when, diverted, _Arm(rest, exits), diversion.state, diversion.born
            )
            exits = _certain_if_alone(joined)
    finally:
        trace.diversions = outer
    return exits


def _certain_if_alone(exits: Exits) -> Exits:
    return {target: Exit(TRUE, exit.state) for target, exit in exits.items()} if len(exits) == 1 else exits


def rename(exits: Exits, old: Hashable, new: Hashable) -> Exits:
    return {new if target == old else target: exit for target, exit in exits.items()}


def arrive(trace: Trace, exits: Exits, target: Hashable) -> None:
    """Go on from the exit to a target. Any others lead to exception handlers."""
    for other, exit in exits.items():
        if other != target:
            trace.divert(exit.when, other, exit.state)
    if target not in exits:
        raise Unreachable
    trace.state = exits[target].state


def resume(trace: Trace, exits: Exits, target: Hashable, action: Action) -> Exits:
    """Run the code at one of the exits' targets."""
    if target not in exits:
        return exits
    trace.state = exits[target].state
    others = {other: exit for other, exit in exits.items() if other != target}
    return branch(trace, exits[target].when, action, lambda: others) if others else attempt(trace, action)


@contextmanager
def _nested(trace: Trace, state: State) -> Iterator[list[ir.Statement]]:
    if trace.nesting >= MAX_NESTING:
        raise Refusal(f"branches and loops nested more than {MAX_NESTING} deep", "Use a table or a loop.")
    trace.nesting += 1
    try:
        with trace.aside(dict(state)) as statements:
            yield statements
    finally:
        trace.nesting -= 1


def branch(trace: Trace, condition: ir.Value, then: Action, otherwise: Action) -> Exits:
    if isinstance(condition, ir.Constant):
        return attempt(trace, then if condition.number else otherwise)
    before, born, location = trace.state, trace.serial, trace.builder.location
    arms = []
    for action in (then, otherwise):
        with _nested(trace, before) as block:
            arms.append(_Arm(block, attempt(trace, action)))
    return _join_arms(trace, condition, arms[0], arms[1], before, born, location)


def _join_arms(
    trace: Trace,
    condition: ir.Value,
    then: _Arm,
    otherwise: _Arm,
    before: State,
    born: int,
    location: ir.Location | None = None,
) -> Exits:
    (then_block, then_exits), (otherwise_block, otherwise_exits) = then, otherwise
    if not then_exits:
        _fail_if(trace, condition, then_block, location)
        trace.builder.statements += otherwise_block
        return otherwise_exits
    if not otherwise_exits:
        _fail_if(trace, trace.op("not", condition), otherwise_block, location)
        trace.builder.statements += then_block
        return then_exits

    inner = defined_in(then_block) | defined_in(otherwise_block)
    results: list[ir.Value] = []
    outputs: tuple[list[ir.Value], list[ir.Value]] = [], []

    def merge(a: ir.Value | None, b: ir.Value | None, name: str) -> ir.Value:
        either = a or b
        assert either is not None
        if same_value(a, b) if a and b else either not in inner:
            return either
        if a is TRUE and b is FALSE:
            return condition
        results.append(ir.Value(either.type, name))
        outputs[0].append(a or ir.Undefined(either.type))
        outputs[1].append(b or ir.Undefined(either.type))
        return results[-1]

    exits: Exits = {}
    for target in {**then_exits, **otherwise_exits}:
        arms = then_exits.get(target), otherwise_exits.get(target)
        left, right = (Side(arm.state, arm.when) if arm else Side(None, FALSE) for arm in arms)
        first = len(results)
        if arms[1] and not arms[0] and not otherwise_block:
            state = arms[1].state
        else:
            state = Join(trace, left, right, merge, born).states(before)
        outputs[0][first:] = left.finish(then_block, outputs[0][first:])
        outputs[1][first:] = right.finish(otherwise_block, outputs[1][first:])
        is_only = then_exits.keys() == otherwise_exits.keys() == {target}
        exits[target] = Exit(TRUE if is_only else merge(left.when, right.when, ""), state)
    if then_block or otherwise_block or results:
        blocks = (
            ir.Block(tuple(then_block), tuple(outputs[0])),
            ir.Block(tuple(otherwise_block), tuple(outputs[1])),
        )
        trace.builder.append(ir.If(tuple(results), condition, *blocks, condition in trace.rare, location))
    return exits


def _fail_if(
    trace: Trace, condition: ir.Value, block: list[ir.Statement], location: ir.Location | None
) -> None:
    """Add a block that always raises: as a plain check, where it is little more than its `raise`."""
    if not block:
        return  # it cannot be reached
    *before, last = block
    if isinstance(last, ir.Check) and all(isinstance(statement, ir.Op) for statement in before):
        trace.builder.statements += before
        trace.builder.append(ir.Check(trace.op("not", condition), last.failure, last.operands, last.location))
    else:
        trace.builder.append(ir.If((), condition, ir.Block(tuple(block)), ir.Block(()), True, location))


def conditional(
    trace: Trace, condition: ir.Value, then: Callable[[], Symbol], otherwise: Callable[[], Symbol]
) -> Symbol:
    """`then() if condition else otherwise()`."""
    key = object(), STACK

    def arm(compute: Callable[[], Symbol]) -> Exits:
        result = compute()
        trace.state[key] = result
        return leave(trace, key)

    arrive(trace, branch(trace, condition, lambda: arm(then), lambda: arm(otherwise)), key)
    return usable(trace.state.pop(key))


def unroll(trace: Trace, exits: Exits, again: Hashable, steps: Iterable[Action]) -> Exits:
    for step in steps:
        exits = resume(trace, exits, again, step)
    return exits


class _Carried:
    """The values that go round a loop. Joining the header's state with a path's says what they become."""

    def __init__(self) -> None:
        self.values: set[ir.Value] = set()
        self.incoming: dict[ir.Value, ir.Value] = {}

    def merge(self, header: ir.Value | None, arriving: ir.Value | None, name: str) -> ir.Value:
        if header is None and isinstance(arriving, ir.Constant):
            return arriving
        if header is not None and header in self.values:
            self.incoming[header] = arriving or ir.Undefined(header.type)
            return header
        if header is not None and (arriving is None or same_value(header, arriving)):
            return header
        assert arriving is not None
        return self._new(arriving.type, name)

    def _new(self, type: Type, name: str) -> ir.Value:
        value = ir.Value(type, name)
        self.values.add(value)
        return value

    def as_before(self, symbol: Symbol, earlier: Symbol | None, were_carried: set[ir.Value]) -> Symbol:
        """Carry at once the numbers that the same loop carried when it was last traced.

        Otherwise each loop would be traced twice for every tracing of the one around it.
        """
        match symbol, earlier:
            case Scalar(value, weak, ()), Scalar(old) if old in were_carried:
                return Scalar(self._new(value.type, old.name), weak)
            case ((Tuple() | Dict() as new), (Tuple(olds) | Dict(_, olds))) if len(new.items) == len(olds):
                items = (self.as_before(*pair, were_carried) for pair in zip(new.items, olds, strict=True))
                return new if new is earlier else dataclasses.replace(new, items=tuple(items))
        return symbol


def loop(
    trace: Trace,
    count: ir.Value | None,
    again: Hashable,
    body: Callable[[ir.Value], Exits],
    *,
    may_unroll: bool = False,
) -> Exits:
    """The body goes round by leaving for `again`. The loop leaves for `again` once its count is done.

    The body is traced until the state at the header stands for every way of getting there.
    """
    entry, born, location = trace.state, trace.serial, trace.builder.location
    index = ir.Value(Type.I64)
    carried, owned = _Carried(), set[Address]()
    earlier, were_carried = trace.headers.get(again, ({}, set()))
    header = {key: carried.as_before(symbol, earlier.get(key), were_carried) for key, symbol in entry.items()}

    def join_header(side: Side) -> State:
        carried.incoming = {}
        join = Join(trace, Side(dict(header)), side, carried.merge, born, owned)
        state = join.states({})
        if join.list_grew and may_unroll:
            raise ListGrew
        return state

    for _ in range(_MAX_WIDENINGS):
        with _nested(trace, header) as block:
            exits = attempt(trace, functools.partial(body, index))
        back = exits.pop(again, None)
        back_side = Side(back.state, back.when) if back else Side(dict(header), FALSE)
        widened = join_header(back_side)
        if widened == header:
            break
        header = widened
    else:
        raise Refusal(
            "a loop whose variables keep changing type", "Give each its final type before the loop."
        )
    updates = carried.incoming
    trace.headers[again] = header, carried.values

    entry_side = Side(dict(entry))
    join_header(entry_side)
    variables = list(carried.incoming)
    initial = entry_side.finish(trace.builder.statements, list(carried.incoming.values()))
    following = back_side.finish(block, [updates.get(variable, variable) for variable in variables])
    results = [ir.Value(variable.type, variable.name) for variable in variables]
    finished = dict(zip(variables, results, strict=True))

    # What leaves early has slots of its own, so that what goes round stays the same in every lane.
    inner = defined_in(block) | {index, *variables}
    leaving: dict[ir.Value, ir.Value] = {}

    def slot(value: ir.Value, start: ir.Value, name: str) -> ir.Value:
        variables.append(ir.Value(value.type, name))
        initial.append(start)
        following.append(value)
        results.append(ir.Value(value.type, name))
        return results[-1]

    def export(value: ir.Value | None, _: ir.Value | None, name: str) -> ir.Value:
        assert value is not None
        if value in inner and value not in leaving:
            leaving[value] = slot(value, ir.Undefined(value.type), name)
        return leaving.get(value, value)

    def seen_outside(state: State, merge: Callable[..., ir.Value]) -> State:
        return Join(trace, Side(state), Side(None), merge, born).states(entry)

    is_only = count is None and len(exits) == 1
    outside = {
        target: Exit(TRUE if is_only else slot(exit.when, FALSE, "left"), seen_outside(exit.state, export))
        for target, exit in exits.items()
    }
    outputs = ir.Block(tuple(block), (back_side.when, *following))
    trace.builder.append(
        ir.Loop(tuple(results), count, index, tuple(variables), tuple(initial), outputs, location)
    )
    if count is not None:
        left: ir.Value = FALSE
        for exit in outside.values():
            left = trace.op("or", left, exit.when)
        state = seen_outside(header, lambda value, *_: finished.get(value, value))
        outside[again] = Exit(trace.op("not", left), state)
    return outside
