"""A component and all its submodules as one Verilog module. It has one clock, and a synchronous reset."""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import Any

from amaranth.hdl import Const, Fragment, Instance, MemoryInstance, Signal, Value
from amaranth.lib import wiring

from fanfold.devices.fpga.verilog.assignments import ALWAYS, Assignment, assignments, targets
from fanfold.devices.fpga.verilog.expressions import Expressions, concatenation, literal, selection, span
from fanfold.devices.fpga.verilog.inlining import declared_in_order, inlined


def verilog_module(name: str, component: wiring.Component, clock: str = "clk", reset: str = "rst") -> str:
    """Ports are named for their paths in the signature, joined by `_`. Those with no bits are left out.

    A reset whose name ends in `n` is active low.
    """
    ports, inputs = {}, set()
    for path, member, value in component.signature.flatten(component):
        if isinstance(signal := Value.cast(value), Signal) and len(signal):
            ports["_".join(map(str, path))] = signal
            if member.flow == wiring.In:
                inputs.add(id(signal))
    writer = _Writer(Expressions(ports, clock, reset), clock, reset)
    fragment = Fragment.get(component, None)
    writer.visit(fragment, name)
    return writer.text(name, ports, inputs)


class _Writer:
    def __init__(self, terms: Expressions, clock: str, reset: str) -> None:
        self.terms, self.clock, self.reset = terms, clock, reset
        self.combinational: defaultdict[int, list[Assignment]] = defaultdict(list)
        self.clocked: defaultdict[int, list[str]] = defaultdict(list)
        self.declarations: list[str] = []
        self.blocks: list[str] = []
        self.made: list[Value] = []  # kept alive, because `terms` knows values by identity

    def visit(self, fragment: Any, name: str) -> None:
        if isinstance(fragment, MemoryInstance):
            self.memory(fragment, self.terms.names.fresh(name))
        elif isinstance(fragment, Instance):
            self.instance(fragment, self.terms.names.fresh(name))
        for domain, statements in fragment.statements.items():
            assert domain in ("comb", "sync"), f"there is one clock, and no domain {domain}"
            for each in assignments(statements, self.terms):
                if domain == "comb":
                    self.combinational[id(each.signal)].append(each)
                    self.terms.name(each.signal)
                else:
                    self.register(each)
        for inner, inner_name, _ in fragment.subfragments:
            self.visit(inner, inner_name or "part")

    def register(self, each: Assignment) -> None:
        target = selection(self.terms.name(each.signal), len(each.signal), each.start, each.width)
        source = self.terms.bits(each.source, each.offset, each.width)
        self.clocked[id(each.signal)].append(f"{_guard(each.condition)}{target} <= {source};")

    def driven(self, target: Value, hint: str, kind: str) -> str:
        """A new net, which the target follows."""
        self.made.append(net := Signal(len(target), name=hint))
        name = self.terms.names.fresh(hint)
        self.terms.signals[id(net)] = name, net
        self.declarations.append(f"{kind} {span(len(net))}{name};")
        for each in targets(target, net, self.terms):
            self.combinational[id(each.signal)].append(each)
            self.terms.name(each.signal)
        return name

    def memory(self, memory: Any, name: str) -> None:
        terms, depth = self.terms, memory._data.depth
        ports = memory._read_ports + memory._write_ports
        width = len(ports[0]._data) if ports else 0
        if not width or not depth:
            return
        self.declarations.append(f"{_attributes(memory._attrs)}reg {span(width)}{name} [0:{depth - 1}];")
        index = terms.names.fresh("i")
        rows = [f"for ({index} = 0; {index} < {depth}; {index} = {index} + 1) {name}[{index}] = 0;"]
        rows += [
            f"{name}[{at}] = {literal(row, width)};" for at, row in enumerate(memory._data.init._raw) if row
        ]
        # Yosys takes long over zeros, which is what a RAM holds anyway.
        rows[:1] = rows[:1] if len(rows) > 1 else []
        self.blocks += [f"integer {index};", *_block("initial", rows)] if rows else []

        writes, lines = [], []
        for port in memory._write_ports:
            address, size = terms.whole(port._addr), port._granularity
            lanes = [
                (terms.bits(port._en, lane, 1), lane * size, terms.bits(port._data, lane * size, size))
                for lane in range(len(port._en))
            ]
            writes.append((address, size, lanes))
            for enable, start, data in lanes:
                lines.append(
                    f"{_guard(enable)}{selection(f'{name}[{address}]', width, start, size)} <= {data};"
                )
        for port in memory._read_ports:
            address = terms.whole(port._addr)
            if port._domain == "comb":
                self.blocks.append(f"assign {self.driven(port._data, name, 'wire')} = {name}[{address}];")
                continue
            read = self.driven(port._data, name, "reg")
            steps = [f"{read} <= {name}[{address}];"]
            for written, size, lanes in (writes[place] for place in port._transparent_for):
                for enable, start, data in lanes:
                    target = selection(read, width, start, size)
                    steps.append(f"if ({enable} && {address} == {written}) {target} <= {data};")
            lines += _block(_guard(terms.whole(port._en)).strip(), steps)
        self.blocks += _block(f"always @(posedge {self.clock})", lines)

    def instance(self, instance: Any, name: str) -> None:
        settings = ", ".join(f".{key}({_constant(value)})" for key, value in instance.parameters.items())
        connections = [
            f"    .{port}({self.terms.whole(value) if kind == 'i' else self.driven(value, port, 'wire')})"
            for port, (value, kind) in instance.ports.items()
            if len(value)
        ]
        header = f"{_attributes(instance.attrs)}{instance.type} {f'#({settings}) ' * bool(settings)}{name} ("
        self.blocks += [header, *",\n".join(connections).splitlines(), ");"]

    def value_of(self, signal: Signal, writes: list[Assignment]) -> str:
        cuts = {0, len(signal), *(each.start + step for each in writes for step in (0, each.width))}
        pieces = []
        for start, stop in itertools.pairwise(sorted(cuts)):
            text = literal(signal.init >> start, stop - start)
            for each in writes:
                if each.start <= start < each.start + each.width:
                    source = self.terms.bits(each.source, each.offset + start - each.start, stop - start)
                    text = source if each.condition == ALWAYS else f"({each.condition} ? {source} : {text})"
            pieces.append(text)
        return concatenation(pieces)

    def text(self, name: str, ports: dict[str, Signal], inputs: set[int]) -> str:
        terms, made = self.terms, set(map(id, self.made))
        values = {key: self.value_of(writes[0].signal, writes) for key, writes in self.combinational.items()}
        header = [f"input wire {self.clock}", f"input wire {self.reset}"]
        declarations, assigned, resets = [], [], []
        for key, (own, signal) in terms.signals.items():
            width, initial = len(signal), literal(signal.init, len(signal))
            if key in self.clocked:
                declared = f"reg {span(width)}{own} = {initial}"
                resets += [] if signal.reset_less else [f"{own} <= {initial};"]
            else:
                declared = f"wire {span(width)}{own}"
            if own in ports:
                header.append(f"{'input' if key in inputs else 'output'} {declared}")
                if not (key in inputs or key in self.clocked):
                    assigned.append(f"assign {own} = {values.get(key, initial)};")
            elif key in self.clocked:
                declarations.append(f"{_attributes(signal.attrs)}{declared};")
            elif key not in made:
                terms.wires[own], terms.widths[own] = values.get(key, initial), width
        # With a pipeline's last stage first, a simulator can update its registers in place.
        updates = [line for lines in reversed(self.clocked.values()) for line in lines]
        clocked = _block(
            f"always @(posedge {self.clock})", updates + _block(f"if ({terms.resetting})", resets)
        )
        wires, logic = inlined(terms.wires, "\n".join(_indented([*assigned, *self.blocks, *clocked])))
        declarations += self.declarations + declared_in_order(wires, terms.widths)
        listed = ",\n".join(_indented(header))
        return "\n".join([f"module {name} (", listed, ");", *_indented(declarations), logic, "endmodule", ""])


def _guard(condition: str) -> str:
    return "" if condition == ALWAYS else f"if ({condition}) "


def _block(header: str, lines: list[str]) -> list[str]:
    return [f"{header} begin".lstrip(), *_indented(lines), "end"] if lines else []


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _constant(value: object) -> str:
    if isinstance(value, Const):
        return literal(value.value, len(value))
    return f'"{value}"' if isinstance(value, str) else str(int(value))  # type: ignore[call-overload]


def _attributes(attributes: dict[str, object]) -> str:
    listed = ", ".join(f"{key} = {_constant(value)}" for key, value in attributes.items())
    return f"(* {listed} *) " if listed else ""
