"""Loads through the addresses of text."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator

from fanfold.compiler import ir
from fanfold.devices.cpu.codegen.gang import Collector, Gang
from fanfold.devices.cpu.codegen.words import BITS, Word, element_of, joined, transposed

SHUFFLED_BYTES = 16
SMALLEST_PAGE = 4096
_PREFETCH_BYTES = 2048


def pointer_to(address: Word) -> Word:
    return address.resize("i64").cast("inttoptr", "ptr")


def reads_text(block: ir.Block) -> bool:
    buffers = (each.buffer for each in ir.walk(block) if isinstance(each, ir.Load))
    return any(isinstance(buffer, ir.Bytes | ir.Matches) for buffer in buffers)


def makes_text(block: ir.Block) -> bool:
    """Whether a record builds text in memory of its own, which cannot be laid out by lane."""
    buffers = (each.buffer for each in ir.walk(block) if isinstance(each, ir.Load))
    return any(isinstance(buffer, ir.AddressOf) and ir.local_behind(buffer) for buffer in buffers)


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


def load_scattered(gang: Gang, buffer: ir.Bytes | ir.Matches, address: Word) -> Word:
    """With no branch, so that the lanes' loads overlap."""
    if isinstance(buffer, ir.Bytes):
        words = gang.code.poison(element_of(buffer.type), gang.width)
        for lane, each in enumerate(_addresses(gang, address)):
            words = words.with_lane(lane, load_at(buffer, each))
        return words
    masks = Collector(gang, buffer.type)
    for lane, each in enumerate(_addresses(gang, address)):
        if not lane % 2:
            pointer_to(each).at(_PREFETCH_BYTES).prefetch()
        masks.set(each.like(lane), load_at(buffer, each))
    return masks.vector()


def load_word_pairs(gang: Gang, address: Word) -> list[Word]:
    """The first eight bytes at each lane's address, and the next eight."""
    pairs = [pointer_to(each).load("i64", 2, aligned=False) for each in _addresses(gang, address)]
    return transposed(pairs)


def _addresses(gang: Gang, address: Word) -> Iterator[Word]:
    """One for each lane. An inactive lane's is of memory that can be read."""
    addresses = gang.spill(gang.masked(address, gang.routine.frame.cast("ptrtoint", "i64")))
    return (addresses[lane] for lane in range(gang.width))


def load_overlapping(first: Word, element: str, lanes: int) -> Word:
    """The integers at consecutive bytes. It reads less than SHUFFLED_BYTES past the last one's start."""
    size = BITS[element] // 8
    step = min(lanes, SHUFFLED_BYTES // 2)
    order = [lane + byte for lane in range(step) for byte in range(size)]
    parts = [
        first.at(start).load("i8", SHUFFLED_BYTES).shuffle(order).reinterpret(element)
        for start in range(0, lanes, step)
    ]
    return joined(parts)


def _within(data: Word, low: int, high: int) -> Word:
    if low == high:
        return data.eq(low)
    if (low, high) == (0, 255):
        return data.eq(data)
    # With the range moved to the bottom of the signed bytes, one comparison tests both ends.
    return (data + (128 - low)).lt(high - low - 127)
