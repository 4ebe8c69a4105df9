"""A variant of a kernel as object code, and that code loaded."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING

from fanfold.compiler import ir
from fanfold.devices.cpu import subroutines
from fanfold.devices.cpu.frame import CACHE_LINE, FEED, FRAME_SLOTS, SLOT, link_to
from fanfold.devices.cpu.targets import Target
from fanfold.native import jit
from fanfold.structs import dataclass

if TYPE_CHECKING:
    from fanfold.devices.cpu.accumulators.folds import Pairs
    from fanfold.devices.cpu.accumulators.tally import Feeder

_POINTERS = (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)


@dataclass(frozen=True, eq=False)
class Interface:
    """As much of a `Blueprint` as the host needs to run its code."""

    width: int
    symbols: list[str]
    feeders: list[Feeder]
    pairs: dict[int, Pairs]
    checks: list[ir.Check]
    watcher: int | None
    stops: bool
    subroutines: list[ir.Subroutine]


@dataclass(frozen=True, eq=False)
class Code:
    digest: str  # of all that the image is made from
    image: bytes
    interface: bytes  # pickled


class Native:
    """Ready to call."""

    def __init__(self, interface: Interface, library: jit.Library, target: Target) -> None:
        self.interface = interface
        self._callees = {each: subroutines.loaded(each, target) for each in interface.subroutines}
        for subroutine, callee in self._callees.items():
            library.link(link_to(subroutine), callee, subroutines.ENTRY)
        callee_slots = (each.integer(FRAME_SLOTS) + CACHE_LINE // SLOT for each in self._callees.values())
        self.frame_slots = library.integer(FRAME_SLOTS) + max(callee_slots, default=0)
        self.feed = library.function(FEED, *_POINTERS, ctypes.c_int64, ctypes.c_int64)
        self.pairs = {
            place: library.function(pairs.symbol, *_POINTERS, ctypes.c_int64)
            for place, pairs in interface.pairs.items()
        }
        self._library = library
