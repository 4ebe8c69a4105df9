"""Where accumulators keep their state. However many a kernel has, they share three buffers of 64-bit words.

- TOTALS lasts from launch to launch. It starts as zeros, and is what a launch that is undone puts back.
- SCRATCH is for one launch. It begins with the status words, which start as zeros and are read afterwards.
- SETTINGS are numbers that the host may change between launches, such as where each region starts.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fanfold.devices.gpu.codegen.sinks import Site
from fanfold.devices.gpu.drivers.protocol import OutOfDeviceMemory
from fanfold.devices.gpu.runtime.context import Context
from fanfold.devices.gpu.runtime.memory import Buffer
from fanfold.devices.gpu.runtime.streams import Extent, Stream

Words: TypeAlias = NDArray[np.uint64]

TOTALS, SCRATCH, SETTINGS = "tally_totals", "tally_scratch", "tally_settings"
WORD = 8
_MOST_TOTALS = (1 << 32) - 1  # a word's place is a u32 in a kernel
_ALIGNMENT = 16  # words, to a cache line
_READ_WHOLE = 1 << 13  # words, up to which one transfer serves every accumulator


@dataclass(frozen=True)
class Setting:
    place: int

    def load(self, site: Site, type: str, hint: str) -> str:
        return site.code.let(type, hint, f"({type}){SETTINGS}[{self.place}]")


@dataclass(frozen=True)
class Region:
    """Words whose number is chosen by the host."""

    start: Setting
    lasts: bool

    def pointer(self, site: Site, hint: str, type: str = "u64") -> str:
        address = f"{TOTALS if self.lasts else SCRATCH} + {SETTINGS}[{self.start.place}]"
        return site.code.let(f"GLOBAL {type} *", hint, f"(GLOBAL {type} *)({address})")


class Layout:
    """What a kernel's accumulators have asked for."""

    def __init__(self, shared_bytes: int) -> None:
        self.fixed_words = self.status_words = self.settings = 0
        self.regions: list[Region] = []
        self.shared_bytes = shared_bytes  # not yet taken

    def fixed(self, words: int) -> int:
        """Their place in TOTALS."""
        self.fixed_words += words
        return self.fixed_words - words

    def status(self, words: int = 1) -> int:
        """Their place in SCRATCH."""
        self.status_words += words
        return self.status_words - words

    def setting(self) -> Setting:
        self.settings += 1
        return Setting(self.settings - 1)

    def region(self, *, lasts: bool) -> Region:
        self.regions.append(Region(self.setting(), lasts))
        return self.regions[-1]

    def take_shared(self, size: int) -> bool:
        fits = size <= self.shared_bytes
        self.shared_bytes -= size * fits
        return fits

    def add_parameters(self, site: Site) -> None:
        for name, type in (
            (TOTALS, "GLOBAL u64 *"),
            (SCRATCH, "GLOBAL u64 *"),
            (SETTINGS, "GLOBAL const i64 *"),
        ):
            if name == TOTALS or (self.status_words if name == SCRATCH else self.settings):
                site.code.line(f"{type}const {name} = {site.parameter(type, name.removeprefix('tally_'))};")


class Storage:
    """The host's hold on the buffers. Changes are put off until a kernel or a read needs them."""

    def __init__(self, layout: Layout, context: Context, stream: Stream) -> None:
        self._layout, self._context, self._stream = layout, context, stream
        self._sizes = dict.fromkeys(layout.regions, 0)
        self._settings = np.zeros(layout.settings, np.int64)
        self._sent: bytes | None = None
        self._table = context.allocate(WORD * layout.settings) if layout.settings else None
        self._totals: Buffer | None = None
        self._scratch: Buffer | None = None
        self._saved: Buffer | None = None
        self._emptied: set[Region] = set()
        self._is_empty = False  # whether the totals are known to be all zeros
        self._copy: Words | None = None  # of small totals

    def set(self, setting: Setting, value: int) -> None:
        self._settings[setting.place] = value

    def renew(self, region: Region, words: int | None = None) -> None:
        """Discards its contents. A region that lasts is then all zeros."""
        self._sizes[region] = self._sizes[region] if words is None else words
        if region.lasts:
            self._emptied.add(region)

    def clear(self) -> None:
        self._totals = self._saved = self._copy = None

    def prepare(self) -> None:
        """For a launch. Regions of scratch move, so they may be written only after this."""
        self._settled_totals()
        if self._layout.status_words:
            size = WORD * self._place(lasts=False)
            if self._scratch is None or self._scratch.size < size:
                self._scratch = None
                self._scratch = self._context.allocate(size)
            self._stream.fill(self._scratch, size=WORD * self._layout.status_words)
        if self._table is not None and self._sent != self._settings.tobytes():
            self._stream.write(self._table, self._settings)
            self._sent = self._settings.tobytes()

    def arguments(self) -> list[Buffer]:
        self._is_empty, self._copy = False, None
        return [buffer for buffer in (self._totals, self._scratch, self._table) if buffer is not None]

    def save(self) -> None:
        totals = self._settled_totals()
        if self._is_empty:
            self._saved = None
            return
        if self._saved is None or self._saved.size != totals.size:
            self._saved = None
            self._saved = self._context.allocate(totals.size)
        self._stream.copy(self._saved, totals, totals.size)

    def restore(self) -> None:
        self._totals, self._saved, self._copy = self._saved, None, None

    def status(self) -> Words:
        if self._scratch is None:
            return np.zeros(0, np.uint64)
        return self._stream.read(self._scratch, np.uint64, self._layout.status_words)

    def status_extents(self) -> list[Extent]:
        return [] if self._scratch is None else [Extent(self._scratch, 0, WORD * self._layout.status_words)]

    def locate(self, region: Region) -> tuple[Buffer, int]:
        """Its buffer, and its offset there in bytes."""
        buffer = self._settled_totals() if region.lasts else self._scratch
        assert buffer is not None
        return buffer, WORD * self._start(region)

    def zero(self, region: Region) -> None:
        buffer, offset = self.locate(region)
        self._stream.fill(buffer, offset=offset, size=WORD * self._sizes[region])

    def write(self, region: Region, words: Words) -> None:
        buffer, offset = self.locate(region)
        self._stream.write(buffer, words, offset)
        self._is_empty, self._copy = False, None

    def read(self, region: Region, words: int | None = None) -> Words:
        """Of a region that lasts."""
        self._settled_totals()
        return self.read_fixed(self._start(region), self._sizes[region] if words is None else words)

    def read_fixed(self, place: int, words: int) -> Words:
        totals = self._settled_totals()
        if self._is_empty:
            return np.zeros(words, np.uint64)
        if totals.size > WORD * _READ_WHOLE:
            return self._stream.read(totals, np.uint64, words, WORD * place)
        if self._copy is None:
            self._copy = self._stream.read(totals, np.uint64)
        return self._copy[place : place + words].copy()

    def read_scratch(self, region: Region, dtype: DTypeLike, count: int, offset: int = 0) -> NDArray[Any]:
        buffer, start = self.locate(region)
        return self._stream.read(buffer, dtype, count, start + offset)

    def _start(self, region: Region) -> int:
        return int(self._settings[region.start.place])

    def _place(self, *, lasts: bool) -> int:
        """Lays one buffer's regions end to end, and gives its size in words."""
        regions = [region for region in self._sizes if region.lasts == lasts]
        sizes = [self._layout.fixed_words if lasts else self._layout.status_words]
        sizes += (self._sizes[region] for region in regions)
        ends = list(itertools.accumulate(-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes))
        for region, start in zip(regions, ends, strict=False):
            self.set(region.start, start)
        return max(ends[-1], 1)

    def _settled_totals(self) -> Buffer:
        old = self._totals
        if old is not None and not self._emptied:
            return old
        kept = {each: self._start(each) for each in self._sizes if each.lasts and each not in self._emptied}
        words = self._place(lasts=True)
        if words > _MOST_TOTALS:
            raise OutOfDeviceMemory(
                f'this job\'s totals need {WORD * words >> 30} GiB, and a GPU takes at most 32. Use on="cpu".'
            )
        self._saved = self._copy = None
        self._totals = new = self._context.allocate(WORD * words)
        self._stream.fill(new)
        self._emptied.clear()
        self._is_empty = self._is_empty or old is None
        if old is not None and not self._is_empty:
            self._stream.copy(new, old, WORD * self._layout.fixed_words)
            for region, start in kept.items():
                size = WORD * self._sizes[region]
                self._stream.copy(new, old, size, to=WORD * self._start(region), start=WORD * start)
        return new
