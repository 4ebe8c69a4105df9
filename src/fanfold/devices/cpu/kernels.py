"""From a kernel to native code, doing no step whose outcome is in memory or on disk."""

from __future__ import annotations

import functools
import pickle
import weakref
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fanfold import disk_cache
from fanfold.compiler import ir
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.native import Code, Interface, Native
from fanfold.devices.cpu.targets import Target, is_runnable
from fanfold.devices.cpu.variants import Traits, Variant
from fanfold.devices.protocol import Arguments
from fanfold.errors import DeviceError
from fanfold.native import jit

if TYPE_CHECKING:
    from fanfold.devices.cpu.blueprint import Blueprint

_KEPT_KERNELS = 256


class Built(NamedTuple):
    """What one process has made of a kernel, so that others need not. It is pickled with that kernel."""

    optimized: ir.Kernel
    images: dict[str, bytes]  # by a digest that covers the processor, so another kind compiles its own


_offered: dict[ir.Kernel, Built] = {}
_libraries: weakref.WeakValueDictionary[str, jit.Library] = weakref.WeakValueDictionary()


class Prepared:
    """A kernel, and those of its variants that have been wanted.

    If it has a name that holds between processes, its traits and variants are kept on disk under that.
    """

    def __init__(self, kernel: ir.Kernel, target: Target, name: str | None) -> None:
        self.target = target
        self.packer = frame.Packer(kernel.arguments)
        self._original, self._name = kernel, name
        offered = _offered.get(kernel)
        self._optimized = offered.optimized if offered else None
        self._offered = offered.images if offered else {}
        self._natives: dict[Variant, Native] = {}
        self._scanning: Prepared | None = None
        self._key = name and disk_cache.key_for(name, repr(target), jit.host().code_name)
        self._codes: dict[Variant, Code] = {}
        self.traits: Traits
        if self._key and (stored := disk_cache.read("variants", self._key)):
            self.traits, self._codes = pickle.loads(stored)
        else:
            from fanfold.devices.cpu.building import traits_of

            self.traits = traits_of(kernel, self.kernel, target)

    @property
    def kernel(self) -> ir.Kernel:
        """After the passes."""
        if self._optimized is None:
            from fanfold.devices.cpu.building import optimized

            self._optimized = optimized(self._original)
        return self._optimized

    @property
    def built(self) -> Built:
        return Built(self.kernel, {code.digest: code.image for code in self._codes.copy().values()})

    def suited_to(self, arguments: Arguments, share: int | None) -> Prepared:
        """Itself, or the same kernel with its records scanning shared arrays together."""
        if not self.traits.scanned:
            return self
        from fanfold.devices.cpu.codegen.widths import gains_by_sharing

        records = ir.MAX_POSITIONS if share is None else share
        arrays = [np.asarray(arguments[place]) for place in self.traits.scanned]
        if not any(gains_by_sharing(array, records, self.traits.has_light_spreads) for array in arrays):
            return self
        if self._scanning is None:
            from fanfold.compiler.passes.scans import with_scans_as_loops

            name = self._name and f"{self._name} scanning"
            self._scanning = Prepared(with_scans_as_loops(self._original), self.target, name)
        return self._scanning if self._scanning.traits.width > 1 else self

    def native(self, variant: Variant) -> Native:
        if variant not in self._natives:
            if not is_runnable(self.target):
                raise DeviceError(f"this processor cannot run {self.target.name} code")
            code = self._codes.get(variant)
            interface = pickle.loads(code.interface) if code and code.interface else self._build(variant)
            code = self._codes[variant]
            if (library := _libraries.get(code.digest)) is None:
                library = _libraries[code.digest] = jit.Library(code.image, interface.symbols)
            self._natives[variant] = Native(interface, library, self.target)
        return self._natives[variant]

    def _build(self, variant: Variant) -> Interface:
        from fanfold.devices.cpu.building import image_of, interface_of

        blueprint = self.blueprint(variant)
        interface = interface_of(blueprint)
        try:
            pickled = pickle.dumps(interface) if self._key else b""  # before writing code leaves its traces
        except RecursionError:  # a fold whose function is nested very deeply
            pickled, self._key = b"", None
        self._codes[variant] = Code(*image_of(blueprint, self._offered), pickled)
        if self._key:
            disk_cache.write("variants", self._key, pickle.dumps((self.traits, self._codes.copy())))
        return interface

    def blueprint(self, variant: Variant) -> Blueprint:
        """A fresh one, of which no code has been written."""
        from fanfold.devices.cpu.blueprint import Blueprint

        return Blueprint(self.kernel, variant, self.target)


@functools.lru_cache(_KEPT_KERNELS)
def prepare(kernel: ir.Kernel, target: Target, name: str | None) -> Prepared:
    return Prepared(kernel, target, name)


def adopt(kernel: ir.Kernel, target: Target, built: Built) -> None:
    """For a kernel that has no name."""
    _offered[kernel] = built
    try:
        prepare(kernel, target, None)
    finally:
        _offered.pop(kernel, None)
