"""Exact sums. A float is added, as an integer, to the counter for its range of exponents."""

from __future__ import annotations

import functools
from collections import Counter
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Module, Shape
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.devices.fpga.accumulators.table import Sweep, Table, register, split
from fanfold.devices.fpga.accumulators.unit import Contents, Design, Record, Unit
from fanfold.devices.fpga.operators.circuit import Circuit, resized
from fanfold.devices.fpga.operators.products import multiplied
from fanfold.devices.fpga.operators.reals import Real, unpacked
from fanfold.devices.fpga.operators.shifters import shifted
from fanfold.devices.fpga.operators.table import input_wire
from fanfold.devices.fpga.operators.wires import FALSE, Wire, cat, constant, inverted_if, mux
from fanfold.partials.formats import Combine, Digits

# A counter holds 2 ** 48 values: a month of one in every cycle, and the host empties it after each run.
_HEADROOM = 48
_FLAG_BITS = 3


@dataclass(frozen=True)
class IntegerSum(Design):
    @property
    def cell_bits(self) -> int:
        return self.row_bits + _HEADROOM

    def accumulate(self, m: Module, unit: Unit, sweep: Sweep) -> Contents:
        row = unit.row
        table = Table(m, sweep, self.depth, self.cell_bits, row.valid, row.key, row.values[0])
        table.write(table.cell + table.item, zeroed=True)
        return Contents([table], row.valid, 0)

    def part(self, records: list[Record], start: int, combine: Combine) -> Digits:
        totals: Counter[int] = Counter()
        for _, key, cell in records:
            totals[key] += _signed(cell, self.cell_bits) if self.columns[0].shape.signed else cell
        return _digits(totals, 0, np.zeros(self.keys, np.uint8))


@dataclass(frozen=True)
class FloatSum(Design):
    """Each key has a counter for every 2 ** `bin_bits` exponents that the values may have."""

    @functools.cached_property
    def real(self) -> Real:
        return unpacked(input_wire(0, self.columns[0]), self.columns[0])

    @property
    def exponents(self) -> int:
        return self.real.exponent.high - self.real.exponent.low + 1

    @property
    def bin_bits(self) -> int:
        # Sixteen counters fill a look-up table. With more, wider ones take less RAM for their headroom.
        return 4 if self.keys == 1 and 32 < self.exponents <= 256 else 5

    @property
    def bins(self) -> int:
        return (self.exponents - 1 >> self.bin_bits) + 1

    @property
    def depth(self) -> int:
        return self.keys * self.bins

    @property
    def flag_bits(self) -> int:
        return _FLAG_BITS * self.real.infinite.high

    @property
    def addend_bits(self) -> int:
        """With a sign."""
        return self.real.digits.width + min(self.exponents, 1 << self.bin_bits)

    @property
    def cell_bits(self) -> int:
        return self.flag_bits + self.addend_bits + _HEADROOM

    def _update(self) -> Circuit:
        """From a float and a key to: the ir.SAW_ flags, the addend in ones' complement, and its counter."""
        real, key = self.real, Wire("input", 0, self.keys - 1, amount=1) if self.keys > 1 else FALSE
        exponent = real.exponent - real.exponent.low
        size, _ = shifted(real.digits, exponent.bits(0, self.bin_bits))
        addend = inverted_if(real.sign, size).bits(0, self.addend_bits)
        bin = mux(real.zero | real.infinite, 0, exponent >> self.bin_bits)
        infinity = mux(real.sign, ir.SAW_NEGATIVE_INFINITY, ir.SAW_POSITIVE_INFINITY)
        flags = mux(real.infinite, mux(real.nan, ir.SAW_NAN, infinity), 0)
        address = multiplied(key, constant(self.bins)) + bin
        return Circuit(cat(flags, self.flag_bits, cat(addend, self.addend_bits, address)))

    def accumulate(self, m: Module, unit: Unit, sweep: Sweep) -> Contents:
        row, circuit = unit.row, self._update()
        item_bits = self.flag_bits + self.addend_bits
        update = resized(
            circuit.build(m, [row.values[0], row.key], "sum"), Shape(item_bits + self.address_bits)
        )
        valid = row.valid
        for _ in range(circuit.latency):
            valid = register(m, valid, "sum_valid", reset=True)
        table = Table(m, sweep, self.depth, self.cell_bits, valid, update[item_bits:], update[:item_bits])
        flags, addend = split(table.item, [self.flag_bits, self.addend_bits])
        seen, total = table.cell[: self.flag_bits], table.cell[self.flag_bits :]
        # The sign, carried in, makes the ones' complement a two's.
        added = (Cat(1, total) + Cat(addend[-1], addend).as_signed())[1 : len(total) + 1]
        table.write(Cat(seen | flags, added) if self.flag_bits else added, zeroed=True)
        return Contents([table], row.valid, circuit.latency)

    def part(self, records: list[Record], start: int, combine: Combine) -> Digits:
        totals: Counter[int] = Counter()
        specials = np.zeros(self.keys, np.uint8)
        low, spare = divmod(self.real.exponent.low, ir.DIGIT_BITS)
        for _, address, cell in records:
            (key, bin), (total, flags) = divmod(address, self.bins), divmod(cell, 1 << self.flag_bits)
            totals[key] += _signed(total, self.addend_bits + _HEADROOM) << spare + (bin << self.bin_bits)
            specials[key] |= flags
        return _digits(totals, low, specials)


def _signed(number: int, bits: int) -> int:
    return number - (number >> bits - 1 << bits)


def _digits(totals: Counter[int], low: int, specials: NDArray[np.uint8]) -> Digits:
    sizes = {key: total for key, total in totals.items() if total}
    skipped = min(((total & -total).bit_length() - 1 for total in sizes.values()), default=0) // ir.DIGIT_BITS
    rows = -(-max((total.bit_length() for total in sizes.values()), default=0) // ir.DIGIT_BITS) - skipped
    digits = np.zeros((rows, len(specials)), np.int64)
    for key, total in sizes.items():
        size = (abs(total) >> skipped * ir.DIGIT_BITS).to_bytes(4 * rows, "little")
        digits[:, key] = np.frombuffer(size, "<u4").astype(np.int64) * (1 if total > 0 else -1)
    return Digits(low + skipped, digits, specials)
