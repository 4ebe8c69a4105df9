"""Builds small kernels by hand, and compares what kernels mean."""

import itertools

import numpy as np
from bits import assert_same_bits

import fanfold as ff
from fanfold.compiler import ir
from fanfold.compiler.builder import TRUE, Builder, constant
from fanfold.compiler.interpreter import CheckFailed, Machine
from fanfold.compiler.passes import optimize
from fanfold.compiler.printer import format_kernel
from fanfold.compiler.types import Type, type_of_dtype
from fanfold.compiler.verifier import verify
from fanfold.devices.interpreter import Interpreter


class Sketch(Builder):
    """A kernel under construction, with its arguments. Python numbers take the other operand's type."""

    def __init__(self):
        super().__init__()
        self.position = ir.Value(Type.I64, "position")
        self.parameters, self.arguments, self.accumulators = [], [], []
        self.records = 4

    def argument(self, type, number, name=""):
        self.parameters.append(ir.Value(type, name))
        self.arguments.append(number)
        return self.parameters[-1]

    def array(self, data, name="data"):
        self.parameters.append(
            ir.Array(type_of_dtype(data.dtype), name, data.itemsize, not data.dtype.isnative)
        )
        self.arguments.append(data)
        return self.parameters[-1]

    def column(self, type, numbers):
        """A value that goes through these numbers, one to a record."""
        self.records = len(numbers)
        return self.load(self.array(np.array(numbers, type.dtype)), self.position)

    def op(self, opcode, *operands, type=None):
        like = next(operand.type for operand in reversed(operands) if isinstance(operand, ir.Value))
        values = tuple(x if isinstance(x, ir.Value) else constant(like, x) for x in operands)
        # Unlike a Builder, this folds nothing: that is for the passes to do.
        result = ir.Value(type or Builder().op(opcode, *(ir.Value(value.type) for value in values)).type)
        self.append(ir.Op(result, opcode, values))
        return result

    def require(self, condition, message="failed"):
        self.append(ir.Check(condition, ir.Failure(ValueError, (message,))))

    def emit(self, *values):
        self.accumulators.append(ir.Append("out", tuple(value.type for value in values)))
        self.append(ir.Emit(self.accumulators[-1], None, values))

    def block(self, body, *parameters):
        with self.into([]) as statements:
            outputs = body(*parameters) or ()
        return ir.Block(tuple(statements), tuple(outputs))

    def branch(self, condition, then, otherwise=tuple, rare=False):
        then, otherwise = self.block(then), self.block(otherwise)
        results = tuple(ir.Value(output.type) for output in then.outputs)
        self.append(ir.If(results, condition, then, otherwise, rare))
        return results

    def loop(self, count, body, *initial):
        """`body(index, *carried)` gives `again` and the carried values, or None if it has none to give."""
        index = ir.Value(Type.I64, "index")
        carried, results = (tuple(ir.Value(value.type) for value in initial) for _ in range(2))
        block = self.block(lambda: body(index, *carried) or [TRUE])
        self.append(
            ir.Loop(results, i64(count) if type(count) is int else count, index, carried, initial, block)
        )
        return results

    def kernel(self):
        body = ir.Block(tuple(self.statements))
        return ir.Kernel("sketch", self.position, tuple(self.parameters), tuple(self.accumulators), body)

    def rows(self):
        """What all records emit."""
        machine = Machine(self.kernel(), self.arguments)
        return [row for position in range(self.records) for _, _, row in machine.record(position)]

    def optimized(self, bounds=None):
        return optimized_alike(self.kernel(), self.arguments, range(self.records), bounds)


def i64(number):
    return constant(Type.I64, number)


def statements(where, kind):
    """The statements of a class, or the operations with an opcode, at any depth of a kernel or block."""
    found = ir.walk(where.body if isinstance(where, ir.Kernel) else where)
    if isinstance(kind, str):
        return [statement for statement in found if getattr(statement, "opcode", None) == kind]
    return [statement for statement in found if isinstance(statement, kind)]


def opcodes(where):
    return [op.opcode for op in statements(where, ir.Op)]


def meaning(kernel, arguments, positions):
    """For each position, what it emits or how it fails, as text that tells -0.0 from 0.0."""
    steps = itertools.count()

    def poll():
        assert next(steps) < 100_000, "the kernel does not end"

    machine, outcomes = Machine(kernel, arguments, poll), []
    for position in positions:
        try:
            emissions = machine.record(position)
            outcomes.append(repr([(kernel.accumulators.index(a), key, row) for a, key, row in emissions]))
        except CheckFailed as failed:
            outcomes.append(f"{failed.exception!r} at {failed.location}")
    return outcomes


def optimized_alike(kernel, arguments, positions, bounds=None):
    """The optimised kernel, once it is seen to be valid after every pass and to mean the same."""
    verify(kernel)
    before = format_kernel(kernel)
    optimized = optimize(kernel, bounds, inspect=verify)
    assert format_kernel(kernel) == before, "the passes changed their input"
    expected, found = (meaning(each, arguments, positions) for each in (kernel, optimized))
    assert found == expected, f"{before}\nbecame\n\n{format_kernel(optimized)}"
    return optimized


def optimized_job(mapper, reducer, *inputs, **params):
    """The job's optimised kernel, once its value is seen to be plain Python's."""
    kernels = []

    class Watching(Interpreter):
        def load(self, plan):
            kernels.append(optimize(plan.kernel))
            return super().load(plan)

    found = ff.mapreduce(mapper, reducer, *inputs, params=params, on=Watching(optimized=True))
    assert_same_bits(found, ff.mapreduce(mapper, reducer, *inputs, params=params, on="python"))
    return kernels[0]
