import math
from fractions import Fraction

import numpy as np
import pytest
from handmade import Sketch, i64

from fanfold.compiler import ir
from fanfold.compiler.builder import TRUE, constant
from fanfold.compiler.interpreter import CheckFailed, ExactSum
from fanfold.compiler.types import Type


def test_a_loop_ends_at_its_count_or_when_told_to():
    k = Sketch()
    count = k.column(Type.I64, [-1, 0, 2, 9])
    k.emit(*k.loop(count, lambda index, steps: [k.op("lt", index, 4), k.op("add", steps, 1)], i64(0)))
    assert k.rows() == [(0,), (0,), (2,), (5,)]


@pytest.mark.parametrize("dtype", ["<i2", ">i2", ">f8"])
def test_arrays_are_addressed_from_their_first_element(dtype):
    k = Sketch()
    backward = np.arange(8).astype(dtype)[::-2]
    k.emit(k.load(k.array(backward), k.op("mul", k.position, -2)))
    assert k.rows() == [(7,), (5,), (3,), (1,)]


@pytest.mark.parametrize("index", [-1, 3])
@pytest.mark.parametrize("kind", ["array", "table", "local"])
def test_a_load_out_of_bounds_is_a_fault(kind, index):
    k = Sketch()
    data = np.arange(3)
    buffers = {
        "array": k.array(data),
        "table": ir.Table(Type.I64, "t", data),
        "local": ir.Local(Type.I64, "l", 3),
    }
    k.load(buffers[kind], k.argument(Type.I64, index))
    with pytest.raises(AssertionError, match="out of bounds"):
        k.rows()


def test_what_is_undefined_or_unspecified_is_junk():
    k = Sketch()
    k.emit(
        *k.branch(TRUE, lambda: [ir.Undefined(Type.I64)], lambda: [i64(0)]),
        k.load(ir.Local(Type.I64, "l", 1), i64(0)),
        k.op("mod", i64(1), 0),
        k.op("shl", i64(1), 64),
        k.op("convert", constant(Type.F64, math.nan), type=Type.I64),
    )
    assert [len(set(column)) for column in zip(*k.rows(), strict=True)] == [4] * 5


def spread(k, count, accumulator, size, body):
    total, index = ir.Local(Type.I64, "total", size), ir.Value(Type.I64)
    k.append(ir.Spread(i64(count), index, k.block(body, index), (accumulator,), (total,)))
    k.emit(*(k.load(total, i64(place)) for place in range(size)))


def test_a_spread_leaves_its_sum_in_digits():
    k = Sketch()
    total = ir.Sum("s", None, Type.I64)
    spread(k, 5, total, 4, lambda index: k.append(ir.Emit(total, None, (k.op("mul", index, -(2**60)),))))
    assert sum(digit << 32 * place for place, digit in enumerate(k.rows()[0])) == -10 * 2**60


@pytest.mark.parametrize("stops", [True, False])
def test_a_spread_that_has_stopped_does_not_fail(stops):
    k = Sketch()
    least = ir.Least("first", None, (Type.I64,), stops=stops)

    def body(index):
        k.require(k.op("lt", index, 3))
        k.branch(k.op("eq", index, 2), lambda: k.append(ir.Emit(least, None, (index,))))

    spread(k, 5, least, 2, body)
    if stops:
        assert k.rows()[0] == (2, 1)
    else:
        with pytest.raises(CheckFailed):
            k.rows()


def test_float_sums_are_exact():
    numbers = [1e308, 1e308, 5e-324, -0.1, -1e308, -1.5e308]
    total = ExactSum(Type.F64)
    for number in [*numbers, -math.inf]:
        total.add(number)
    units = (Fraction(2) ** (32 * (ir.FLOAT_LOW_DIGIT + place)) for place in range(ir.FLOAT_DIGITS))
    assert sum(digit * unit for digit, unit in zip(total.digits(), units, strict=True)) == sum(
        map(Fraction, numbers)
    )
    assert total.specials == ir.SAW_NEGATIVE_INFINITY
