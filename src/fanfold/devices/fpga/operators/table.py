"""From an operation of the IR to its circuit."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from amaranth.hdl import Module, Value

from fanfold.compiler.types import Type
from fanfold.devices.fpga.operators import conversions, known, quotients, sums
from fanfold.devices.fpga.operators.circuit import Area, Circuit, resized
from fanfold.devices.fpga.operators.known import Known, bits_of
from fanfold.devices.fpga.operators.products import multiplied, summed
from fanfold.devices.fpga.operators.reals import packed, sign_of, size_of, unpacked
from fanfold.devices.fpga.operators.shifters import normalised
from fanfold.devices.fpga.operators.wires import Wire, cat, constant, mux, ones


@dataclass(frozen=True)
class Operator:
    """Takes operands every cycle, and gives each result `latency` cycles later.

    With no latency it is `delay` nanoseconds of logic. Otherwise its operands should come straight from
    registers, and its result is one.
    """

    name: str
    circuit: Circuit
    result: Known

    @property
    def latency(self) -> int:
        return self.circuit.latency

    @property
    def delay(self) -> float:
        return self.circuit.delay

    @property
    def area(self) -> Area:
        return self.circuit.area

    def build(self, m: Module, *operands: Value, name: str = "") -> Value:
        """Adds it to the module. The result has the shape of `self.result`."""
        value = self.circuit.build(m, [Value.cast(operand) for operand in operands], name or self.name)
        return resized(value, self.result.shape)


def operator_for(
    opcode: str, operands: Sequence[Known], result: Known, *, square: bool = False, thrifty: bool = False
) -> Operator | None:
    """None for a select, and for integer operations that are a single Amaranth expression.

    `square` says that the first two operands are one value. `thrifty` spends logic to save multipliers.
    """
    return _operator_for(opcode, tuple(operands), result, square, thrifty)


@functools.lru_cache(maxsize=1024)
def _operator_for(
    opcode: str, operands: tuple[Known, ...], result: Known, square: bool, thrifty: bool
) -> Operator | None:
    wires = [input_wire(index, operand) for index, operand in enumerate(operands)]
    if square:
        wires[1] = wires[0]
    type = operands[0].type
    if opcode == "select":
        return None
    if result.type.is_float:
        wire, result = _float(opcode, wires, operands, result.type, thrifty)
    else:
        if type.is_float:
            exact = _from_floats(opcode, wires, operands, result)
        elif (integer := _integer(opcode, wires, type, result, thrifty)) is not None:
            exact = integer
        else:
            return None
        wire = exact.wrapped(result.type.bits, signed=result.type.is_signed)
        wire = wire.within(int(result.low), int(result.high))
        result = Known(result.type, wire.low, wire.high)
    return Operator(f"{opcode}_{type}", Circuit(wire), result)


def input_wire(index: int, operand: Known) -> Wire:
    type = operand.type
    if operand.is_constant:
        # A zero that is constant is the positive one, whichever of the two bounds it.
        return constant(bits_of(operand.low + 0.0, type) if type.is_float else int(operand.low))
    low, high = (0, ones(type.bits)) if type.is_float else (int(operand.low), int(operand.high))
    return Wire("input", low, high, amount=index)


def _float(
    opcode: str, wires: list[Wire], operands: tuple[Known, ...], type: Type, thrifty: bool
) -> tuple[Wire, Known]:
    (a, *_), (a_known, *_), format = wires, operands, known.FORMATS[type]
    b, b_known = wires[:2][-1], operands[:2][-1]
    top = format.bits - 1
    match opcode:
        case "neg":
            return a ^ 1 << top, a_known.negated()
        case "abs":
            return size_of(a, a_known), a_known.absolute()
        case "copysign":
            sign = b.bit(top) if b_known.nan else sign_of(b, b_known)
            return cat(size_of(a, a_known), top, sign), known.with_sign(a_known, b_known)
        case "add" | "sub":
            if opcode == "sub":
                b, b_known = b ^ 1 << top, b_known.negated()
            result = known.total(a_known, b_known)
            return sums.add(a, a_known, b, b_known, result), result
        case "div" if (inverse := _exact_inverse(b_known)) is not None:
            return _float("mul", [a, input_wire(1, inverse)], (a_known, inverse), type, thrifty)
        case "div":
            result = known.quotient(a_known, b_known)
            exact = quotients.quotient(unpacked(a, a_known), unpacked(b, b_known), format.precision)
        case "sqrt":
            result, exact = known.root(a_known), quotients.square_root(unpacked(a, a_known), format.precision)
        case "mul" | "fma":
            x = unpacked(a, a_known)
            exact = sums.product(x, x if a is b else unpacked(b, b_known), thrifty=thrifty)
            result = known.product(a_known, b_known, square=a is b)
            if opcode == "fma":
                total = known.fused(*operands)
                return sums.fused(exact, result, unpacked(wires[2], operands[2]), operands[2], total), total
        case "convert":
            result = known.as_float(a_known, type)
            exact = unpacked(a, a_known) if a_known.type.is_float else conversions.from_integer(a)
        case "bitcast":
            return a.bits(0, format.bits), known.reinterpreted(a_known, type)
        case _:
            return conversions.whole(opcode, a, a_known), known.whole(opcode, a_known)
    return packed(exact, result), result


def _exact_inverse(divisor: Known) -> Known | None:
    is_power = divisor.is_constant and abs(math.frexp(divisor.low)[0]) == 0.5
    if is_power and not divisor.may_be_subnormal:
        return Known.constant(divisor.type, 1 / divisor.low)
    return None


def _from_floats(opcode: str, wires: list[Wire], operands: tuple[Known, ...], result: Known) -> Wire:
    a, a_known = wires[0], operands[0]
    match opcode:
        case "bitcast":
            bits = known.reinterpreted(a_known, result.type)
            return a.within(bits.low, bits.high) if 0 <= bits.low else a
        case "convert":
            largest = min(max(-result.low, result.high), int(a_known.largest))
            return conversions.to_integer(unpacked(a, a_known), int(largest).bit_length())
    return conversions.compared(opcode, a, a_known, wires[1], operands[1])


def _integer(opcode: str, wires: list[Wire], type: Type, result: Known, thrifty: bool) -> Wire | None:
    a, b, bits = wires[0], wires[-1], type.bits
    match opcode:
        case "mul":
            needed = result.shape
            if a.width + b.width <= needed.width + 2:
                return multiplied(a, b, thrifty=thrifty)
            return multiplied(a, b, needed.width, thrifty=thrifty).wrapped(needed.width, signed=needed.signed)
        case "floordiv" | "mod":
            return quotients.floor_divided(a, b, remainder=opcode == "mod")
        case "add_overflows" | "sub_overflows" | "mul_overflows":
            exact = (
                multiplied(a, b, thrifty=thrifty)
                if opcode[0] == "m"
                else a + b
                if opcode[0] == "a"
                else a - b
            )
            above = exact >> bits - 1
            return above.any() & ~above.equals(-1)
        case "leading_zeros":
            a = a.bits(0, bits)
            top, _, count = normalised(a, a.width, 1, max(a.width - 1, 0))
            return mux(top, count + (bits - a.width), bits)
        case "trailing_zeros":
            a = a.bits(0, bits)
            below_lowest = (a - 1).bits(0, a.width) & (a ^ ones(a.width))
            return mux(a.any(), _count_ones(below_lowest), bits)
        case "count_ones":
            return _count_ones(a.bits(0, bits))
    return None


def _count_ones(wire: Wire) -> Wire:
    return summed([(wire.bit(index), 0) for index in range(wire.width)])
