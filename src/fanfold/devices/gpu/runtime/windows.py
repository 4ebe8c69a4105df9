"""Host arrays as kernels see them: the same bytes, at the same distances from each other, on the device."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.passes.footprint import extent
from fanfold.compiler.snapshot import is_unchanging, owner_of
from fanfold.devices.gpu.drivers.protocol import Allocation, bytes_at
from fanfold.devices.gpu.runtime.context import Context
from fanfold.devices.gpu.runtime.memory import Buffer
from fanfold.devices.gpu.runtime.streams import Stream
from fanfold.dlpack import Loan, loan_of

ALIGNMENT = 16


@dataclass(frozen=True)
class Window:
    """An array on the device. Its element 0 is `origin` bytes from the buffer's start, perhaps outside it.

    Whatever a chunk's records may read is inside, with `ir.TEXT_PADDING` bytes after text. The element's
    address on the device equals the NumPy array's modulo ALIGNMENT.
    """

    buffer: Buffer
    origin: int


class Part(NamedTuple):
    array: NDArray[Any]
    reach: range  # of bytes from its first element


def whole(context: Context, stream: Stream, arrays: Mapping[int, NDArray[Any]]) -> dict[int, Window]:
    """Once this returns, any stream may use them."""
    windows, to_send = {}, {}
    to_keep: dict[int, tuple[NDArray[Any], Window]] = {}
    for place, array in arrays.items():
        if loan := loan_on(context, array):
            address = array.ctypes.data + loan.shift
            origin = address % ALIGNMENT
            windows[place] = Window(Buffer(Allocation(address - origin, 0), 0, loan), origin)
        elif not is_unchanging(array) or not (owner := owner_of(array)).flags.forc:
            to_send[place] = Part(array, extent(array))
        else:
            kept = context.memory.residents.get(owner) or to_keep.get(id(owner), (None, None))[1]
            if kept is None:
                kept = parts(context, stream, {place: Part(owner, extent(owner))})[place]
                to_keep[id(owner)] = owner, kept
            windows[place] = Window(kept.buffer, kept.origin + array.ctypes.data - owner.ctypes.data)
    borrowed = any(window.buffer.lender for window in windows.values())
    if borrowed:
        context.driver.follow_producers(stream.handle)
    windows |= parts(context, stream, to_send)
    if borrowed or to_send or to_keep:
        stream.finish()
    for owner, kept in to_keep.values():
        context.memory.residents.add(owner, kept)
    return windows


def loan_on(context: Context, array: NDArray[Any]) -> Loan | None:
    loan = loan_of(array)
    return loan if loan is not None and loan.device == context.name else None


def parts(context: Context, stream: Stream, wanted: Mapping[int, Part]) -> dict[int, Window]:
    """Later commands of this stream may use them. Parts that overlap, such as fields, are sent once."""
    windows = {place: Window(context.nothing, 0) for place in wanted}
    stretches = _stretches(wanted)
    sizes = [each.low % ALIGNMENT + each.high - each.low + ir.TEXT_PADDING for each in stretches]
    for stretch, buffer in zip(stretches, list(map(context.allocate, sizes)), strict=True):
        skip = stretch.low % ALIGNMENT
        stream.write(buffer, bytes_at(stretch.low, stretch.high - stretch.low), skip)
        for place in stretch.places:
            windows[place] = Window(buffer, skip + wanted[place].array.ctypes.data - stretch.low)
    return windows


def together(context: Context, stream: Stream, wanted: Mapping[int, Part]) -> dict[int, Window]:
    """As `parts`, but in one buffer and one transfer."""
    starts, end = [], 0
    for stretch in (stretches := _stretches(wanted)):
        starts.append(end + (stretch.low - end) % ALIGNMENT)
        end = starts[-1] + stretch.high - stretch.low + ir.TEXT_PADDING
    buffer, pieces = context.allocate(end), []
    windows = {place: Window(context.nothing, 0) for place in wanted}
    for stretch, start in zip(stretches, starts, strict=True):
        pieces.append((start, bytes_at(stretch.low, stretch.high - stretch.low)))
        for place in stretch.places:
            windows[place] = Window(buffer, start + wanted[place].array.ctypes.data - stretch.low)
    stream.write_all(buffer, pieces)
    return windows


def bytes_in(wanted: Mapping[int, Part]) -> int:
    return sum(stretch.high - stretch.low for stretch in _stretches(wanted))


@dataclass
class _Stretch:
    low: int  # host addresses
    high: int
    places: list[int]


def _stretches(wanted: Mapping[int, Part]) -> list[_Stretch]:
    starts = [(array.ctypes.data + reach.start, place) for place, (array, reach) in wanted.items() if reach]
    stretches: list[_Stretch] = []
    for low, place in sorted(starts):
        if not stretches or low >= stretches[-1].high:
            stretches.append(_Stretch(low, low, []))
        stretches[-1].high = max(stretches[-1].high, low + len(wanted[place].reach))
        stretches[-1].places.append(place)
    return stretches
