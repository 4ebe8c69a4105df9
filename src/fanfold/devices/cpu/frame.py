"""What the host and a compiled kernel agree on: statuses, packed arguments, and the frame's layout.

A frame is the memory of one open accumulator. It starts with a failure record and the accumulators' own
state, whose offsets the host knows, and goes on with scratch that only the kernel reads.
"""

from __future__ import annotations

import contextlib
import ctypes
import enum
import mmap
import struct
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.protocol import Arguments

Memory: TypeAlias = NDArray[np.int64]

SLOT = 8  # bytes that any scalar takes in a record, from the lowest address
CACHE_LINE = 64
_MAPPED_BYTES = 1 << 17
_HUGE_PAGE = 2 << 20
_SMALL_PAGED = 1 << 16
_MOST_RECYCLED = 32 << 20  # by glibc

# The symbols that every kernel has.
FEED, FRAME_SLOTS = "feed", "frame_slots"
# A failure record's slots.
FAILED_CHECK, FAILED_POSITION, FAILED_OPERANDS = 0, 1, 2


class Status(enum.IntEnum):
    DONE = 0
    FAILED = 1
    CANCELLED = 2
    OUT_OF_MEMORY = 3
    ABANDONED = 4  # at a `stalls.Watcher`'s wish
    HOST_FAILED = 5  # when a dictionary called on it


def link_to(subroutine: ir.Subroutine) -> str:
    """The symbol in a kernel's code at which the host puts a subroutine's address."""
    return f"link.{subroutine.name}"


class Layout:
    """Hands out the frame's slots."""

    def __init__(self) -> None:
        self.slots = 0

    def reserve(self, slots: int) -> int:
        alignment = min(CACHE_LINE // SLOT, 1 << (slots - 1).bit_length())
        first = -(-self.slots // alignment) * alignment
        self.slots = first + slots
        return first

    def reserve_bytes(self, size: int) -> int:
        return self.reserve(-(-size // SLOT))


def zeros(slots: int, *, dense: int = 0) -> Memory:
    """Aligned memory that costs nothing until it is touched.

    The first `dense` slots come into use from the start onwards, so all but a few get huge pages.
    """
    if slots * SLOT < _MAPPED_BYTES or not hasattr(mmap, "MAP_PRIVATE"):
        memory = np.zeros(slots + CACHE_LINE // SLOT, np.int64)
        skip = -address_of(memory) % CACHE_LINE // SLOT
        return memory[skip : skip + slots]
    # Most of a keyed table is never touched, so the system must not count it against its memory.
    no_reserve = getattr(mmap, "MAP_NORESERVE", 0x4000 if hasattr(mmap, "MADV_HUGEPAGE") else 0)
    try:
        pages = mmap.mmap(-1, slots * SLOT, mmap.MAP_PRIVATE | no_reserve)
    except (OSError, OverflowError):
        raise MemoryError(f"cannot reserve {slots * SLOT / 2**30:.1f} GiB for an accumulator") from None
    if slots * SLOT >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_NOHUGEPAGE)
            if dense * SLOT > _HUGE_PAGE:
                pages.madvise(mmap.MADV_HUGEPAGE, _SMALL_PAGED, dense * SLOT - _SMALL_PAGED)
    return np.frombuffer(pages, np.int64)


def growing(slots: int) -> Memory:
    return zeros(slots, dense=slots)


def whole(slots: int) -> Memory:
    """Zeros that will all be used. Those of a middling size lie on huge pages, in memory from malloc.

    It keeps what an earlier job has freed. Fresh pages can cost a virtual machine 2 ms a megabyte.
    """
    if not _HUGE_PAGE <= slots * SLOT <= _MOST_RECYCLED - 2 * _HUGE_PAGE:
        return growing(slots)
    memory = np.zeros((-(-slots * SLOT // _HUGE_PAGE) + 1) * _HUGE_PAGE // SLOT, np.int64)
    return memory[-address_of(memory) % _HUGE_PAGE // SLOT :][:slots]


def address_of(memory: NDArray[Any]) -> int:
    """For writable, contiguous memory; several times quicker than `memory.ctypes`."""
    return ctypes.addressof(ctypes.c_char.from_buffer(memory.data))


def column(slots: Memory, type: Type) -> NDArray[Any]:
    """The scalars that a row or column of slots holds."""
    return slots[:, None].view(type.dtype)[:, 0]


_CODES = dict(zip(Type, ("?7x", "b7x", "h6x", "i4x", "q", "B7x", "H6x", "I4x", "Q", "f4x", "d"), strict=True))
# An array takes three slots: the address of its first element, and the bounds of its bytes.
ARRAY_SLOTS = 3


# NumPy's ABI puts an array's address first in its object. `array.ctypes.data` would take ten times as long.
_DATA_OFFSET = object.__basicsize__
_pointer_at = ctypes.c_void_p.from_address


class Packer:
    def __init__(self, parameters: Sequence[ir.Value | ir.Array]) -> None:
        codes = ("QQQ" if isinstance(each, ir.Array) else _CODES[each.type] for each in parameters)
        self._struct = struct.Struct("=" + "".join(codes))

    def pack(self, arguments: Arguments) -> bytes:
        """The caller keeps the arrays alive."""
        fields: list[Any] = []
        for argument in arguments:
            if not isinstance(argument, np.ndarray):
                fields.append(argument)
                continue
            address = _pointer_at(id(argument) + _DATA_OFFSET).value or 0
            if argument.flags.forc:
                fields += address, address, address + argument.nbytes
            elif argument.ndim == 1:  # such as a field of records, for which `byte_bounds` is slow
                reach = (len(argument) - 1) * argument.strides[0]
                fields += address, address + min(reach, 0), address + max(reach, 0) + argument.itemsize
            else:
                fields += address, *byte_bounds(argument)
        return self._struct.pack(*fields)
