"""Puts what a span reads on the device."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.types import Number
from fanfold.devices.gpu.runtime.context import Context
from fanfold.devices.gpu.runtime.memory import Buffer
from fanfold.devices.gpu.runtime.streams import Stream
from fanfold.devices.protocol import Plan, Span

ALIGNMENT = 16


@dataclass(frozen=True)
class Window:
    """An array on the device. Its element 0 is `origin` bytes from the buffer's start, perhaps outside it.

    Whatever a chunk's records may read is inside, with `ir.TEXT_PADDING` bytes after it. The element's
    address on the device equals the NumPy array's modulo ALIGNMENT.
    """

    buffer: Buffer
    origin: int


@dataclass(frozen=True)
class Chunk:
    start: int
    stop: int
    arguments: tuple[Number | Window, ...]  # one for each of the kernel's


class Courier:
    """One for each program, shared by its accumulators."""

    def __init__(self, context: Context, plan: Plan) -> None:
        self._context, self._plan = context, plan
        self._whole: tuple[Number | Window, ...] | None = None

    def whole(self, stream: Stream) -> tuple[Number | Window, ...]:
        """The plan's arguments, for folds. Arrays that only records read may be absent from their windows."""
        if self._whole is None:
            whole = tuple(self._send(each, stream) for each in self._plan.arguments)
            stream.finish()
            self._whole = whole
        return self._whole

    def chunks(self, span: Span, stream: Stream, grain: int = 1) -> Iterator[Chunk]:
        """The span in order, cut at multiples of `grain` where memory allows.

        Commands put on the stream may use a chunk until the next is asked for. Its transfer overlaps them.
        """
        if span.arguments is None:
            yield Chunk(span.start, span.stop, self.whole(stream))
        else:
            yield Chunk(span.start, span.stop, tuple(self._send(each, stream) for each in span.arguments))

    def _send(self, argument: Number | NDArray[Any], stream: Stream) -> Number | Window:
        if not isinstance(argument, np.ndarray):
            return argument
        low, high = byte_bounds(argument)
        skip = low % ALIGNMENT
        buffer = self._context.allocate(skip + high - low + ir.TEXT_PADDING)
        if argument.size:
            stream.write(
                buffer, np.frombuffer((ctypes.c_char * (high - low)).from_address(low), np.uint8), skip
            )
        return Window(buffer, skip + argument.ctypes.data - low)
