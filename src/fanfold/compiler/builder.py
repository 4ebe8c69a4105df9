"""Appends statements to blocks, folding operations on constants as it goes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from fanfold.compiler import ir
from fanfold.compiler.operations import OPERATIONS, evaluate, fit
from fanfold.compiler.types import Number, Type


def constant(type: Type, number: Number) -> ir.Constant:
    return ir.Constant(type, number=fit(number, type))


TRUE = constant(Type.BOOL, True)
FALSE = constant(Type.BOOL, False)


class Builder:
    def __init__(self) -> None:
        self.statements: list[ir.Statement] = []
        self.location: ir.Location | None = None
        self.definitions: dict[ir.Value, ir.Op] = {}

    @contextmanager
    def into(self, statements: list[ir.Statement]) -> Iterator[list[ir.Statement]]:
        """Append to another block for a while."""
        outer, self.statements = self.statements, statements
        try:
            yield statements
        finally:
            self.statements = outer

    def append(self, statement: ir.Statement) -> None:
        self.statements.append(statement)

    def op(self, opcode: str, *operands: ir.Value, type: Type | None = None) -> ir.Value:
        """The operation's result. Only "convert" and "bitcast" need to be told its type."""
        operand_type = operands[-1].type
        if type is None:
            type = Type.BOOL if OPERATIONS[opcode].result == "bool" else operand_type
        numbers = [operand.number for operand in operands if isinstance(operand, ir.Constant)]
        if len(numbers) == len(operands):
            return ir.Constant(type, number=evaluate(opcode, operand_type, type, numbers))
        if numbers and (decided := _decided_by_constant(opcode, operands)) is not None:
            return decided
        statement = ir.Op(ir.Value(type), opcode, operands, self.location)
        self.definitions[statement.result] = statement
        self.statements.append(statement)
        return statement.result

    def convert(self, value: ir.Value, type: Type) -> ir.Value:
        if value.type is type:
            return value
        if isinstance(value, ir.Undefined):
            return ir.Undefined(type)
        if type is Type.BOOL:
            return self.op("ne", value, constant(value.type, 0))
        return self.op("convert", value, type=type)

    def load(self, buffer: ir.Buffer, index: ir.Value) -> ir.Value:
        if isinstance(buffer, ir.Table) and isinstance(index, ir.Constant):
            # An index out of bounds follows a failed check.
            inside = 0 <= index.number < buffer.data.size
            return constant(buffer.type, buffer.data[int(index.number)].item() if inside else 0)
        result = ir.Value(buffer.type)
        self.statements.append(ir.Load(result, buffer, index, self.location))
        return result

    def store(self, buffer: ir.Local, index: ir.Value, value: ir.Value) -> None:
        self.statements.append(ir.Store(buffer, index, value, self.location))

    def check(self, condition: ir.Value, failure: ir.Failure, *operands: ir.Value) -> None:
        if not (isinstance(condition, ir.Constant) and condition.number):
            self.statements.append(ir.Check(condition, failure, operands, self.location))


def _decided_by_constant(opcode: str, operands: tuple[ir.Value, ...]) -> ir.Value | None:
    """The operand that is the result, where one constant operand is enough to tell."""
    first, last = operands[0], operands[-1]
    if opcode == "select":
        return operands[1 if first.number else 2] if isinstance(first, ir.Constant) else None
    if last.type.is_float:
        return None
    if OPERATIONS[opcode].commutative and isinstance(first, ir.Constant):
        first, last = last, first
    if not isinstance(last, ir.Constant):
        return None
    match opcode, int(last.number):
        case ("add" | "sub" | "or" | "xor" | "shl" | "shr", 0) | ("mul" | "floordiv", 1):
            return first
        case ("mul" | "and", 0):
            return last
        case ("and" | "or", 1) if last.type is Type.BOOL:
            return first if opcode == "and" else last
    return None
