import math
from dataclasses import replace

import numpy as np
import pytest
from handmade import Sketch, i64

from fanfold.compiler import ir
from fanfold.compiler.builder import TRUE, constant
from fanfold.compiler.printer import format_kernel
from fanfold.compiler.types import ScalarLayout, Type


def test_a_kernel_reads_as_text():
    k = Sketch()
    limit = k.argument(Type.I64, 3, "limit")
    x = k.column(Type.F32, [1, 2])
    x.name = "x"
    k.require(k.op("lt", x, 0.5), "too big")
    (total,) = k.loop(limit, lambda index, total: [TRUE, k.op("add", total, index)], i64(0))
    k.emit(*k.branch(k.op("eq", total, 1), lambda: [x], lambda: [ir.Undefined(Type.F32)], rare=True))
    assert format_kernel(k.kernel()).splitlines() == [
        "kernel sketch(%position: i64):",
        "  argument %limit: i64",
        "  argument @data: f32[unit 4]",
        "  accumulator $out = append of (f32)",
        "  %x: f32 = @data[%position]",
        "  %0: bool = lt %x, f32(0.5)",
        "  check %0 else ValueError('too big')",
        "  %1: i64 = loop %index: i64 below %limit carrying %2: i64 = i64(0):",
        "    %3: i64 = add %2, %index",
        "    output true, %3",
        "  %4: bool = eq %1, i64(1)",
        "  %5: f32 = if rarely %4:",
        "    output %x",
        "  else:",
        "    output undefined",
        "  emit $out <- %5",
    ]


def variant(number=0.0, table=(1, 2), dtype="<i4", size=2, keep=1, opcode="add", weak=True, names=("a", "a")):
    k = Sketch()
    k.array(np.zeros(1, dtype))
    a, b = (k.argument(Type.F64, 0.0, name) for name in names[:2])
    k.op("add", b if len(names) > 2 else a, number)
    k.load(ir.Table(Type.I64, "t", np.array(table)), k.position)
    k.load(ir.Local(Type.I64, "l", size), k.position)
    k.append(ir.Check(TRUE, ir.Failure(ValueError, (ir.Field(ScalarLayout(Type.F64, weak)),)), (a,)))
    left, right = ir.Value(Type.I64), ir.Value(Type.I64)
    fold = ir.Fold("f", None, (left,), (right,), k.block(lambda: [k.op(opcode, left, right)]))
    k.accumulators += [ir.Least("m", None, (Type.I64,), keep), fold]
    return format_kernel(k.kernel())


@pytest.mark.parametrize(
    "change",
    [
        {"number": -0.0},
        {"number": math.ulp(0.0)},
        {"table": (1, 3)},
        {"dtype": ">i4"},
        {"size": 3},
        {"keep": 2},
        {"opcode": "mul"},
        {"weak": False},
        {"names": ("a", "a", "use the second")},
    ],
    ids=str,
)
def test_the_text_changes_with_the_meaning_alone(change):
    assert variant() == variant()
    assert variant(**change) != variant()


def test_locations_are_shown_on_request():
    k = Sketch()
    k.emit(constant(Type.U8, 1))
    k.statements[0] = replace(k.statements[0], location=ir.Location("pricing.py", 12, "payoff"))
    assert "pricing.py" not in format_kernel(k.kernel())
    assert format_kernel(k.kernel(), locations=True).endswith("# pricing.py:12\n")
