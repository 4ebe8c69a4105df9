"""How the library reaches the bytes of text. These calls exist only in compiled code.

Addresses and lengths are np.int64. See `ir.TEXT_PADDING` for how far past a text's end one may read.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.intrinsics import StandIn, compiled_only
from fanfold.compiler.ir import TEXT_PADDING
from fanfold.structs import dataclass

SCRATCH_BYTES = 1 << 26
_PAGE = 4096


@dataclass(frozen=True)
class View(StandIn):
    """The base of the stand-ins for `bytes` and `str`. A `str` is valid UTF-8."""

    address: Any
    size: Any  # in bytes


class Delimited(np.ndarray[Any, np.dtype[np.uint8]]):
    """Texts end to end. A record reads one only if it reads both of its ends from the ascending `offsets`."""

    offsets: NDArray[np.int64] | None = None


def padded(data: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Plain Python: contiguous bytes that can hold text. They are copied only if a page ends too soon."""
    last = (data.ctypes.data + data.size - 1) % _PAGE
    if data.size and data.flags.c_contiguous and last + TEXT_PADDING < _PAGE:
        return data
    copy = np.zeros(data.size + TEXT_PADDING, np.uint8)
    copy[: data.size] = data
    return copy[: data.size]


def address_of(data: Any, offset: Any = 0) -> Any:
    """Of a byte of constant `bytes`, of a contiguous uint8 argument with padding, or of `scratch`."""
    compiled_only()


def load(address: Any, cls: Any = np.uint8) -> Any:
    """The little-endian np.uint8, np.uint16, np.uint32 or np.uint64 at an address."""
    compiled_only()


def matches(address: Any, ranges: tuple[tuple[int, int], ...]) -> Any:
    """An np.uint32 with a bit for each of 32 bytes, set if it is in any of these constant closed ranges."""
    compiled_only()


def sieve(address: Any, tables: Any, depth: int) -> Any:
    """The test of `ir.Sieve`, with a uint8 argument for its tables and a constant depth."""
    compiled_only()


def scratch(size: Any) -> Any:
    """A new uint8 array of a run-time size, to be filled and then viewed. It lasts to the record's end.

    Raises MemoryError once a record has taken SCRATCH_BYTES in all.
    """
    compiled_only()


def store(data: Any, offset: Any, word: Any) -> None:
    """Put the bytes of an unsigned NumPy integer into `scratch`, little-endian and with no check.

    It may start anywhere up to the end of the newest scratch, and so write past that end.
    """
    compiled_only()
