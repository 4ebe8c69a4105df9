import ctypes

import numpy as np
import pytest
from handmade import Sketch

from fanfold.compiler import ir
from fanfold.compiler.builder import TRUE
from fanfold.compiler.types import Type
from fanfold.compiler.verifier import InvalidKernel
from fanfold.devices.interpreter import Interpreter
from fanfold.devices.protocol import Cancelled, Plan, RecordFailed, Span


@pytest.fixture(params=[False, True], ids=["plain", "optimized"])
def load(request):
    return lambda k: Interpreter(request.param).load(Plan(k.kernel(), tuple(k.arguments), None))


def drained(program, *spans):
    accumulator = program.open(ctypes.c_int32())
    for start, stop in spans:
        accumulator.feed(Span(start, stop))
    return accumulator.drain()


def give(k, accumulator, *row, key=None):
    k.accumulators.append(accumulator)
    k.append(ir.Emit(accumulator, key, row))


def digits_fold(k, keys):
    left, right = ir.Value(Type.I64), ir.Value(Type.I64)
    body = k.block(lambda: [k.op("add", k.op("mul", left, 10), right)])
    return ir.Fold("digits", keys, (left,), (right,), body)


def test_each_accumulator_drains_into_its_format(load):
    k = Sketch()
    parity = k.op("mod", k.position, 2)
    give(k, ir.Sum("sum", 3, Type.I64), k.position, key=parity)
    give(k, ir.Least("least", None, (Type.I64,), keep=2), k.op("neg", k.position))
    k.emit(k.position)
    give(k, digits_fold(k, None), k.position)
    give(k, digits_fold(k, 3), k.position, key=parity)
    digits, rows, runs, nodes, cells = drained(load(k), (4, 7), (1, 4))
    assert digits.digits[0].tolist() == [12, 9, 0]
    assert (rows.rows.tolist(), rows.filled.tolist()) == ([[[-6], [-5]]], [2])
    assert [(start, column.tolist()) for start, (column,) in runs.runs] == [(4, [4, 5, 6]), (1, [1, 2, 3])]
    assert nodes.nodes == {(0, 1): (1,), (1, 1): (23,), (1, 2): (45,), (0, 6): (6,)}
    assert (cells.present.tolist(), cells.columns[0][:2].tolist()) == ([True, True, False], [462, 513])


def test_combine_takes_the_plans_own_fold(load):
    k = Sketch()
    give(k, fold := digits_fold(k, None), k.position)
    (column,) = load(k).combine(fold, (np.array([1, 2]),), (np.array([3, 4]),))
    assert column.tolist() == [13, 24]


def test_the_lowest_failing_position_is_named(load):
    k = Sketch()
    k.require(k.op("lt", k.position, 5), "five")
    with pytest.raises(RecordFailed) as raised:
        drained(load(k), (0, 9))
    assert (raised.value.position, str(raised.value.exception)) == (5, "five")


def test_a_span_ends_once_every_accumulator_has_stopped(load):
    k = Sketch()
    k.require(k.op("lt", k.position, 5))
    give(k, ir.Least("first", None, (Type.I64,), stops=True), k.position)
    assert drained(load(k), (2, 9))[0].rows.tolist() == [[[2]]]


def test_an_endless_loop_can_be_cancelled(load):
    class RaisedLater:
        reads = 0

        @property
        def value(self):
            self.reads += 1
            return self.reads > 100

    k = Sketch()
    k.loop(None, lambda index: [TRUE])
    with pytest.raises(Cancelled):
        load(k).open(RaisedLater()).feed(Span(0, 1))


def test_an_invalid_kernel_is_refused(load):
    k = Sketch()
    k.emit(ir.Value(Type.I64))
    with pytest.raises(InvalidKernel):
        load(k)
