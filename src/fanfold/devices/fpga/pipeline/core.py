"""A core's ports, and the handshakes around its pipeline."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from amaranth.hdl import Cat, Const, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from fanfold.compiler import ir
from fanfold.devices.fpga.operators import Known
from fanfold.devices.fpga.pipeline.assembly import Pipeline
from fanfold.devices.fpga.pipeline.netlist import Cell, width_of
from fanfold.devices.fpga.pipeline.rendering import Rendering, identifier
from fanfold.devices.fpga.pipeline.reordering import WINDOW, Reorderer
from fanfold.devices.fpga.pipeline.staging import POSITION_BITS
from fanfold.devices.fpga.pipeline.storage import Rom


class MemoryPort:
    """Through which the host fills a memory."""

    def __init__(self, rom: Rom) -> None:
        name = identifier(rom.view.name)
        self.en = Signal(name=f"{name}_write")
        self.addr = Signal(range(rom.depth), name=f"{name}_address")
        self.data = Signal(rom.view.bits, name=f"{name}_data")


class RowPort:
    """Rows for one accumulator, from registers. They cannot be refused."""

    def __init__(self, accumulator: ir.Accumulator, columns: Sequence[Known]) -> None:
        name = identifier(accumulator.name)
        self.valid, self.present = Signal(name=f"{name}_valid"), Signal(name=f"{name}_present")
        self.key = Signal(range(max(accumulator.keys or 0, 2)), name=f"{name}_key")
        self.position = Signal(POSITION_BITS, name=f"{name}_position")
        self.values = [Signal(known.shape, name=f"{name}_{place}") for place, known in enumerate(columns)]


class _Params:
    """One pipeline's registers and memories."""

    def __init__(self, pipeline: Pipeline) -> None:
        statics = pipeline.statics.values()
        self.registers = {
            cell: Signal(len(cell.outputs), name=identifier(cell.name, "param")) for cell in statics
        }
        self.memories = {rom: MemoryPort(rom) for rom in pipeline.filled_roms}


class Core(wiring.Component):
    """Takes records while it has `room`. Its other ports are the lists `registers`, `memories` and `rows`.

    `failed` pulses for a record that fails a check. That record may go on to emit anything, and never end,
    so the core must then be reset. It is `busy` for a while after a reset, as it flushes its stages.
    """

    records: Any
    room: Signal
    busy: Signal
    failed: Signal
    failed_position: Signal

    def __init__(
        self,
        kernel: ir.Kernel,
        mapper: Pipeline,
        folds: Mapping[int, Pipeline],
        columns: Sequence[Sequence[Known]],
    ) -> None:
        bits = sum(load.result.type.bits for load in mapper.fields)
        record = stream.Signature(data.StructLayout({"position": POSITION_BITS, "data": bits}))
        flags = {"room": In(1), "busy": Out(1), "failed": Out(1), "failed_position": Out(POSITION_BITS)}
        super().__init__({"records": In(record), **flags})
        self._kernel, self._mapper, self._folds = kernel, mapper, folds
        self._params = {pipeline: _Params(pipeline) for pipeline in (mapper, *folds.values())}
        self.registers = [signal for params in self._params.values() for signal in params.registers.values()]
        self.memories = [port for params in self._params.values() for port in params.memories.values()]
        self.rows = list(map(RowPort, kernel.accumulators, columns))

    def combiner(self, place: int) -> Callable[[int], Combiner]:
        """Makes, for a width of tag, the function of the Fold that has this place among the accumulators."""
        fold, pipeline = self._kernel.accumulators[place], self._folds[place]
        assert isinstance(fold, ir.Fold)
        return functools.partial(Combiner, fold, pipeline, self._params[pipeline])

    def elaborate(self, platform: object) -> Module:
        m, pipeline, records = Module(), self._mapper, self.records
        reorderer = Reorderer() if "ticket" in pipeline.inputs else None
        accepted, entering = Signal(name="accepted"), Signal(name="entering")
        running, occupied = _flush(m, max(pipeline.schedule.depth, WINDOW * bool(reorderer)), entering)
        inputs: dict[object, Value] = {
            "accepted": accepted,
            "room": self.room,
            "position": records.payload.position,
        }
        inputs["ticket"] = reorderer.ticket if reorderer else Const(0)
        offset = 0
        for load in pipeline.fields:
            inputs[load.result] = records.payload.data[offset : offset + width_of(load.result)]
            offset += load.result.type.bits
        rendering = _render(m, pipeline, self._params[pipeline], inputs, running)

        came_round = rendering.word((pipeline.occupied,), 0) if pipeline.occupied else Const(0)
        conditions = [running, self.room, ~came_round, *([reorderer.has_room] if reorderer else [])]
        if pipeline.copies < pipeline.schedule.period:
            conditions.append(rendering.slot(0) < pipeline.copies)
        m.d.comb += [
            records.ready.eq(Cat(*conditions).all()),
            accepted.eq(records.valid & records.ready),
            entering.eq(accepted | came_round),
            self.busy.eq(occupied | (reorderer.busy if reorderer else 0)),
        ]

        outputs = {key: rendering.outputs[cell] for key, cell in pipeline.outputs.items()}
        if "failure" in outputs:
            m.d.comb += _assignments((self.failed, self.failed_position), outputs["failure"])
        for accumulator, row in zip(self._kernel.accumulators, self.rows, strict=True):
            if accumulator in outputs:
                valid, ticket, *words = outputs[accumulator]
                if reorderer and len(ticket):
                    valid, words = reorderer.in_order(m, valid, ticket, words, running)
                m.d.comb += _assignments(
                    (row.valid, row.key, row.position, row.present, *row.values), (valid, *words)
                )
        if reorderer:
            reorderer.count(m, accepted, self.room & running)
        return m


class Combiner(wiring.Component):
    """A reducer's function. A pair's `values`, `failed` and tag come `latency` cycles later, with `done`."""

    valid: Signal
    left: list[Signal]
    right: list[Signal]
    tag: Signal
    done: Signal
    values: list[Signal]
    done_tag: Signal
    failed: Signal

    def __init__(self, fold: ir.Fold, pipeline: Pipeline, params: _Params, tag_width: int) -> None:
        super().__init__(
            {
                "valid": In(1),
                "tag": In(tag_width),
                "done": Out(1),
                "done_tag": Out(tag_width),
                "failed": Out(1),
            }
        )
        self._fold, self._pipeline, self._params = fold, pipeline, params
        self.latency = pipeline.schedule.depth
        self.left, self.right, self.values = (
            [
                Signal(Known.of(value.type).shape, name=f"{side}_{place}")
                for place, value in enumerate(fold.left)
            ]
            for side in ("left", "right", "combined")
        )

    def elaborate(self, platform: object) -> Module:
        m, fold, pipeline = Module(), self._fold, self._pipeline
        inputs: dict[object, Value] = dict(zip(fold.left + fold.right, self.left + self.right, strict=True))
        inputs["accepted"] = self.valid
        rendering = _render(m, pipeline, self._params, inputs, Const(1))
        # The valid bits are reset, so that a pair may follow a reset at once.
        pairs = Signal(self.latency, name="pairs")
        m.d.sync += pairs.eq(Cat(self.valid, pairs))
        m.d.comb += _assignments((self.failed, *self.values), rendering.outputs[pipeline.outputs["result"]])
        m.d.comb += self.done.eq(pairs[-1])
        if len(self.tag):
            m.d.comb += self.done_tag.eq(rendering.delays.delayed(self.tag, self.latency, "tag"))
        return m


def _render(
    m: Module, pipeline: Pipeline, params: _Params, inputs: Mapping[object, Value], running: Value
) -> Rendering:
    sources: dict[Cell, Value] = {cell: inputs[key].as_unsigned() for key, cell in pipeline.inputs.items()}
    return Rendering(m, pipeline, {**sources, **params.registers, pipeline.running: running}, params.memories)


def _assignments(targets: Iterable[Value], sources: Iterable[Value]) -> list[Any]:
    return [target.eq(source) for target, source in zip(targets, sources, strict=True) if len(source)]


def _flush(m: Module, cycles: int, entering: Value) -> tuple[Signal, Signal]:
    """Whether the stages have been flushed since the last reset, and whether any may hold something.

    This spares every register of the pipeline its reset, and lets valid bits wait in RAM.
    """
    running, occupied = Signal(name="running"), Signal(name="occupied", init=1)
    left = Signal(range(cycles + 1), init=cycles, name="cycles_until_empty")
    with m.If(entering & running):
        m.d.sync += left.eq(cycles), occupied.eq(1)
    with m.Elif(left == 0):
        m.d.sync += running.eq(1), occupied.eq(0)
    with m.Else():
        m.d.sync += left.eq(left - 1)
    return running, occupied
