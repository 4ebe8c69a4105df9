"""Puts what a span reads on the device.

An array is sent whole, once a call, if it is small or if any record may read much of it. The others stream:
a span is cut into chunks, and each chunk's part is sent while the chunk before it runs.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any

from fanfold.compiler.passes.footprint import Footprint, extent
from fanfold.compiler.snapshot import is_unchanging, owner_of
from fanfold.compiler.types import Number
from fanfold.devices.gpu.drivers.protocol import Handle, OutOfDeviceMemory
from fanfold.devices.gpu.runtime import windows
from fanfold.devices.gpu.runtime.context import Context
from fanfold.devices.gpu.runtime.helpers import Helpers
from fanfold.devices.gpu.runtime.streams import Stream
from fanfold.devices.gpu.runtime.windows import Window
from fanfold.devices.protocol import Arguments, Plan, Span

SMALL_BYTES = 1 << 18
CHUNK_BYTES = 32 << 20
_LEAST_CHUNK_BYTES = 1 << 12
_RECORDS_PER_UNIT = 2048  # that keep a multiprocessor busy

_footprint_of = functools.lru_cache(64)(Footprint)


@dataclass(frozen=True)
class Chunk:
    start: int
    stop: int
    arguments: tuple[Number | Window, ...]  # one for each of the kernel's


_Sent = tuple[Chunk, Handle]  # and the event of its arrival


@dataclass(eq=False)
class _Cargo:
    """What is known of one set of arguments, by their places."""

    arguments: tuple[Any, ...]
    whole: dict[int, Window] = field(default_factory=dict)
    sent: Counter[int] = field(default_factory=Counter)  # bytes streamed


class Courier:
    """One for each program, shared by its accumulators."""

    def __init__(self, context: Context, plan: Plan) -> None:
        self._context = context
        self._footprint = _footprint_of(plan.kernel)
        self._lock = threading.Lock()
        self._planned = self._latest = _Cargo(plan.arguments)
        limit = context.memory.limit
        self._spare = limit // 2  # for arrays that could stream, but do better whole
        self._kept: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._small = min(SMALL_BYTES, limit // 64)
        # Three chunks may be on the device at once: running, waiting and arriving.
        self._most = min(limit // 8, context.capabilities.max_buffer_bytes // 2)

    def whole(self, stream: Stream) -> tuple[Number | Window, ...]:
        """The plan's arguments, for folds. Arrays that only records read may be absent from their windows."""
        with self._lock:
            self._send_whole(self._planned, list(self._footprint.folded), stream)
        return self._arguments(self._planned, {})

    def chunks(self, span: Span, stream: Stream, grain: int = 1) -> Generator[Chunk, None, None]:
        """The span in order, cut at multiples of `grain` where memory allows.

        Commands put on the stream may use a chunk until the next is asked for. Its transfer overlaps them.
        """
        with self._lock:
            cargo = self._cargo_for(span.arguments)
            self._settle(cargo, span, stream)
        if len(cargo.whole) == len(self._footprint.places):
            yield Chunk(span.start, span.stop, self._arguments(cargo, {}))
            return
        transfers = self._context.stream(stream.cancel)
        send = functools.partial(self._send_chunk, cargo, stop=span.stop, grain=grain, stream=transfers)
        chunk, arrival = self._insist(send, span.start, stream)
        finished = None
        with Helpers(1, "fanfold-transfer") as helper:
            while chunk.stop < span.stop:
                coming = helper.submit(send, start := chunk.stop)
                stream.follow(arrival)
                yield chunk
                del chunk
                previous, finished = finished, stream.record()
                if previous is not None:
                    stream.wait(previous)
                # Raised here, the error would hold this frame, and so device memory, in a cycle.
                is_short = isinstance(coming.exception(), OutOfDeviceMemory)
                chunk, arrival = self._insist(send, start, stream) if is_short else coming.result()
        stream.follow(arrival)
        yield chunk

    def _insist(self, send: Callable[[int], _Sent], start: int, stream: Stream) -> _Sent:
        """Other programs may leave less memory than expected. Wait for some, and then ask for less."""
        while True:
            try:
                return send(start)
            except OutOfDeviceMemory:
                if self._most < _LEAST_CHUNK_BYTES:
                    raise
            self._most = min(self._most, CHUNK_BYTES) // 2
            stream.finish()

    def _cargo_for(self, arguments: Arguments | None) -> _Cargo:
        if arguments is None:
            return self._planned
        if arguments is not self._latest.arguments:
            self._latest = _Cargo(arguments)
        return self._latest

    def _settle(self, cargo: _Cargo, span: Span, stream: Stream) -> None:
        """Put on the device the arrays that are not to stream."""
        planned, arrays = self._planned, cargo.arguments
        # Pieces and batches have their params in common with the plan.
        shared = [place for place in self._footprint.places if arrays[place] is planned.arguments[place]]
        cargo.whole |= {place: planned.whole[place] for place in shared if place in planned.whole}
        sizes = {
            place: len(extent(arrays[place])) for place in self._footprint.places if place not in cargo.whole
        }
        needed = [
            place
            for place, size in sizes.items()
            if size <= self._small or windows.loan_on(self._context, arrays[place])
        ]
        if large := [place for place in sizes if place not in needed]:
            middle = (span.start + span.stop) // 2
            one_record = self._footprint.of(arrays, middle, middle + 1)
            for place in large:
                if is_unchanging(arrays[place]) and self._keep(cargo, place, stream):
                    continue
                if 3 * len(one_record[place]) > sizes[place]:
                    needed.append(place)
        self._send_whole(cargo, needed, stream)
        planned.whole |= {place: cargo.whole[place] for place in shared if place in cargo.whole}

    def _send_whole(self, cargo: _Cargo, places: list[int], stream: Stream) -> None:
        arrays = {place: cargo.arguments[place] for place in places if place not in cargo.whole}
        if arrays:
            cargo.whole |= windows.whole(self._context, stream, arrays)

    def _keep(self, cargo: _Cargo, place: int, stream: Stream) -> bool:
        """Send an array whole if there is room to spare."""
        array = cargo.arguments[place]
        whole = owner_of(array) if is_unchanging(array) else array
        size = 0 if id(whole) in self._kept else len(extent(whole))
        if size > self._spare:
            return False
        try:
            self._send_whole(cargo, [place], stream)
        except OutOfDeviceMemory:
            self._spare = 0
            return False
        self._spare -= size
        self._kept[id(whole)] = whole
        return True

    def _send_chunk(self, cargo: _Cargo, start: int, stop: int, grain: int, stream: Stream) -> _Sent:
        """The first chunk of these positions."""
        arrays = cargo.arguments
        with self._lock:
            # An inner input of a product is read again and again.
            for place, sent in list(cargo.sent.items()):
                if place not in cargo.whole and sent > 2 * len(extent(arrays[place])):
                    self._keep(cargo, place, stream)
        stream.release()
        stop, parts = self._cut(cargo, start, stop, grain)
        chunk = Chunk(start, stop, self._arguments(cargo, windows.parts(self._context, stream, parts)))
        cargo.sent.update({place: len(part.reach) for place, part in parts.items()})
        return chunk, stream.record()

    def _cut(self, cargo: _Cargo, start: int, stop: int, grain: int) -> tuple[int, dict[int, windows.Part]]:
        enough = self._context.capabilities.units * _RECORDS_PER_UNIT
        while True:
            reached = self._footprint.of(cargo.arguments, start, stop).items()
            parts = {
                place: windows.Part(cargo.arguments[place], reach)
                for place, reach in reached
                if place not in cargo.whole
            }
            size, count = windows.bytes_in(parts), stop - start
            if count == 1 or (size <= self._most and (size <= CHUNK_BYTES or count <= max(enough, grain))):
                return stop, parts
            count = min(
                max(count * CHUNK_BYTES // size, enough, grain), count * self._most // size, count // 2
            )
            stop = start + max(count, 1)
            if stop - stop % grain > start:
                stop -= stop % grain

    def _arguments(self, cargo: _Cargo, parts: dict[int, Window]) -> tuple[Number | Window, ...]:
        placed: dict[int, Window] = dict.fromkeys(self._footprint.places, Window(self._context.nothing, 0))
        placed |= cargo.whole | parts
        return tuple([placed.get(place, each) for place, each in enumerate(cargo.arguments)])
