"""Cells that are read, updated and written back, one every cycle, even if it is the same one."""

from __future__ import annotations

from collections.abc import Sequence

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

# Up to this many cells are kept in look-up tables, which can be read within a cycle.
_SHALLOW = 48
# Cycles from an update's arrival, or a change of the address that is inspected, until its cell is read.
READ_CYCLES = 3


def register(m: Module, value: Value, name: str, *, reset: bool = False) -> Signal:
    """The value of the cycle before."""
    held = Signal(value.shape(), name=name, reset_less=not reset)
    m.d.sync += held.eq(value)
    return held


def split(value: Value, widths: Sequence[int]) -> list[Value]:
    starts = [sum(widths[:place]) for place in range(len(widths))]
    return [value[start : start + width] for start, width in zip(starts, widths, strict=True)]


class Sweep:
    """What goes through all the cells, to send them to the host and empty them."""

    def __init__(self, depth: int) -> None:
        self.active = Signal(name="sweeping", init=1)
        self.address = Signal(range(max(depth, 2)), name="sweep_address")
        self.erase = Signal(name="erase")


class Table:
    """Takes an update when `valid`. Later, `busy` is high while `cell` and `filled` are what it finds there.

    In that cycle `item` is what came with the update, and `write` says what the cell becomes.
    """

    def __init__(
        self, m: Module, sweep: Sweep, depth: int, width: int, valid: Value, address: Value, item: Value
    ) -> None:
        self.depth = depth
        self._m, self._sweep = m, sweep
        self._new = new = Signal(width + 1, name="updated")
        self.busy = register(m, valid, "updating", reset=True)
        self.item = register(m, item, "item")
        self.address = Signal(range(max(depth, 2)), name="cell_address", reset_less=True)
        whole = Signal(width + 1, name="cell", reset_less=True)
        self.cell, self.filled = whole[:width], whole[width]
        self._writes = writes = Signal(name="writes")
        if depth == 1:
            with m.If(writes):
                m.d.sync += whole.eq(new)
            return

        m.submodules += (memory := Memory(shape=width + 1, depth=depth, init=[]))
        port = memory.write_port()
        m.d.sync += self.address.eq(Mux(sweep.active, sweep.address, address))
        if depth <= _SHALLOW:
            reader = memory.read_port(domain="comb")
            m.d.comb += reader.addr.eq(self.address), whole.eq(reader.data)
        else:
            # Block RAM is slow to read, so its output has a stage of its own, which the last update bypasses.
            reader = memory.read_port(transparent_for=[port])
            m.d.comb += reader.addr.eq(self.address)
            reading = register(m, self.address, "reading")
            repeats = register(m, self.address == reading, "repeats")
            self.address = register(m, reading, "writing")
            for _ in range(2):
                self.busy, self.item = (
                    register(m, self.busy, "updating", reset=True),
                    register(m, self.item, "item"),
                )
            m.d.sync += whole.eq(Mux(repeats & writes, new, reader.data))
        m.d.comb += port.en.eq(writes), port.addr.eq(self.address), port.data.eq(new)

    def write(
        self, cell: Value, filled: Value | int = 1, when: Value | int = 1, *, zeroed: bool = False
    ) -> None:
        """If `zeroed`, an empty cell holds zeros."""
        erase = self._sweep.erase
        for _ in range(0 if self.depth == 1 else 1 if self.depth <= _SHALLOW else READ_CYCLES):
            erase = register(self._m, erase, "erase", reset=True)
        self._m.d.comb += self._writes.eq(self.busy & when | erase)
        contents = Mux(erase, 0, cell) if zeroed else cell
        self._m.d.comb += self._new[:-1].eq(contents), self._new[-1].eq(filled & ~erase)
