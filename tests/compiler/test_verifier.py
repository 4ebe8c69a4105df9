import re

import numpy as np
import pytest
from handmade import Sketch, i64

from fanfold.compiler import ir
from fanfold.compiler.builder import TRUE, constant
from fanfold.compiler.types import Type
from fanfold.compiler.verifier import InvalidKernel, verify

HALF = constant(Type.F64, 0.5)


def escape_from_an_arm(k):
    inside = []
    k.branch(TRUE, lambda: inside.append(k.op("neg", k.position)))
    k.emit(*inside)


def assign_twice(k):
    k.op("neg", k.position)
    k.append(k.statements[0])


def omit_a_key(k):
    k.accumulators.append(ir.Sum("s", 4, Type.I64))
    k.append(ir.Emit(k.accumulators[0], None, (k.position,)))


def spread(k, body, size=ir.INTEGER_DIGITS):
    total = ir.Local(Type.I64, "total", size)
    k.append(ir.Spread(i64(2), ir.Value(Type.I64), k.block(body), (ir.Sum("s", None, Type.I64),), (total,)))


def share_a_local_with_a_spread(k):
    local = ir.Local(Type.I64, "scratch", 1)
    spread(k, lambda: k.store(local, i64(0), i64(1)))
    k.load(local, i64(0))


def read_the_position_in_a_fold(k):
    left, right = ir.Value(Type.I64), ir.Value(Type.I64)
    k.accumulators.append(ir.Fold("f", None, (left,), (right,), ir.Block((), (k.position,))))


FAULTS = {
    "used before it is defined": lambda k: k.emit(ir.Value(Type.I64)),
    "used outside its block": escape_from_an_arm,
    "assigned twice": assign_twice,
    "add: the operands must be (f64, f64), not (i64, f64)": lambda k: k.op("add", k.position, HALF),
    "sqrt: it does not apply to i64": lambda k: k.op("sqrt", k.position),
    "it takes 2 operands": lambda k: k.op("add", k.position),
    "never gives a bool": lambda k: k.op("convert", k.position, type=Type.BOOL),
    "an integer of its size": lambda k: k.op("bitcast", k.position, type=Type.F32),
    "0.1 is not a value of f32": lambda k: k.emit(ir.Constant(Type.F32, number=0.1)),
    "the condition must be (bool)": lambda k: k.require(k.position),
    "outputs must be (i64), not (f64)": lambda k: k.branch(TRUE, lambda: [i64(1)], lambda: [HALF]),
    "outputs must be (bool, i64), not (i64)": lambda k: k.loop(2, lambda index, x: [x], i64(0)),
    "the count must be (i64)": lambda k: k.loop(constant(Type.I32, 2), lambda index: None),
    "the index must be i32 or i64": lambda k: k.load(k.array(np.zeros(2)), constant(Type.U32, 0)),
    "not one of the kernel's arguments": lambda k: k.load(ir.Array(Type.U8, "stray", 1), i64(0)),
    "only a Local can be stored to": lambda k: k.store(k.array(np.zeros(2)), i64(0), HALF),
    "a key is given if there are keys": omit_a_key,
    "a Least holds signed integers": lambda k: k.accumulators.append(ir.Least("m", None, (Type.F64,))),
    "stops is unkeyed": lambda k: k.accumulators.append(ir.Least("m", 2, (Type.I64,), stops=True)),
    "out cannot be reached from here": lambda k: spread(k, lambda: k.emit(i64(1))),
    "total must be i64[4]": lambda k: spread(k, tuple, size=3),
    "scratch, which is used outside it": share_a_local_with_a_spread,
    "'position') is used before": read_the_position_in_a_fold,
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_broken_rule_is_named(message):
    k = Sketch()
    verify(k.kernel())
    FAULTS[message](k)
    with pytest.raises(InvalidKernel, match=re.escape(message)):
        verify(k.kernel())
