"""The functions that the host calls, which first put floating point in its default mode.

Loading a library that was built with -ffast-math makes a process flush subnormals to zero.
"""

from __future__ import annotations

from fanfold.devices.cpu.codegen.function import Function, Module
from fanfold.devices.cpu.codegen.words import Word

_DEFAULT_MODES = {"x86_64": ("i32", 0x1F80), "aarch64": ("i64", 0)}


def write_entry(module: Module, symbol: str, inner: str) -> None:
    parameters = {word.text.lstrip("%"): word.type for word in module.functions[inner].parameters}
    code = module.function(symbol, "i32", parameters)
    found = _mode(code)
    _set_mode(code, code.constant(*_DEFAULT_MODES[code.target.architecture]))
    status = code.call("i32", inner, *code.parameters)
    _set_mode(code, found)
    code.do(f"ret {status}")


def _mode(code: Function) -> Word:
    if code.target.architecture == "aarch64":
        return code.call("i64", "llvm.aarch64.get.fpcr")
    memory = code.stack(1)
    code.do(code.module.call("void", "llvm.x86.sse.stmxcsr", [memory]))
    return memory.load("i32")


def _set_mode(code: Function, mode: Word) -> None:
    if code.target.architecture == "aarch64":
        code.do(code.module.call("void", "llvm.aarch64.set.fpcr", [mode]))
        return
    memory = code.stack(1)
    memory.store(mode)
    code.do(code.module.call("void", "llvm.x86.sse.ldmxcsr", [memory]))
