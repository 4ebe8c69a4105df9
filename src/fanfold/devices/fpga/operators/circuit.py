"""Wires cut into pipeline stages by a model of the ECP5's delays, and written out as Amaranth."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value

from fanfold.devices.fpga.operators.wires import TRUE, Wire
from fanfold.devices.fpga.verilog import add_unchecked

# Nanoseconds of logic between two registers, and of one look-up table with the route to it.
STAGE = 8.0
_LUT = 0.9
# What one of the chip's 156 multipliers is worth, in look-up tables.
MULTIPLIER_WORTH = 250

_BINARY = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "lt": operator.lt,
    "eq": operator.eq,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


class Area(NamedTuple):
    """An estimate, made before synthesis."""

    luts: int
    flip_flops: int
    multipliers: int

    @property
    def cost(self) -> float:
        return self.luts + self.flip_flops / 2 + self.multipliers * MULTIPLIER_WORTH


def _is_wiring(wire: Wire) -> bool:
    return wire.kind in ("input", "constant", "shr", "shl", "cat") or (
        wire.kind in ("and", "or", "xor") and wire.inputs[1].is_constant
    )


def _delay_and_luts(wire: Wire) -> tuple[float, int]:
    if _is_wiring(wire):
        return 0, 0
    bits = sum(source.changing_bits for source in wire.inputs)
    widest = max(source.changing_bits for source in wire.inputs)
    match wire.kind:
        case "mul":
            return STAGE - 0.5, 0
        case "add" | "sub" | "lt" if bits > 4:
            return 1.7 + 0.04 * widest, widest
        case "eq":
            return _LUT * -(-(bits - 1).bit_length() // 2), -(-bits // 3)
        case "mux" | "digit_times" if wire.changing_bits > 8:
            return _LUT * 1.3, wire.changing_bits  # the condition has far to go
    # Gates on single bits usually share a table with their neighbours.
    return _LUT * (0.5 if wire.width == 1 else 1), wire.changing_bits


def in_order(result: Wire) -> list[Wire]:
    """All that a result depends on, each after its inputs."""
    done: dict[Wire, None] = {}
    pending = [result]
    while pending:
        if missing := [source for source in pending[-1].inputs if source not in done]:
            pending += missing
        else:
            done[pending.pop()] = None
    return list(done)


class Circuit:
    """Each wire is computed as soon as it can be. With more than one stage, the result is a register."""

    def __init__(self, result: Wire) -> None:
        self.result = result
        self.wires = in_order(result)
        self.stage: dict[Wire, int] = {}
        ready: dict[Wire, float] = {}
        self.last_use: dict[Wire, int] = {}
        last_use = self.last_use
        luts = 0
        for wire in self.wires:
            stage, time = max(((self.stage[source], ready[source]) for source in wire.inputs), default=(0, 0))
            delay, size = _delay_and_luts(wire)
            if time and time + delay > STAGE:
                stage, time = stage + 1, 0
            self.stage[wire], ready[wire] = stage, time + delay
            for source in wire.inputs:
                last_use[source] = max(last_use.get(source, 0), stage)
            luts += size
        is_short = self.stage[result] == 0 and ready[result] <= STAGE * 0.75
        self.latency = 0 if is_short else self.stage[result] + 1
        self.delay = ready[result] if is_short else 0.0
        last_use[result] = self.latency
        flip_flops = sum(wire.changing_bits * (last - self.stage[wire]) for wire, last in last_use.items())
        self.area = Area(luts, flip_flops, sum(wire.kind == "mul" for wire in self.wires))

    def build(self, m: Module, inputs: Sequence[Value], name: str) -> Value:
        """`inputs` has a value for each input wire's `amount`."""
        uses = Counter(source for wire in self.wires for source in wire.inputs)
        lines: dict[Wire, _DelayLine] = {}
        assignments: list[Any] = []
        updates: list[Any] = []

        def value_in(stage: int, wire: Wire) -> Value:
            return Const(wire.low) if wire.is_constant else lines[wire].after(stage - self.stage[wire])

        for wire in self.wires:
            if wire.is_constant:
                continue
            stage, shape = self.stage[wire], _shape(wire)
            operands = [value_in(stage, source) for source in wire.inputs]
            value = _fitted(inputs[wire.amount] if wire.kind == "input" else _applied(wire, operands), wire)
            if uses[wire] > 1 or not (_is_wiring(wire) or shape.width == 1):
                signal = Signal(shape, name=f"{name}_{wire.kind}")
                assignments.append(signal.eq(value))
                value = signal
            lines[wire] = line = _DelayLine(value, shape.width)
            updates += line.extend(self.last_use[wire] - stage, f"{name}_s{stage}_{wire.kind}")
        add_unchecked(m, "sync", updates)
        add_unchecked(m, "comb", assignments)
        return value_in(self.latency, self.result)


class _DelayLine:
    """A value now and in later cycles. A simulator moves a machine word as cheaply as a bit."""

    def __init__(self, value: Value, width: int) -> None:
        self._width, self._signed = width, False
        self._taps = {0: value}
        self._places: list[tuple[Signal, int]] = []  # for each later cycle, a register and its first bit

    def extend(self, cycles: int, name: str) -> Iterator[Any]:
        """Gives the registers' assignments."""
        width, self._signed = self._width, cycles > 0 and self._taps[0].shape().signed
        while (count := min(cycles - len(self._places), max(64 // width, 1))) > 0:
            line, source = Signal(count * width, name=name, reset_less=True), self.after(len(self._places))
            yield line.eq(Cat(source, line[:-width]) if count > 1 else source)
            self._places += [(line, start) for start in range(0, count * width, width)]

    def after(self, cycles: int) -> Value:
        if cycles not in self._taps:
            line, start = self._places[cycles - 1]
            tap = line if len(line) == self._width else line[start : start + self._width]
            self._taps[cycles] = tap.as_signed() if self._signed else tap
        return self._taps[cycles]


def cheapest(*results: Wire) -> Wire:
    """Of several ways to compute the same thing."""
    return min(results, key=lambda result: Circuit(result).area.cost)


def _shape(wire: Wire) -> Shape:
    return Shape(wire.width, signed=wire.low < 0)


def _applied(wire: Wire, operands: list[Value]) -> Value:
    match wire.kind:
        case "mux":
            return Mux(*operands)
        case "digit_times":
            code, value = resized(operands[0], Shape(2)), resized(operands[1], _shape(wire))
            return Mux(code[1], Mux(code[0], value.shift_left(1), value), Mux(code[0], 0, ~value))
        case "shr":
            return operands[0].shift_right(wire.amount) if wire.amount else operands[0]
        case "shl":
            return operands[0].shift_left(wire.amount)
        case "cat":
            joined = Cat(resized(operands[0], Shape(wire.amount)), operands[1])
            return joined.as_signed() if operands[1].shape().signed else joined
        case "xor" if wire.inputs[1] is TRUE and wire.width == 1:
            return ~operands[0]
    return _BINARY[wire.kind](*operands)


def resized(value: Value, shape: Shape) -> Value:
    """Extended or wrapped."""
    own = value.shape()
    if own == shape:
        return value
    if (spare := shape.width - own.width) > 0:
        value = Cat(value, value[-1].replicate(spare) if own.signed else Const(0, spare))
    else:
        value = value[: shape.width]
    return value.as_signed() if shape.signed else value


def _fitted(value: Value, wire: Wire) -> Value:
    """Wrapped to the wire's shape. The bits that its range fixes are constants, which synthesis can fold."""
    changing = wire.changing_bits
    if changing == wire.width:
        return resized(value, _shape(wire))
    return Cat(resized(value, Shape(changing)), Const(wire.low >> changing, wire.width - changing))
