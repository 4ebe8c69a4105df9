"""Writes a scheduled pipeline out as Amaranth. Signals carry the user's names and source lines."""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from fanfold.compiler import ir
from fanfold.devices.fpga.pipeline.assembly import Pipeline
from fanfold.devices.fpga.pipeline.delays import NO_COLLISIONS, Delays
from fanfold.devices.fpga.pipeline.netlist import ONE, Cell, Kind, Net, Word
from fanfold.devices.fpga.pipeline.storage import Ram, Rom

_EXPRESSIONS: dict[Kind, Any] = {
    Kind.NOT: operator.invert,
    Kind.AND: operator.and_,
    Kind.OR: operator.or_,
    Kind.XOR: operator.xor,
    Kind.MUX: Mux,
    Kind.ADD: operator.add,
    Kind.SUB: operator.sub,
    Kind.EQUAL: operator.eq,
    Kind.LESS: operator.lt,
}
_ANY_STAGE = -1


def identifier(name: str, otherwise: str = "value") -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII) or otherwise


class Rendering:
    """`sources` has each input and static. `writers` has en, addr and data for each of `filled_roms`."""

    def __init__(
        self, m: Module, pipeline: Pipeline, sources: Mapping[Cell, Value], writers: Mapping[Rom, Any]
    ) -> None:
        self.m = m
        self.pipeline = pipeline
        self.sources = sources
        self.delays = Delays(m)
        self.places: dict[tuple[Net, int], tuple[Value, int]] = {}  # by net and stage: a value, and its bit
        self.outputs: dict[Cell, list[Value]] = {}
        self.memories: dict[Rom | Ram, Memory] = {rom: self.rom(rom, writers) for rom in pipeline.roms}
        self.memories |= {ram: self.ram(ram) for ram in pipeline.rams}
        schedule = pipeline.schedule
        self.states = {
            cell: self.signal(cell, len(cell.outputs), reset_less=True)
            for cell in schedule.stages
            if cell.kind is Kind.STATE
        }
        for cell, lines in schedule.waits().items():
            value = self.cell(cell, schedule.stages[cell])
            if value is not None:
                self.place(
                    cell.outputs, _ANY_STAGE if cell.kind is Kind.STATIC else schedule.births[cell], value
                )
            for (start, stop), nets in lines.items():
                word, name = tuple(nets), identifier(cell.name, cell.kind.value)
                self.place(word, stop, self.delays.delayed(self.word(word, start), stop - start, name, start))

    def place(self, word: Word, stage: int, value: Value) -> None:
        self.places.update(((net, stage), (value, bit)) for bit, net in enumerate(word))

    def word(self, word: Word, stage: int) -> Value:
        # Each run is a value, or None for a constant; a first bit, or the constant; a length; and a step.
        runs: list[list[Any]] = []
        for net in word:
            value, bit = (
                (None, net) if net <= ONE else self.places.get((net, stage)) or self.places[net, _ANY_STAGE]
            )
            if runs and runs[-1][0] is value:
                run = runs[-1]
                if value is None:
                    run[1:3] = run[1] | bit << run[2], run[2] + 1
                    continue
                step = bit - run[1] if run[2] == 1 else run[3]
                if step in (0, 1) and bit == run[1] + step * run[2]:
                    run[2:] = run[2] + 1, step
                    continue
            runs.append([value, bit, 1, 1])
        pieces = [_piece(*run) for run in runs]
        return pieces[0] if len(pieces) == 1 else Cat(*pieces)

    def signal(self, cell: Cell, width: int, *, reset_less: bool = False) -> Signal:
        signal = Signal(width, name=identifier(cell.name, cell.kind.value), reset_less=reset_less)
        if cell.location:
            signal.src_loc = cell.location.file, cell.location.line
        return signal

    def cell(self, cell: Cell, stage: int) -> Value | None:
        m, inputs = self.m, [self.word(word, stage) for word in cell.inputs]
        match cell.kind:
            case Kind.STATIC | Kind.INPUT:
                return self.sources[cell]
            case Kind.STATE:
                return self.states[cell]
            case Kind.FEEDBACK:
                m.d.sync += self.states[cell.detail].eq(inputs[0])
                return None
            case Kind.OUTPUT:
                registers = [
                    self.signal(cell, len(value), reset_less=value is not inputs[0]) for value in inputs
                ]
                m.d.sync += [
                    register.eq(value)
                    for register, value in zip(registers, inputs, strict=True)
                    if len(value)
                ]
                self.outputs[cell] = list(registers)
                return None
            case Kind.READ:
                reader = self.memories[cell.detail].read_port()
                m.d.comb += reader.addr.eq(inputs[0])
                value = reader.data
            case Kind.PORT:
                value = self.port(cell, stage, *inputs)
            case Kind.OPERATOR:
                pairs = zip(inputs, cell.detail.operands, strict=True)
                operands = (value.as_signed() if known.shape.signed else value for value, known in pairs)
                value = cell.detail.operator.build(
                    m, *operands, name=identifier(cell.name, cell.detail.opcode)
                )
            case _:
                value = _EXPRESSIONS[cell.kind](*inputs)
        signal = self.signal(cell, len(cell.outputs))
        m.d.comb += signal.eq(value) if cell.outputs else []
        return signal

    def slot(self, stage: int) -> Value:
        """Which of the ring's places is passing this stage."""
        return self.delays.counter(self.pipeline.schedule.period, stage)

    def port(self, cell: Cell, stage: int, index: Value, data: Value, writes: Value) -> Value:
        memory = self.memories[cell.detail]
        address = Signal(range(memory.depth), name=f"{identifier(cell.detail.local.name)}_address")
        self.m.d.comb += address.eq(Cat(index, self.slot(stage)))
        if any(cell.inputs[2]):
            writer = memory.write_port()
            self.m.d.comb += [writer.addr.eq(address), writer.data.eq(data), writer.en.eq(writes)]
        if not cell.outputs:
            return Const(0)
        # With one address, and never both enabled, a reader and a writer are one port of a block RAM.
        reader = memory.read_port()
        self.m.d.comb += [reader.addr.eq(address), reader.en.eq(~writes)]
        return reader.data

    def ram(self, ram: Ram) -> Memory:
        memory = Memory(shape=ram.width, depth=ram.depth * self.pipeline.copies, init=[], attrs=NO_COLLISIONS)
        self.m.submodules[f"{identifier(ram.local.name, 'local')}_{self.pipeline.rams.index(ram)}_copies"] = (
            memory
        )
        return memory

    def rom(self, rom: Rom, writers: Mapping[Rom, Any]) -> Memory:
        buffer, init = rom.view.buffer, []
        if isinstance(buffer, ir.Table):
            init = buffer.data.view(np.dtype(f"u{buffer.data.itemsize}")).tolist()
        memory = Memory(shape=rom.view.bits, depth=rom.depth, init=init, attrs=NO_COLLISIONS)
        self.m.submodules[f"{identifier(rom.view.name, 'table')}_{self.pipeline.roms.index(rom)}"] = memory
        if rom in writers:
            port, given = memory.write_port(), writers[rom]
            self.m.d.comb += [port.addr.eq(given.addr), port.data.eq(given.data), port.en.eq(given.en)]
        return memory


def _piece(value: Value | None, first: int, length: int, step: int) -> Value:
    if value is None:
        return Const(first, length)
    if not step:
        return value[first].replicate(length)
    return value if length == len(value) else value[first : first + length]
