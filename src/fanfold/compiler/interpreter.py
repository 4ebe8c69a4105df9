"""The reference interpreter: what the IR means.

Whatever the IR leaves undefined or unspecified is given a junk value, so that code which relies on one
gives wrong answers here. What the IR forbids, such as a load out of bounds, is an AssertionError.
"""

from __future__ import annotations

import ctypes
import itertools
import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.address_space import AddressSpace
from fanfold.compiler.failures import exception_for
from fanfold.compiler.operations import evaluate, fit
from fanfold.compiler.types import Number, Type

Row: TypeAlias = tuple[Number, ...]
# A row in which a text's bytes have taken the place of its address.
CopiedRow: TypeAlias = tuple[Any, ...]
# What a record emitted, in order: the accumulator, the key (0 if it has none) and the row.
# For an Intern these are the dictionary, the number and the key.
Emissions: TypeAlias = list[tuple[ir.Accumulator, int, CopiedRow]]


class CheckFailed(Exception):
    def __init__(self, exception: BaseException, location: ir.Location | None) -> None:
        super().__init__(exception, location)
        self.exception = exception
        self.location = location


class Machine:
    """Runs one kernel on one set of arguments. `poll` is called at every step of a loop, and may raise."""

    def __init__(
        self,
        kernel: ir.Kernel,
        arguments: Sequence[Number | NDArray[Any]],
        poll: Callable[[], None] = lambda: None,
    ) -> None:
        self.kernel = kernel
        self.poll = poll
        self.values: dict[ir.Value, Number] = {}
        self.arrays: dict[ir.Array, _Memory] = {}
        self.locals: dict[ir.Local, dict[int, Number]] = {}
        self.emissions: Emissions = []
        self.numbers: dict[ir.Dictionary, dict[CopiedRow, int]] = {}
        self.addresses = AddressSpace()
        self.random = random.Random(0)
        for parameter, argument in zip(kernel.arguments, arguments, strict=True):
            if isinstance(parameter, ir.Array):
                self.arrays[parameter] = _Memory(parameter, np.asarray(argument))
            else:
                assert not isinstance(argument, np.ndarray), f"{parameter.name} must be a number"
                self.values[parameter] = fit(argument, parameter.type)

    def record(self, position: int) -> Emissions:
        """What the record emits. Raises CheckFailed."""
        self.locals, self.emissions = {}, []
        self.run(self.kernel.body, {self.kernel.position: position})
        return self.emissions

    def combine(self, fold: ir.Fold, left: Row, right: Row) -> Row:
        """The fold's function. Raises CheckFailed."""
        self.locals = {}
        return self.run(fold.body, dict(zip(fold.left + fold.right, left + right, strict=True)))

    def combine_columns(
        self, fold: ir.Fold, left: Sequence[NDArray[Any]], right: Sequence[NDArray[Any]]
    ) -> tuple[NDArray[Any], ...]:
        """The same for each pair of rows."""
        pairs = zip(*(column.tolist() for column in (*left, *right)), strict=True)
        rows = [self.combine(fold, pair[: len(left)], pair[len(left) :]) for pair in pairs]
        return tuple(np.array([row[i] for row in rows], each.type.dtype) for i, each in enumerate(fold.left))

    def junk(self, type: Type) -> Number:
        if type.is_float:
            return fit(self.random.uniform(-1e9, 1e9), type)
        return fit(self.random.randint(type.low, type.high), type)

    def read(self, value: ir.Value) -> Number:
        if isinstance(value, ir.Constant):
            return value.number
        return self.junk(value.type) if isinstance(value, ir.Undefined) else self.values[value]

    def read_all(self, values: Iterable[ir.Value]) -> Row:
        return tuple(map(self.read, values))

    def run(self, block: ir.Block, parameters: Mapping[ir.Value, Number]) -> Row:
        self.values.update(parameters)
        for statement in block.statements:
            self.execute(statement)
        return self.read_all(block.outputs)

    def execute(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Op():
                self.values[statement.result] = self.compute(statement)
            case ir.Load():
                self.values[statement.result] = self.load(statement.buffer, int(self.read(statement.index)))
            case ir.Store():
                index = int(self.read(statement.index))
                self.cells(statement.buffer, index)[index] = self.read(statement.value)
            case ir.Check():
                if not self.read(statement.condition):
                    operands = self.read_all(statement.operands)
                    exception = exception_for(statement.failure, operands, self.addresses.text)
                    raise CheckFailed(exception, statement.location)
            case ir.Emit():
                accumulator = statement.accumulator
                key = 0 if statement.key is None else int(self.read(statement.key))
                assert accumulator.keys is None or 0 <= key < accumulator.keys, f"key {key} is out of range"
                self.emissions.append((accumulator, key, self.copied(accumulator, statement.values)))
            case ir.Intern():
                self.values[statement.result] = self.intern(statement.dictionary, statement.values)
            case ir.If():
                arm = statement.then if self.read(statement.condition) else statement.otherwise
                self.values.update(zip(statement.results, self.run(arm, {}), strict=True))
            case ir.Loop():
                self.loop(statement)
            case ir.Spread():
                self.spread(statement)
            case ir.Call():
                raise AssertionError("a kernel is interpreted without its calls")

    def copied(self, accumulator: ir.Accumulator, values: Iterable[ir.Value]) -> CopiedRow:
        row: list[Any] = list(self.read_all(values))
        for place in accumulator.texts if isinstance(accumulator, ir.Append | ir.Dictionary) else ():
            row[place] = self.addresses.text(row[place], row[place + 1])
        return tuple(row)

    def intern(self, dictionary: ir.Dictionary, values: Iterable[ir.Value]) -> int:
        key, numbers = self.copied(dictionary, values), self.numbers.setdefault(dictionary, {})
        if key not in numbers and len(numbers) == dictionary.capacity:
            numbers.clear()
        number = numbers.setdefault(key, len(numbers))
        self.emissions.append((dictionary, number, key))
        return number

    def compute(self, op: ir.Op) -> Number:
        operands = self.read_all(op.operands)
        source, target = op.operands[-1].type, op.result.type
        if _is_unspecified(op.opcode, source, target, operands[-1]):
            return self.junk(target)
        return evaluate(op.opcode, source, target, operands)

    def cells(self, local: ir.Local, index: int) -> dict[int, Number]:
        assert 0 <= index < local.size, f"{local.name}[{index}] is out of bounds"
        return self.locals.setdefault(local, {})

    def load(self, buffer: ir.Buffer, index: int) -> Number:
        match buffer:
            case ir.Array():
                return self.arrays[buffer].load(index)
            case ir.Table():
                assert 0 <= index < buffer.data.size, f"{buffer.name}[{index}] is out of bounds"
                return fit(buffer.data[index].item(), buffer.type)
            case ir.Local():
                cells = self.cells(buffer, index)
                if index not in cells:
                    cells[index] = self.junk(buffer.type)
                return cells[index]
            case ir.AddressOf():
                return self.start_of(buffer.target) + index
            case ir.Sieve():
                return self.addresses.sift(self.arrays[buffer.tables].data.tobytes(), buffer.depth, index)
            case ir.Bytes() | ir.Matches():
                return self.addresses.load(buffer, index)

    def start_of(self, target: ir.Array | ir.Table | ir.Local) -> int:
        if isinstance(target, ir.Local):
            return self.addresses.start_of(
                target, target.size, lambda *ends: bytes(int(self.load(target, i)) for i in range(*ends))
            )
        data = target.data if isinstance(target, ir.Table) else self.arrays[target].data
        assert data.flags.c_contiguous, f"{target.name} has no address, as it is not contiguous"
        return self.addresses.start_of(target, data.size, lambda start, stop: data.flat[start:stop].tobytes())

    def loop(self, loop: ir.Loop) -> None:
        carried = self.read_all(loop.initial)
        for index in itertools.count() if loop.count is None else range(int(self.read(loop.count))):
            self.poll()
            parameters = dict(zip((loop.index, *loop.carried), (index, *carried), strict=True))
            outputs = self.run(loop.body, parameters)
            again, carried = outputs[0], outputs[1:]
            if not again:
                break
        self.values.update(zip(loop.results, carried, strict=True))

    def spread(self, spread: ir.Spread) -> None:
        private = {statement.buffer for statement in ir.walk(spread.body) if isinstance(statement, ir.Store)}
        rows: dict[ir.Accumulator, list[Row]] = {accumulator: [] for accumulator in spread.accumulators}
        outer = self.emissions
        for index in range(int(self.read(spread.count))):
            self.poll()
            self.emissions = []
            for local in private:
                self.locals.pop(local, None)
            self.run(spread.body, {spread.index: index})
            for accumulator, _, row in self.emissions:
                rows[accumulator].append(row)
            if all_stop(spread.accumulators) and all(rows.values()):
                break
        self.emissions = outer
        for accumulator, total in zip(spread.accumulators, spread.totals, strict=True):
            self.locals[total] = dict(enumerate(self.total(accumulator, rows[accumulator])))

    def total(self, accumulator: ir.Sum | ir.Least, rows: list[Row]) -> Row:
        if isinstance(accumulator, ir.Least):
            return (*min(rows), 1) if rows else (*map(self.junk, accumulator.types), 0)
        total = ExactSum(accumulator.type)
        for (number,) in rows:
            total.add(number)
        return (*total.digits(), total.specials) if accumulator.type.is_float else total.digits()


def all_stop(accumulators: Sequence[ir.Accumulator]) -> bool:
    """Whether a job is over once each of these accumulators has a row."""
    return bool(accumulators) and all(isinstance(a, ir.Least) and a.stops for a in accumulators)


def _is_unspecified(opcode: str, source: Type, target: Type, last_operand: Number) -> bool:
    match opcode:
        case "floordiv" | "mod":
            return last_operand == 0
        case "shl" | "shr":
            return not 0 <= last_operand < source.bits
        case "convert" if source.is_float and target.is_integer:
            return not target.low - 1 < last_operand < target.high + 1
    return False


class ExactSum:
    """One cell of an `ir.Sum`."""

    def __init__(self, type: Type) -> None:
        self.low = ir.FLOAT_LOW_DIGIT if type.is_float else 0
        self.length = ir.FLOAT_DIGITS if type.is_float else ir.INTEGER_DIGITS
        self.units = 0  # of the lowest digit
        self.specials = 0

    def add(self, number: Number) -> None:
        if math.isnan(number):
            self.specials |= ir.SAW_NAN
        elif math.isinf(number):
            self.specials |= ir.SAW_POSITIVE_INFINITY if number > 0 else ir.SAW_NEGATIVE_INFINITY
        else:
            top, bottom = number.as_integer_ratio()
            self.units += (top << -self.low * ir.DIGIT_BITS) // bottom

    def digits(self) -> tuple[int, ...]:
        sign, magnitude = (-1 if self.units < 0 else 1), abs(self.units)
        base = 1 << ir.DIGIT_BITS
        *lower, highest = (magnitude >> ir.DIGIT_BITS * place for place in range(self.length))
        return *(sign * (digit % base) for digit in lower), sign * highest


class _Memory:
    """The bytes that a NumPy array spans, addressed from its first element."""

    def __init__(self, array: ir.Array, data: NDArray[Any]) -> None:
        self.array = array
        self.data = data  # owns the bytes
        self.dtype = array.type.dtype.newbyteorder() if array.swapped else array.type.dtype
        low, high = byte_bounds(data) if data.size else (data.ctypes.data, data.ctypes.data)
        self.first = data.ctypes.data - low
        self.bytes = memoryview((ctypes.c_char * (high - low)).from_address(low))

    def load(self, index: int) -> Number:
        offset = self.first + index * self.array.unit
        inside = 0 <= offset <= len(self.bytes) - self.dtype.itemsize
        assert inside, f"{self.array.name}[{index}] is out of bounds"
        return fit(np.frombuffer(self.bytes, self.dtype, 1, offset).item(), self.array.type)
