"""The top level: a chain of lanes behind AXI4-Lite, an input AXI4-Stream and an output one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from amaranth.hdl import Cat, ClockSignal, Const, Instance, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from fanfold.devices.fpga.registers import (
    ADDRESS_BITS,
    IDENTITY_WORDS,
    MAGIC_NUMBER,
    MAP_VERSION,
    Control,
    Register,
)
from fanfold.devices.fpga.shell.lane import NUMBER_BITS, lane_ports

if TYPE_CHECKING:
    from fanfold.devices.fpga.design import Design


def top_ports(design: Design, cores: int) -> dict[str, wiring.Member]:
    lite = {
        "awaddr": In(ADDRESS_BITS),
        "awprot": In(3),
        "awvalid": In(1),
        "awready": Out(1),
        "wdata": In(32),
        "wstrb": In(4),
        "wvalid": In(1),
        "wready": Out(1),
        "bresp": Out(2),
        "bvalid": Out(1),
        "bready": In(1),
        "araddr": In(ADDRESS_BITS),
        "arprot": In(3),
        "arvalid": In(1),
        "arready": Out(1),
        "rdata": Out(32),
        "rresp": Out(2),
        "rvalid": Out(1),
        "rready": In(1),
    }
    ports = {f"s_axi_{name}": member for name, member in lite.items()}
    if design.record_bytes:
        width = 8 * design.record_bytes * cores
        ports |= {"s_axis_tdata": In(width), "s_axis_tvalid": In(1), "s_axis_tready": Out(1)}
    ports |= {"m_axis_tdata": Out(32 * design.beat_words), "m_axis_tvalid": Out(1), "m_axis_tready": In(1)}
    return ports | {"irq": Out(1)}


class Top(wiring.Component):
    def __init__(self, design: Design, cores: int) -> None:
        self._design, self._cores = design, cores
        super().__init__(top_ports(design, cores))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # A write reaches the last lane, and its effect comes back, within this many cycles.
        settle_cycles = 3 * self._cores + 12
        settling, clearing = Signal(range(settle_cycles + 1), init=settle_cycles), Signal(init=1)
        lanes = self._chain(m, clearing)
        first = lanes[0]

        write, address, data = (
            Signal(),
            Signal(ADDRESS_BITS - 2, reset_less=True),
            Signal(32, reset_less=True),
        )
        accepting = self.s_axi_awready
        m.d.sync += accepting.eq(self.s_axi_awvalid & self.s_axi_wvalid & ~accepting & ~self.s_axi_bvalid)
        m.d.sync += self.s_axi_bvalid.eq(accepting | self.s_axi_bvalid & ~self.s_axi_bready)
        m.d.sync += write.eq(accepting), address.eq(self.s_axi_awaddr[2:]), data.eq(self.s_axi_wdata)
        m.d.comb += self.s_axi_wready.eq(accepting)
        m.d.comb += Cat(first["near_write"], first["near_address"], first["near_data"]).eq(
            Cat(write, address, data)
        )

        def written(register: Register) -> Value:
            return write & (address == register // 4)

        busy, running, streamed, cycles = Signal(init=1), Signal(), Signal(), Signal(48)
        status, waiting = first["near_status"], first["near_valid"]
        m.d.sync += busy.eq(settling.any() | status[0] | waiting)
        with m.If(settling.any()):
            m.d.sync += settling.eq(settling - 1)
        # Every lane is in reset at once for a while, so that no beat slips past.
        with m.If(settling == settle_cycles - self._cores - 4):
            m.d.sync += clearing.eq(0)
        with m.If(running & busy):
            m.d.sync += cycles.eq(cycles + 1)
        with m.If(written(Register.ROUTE)):
            m.d.sync += streamed.eq(data[0])
        with m.If(written(Register.CONTROL)):
            m.d.sync += settling.eq(settle_cycles), busy.eq(1)
            m.d.sync += clearing.eq((data & Control.CLEAR).any()), running.eq((data & Control.RUN).any())
            with m.If(data & Control.RUN):
                m.d.sync += cycles.eq(0)
        if self._design.record_bytes:
            self._input(m, lanes, running, clearing, written(Register.COUNT), data)

        reading, chosen = self.s_axi_arready, Signal(4, reset_less=True)
        known = Signal()
        m.d.sync += reading.eq(self.s_axi_arvalid & ~reading & ~self.s_axi_rvalid)
        m.d.sync += chosen.eq(self.s_axi_araddr[2:]), known.eq(self.s_axi_araddr[6:] == 0)
        m.d.sync += self.s_axi_rvalid.eq(reading | self.s_axi_rvalid & ~self.s_axi_rready)
        popping = reading & known & (chosen == Register.RESULT // 4)
        decided = status[2:].all() if self._design.stoppers else Const(0)
        readable = {
            Register.MAGIC: Const(MAGIC_NUMBER),
            Register.VERSION: Const(MAP_VERSION),
            Register.CORES: Const(self._cores),
            **{Register.IDENTITY + 4 * i: Const(self._design.identity[i]) for i in range(IDENTITY_WORDS)},
            Register.STATUS: Cat(busy, status[1], decided, waiting & ~streamed),
            Register.CYCLES: cycles[:32],
            Register.CYCLES + 4: cycles[32:],
            Register.RESULT: self._output(m, first, streamed, clearing, popping),
        }
        with m.If(reading):
            m.d.sync += self.s_axi_rdata.eq(0)
            with m.If(known), m.Switch(chosen):
                for place, value in readable.items():
                    with m.Case(place // 4):
                        m.d.sync += self.s_axi_rdata.eq(value)
        m.d.comb += self.irq.eq(~busy | status[1] | waiting & ~streamed)
        return m

    def _chain(self, m: Module, clearing: Value) -> list[dict[str, Signal]]:
        """Each lane's ports."""
        lanes: list[dict[str, Signal]] = []
        members = lane_ports(self._design)
        for number in range(self._cores):
            ports = {
                name: Signal(member.shape, name=f"lane{number}_{name}") for name, member in members.items()
            }
            if lanes:
                near = [name for name in members if name.startswith("near")]
                ports |= {name: lanes[-1][name.replace("near", "far")] for name in near}
            m.d.comb += ports["number"].eq(number)
            m.d.sync += (reset := Signal(init=1, name=f"lane{number}_reset")).eq(clearing)
            connections = {
                f"{'i' if members[name].flow == In else 'o'}_{name}": ports[name] for name in ports
            }
            m.submodules[f"lane{number}"] = Instance(
                f"{self._design.name}_lane", i_clk=ClockSignal(), i_rst=reset, **connections
            )
            lanes.append(ports)
            clearing = reset
        return lanes

    def _input(
        self,
        m: Module,
        lanes: list[dict[str, Signal]],
        running: Value,
        clearing: Value,
        counted: Value,
        count: Value,
    ) -> None:
        """Takes as many beats as the first core has records, and gives each core its part of them."""
        left = Signal(33, init=(1 << 33) - 1)  # less one
        room, taken, valid = Signal(), Signal(), Signal()
        beat = Signal(len(self.s_axis_tdata), reset_less=True)
        m.d.sync += room.eq(running & Cat(lane["record_room"] for lane in lanes).all())
        m.d.comb += self.s_axis_tready.eq(room & ~left[-1]), taken.eq(self.s_axis_tvalid & self.s_axis_tready)
        m.d.sync += valid.eq(taken), beat.eq(self.s_axis_tdata)
        with m.If(counted | taken):
            m.d.sync += left.eq(Mux(counted, count, left[:32]) - 1)
        with m.If(clearing):
            m.d.sync += left[-1].eq(1)
        for number, lane in enumerate(lanes):
            record = beat.word_select(number, 8 * self._design.record_bytes)
            m.d.comb += lane["record_valid"].eq(valid), lane["record_data"].eq(record)

    def _output(
        self, m: Module, lane: dict[str, Signal], streamed: Value, clearing: Value, popping: Value
    ) -> Value:
        """Gives the word that RESULT reads as: the beats a word at a time, and zeros while there is none."""
        words, tag = self._design.beat_words, NUMBER_BITS + self._design.source_bits
        valid, beat = lane["near_valid"], lane["near_beat"]
        source = Cat(beat[NUMBER_BITS:tag], Const(0, 16))[:16]
        m.d.comb += self.m_axis_tdata.eq(
            Cat(source, beat[:NUMBER_BITS], Const(0, 16 - NUMBER_BITS), beat[tag:])
        )
        m.d.comb += self.m_axis_tvalid.eq(valid & streamed)

        word, begun, finished = Signal(range(words)), Signal(), Signal()
        present = Mux(word == 0, valid & ~streamed, begun)
        m.d.sync += finished.eq(popping & begun & (word == words - 1))
        with m.If(popping):
            m.d.sync += word.eq(Mux(word == words - 1, 0, word + 1)), begun.eq(present)
        with m.If(clearing):
            m.d.sync += word.eq(0)
        m.d.comb += lane["near_ready"].eq(Mux(streamed, self.m_axis_tready, finished))
        return Mux(present, self.m_axis_tdata.word_select(word, 32), 0)
