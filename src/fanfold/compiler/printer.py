"""Shows a kernel as text. The text holds all of the kernel's meaning, so its hash can key a cache."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterable

from fanfold.compiler import ir
from fanfold.compiler.types import TextLayout


def format_kernel(kernel: ir.Kernel, locations: bool = False) -> str:
    return _Printer(locations).kernel(kernel)


def _constant(constant: ir.Constant) -> str:
    number = constant.number
    if isinstance(number, bool):
        return "true" if number else "false"
    sign = "-" if number != number and math.copysign(1, number) < 0 else ""
    return f"{constant.type}({sign}{number!r})"


def _field(field: ir.Field) -> str:
    conversion = f"!{field.conversion}" if field.conversion else ""
    spec = f":{field.spec!r}" if field.spec else ""
    if isinstance(field.layout, TextLayout):
        return f"{{{field.layout.cls.__name__}{conversion}{spec}}}"
    return f"{{{'' if field.layout.weak else 'np.'}{field.layout.type}{conversion}{spec}}}"


def _failure(failure: ir.Failure) -> str:
    cls = failure.exception
    name = cls.__qualname__ if cls.__module__ == "builtins" else f"{cls.__module__}.{cls.__qualname__}"
    return f"{name}({' '.join(repr(p) if isinstance(p, str) else _field(p) for p in failure.message)})"


def _row(accumulator: ir.Append | ir.Dictionary) -> str:
    places = enumerate(accumulator.types)
    return ", ".join(f"text at {type}" if place in accumulator.texts else str(type) for place, type in places)


class _Printer:
    def __init__(self, locations: bool) -> None:
        self.locations = locations
        self.lines: list[str] = []
        self.names: dict[object, str] = {}
        self.uses_of_name: dict[str, int] = {}
        self.declarations: list[str] = []

    def kernel(self, kernel: ir.Kernel) -> str:
        position = self.define([kernel.position])
        for argument in kernel.arguments:
            if isinstance(argument, ir.Array):
                order = ", swapped" if argument.swapped else ""
                name = self.fresh(argument, "@", argument.name)
                self.declarations.append(f"argument {name}: {argument.type}[unit {argument.unit}{order}]")
            else:
                self.declarations.append(f"argument {self.define([argument])}")
        for accumulator in kernel.accumulators:
            self.accumulator(accumulator, "  ")
        for places in kernel.owners:
            owned, owner = (self.names[kernel.accumulators[place]] for place in places)
            self.lines.append(f"  {owner} owns {owned}")
        for summary in kernel.summaries:
            names = [self.names[each] for each in kernel.accumulators]
            squares = " + ".join(f"{names[place]} * 2**{power}" for place, power in summary.squares)
            extremes = f"{names[summary.least]} to {names[summary.greatest]}"
            self.lines.append(f"  {names[summary.total]} ranges from {extremes}, with squares {squares}")
        self.block(kernel.body, "  ")
        declarations = [f"  {declaration}" for declaration in self.declarations]
        return "\n".join([f"kernel {kernel.name}({position}):", *declarations, *self.lines, ""])

    def fresh(self, thing: object, sigil: str, hint: str) -> str:
        """Names are `%x`, `%x.1`, ... or, without a hint, `%0`, `%1`, ..."""
        if hint and not hint.isidentifier():
            hint = re.sub(r"\W+|^(?=\d)", "_", hint)
        stem = sigil + hint
        uses = self.uses_of_name.get(stem, 0)
        self.uses_of_name[stem] = uses + 1
        name = f"{stem}{uses}" if not hint else f"{stem}.{uses}" if uses else stem
        self.names[thing] = name
        return name

    def define(self, values: Iterable[ir.Value]) -> str:
        return ", ".join([f"{self.fresh(value, '%', value.name)}: {value.type}" for value in values])

    def value(self, value: ir.Value) -> str:
        if name := self.names.get(value):
            return name
        if isinstance(value, ir.Constant):
            return _constant(value)
        if isinstance(value, ir.Undefined):
            return "undefined"
        return self.fresh(value, "%?", value.name)  # not defined: the verifier's business

    def values(self, values: Iterable[ir.Value]) -> str:
        return ", ".join(map(self.value, values))

    def buffer(self, buffer: ir.Buffer) -> str:
        match buffer:
            case ir.AddressOf():
                return f"address of {self.buffer(buffer.target)}"
            case ir.Bytes():
                return "bytes"
            case ir.Sieve():
                return f"sieve({self.buffer(buffer.tables)}, {buffer.depth})"
            case ir.Matches():
                spans = (f"{low}" if low == high else f"{low}-{high}" for low, high in buffer.ranges)
                return f"matches({', '.join(spans)})"
        if name := self.names.get(buffer):
            return name
        name = self.fresh(buffer, "@", buffer.name)
        if isinstance(buffer, ir.Table):
            digest = hashlib.sha256(buffer.data.tobytes()).hexdigest()[:32]
            self.declarations.append(f"table {name}: {buffer.type}[{buffer.data.size}] sha256 {digest}")
        elif isinstance(buffer, ir.Local):
            self.declarations.append(f"local {name}: {buffer.type}[{buffer.size}]")
        return name

    def accumulator(self, accumulator: ir.Accumulator, indent: str) -> None:
        keys = "" if accumulator.keys is None else f"[{accumulator.keys}]"
        head = f"{indent}accumulator {self.fresh(accumulator, '$', accumulator.name)}{keys}"
        match accumulator:
            case ir.Sum():
                self.lines.append(f"{head} = sum of {accumulator.type}")
            case ir.Least():
                row = ", ".join(map(str, accumulator.types))
                stops = ", stops" if accumulator.stops else ""
                self.lines.append(f"{head} = least {accumulator.keep} of ({row}){stops}")
            case ir.Append():
                cells = f", {accumulator.cells} cells" if accumulator.cells > 1 else ""
                kept = f", keep {accumulator.keep}" if accumulator.keep else ""
                order = ", descending" if accumulator.descending else ""
                self.lines.append(f"{head} = append of ({_row(accumulator)}){cells}{kept}{order}")
            case ir.Dictionary():
                self.lines.append(f"{head} = dictionary of {accumulator.capacity} of ({_row(accumulator)})")
            case ir.Fold():
                left, right = self.define(accumulator.left), self.define(accumulator.right)
                self.lines.append(f"{head} = fold of ({left}), ({right}):")
                self.block(accumulator.body, indent + "  ")

    def block(self, block: ir.Block, indent: str) -> None:
        for statement in block.statements:
            line = indent + self.head(statement)
            if self.locations and (location := statement.location):
                line = f"{line:<72}  # {location.file}:{location.line}"
            self.lines.append(line)
            if not isinstance(statement, ir.Op):
                self.nested(statement, indent)
        if block.outputs:
            self.lines.append(f"{indent}output {self.values(block.outputs)}")

    def head(self, statement: ir.Statement) -> str:
        results = self.define(ir.results_of(statement))
        return f"{results} = {self.action(statement)}" if results else self.action(statement)

    def action(self, statement: ir.Statement) -> str:
        match statement:
            case ir.Op():
                return f"{statement.opcode} {self.values(statement.operands)}"
            case ir.Load():
                return f"{self.buffer(statement.buffer)}[{self.value(statement.index)}]"
            case ir.Store():
                element = f"{self.buffer(statement.buffer)}[{self.value(statement.index)}]"
                return f"{element} = {self.value(statement.value)}"
            case ir.Check():
                operands = f" with {self.values(statement.operands)}" if statement.operands else ""
                return f"check {self.value(statement.condition)} else {_failure(statement.failure)}{operands}"
            case ir.Emit():
                key = "" if statement.key is None else f"[{self.value(statement.key)}]"
                target = self.names.get(statement.accumulator, "$?")
                return f"emit {target}{key} <- {self.values(statement.values)}"
            case ir.Intern():
                return (
                    f"intern {self.names.get(statement.dictionary, '$?')} <- {self.values(statement.values)}"
                )
            case ir.Call():
                return f"call {statement.subroutine.name}({self.values(statement.operands)})"
            case ir.If():
                return f"if {'rarely ' if statement.rare else ''}{self.value(statement.condition)}:"
            case ir.Loop():
                limit = "" if statement.count is None else f" below {self.value(statement.count)}"
                pairs = zip(statement.carried, statement.initial, strict=True)
                carried = ", ".join(f"{self.define([value])} = {self.value(first)}" for value, first in pairs)
                return f"loop {self.define([statement.index])}{limit}{carried and ' carrying '}{carried}:"
            case ir.Spread():
                totals = ", ".join(map(self.buffer, statement.totals))
                count = self.value(statement.count)
                return f"spread {self.define([statement.index])} below {count} into ({totals}):"

    def nested(self, statement: ir.Statement, indent: str) -> None:
        inner = indent + "  "
        match statement:
            case ir.If():
                self.block(statement.then, inner)
                if statement.otherwise.statements or statement.otherwise.outputs:
                    self.lines.append(f"{indent}else:")
                    self.block(statement.otherwise, inner)
            case ir.Loop():
                self.block(statement.body, inner)
            case ir.Spread():
                for accumulator in statement.accumulators:
                    self.accumulator(accumulator, inner)
                self.block(statement.body, inner)
