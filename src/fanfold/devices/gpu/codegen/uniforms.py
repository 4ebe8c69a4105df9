"""Work on a kernel's numbers alone is done once, by the host.

Its results reach the kernel as one struct, which a GPU reads from constant memory and so keeps out of
registers. A job whose only float64 arithmetic is of this kind needs none on the device.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fanfold.compiler import ir, survey
from fanfold.compiler.interpreter import Machine
from fanfold.compiler.passes.ranges import find_ranges
from fanfold.compiler.types import Number, Type

DIVIDEND_BITS = 62
_CODES = dict(zip(Type, "?bhiqBHIQfd", strict=True))


@dataclass(frozen=True)
class Reciprocal:
    """For a positive divisor d, n // d is mul_high(n << (64 - DIVIDEND_BITS), multiplier) >> shift."""

    multiplier: ir.Value
    shift: ir.Value


class Uniforms:
    """Splits a kernel. `kernel` is the device's part, which reads `fields` and its arrays."""

    def __init__(self, whole: ir.Kernel, positions: int) -> None:
        self._numbers = [
            (place, each) for place, each in enumerate(whole.arguments) if isinstance(each, ir.Value)
        ]
        known = {value for _, value in self._numbers}
        hosted, left = [], []
        for statement in whole.body.statements:
            if _is_pure(statement) and known.issuperset(survey.free_values(ir.Block((statement,)))):
                known.update(ir.results_of(statement))
                hosted.append(statement)
            else:
                left.append(statement)
        self.whole = whole
        self.kernel = replace(whole, body=ir.Block(tuple(left)))
        numbers = tuple(value for _, value in self._numbers)
        self._hosted = ir.Kernel(whole.name, whole.position, numbers, (), ir.Block(tuple(hosted)))

        self.divisions = _divisions(self.kernel, known, positions)
        self.reciprocals = {
            op.operands[1]: Reciprocal(ir.Value(Type.U64, "multiplier"), ir.Value(Type.U32, "shift"))
            for op in self.divisions
        }
        # Each array's first element, as a number of bytes from its buffer's start.
        self.origins = {
            each: ir.Value(Type.I64, f"{each.name} origin")
            for each in whole.arguments
            if isinstance(each, ir.Array)
        }
        read = dict.fromkeys(
            value for block in survey.bodies_of(self.kernel) for value in survey.free_values(block)
        )
        fields = [value for value in read if value in known] + list(self.origins.values())
        fields += (value for each in self.reciprocals.values() for value in (each.multiplier, each.shift))
        # Largest first, so that no compiler puts padding between them.
        self.fields = sorted(fields or [ir.Value(Type.I64, "unused")], key=lambda value: -value.type.bits)
        codes = [_CODES[value.type] for value in self.fields]
        self._struct = struct.Struct(f"@{''.join(codes)}0{codes[0]}")
        self.size = self._struct.size

    def evaluate(self, arguments: Sequence[Any]) -> dict[ir.Value, Number]:
        """All that the host knows, given the whole kernel's arguments."""
        machine = _Speculating(self._hosted, [arguments[place] for place, _ in self._numbers])
        machine.record(0)
        values = machine.values
        for divisor, reciprocal in self.reciprocals.items():
            values[reciprocal.multiplier], values[reciprocal.shift] = _reciprocal(int(values[divisor]))
        return values

    def pack(self, arguments: Sequence[Any], origins: Sequence[int]) -> bytes:
        values = self.evaluate(arguments) | dict(zip(self.origins.values(), origins, strict=True))
        return self._struct.pack(*(values.get(field, 0) for field in self.fields))


class _Speculating(Machine):
    """It runs what records would reach only after their checks."""

    def load(self, buffer: ir.Buffer, index: int) -> Number:
        assert isinstance(buffer, ir.Table)
        return super().load(buffer, index) if 0 <= index < buffer.data.size else 0


def _is_pure(statement: ir.Statement) -> bool:
    return all(
        isinstance(each, ir.Op | ir.If) or (isinstance(each, ir.Load) and isinstance(each.buffer, ir.Table))
        for each in ir.walk(ir.Block((statement,)))
    )


def _divisions(kernel: ir.Kernel, known: set[ir.Value], positions: int) -> dict[ir.Op, None]:
    """Those that can be multiplications. A GPU has no instruction that divides integers."""
    wide = [
        op
        for op in ir.walk(kernel.body)
        if isinstance(op, ir.Op) and op.opcode in ("floordiv", "mod")
        if op.result.type.bits == 64 and op.operands[1] in known
    ]
    if not wide:
        return {}
    operands = find_ranges(kernel.body, {kernel.position: (0, positions - 1)}).operands
    dividends = {op: operands[op.result][0] for op in wide if op.result in operands}
    return {op: None for op, each in dividends.items() if each.low >= 0 and each.high < 1 << DIVIDEND_BITS}


def _reciprocal(divisor: int) -> tuple[int, int]:
    if not 0 < divisor < 1 << DIVIDEND_BITS:
        return 0, 0
    shift = (divisor - 1).bit_length()
    return -(-(1 << DIVIDEND_BITS + shift) // divisor), shift
