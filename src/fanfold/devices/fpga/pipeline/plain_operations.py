"""The IR's operations that are wiring or plain logic, and so can be chained within a stage."""

from __future__ import annotations

from collections.abc import Sequence

from fanfold.compiler.types import Type
from fanfold.devices.fpga.pipeline.logic import Logic
from fanfold.devices.fpga.pipeline.netlist import ZERO, Kind, Word, resized


def plain_result(logic: Logic, opcode: str, source: Type, target: Type, words: Sequence[Word]) -> Word | None:
    """The result of an operation on operands of type `source`, or None if it needs an operator."""
    a, b = words[0], words[-1]
    match opcode:
        case "select":
            return logic.mux(a[0], words[1], b)
        case "bitcast":
            return a
        case _ if source.is_float or target.is_float:
            return _on_sign(logic, opcode, a, b)
    return _on_integers(logic, opcode, source.is_signed, target, a, b)


def _on_sign(logic: Logic, opcode: str, a: Word, b: Word) -> Word | None:
    match opcode:
        case "neg":
            return *a[:-1], logic.negate(a[-1])
        case "abs":
            return *a[:-1], ZERO
        case "copysign":
            return *a[:-1], b[-1]
    return None


def _on_integers(logic: Logic, opcode: str, signed: bool, target: Type, a: Word, b: Word) -> Word | None:
    zero = (ZERO,) * len(a)
    match opcode:
        case "convert":
            return resized(a, target.bits, signed=signed)
        case "and" | "or" | "xor":
            return logic.bitwise(Kind(opcode), a, b)
        case "not":
            return logic.invert(a)
        case "add":
            return logic.add(a, b)
        case "sub":
            return logic.subtract(a, b)
        case "neg":
            return logic.subtract(zero, a)
        case "abs":
            return logic.mux(a[-1], logic.subtract(zero, a), a)
        case "wrap_index":
            return logic.add(a, logic.mux(a[-1], b, zero))
        case "min":
            return logic.mux(logic.less(a, b, signed=signed), a, b)
        case "max":
            return logic.mux(logic.less(a, b, signed=signed), b, a)
        case "shl":
            return logic.shift(a, b, left=True)
        case "shr":
            return logic.shift(a, b, left=False, fill=a[-1] if signed else ZERO)
        case "eq":
            return (logic.equal(a, b),)
        case "ne":
            return (logic.negate(logic.equal(a, b)),)
        case "lt":
            return (logic.less(a, b, signed=signed),)
        case "le":
            return (logic.negate(logic.less(b, a, signed=signed)),)
        case "add_overflows" | "sub_overflows":
            chain = logic.add if opcode == "add_overflows" else logic.subtract
            exact = chain((*a, a[-1]), (*b, b[-1]))
            return logic.bitwise(Kind.XOR, exact[-1:], exact[-2:-1])
    return None
