"""Builds kernels by hand, and runs them on the CPU beside the interpreter."""

import ctypes
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.builder import Builder, constant
from fanfold.compiler.types import ScalarLayout, Type, type_of_dtype
from fanfold.compiler.verifier import verify
from fanfold.devices.cpu import runnable_targets
from fanfold.devices.cpu.program import CpuProgram
from fanfold.devices.cpu.targets import TARGETS, host_target
from fanfold.devices.interpreter import Interpreter
from fanfold.devices.protocol import Plan, RecordFailed, Span
from fanfold.partials.formats import Cells, Digits, Nodes, Rows, Runs

# AVX-512's masks and widths, compiled for this processor, prove that logic wherever the tests run.
AVX512_SHAPE = replace(
    host_target(), name="avx512-shape", register_bits=512, registers=32, mask_registers=True
)
SHAPES = [*(TARGETS[name] for name in runnable_targets()), AVX512_SHAPE]


class Sketch(Builder):
    """A builder that takes Python numbers as operands, and gathers a kernel's arguments and accumulators."""

    def __init__(self):
        super().__init__()
        self.position = ir.Value(Type.I64, "position")
        self.parameters, self.arguments, self.accumulators = [], [], []

    def __call__(self, opcode, *operands, type=None):
        known = next(each.type for each in reversed(operands) if isinstance(each, ir.Value))
        values = [each if isinstance(each, ir.Value) else constant(known, each) for each in operands]
        return self.op(opcode, *values, type=type)

    def argument(self, type, number):
        self.parameters.append(ir.Value(type, "argument"))
        self.arguments.append(number)
        return self.parameters[-1]

    def array(self, data, unit=None):
        unit = unit or abs(data.strides[0]) or 1
        self.parameters.append(ir.Array(type_of_dtype(data.dtype), "array", unit, not data.dtype.isnative))
        self.arguments.append(data)
        return self.parameters[-1]

    def element(self, data):
        return self.load(self.array(data), self("mul", self.position, int(np.sign(data.strides[0]))))

    def emit(self, accumulator, *values, key=None):
        if accumulator not in self.accumulators:
            self.accumulators.append(accumulator)
        self.append(ir.Emit(accumulator, key, values))

    def collect(self, *values):
        self.emit(ir.Append("rows", tuple(value.type for value in values)), *values)

    def require(self, condition, *operands, exception=ValueError):
        fields = tuple(ir.Field(ScalarLayout(operand.type, weak=False)) for operand in operands)
        self.check(condition, ir.Failure(exception, ("failed ", *fields)), *operands)

    def block(self, write, *parameters):
        with self.into([]) as statements:
            outputs = write(*parameters) or ()
        return ir.Block(tuple(statements), tuple(outputs))

    def branch(self, condition, then, otherwise=lambda: (), rare=False):
        arms = self.block(then), self.block(otherwise)
        results = tuple(ir.Value(output.type) for output in arms[0].outputs)
        self.append(ir.If(results, condition, *arms, rare))
        return results

    def loop(self, count, initial, body):
        index = ir.Value(Type.I64 if count is None else count.type, "index")
        carried, results = (tuple(ir.Value(value.type) for value in initial) for _ in range(2))
        self.append(
            ir.Loop(results, count, index, carried, tuple(initial), self.block(body, index, *carried))
        )
        return results

    def spread(self, count, accumulators, body):
        index, outer = ir.Value(Type.I64, "inner"), list(self.accumulators)
        totals = tuple(ir.Local(Type.I64, "total", _total_size(each)) for each in accumulators)
        self.append(ir.Spread(count, index, self.block(body, index), tuple(accumulators), totals))
        self.accumulators = outer
        return totals

    def fold(self, types, combine, keys=None):
        left, right = (tuple(ir.Value(type) for type in types) for _ in range(2))
        return ir.Fold("fold", keys, left, right, self.block(combine, left, right))

    def plan(self, positions=None):
        body = ir.Block(tuple(self.statements))
        kernel = ir.Kernel("sketch", self.position, tuple(self.parameters), tuple(self.accumulators), body)
        verify(kernel)
        return Plan(kernel, tuple(self.arguments), positions)


def _total_size(accumulator):
    if isinstance(accumulator, ir.Least):
        return len(accumulator.types) + 1
    return ir.FLOAT_DIGITS + 1 if accumulator.type.is_float else ir.INTEGER_DIGITS


def run(program, spans):
    """What the spans drain to, in a form that compares by meaning; or how they fail."""
    accumulator = program.open(ctypes.c_int32())
    try:
        for span in spans:
            accumulator.feed(Span(*span))
    except RecordFailed as failed:
        return failed.position, type(failed.exception), str(failed.exception)
    return [meaning(part) for part in accumulator.drain()]


def on_cpu(plan, target=None, threads=1):
    return CpuProgram(plan, target or host_target(), threads)


def assert_agree(sketch, *runs, targets=SHAPES, positions=None):
    """Each run is a list of spans. Gives the last one's result."""
    plan = sketch.plan(positions)
    reference = Interpreter().load(plan)
    for spans in runs:
        expected = run(reference, spans)
        for target in targets:
            assert run(on_cpu(plan, target), spans) == expected, (target, spans)
    return expected


def assert_agree_around_failures(program, reference, records):
    """On each failing record, and on the records between them."""
    start = 0
    while start < records:
        expected = run(reference, [(start, records)])
        assert run(program, [(start, records)]) == expected
        failing = expected[0] if isinstance(expected, tuple) else records
        assert run(program, [(start, failing)]) == run(reference, [(start, failing)])
        start = failing + 1


def _exact(number):
    return ("nan" if math.isnan(number) else number.hex()) if isinstance(number, float) else number


def _rows(columns):
    return [tuple(map(_exact, row)) for row in zip(*(column.tolist() for column in columns), strict=True)]


def meaning(part):
    match part:
        case Digits():
            totals = [
                sum(digit << ir.DIGIT_BITS * row for row, digit in enumerate(digits))
                * Fraction(2) ** (ir.DIGIT_BITS * part.low)
                for digits in part.digits.T.tolist()
            ]
            return list(zip(totals, part.specials.tolist(), strict=True))
        case Rows():
            return [
                sorted(rows[:filled].tolist()) for rows, filled in zip(part.rows, part.filled, strict=True)
            ]
        case Runs():
            return [row for _, columns in sorted(part.runs, key=lambda run: run[0]) for row in _rows(columns)]
        case Nodes():
            return {node: row and tuple(map(_exact, row)) for node, row in part.nodes.items()}
        case Cells():
            return {key: row for key, row in enumerate(_rows(part.columns)) if part.present[key]}


def awkward(type, count, seed=0):
    """Numbers at the edges of a type and of the code generator's quick paths, among random ones."""
    rng = np.random.default_rng(seed)
    if type is Type.BOOL:
        return rng.random(count) < 0.5
    anything = np.frombuffer(rng.bytes(count * type.bits // 8), type.dtype)
    powers = [1 << bits for bits in (0, 1, 7, 8, 15, 23, 24, 30, 31, 32, 50, 51, 52, 53, 62, 63, 64)]
    edges = [sign * power + step for power in powers for step in (-1, 0, 1) for sign in (1, -1)]
    edges += [(1 << 60) + (1 << 36) + 1, -(1 << 60) - (1 << 36) - 1, (1 << 60) + (1 << 36)]
    if type.is_float:
        info = np.finfo(type.dtype)
        edges += [
            -0.0,
            0.5,
            -0.5,
            1.5,
            2.5,
            -0.25,
            math.inf,
            -math.inf,
            math.nan,
            info.max,
            info.smallest_subnormal,
        ]
        small = rng.normal(0, 100, count).astype(type.dtype)
    else:
        edges = [edge for edge in edges if type.low <= edge <= type.high]
        small = rng.integers(max(type.low, -100), 100, count).astype(type.dtype)
    kind = rng.integers(0, 3, count)
    kind[: count // 3] = 2  # whole gangs of small numbers
    return np.choose(kind, [anything, rng.choice(np.array(edges, type.dtype), count), small])
