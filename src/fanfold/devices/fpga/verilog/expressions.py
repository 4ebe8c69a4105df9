"""Amaranth values as Verilog expressions.

Verilog widens an operand to suit its context. Here every expression is unsigned and has exactly the width
that its context asks for, so that rule never applies.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from amaranth.hdl import ClockSignal, Const, ResetSignal, Shape, Signal, Value
from amaranth.hdl._ast import Concat, Operator, Part, Slice, SwitchValue

from fanfold.devices.fpga.verilog.names import Names

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_REDUCTIONS = {"b": "|", "r|": "|", "r&": "&", "r^": "^"}
_LONGEST_INLINE = 160


def literal(number: int, width: int) -> str:
    number &= (1 << width) - 1
    return f"{width}'d{number}" if number < 1024 else f"{width}'h{number:x}"


def selection(name: str, size: int, start: int, width: int) -> str:
    if width == size:
        return name
    return f"{name}[{start}]" if width == 1 else f"{name}[{start + width - 1}:{start}]"


def concatenation(lowest_first: Sequence[str]) -> str:
    return lowest_first[0] if len(lowest_first) == 1 else "{" + ", ".join(reversed(lowest_first)) + "}"


class Expressions:
    """For one module. Values are known by identity, so they must outlive this."""

    def __init__(self, ports: dict[str, Signal], clock: str, reset: str) -> None:
        self.names = Names({*ports, clock, reset})
        self.signals = {id(signal): (name, signal) for name, signal in ports.items()}
        self.wires: dict[str, str] = {}
        self.widths: dict[str, int] = {}
        self.resetting = f"(!{reset})" if reset.endswith("n") else reset
        self._clock = clock
        self._named: dict[tuple[str, int], str] = {}
        self._texts: dict[tuple[int, int], str] = {}
        self._shapes: dict[int, Shape] = {}

    def name(self, signal: Signal) -> str:
        if id(signal) not in self.signals:
            self.signals[id(signal)] = self.names.fresh(signal.name), signal
        return self.signals[id(signal)][0]

    def shape(self, value: Value) -> Shape:
        if id(value) not in self._shapes:
            self._shapes[id(value)] = value.shape()
        return self._shapes[id(value)]

    def wire(self, text: str, width: int, hint: str = "t") -> str:
        """A name for the expression."""
        if text.isidentifier():
            return text
        if (text, width) not in self._named:
            self._named[text, width] = name = self.names.fresh(hint)
            self.wires[name], self.widths[name] = text, width
        return self._named[text, width]

    def bits(self, value: Value, start: int, width: int) -> str:
        """Some of the value's bits, at least one. Past its end they are its sign."""
        if type(value) is Signal and not start and width == len(value):
            return self.name(value)
        shape = self.shape(value)
        size = shape.width
        if isinstance(value, Const) or not size:
            return literal(value.value >> start if size else 0, width)
        if start + width > size:
            excess = min(start + width - size, width)
            fill = f"{{{excess}{{{self.bits(value, size - 1, 1)}}}}}" if shape.signed else literal(0, excess)
            return fill if excess == width else concatenation([self.bits(value, start, width - excess), fill])
        match value:
            case Signal():
                return selection(self.name(value), size, start, width)
            case Slice():
                return self.bits(value.value, value.start + start, width)
            case Operator(operator="u" | "s" | "+", operands=(operand,)):
                return self.bits(operand, start, width)
            case Operator(operator=">>", operands=(operand, Const() as amount)):
                return self.bits(operand, start + amount.value, width)
            case Concat():
                return concatenation(list(self._pieces(value.parts, start, start + width)))
            case ClockSignal(domain="sync"):
                return self._clock
            case ResetSignal(domain="sync"):
                return self.resetting
        if start:
            return selection(self.wire(self._low(value, size), size), size, start, width)
        return self._low(value, width)

    def whole(self, value: Value) -> str:
        return self.bits(value, 0, max(self.shape(value).width, 1))

    def matches(self, test: Value, patterns: Sequence[str] | None) -> str:
        """One bit. A pattern is of 0, 1 and -, highest first, and None matches anything."""
        if patterns is None:
            return "1'd1"
        terms = [self._matches(test, pattern) for pattern in patterns] or ["1'd0"]
        return terms[0] if len(terms) == 1 else f"({' | '.join(terms)})"

    def _matches(self, test: Value, pattern: str) -> str:
        cared = pattern.strip("-")
        if not cared:
            return "1'd1"
        width = len(cared)
        text = self.bits(test, len(pattern) - len(pattern.rstrip("-")), width)
        if width == 1:
            return text if cared == "1" else f"(!{text})"
        if "-" in cared:
            text = f"({text} & {literal(int(cared.replace('0', '1').replace('-', '0'), 2), width)})"
        return f"({text} == {literal(int(cared.replace('-', '0'), 2), width)})"

    def _pieces(self, parts: Iterable[Value], start: int, stop: int) -> Iterable[str]:
        runs: list[list[Any]] = []
        offset = 0
        for part in parts:
            size = self.shape(part).width
            low, high = max(start, offset), min(stop, offset + size)
            offset += size
            if low < high:
                text = self.bits(part, low - offset + size, high - low)
                if runs and runs[-1][0] == text:
                    runs[-1][1] += 1
                else:
                    runs.append([text, 1])
        return (text if count == 1 else f"{{{count}{{{text}}}}}" for text, count in runs)

    def _low(self, value: Value, width: int) -> str:
        """The low bits of a computed value. One that is used again, or is long, gets a name."""
        key = id(value), width
        text = self._texts.get(key) or self._computed(value, width)
        if key in self._texts or len(text) > _LONGEST_INLINE:
            text = self.wire(text, width)
        self._texts[key] = text
        return text

    def _computed(self, value: Value, width: int) -> str:
        match value:
            case Operator(operator="~" | "-" as symbol, operands=(a,)):
                return f"({symbol}{self.bits(a, 0, width)})"
            case Operator(operator=symbol, operands=(a,)):
                if not self.shape(a).width:
                    return literal(symbol == "r&", 1)
                return (
                    self.whole(a) if self.shape(a).width == 1 else f"({_REDUCTIONS[symbol]}{self.whole(a)})"
                )
            case Operator(operator="*", operands=(a, b)) if self.shape(value).signed:
                # Marked as signed, so that synthesis sees how narrow the factors are.
                return f"{{$signed({self.bits(a, 0, width)}) * $signed({self.bits(b, 0, width)})}}"
            case Operator(operator="+" | "-" | "*" | "&" | "|" | "^" as symbol, operands=(a, b)):
                return f"({self.bits(a, 0, width)} {symbol} {self.bits(b, 0, width)})"
            case Operator(operator="<<", operands=(a, b)):
                return f"({self.bits(a, 0, width)} << {self.whole(b)})"
            case Operator(operator=">>", operands=(a, b)):
                return self._shifted(a, self.whole(b), width)
            case Operator(operator=symbol, operands=(a, b)) if symbol in _COMPARISONS:
                return self._compared(symbol, a, b)
            case Part():
                amount = self.whole(value.offset)
                if value.stride != 1:
                    size = self.shape(value.offset).width + value.stride.bit_length()
                    amount = f"({self.bits(value.offset, 0, size)} * {literal(value.stride, size)})"
                return self._shifted(value.value, amount, width)
            case SwitchValue():
                return self._chosen(value, width)
        raise NotImplementedError(f"no Verilog for {value!r}")

    def _shifted(self, value: Value, amount: str, width: int) -> str:
        size = max(self.shape(value).width, width)
        text = self.bits(value, 0, size)
        text = f"{{$signed({text}) >>> {amount}}}" if self.shape(value).signed else f"({text} >> {amount})"
        return text if size == width else selection(self.wire(text, size), size, 0, width)

    def _compared(self, symbol: str, a: Value, b: Value) -> str:
        shapes = self.shape(a), self.shape(b)
        signed = any(shape.signed for shape in shapes)
        size = max(1, *(shape.width + (signed and not shape.signed) for shape in shapes))
        left, right = self.bits(a, 0, size), self.bits(b, 0, size)
        if signed and symbol not in ("==", "!="):
            return f"($signed({left}) {symbol} $signed({right}))"
        return f"({left} {symbol} {right})"

    def _chosen(self, value: SwitchValue, width: int) -> str:
        text = literal(0, width)
        for patterns, choice in reversed(value.cases):
            chosen = self.bits(choice, 0, width)
            if patterns is None:
                text = chosen
            elif patterns == ("0",):
                text = f"({self.whole(value.test)} ? {text} : {chosen})"
            else:
                text = f"({self.matches(value.test, patterns)} ? {chosen} : {text})"
        return text


def span(width: int) -> str:
    """A declaration's range. Even one bit has one, so that it can be indexed."""
    return f"[{width - 1}:0] "
