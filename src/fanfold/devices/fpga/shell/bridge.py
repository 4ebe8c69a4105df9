"""The serial top level: the AXI top level, driven by commands that come over a UART."""

from __future__ import annotations

from typing import TYPE_CHECKING

from amaranth.hdl import Cat, ClockSignal, Instance, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import crc, wiring
from amaranth.lib.wiring import In, Out

from fanfold.devices.fpga.serial_protocol import HEADER, PATIENCE_BITS, Command
from fanfold.devices.fpga.shell import uart
from fanfold.devices.fpga.shell.top import top_ports

if TYPE_CHECKING:
    from fanfold.devices.fpga.design import Design


class Bridge(wiring.Component):
    """`phase` changes five times in each bit. It is not made here, so that the clock may have any speed."""

    rx: Signal
    tx: Signal
    phase: Signal

    def __init__(self, design: Design, cores: int) -> None:
        self._design, self._cores = design, cores
        super().__init__({"rx": In(1), "tx": Out(1), "phase": In(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        members = top_ports(self._design, self._cores)
        axi = {name: Signal(member.shape, name=name) for name, member in members.items()}
        connections = {f"{'i' if members[name].flow == In else 'o'}_{name}": axi[name] for name in axi}
        m.submodules.job = Instance(
            self._design.name, i_aclk=ClockSignal(), i_aresetn=~ResetSignal(), **connections
        )

        lines, phases, tick = Signal(2, init=3), Signal(3), Signal()
        m.d.sync += (
            lines.eq(Cat(self.rx, lines)),
            phases.eq(Cat(self.phase, phases)),
            tick.eq(phases[1:].xor()),
        )
        byte, arrived = uart.receiver(m, lines[-1], tick)
        reply, send = Signal(32), Signal()
        idle = uart.transmitter(m, self.tx, tick, reply[:8], send)
        m.submodules.check = check = crc.catalog.CRC16_XMODEM(data_width=8).create()
        m.d.comb += check.data.eq(Mux(arrived, byte, reply[:8])), check.valid.eq(arrived | send)

        beat_bytes = self._design.record_bytes * self._cores
        header, word = Signal(8 * HEADER.size), Signal(32, reset_less=True)
        command, address, count = header[:8], header[8:24], header[24:]
        step = Mux(command[0], 0, 4)
        wanted, unsent, taken = Signal(range(max(beat_bytes, HEADER.size) + 1)), Signal(3), Signal(16)
        silence = Signal(range(PATIENCE_BITS * uart.TICKS_PER_BIT + 2))
        expired, replying, refused = Signal(), Signal(), Signal()
        m.d.sync += expired.eq(silence == PATIENCE_BITS * uart.TICKS_PER_BIT), silence.eq(silence + tick)
        with m.If(arrived):
            m.d.sync += wanted.eq(wanted - 1), word.eq(Cat(word[8:], byte)), silence.eq(0)
        m.d.comb += replying.eq(unsent.any()), send.eq(replying & idle)
        with m.If(send):
            m.d.sync += reply.eq(reply[8:]), unsent.eq(unsent - 1)

        m.d.comb += (
            axi["s_axi_awaddr"].eq(address),
            axi["s_axi_araddr"].eq(address),
            axi["s_axi_wdata"].eq(word),
        )
        m.d.comb += axi["s_axi_wstrb"].eq(15), axi["s_axi_bready"].eq(1), axi["s_axi_rready"].eq(1)
        for channel in ("aw", "w", "ar"):
            with m.If(axi[f"s_axi_{channel}ready"]):
                m.d.sync += axi[f"s_axi_{channel}valid"].eq(0)

        def expect(then: str) -> None:
            with m.If(wanted == 0):
                m.next = then
            with m.Elif(expired):
                m.next = "idle"

        def is_any(*commands: Command) -> Value:
            return command.matches(*map(int, commands))

        with m.FSM():
            with m.State("idle"):
                m.d.comb += check.start.eq(1)
                m.d.sync += wanted.eq(HEADER.size - 1), taken.eq(0), refused.eq(0), silence.eq(0)
                with m.If(arrived & byte.matches(*map(int, Command))):
                    m.d.sync += header[-8:].eq(byte)
                    m.next = "header"
            with m.State("header"):
                with m.If(arrived):
                    m.d.sync += header.eq(Cat(header[8:], byte))
                expect("next")
            with m.State("next"), m.If(~replying):
                m.d.sync += count.eq(count - 1)
                with m.If(count == 0):
                    m.d.sync += reply.eq(taken), unsent.eq(Mux(is_any(Command.SEND), 2, 0))
                    m.next = "check"
                with m.Elif(is_any(Command.READ, Command.READ_REPEATEDLY)):
                    m.d.sync += axi["s_axi_arvalid"].eq(1)
                    m.next = "read"
                with m.Elif(is_any(Command.WRITE, Command.WRITE_REPEATEDLY)):
                    m.d.sync += wanted.eq(4)
                    m.next = "word"
                if beat_bytes:
                    with m.Else():
                        m.d.sync += wanted.eq(beat_bytes)
                        m.next = "beat"
            with m.State("read"), m.If(axi["s_axi_rvalid"]):
                m.d.sync += reply.eq(axi["s_axi_rdata"]), unsent.eq(4), address.eq(address + step)
                m.next = "next"
            with m.State("word"):
                expect("write")
                with m.If(wanted == 0):
                    m.d.sync += axi["s_axi_awvalid"].eq(1), axi["s_axi_wvalid"].eq(1)
            with m.State("write"), m.If(axi["s_axi_bvalid"]):
                m.d.sync += address.eq(address + step)
                m.next = "next"
            if beat_bytes:
                with m.State("beat"):
                    with m.If(arrived):
                        m.d.sync += axi["s_axis_tdata"].eq(Cat(axi["s_axis_tdata"][8:], byte))
                    expect("offer")
                # The line cannot wait. So a beat that is not wanted at once is dropped, with all after it.
                with m.State("offer"):
                    accepted = axi["s_axis_tready"] & ~refused
                    m.d.comb += axi["s_axis_tvalid"].eq(accepted)
                    m.d.sync += taken.eq(taken + accepted), refused.eq(~accepted)
                    m.next = "next"
            with m.State("check"), m.If(~replying):
                m.d.sync += reply.eq(check.crc), unsent.eq(2)
                m.next = "finish"
            with m.State("finish"), m.If(~replying):
                m.next = "idle"
        return m
