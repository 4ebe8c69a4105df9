"""Every operation on every type, with varying, uniform, constant and linear operands."""

import numpy as np
import pytest
from cpu_sketches import Sketch, assert_agree, awkward

from fanfold.compiler.builder import constant
from fanfold.compiler.operations import OPERATIONS
from fanfold.compiler.types import Type, integer_type

COUNT = 200


def defined(k, opcode, operand):
    """Keeps the last operand to where the result is specified."""
    if opcode in ("floordiv", "mod"):
        return k("select", k("eq", operand, 0), constant(operand.type, 3), operand)
    if opcode in ("shl", "shr"):
        return k("and", operand, operand.type.bits - 1)
    return k("max", operand, 0) if opcode == "wrap_index" else operand


def apply_all(k, type, operands, condition):
    results = []
    for opcode, operation in OPERATIONS.items():
        if type.dtype.kind not in operation.kinds or operation.result == "given":
            continue
        *leading, last = [condition, *operands[:2]] if opcode == "select" else operands[: operation.arity]
        results.append(k(opcode, *leading, defined(k, opcode, last)))
    return results


@pytest.mark.parametrize("type", Type, ids=str)
def test_varying_operands(type):
    k = Sketch()
    operands = [k.element(awkward(type, COUNT, seed)) for seed in range(3)]
    k.collect(*apply_all(k, type, operands, k.element(awkward(Type.BOOL, COUNT))))
    assert_agree(k, [(0, COUNT)])


@pytest.mark.parametrize("type", Type, ids=str)
def test_scalar_code(type):
    k = Sketch()
    operands = [k.element(awkward(type, COUNT, seed)) for seed in range(3)]
    condition = k.element(awkward(Type.BOOL, COUNT))
    always = k.element(np.ones(COUNT, bool))
    k.branch(always, lambda: k.collect(*apply_all(k, type, operands, condition)), rare=True)
    assert_agree(k, [(0, COUNT)], targets=[None])


@pytest.mark.parametrize("type", [Type.I8, Type.I32, Type.U32, Type.I64, Type.U64], ids=str)
def test_constant_operands(type):
    k = Sketch()
    x = k.element(awkward(type, COUNT))
    opcodes = ["floordiv", "mod", "mul_overflows"] if type.is_signed else ["floordiv", "mod"]
    numbers = [7, 8, -1, -8, type.high, type.low or type.high // 2 + 1]
    k.collect(*(k(opcode, x, number) for opcode in opcodes for number in numbers))
    assert_agree(k, [(0, COUNT)], targets=[None])


@pytest.mark.parametrize("source", Type, ids=str)
def test_conversions(source):
    k = Sketch()
    x = k.element(awkward(source, 3 * COUNT))
    results = []
    for target in list(Type)[1:]:
        operand = x
        if source.is_float and target.is_integer:
            fits = k("and", k("le", float(target.low), x), k("lt", x, float(target.high // 2 + 1) * 2))
            operand = k("select", fits, x, constant(source, 1.75))
        results.append(k.convert(operand, target))
    if source.is_float:
        number = k("select", k("eq", x, x), x, constant(source, 0))
        results.append(k("bitcast", number, type=integer_type(source.bits, signed=True)))
    k.collect(*results)
    assert_agree(k, [(0, 3 * COUNT)])


@pytest.mark.parametrize("type", [Type.I8, Type.U8, Type.I32, Type.U32, Type.I64, Type.U64], ids=str)
def test_linear_operands_that_wrap_and_cross(type):
    """What is known of a line shows only in loads and checks, so the results index an array."""
    k = Sketch()
    position = k.convert(k.position, type)
    rising = k("add", k("mul", position, 3), k.argument(type, type.high - 100))
    falling = k("sub", k.argument(type, 40), k("shl", position, 1))
    nearby = k("mul", position, k.argument(type, 1))
    data = k.array(np.arange(1000, 1256))
    results = []
    for pair in (rising, falling), (nearby, falling), (falling, k.argument(type, 5)):
        condition = k("lt", *pair)
        for opcode in (
            "add",
            "min",
            "max",
            "lt",
            "le",
            "wrap_index",
            "add_overflows",
            "sub_overflows",
            "mul_overflows",
        ):
            if type.dtype.kind in OPERATIONS[opcode].kinds and (
                opcode != "wrap_index" or pair[1] is not falling
            ):
                results.append(k(opcode, *pair))
        results.append(k("select", condition, *pair))
    loaded = []
    for result in results:
        index = k.convert(result, Type.I64)
        inside = k("and", k("le", 0, index), k("lt", index, 256))
        loaded.append(k.load(data, k("select", inside, index, constant(Type.I64, 255))))
    k.collect(*loaded)
    assert_agree(k, [(0, 300)], targets=[None])
