"""Loads LLVM's x86-64 object files into executable memory.

LLVM's own linker takes 25 ms to start, and keeps 9 KB of every library for ever. A kernel needs little of a
linker: a few sections, five kinds of relocation, and some functions of the C library.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

# 64 bits, little-endian; then a relocatable file for x86-64.
_MAGIC, _KIND = b"\x7fELF\x02\x01", struct.pack("<HH", 1, 62)
_SYMBOLS, _RELOCATIONS, _ZEROS = 2, 4, 8  # types of section
_WRITABLE, _ALLOCATED, _EXECUTABLE = 1, 2, 4  # and their flags
_UNDEFINED = 0  # as a symbol's section
_ABSOLUTE, _RELATIVE, _CALL, _THROUGH_TABLE = 1, 2, 4, (9, 41, 42)  # types of relocation
# A symbol may be too far away to reach. So each has a stub: `jmp *2(%rip)`, padding, and its address.
_STUB, _JUMP, _ADDRESS_IN_STUB = struct.Struct("<8sQ"), b"\xff\x25\x02\x00\x00\x00\xcc\xcc", 8


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class _Unsupported(Exception):
    pass


def load(image: bytes) -> Loaded | None:
    """None for another kind of file, or one that needs more than is done here."""
    if not (image.startswith(_MAGIC) and image[16:20] == _KIND):
        return None
    try:
        return Loaded(image)
    except _Unsupported:
        return None


class Loaded:
    """Gives the address of each symbol. The memory is unmapped when this is dropped."""

    def __init__(self, image: bytes) -> None:
        self._image = image
        (table,), (count,) = struct.unpack_from("<Q", image, 40), struct.unpack_from("<H", image, 60)
        headers = struct.iter_unpack("<IIQQQQIIQQ", image[table : table + 64 * count])
        self._sections = sections = [_Section(*header) for header in headers]
        symbols = next(each for each in sections if each.type == _SYMBOLS)
        stubs_size = _STUB.size * (symbols.size // symbols.entry_size)

        self._places: dict[int, int] = {}  # of the sections in memory, after the stubs
        code_size = _rounded_up(self._place(stubs_size, writable=False), mmap.PAGESIZE)
        self._memory = mmap.mmap(-1, self._place(code_size, writable=True), mmap.MAP_PRIVATE)
        self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        for number, place in self._places.items():
            if sections[number].type != _ZEROS:
                self._memory[place : place + sections[number].size] = self._contents(sections[number])

        named = list(self._symbols(symbols))
        self._by_name = dict(named)
        for number, (_, address) in enumerate(named):
            _STUB.pack_into(self._memory, number * _STUB.size, _JUMP, address)
        for section in sections:
            if section.type == _RELOCATIONS and section.info in self._places:
                self._relocate(section, [address for _, address in named])
        protection = mmap.PROT_READ | mmap.PROT_EXEC
        if _process().mprotect(ctypes.c_void_p(self._base), ctypes.c_size_t(code_size), protection):
            raise _Unsupported

    def __getitem__(self, symbol: str) -> int:
        return self._by_name[symbol]

    def _contents(self, section: _Section) -> bytes:
        return self._image[section.offset : section.offset + section.size]

    def _place(self, end: int, *, writable: bool) -> int:
        """Puts the sections of one kind after `end`, and gives the new end."""
        for number, section in enumerate(self._sections):
            if section.flags & _ALLOCATED and bool(section.flags & _WRITABLE) == writable:
                if section.alignment > mmap.PAGESIZE or (writable and section.flags & _EXECUTABLE):
                    raise _Unsupported
                self._places[number] = _rounded_up(end, section.alignment or 1)
                end = self._places[number] + section.size
        return end

    def _symbols(self, table: _Section) -> Iterator[tuple[str, int]]:
        """Each one's name and address, which is 0 if it is nowhere in memory."""
        names = self._contents(self._sections[table.link])
        for start, _, _, section, value, _ in struct.iter_unpack("<IBBHQQ", self._contents(table)):
            name = names[start : names.index(0, start)].decode()
            if section in self._places:
                yield name, self._base + self._places[section] + value
            elif section == _UNDEFINED and name and hasattr(_process(), name):
                yield name, ctypes.c_void_p.from_buffer(getattr(_process(), name)).value or 0
            else:
                yield name, 0

    def _relocate(self, section: _Section, addresses: list[int]) -> None:
        for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", self._contents(section)):
            place = self._places[section.info] + offset
            address, stub = addresses[symbol], self._base + symbol * _STUB.size
            if not address:
                raise _Unsupported
            if kind == _ABSOLUTE:
                struct.pack_into("<Q", self._memory, place, address + addend)
                continue
            is_here = 0 <= address - self._base <= len(self._memory)
            if kind in _THROUGH_TABLE:
                address = stub + _ADDRESS_IN_STUB
            elif kind == _CALL and not is_here:
                address = stub
            elif kind not in (_RELATIVE, _CALL) or not is_here:
                raise _Unsupported
            struct.pack_into("<i", self._memory, place, address + addend - (self._base + place))


def _rounded_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


@functools.cache
def _process() -> Any:
    return ctypes.CDLL(None)
