import pytest
from handmade import Sketch, i64, opcodes, statements

from fanfold.compiler import ir
from fanfold.compiler.builder import FALSE, TRUE
from fanfold.compiler.passes.simplify import simplify
from fanfold.compiler.types import Type

UNDEFINED = ir.Undefined(Type.I64)


@pytest.fixture
def k():
    return Sketch()


def simplified(k):
    """The body after this pass alone, once the whole pipeline is seen to keep the meaning."""
    k.optimized()
    return simplify(k.kernel().body)


def emitted(block):
    return [getattr(v, "number", v) for emit in statements(block, ir.Emit) for v in emit.values]


def test_operations_loads_and_checks_are_done_once(k):
    x = k.column(Type.I64, [1, 2, 9])
    again = k.load(k.parameters[0], k.position)
    k.require(k.op("lt", k.op("mul", x, k.position), 5))
    k.require(k.op("lt", k.op("mul", k.position, again), 5))
    assert [type(s) for s in simplified(k).statements] == [ir.Load, ir.Op, ir.Op, ir.Check]


def test_what_an_arm_computes_is_not_reused_after_it(k):
    k.branch(k.op("lt", k.position, 2), lambda: k.emit(k.op("neg", k.position)))
    k.emit(k.op("neg", k.position))
    assert opcodes(simplified(k)) == ["lt", "neg", "neg"]


def test_a_condition_is_known_in_its_arms_and_after_its_check(k):
    a, b = k.op("lt", k.position, 3), k.op("ne", k.position, 1)
    k.branch(k.op("and", a, k.op("not", b)), lambda: k.emit(a, b))
    k.require(b)
    k.emit(b)
    assert emitted(simplified(k)) == [True, False, True]


def test_a_branch_gives_no_result_that_is_known_outside_it(k):
    condition, n = k.op("lt", k.position, 2), k.argument(Type.I64, 5)
    results = k.branch(condition, lambda: k.emit(n) or [TRUE, n, n], lambda: [FALSE, n, UNDEFINED])
    k.emit(*results[:2])
    k.branch(condition, lambda: k.emit(results[2]))
    block = simplified(k)
    assert emitted(block) == [n, condition, n, n]
    assert statements(block, ir.If)[0].results == ()


def test_an_arm_that_raises_becomes_a_check(k):
    k.emit(
        *k.branch(k.op("eq", k.position, 2), lambda: k.require(FALSE) or [UNDEFINED], lambda: [k.position])
    )
    block = simplified(k)
    assert not statements(block, ir.If)
    assert emitted(block) == [k.position]


def test_nothing_follows_a_check_that_always_fails(k):
    k.require(k.op("lt", i64(2), 1))
    k.emit(k.position)
    assert [type(s) for s in simplified(k).statements] == [ir.Check]


@pytest.mark.parametrize(("count", "again"), [(0, TRUE), (1, TRUE), (None, FALSE), ("position", FALSE)])
def test_a_loop_of_at_most_one_step_is_no_loop(k, count, again):
    count = k.position if count == "position" else count
    k.emit(*k.loop(count, lambda index, x: [again, k.op("add", x, 7)], k.position))
    assert not statements(simplified(k), ir.Loop)


def test_a_loop_carries_only_what_changes_and_only_once(k):
    def body(index, fixed, total, copy):
        total = k.op("add", total, fixed)
        return [TRUE, k.op("mul", fixed, 1), total, total]

    k.emit(*k.loop(3, body, k.position, i64(0), UNDEFINED))
    assert len(statements(simplified(k), ir.Loop)[0].carried) == 1


def filled_local(k):
    local = ir.Local(Type.I64, "cells", 4)
    k.loop(4, lambda index: k.store(local, index, k.op("mul", index, index)))
    return local


def test_a_load_takes_the_value_stored_unless_another_store_may_have_hit_it(k):
    local = filled_local(k)
    k.store(local, i64(0), i64(10))
    k.store(local, i64(1), i64(11))
    k.emit(k.load(local, i64(0)))
    k.store(local, k.position, i64(12))
    k.emit(reloaded := k.load(local, i64(1)))
    assert emitted(simplified(k)) == [10, reloaded]


def test_both_cells_are_known_after_a_swap(k):
    local, i, j = filled_local(k), k.position, k.column(Type.I64, [3, 1, 0, 3])
    a, b = k.load(local, i), k.load(local, j)
    k.store(local, i, b)
    k.store(local, j, a)
    k.emit(k.load(local, i), k.load(local, j))
    assert emitted(simplified(k)) == [b, a]
