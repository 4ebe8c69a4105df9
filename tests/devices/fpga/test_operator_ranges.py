"""Operators cut down to random ranges. Their wires are evaluated here; test_operators.py runs the Verilog."""

import math
import operator
import zlib

import numpy as np
import pytest
from bits import assert_same_bits
from fpga_operands import (
    FLOATS,
    assert_same,
    edges,
    expected,
    nearly_cancelling,
    operands_for,
    random_values,
    unsigned,
)

import fanfold as ff
from fanfold.compiler.operations import OPERATIONS
from fanfold.compiler.types import Type

pytestmark = pytest.mark.suite("fpga")

ROUNDS = 16
COUNT = 300
INTEGERS = Type.I8, Type.I32, Type.I64, Type.U16, Type.U32, Type.U64
FLOAT_OPCODES = [name for name, row in OPERATIONS.items() if "f" in row.kinds and name != "select"]
INTEGER_OPCODES = [
    *("mul", "floordiv", "mod", "add_overflows", "sub_overflows", "mul_overflows", "convert", "bitcast"),
    *("leading_zeros", "trailing_zeros", "count_ones"),
]


def evaluated(circuit, inputs):
    """On Python integers, wrapping as the hardware does."""
    values = {}
    for wire in circuit.wires:
        operands = [values[source] for source in wire.inputs]
        match wire.kind:
            case "input":
                value = inputs[wire.amount]
            case "constant":
                value = np.full(len(inputs[0]), wire.low, object)
            case "mux":
                value = np.where(operands[0] != 0, *operands[1:])
            case "shr" | "shl":
                value = operands[0] >> wire.amount if wire.kind == "shr" else operands[0] << wire.amount
            case "digit_times":
                value = (operands[0] - 1) * operands[1] - (operands[0] == 0)
            case "cat":
                value = operands[0] % (1 << wire.amount) + (operands[1] << wire.amount)
            case "lt" | "eq":
                value = getattr(operator, wire.kind)(*operands).astype(int).astype(object)
            case kind:
                value = getattr(operator, f"__{kind}__")(*operands)
        bits = wire.changing_bits
        base = -(1 << bits - 1) if wire.low < 0 and bits else wire.low >> bits << bits
        values[wire] = value if wire.is_constant else (value - base) % (1 << bits) + base
    return values[circuit.result]


def known_of(values, type):
    """The most that is true of these values."""
    from fanfold.devices.fpga.operators import Known

    numbers = values[values == values].tolist()
    if not numbers:
        return Known.of(type)
    known = Known.constant(type, numbers[0])
    for number in numbers:
        known = known.join(Known.constant(type, number))
    return known if len(numbers) == len(values) else Known(**{**vars(known), "nan": True})


def narrowed(rng, values, type):
    """Values from a random range: one number, a few binades, a sign, whole numbers or anything."""
    style = rng.integers(7)
    if style == 0:
        choices = [edges(type), random_values(rng, 9, type), np.array([1, 2, 3, 5, 10, 100], type.dtype)]
        return np.full(len(values), rng.choice(choices[rng.integers(3)]))
    if style == 1:
        return values
    if not type.is_float:
        values = values >> type.dtype.type(rng.integers(type.bits))
        return (
            np.where(values < 0, ~values, values) | type.dtype.type(rng.integers(2)) if style > 4 else values
        )
    info = np.finfo(type.dtype)
    centre = rng.choice([0, 0, 0, 0, 2, -3, 25, -25, info.minexp // 2, info.minexp, info.maxexp - 2])
    spread = rng.choice([0, 1, 3, 30])
    fractions = np.nan_to_num(np.frexp(values)[0], nan=0.5, posinf=0.5, neginf=-0.5)
    fractions = np.where((fractions == 0) & (rng.random() < 0.6), type.dtype.type(0.75), fractions)
    if style == 2:
        fractions = np.round(fractions * 64) / 64
    values = np.ldexp(fractions, centre + rng.integers(-spread, spread + 1, len(values)).astype(np.int32))
    return values if style < 4 else abs(values) * type.dtype.type(rng.choice([1, 1, -1]))


def holds(known, values):
    numbers = values[values == values]
    if not known.type.is_float:
        return all(known.low <= number <= known.high for number in numbers.tolist())
    actual = known_of(numbers, known.type)
    return (known.nan or len(numbers) == len(values)) and (
        not len(numbers)
        or (
            known.low <= actual.low <= actual.high <= known.high
            and known.smallest <= actual.smallest
            and known.finest <= actual.finest
            and known.may_be_minus_zero >= actual.may_be_minus_zero
        )
    )


def result_type_for(rng, opcode, type):
    match opcode:
        case "convert" if type.is_float:
            return rng.choice([other for other in (*FLOATS, *FLOATS, *INTEGERS) if other is not type])
        case "convert":
            return rng.choice(FLOATS)
        case "bitcast":
            return rng.choice([t for t in Type if t.bits == type.bits and t.is_float != type.is_float])
    return Type.BOOL if OPERATIONS[opcode].result == "bool" else type


CASES = [(opcode, type) for opcode in FLOAT_OPCODES for type in FLOATS] + [
    (opcode, type)
    for opcode in INTEGER_OPCODES
    for type in INTEGERS
    if type.dtype.kind in OPERATIONS[opcode].kinds and (opcode != "bitcast" or type.bits >= 32)
]


@pytest.mark.parametrize(("opcode", "type"), CASES, ids=str)
@np.errstate(all="ignore")
def test_an_operator_is_right_within_its_ranges(opcode, type):
    from fanfold.devices.fpga.operators import Known, operator_for

    rng = np.random.default_rng(zlib.crc32(f"{opcode} {type}".encode()))
    arity = OPERATIONS[opcode].arity
    pool = np.array(operands_for(rng, 5000, type, arity))
    weights = np.where(np.arange(pool.shape[1]) < pool.shape[1] - 5000, 1000 / (pool.shape[1] - 5000), 1)
    for round in range(ROUNDS * (4 if opcode in ("add", "mul", "fma") and type is Type.F32 else 1)):
        operands = list(pool[:, rng.choice(pool.shape[1], COUNT, p=weights / weights.sum())])
        if round:
            operands = [narrowed(rng, operand, type) for operand in operands]
        if opcode in ("add", "fma") and round % 3 == 2:
            operands[-1] = nearly_cancelling(rng, operands[:-1], type)
        square = arity > 1 and round > 0 and rng.random() < 0.1
        operands[1:2] = operands[:1] if square else operands[1:2]
        knowns = [known_of(operand, type) if round else Known.of(type) for operand in operands]
        result_type = result_type_for(rng, opcode, type)
        unit = operator_for(opcode, knowns, Known.of(result_type), square=square, thrifty=round % 2 == 1)

        inputs = [(x.view(unsigned(type)) if type.is_float else x).astype(object) for x in operands]
        words = evaluated(unit.circuit, inputs) % (1 << result_type.bits)
        got = words.astype(unsigned(result_type)).view(result_type.dtype)
        wanted, specified = expected(opcode, operands, type, result_type)
        assert_same(got, wanted, specified, operands, f"{knowns} -> {unit.result}")
        assert holds(unit.result, wanted[specified]), f"{knowns} -> {unit.result}"


def test_ranges_remove_hardware():
    from fanfold.devices.fpga.operators import Known, operator_for

    anything, small = Known.of(Type.F32), Known(Type.F32, -0.25, 0.25, grain=-24)
    general = operator_for("fma", [anything] * 3, anything)
    horner = operator_for("fma", [small, small, Known.constant(Type.F32, math.sqrt(0.25))], anything)
    assert horner.area.luts < general.area.luts * 0.6
    assert horner.latency < general.latency
    scaling = operator_for("mul", [small, Known.constant(Type.F32, 2.0**-24)], anything)
    assert (scaling.latency, scaling.area.multipliers) == (0, 0)


def test_a_bound_shrinks_exp_and_changes_none_of_its_bits(monkeypatch):
    from fanfold.cli.fpga import plan_of
    from fanfold.devices.fpga.pipeline import blueprint

    job, values = (
        ff.Job(lambda x: np.exp(x), ff.collect),
        np.concatenate([edges(Type.F32), np.float32(range(-130, 130))]),
    )
    assert_same_bits(job(values, on="fpga"), job(values, on="cpu"))

    def luts():
        plan = plan_of(job, (values,), {})
        return sum(cost.luts for cost in blueprint.compile_core(plan.kernel, plan.arguments).costs().values())

    bounded = luts()
    monkeypatch.setattr(blueprint, "enforce_bounds", lambda kernel: kernel)
    assert bounded < 0.8 * luts()
