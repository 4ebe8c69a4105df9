"""Delay lines: registers for short waits, and circular buffers in RAM for long ones."""

from __future__ import annotations

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib.memory import Memory

# From these up, a RAM takes less of the chip than registers do. Up to a depth, it is made of look-up tables.
_RAM_CYCLES, _RAM_WIDTH = 5, 4
_MOST_IN_TABLES = 32
_SHIFT_REGISTER_BITS = 64
# No port reads a word while another writes it, so synthesis need not add logic for that.
NO_COLLISIONS: dict[str, int | str] = {"no_rw_check": 1}


def is_in_ram(width: int, cycles: int) -> bool:
    return cycles >= _RAM_CYCLES and width >= _RAM_WIDTH


class Delays:
    def __init__(self, m: Module) -> None:
        self.m = m
        self.counters: dict[tuple[int, int], Signal] = {}

    def counter(self, modulus: int, lag: int) -> Signal:
        """The time less `lag`, modulo `modulus`."""
        key = modulus, -lag % modulus
        if key not in self.counters:
            count = Signal(range(modulus), init=key[1], name=f"time_mod_{modulus}_plus_{key[1]}")
            self.m.d.sync += count.eq(count + 1)
            if modulus & modulus - 1:
                with self.m.If(count == modulus - 1):
                    self.m.d.sync += count.eq(0)
            self.counters[key] = count
        return self.counters[key]

    def delayed(self, value: Value, cycles: int, name: str, first_stage: int = 0) -> Value:
        """Unless `cycles` is 0, the result is a register."""
        stage, last = first_stage, first_stage + cycles
        if is_in_ram(len(value), cycles):
            # A block RAM's output is slow, so a register follows it.
            in_ram = cycles - (cycles > _MOST_IN_TABLES)
            value, stage = self._through_ram(value, in_ram, name), stage + in_ram
        width = len(value)
        while stage < last:
            # Several stages of a narrow value make one shift register, which is quicker to simulate.
            count = min(max(_SHIFT_REGISTER_BITS // width, 1), last - stage)
            stages = f"{stage + 1}" if count == 1 else f"{stage + 1}_to_{stage + count}"
            register = Signal(width * count, name=f"{name}_s{stages}", reset_less=True)
            self.m.d.sync += register.eq(value if count == 1 else Cat(value, register[:-width]))
            value, stage = register if count == 1 else register[-width:], stage + count
        return value

    def _through_ram(self, value: Value, cycles: int, name: str) -> Value:
        depth = max(1 << (cycles - 1).bit_length(), 16)
        style = {"ram_style": "distributed"} if depth <= _MOST_IN_TABLES else {}
        memory = Memory(shape=len(value), depth=depth, init=[], attrs=NO_COLLISIONS | style)
        self.m.submodules += memory
        writer, reader = memory.write_port(), memory.read_port()
        reader.data.name = f"{name}_waited"
        self.m.d.comb += [
            writer.addr.eq(self.counter(depth, 0)),
            writer.data.eq(value),
            writer.en.eq(1),
            reader.addr.eq(self.counter(depth, cycles - 1)),
        ]
        return reader.data
