"""The stand-ins for `bytes` and `str`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fanfold.compiler.addresses import View, address_of, load


@dataclass(frozen=True, eq=False)
class Text(View):
    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, bytes | str):
            return False
        other_view: Any = other
        if self.size != other_view.size:
            return False
        for offset in range(int(self.size)):
            if load(self.address + offset) != load(other_view.address + offset):
                return False
        return True

    __hash__ = View.__hash__


@dataclass(frozen=True, eq=False)
class Bytes(Text):
    stands_for: ClassVar[type] = bytes

    def __len__(self) -> int:
        return int(self.size)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            start = 0 if index.start is None else _clamped(index.start, self.size)
            stop = self.size if index.stop is None else _clamped(index.stop, self.size)
            return Bytes(self.address + start, np.int64(max(stop - start, 0)))
        place = index + self.size if index < 0 else np.int64(index)
        if not 0 <= place < self.size:
            raise IndexError("index out of range")
        return int(load(self.address + place))

    def __iter__(self) -> Iterator[int]:
        for offset in range(int(self.size)):
            yield int(load(self.address + offset))


@dataclass(frozen=True, eq=False)
class Str(Text):
    stands_for: ClassVar[type] = str

    def __len__(self) -> int:
        count = 0
        for offset in range(int(self.size)):
            count += int(load(self.address + offset) & 0xC0 != 0x80)
        return count

    def __iter__(self) -> Iterator[Str]:
        here = self.address
        while here < self.address + self.size:
            lead = np.int64(load(here))
            size = 1 + np.int64(lead >= 0xC0) + np.int64(lead >= 0xE0) + np.int64(lead >= 0xF0)
            yield Str(here, size)
            here = here + size


def _clamped(index: Any, size: Any) -> Any:
    return max(index + size, np.int64(0)) if index < 0 else min(np.int64(index), size)


def view_of_bytes(constant: bytes) -> Bytes:
    return Bytes(address_of(constant), np.int64(len(constant)))


def view_of_str(constant: str) -> Str:
    encoded = constant.encode()
    return Str(address_of(encoded), np.int64(len(encoded)))
