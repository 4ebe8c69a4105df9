"""Memory that a kernel grows for itself with `realloc`, and that the host reads and frees."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fanfold.devices.cpu import frame
from fanfold.devices.cpu.codegen.text import pointer_to
from fanfold.devices.cpu.codegen.words import Word

# An arena holds texts end to end. These are its slots.
ARENA_ADDRESS, ARENA_USED, _ARENA_CAPACITY, ARENA_SLOTS = 0, 1, 2, 3
# A text no longer than this is copied together with what follows it, which needs no call.
_SHORT_COPY = 32


def resize(pointer: Word, size: Word, failure: int) -> None:
    """`pointer` is where the address is kept. With no memory left, the function returns `failure`."""
    code = pointer.code
    moved = code.call("ptr", "realloc", pointer.load("ptr"), size)
    with code.when(moved.cast("ptrtoint", "i64").eq(0), likely=False):
        code.give(failure)
    pointer.store(moved)


def append_text(arena: Word, address: Word, size: Word, failure: int) -> Word:
    """Copies a text to the arena's end, and gives its offset there."""
    code, offset = arena.code, arena.slot(ARENA_USED).load("i64")
    needed = offset + size + _SHORT_COPY
    with code.when(needed.gt(arena.slot(_ARENA_CAPACITY).load("i64")), likely=False):
        resize(arena.slot(ARENA_ADDRESS), needed * 2, failure)
        arena.slot(_ARENA_CAPACITY).store(needed * 2)
    target, source = arena.slot(ARENA_ADDRESS).load("ptr").at(offset), pointer_to(address)
    code.either(
        size.le(_SHORT_COPY),
        lambda: target.store(source.load("i8", _SHORT_COPY)),
        lambda: code.copy(target, source, size),
    )
    arena.slot(ARENA_USED).store(offset + size)
    return offset


def copy_of(address: int, count: int, dtype: DTypeLike) -> NDArray[Any]:
    copy = np.empty(count, dtype)
    if count:
        ctypes.memmove(frame.address_of(copy), address, copy.nbytes)
    return copy


def take_texts(arena: frame.Memory) -> NDArray[np.uint8]:
    """Empties an arena."""
    texts = copy_of(int(arena[ARENA_ADDRESS]), int(arena[ARENA_USED]), np.uint8)
    arena[ARENA_USED] = 0
    return texts


def release(addresses: frame.Memory) -> None:
    for address in addresses.tolist():
        _libc().free(ctypes.c_void_p(address))
    addresses.fill(0)


@functools.cache
def _libc() -> Any:
    return ctypes.CDLL(None)
