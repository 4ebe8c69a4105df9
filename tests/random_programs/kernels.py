"""Random IR, to reach the corners of the passes that the front end seldom does."""

import math
import random

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.builder import FALSE, TRUE, Builder, constant
from fanfold.compiler.operations import OPERATIONS, fit
from fanfold.compiler.types import ScalarLayout, Type

RECORDS = 24
_TYPES = [*Type, *[Type.I64] * 10, Type.BOOL, Type.BOOL, Type.F64, Type.F32, Type.I32]
_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 0.1, 2.0, 255.5, 256.0, -3.0, 2.0**31, 1e30, math.inf, math.nan]


def random_number(rng, type):
    if type.is_float:
        return fit(rng.choice(_FLOATS) if rng.random() < 0.6 else rng.uniform(-20, 20), type)
    if rng.random() < 0.75:
        return fit(rng.choice([0, 1, 1, 2, 3, 4, 7, 8, 255, -1, -2, rng.randint(-20, 40)]), type)
    edge = rng.choice([type.low, type.high, 2**31, -(2**31), 2**32, rng.randint(type.low, type.high)])
    return fit(edge + rng.randint(-1, 1), type)


def random_kernel(seed):
    """A kernel whose meaning is fully specified, and arguments for RECORDS positions."""
    return _Generator(seed).kernel()


class _Generator(Builder):
    def __init__(self, seed):
        super().__init__()
        self.rng = random.Random(seed)
        self.pool = []
        self.locals = []
        self.accumulators = {type: ir.Append(str(type), (type,)) for type in Type}
        self.keyed = ir.Sum("keyed", 8, Type.I64)
        self.checks = 0

    def kernel(self):
        rng, position = self.rng, ir.Value(Type.I64, "position")
        scalars = [ir.Value(rng.choice(_TYPES)) for _ in range(3)]
        arrays = [ir.Array(t, "data", t.bits // 8) for t in (Type.I64, *rng.sample(list(Type), 3))]
        numbers = [random_number(rng, scalar.type) for scalar in scalars]
        data = [np.array([random_number(rng, a.type) for _ in range(RECORDS)], a.type.dtype) for a in arrays]
        self.buffers = [*arrays, ir.Table(Type.I64, "table", np.arange(-3, 13))]
        self.pool = [position, *scalars, *(self.load(array, position) for array in arrays)]
        for type in Type.I64, rng.choice(_TYPES):
            self.locals.append(local := ir.Local(type, "local", 4))
            for index in range(local.size):
                self.store(local, constant(Type.I64, index), self.pick(type))
        self.fill(rng.randint(4, 16), 0)
        for _ in range(3):
            self.emit()
        accumulators = (*self.accumulators.values(), self.keyed)
        body = ir.Block(tuple(self.statements))
        return ir.Kernel("random", position, (*scalars, *arrays), accumulators, body), (*numbers, *data)

    def pick(self, type):
        matching = [value for value in self.pool if value.type is type]
        if not matching or self.rng.random() < 0.25:
            if type is Type.BOOL and self.rng.random() < 0.9:
                return self.comparison()
            if self.rng.random() < 0.25:
                return self.cast(self.recent(), type)
            return constant(type, random_number(self.rng, type))
        return self.rng.choice(matching[-3:] if self.rng.random() < 0.6 else matching)

    def recent(self):
        return self.rng.choice(self.pool[-6:])

    def comparison(self):
        a = self.recent()
        if a.type is Type.BOOL:
            return a
        operands = [a, self.pick(a.type)]
        self.rng.shuffle(operands)
        return self.op(self.rng.choice(["lt", "le", "lt", "le", "eq", "ne"]), *operands)

    def cast(self, value, type):
        if value.type.is_float and type.is_integer:
            limit = min(type.high // 2, self.rng.choice([100, 2**62]))
            inside = self.op("lt", self.op("abs", value), constant(value.type, limit))
            value = self.op("select", inside, value, constant(value.type, 1))
            value = value if type.is_signed else self.op("abs", value)
        return self.convert(value, type)

    def require(self, condition):
        self.checks += 1
        shown = self.recent()
        field = ir.Field(ScalarLayout(shown.type, True))
        self.check(condition, ir.Failure(ValueError, (f"check {self.checks}: ", field)), shown)

    def fill(self, count, depth):
        kinds = [self.operation] * 8 + [self.checked, self.checked, self.access, self.access, self.emit]
        nested = [lambda: self.branch(depth + 1)] * 2 + [lambda: self.loop(depth + 1)] * 2
        nested += [lambda: self.partly_undefined(depth + 1), lambda: self.scan(depth + 1)]
        for _ in range(count):
            self.rng.choice(kinds + nested if depth < 3 else kinds)()

    def operation(self):
        rng, a = self.rng, self.recent()
        type = a.type
        opcodes = [name for name, row in OPERATIONS.items() if type.dtype.kind in row.kinds]
        opcode = rng.choice(opcodes + [name for name in ("add", "and", "convert") if name in opcodes] * 2)
        operands = [a, *(self.pick(type) for _ in range(OPERATIONS[opcode].arity - 1))]
        rng.shuffle(operands)
        if opcode == "convert":
            self.pool.append(self.cast(a, rng.choice(_TYPES)))
            return
        if opcode in ("bitcast", "copysign"):  # these would show the bits of a NaN
            return
        if opcode == "select":
            operands[0] = self.pick(Type.BOOL)
        elif opcode in ("floordiv", "mod"):
            self.require(self.op("ne", operands[1], constant(type, 0)))
        elif opcode in ("shl", "shr"):
            operands[1] = self.op("and", operands[1], constant(type, rng.choice([3, type.bits - 1])))
        elif opcode == "wrap_index":
            operands[1] = self.op("and", operands[1], constant(type, rng.choice([15, type.high])))
        self.pool.append(self.op(opcode, *operands))

    def checked(self):
        opcode, operands = self.rng.choice(["add", "add", "sub", "mul"]), [self.pick(Type.I64) for _ in "ab"]
        early = self.op(opcode, *operands) if self.rng.random() < 0.5 else None
        self.require(self.op("not", self.op(f"{opcode}_overflows", *operands)))
        self.pool.append(early or self.op(opcode, *operands))

    def index(self, size):
        index, length = self.pick(Type.I64), constant(Type.I64, size)
        if self.rng.random() < 0.8:
            return self.op("mod", index, length)
        index = self.op("wrap_index", index, length)
        self.require(self.op("le", constant(Type.I64, 0), index))
        self.require(self.op("lt", index, length))
        return index

    def access(self):
        local, kind = self.rng.choice(self.locals), self.rng.random()
        if kind < 0.3:
            self.store(local, self.index(local.size), self.pick(local.type))
        elif kind < 0.45:
            i, j = self.index(local.size), self.index(local.size)
            a, b = self.load(local, i), self.load(local, j)
            self.store(local, i, b)
            self.store(local, j, a)
            self.pool.append(self.load(local, i))
        elif kind < 0.75:
            self.pool.append(self.load(local, self.index(local.size)))
        else:
            self.pool.append(self.load(self.rng.choice(self.buffers), self.index(self.rng.choice([13, 16]))))

    def emit(self):
        value = self.recent()
        if self.rng.random() < 0.15:
            self.append(ir.Emit(self.keyed, self.index(8), (self.pick(Type.I64),)))
        else:
            self.append(ir.Emit(self.accumulators[value.type], None, (value,)))

    def nested(self, depth, outputs, parameters=()):
        outer = list(self.pool)
        self.pool += parameters
        with self.into([]) as statements:
            self.fill(self.rng.choice([0, 1, 2, 3, 5]), depth)
            values = outputs()
        self.pool = outer
        return ir.Block(tuple(statements), tuple(values))

    def branch(self, depth):
        rng, condition = self.rng, self.pick(Type.BOOL)
        results = tuple(ir.Value(rng.choice(_TYPES)) for _ in range(rng.randint(0, 3)))

        def outputs():
            if rng.random() < 0.04:
                self.require(FALSE)
            flags = {Type.BOOL: rng.choice([TRUE, FALSE, None])}
            return [flags.get(result.type) or self.pick(result.type) for result in results]

        self.append(
            ir.If(results, condition, *(self.nested(depth, outputs) for _ in "ab"), rng.random() < 0.1)
        )
        self.pool += results

    def loop(self, depth):
        rng, index = self.rng, ir.Value(Type.I64, "index")
        carried = tuple(ir.Value(rng.choice(_TYPES)) for _ in range(rng.randint(0, 3)))
        initial = tuple(self.pick(value.type) for value in carried)
        limit = self.op(
            rng.choice(["min", "and"]), self.pick(Type.I64), constant(Type.I64, rng.randint(1, 7))
        )
        count = rng.choice([limit, limit, None])

        def step(value):
            if value.type is Type.BOOL or rng.random() < 0.4:
                return self.pick(value.type)
            moved = self.op(rng.choice(["add", "add", "sub"]), value, self.pick(value.type))
            other = rng.choice([value, self.pick(value.type)])
            return self.op("select", self.pick(Type.BOOL), moved, other) if rng.random() < 0.5 else moved

        def outputs():
            again = self.pick(Type.BOOL) if rng.random() < 0.5 else TRUE
            if count is None:
                again = self.op("and", again, self.op("lt", index, limit))
            return [again, *map(step, carried)]

        results = tuple(ir.Value(value.type) for value in carried)
        self.append(
            ir.Loop(results, count, index, carried, initial, self.nested(depth, outputs, [index, *carried]))
        )
        self.pool += results

    def partly_undefined(self, depth):
        """As after a `return`: values from one arm, used only under the same condition."""
        condition = self.pick(Type.BOOL)
        results = tuple(ir.Value(self.rng.choice(_TYPES)) for _ in range(2))
        then = self.nested(depth, lambda: [self.pick(result.type) for result in results])
        otherwise = self.nested(depth, lambda: [ir.Undefined(result.type) for result in results])
        self.append(ir.If(results, condition, then, otherwise))
        self.append(
            ir.If((), condition, self.nested(depth, lambda: self.emit() or (), results), ir.Block(()))
        )

    def scan(self, depth):
        """A cursor that moves toward a limit, and comparisons near what the ranges can prove of it."""
        rng = self.rng
        start, limit = (self.op("and", self.pick(Type.I64), constant(Type.I64, 7)) for _ in "ab")
        index, cursor, result = (ir.Value(Type.I64) for _ in range(3))

        def compare(a, b):
            nudged = self.op("add", a, constant(Type.I64, rng.choice([0, 0, 1, -1])))
            return self.op(rng.choice(["lt", "le"]), nudged, b)

        def outputs():
            for a in (
                cursor,
                index,
                self.op("add", start, index),
                self.op("shr", cursor, constant(Type.I64, 1)),
            ):
                self.append(ir.Emit(self.accumulators[Type.BOOL], None, (compare(a, limit),)))
            moved = self.op("add", cursor, constant(Type.I64, rng.randint(1, 2)))
            return compare(moved, limit), moved

        count = rng.choice([None, self.op("sub", self.op("max", limit, start), start)])
        entered = compare(start, limit) if rng.random() < 0.7 else TRUE
        loop = ir.Loop((result,), count, index, (cursor,), (start,), self.nested(depth, outputs, [cursor]))
        self.pool.append(ir.Value(Type.I64))
        self.append(ir.If((self.pool[-1],), entered, ir.Block((loop,), (result,)), ir.Block((), (start,))))
