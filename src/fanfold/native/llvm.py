"""All use of llvmlite: LLVM IR to object code, and object code to addresses. `jit` holds a lock around it."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Iterable
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from fanfold.native.processors import Host, Target

_library_numbers = itertools.count()
# Dropped libraries wait here for the next link, as a finaliser that took the lock could deadlock.
_dropped: list[Any] = []


@functools.cache
def host() -> Host:
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # not every system tells
        features = llvm.FeatureMap()
    architecture = triple.partition("-")[0].replace("arm64", "aarch64")
    enabled = frozenset(name for name, present in features.items() if present)
    compiler = f"llvmlite {llvmlite.__version__}, LLVM {llvm.llvm_version_info}"
    return Host(triple, architecture, cpu, features.flatten(), enabled, compiler)


def compile_object(source: str, target: Target) -> bytes:
    with llvm.create_context() as context, _prepare(source, target, context) as module:
        return bytes(_machine(target).emit_object(module))


def compile_assembly(source: str, target: Target) -> str:
    with llvm.create_context() as context, _prepare(source, target, context) as module:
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
    ):
        _passes().run(module, builder)
    return module


@functools.cache
def _passes() -> Any:
    """Made once, since llvmlite never frees one."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    return passes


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


class Linked:
    """Gives the address of each of these symbols. The code is freed after this is dropped."""

    def __init__(self, image: bytes, symbols: Iterable[str]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
        for symbol in symbols:
            builder.export_symbol(symbol)
        while _dropped:
            _dropped.pop().close()
        self._tracker = builder.link(_engine(), f"kernel{next(_library_numbers)}")
        weakref.finalize(self, _dropped.append, self._tracker)

    def __getitem__(self, symbol: str) -> int:
        return int(self._tracker[symbol])
