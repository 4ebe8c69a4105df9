"""The block RAMs that hold array params, and the tables that the host fills.

A load of `a[3 * j + 1]` gets a RAM of every third element, so the columns of a row are read side by side.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.fpga.pipeline.netlist import width_of

# An array larger than this is held a window at a time, if its records allow.
_WHOLE_BITS = 1 << 20
_WINDOW_BITS = 1 << 18
# Arrays of any length up to this fit the same design. It is what one RAM holds.
_LEAST_DEPTH = 512


@dataclass(frozen=True)
class View:
    """Word w, modulo the RAM's depth, is element `stride * w + offset`."""

    buffer: ir.Array | ir.Table | ir.Local
    stride: int = 1
    offset: int = 0

    @property
    def name(self) -> str:
        return self.buffer.name if self.stride == 1 else f"{self.buffer.name}_{self.offset}_of_{self.stride}"

    @property
    def bits(self) -> int:
        return width_of(self.buffer)

    def words(self, indexes: range) -> range:
        first, last = indexes.start - self.offset, indexes.stop - 1 - self.offset
        return range(-(-first // self.stride), last // self.stride + 1) or range(0)

    def depth_for(self, words: int, one_record: int) -> int:
        """Given how many words it has, and how many a record may read."""
        if words * self.bits > _WHOLE_BITS:
            words = min(words, max(2 * one_record, _WINDOW_BITS // self.bits))
        return power_of_two(max(words, _LEAST_DEPTH))


def view_of(load: ir.Load, definitions: Mapping[ir.Value, ir.Op]) -> tuple[View, ir.Value]:
    """The view that a load reads, and its word there."""
    buffer = load.buffer
    assert isinstance(buffer, ir.Array | ir.Table | ir.Local)
    stride, offset, word = 1, 0, load.index
    while isinstance(buffer, ir.Array) and word.type is Type.I64:
        match definitions.get(word):
            case ir.Op(_, "add", (word, ir.Constant(number=number))):
                offset += stride * int(number)
            case ir.Op(_, "mul", (inner, ir.Constant(number=number))) if number > 0:
                stride, word = stride * int(number), inner
            case ir.Op(_, "shl", (word, ir.Constant(number=number))):
                stride <<= int(number) & 63
            case _:
                break
    return (View(buffer, stride, offset), word) if stride > 1 else (View(buffer), load.index)


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 1).bit_length()
