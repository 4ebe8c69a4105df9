"""A lane: one core, its accumulators, and its own copy of every register that it reads.

Lanes form a chain. Writes travel outward and results inward, through a register in each lane, so that no
signal has to cross the chip in one cycle.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from fanfold.devices.fpga.device import MOST_CORES
from fanfold.devices.fpga.registers import (
    ADDRESS_BITS,
    FAILURE_SOURCE,
    FIRST_ACCUMULATOR_SOURCE,
    Control,
    Register,
)
from fanfold.devices.fpga.shell.collector import Collector

if TYPE_CHECKING:
    from fanfold.devices.fpga.design import Design

NUMBER_BITS = (MOST_CORES - 1).bit_length()
# The queue of input records has room for those that are on their way when it asks for no more.
_QUEUE_DEPTH, _QUEUE_FULL = 17, 8
_DRAIN_DELAY = 2


class _Source(NamedTuple):
    valid: Value
    ready: Value
    beat: Value


def lane_ports(design: Design) -> dict[str, wiring.Member]:
    """`near` is toward the host. A status is busy, failed, and which stopping accumulators have a row."""
    outward = {"write": 1, "address": ADDRESS_BITS - 2, "data": 32, "ready": 1}
    beat = NUMBER_BITS + design.source_bits + 32 * (design.beat_words - 1)
    inward = {"valid": 1, "beat": beat, "status": 2 + design.stoppers}
    return {
        "number": In(NUMBER_BITS),
        **{f"near_{name}": In(bits) for name, bits in outward.items()},
        **{f"far_{name}": Out(bits) for name, bits in outward.items()},
        **{f"near_{name}": Out(bits) for name, bits in inward.items()},
        **{f"far_{name}": In(bits) for name, bits in inward.items()},
        "record_valid": In(1),
        "record_data": In(design.blueprint.record_bits),
        "record_room": Out(1),
    }


class Lane(wiring.Component):
    def __init__(self, design: Design) -> None:
        self._design = design
        super().__init__(lane_ports(design))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.core = core = self._design.blueprint.core()
        self._write, self._address, self._data = write = [
            Signal(len(port), name=name, reset_less=True)
            for name, port in (
                ("write", self.near_write),
                ("address", self.near_address),
                ("data", self.near_data),
            )
        ]
        m.d.sync += Cat(*write).eq(Cat(self.near_write, self.near_address, self.near_data))
        m.d.comb += Cat(self.far_write, self.far_address, self.far_data).eq(Cat(*write))
        self._params(m, core)
        self._memories(m, core)

        running, failed, unreported = Signal(), Signal(), Signal()
        draining, failure = Signal(_DRAIN_DELAY), Signal(32, reset_less=True)
        m.d.sync += draining.eq(draining << 1)
        with m.If(self._written(Register.CONTROL)):
            m.d.sync += running.eq((self._data & Control.RUN).any())
            m.d.sync += draining.eq((self._data & Control.DRAIN).any())
        with m.If(~failed):
            m.d.sync += failure.eq(core.failed_position), failed.eq(core.failed), unreported.eq(core.failed)
        reported = Signal()
        with m.If(reported & unreported):
            m.d.sync += unreported.eq(0)
        sources = [
            _Source(self.far_valid, self.far_ready, self.far_beat),
            _Source(unreported, reported, self._tagged(FAILURE_SOURCE, failure)),
        ]

        unfinished = self._dispatch(m, core, running)
        busy, found = self._accumulators(m, core, running, draining[-1], sources)
        busy += running & (unfinished | core.busy), draining.any(), unreported, self._merge(m, sources)
        m.d.sync += self.near_status.eq(self.far_status | Cat(Cat(*busy).any(), failed, *found))
        return m

    def _written(self, address: int) -> Value:
        return self._write & (self._address == address // 4)

    def _tagged(self, source: int, words: Value) -> Value:
        return Cat(self.number, Const(source, self._design.source_bits), words)

    def _params(self, m: Module, core: Any) -> None:
        address = int(Register.PARAMS)
        for place, register in enumerate(self._design.blueprint.registers):
            held = Signal(register.bits, name=register.name or "param", reset_less=True)
            m.d.comb += core.registers[place].eq(held)
            for start in range(0, register.bits, 32):
                with m.If(self._written(address)):
                    m.d.sync += held[start : start + 32].eq(self._data)
                address += 4

    def _memories(self, m: Module, core: Any) -> None:
        memories = self._design.blueprint.memories
        if not memories:
            return
        chosen, count = (
            Signal(range(len(memories))),
            Signal(range(2 * max(each.depth for each in memories) + 1)),
        )
        previous, writing = Signal(32, reset_less=True), Signal()
        m.d.comb += writing.eq(self._written(Register.MEMORY_DATA))
        with m.If(writing):
            m.d.sync += count.eq(count + 1), previous.eq(self._data)
        with m.If(self._written(Register.MEMORY)):
            m.d.sync += count.eq(0), chosen.eq(self._data)
        for place, memory in enumerate(memories):
            port, wide = core.memories[place], memory.bits > 32
            enable = Signal()
            m.d.sync += enable.eq(writing & (chosen == place) & (count[0] if wide else 1))
            address, data = (Signal(len(each), reset_less=True) for each in (port.addr, port.data))
            m.d.sync += address.eq(count[wide:]), data.eq(Cat(previous, self._data) if wide else self._data)
            m.d.comb += port.en.eq(enable), port.addr.eq(address), port.data.eq(data)

    def _dispatch(self, m: Module, core: Any, running: Signal) -> Value:
        """Feeds the core its records. Gives whether any are left."""
        position, stride = Signal(32, reset_less=True), Signal(NUMBER_BITS + 1, reset_less=True)
        left = Signal(33, init=(1 << 33) - 1)  # less one, so that its sign says when to stop
        mine, counted, taken = Signal(), Signal(), Signal()
        # Decoded a cycle early, so that only a register comes before the counter's carry chain.
        m.d.sync += mine.eq(self.near_write & (self.near_address[1:] == Cat(self.number, 1)))
        m.d.comb += counted.eq(mine & self._address[0]), taken.eq(core.records.valid & core.records.ready)
        with m.If(self._written(Register.STRIDE)):
            m.d.sync += stride.eq(self._data)
        with m.If(mine & ~self._address[0]):
            m.d.sync += position.eq(self._data)
        with m.Elif(taken):
            m.d.sync += position.eq(position + stride)
        with m.If(counted | taken):
            m.d.sync += left.eq(Mux(counted, self._data, left[:32]) - 1)

        m.d.comb += core.records.payload.position.eq(position)
        arrived: Value = Const(1)
        if bits := self._design.blueprint.record_bits:
            m.submodules.records = queue = SyncFIFOBuffered(width=bits, depth=_QUEUE_DEPTH)
            m.d.comb += queue.w_en.eq(self.record_valid), queue.w_data.eq(self.record_data)
            # The last beat may hold nothing for this core.
            m.d.comb += queue.r_en.eq(taken | left[-1]), core.records.payload.data.eq(queue.r_data)
            m.d.sync += self.record_room.eq(queue.level < _QUEUE_FULL)
            arrived = queue.r_rdy
        m.d.comb += core.records.valid.eq(running & ~left[-1] & arrived)
        return ~left[-1]

    def _accumulators(
        self, m: Module, core: Any, running: Value, drain: Value, sources: list[_Source]
    ) -> tuple[list[Value], list[Value]]:
        """Adds their outputs to the sources. Gives what keeps them busy, and which have found a row."""
        busy, rooms, found = [], [], []
        for place, accumulator in enumerate(self._design.accumulators):
            row, source = core.rows[place], FIRST_ACCUMULATOR_SOURCE + place
            if isinstance(accumulator, Collector):
                queue, beat, holding, room = accumulator.build(m, row)
                sources.append(_Source(queue.r_rdy, queue.r_en, self._tagged(source, beat)))
            else:
                m.submodules += (unit := self._design.build_accumulator(place, core))
                # A search may be drained while records beyond its answer still run.
                m.d.comb += unit.row.valid.eq(row.valid & running), unit.drain.eq(drain)
                for name in ("key", "position", "present"):
                    m.d.comb += getattr(unit.row, name).eq(getattr(row, name))
                m.d.comb += [
                    ours.eq(theirs) for ours, theirs in zip(unit.row.values, row.values, strict=True)
                ]
                sources.append(
                    _Source(unit.words.valid, unit.words.ready, self._tagged(source, unit.words.payload))
                )
                holding, room = unit.busy | unit.words.valid, unit.room
                found += [unit.found] * bool(self._design.stoppers)
            busy.append(holding)
            rooms.append(room)
        m.d.comb += core.room.eq(Cat(*rooms).all())
        return busy, found

    def _merge(self, m: Module, sources: list[_Source]) -> Value:
        """Sources take turns, each until it has nothing to send. Gives whether a beat is held."""
        turn, valid, ready = Signal(len(sources), init=1), Signal(), Signal()
        beat, output = (
            Signal(len(self.near_beat), name=name, reset_less=True) for name in ("beat", "output")
        )
        m.d.comb += valid.eq((turn & Cat(source.valid for source in sources)).any())
        m.d.comb += beat.eq(_any(Mux(turn[place], source.beat, 0) for place, source in enumerate(sources)))
        m.d.comb += [source.ready.eq(turn[place] & ready) for place, source in enumerate(sources)]
        m.d.comb += self.near_beat.eq(output)
        with m.If(~valid):
            m.d.sync += turn.eq(turn.rotate_left(1))

        if self._design.sends_while_running:
            # A second register takes the beat that arrives as the first stalls: a beat a cycle, and no
            # path from `near_ready` to `ready`.
            spare, parked = Signal(len(beat), reset_less=True), Signal()
            m.d.comb += ready.eq(~parked)
            with m.If(ready):
                m.d.sync += spare.eq(beat), parked.eq(valid)
            with m.If(self.near_ready | ~self.near_valid):
                m.d.sync += (
                    output.eq(Mux(parked, spare, beat)),
                    self.near_valid.eq(parked | valid),
                    parked.eq(0),
                )
        else:
            m.d.comb += ready.eq(~self.near_valid)
            m.d.sync += self.near_valid.eq(Mux(ready, valid, ~self.near_ready))
            with m.If(ready):
                m.d.sync += output.eq(beat)
        return self.near_valid


def _any(values: Iterable[Value]) -> Value:
    return functools.reduce(operator.or_, values)
