"""Loads through the addresses of text."""

from __future__ import annotations

import functools
import operator

from fanfold.compiler import ir
from fanfold.devices.cpu.codegen.words import BITS, Word

SHUFFLED_BYTES = 16
SMALLEST_PAGE = 4096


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


def load_overlapping(first: Word, element: str, lanes: int) -> Word:
    """The integers at consecutive bytes. It reads less than SHUFFLED_BYTES past the last one's start."""
    size = BITS[element] // 8
    step = min(lanes, SHUFFLED_BYTES // 2)
    order = [lane + byte for lane in range(step) for byte in range(size)]
    parts = [
        first.at(start).load("i8", SHUFFLED_BYTES).shuffle(order).reinterpret(element)
        for start in range(0, lanes, step)
    ]
    while len(parts) > 1:
        parts = [low.concatenate(high) for low, high in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _within(data: Word, low: int, high: int) -> Word:
    if low == high:
        return data.eq(low)
    if (low, high) == (0, 255):
        return data.eq(data)
    # With the range moved to the bottom of the signed bytes, one comparison tests both ends.
    return (data + (128 - low)).lt(high - low - 127)
