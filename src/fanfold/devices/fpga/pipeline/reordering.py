"""Puts rows back in the order in which their records entered, as the fixed tree of a Fold likes."""

from __future__ import annotations

from collections.abc import Sequence

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from fanfold.devices.fpga.pipeline.assembly import TICKET_BITS

WINDOW = 1 << TICKET_BITS - 1


class Reorderer:
    """A record's `ticket` is its place in a buffer, and a top bit that tells this lap from the last.

    The buffers are wiped while the core is not `running`, which must last WINDOW cycles.
    """

    def __init__(self) -> None:
        self.ticket, self._head = (Signal(TICKET_BITS, name=name) for name in ("ticket", "oldest_ticket"))
        self.has_room, self.busy, self._leaving = (
            Signal(name=name) for name in ("has_room", "waiting", "leaving")
        )
        self._wiped = Signal(range(WINDOW), name="wiped")
        self._arrived: list[Value] = []

    def in_order(
        self, m: Module, valid: Value, ticket: Value, words: Sequence[Value], running: Value
    ) -> tuple[Value, list[Value]]:
        ordered = [Signal(len(word), name="ordered", reset_less=True) for word in words]
        ordered_valid = Signal(name="ordered_valid")
        m.submodules += (buffer := Memory(shape=1 + len(Cat(*words)), depth=WINDOW, init=[]))
        writer, reader = buffer.write_port(), buffer.read_port()
        m.d.comb += [
            writer.en.eq(valid | ~running),
            writer.addr.eq(Mux(running, ticket, self._wiped)),
            writer.data.eq(Cat(running & ~ticket[-1], *words)),
            reader.addr.eq(Mux(self._leaving, self._head + 1, self._head)),
        ]
        m.d.sync += ordered_valid.eq(self._leaving), Cat(*ordered).eq(reader.data[1:])
        self._arrived.append(reader.data[0] != self._head[-1])
        return ordered_valid, list(ordered)

    def count(self, m: Module, accepted: Value, may_leave: Value) -> None:
        """Call it last."""
        waiting = (self.ticket - self._head)[:TICKET_BITS]
        m.d.comb += self._leaving.eq(Cat(may_leave, *self._arrived).all())
        m.d.sync += [
            self.ticket.eq(self.ticket + accepted),
            self._head.eq(self._head + self._leaving),
            self._wiped.eq(self._wiped + 1),
            self.has_room.eq(waiting < WINDOW - 2),
            self.busy.eq(waiting != 0),
        ]
