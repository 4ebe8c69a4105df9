import itertools
import math

import numpy as np
import pytest
from handmade import Sketch, opcodes, statements

from fanfold.compiler import ir
from fanfold.compiler.builder import constant
from fanfold.compiler.operations import fit
from fanfold.compiler.types import Type

FLOATS = [0.0, -0.0, 1.0, -3.5, 0.1, 5e-324, 1e-45, 3e38, math.inf, -math.inf, math.nan]
INTEGERS = [0, 1, -1, 7, -9, 255, 2**31, -(2**63), 2**63 - 1]


def column(k, type):
    return k.column(type, [fit(number, type) for number in (FLOATS if type.is_float else INTEGERS)])


@pytest.mark.parametrize(
    ("type", "steps", "left"),
    [
        (Type.F64, [("mul", 1.0), ("add", -0.0), ("sub", 0.0), ("div", 1.0)], []),
        (Type.F64, [("add", 0.0)], ["add"]),
        (Type.F64, [("mul", 0.0)], ["mul"]),
        (Type.F64, [("abs",), ("add", 0.0)], ["abs"]),
        (Type.F64, [("add", 0.1), ("add", 0.2)], ["add", "add"]),
        (Type.F64, [("div", -0.25)], ["mul"]),
        (Type.F64, [("div", 3.0)], ["div"]),
        (Type.F32, [("div", 2.0**-140)], ["div"]),
        (Type.F32, [("neg",), ("mul", -1.0)], []),
        (Type.I64, [("add", 5), ("sub", 7), ("add", 2)], []),
        (Type.I64, [("mul", 3), ("mul", 2**62)], ["mul"]),
        (Type.I64, [("floordiv", 8), ("floordiv", 4)], ["shr"]),
        (Type.I32, [("mod", 8), ("and", 3)], ["and"]),
        (Type.I32, [("mod", -8)], ["mod"]),
        (Type.U8, [("shl", 5), ("shl", 5)], ["shl", "shl"]),
        (Type.U8, [("not",), ("not",), ("and", 255), ("xor", 0)], []),
    ],
)
def test_only_exact_identities_are_used(type, steps, left):
    k = Sketch()
    value = column(k, type)
    for opcode, *operands in steps:
        value = k.op(opcode, value, *operands)
    k.emit(value)
    assert opcodes(k.optimized()) == left


def test_chains_of_conversions_keep_their_meaning():
    numbers = [type for type in Type if type is not Type.BOOL]
    for source in Type:
        k = Sketch()
        x = column(k, source)
        for middle, target in itertools.product(numbers, numbers):
            # A float that an integer cannot hold gives an unspecified value.
            if source.is_float <= middle.is_float <= target.is_float:
                k.emit(k.op("convert", k.op("convert", x, type=middle), type=target))
        assert len(statements(k.optimized(), "convert")) < len(statements(k.kernel(), "convert")) / 3


@pytest.mark.parametrize(
    ("narrow", "wide", "bounds"),
    [
        (Type.F32, Type.F64, [0.1, float(np.float32(0.1)), 1.0, 1e-300, -1e300, math.inf]),
        (Type.I8, Type.I64, [-129, -128, 7, 127, 128]),
        (Type.I32, Type.F64, [6.5, 7.0, -0.5, 2.0**31, -math.inf]),
        (Type.BOOL, Type.I64, [-1, 0, 1, 2]),
    ],
)
def test_a_converted_value_is_compared_in_its_own_type(narrow, wide, bounds):
    k = Sketch()
    x = k.op("convert", column(k, narrow), type=wide)
    for opcode, bound in itertools.product(["lt", "le", "eq", "ne"], bounds):
        k.emit(k.op(opcode, x, bound), k.op(opcode, bound, x))
    assert "convert" not in opcodes(k.optimized())


@pytest.mark.parametrize(("opcode", "operands", "type"), [("sqrt", [], Type.F32), ("mul", [0.1], Type.F64)])
def test_a_double_between_singles_is_spared_if_it_changes_nothing(opcode, operands, type):
    k = Sketch()
    double = k.op(opcode, k.op("convert", column(k, Type.F32), type=Type.F64), *operands)
    k.emit(k.op("convert", double, type=Type.F32))
    assert statements(k.optimized(), opcode)[0].result.type is type


@pytest.mark.parametrize(("type", "left"), [(Type.I32, ["min"]), (Type.F32, ["lt", "select"])])
def test_only_integers_have_a_minimum(type, left):
    k = Sketch()
    x, zero = column(k, type), constant(type, 0)
    k.emit(k.op("select", k.op("lt", x, zero), x, zero))
    assert opcodes(k.optimized()) == left


def test_a_tag_that_is_tested_gives_back_its_condition():
    k = Sketch()
    condition = column(k, Type.BOOL)
    tag = k.op("select", condition, constant(Type.I32, 1), constant(Type.I32, 2))
    k.emit(k.op("eq", tag, 1))
    kernel = k.optimized()
    assert statements(kernel, ir.Emit)[0].values == (condition,)
