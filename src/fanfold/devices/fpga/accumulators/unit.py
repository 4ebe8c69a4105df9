"""What all accumulators share: their ports, and the way that their cells reach the host."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from fanfold.devices.fpga.accumulators.table import READ_CYCLES, Sweep, Table, register
from fanfold.devices.fpga.operators import Area, Known
from fanfold.devices.fpga.operators.circuit import resized
from fanfold.partials.formats import Combine, Part

POSITION_BITS = 32
# From the width of a tag that travels with each pair, to a pipeline for a Fold's function.
Combiner: TypeAlias = Callable[[int], Any]


class Record(NamedTuple):
    """A cell, as the host gets it."""

    table: int
    address: int
    cell: int


class Contents(NamedTuple):
    tables: Sequence[Table]
    active: Value  # high at least once in any `latency` cycles while rows are on their way to the tables
    latency: int
    early: Any = None  # a FIFO of Cat(cell, address), sent at any time as if from one more table


@dataclass(frozen=True)
class Design(abc.ABC):
    """An accumulator's hardware, described without making it. Each core has a copy."""

    keys: int
    columns: tuple[Known, ...]

    @property
    @abc.abstractmethod
    def cell_bits(self) -> int: ...

    @property
    def depth(self) -> int:
        return self.keys

    @property
    def table_count(self) -> int:
        return 1

    @abc.abstractmethod
    def accumulate(self, m: Module, unit: Unit, sweep: Sweep) -> Contents: ...

    @abc.abstractmethod
    def part(self, records: list[Record], start: int, combine: Combine) -> Part: ...

    @property
    def identity(self) -> str:
        return repr(self)

    @property
    def address_bits(self) -> int:
        return (self.depth - 1).bit_length()

    @property
    def record_words(self) -> int:
        return max(-(-(self.cell_bits + self.address_bits + (self.table_count - 1).bit_length()) // 32), 1)

    @property
    def ram_bits(self) -> int:
        return 0 if self.depth == 1 else self.table_count * self.depth * (self.cell_bits + 1)

    @property
    def area(self) -> Area:
        bits = self.table_count * self.cell_bits
        return Area(luts=40 + bits * (2 if self.depth == 1 else 5), flip_flops=40 + 2 * bits, multipliers=0)

    def build(self, combiner: Combiner | None = None) -> Unit:
        return Unit(self, combiner)

    def decode(self, words: NDArray[np.uint32], start: int, combine: Combine) -> Part:
        """Merges what any number of copies sent, in any order of records, for a run that began at `start`."""
        return self.part(list(self._records(words)), start, combine)

    def _records(self, words: NDArray[np.uint32]) -> Iterator[Record]:
        data, size = words.astype("<u4").tobytes(), 4 * self.record_words
        for offset in range(0, len(data), size):
            place, cell = divmod(int.from_bytes(data[offset : offset + size], "little"), 1 << self.cell_bits)
            yield Record(*divmod(place, 1 << self.address_bits), cell)

    def numbers(self, cell: int) -> list[int]:
        """Undoes Cat(*values) for a row. A float is its bits."""
        numbers = []
        for shape in (column.shape for column in self.columns):
            cell, number = divmod(cell, 1 << shape.width)
            numbers.append(number - (number >> shape.width - 1 << shape.width) * shape.signed)
        return numbers

    @property
    def row_bits(self) -> int:
        return sum(column.shape.width for column in self.columns)


class _Row:
    def __init__(self, design: Design) -> None:
        self.valid = Signal(name="row_valid")
        self.key = Signal(range(max(design.keys, 2)), name="row_key")
        self.position = Signal(POSITION_BITS, name="row_position")
        self.present = Signal(name="row_present", init=1)
        self.values = [Signal(column.shape, name="row_value") for column in design.columns]


class Unit(wiring.Component):
    """Takes a row in any cycle in which it is not `busy`, which it is after a reset and after `drain`.

    `drain` is a pulse. The cells that are not empty then leave as `words`, and all are emptied. While `room`
    is high, as many rows as the design's slack may still come. `found` says that a row has been kept.
    """

    def __init__(self, design: Design, combiner: Combiner | None) -> None:
        self.design, self.combiner, self.row = design, combiner, _Row(design)
        flags = {"room": Out(1, init=1), "found": Out(1), "busy": Out(1), "drain": In(1)}
        super().__init__({**flags, "words": Out(stream.Signature(32))})

    def elaborate(self, platform: object) -> Module:
        m, sweep = Module(), Sweep(self.design.depth)
        self._send(m, sweep, self.design.accumulate(m, self, sweep))
        return m

    def _send(self, m: Module, sweep: Sweep, contents: Contents) -> None:
        design, tables, early = self.design, contents.tables, contents.early
        settling = contents.latency + READ_CYCLES + 1
        wait = Signal(range(settling + 1), name="wait")
        table = Signal(range(len(tables) + 1), name="sweep_table")
        word = Signal(range(design.record_words + 1), name="word")
        asked, is_last, is_last_word = (
            Signal(name="asked"),
            Signal(name="is_last"),
            Signal(name="is_last_word"),
        )
        m.d.comb += (
            is_last.eq(sweep.address == design.depth - 1),
            is_last_word.eq(word == design.record_words - 1),
        )

        address = sweep.address[: design.address_bits]
        cells = [Cat(resized(each.cell, Shape(design.cell_bits)), address) for each in tables]
        cells += [early.r_data] if early else []
        record = Signal(32 * design.record_words, name="record")
        m.d.comb += record.eq(Cat(_chosen(cells, table), table[: (design.table_count - 1).bit_length()]))
        m.d.comb += self.words.payload.eq(
            _chosen([record[at : at + 32] for at in range(0, len(record), 32)], word)
        )
        # A shorter table repeats itself as the sweep goes on.
        filled = [each.filled & (each.depth == design.depth or sweep.address < each.depth) for each in tables]
        is_filled = register(m, _chosen(filled, table), "is_filled")
        is_sent = self.words.valid & self.words.ready & is_last_word
        with m.If(self.words.valid & self.words.ready):
            m.d.sync += word.eq(word + 1)
        with m.If(is_sent):
            m.d.sync += word.eq(0)
        with m.If(wait.any()):
            m.d.sync += wait.eq(wait - 1)
        with m.If(self.drain):
            m.d.sync += asked.eq(1)

        with m.FSM(name="readout") as states:
            with m.State("erase"):
                m.d.comb += sweep.erase.eq(1)
                m.d.sync += sweep.address.eq(sweep.address + 1)
                with m.If(is_last):
                    m.d.sync += sweep.address.eq(0), sweep.active.eq(0), table.eq(len(tables))
                    m.next = "run"
            with m.State("run"):
                with m.If(contents.active | ~asked):
                    m.d.sync += wait.eq(settling)
                with m.Elif(~wait.any()):
                    m.d.sync += asked.eq(0), sweep.active.eq(1), table.eq(0), wait.eq(READ_CYCLES + 1)
                    m.next = "read"
                if early:
                    m.d.comb += self.words.valid.eq(early.r_rdy), early.r_en.eq(is_sent)
            with m.State("read"):
                m.d.comb += self.words.valid.eq(~wait.any() & is_filled)
                with m.If(~wait.any() & ~is_filled | is_sent):
                    m.d.sync += table.eq(table + 1), wait.eq(1)
                    with m.If(table == len(tables) - 1):
                        m.d.sync += table.eq(0), sweep.address.eq(sweep.address + 1), wait.eq(READ_CYCLES + 1)
                        with m.If(is_last):
                            m.d.sync += sweep.address.eq(0)
                            m.next = "erase"
        m.d.comb += self.busy.eq(asked | ~states.ongoing("run"))


def _chosen(values: Sequence[Value], index: Value) -> Value:
    if len(values) == 1:
        return values[0]
    bits = (len(values) - 1).bit_length()
    return Mux(
        index[bits - 1], _chosen(values[1 << bits - 1 :], index), _chosen(values[: 1 << bits - 1], index)
    )
