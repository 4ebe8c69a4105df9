"""`ir.Append` in hardware: each row leaves as one result beat, and the host puts the rows in order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Module, Shape, Signal, Value
from amaranth.lib.fifo import SyncFIFOBuffered
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.partials.formats import Runs

_SPARE_ROWS = 8


@dataclass(frozen=True)
class Collector:
    """A beat is the position's low word, then each column in as few whole bytes as its shape needs."""

    append: ir.Append
    shapes: Sequence[Shape]
    slack: int

    @property
    def record_words(self) -> int:
        return 1 + -(-sum(map(_bytes, self.shapes)) // 4)

    def build(self, m: Module, row: Any) -> tuple[Any, Value, Value, Value]:
        """The queue of rows, its first as a beat, whether it has any, and whether `slack` more would fit."""
        fields = [row.position, *row.values]
        depth = 1 + (1 << (self.slack + _SPARE_ROWS).bit_length())
        m.submodules += (queue := SyncFIFOBuffered(width=sum(map(len, fields)), depth=depth))
        room = Signal()
        m.d.comb += queue.w_en.eq(row.valid), queue.w_data.eq(Cat(*fields))
        m.d.sync += room.eq(queue.level < depth - self.slack - _SPARE_ROWS // 2)

        pieces, offset = [queue.r_data[:32]], 32
        for shape in self.shapes:
            value, padded = queue.r_data[offset : offset + shape.width], Signal(8 * _bytes(shape))
            m.d.comb += padded.eq(value.as_signed() if shape.signed else value)
            pieces.append(padded)
            offset += shape.width
        return queue, Cat(*pieces), queue.level.any(), room

    def decode(self, beats: NDArray[np.uint32], start: int) -> Runs:
        rows = np.ascontiguousarray(beats[np.argsort(beats[:, 0], kind="stable")]).view(np.uint8)
        columns, offset = [], 4
        for type, shape in zip(self.append.types, self.shapes, strict=True):
            size, spare = _bytes(shape), 8 - _bytes(shape)
            wide = np.zeros((len(rows), 8), np.uint8)
            wide[:, spare:] = rows[:, offset : offset + size]
            numbers = wide.view("<i8" if shape.signed else "<u8")[:, 0] >> 8 * spare
            floating = type.dtype.kind == "f"
            columns.append(
                numbers.astype(f"u{size}").view(type.dtype) if floating else numbers.astype(type.dtype)
            )
            offset += size
        return Runs(((start, tuple(columns)),))


def _bytes(shape: Shape) -> int:
    return max(-(-shape.width // 8), 1)
