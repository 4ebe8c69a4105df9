"""A serial line of 8 data bits, no parity and one stop bit. `tick` is high five times in each bit."""

from __future__ import annotations

from amaranth.hdl import Cat, Module, Signal, Value

TICKS_PER_BIT = 5


def receiver(m: Module, line: Value, tick: Value) -> tuple[Signal, Signal]:
    """A byte, and a pulse when it has arrived. The line has been synchronised."""
    byte, arrived = Signal(8, name="received"), Signal()
    bits, ticks = Signal(range(10)), Signal(range(2 * TICKS_PER_BIT))
    m.d.sync += arrived.eq(0)
    with m.If(tick):
        m.d.sync += ticks.eq(ticks - 1)
        with m.If(bits == 0):
            with m.If(~line):
                m.d.sync += bits.eq(9), ticks.eq(TICKS_PER_BIT + TICKS_PER_BIT // 2 - 1)
        with m.Elif(ticks == 0):
            m.d.sync += bits.eq(bits - 1), ticks.eq(TICKS_PER_BIT - 1)
            with m.If(bits == 1):
                m.d.sync += arrived.eq(line)
            with m.Else():
                m.d.sync += byte.eq(Cat(byte[1:], line))
    return byte, arrived


def transmitter(m: Module, line: Value, tick: Value, byte: Value, send: Value) -> Value:
    """Gives whether it is idle, and so may be told to send."""
    frame, bits, ticks = Signal(10, init=1), Signal(range(11)), Signal(range(TICKS_PER_BIT))
    m.d.comb += line.eq(frame[0])
    with m.If(tick):
        m.d.sync += ticks.eq(ticks - 1)
        with m.If(ticks == 0):
            m.d.sync += ticks.eq(TICKS_PER_BIT - 1)
            with m.If(bits.any()):
                m.d.sync += frame.eq(Cat(frame[1:], 1)), bits.eq(bits - 1)
    with m.If(send):
        m.d.sync += frame.eq(Cat(1, 0, byte)), bits.eq(10)
    return bits == 0
