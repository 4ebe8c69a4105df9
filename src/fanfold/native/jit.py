"""All use of llvmlite: LLVM IR to object code, and object code to addresses."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Protocol

import llvmlite
import llvmlite.binding as llvm

from fanfold.structs import dataclass

VERSION = f"llvmlite {llvmlite.__version__}, LLVM {llvm.llvm_version_info}"

# Held across a fork, so that a child never inherits LLVM in the middle of another thread's call.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_library_numbers = itertools.count()
# Dropped libraries wait here for the next link, as a finaliser that took the lock could deadlock.
_dropped: list[Any] = []


class Target(Hashable, Protocol):
    """A processor to compile for."""

    @property
    def architecture(self) -> str: ...

    @property
    def cpu(self) -> str: ...

    @property
    def features(self) -> str: ...


@dataclass(frozen=True)
class Host:
    triple: str
    architecture: str
    cpu: str
    features: str
    enabled: frozenset[str]


@functools.cache
def host() -> Host:
    with _lock:
        triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
        try:
            features = llvm.get_host_cpu_features()
        except RuntimeError:  # not every system tells
            features = llvm.FeatureMap()
    architecture = triple.partition("-")[0].replace("arm64", "aarch64")
    enabled = frozenset(name for name, present in features.items() if present)
    return Host(triple, architecture, cpu, features.flatten(), enabled)


def compile_object(source: str, target: Target) -> bytes:
    with _lock, llvm.create_context() as context, _prepare(source, target, context) as module:
        return bytes(_machine(target).emit_object(module))


def compile_assembly(source: str, target: Target) -> str:
    with _lock, llvm.create_context() as context, _prepare(source, target, context) as module:
        return str(_machine(target).emit_assembly(module))


def _prepare(source: str, target: Target, context: Any) -> Any:
    """The source is vector code already. LLVM's own pipeline would be slow, and undo its integer masks."""
    machine = _machine(target)
    module = llvm.parse_assembly(source, context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    with (
        llvm.create_pipeline_tuning_options() as options,
        llvm.create_pass_builder(machine, options) as builder,
        llvm.create_new_module_pass_manager() as passes,
    ):
        passes.add_sroa_pass()
        passes.add_aggressive_dce_pass()
        passes.run(module, builder)
    return module


@functools.cache
def _machine(target: Target) -> Any:
    if target.architecture == host().architecture:
        triple = host().triple
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        triple = f"{target.architecture}-unknown-linux-gnu"
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    description = llvm.Target.from_triple(triple)
    return description.create_target_machine(target.cpu, target.features, reloc="pic", codemodel="small")


@functools.cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=True)


class Library:
    """Object code in executable memory, which is freed after this is dropped."""

    def __init__(self, image: bytes, symbols: Iterable[str]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
        for symbol in symbols:
            builder.export_symbol(symbol)
        with _lock:
            while _dropped:
                _dropped.pop().close()
            self._tracker = builder.link(_engine(), f"kernel{next(_library_numbers)}")
        weakref.finalize(self, _dropped.append, self._tracker)

    def function(self, symbol: str, *parameters: Any) -> Any:
        """A function that gives a status and runs without the GIL. It must not outlive the library."""
        return ctypes.CFUNCTYPE(ctypes.c_int32, *parameters)(self._tracker[symbol])

    def integer(self, symbol: str) -> int:
        return ctypes.c_int64.from_address(self._tracker[symbol]).value


def lasting(source: Callable[[], str], *symbols: str) -> Library:
    """Code for this processor, compiled once however many threads ask, and never freed, even at exit."""
    with _lock:
        return _lasting(source, symbols)


@functools.cache
def _lasting(source: Callable[[], str], symbols: tuple[str, ...]) -> Library:
    library = Library(compile_object(source(), host()), symbols)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    return library
