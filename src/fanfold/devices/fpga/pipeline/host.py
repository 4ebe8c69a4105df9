"""The host's share of a run: the values of registers, the contents of memories, and each record's data."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.interpreter import CheckFailed, Machine
from fanfold.compiler.passes.footprint import extent
from fanfold.compiler.types import Number
from fanfold.devices.fpga.operators.known import bits_of
from fanfold.devices.fpga.pipeline.netlist import width_of
from fanfold.devices.fpga.pipeline.staging import POSITION_BITS, Staged
from fanfold.devices.protocol import Arguments


class Host(Machine):
    """Computes for a run that starts at `start`."""

    def __init__(
        self, kernel: ir.Kernel, staged: Staged, arguments: Arguments, start: int, poll: Callable[[], None]
    ) -> None:
        super().__init__(kernel, arguments, poll)
        self.staged = staged
        self.values |= {kernel.position: start, staged.high: start >> POSITION_BITS, staged.passed: False}

    def run_all(self) -> None:
        # A store can be out of bounds only if some check on the chip fails for every record.
        with contextlib.suppress(CheckFailed, AssertionError):
            self.run(ir.Block(self.staged.host), {})
            self.values[self.staged.passed] = True

    def run_for(self, values: Iterable[ir.Value]) -> None:
        """Skips the loops and the rest, if plain operations are all that these values come from."""
        wanted, needed = set(values), []
        for statement in reversed(self.staged.host):
            if not wanted.isdisjoint(ir.results_of(statement)):
                if not isinstance(statement, ir.Op):
                    return self.run_all()
                needed.append(statement)
                wanted.update(statement.operands)
        self.run(ir.Block(tuple(reversed(needed))), {})

    def read(self, value: ir.Value) -> Number:
        """What comes after a failed check is never computed, and cannot matter."""
        return super().read(value) if type(value) is not ir.Value or value in self.values else 0

    def load(self, buffer: ir.Buffer, index: int) -> Number:
        """A load has lost the conditions that guarded it, so one that is out of bounds gives zero."""
        try:
            return super().load(buffer, index)
        except (AssertionError, LookupError, ValueError):
            return 0

    def bits(self, value: ir.Value) -> int:
        return bits_of(self.read(value), value.type)

    def elements(self, buffer: ir.Array | ir.Local, indexes: NDArray[np.int64]) -> NDArray[np.uint64]:
        if isinstance(buffer, ir.Array):
            return _gathered(buffer, self.arrays[buffer].data, indexes)
        cells = self.locals.get(buffer, {})
        return np.array([bits_of(cells.get(index, 0), buffer.type) for index in indexes.tolist()], np.uint64)

    def records(self, fields: Sequence[ir.Load], count: int) -> NDArray[np.uint8]:
        """A row for each record: its fields, each in whole bytes, little-endian."""
        sizes = [field.result.type.dtype.itemsize for field in fields]
        rows = np.zeros((count, sum(sizes)), np.uint8)
        self.run_for(field.index for field in fields)
        firsts = [int(self.read(field.index)) for field in fields]
        position = self.kernel.position
        self.run(ir.Block(self.staged.linear), {position: int(self.values[position]) + 1})
        offset = 0
        for field, first, size in zip(fields, firsts, sizes, strict=True):
            assert isinstance(field.buffer, ir.Array)
            step = np.uint64((int(self.read(field.index)) - first) % 2**64)
            indexes = (np.uint64(first % 2**64) + step * np.arange(count, dtype=np.uint64)).view(np.int64)
            words = self.elements(field.buffer, indexes).astype(f"<u{size}")
            rows[:, offset : offset + size] = words.view(np.uint8).reshape(count, size)
            offset += size
        return rows


def indexes_within(array: ir.Array, offsets: range) -> range:
    """The elements that lie wholly within these byte offsets."""
    size = array.type.dtype.itemsize
    return range(-(-offsets.start // array.unit), (offsets.stop - size) // array.unit + 1) or range(0)


def _gathered(array: ir.Array, data: NDArray[Any], indexes: NDArray[np.int64]) -> NDArray[np.uint64]:
    """The bits of these elements. An index that is out of bounds gives any of them."""
    offsets = extent(data)
    if not (inside := indexes_within(array, offsets)):
        return np.zeros(len(indexes), np.uint64)
    lowest = data[(*(slice(-1, None) if stride < 0 else slice(1) for stride in data.strides), ...)]
    memory = as_strided(lowest.reshape(1).view(np.uint8), (len(offsets),), (1,), writeable=False)
    dtype = np.dtype(f"u{array.type.dtype.itemsize}").newbyteorder("S" if array.swapped else "=")
    first = inside.start * array.unit - offsets.start
    elements = np.ndarray((len(inside),), dtype, memory, first, (array.unit,))
    words = elements[np.clip(indexes, inside.start, inside.stop - 1) - inside.start]
    return (words != 0 if width_of(array) == 1 else words).astype(np.uint64)
