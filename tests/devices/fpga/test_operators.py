"""The operators' Verilog in Verilator, with new operands in every cycle, against NumPy."""

import zlib

import numpy as np
import pytest
from fpga_operands import FLOATS, assert_same, expected, operands_for, unsigned
from fpga_rig import WORDS, Rig

from fanfold.compiler.operations import OPERATIONS
from fanfold.compiler.types import Type

pytestmark = [pytest.mark.suite("fpga"), pytest.mark.xdist_group("operators")]

ARITHMETIC = "add", "mul", "fma", "div", "sqrt"
# NumPy has no fused multiply-add, overflow tests or bit counts but one, so these are checked in plain Python.
IN_PYTHON = "fma", "mul_overflows", "leading_zeros", "trailing_zeros", "count_ones"
CASES = [
    *(
        (opcode, type, type)
        for type in FLOATS
        for opcode in (*ARITHMETIC, "sub", "floor", "ceil", "trunc", "rint")
    ),
    *((opcode, type, Type.BOOL) for type in FLOATS for opcode in ("eq", "ne", "lt", "le")),
    *(
        ("convert", *pair)
        for a, b in ((Type.F32, Type.F64), (Type.I64, Type.F64))
        for pair in ((a, b), (b, a))
    ),
    *(("convert", *pair) for pair in ((Type.U64, Type.F32), (Type.F32, Type.I32), (Type.I32, Type.F32))),
    *((opcode, Type.I64, Type.I64) for opcode in ("mul", "floordiv")),
    *((opcode, Type.I32, Type.I32) for opcode in ("mod", "leading_zeros", "trailing_zeros", "count_ones")),
    ("mul_overflows", Type.I64, Type.BOOL),
]


def unit_for(opcode, type, result_type):
    from fanfold.devices.fpga.operators import Known, operator_for

    return operator_for(opcode, [Known.of(type)] * OPERATIONS[opcode].arity, Known.of(result_type))


@pytest.fixture(scope="module")
def rig():
    def maker(case):
        return lambda m, given: unit_for(*case).build(
            m, *(given.word_select(place, 64) for place in range(3))
        )

    return Rig({case: maker(case) for case in CASES})


@pytest.mark.parametrize(("opcode", "type", "result_type"), CASES, ids=str)
def test_an_operator_gives_numpys_bits(rig, opcode, type, result_type):
    rng = np.random.default_rng(zlib.crc32(f"{opcode} {type} {result_type}".encode()))
    count = 200_000 if opcode in ARITHMETIC and opcode not in IN_PYTHON else 20_000
    operands = operands_for(rng, count, type, OPERATIONS[opcode].arity)
    latency = unit_for(opcode, type, result_type).latency
    given = np.zeros((len(operands[0]) + latency, WORDS), np.uint64)
    for place, operand in enumerate(operands):
        given[: len(operand), place] = operand.view(unsigned(type))

    shown = rig.run((opcode, type, result_type), given)[latency:, 0]
    got = shown.astype(unsigned(result_type)).view(result_type.dtype)
    assert_same(got, *expected(opcode, operands, type, result_type), operands, opcode)
