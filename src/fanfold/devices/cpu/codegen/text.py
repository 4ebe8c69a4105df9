"""Loads through the addresses of text."""

from __future__ import annotations

import functools
import operator

from fanfold.compiler import ir
from fanfold.devices.cpu.codegen.words import Word


def pointer_to(address: Word) -> Word:
    return address.resize("i64").cast("inttoptr", "ptr")


def load_at(buffer: ir.Bytes | ir.Matches, address: Word) -> Word:
    """For one lane. LLVM shares the vector among the Matches at an address."""
    pointer = pointer_to(address)
    if isinstance(buffer, ir.Bytes):
        return pointer.load(f"i{buffer.type.bits}", aligned=False)
    if not buffer.ranges:
        return address.code.constant("i32", 0)
    data = pointer.load("i8", ir.MATCH_WIDTH)
    found = functools.reduce(operator.or_, [_within(data, low, high) for low, high in buffer.ranges])
    return found.lane_bits().resize("i32")


def _within(data: Word, low: int, high: int) -> Word:
    if low == high:
        return data.eq(low)
    if (low, high) == (0, 255):
        return data.eq(data)
    # With the range moved to the bottom of the signed bytes, one comparison tests both ends.
    return (data + (128 - low)).lt(high - low - 127)
