"""An `ir.Sieve` for a gang at consecutive bytes: each table is a register, and a byte shuffle looks in it."""

from __future__ import annotations

import functools
import operator
from dataclasses import replace

from fanfold.compiler import ir
from fanfold.devices.cpu.codegen.gang import Gang
from fanfold.devices.cpu.codegen.text import SMALLEST_PAGE, pointer_to
from fanfold.devices.cpu.codegen.words import Word

_ENTRIES = 16
_PREFETCH_BYTES = 2048
# By target and lanes. Each looks up its lanes in the 16 bytes of table that are beside them.
_SHUFFLES = {
    ("avx512", 64): "llvm.x86.avx512.pshuf.b.512",
    ("avx512", 32): "llvm.x86.avx2.pshuf.b",
    ("avx2", 32): "llvm.x86.avx2.pshuf.b",
}


def sift(gang: Gang, sieve: ir.Sieve, address: ir.Value) -> Word:
    """Every lane passes unless they can all be tested at once."""
    code, line = gang.code, gang.line(address)
    shuffle = _SHUFFLES.get((code.target.name, gang.width))
    if shuffle is None or line is None or line.stride.number != 1:
        return code.constant("i1", True)
    quick = line.holds
    if gang.mask is not None:  # some lane is active, so all of its page can be read
        quick &= (line.base & (SMALLEST_PAGE - 1)).le(SMALLEST_PAGE - gang.width - sieve.depth)

    def classes(row: int, nibbles: Word) -> Word:
        with code.prologue():
            entries = gang.routine.arrays[sieve.tables].address.at(row * _ENTRIES).load("i8", _ENTRIES)
            table = replace(entries.shuffle([lane % _ENTRIES for lane in range(gang.width)]), invariant=True)
        return code.value("i8", gang.width, code.module.call(table.type, shuffle, [table, nibbles]))

    def together() -> Word:
        pointer_to(line.base).at(_PREFETCH_BYTES).prefetch()
        found = []
        for offset in range(sieve.depth):
            data = pointer_to(line.base).at(offset).load("i8", gang.width)
            found += [classes(2 * offset, data & 15), classes(2 * offset + 1, data >> 4)]
        return functools.reduce(operator.and_, found).ne(0)

    return code.choose(quick, together, lambda: code.constant("i1", True), likely=True)
