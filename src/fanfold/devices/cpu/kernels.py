"""From a kernel to native code: choosing a variant, and the caches on the way."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
from dataclasses import field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fanfold.compiler import ir, survey
from fanfold.compiler.passes import optimize
from fanfold.compiler.passes.independence import loops_to_share
from fanfold.compiler.passes.scans import shared_scans, with_scans_as_loops
from fanfold.compiler.passes.uniformity import varying_values
from fanfold.compiler.printer import format_kernel
from fanfold.devices import disk_cache
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators.summaries import without_summarised
from fanfold.devices.cpu.blueprint import FEED, FRAME_SLOTS, Blueprint, Variant, widest_gang
from fanfold.devices.cpu.codegen.sweep import find_rows
from fanfold.devices.cpu.codegen.widths import gains_by_sharing, gang_width, has_light_spreads
from fanfold.devices.cpu.targets import Target, is_runnable
from fanfold.devices.protocol import Arguments
from fanfold.errors import DeviceError
from fanfold.native import jit
from fanfold.structs import dataclass

_KEPT_KERNELS = 256
# A record that may run this many statements is worth a core of its own.
_HEAVY_WORK = 1 << 12
_POINTERS = (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)


class Native:
    """A variant of a kernel, ready to call."""

    def __init__(self, blueprint: Blueprint, library: jit.Library) -> None:
        self.blueprint = blueprint
        self.frame_slots = library.integer(FRAME_SLOTS)
        self.feed = library.function(FEED, *_POINTERS, ctypes.c_int64, ctypes.c_int64)
        self.pairs = {
            place: library.function(pairs.symbol, *_POINTERS, ctypes.c_int64)
            for place, pairs in blueprint.pairs.items()
        }
        self._library = library


@dataclass(frozen=True)
class _RowLength:
    argument: int | None
    constant: int

    def of(self, arguments: Arguments) -> int:
        return self.constant if self.argument is None else int(arguments[self.argument])


class Built(NamedTuple):
    """What one process has made of a kernel, so that others need not. It is pickled with that kernel."""

    optimized: ir.Kernel
    images: dict[str, bytes]  # by a digest that covers the processor, so another kind compiles its own


_offered: dict[ir.Kernel, Built] = {}


class Prepared:
    """A kernel after the passes, and those of its variants that have been wanted."""

    def __init__(self, kernel: ir.Kernel, target: Target) -> None:
        self.built = _offered.get(kernel) or Built(optimize(without_summarised(kernel)), {})
        self.kernel, self.target = self.built.optimized, target
        self.packer = frame.Packer(kernel.arguments)
        body = self.kernel.body
        wanted = gang_width(body, varying_values(body, {self.kernel.position}), target)
        self._width = widest_gang(self.kernel, wanted)
        self._is_heavy = survey.work(body.statements) >= _HEAVY_WORK
        self._row_lengths = [
            _RowLength(None, int(rows.length.number))
            if isinstance(rows.length, ir.Constant)
            else _RowLength(kernel.arguments.index(rows.length), 0)
            for rows in find_rows(self.kernel)
        ]
        self._natives: dict[Variant, Native] = {}
        self._shares_loops = bool(loops_to_share(self.kernel))
        self._original, self._is_light = kernel, has_light_spreads(body)
        scanned = {array for arrays in shared_scans(kernel).values() for array in arrays}
        self._scanned = [kernel.arguments.index(array) for array in scanned]

    def suited_to(self, arguments: Arguments, share: int | None) -> Prepared:
        """Itself, or the same kernel with its records scanning shared arrays together."""
        if not self._scanned:
            return self
        records = ir.MAX_POSITIONS if share is None else share
        arrays = [np.asarray(arguments[place]) for place in self._scanned]
        is_worth_it = any(gains_by_sharing(array, records, self._is_light) for array in arrays)
        return self._scanning if is_worth_it and self._scanning._width > 1 else self

    @functools.cached_property
    def _scanning(self) -> Prepared:
        return Prepared(with_scans_as_loops(self._original), self.target)

    def variant(self, arguments: Arguments, share: int | None) -> Variant:
        """`share` is each thread's positions. Idle lanes cost time, so a few heavy records go narrow."""
        if self._shares_loops:
            return Variant(1, shares_loops=True)
        width = self._width
        if self._is_heavy and share is not None:
            one_register = self.target.register_bits // 32
            width = min(width, 1 if share <= 1 else one_register if share <= one_register else width)
        long_enough = [
            (length, place)
            for place, row in enumerate(self._row_lengths)
            if (length := row.of(arguments)) >= width > 1
        ]
        return Variant(width, min(long_enough)[1] if long_enough else None)

    def allows(self, variant: Variant, arguments: Arguments) -> bool:
        return variant.rows is None or self._row_lengths[variant.rows].of(arguments) >= 0

    def native(self, variant: Variant) -> Native:
        if variant not in self._natives:
            if not is_runnable(self.target):
                raise DeviceError(f"this processor cannot run {self.target.name} code")
            blueprint = Blueprint(self.kernel, variant, self.target)
            parts = (
                _generator_fingerprint(),
                format_kernel(self.kernel),
                repr(variant),
                repr(self.target),
                jit.host().triple,
                jit.VERSION,
            )
            digest, images = disk_cache.key_for(*parts), self.built.images
            library, images[digest] = _library(_Key(digest, blueprint, images.get(digest)))
            self._natives[variant] = Native(blueprint, library)
        return self._natives[variant]

    def assembly(self, variant: Variant) -> str:
        return jit.compile_assembly(Blueprint(self.kernel, variant, self.target).source(), self.target)


@functools.lru_cache(_KEPT_KERNELS)
def prepare(kernel: ir.Kernel, target: Target) -> Prepared:
    return Prepared(kernel, target)


def adopt(kernel: ir.Kernel, target: Target, built: Built) -> None:
    _offered[kernel] = built
    try:
        prepare(kernel, target)
    finally:
        _offered.pop(kernel, None)


@dataclass(frozen=True)
class _Key:
    digest: str
    blueprint: Blueprint = field(compare=False)
    image: bytes | None = field(compare=False)


@functools.lru_cache(_KEPT_KERNELS)
def _library(key: _Key) -> tuple[jit.Library, bytes]:
    blueprint = key.blueprint
    image = key.image or disk_cache.remembered(
        "cpu", key.digest, lambda: jit.compile_object(blueprint.source(), blueprint.target)
    )
    return jit.Library(image, blueprint.symbols), image


@functools.cache
def _generator_fingerprint() -> str:
    """All that comes before the code generator is in the kernel's text, which is part of the key."""
    here = Path(__file__).parent
    compiler = here.parents[1] / "compiler"
    shared = [
        compiler / "ir.py",
        compiler / "survey.py",
        *(compiler / "passes" / name for name in ("independence.py", "uniformity.py")),
    ]
    digest = hashlib.sha256()
    for path in sorted(here.rglob("*.py")) + shared:
        with contextlib.suppress(OSError):
            digest.update(path.read_bytes())
    return digest.hexdigest()
