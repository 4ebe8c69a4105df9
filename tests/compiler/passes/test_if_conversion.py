import pytest
from handmade import Sketch, opcodes, statements

from fanfold.compiler import ir
from fanfold.compiler.types import Type


def squares(k, x, times):
    for _ in range(times):
        x = k.op("mul", x, x)
    return x


@pytest.mark.parametrize(
    ("varying", "size", "rare", "converted"),
    [
        (True, 10, False, True),
        (True, 100, False, False),
        (True, 1, True, False),
        (False, 1, False, True),
        (False, 10, False, False),
    ],
)
def test_cheap_arms_become_selects(varying, size, rare, converted):
    k = Sketch()
    x = k.column(Type.F64, [0.5, 1.0, -1.0])
    condition = k.op("lt", x if varying else k.argument(Type.F64, 0.5), 0.75)
    k.emit(*k.branch(condition, lambda: [squares(k, x, size)], lambda: [x], rare))
    assert (not statements(k.optimized(), ir.If)) == converted


def test_a_check_fails_only_where_its_arm_is_taken():
    k = Sketch()
    x = k.column(Type.I64, [0, 1, 2, 3])
    k.branch(
        k.op("lt", k.position, 2),
        lambda: k.require(k.op("eq", x, 0), "a"),
        lambda: k.require(k.op("eq", x, 3), "b"),
    )
    assert not statements(k.optimized(), ir.If)


def test_a_load_is_never_speculated():
    k = Sketch()
    x = k.column(Type.I64, [0, 99])
    k.emit(*k.branch(k.op("lt", x, 2), lambda: [k.load(k.parameters[0], x)], lambda: [x]))
    assert statements(statements(k.optimized(), ir.If)[0].then, ir.Load)


def test_an_undefined_arm_needs_no_select():
    k = Sketch()
    condition = k.op("lt", k.position, 2)
    (x,) = k.branch(
        condition, lambda: [k.op("neg", k.argument(Type.F64, 1.0))], lambda: [ir.Undefined(Type.F64)]
    )
    k.branch(condition, lambda: k.emit(x))
    assert "select" not in opcodes(k.optimized())
