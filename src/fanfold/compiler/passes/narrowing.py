"""Computes integers in cheaper types: 32 bits for 64, and unsigned where nothing is negative.

A vector of 64-bit integers takes twice the registers, and AVX2 can neither multiply it nor convert it to
floats. Uniform values stay as they are: in a scalar register, narrowing only adds conversions.
Each narrowed value is converted back at once, and `simplify` then cancels the conversions that meet.
"""

from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import replace

from fanfold.compiler import ir
from fanfold.compiler.passes import demand
from fanfold.compiler.passes.demand import WIDE, fitting_type
from fanfold.compiler.passes.intervals import Interval
from fanfold.compiler.passes.ranges import Ranges
from fanfold.compiler.passes.rewriter import Rewriter
from fanfold.compiler.types import Type, integer_type

_COMPARISONS = frozenset({"eq", "ne", "lt", "le"})
# These give the same number in any type that holds their operands and their result.
_BY_VALUE = frozenset({"floordiv", "mod", "shr", "min", "max", "abs", "wrap_index"}) | _COMPARISONS
_CHEAP_RUN = 2


def narrow(block: ir.Block, ranges: Ranges, varying: Set[ir.Value], counters: Set[ir.Value]) -> ir.Block:
    """`counters` go up by one from lane to lane."""
    addresses = demand.linear_addresses(block, counters, varying)
    candidates = {value for value in varying if value not in addresses}
    return _Narrower(ranges, varying, candidates, demand.narrow_types(block, ranges, candidates)).block(block)


class _Narrower(Rewriter):
    def __init__(
        self, ranges: Ranges, varying: Set[ir.Value], candidates: Set[ir.Value], types: dict[ir.Value, Type]
    ) -> None:
        super().__init__()
        self.ranges = ranges
        self.varying = varying
        self.candidates = candidates
        self.types = types
        self.narrow: dict[ir.Value, ir.Value] = {}  # the 32-bit twins made here
        self.widened: set[ir.Value] = set()  # what has a narrower value behind it
        self.passed_over: dict[ir.Value, int] = {}  # how many operations in a row could have been narrowed
        self.locals: dict[ir.Buffer, ir.Local] = {
            local: replace(local, type=type)
            for local, contents in ranges.contents.items()
            if local.type in WIDE and (type := fitting_type(contents))
        }

    def as_type(self, value: ir.Value, type: Type) -> ir.Value:
        narrow = self.narrow.get(value)
        return self.convert(narrow if narrow and type.bits <= 32 else self.value(value), type)

    def stand_in(self, narrow: ir.Value, value: ir.Value) -> None:
        if narrow is not value:
            self.replacements[value] = self.convert(narrow, value.type)
            if narrow.type.bits == 32 and value.type in WIDE:
                self.widened.add(value)
                self.narrow[value] = narrow

    def visit_op(self, op: ir.Op) -> None:
        type = self.types.get(op.result) or self.cheaper_type(op)
        if type is None or (op.result in self.types and self.is_too_soon(op)):
            source = op.operands[0]
            if op.opcode == "convert" and (source.type.bits <= 32 or source in self.widened):
                self.widened.add(op.result)
            super().visit_op(op)
            return
        self.location = op.location
        if op.opcode == "convert":
            self.stand_in(self.as_type(op.operands[0], type), op.result)
            return
        operands = [self.value(x) if x.type is Type.BOOL else self.as_type(x, type) for x in op.operands]
        result = op.result if op.opcode in _COMPARISONS else ir.Value(type, op.result.name)
        self.append(ir.Op(result, op.opcode, tuple(operands), op.location))
        self.stand_in(result, op.result)

    def is_too_soon(self, op: ir.Op) -> bool:
        """Packing a wide vector costs more than a few cheap operations on it save."""
        numbers = [operand for operand in op.operands if operand.type is not Type.BOOL]
        wide = [operand for operand in numbers if operand in self.varying]
        # The high bits of a widened operand may be wrong, so it leaves no choice.
        if op.opcode == "mul" or not wide or not self.widened.isdisjoint(numbers):
            return False
        self.passed_over[op.result] = run = 1 + max(self.passed_over.get(operand, 0) for operand in wide)
        return run <= _CHEAP_RUN

    def cheaper_type(self, op: ir.Op) -> Type | None:
        """The type to compute in, or for a conversion the type to go through."""
        if op.opcode not in _BY_VALUE and op.opcode != "convert":
            return None
        source, result = op.operands[0].type, op.result
        if (operands := self.ranges.operands.get(result)) is None:
            return None
        if op.opcode == "convert":
            return self.stepping_stone(op, operands[0]) if result in self.candidates else None
        if not source.is_integer:
            return None
        narrow = None
        if source in WIDE and result in self.candidates and (op.opcode != "shr" or operands[1].high < 32):
            # A divisor that may be zero leaves the result unknown, but it cannot outgrow such operands.
            divides = op.opcode in ("floordiv", "mod") and operands[1].low >= 0
            narrow = fitting_type(*operands) if divides else fitting_type(*operands, self.ranges.of(result))
        if op.opcode in _COMPARISONS and not all(map(self.is_cheap_to_narrow, op.operands)):
            return None
        if op.opcode == "wrap_index" and narrow is Type.U32:
            return None
        # Signed division has to round down, and 64-bit lanes have no shift that copies the sign.
        prefers_unsigned = op.opcode in ("floordiv", "mod") or (op.opcode == "shr" and source is Type.I64)
        if prefers_unsigned and source.is_signed and all(operand.low >= 0 for operand in operands):
            if narrow or op.opcode != "shr" or result in self.candidates:
                return integer_type((narrow or source).bits, signed=False)
        return narrow

    def is_cheap_to_narrow(self, value: ir.Value) -> bool:
        """Packing a wide vector costs more than comparing it."""
        return value not in self.candidates or value in self.widened

    def stepping_stone(self, conversion: ir.Op, operand: Interval) -> Type | None:
        """Between floats and integers, hardware is best at i32."""
        source, target = conversion.operands[0].type, conversion.result.type
        if source.is_float == target.is_float:
            return None
        integer, numbers = (
            (target, self.ranges.of(conversion.result)) if source.is_float else (source, operand)
        )
        for type in Type.I32, Type.U32, Type.I64:
            if type is integer or integer.bits < 32:
                break
            if numbers.within(type):
                return type
        return None

    def index(self, index: ir.Value, fits: bool) -> ir.Value:
        return self.as_type(index, Type.I32) if fits and index in self.candidates else self.value(index)

    def visit_load(self, load: ir.Load) -> None:
        self.location = load.location
        known = self.ranges.operands.get(load.result)
        fits = demand.has_short_index(load.buffer) or (known is not None and known[0].within(Type.I32))
        buffer = self.locals.get(load.buffer, load.buffer)
        result = load.result if buffer is load.buffer else ir.Value(buffer.type, load.result.name)
        self.append(ir.Load(result, buffer, self.index(load.index, fits), load.location))
        self.stand_in(result, load.result)

    def visit_store(self, store: ir.Store) -> None:
        self.location = store.location
        local = self.locals.get(store.buffer, store.buffer)
        index = self.index(store.index, demand.has_short_index(local))
        self.store(local, index, self.as_type(store.value, local.type))

    def visit_emit(self, emit: ir.Emit) -> None:
        self.location = emit.location
        key = emit.key and self.index(emit.key, demand.has_short_key(emit.accumulator))
        self.append(ir.Emit(emit.accumulator, key, self.values(emit.values), emit.location))

    def retyped(self, value: ir.Value, type: Type | None) -> ir.Value:
        return value if type is None else ir.Value(type, value.name)

    def converted(self, values: Iterable[ir.Value], like: Iterable[ir.Value]) -> tuple[ir.Value, ...]:
        return tuple(self.convert(value, other.type) for value, other in zip(values, like, strict=True))

    def arm(self, block: ir.Block, results: tuple[ir.Value, ...]) -> ir.Block:
        with self.into([]) as statements:
            outputs = self.converted(self.inline(block), results)
        return ir.Block(tuple(statements), outputs)

    def visit_if(self, branch: ir.If) -> None:
        results = tuple(self.retyped(result, self.types.get(result)) for result in branch.results)
        then, otherwise = self.arm(branch.then, results), self.arm(branch.otherwise, results)
        self.append(
            ir.If(results, self.value(branch.condition), then, otherwise, branch.rare, branch.location)
        )
        self.location = branch.location
        for new, old in zip(results, branch.results, strict=True):
            self.stand_in(new, old)

    def visit_loop(self, loop: ir.Loop) -> None:
        self.location = loop.location
        index, known = loop.index, self.ranges.operands.get(loop.index)
        if loop.count in self.candidates and index.type is Type.I64 and known and known[0].within(Type.I32):
            index = self.retyped(index, Type.I32)
        count = loop.count and self.as_type(loop.count, index.type)
        types = [self.types.get(carried) for carried in loop.carried]
        carried, results = (
            tuple(map(self.retyped, values, types)) for values in (loop.carried, loop.results)
        )
        initial = self.converted(self.values(loop.initial), carried)
        with self.into([]) as statements:
            for new, old in zip((index, *carried), (loop.index, *loop.carried), strict=True):
                self.stand_in(new, old)
            again, *outputs = self.inline(loop.body)
            body_outputs = again, *self.converted(outputs, carried)
        body = ir.Block(tuple(statements), body_outputs)
        self.append(ir.Loop(results, count, index, carried, initial, body, loop.location))
        self.location = loop.location
        for new, old in zip(results, loop.results, strict=True):
            self.stand_in(new, old)
