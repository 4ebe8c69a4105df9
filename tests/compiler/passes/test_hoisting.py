import numpy as np
import pytest
from handmade import Sketch, i64, opcodes, statements

from fanfold.compiler import ir
from fanfold.compiler.types import Type


def loop_body(kernel, which=0):
    return statements(kernel, ir.Loop)[which].body


def test_an_operation_leaves_every_loop_that_does_not_change_it():
    k = Sketch()
    k.loop(3, lambda i: k.loop(3, lambda j: k.emit(k.op("xor", k.op("mul", k.op("neg", k.position), i), j))))
    kernel = k.optimized()
    assert "neg" not in opcodes(loop_body(kernel))
    assert "mul" in opcodes(loop_body(kernel))
    assert "mul" not in opcodes(loop_body(kernel, 1))


@pytest.mark.parametrize("rare", [False, True])
def test_work_on_arguments_alone_leaves_any_arm_but_a_rare_one(rare):
    k = Sketch()
    k.branch(k.op("lt", k.position, 2), lambda: k.emit(k.op("sqrt", k.argument(Type.F64, 2.0))), rare=rare)
    assert opcodes(statements(k.optimized(), ir.If)[0].then) == ["sqrt"] * rare


def indexing_loop(check_the_step_first):
    k = Sketch()
    at, count = k.column(Type.I64, [1, 9, 9, 0]), k.column(Type.I64, [2, 0, 1, 5])

    def body(index):
        if check_the_step_first:
            k.require(k.op("ne", k.op("add", index, at), 9), "step")
        k.require(k.op("lt", at, 2), "index")
        k.emit(k.load(k.array(np.array([1.5, 2.5])), at), index)

    k.loop(count, body)
    return loop_body(k.optimized())


def test_a_check_and_its_load_leave_a_loop_that_runs():
    assert [type(statement) for statement in indexing_loop(False).statements] == [ir.Emit]


def test_nothing_that_can_fail_overtakes_a_check():
    body = indexing_loop(True)
    assert (len(statements(body, ir.Check)), len(statements(body, ir.Load))) == (2, 1)


def test_a_load_stays_in_a_loop_that_stores_to_its_local():
    k = Sketch()
    local = ir.Local(Type.I64, "cells", 4)
    k.store(local, i64(0), k.position)
    k.loop(4, lambda index: k.emit(k.load(local, i64(0))) or k.store(local, index, index))
    assert statements(loop_body(k.optimized()), ir.Load)
