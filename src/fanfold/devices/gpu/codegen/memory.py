"""Loads and stores."""

from __future__ import annotations

from collections.abc import Set

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.gpu.codegen.code import Code, stored_type
from fanfold.devices.gpu.codegen.operations import from_bits
from fanfold.devices.gpu.codegen.storage import Home, Storage, size_of
from fanfold.devices.gpu.codegen.text import load_bytes, load_matches

_BANK_BYTES = 4

_ASSEMBLE = """
DEVICE u{bits} {name}(GLOBAL const u8 *bytes) {{
    return {terms};
}}"""


class Memory:
    """Declares a pointer to each buffer, and says how to reach an element."""

    def __init__(self, code: Code, storage: Storage, misaligned: Set[ir.Array]) -> None:
        self._code, self._storage, self._misaligned = code, storage, misaligned
        self._names: dict[ir.Buffer, str] = {}

    def declare_array(self, array: ir.Array, start: str) -> None:
        type = stored_type(array.type) if self.is_plain(array) else "u8"
        self._point(array, f"GLOBAL const {type} *", start)

    def declare_own(self) -> None:
        code, storage = self._code, self._storage
        for table, offset in storage.tables.items():
            self._point(table, f"GLOBAL const {stored_type(table.type)} *", f"tables + {offset}")
        for local in storage.at(Home.PRIVATE):
            self._names[local] = name = code.name(local.name)
            code.line(f"{stored_type(local.type)} {name}[{max(local.size, 1)}];")
        for local in storage.at(Home.SHARED):
            type, banks = stored_type(local.type), code.name("banks")
            code.line(f"SHARED_ARRAY {type} {banks}[{size_of(local) * 8 // local.type.bits} * THREADS];")
            self._point(local, f"SHARED {type} *", f"{banks} + thread * {_per_bank(local)}")
        offset = 0
        for local in storage.at(Home.INTERLEAVED):
            start = f"locals + (u64)workers * {offset} + (u64)worker * {local.type.bits // 8}"
            self._point(local, f"GLOBAL {stored_type(local.type)} *", start)
            offset += size_of(local)
        addressed = storage.at(Home.ADDRESSED)
        for place, local in enumerate(addressed):
            piece = f"((i64)worker - first_worker) * {len(addressed)} + {place}"
            self._point(local, "GLOBAL u8 *", f"texts + ({piece}) * (text_room + {ir.TEXT_PADDING})")

    def _point(self, buffer: ir.Array | ir.Table | ir.Local, type: str, start: str) -> None:
        self._names[buffer] = self._code.let(type, buffer.name, f"({type})({start})")

    def name(self, buffer: ir.Buffer) -> str:
        return self._names[buffer]

    def is_plain(self, array: ir.Array) -> bool:
        """Whether its elements can be read as they lie."""
        size = array.type.bits // 8
        return size == 1 or not (array.swapped or array.unit % size or array in self._misaligned)

    def may_outgrow(self, buffer: ir.Buffer) -> bool:
        """Whether an index must be tested against `text_room`."""
        local = ir.local_behind(buffer)
        return local is not None and self._storage.homes[local] is Home.ADDRESSED

    def load(self, buffer: ir.Buffer, index: str) -> str:
        match buffer:
            case ir.AddressOf():
                return f"(u64){self._names[buffer.target]} + {index}"
            case ir.Bytes():
                return load_bytes(self._code, str(buffer.type), index)
            case ir.Sieve():
                return "true"
            case ir.Matches():
                return load_matches(self._code, buffer, index)
            case ir.Array() if not self.is_plain(buffer):
                start = f"{self._names[buffer]} + (i64){index} * {buffer.unit}"
                return from_bits(f"{self._assembler(buffer)}({start})", buffer.type)
        return self.element(buffer, index) + " != 0" * (buffer.type is Type.BOOL)

    def element(self, buffer: ir.Array | ir.Table | ir.Local, index: str) -> str:
        if isinstance(buffer, ir.Array) and (step := buffer.unit * 8 // buffer.type.bits) != 1:
            index = f"(i64){index} * {step}"
        elif isinstance(buffer, ir.Local) and self._storage.homes[buffer] is Home.INTERLEAVED:
            index = f"(u64)(u32){index} * workers"
        elif isinstance(buffer, ir.Local) and self._storage.homes[buffer] is Home.SHARED:
            count, index = _per_bank(buffer), f"(u32){index}"
            index = (
                f"({index} & ~{count - 1}u) * THREADS + {index} % {count}"
                if count > 1
                else f"{index} * THREADS"
            )
        return f"{self._names[buffer]}[{index}]"

    def _assembler(self, array: ir.Array) -> str:
        bits, size = array.type.bits, array.type.bits // 8
        name = f"{'swapped' if array.swapped else 'unaligned'}_u{bits}"
        order = range(size)[:: -1 if array.swapped else 1]
        terms = [f"(u{bits})bytes[{byte}] << {8 * place}" for place, byte in enumerate(order)]
        self._code.define(_ASSEMBLE.format(bits=bits, name=name, terms="\n        | ".join(terms)))
        return name


def _per_bank(local: ir.Local) -> int:
    return max(_BANK_BYTES * 8 // local.type.bits, 1)
