from handmade import Sketch, i64

from fanfold.compiler import ir
from fanfold.compiler.builder import TRUE
from fanfold.compiler.passes.uniformity import is_divergent, varying_values
from fanfold.compiler.types import Type

UNDEFINED = ir.Undefined(Type.I64)


def varies(k, *values, uniform=frozenset()):
    varying = varying_values(k.kernel().body, {k.position}, uniform)
    return [value in varying for value in values]


def test_values_vary_with_their_operands_unless_the_caller_knows_better():
    k = Sketch()
    n = k.argument(Type.I64, 64)
    row = k.op("floordiv", k.position, n)
    after = k.op("add", row, 1)
    assert varies(k, k.op("neg", n), row, after) == [False, True, True]
    assert varies(k, row, after, uniform={row}) == [False, False]


def test_each_lane_has_its_own_locals():
    k = Sketch()
    assert varies(k, k.load(ir.Local(Type.I64, "l", 1), i64(0))) == [True]


def test_a_varying_branch_gives_a_uniform_result_only_where_it_does_not_choose():
    k = Sketch()
    n = k.argument(Type.I64, 3)
    results = k.branch(
        k.op("lt", k.position, 2), lambda: [n, n, n, k.position], lambda: [i64(0), n, UNDEFINED, UNDEFINED]
    )
    assert varies(k, *results) == [True, False, False, True]


def test_a_divergent_loop_is_uniform_inside_and_varying_after():
    k = Sketch()
    (result,) = k.loop(None, lambda index, n: [k.op("lt", n, k.position), k.op("add", n, index)], i64(0))
    loop = k.statements[-1]
    assert varies(k, loop.index, *loop.carried, result) == [False, False, True]
    assert is_divergent(loop, varying_values(k.kernel().body, {k.position}))


def test_variation_goes_round_a_loop():
    k = Sketch()
    results = k.loop(5, lambda index, a, b, c, d: [TRUE, b, c, k.position, index], *[i64(0)] * 4)
    loop = k.statements[-1]
    assert varies(k, *loop.carried) == varies(k, *results) == [True, True, True, False]
    assert not is_divergent(loop, varying_values(k.kernel().body, {k.position}))
