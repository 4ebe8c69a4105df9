"""The reference interpreter's addresses: each buffer that holds text lies far from the others."""

from __future__ import annotations

import random
from collections.abc import Callable

from fanfold.compiler import ir
from fanfold.structs import dataclass

_REGION_BITS = 40
# What would most mislead code that took the padding for text.
_JUNK = b'\n\r\t ,;"_-+.0159eaZ\x00\x80\xa0\xc2\xe2\xff'

Reader = Callable[[int, int], bytes]  # from an offset up to another


@dataclass(frozen=True)
class _Region:
    name: str
    size: int
    read: Reader
    padding: bytes


class AddressSpace:
    def __init__(self) -> None:
        self._starts: dict[ir.Buffer, int] = {}
        self._regions: dict[int, _Region] = {}

    def start_of(self, buffer: ir.Buffer, size: int, read: Reader) -> int:
        """The address of the buffer's first byte."""
        if buffer not in self._starts:
            number = len(self._regions) + 1
            padding = bytes(random.Random(size).choices(_JUNK, k=ir.TEXT_PADDING))
            self._regions[number] = _Region(buffer.name, size, read, padding)
            self._starts[buffer] = number << _REGION_BITS
        return self._starts[buffer]

    def text(self, address: int, size: int) -> bytes:
        """The bytes of a view, which may not reach into the padding."""
        assert size >= 0, f"a text has {size} bytes"
        return self._read(address, size, 0) if size else b""

    def load(self, buffer: ir.Bytes | ir.Matches, address: int) -> int:
        if isinstance(buffer, ir.Bytes):
            return int.from_bytes(self._read(address, buffer.type.bits // 8, ir.TEXT_PADDING), "little")
        data = self._read(address, ir.MATCH_WIDTH, ir.TEXT_PADDING)
        wanted = {byte for byte in set(data) for low, high in buffer.ranges if low <= byte <= high}
        return sum(1 << place for place, byte in enumerate(data) if byte in wanted)

    def sift(self, tables: bytes, depth: int, address: int) -> bool:
        classes = 0xFF
        for place, byte in enumerate(self._read(address, depth, ir.TEXT_PADDING)):
            classes &= tables[32 * place + byte % 16] & tables[32 * place + 16 + byte // 16]
        return classes != 0

    def _read(self, address: int, size: int, slack: int) -> bytes:
        number, start = divmod(address, 1 << _REGION_BITS)
        assert number in self._regions, f"address {address:#x} is in no buffer"
        region, stop = self._regions[number], start + size
        assert stop <= region.size + slack, f"{region.name}[{start}:{stop}] is out of bounds"
        inside = region.read(min(start, region.size), min(stop, region.size))
        return inside + region.padding[max(start - region.size, 0) : max(stop - region.size, 0)]
