"""Spreads over data that all records share, as loops.

Records in lanes then step through that data together, and it is read once for them all, where a Spread
would read it once for each.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from fanfold.compiler import ir
from fanfold.compiler.builder import FALSE, TRUE, Builder, constant
from fanfold.compiler.interpreter import all_stop
from fanfold.compiler.passes.uniformity import varying_values
from fanfold.compiler.types import Type

# Each accumulator's total so far, in the order of `ir.Spread`.
_State: TypeAlias = dict[ir.Accumulator, tuple[ir.Value, ...]]

_ZERO = constant(Type.I64, 0)


def shared_scans(kernel: ir.Kernel) -> dict[ir.Spread, set[ir.Array]]:
    """The Spreads that can be loops and gain by it, and the arrays that each walks."""
    spreads = [each for each in ir.walk(kernel.body) if isinstance(each, ir.Spread)]
    own = varying_values(kernel.body, {kernel.position}) if spreads else set()
    scans = {}
    for spread in spreads:
        inside, stepping = list(ir.walk(spread.body)), varying_values(spread.body, {spread.index})
        loads = [each for each in inside if isinstance(each, ir.Load) and each.index in stepping]
        arrays = {load.buffer for load in loads if isinstance(load.buffer, ir.Array)}
        is_shared = spread.count not in own and own.isdisjoint(load.index for load in loads)
        is_exact = not any(isinstance(each, ir.Sum) and each.type.is_float for each in spread.accumulators)
        if arrays and is_shared and is_exact and not any(isinstance(each, ir.Spread) for each in inside):
            scans[spread] = arrays
    return scans


def with_scans_as_loops(kernel: ir.Kernel) -> ir.Kernel:
    return replace(kernel, body=_Looper(set(shared_scans(kernel))).block(kernel.body, {}))


class _Looper:
    def __init__(self, spreads: set[ir.Spread]) -> None:
        self._spreads, self._builder = spreads, Builder()

    def block(self, block: ir.Block, state: _State) -> ir.Block:
        """Its outputs are followed by the state that it leaves."""
        state = dict(state)
        with self._builder.into([]) as statements:
            for statement in block.statements:
                self._builder.location = statement.location
                self._write(statement, state)
        return ir.Block(tuple(statements), (*block.outputs, *_flat(state)))

    def _write(self, statement: ir.Statement, state: _State) -> None:
        match statement:
            case ir.Emit(ir.Least() as least, _, row) if least in state:
                state[least] = self._lesser(least, state[least], row)
            case ir.Emit(ir.Sum() as total, _, (number,)) if total in state:
                state[total] = self._added(state[total], number)
            case ir.If():
                then, otherwise = self.block(statement.then, state), self.block(statement.otherwise, state)
                results = *statement.results, *_renew(state)
                self._builder.append(replace(statement, results=results, then=then, otherwise=otherwise))
            case ir.Loop():
                initial, carried = (*statement.initial, *_flat(state)), (*statement.carried, *_renew(state))
                body, results = self.block(statement.body, state), (*statement.results, *_renew(state))
                self._builder.append(
                    replace(statement, results=results, carried=carried, initial=initial, body=body)
                )
            case ir.Spread() if statement in self._spreads:
                self._write_loop(statement)
            case _:
                self._builder.append(statement)

    def _write_loop(self, spread: ir.Spread) -> None:
        builder, stops = self._builder, all_stop(spread.accumulators)
        state: _State = {each: _empty(each) for each in spread.accumulators}
        empty, initial, carried = dict(state), _flat(state), _renew(state)
        # A lone search is still empty whenever it takes another step.
        body = self.block(spread.body, empty if stops and len(state) == 1 else state)
        with builder.into(list(body.statements)) as statements:
            done, end = TRUE if stops else FALSE, 0
            for total in state.values() if stops else ():
                done = builder.op("and", done, body.outputs[(end := end + len(total)) - 1])  # type: ignore[assignment]
            outputs = builder.op("not", done), *body.outputs
        body = ir.Block(tuple(statements), outputs)
        builder.append(
            ir.Loop(_renew(state), spread.count, spread.index, carried, initial, body, spread.location)
        )
        for total, local in zip(state.values(), spread.totals, strict=True):
            for place in range(local.size):
                word = builder.convert(total[place], Type.I64) if place < len(total) else _ZERO
                builder.store(local, constant(Type.I64, place), word)

    def _lesser(
        self, least: ir.Least, kept: Sequence[ir.Value], row: Sequence[ir.Value]
    ) -> tuple[ir.Value, ...]:
        op, (*best, has_row) = self._builder.op, kept
        precedes: ir.Value = FALSE
        # The rows of a search come in order.
        for new, old in () if least.stops else zip(reversed(row), reversed(best), strict=True):
            precedes = op("or", op("lt", new, old), op("and", op("eq", new, old), precedes))
        wins = op("or", op("not", has_row), precedes)
        return *(op("select", wins, new, old) for new, old in zip(row, best, strict=True)), TRUE

    def _added(self, digits: Sequence[ir.Value], number: ir.Value) -> tuple[ir.Value, ...]:
        """All but the last digit stay within DIGIT_BITS, so that none can overflow."""
        builder, result = self._builder, []
        carry = builder.convert(number, Type.U64 if number.type is Type.U64 else Type.I64)
        for digit in digits[:-1]:
            low, high = self._split(carry)
            digit, overflow = self._split(builder.op("add", digit, low))
            result.append(digit)
            carry = builder.op("add", high, overflow)
        return *result, builder.op("add", digits[-1], carry)

    def _split(self, word: ir.Value) -> tuple[ir.Value, ir.Value]:
        builder = self._builder
        low = builder.op("and", word, constant(word.type, (1 << ir.DIGIT_BITS) - 1))
        high = builder.op("shr", word, constant(word.type, ir.DIGIT_BITS))
        return builder.convert(low, Type.I64), builder.convert(high, Type.I64)


def _empty(accumulator: ir.Sum | ir.Least) -> tuple[ir.Value, ...]:
    if isinstance(accumulator, ir.Least):
        return *(constant(type, 0) for type in accumulator.types), FALSE
    return (_ZERO,) * (1 if accumulator.type is Type.BOOL else 2 + (accumulator.type.bits > ir.DIGIT_BITS))


def _flat(state: _State) -> tuple[ir.Value, ...]:
    return tuple(value for total in state.values() for value in total)


def _renew(state: _State) -> tuple[ir.Value, ...]:
    """Gives the state new values, for a statement to define."""
    for accumulator, total in state.items():
        state[accumulator] = tuple(ir.Value(value.type, accumulator.name) for value in total)
    return _flat(state)
