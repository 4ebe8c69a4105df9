"""A map-reduce inside a record, rewritten as a loop. The loops of many records keep the pipeline full."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fanfold.compiler import ir
from fanfold.compiler.builder import FALSE, TRUE, constant
from fanfold.compiler.interpreter import all_stop
from fanfold.compiler.passes.rewriter import Rewriter, rewritten
from fanfold.compiler.types import Type, integer_type
from fanfold.devices.fpga.operators.known import FORMATS

_TOO_MANY = ir.Failure(OverflowError, ("on an FPGA, a sum inside a mapper takes at most 2**31 values",))
_DIGIT_MASK = (1 << ir.DIGIT_BITS) - 1


def lower_spreads(kernel: ir.Kernel) -> ir.Kernel:
    """The same kernel with no `ir.Spread`."""
    return rewritten(kernel, _Lowering)


def _i64(number: int) -> ir.Value:
    return constant(Type.I64, number)


def _fresh(values: Sequence[ir.Value]) -> tuple[ir.Value, ...]:
    return tuple(ir.Value(value.type, value.name) for value in values)


class _Lowering(Rewriter):
    """A float sum's digits stay in its local. All else is `state`, threaded through branches and loops."""

    def __init__(self) -> None:
        super().__init__()
        self.state: dict[ir.Accumulator, tuple[ir.Value, ...]] = {}
        self.totals: dict[ir.Accumulator, ir.Local] = {}

    def _changed_by(self, statement: ir.Statement) -> list[ir.Accumulator]:
        if not self.state:
            return []
        emits = {each.accumulator for each in ir.walk(ir.Block((statement,))) if isinstance(each, ir.Emit)}
        return [accumulator for accumulator in self.state if accumulator in emits]

    def _get(self, accumulators: Sequence[ir.Accumulator]) -> tuple[ir.Value, ...]:
        return tuple(value for accumulator in accumulators for value in self.state[accumulator])

    def _set(self, accumulators: Sequence[ir.Accumulator], values: Sequence[ir.Value]) -> None:
        rest = iter(values)
        for accumulator in accumulators:
            self.state[accumulator] = tuple(next(rest) for _ in self.state[accumulator])

    def _threaded(
        self, block: ir.Block, changed: Sequence[ir.Accumulator], state: Sequence[ir.Value]
    ) -> ir.Block:
        self._set(changed, state)
        block = self.block(block)
        return replace(block, outputs=(*block.outputs, *self._get(changed)))

    def visit_if(self, branch: ir.If) -> None:
        changed = self._changed_by(branch)
        before = self._get(changed)
        then, otherwise = (self._threaded(block, changed, before) for block in ir.blocks_of(branch))
        self._set(changed, after := _fresh(before))
        self.append(replace(branch, results=(*branch.results, *after), then=then, otherwise=otherwise))

    def visit_loop(self, loop: ir.Loop) -> None:
        self.append(self._loop(loop, self._changed_by(loop)))

    def _loop(self, loop: ir.Loop, changed: Sequence[ir.Accumulator]) -> ir.Loop:
        before = self._get(changed)
        body = self._threaded(loop.body, changed, carried := _fresh(before))
        self._set(changed, after := _fresh(before))
        carried, initial = (*loop.carried, *carried), (*loop.initial, *before)
        return replace(loop, results=(*loop.results, *after), carried=carried, initial=initial, body=body)

    def visit_spread(self, spread: ir.Spread) -> None:
        self.location = spread.location
        accumulators = spread.accumulators
        for accumulator, total in zip(accumulators, spread.totals, strict=True):
            self.totals[accumulator], self.state[accumulator] = total, self._begin(accumulator, total)
        body = ir.Block(spread.body.statements, (TRUE,))
        loop = self._loop(
            ir.Loop((), spread.count, spread.index, (), (), body, spread.location), accumulators
        )
        self.location = spread.location
        self.append(self._stopping(loop, accumulators) if all_stop(accumulators) else loop)
        for accumulator in accumulators:
            state, total = self.state.pop(accumulator), self.totals[accumulator]
            if isinstance(accumulator, ir.Sum) and accumulator.type.is_float:
                self.store(total, _i64(ir.FLOAT_DIGITS), self.convert(state[0], Type.I64))
                continue
            for place in range(len(state) if isinstance(accumulator, ir.Least) else ir.INTEGER_DIGITS):
                self.store(
                    total,
                    _i64(place),
                    self.convert(state[place], Type.I64) if place < len(state) else _i64(0),
                )

    def _stopping(self, loop: ir.Loop, accumulators: Sequence[ir.Accumulator]) -> ir.Loop:
        """Ends once every accumulator has a row, which the last of its state says."""
        _, *state = loop.body.outputs
        with self.into(list(loop.body.statements)) as statements:
            found: ir.Value = TRUE
            end = 0
            for accumulator in accumulators:
                end += len(self.state[accumulator])
                found = self.op("and", found, state[end - 1])
            again = self.op("not", found)
        return replace(loop, body=ir.Block(tuple(statements), (again, *state)))

    def _begin(self, accumulator: ir.Sum | ir.Least, total: ir.Local) -> tuple[ir.Value, ...]:
        if isinstance(accumulator, ir.Least):
            return (*(constant(type, 0) for type in accumulator.types), FALSE)
        if not accumulator.type.is_float:
            return (_i64(0),) * (2 if accumulator.type.bits > ir.DIGIT_BITS else 1)
        index = ir.Value(Type.I32, "digit")
        clear = ir.Block((ir.Store(total, index, _i64(0), self.location),), (TRUE,))
        self.append(ir.Loop((), constant(Type.I32, ir.FLOAT_DIGITS), index, (), (), clear, self.location))
        return (constant(Type.U8, 0),)

    def visit_emit(self, emit: ir.Emit) -> None:
        accumulator, self.location = emit.accumulator, emit.location
        if accumulator not in self.state:
            self.append(emit)
        elif isinstance(accumulator, ir.Least):
            self.state[accumulator] = self._lesser(emit.values, self.state[accumulator])
        elif emit.values[0].type.is_float:
            self.state[accumulator] = (self._add_float(emit.values[0], accumulator),)
        else:
            self.state[accumulator] = self._add_integer(emit.values[0], self.state[accumulator])

    def _lesser(self, row: Sequence[ir.Value], state: Sequence[ir.Value]) -> tuple[ir.Value, ...]:
        *kept, has_row = state
        pairs = list(zip(row, kept, strict=True))
        is_less: ir.Value = FALSE
        for new, old in reversed(pairs):
            is_less = self.op("or", self.op("lt", new, old), self.op("and", self.op("eq", new, old), is_less))
        wins = self.op("or", is_less, self.op("not", has_row))
        return (*(self.op("select", wins, new, old) for new, old in pairs), TRUE)

    def _checked_sum(self, digit: ir.Value, addend: ir.Value) -> ir.Value:
        self.check(self.op("not", self.op("add_overflows", digit, addend)), _TOO_MANY)
        return self.op("add", digit, addend)

    def _with(self, opcode: str, value: ir.Value, number: int) -> ir.Value:
        return self.op(opcode, value, constant(value.type, number))

    def _add_integer(self, value: ir.Value, digits: Sequence[ir.Value]) -> tuple[ir.Value, ...]:
        pieces = [value]
        if len(digits) > 1:
            pieces = [self._with("and", value, _DIGIT_MASK), self._with("shr", value, ir.DIGIT_BITS)]
        pairs = zip(digits, pieces, strict=True)
        return tuple(self._checked_sum(digit, self.convert(piece, Type.I64)) for digit, piece in pairs)

    def _add_float(self, value: ir.Value, accumulator: ir.Accumulator) -> ir.Value:
        """Adds to two or three digits. Gives the new ir.SAW_ flags."""
        format, total = FORMATS[value.type], self.totals[accumulator]
        bits = self.convert(self.op("bitcast", value, type=integer_type(format.bits, signed=True)), Type.I64)
        is_negative = self._with("lt", bits, 0)
        field = self._with("and", self._with("shr", bits, format.fraction_bits), format.special_field)
        fraction = self._with("and", bits, (1 << format.fraction_bits) - 1)
        hidden = self._with("shl", self.convert(self._with("ne", field, 0), Type.I64), format.fraction_bits)
        digits = self.op("or", fraction, hidden)
        lowest = format.least_grain - 1 - ir.FLOAT_LOW_DIGIT * ir.DIGIT_BITS
        place = self._with("add", self._with("max", field, 1), lowest)
        first, shift = self._with("shr", place, 5), self._with("and", place, ir.DIGIT_BITS - 1)
        upper = self.op("shr", digits, self.op("sub", _i64(ir.DIGIT_BITS), shift))
        pieces = [self.op("shl", digits, shift), upper]
        if format.precision > ir.DIGIT_BITS:
            pieces.append(self._with("shr", upper, ir.DIGIT_BITS))
        for offset, piece in enumerate(pieces):
            piece, index = self._with("and", piece, _DIGIT_MASK), self._with("add", first, offset)
            signed = self.op("select", is_negative, self.op("neg", piece), piece)
            self.store(total, index, self._checked_sum(self.load(total, index), signed))

        infinity = self._flag(
            is_negative, ir.SAW_NEGATIVE_INFINITY, constant(Type.U8, ir.SAW_POSITIVE_INFINITY)
        )
        special = self._flag(self._with("ne", fraction, 0), ir.SAW_NAN, infinity)
        flags = self._flag(self._with("ne", field, format.special_field), 0, special)
        return self.op("or", self.state[accumulator][0], flags)

    def _flag(self, condition: ir.Value, flag: int, otherwise: ir.Value) -> ir.Value:
        return self.op("select", condition, constant(Type.U8, flag), otherwise)
