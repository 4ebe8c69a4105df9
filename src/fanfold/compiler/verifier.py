"""Checks a kernel against the rules of `ir`. A kernel that breaks one shows a fault in the compiler."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from fanfold.compiler import ir
from fanfold.compiler.operations import OPERATIONS, fit
from fanfold.compiler.types import TextLayout, Type

_INDEX_TYPES = (Type.I32, Type.I64)


class InvalidKernel(AssertionError):
    """The message names the rule that is broken, and the statement that breaks it."""


def verify(kernel: ir.Kernel) -> None:
    _Verifier(kernel).run()


def _types(values: Iterable[ir.Value]) -> tuple[Type, ...]:
    return tuple(value.type for value in values)


def _row_types(accumulator: ir.Accumulator) -> tuple[Type, ...]:
    match accumulator:
        case ir.Sum():
            return (accumulator.type,)
        case ir.Least() | ir.Append() | ir.Dictionary():
            return accumulator.types
        case ir.Fold():
            return _types(accumulator.left)


def _total_size(accumulator: ir.Sum | ir.Least) -> int:
    if isinstance(accumulator, ir.Least):
        return len(accumulator.types) + 1
    return ir.FLOAT_DIGITS + 1 if accumulator.type.is_float else ir.INTEGER_DIGITS


def _accesses(block: ir.Block) -> Counter[ir.Buffer]:
    accesses = (s for s in ir.walk(block) if isinstance(s, ir.Load | ir.Store))
    return Counter(ir.local_behind(access.buffer) or access.buffer for access in accesses)


def _operand_types(failure: ir.Failure) -> tuple[Type, ...]:
    types: list[Type] = []
    for part in failure.message:
        if isinstance(part, ir.Field):
            types += (Type.I64, Type.I64) if isinstance(part.layout, TextLayout) else (part.layout.type,)
    return tuple(types)


class _Verifier:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel = kernel
        self.arrays = {argument for argument in kernel.arguments if isinstance(argument, ir.Array)}
        self.defined: set[ir.Value] = set()
        self.visible: set[ir.Value] = set()
        self.reachable: Sequence[ir.Accumulator] = ()
        self.statement: ir.Statement | None = None

    def require(self, holds: bool, rule: str) -> None:
        if holds:
            return
        place = f"kernel {self.kernel.name}"
        if statement := self.statement:
            place += f", {statement.opcode if isinstance(statement, ir.Op) else type(statement).__name__}"
            if location := statement.location:
                place += f" from {location.file}:{location.line}"
        raise InvalidKernel(f"{place}: {rule}")

    def require_types(self, what: str, values: Iterable[ir.Value], expected: tuple[Type, ...]) -> None:
        if (found := _types(values)) != expected:
            found_text, expected_text = (", ".join(map(str, types)) for types in (found, expected))
            self.require(False, f"{what} must be ({expected_text}), not ({found_text})")

    def run(self) -> None:
        kernel = self.kernel
        self.require(len(set(kernel.arguments)) == len(kernel.arguments), "an argument is repeated")
        self.require(len(set(kernel.accumulators)) == len(kernel.accumulators), "an accumulator is repeated")
        self.require(all(array.unit > 0 for array in self.arrays), "an array's unit must be positive")
        self.define(argument for argument in kernel.arguments if isinstance(argument, ir.Value))
        for accumulator in kernel.accumulators:
            self.accumulator(accumulator)
        self.ownership()
        self.require_types("the position", [kernel.position], (Type.I64,))
        self.reachable = kernel.accumulators
        self.block(kernel.body, (kernel.position,), ())

    def accumulator(self, accumulator: ir.Accumulator) -> None:
        self.require(accumulator.keys is None or accumulator.keys >= 0, "a count of keys is negative")
        if isinstance(accumulator, ir.Least):
            self.require(all(t.is_signed for t in accumulator.types), "a Least holds signed integers")
            self.require(accumulator.keep >= 1, "a Least keeps at least one row")
            if accumulator.stops:
                single = accumulator.keys is None and accumulator.keep == 1
                self.require(single, "a Least that stops is unkeyed and keeps one row")
                self.require(accumulator.types[:1] == (Type.I64,), "a Least that stops has a position first")
        elif isinstance(accumulator, ir.Append | ir.Dictionary):
            self.columns(accumulator)
        elif isinstance(accumulator, ir.Fold):
            row = _row_types(accumulator)
            self.require_types("a Fold's right row", accumulator.right, row)
            self.block(accumulator.body, accumulator.left + accumulator.right, row)

    def columns(self, accumulator: ir.Append | ir.Dictionary) -> None:
        types, texts = accumulator.types, accumulator.texts
        for place in texts:
            is_view = types[place : place + 2] == (Type.I64, Type.I64) and place + 1 not in texts
            self.require(is_view, "a text is two i64 columns")
        if isinstance(accumulator, ir.Dictionary):
            self.require(not any(type.is_float for type in types), "a Dictionary holds no floats")
            self.require(1 <= accumulator.capacity <= Type.I32.high, "a capacity is a positive i32")

    def ownership(self) -> None:
        accumulators, owners = self.kernel.accumulators, self.kernel.owners
        self.require(len(dict(owners)) == len(owners), "an accumulator has two owners")
        for places in owners:
            owned, owner = (accumulators[place] for place in places)
            self.require(isinstance(owner, ir.Dictionary), "only a Dictionary owns accumulators")
            assert isinstance(owner, ir.Dictionary)
            fits = owned.keys is not None and owned.keys % owner.capacity == 0
            self.require(fits or isinstance(owned, ir.Append), f"{owned.name} needs cells for each number")

    def define(self, values: Iterable[ir.Value]) -> None:
        for value in values:
            self.require(type(value) is ir.Value, "a Constant or Undefined cannot be assigned")
            self.require(value not in self.defined, f"{value} is assigned twice")
            self.defined.add(value)
            self.visible.add(value)

    def use(self, values: Iterable[ir.Value]) -> None:
        for value in values:
            if isinstance(value, ir.Constant):
                exact = repr(fit(value.number, value.type)) == repr(value.number)
                self.require(exact, f"{value.number!r} is not a value of {value.type}")
            elif value not in self.visible and not isinstance(value, ir.Undefined):
                why = "outside its block" if value in self.defined else "before it is defined"
                self.require(False, f"{value} is used {why}")

    def block(self, block: ir.Block, parameters: tuple[ir.Value, ...], outputs: tuple[Type, ...]) -> None:
        owner = self.statement
        self.define(parameters)
        for statement in block.statements:
            self.statement = statement
            self.use(ir.operands_of(statement))
            self.rules(statement)
            self.define(ir.results_of(statement))
        self.statement = owner
        self.use(block.outputs)
        self.require_types("a block's outputs", block.outputs, outputs)
        self.visible.difference_update(parameters, *map(ir.results_of, block.statements))

    def rules(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Op():
                self.op(statement)
            case ir.Load():
                self.access(statement.buffer, statement.index, statement.result)
            case ir.Store():
                self.require(isinstance(statement.buffer, ir.Local), "only a Local can be stored to")
                self.access(statement.buffer, statement.index, statement.value)
            case ir.Check():
                self.require_types("the condition", [statement.condition], (Type.BOOL,))
                self.require_types("the operands", statement.operands, _operand_types(statement.failure))
            case ir.Intern():
                dictionary = statement.dictionary
                self.require(dictionary in self.reachable, f"{dictionary.name} cannot be reached from here")
                self.require_types("the key", statement.values, dictionary.types)
                self.require_types("the key's number", [statement.result], (Type.I32,))
            case ir.Call():
                self.require_types("the operands", statement.operands, statement.subroutine.parameters)
                self.require_types("the results", statement.results, statement.subroutine.results)
            case ir.Emit():
                self.emit(statement)
            case ir.If():
                self.require_types("the condition", [statement.condition], (Type.BOOL,))
                self.block(statement.then, (), _types(statement.results))
                self.block(statement.otherwise, (), _types(statement.results))
            case ir.Loop():
                self.loop(statement)
            case ir.Spread():
                self.spread(statement)

    def op(self, op: ir.Op) -> None:
        self.require(op.opcode in OPERATIONS, "there is no such operation")
        operation = OPERATIONS[op.opcode]
        self.require(len(op.operands) == operation.arity, f"it takes {operation.arity} operands")
        source, target = op.operands[-1].type, op.result.type
        self.require(source.dtype.kind in operation.kinds, f"it does not apply to {source}")
        first = Type.BOOL if operation.result == "select" else source
        self.require_types("the operands", op.operands, (first,) + (source,) * (operation.arity - 1))
        if op.opcode == "convert":
            self.require(target is not Type.BOOL, "it never gives a bool")
        elif op.opcode == "bitcast":
            fits = source.bits == target.bits and source.is_float != target.is_float
            self.require(fits, f"it goes between a float and an integer of its size, not {source}, {target}")
        else:
            expected = Type.BOOL if operation.result == "bool" else source
            self.require_types("the result", [op.result], (expected,))

    def access(self, buffer: ir.Buffer, index: ir.Value, element: ir.Value) -> None:
        self.require(index.type in _INDEX_TYPES, f"the index must be i32 or i64, not {index.type}")
        self.require_types(f"an element of {buffer.name}", [element], (buffer.type,))
        if isinstance(buffer, ir.AddressOf):
            self.require(buffer.type is Type.I64, "an address is an i64")
            buffer = buffer.target
            self.require(buffer.type is Type.U8, f"{buffer.name} must be of u8 to have an address")
        elif isinstance(buffer, ir.Sieve):
            self.require(buffer.tables.type is Type.U8, "a sieve's tables are of u8")
            buffer = buffer.tables
        if isinstance(buffer, ir.Bytes):
            self.require(buffer.type.dtype.kind == "u", "bytes are read as an unsigned integer")
        elif isinstance(buffer, ir.Matches):
            self.require(buffer.type is Type.U32, "matches are a u32")
            self.require(all(0 <= low <= high < 256 for low, high in buffer.ranges), "a range is of bytes")
        elif isinstance(buffer, ir.Array):
            self.require(buffer in self.arrays, f"{buffer.name} is not one of the kernel's arguments")
        elif isinstance(buffer, ir.Table):
            data = buffer.data
            plain = data.ndim == 1 and data.flags.c_contiguous and data.dtype == buffer.type.dtype
            self.require(plain, f"{buffer.name} must be flat, contiguous and of its type's dtype")

    def emit(self, emit: ir.Emit) -> None:
        accumulator = emit.accumulator
        self.require(accumulator in self.reachable, f"{accumulator.name} cannot be reached from here")
        self.require(not isinstance(accumulator, ir.Dictionary), "a Dictionary takes keys only by Intern")
        self.require((emit.key is None) == (accumulator.keys is None), "a key is given if there are keys")
        self.require(emit.key is None or emit.key.type in _INDEX_TYPES, "the key must be i32 or i64")
        self.require_types("the row", emit.values, _row_types(accumulator))

    def loop(self, loop: ir.Loop) -> None:
        self.require(loop.index.type in _INDEX_TYPES, "the index must be i32 or i64")
        if loop.count is not None:
            self.require_types("the count", [loop.count], (loop.index.type,))
        carried = _types(loop.carried)
        self.require_types("the initial values", loop.initial, carried)
        self.require_types("the results", loop.results, carried)
        self.block(loop.body, (loop.index, *loop.carried), (Type.BOOL, *carried))

    def spread(self, spread: ir.Spread) -> None:
        self.require_types("the count and index", [spread.count, spread.index], (Type.I64, Type.I64))
        self.require(len(spread.totals) == len(spread.accumulators), "each accumulator has one total")
        for accumulator, total in zip(spread.accumulators, spread.totals, strict=True):
            simple = isinstance(accumulator, ir.Sum) or (
                isinstance(accumulator, ir.Least) and accumulator.keep == 1
            )
            self.require(simple and accumulator.keys is None, "it has unkeyed Sums and one-row Leasts only")
            self.accumulator(accumulator)
            size = _total_size(accumulator)
            self.require(total.type is Type.I64 and total.size == size, f"{total.name} must be i64[{size}]")
        inside, everywhere = _accesses(spread.body), _accesses(self.kernel.body)
        for store in ir.walk(spread.body):
            if isinstance(store, ir.Store):
                private = inside[store.buffer] >= everywhere[store.buffer]
                self.require(private, f"it stores to {store.buffer.name}, which is used outside it")
        outer, self.reachable = self.reachable, spread.accumulators
        self.block(spread.body, (spread.index,), ())
        self.reachable = outer
