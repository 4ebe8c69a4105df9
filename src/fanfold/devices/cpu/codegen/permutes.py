"""A table that fits two AVX-512 registers is read with a permute, rather than a load for each lane."""

from __future__ import annotations

from fanfold.compiler import ir
from fanfold.devices.cpu.codegen.words import Word, joined, stored_element

_PERMUTES = {32: "llvm.x86.avx512.vpermi2var.d.512", 64: "llvm.x86.avx512.vpermi2var.q.512"}


def look_in_registers(table: ir.Table, index: Word) -> Word | None:
    """None if there is no such way. An index out of bounds does no harm."""
    code, bits = index.code, table.type.bits
    element, lanes = f"i{bits}", code.target.register_bits // bits
    if (
        code.target.name != "avx512"
        or bits not in _PERMUTES
        or table.data.size > 2 * lanes
        or index.lanes < lanes
    ):
        return None
    entries = table.data.view(f"i{bits // 8}").tolist() + [0] * 2 * lanes
    low, high = (code.sequence(element, entries[first : first + lanes]) for first in (0, lanes))
    wide = index.resize(element)
    parts = [wide.shuffle(range(first, first + lanes)) for first in range(0, index.lanes, lanes)]
    calls = [code.module.call(low.type, _PERMUTES[bits], [low, part, high]) for part in parts]
    return joined([code.value(element, lanes, call) for call in calls]).bitcast(stored_element(table.type))
